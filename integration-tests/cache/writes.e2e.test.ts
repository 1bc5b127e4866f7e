import { describe, expect, test } from '@jest/globals';
import {
  defineResource,
  InformerEventSource,
  KubernetesDependentResource,
  type KubernetesClient,
} from '@steersman/core';
import { ConfigMap, Deployment, Event, Job, Pod } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import fc from 'fast-check';
import { z } from 'zod';
import { parseFieldSelector, parseLabelSelector } from '../../packages/core/src/cache/selectors.ts';
import { fastClock, group, Item, rig } from './rig.fixture.ts';

const Part = defineResource({
  group,
  version: 'v1',
  kind: 'Part',
  spec: z.object({ stamp: z.string() }),
  status: z.object({ seen: z.string().optional() }),
});

const env = useTestCluster({ crds: [Item, Part] });

const map = (name: string, data: Record<string, string> = { a: '1' }) => ({ metadata: { name }, data });
const labels = { app: 'a' };
const podSpec = { containers: [{ name: 'a', image: 'a' }], restartPolicy: 'Never' };

/** The object "shared" concerns the Items "a" and "b"; any other, the Item of its name. */
const byName = (type: any = ConfigMap, options: object = {}) =>
  new InformerEventSource<any, Item>(type, {
    secondaryToPrimaryMapper: ({ metadata }) => (metadata.name === 'shared' ? ['a', 'b'] : [metadata.name]),
    ...options,
  });

/** A controller that does `work` in the first run of the Item "a". Its source already holds the ConfigMap "shared". */
async function writing(work: (client: KubernetesClient) => unknown, type: any = ConfigMap, options?: object) {
  const parts = await rig(env);
  const source = byName(type, options);
  let isDone = false;
  const controller = parts.add(
    async ({ metadata }, { client }) => {
      if (metadata.name !== 'a' || isDone) return;
      isDone = true;
      await work(client);
    },
    { sources: [source] },
  );
  await Promise.all([env.client.create(ConfigMap, map('shared')), parts.create('b'), parts.create('marker')]);
  await parts.start();
  await Promise.all([controller.ran('b:'), controller.ran('marker:')]);
  /** Resolves once every earlier ConfigMap event has had its run. */
  const flush = async () => {
    await controller.ran('a:');
    await env.client.create(ConfigMap, map('marker'));
    await waitFor(() => controller.count('marker') === 2);
  };
  return { ...parts, ...controller, source, flush };
}

describe('reading your writes', () => {
  test('with a lagging watch, three generated children take three creates', async () => {
    const { proxy, add, create, edit, start } = await rig(env);
    const { ran } = add(
      async ({ metadata: { name, uid } }, context) => {
        const ownerReferences = [{ apiVersion: Item.apiVersion, kind: 'Item', name, uid: uid! }];
        if (context.getSecondaryResources(ConfigMap).length < 3)
          await context.client.create(ConfigMap, { metadata: { generateName: 'child-', ownerReferences } });
      },
      { sources: [new InformerEventSource(ConfigMap)] },
    );
    await start();
    proxy.hold({ verb: 'watch', resource: ConfigMap }, { phase: 'events' });
    await create('a');
    await ran('a:');
    for (const text of ['1', '2', '3', '4']) await edit('a', text).then(() => ran(`a:${text}`));
    expect(proxy.count({ verb: 'create', resource: ConfigMap })).toBe(3);
  });

  test('a write is readable at once, as a copy, from each cache that selects it; equal specs share a watch', async () => {
    const { proxy, add, create, start } = await rig(env);
    const indexers = { value: (each: ConfigMap) => [each.data?.a ?? ''] };
    const own = new InformerEventSource(ConfigMap, { indexers });
    const others = {
      equal: new InformerEventSource(ConfigMap, { name: 'equal' }),
      selecting: new InformerEventSource(ConfigMap, { name: 'selecting', labelSelector: 'app=a' }),
      metadata: new InformerEventSource(ConfigMap, { name: 'metadata', metadataOnly: true }),
      reduced: new InformerEventSource(ConfigMap, {
        name: 'reduced',
        transform: () => ({ data: { a: 'reduced' } }),
      }),
      otherLabel: new InformerEventSource(ConfigMap, { name: 'label', labelSelector: 'app=b' }),
      otherNamespace: new InformerEventSource(ConfigMap, { name: 'elsewhere', namespaces: ['absent'] }),
    };
    const { ran } = add(
      async (_, { client }) => {
        await client.create(ConfigMap, { metadata: { name: 'x', labels }, data: { a: 'old' } });
        own.byIndex('value', 'old');
        (await client.patch(ConfigMap, 'x', { data: { a: 'new' } })).data = {};
      },
      { sources: [own] },
    );
    add(undefined, { name: 'other', sources: Object.values(others) });
    await start();
    expect([Item, ConfigMap].map((resource) => proxy.openWatches({ resource }))).toEqual([1, 6]);
    proxy.hold({ verb: 'watch', resource: ConfigMap }, { phase: 'events' });
    await create('a');
    await ran('a:');

    own.list()[0]!.data = {};
    expect(own.byIndex('value', 'old')).toEqual([]);
    expect(own.byIndex('value', 'new')).toHaveLength(1);
    expect(Object.values(others).map((source) => source.list().map(({ data }) => data))).toEqual([
      [{ a: 'new' }],
      [{ a: 'new' }],
      [undefined],
      [{ a: 'reduced' }],
      [],
      [],
    ]);
  });

  test('a late answer does not revive a deleted object', async () => {
    const { proxy, create, source, ran, count } = await writing((client) =>
      client.patch(ConfigMap, 'shared', { data: { a: '2' } }),
    );
    const answer = proxy.hold({ verb: 'patch', resource: ConfigMap }, { phase: 'response' });
    await create('a');
    await answer.reached();
    await env.client.delete(ConfigMap, 'shared');
    await waitFor(() => source.list().length === 0);
    answer.release();
    await ran('a:');
    expect(source.list()).toEqual([]);
    await waitFor(() => count('a') === 2);
  });
});

describe('an own write', () => {
  const verbs: Record<string, (client: KubernetesClient) => Promise<unknown>> = {
    apply: (client) => client.apply(ConfigMap, map('shared', { a: '2' })),
    'merge patch': (client) => client.patch(ConfigMap, 'shared', { data: { a: null, b: '2' } }),
    edit: (client) => client.edit(ConfigMap, 'shared', (each) => (each.data = { c: '3' })),
    update: async (client) =>
      client.update(ConfigMap, { ...(await client.get(ConfigMap, 'shared'))!, data: { d: '4' } }),
    create: (client) => client.create(ConfigMap, map('a')),
  };
  const everyVerb = async (client: KubernetesClient) => {
    for (const write of Object.values(verbs)) await write(client);
  };

  test.each(['response', 'watch event'])(
    'triggers other primaries but not its own, if the %s comes first',
    async (first) => {
      const { proxy, create, count, flush, ran } = await writing(everyVerb);
      const rule =
        first === 'response'
          ? proxy.hold({ verb: 'watch', resource: ConfigMap }, { phase: 'events' })
          : proxy.delay({ verb: 'write', resource: ConfigMap }, 40, { phase: 'response' });
      await create('a');
      await ran('a:');
      rule.release();
      await flush();
      expect(count('a')).toBe(1);
      expect(count('b')).toBeGreaterThan(1);
    },
  );

  test('triggers another controller on the same watch', async () => {
    const { add, create, start } = await rig(env);
    let write!: () => void;
    const allowed = new Promise<void>((resolve) => (write = resolve));
    add((_, { client }) => allowed.then(() => client.apply(ConfigMap, map('a'))), { sources: [byName()] });
    const other = add(undefined, { name: 'other', sources: [byName()] });
    await start();
    await create('a');
    await other.ran('a:');
    write();
    await waitFor(() => other.count('a') === 2);
    expect(other.runs).toEqual(['a:', 'a:']);
  });

  test.each([
    ['just before it', 'request', '2'],
    ['just after it', 'response', '2'],
    ['whose version answers it, as it changes nothing', 'request', '1'],
  ] as const)('does not hide a foreign edit %s', async (_, phase, a) => {
    const { proxy, create, count, flush } = await writing((client) =>
      client.patch(ConfigMap, 'shared', { data: { a } }, { always: true }),
    );
    const hold = proxy.hold({ verb: 'patch', resource: ConfigMap }, { phase });
    await create('a');
    await hold.reached();
    await env.client.patch(ConfigMap, 'shared', { data: { foreign: 'yes' } });
    hold.release();
    await flush();
    await eventually(() => expect(count('a')).toBeGreaterThan(1));
  });

  test('to the primary does not hide a foreign label that lands meanwhile', async () => {
    const { proxy, create, count } = await writing((client) =>
      client.patch(Item, 'a', { metadata: { annotations: { ours: 'yes' } } }),
    );
    const hold = proxy.hold({ verb: 'patch', resource: Item });
    await create('a');
    await hold.reached();
    await env.client.patch(Item, 'a', { metadata: { labels } });
    hold.release();
    await eventually(() => expect(count('a')).toBe(2));
  });

  test('to a subresource does not hide a foreign edit after it', async () => {
    const spec = {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: podSpec.containers } },
    };
    const {
      metadata: { resourceVersion },
    } = await env.client.create(Deployment, { metadata: { name: 'a' }, spec });
    const scale = { metadata: { resourceVersion }, spec: { replicas: 3 } };
    const { proxy, create, count, source, ran } = await writing(
      (client) => client.patch(Deployment, 'a', scale, { subresource: 'scale' }),
      Deployment,
    );
    const events = proxy.hold({ verb: 'watch', resource: Deployment }, { phase: 'events' });
    const answer = proxy.hold({ subresource: 'scale' }, { phase: 'response' });
    await create('a');
    await answer.reached();
    await env.client.patch(Deployment, 'a', { metadata: { labels } });
    answer.release();
    await ran('a:');
    expect(source.list()[0].spec.replicas).toBe(3);
    events.release();
    await waitFor(() => count('a') > 1);
  });

  test('that deletes triggers its primary', async () => {
    const { create, count } = await writing((client) => client.delete(ConfigMap, 'shared'));
    await create('a');
    await eventually(() => expect(count('a')).toBe(2));
  });

  test('whose answer is lost triggers its primary', async () => {
    const { proxy, create, count } = await writing((client) => verbs.apply!(client).catch(() => {}));
    proxy.cut({ verb: 'apply' }, { phase: 'response' });
    await create('a');
    await eventually(() => expect(count('a')).toBe(2));
  });

  test('that is found by a relist triggers its primary', async () => {
    const { proxy, create, count, ran } = await writing(verbs.apply!);
    proxy.stall({ verb: 'watch', resource: ConfigMap }).remove();
    await create('a');
    await ran('a:');
    proxy.expire({ verb: 'watch', resource: ConfigMap }, { times: 1 });
    proxy.closeSockets();
    await eventually(() => expect(count('a')).toBe(2));
  });
});

describe('a write that would change nothing', () => {
  test('is skipped, unless `always` is set', async () => {
    const { proxy, create, ran, source } = await writing(async (client) => {
      await client.patch(ConfigMap, 'shared', { data: { a: '1', absent: null } });
      await client.patch(ConfigMap, 'shared', [{ op: 'replace', path: '/data/a', value: '1' }]);
      await client.update(ConfigMap, source.list()[0]);
      for (let times = 0; times < 3; times++) await client.apply(ConfigMap, map('shared'));
      await client.patch(ConfigMap, 'shared', { data: { a: '1' } }, { always: true });
    });
    await create('a');
    await ran('a:');
    expect(proxy.requests({ verb: 'write', resource: ConfigMap }).map(({ verb }) => verb)).toEqual([
      'apply',
      'patch',
    ]);
  });

  test('is sent after a delete or a lost answer, which the cache does not show yet', async () => {
    let afterDelete: unknown;
    const { proxy, create, ran, source } = await writing(async (client) => {
      await client.apply(ConfigMap, map('a'));
      await client.delete(ConfigMap, 'a');
      afterDelete = source.get({ namespace: env.namespace, name: 'a' });
      await client.apply(ConfigMap, map('a'));
      await client.patch(ConfigMap, 'shared', { data: { a: '2' } }).catch(() => {});
      await client.patch(ConfigMap, 'shared', { data: { a: '1' } });
    });
    proxy.hold({ verb: 'watch', resource: ConfigMap }, { phase: 'events' });
    proxy.cut({ verb: 'patch', resource: ConfigMap }, { phase: 'response', times: 1 });
    await create('a');
    await ran('a:');
    expect(afterDelete).toBeDefined();
    expect(await env.client.list(ConfigMap)).toMatchObject([map('a'), map('shared')]);
  });
});

describe('the hot-loop limiter', () => {
  const report = async (log: { problems: () => string[] }) =>
    (await waitFor(log.problems, ({ length }) => length > 0))[0];

  test('names a timestamp in a desired state', async () => {
    const { add, create, start, log, operator } = await rig(env);
    let stamp = 0;
    const dependent = new KubernetesDependentResource(Part, {
      desired: () => ({ spec: { stamp: `${stamp++}` } }),
    });
    add(undefined, { workflow: { dependents: [dependent] } });
    operator.register(
      {
        async reconcile(part, { client }) {
          await client.patch(Part, part, { status: { seen: part.spec.stamp } }, { subresource: 'status' });
        },
      },
      { resource: Part },
    );
    await start();
    await create('a');
    expect(await report(log)).toMatch(
      /Part "a" is being rewritten.*Fields: spec\.stamp\. No other.*timestamp/,
    );
    expect(stamp).toBeLessThan(60);
    await eventually(async () =>
      expect(await env.client.list(Event, { fieldSelector: 'reason=EndlessRewrites' })).toHaveLength(1),
    );
  });

  test('names the field and the rival when two controllers fight', async () => {
    const { add, create, start, log, proxy } = await rig(env);
    for (const name of ['left', 'right'])
      add((_, { client }) => client.apply(ConfigMap, map('a', { side: name }), { fieldManager: name }), {
        name,
        sources: [byName()],
      });
    await start();
    await create('a');
    await report(log);
    const { message, fields } = log.lines.find(({ level }) => level === 'warn')!;
    expect(message).toContain(
      `Fields: data.side. The field manager "${fields.controller === 'left' ? 'right' : 'left'}"`,
    );
    expect(proxy.count({ verb: 'apply' })).toBeLessThan(80);
  });

  test('never holds an edit of the spec', async () => {
    // On this clock a pause of the hot-loop limiter never ends.
    const clock = { ...fastClock(1), now: () => 0, setTimer: () => () => {} };
    const { add, create, edit, start, log, operator } = await rig(env, { clock });
    const { ran } = add((_, { client }) => client.apply(ConfigMap, map('a')), { sources: [byName()] });
    await start();
    await create('a').then(() => ran('a:'));
    const applied = async () => (await env.client.get(ConfigMap, 'a'))?.data?.a === '1';
    for (let fights = 0; fights < 21; fights++) {
      await env.client.patch(ConfigMap, 'a', { data: { a: 'rival' } });
      await waitFor(applied);
    }
    await report(log);
    await env.client.patch(ConfigMap, 'a', { data: { a: 'held' } });
    await waitFor(() =>
      JSON.stringify(operator.explain({ name: 'a', namespace: env.namespace })).includes('postponed'),
    );
    await edit('a', 'edited').then(() => ran('a:edited'));
  });

  test('slows a reconciler that raises its own generation', async () => {
    const { add, create, start, log } = await rig(env);
    const starts: number[] = [];
    add((item, { client }) => {
      starts.push(performance.now());
      return client.patch(Item, item, { spec: { text: `${item.spec.text}x` } });
    });
    await start();
    await create('a');
    expect(await report(log)).toMatch(/Item "a" is being rewritten.*Fields: spec\.text\./);
    await waitFor(() => starts.length > 23);
    expect(starts[23]! - starts[21]!).toBeGreaterThan(500);
  });

  test.each([
    ['the spec', (text: string) => env.client.patch(Item, 'a', { spec: { text } })],
    ['a label', (text: string) => env.client.patch(Item, 'a', { metadata: { labels: { text } } })],
    ['an input', (text: string) => env.client.apply(ConfigMap, map('shared', { text }))],
  ])('leaves a burst of edits to %s alone', async (_, change) => {
    const { add, create, start, log } = await rig(env);
    const source = byName();
    let onRun = (_text: string) => {};
    const { ran } = add(
      async (item, { client }) => {
        const text =
          item.spec.text ||
          item.metadata.labels?.text ||
          source.get({ namespace: env.namespace, name: 'shared' })?.data.text ||
          '';
        await client.apply(ConfigMap, map('a', { text }));
        await client.patch(Item, item, { metadata: { annotations: { copied: text } } });
        onRun(text);
      },
      { sources: [source] },
    );
    await start();
    await create('a');
    await ran('a:');
    for (let edit = 1; edit <= 25; edit++) {
      const copied = new Promise<void>((resolve) => (onRun = (text) => text === `${edit}` && resolve()));
      await change(`${edit}`);
      await copied;
    }
    expect(log.problems()).toEqual([]);
  });
});

describe('selectors select what the server selects', () => {
  const names = (objects: { metadata: { name: string } }[]) => objects.map(({ metadata }) => metadata.name);

  test('by label', async () => {
    const [keys, values] = [
      ['a', 'example.com/b', 'in', 'constructor'],
      ['', '1', '20', '1e1', '0x1', 'x.y'],
    ];
    const [key, value] = [fc.constantFrom(...keys), fc.constantFrom(...values)];
    const sets = fc.sample(fc.dictionary(key, value), { seed: 1, numRuns: 20 });
    await Promise.all(
      sets.map((set, index) =>
        env.client.create(ConfigMap, { metadata: { name: `n${index}`, labels: set } }),
      ),
    );
    const all = await env.client.list(ConfigMap);
    const space = fc.constantFrom('', ' ');
    const term = fc.oneof(
      fc.tuple(fc.constantFrom('', '!'), key),
      fc.tuple(key, space, fc.constantFrom('=', '==', '!='), space, value),
      fc.tuple(key, fc.constantFrom('<', '>'), fc.constantFrom('0', '5', '100')),
      fc.tuple(
        key,
        fc.constantFrom(' in', ' notin'),
        space,
        fc.uniqueArray(value, { maxLength: 3 }).map((some) => `(${some.join(', ')})`),
      ),
    );
    for (const terms of fc.sample(fc.array(term, { maxLength: 2 }), { seed: 1, numRuns: 80 })) {
      const labelSelector = terms.map((parts) => parts.join('')).join(',');
      const selected = names(await env.client.list(ConfigMap, { labelSelector }));
      expect([labelSelector, names(all.filter(parseLabelSelector(labelSelector)))]).toEqual([
        labelSelector,
        selected,
      ]);
    }
  });

  test('by field', async () => {
    const involvedObject = { namespace: env.namespace };
    await Promise.all([
      env.client.create(Pod, { metadata: { name: 'a' }, spec: podSpec }),
      env.client.create(Pod, { metadata: { name: 'b' }, spec: { ...podSpec, hostNetwork: true } }),
      env.client.create(Job, { metadata: { name: 'a' }, spec: { template: { spec: podSpec } } }),
      env.client.create(Event, {
        metadata: { name: 'a' },
        involvedObject,
        source: { component: 'x' },
        reason: 'a,b=c',
      }),
      env.client.create(Event, { metadata: { name: 'b' }, involvedObject, reportingComponent: 'x' }),
    ]);
    const cases: [any, string[]][] = [
      [
        Pod,
        [
          'spec.hostNetwork=false',
          'spec.hostNetwork!=false',
          'spec.nodeName=',
          'metadata.name==a,status.phase=Pending',
        ],
      ],
      [Job, ['status.successful=0']],
      [Event, ['source=x', 'reason=a\\,b\\=c', 'reason!=']],
    ];
    for (const [type, selectors] of cases) {
      const all = await env.client.list(type);
      for (const fieldSelector of selectors) {
        const selected = names(await env.client.list(type, { fieldSelector }));
        expect(selected).not.toEqual([]);
        expect([fieldSelector, names(all.filter(parseFieldSelector(fieldSelector)))]).toEqual([
          fieldSelector,
          selected,
        ]);
      }
    }
  });
});
