import { expect, test } from '@jest/globals';
import { InformerEventSource, KubernetesDependentResource, Operator, untypedResource } from '@steersman/core';
import { ConfigMap, Namespace, Secret } from '@steersman/core/kinds';
import { planOperator } from '@steersman/core/tooling';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { App, nameOf, watcher, writers } from './watching.fixture.ts';

const env = useTestCluster({ crds: [App] });
const { app, map, change } = writers(env);

const byRefs = { primaryToSecondaryMapper: (primary) => primary.spec.refs };
const range = (length: number) => Array.from({ length }, (_, index) => index);
const rule = (resources: string[], verbs: string[], resourceNames?: string[]) => ({
  apiGroups: ['', App.group],
  resources,
  verbs,
  resourceNames,
});

/** The selector of each request that has fetched the content of ConfigMaps. */
const fetches = (proxy): string[] =>
  proxy
    .requests({ resource: ConfigMap })
    .filter(
      ({ verb, headers }) =>
        verb !== 'patch' && verb !== 'create' && !headers.accept.includes('PartialObjectMetadata'),
    )
    .map(({ query }) => query.fieldSelector ?? query.labelSelector ?? 'all');

test('a source that follows references fetches only those, with no right beyond list and watch', async () => {
  await Promise.all([map('one', {}, { n: '1' }), map('two', {}, { n: '2' }), map('unused')]);
  await Promise.all([app('a', [{ name: 'one' }]), app('b', [{ name: 'one' }, { name: 'missing' }])]);
  const rules = [rule(['configmaps', 'apps'], ['list', 'watch'])];
  const account = await env.cluster.serviceAccount({ namespace: env.namespace, rules });
  const proxy = await env.startProxy({ kubeConfig: account });
  const [source, twin] = [
    new InformerEventSource(ConfigMap, byRefs),
    new InformerEventSource(ConfigMap, byRefs),
  ];
  const look = (_, context) => context.getSecondaryResources(source).map(({ data }) => data.n);
  const w = await env.start(watcher(env, () => [source, twin], { look, kubeConfig: proxy.kubeConfig }));
  await Promise.all([w.expectToSee('a', ['1']), w.expectToSee('b', ['1'])]);
  expect(fetches(proxy)).toEqual(['metadata.name=one']);

  // The run waits for a new reference, and never sees it as missing.
  await change('unused', { data: { n: '3' } });
  await env.client.patch(App, 'a', { spec: { refs: [{ name: 'two' }] } });
  await w.expectToSee('a', ['2']);
  expect(w.runsOf('a').map(({ saw }) => saw)).toEqual([['1'], ['2']]);
  expect(fetches(proxy)).toEqual(['metadata.name=one', 'metadata.name=two']);

  // While a fetch fails, a run fails too, rather than take the object for absent.
  const refusal = proxy.respond({ verb: 'list', resource: ConfigMap }, { status: 500 });
  await map('missing', {}, { n: '4' });
  await w.expectToSee('b', expect.stringContaining('cannot fetch ConfigMap'));
  expect(source.failure).toBeDefined();
  refusal.remove();
  await w.expectToSee('b', ['1', '4']);

  const get = (name: string) => source.get({ name, namespace: env.namespace });
  expect([get('two')?.data, get('nothing')]).toEqual([{ n: '2' }, undefined]);
  expect(() => get('unused')).toThrow('"cacheAll: true"');
  expect(() => source.list()).toThrow('"cacheAll: true"');
  await env.client.delete(App, 'b');
  await eventually(() => expect(() => get('one')).toThrow('"cacheAll: true"'));

  const whole = new InformerEventSource(ConfigMap, { ...byRefs, cacheAll: true });
  await env.start(watcher(env, () => [whole]));
  expect(whole.list().map(nameOf)).toContain('unused');
});

test('a start waits out a failing fetch, so that no run fails over it', async () => {
  await Promise.all([map('one'), app('a', [{ name: 'one' }])]);
  const proxy = await env.startProxy();
  proxy.respond(({ query }) => query['fieldSelector'] === 'metadata.name=one', { status: 500 }, { times: 2 });
  const w = await env.start(
    watcher(env, () => [new InformerEventSource(ConfigMap, byRefs)], { kubeConfig: proxy.kubeConfig }),
  );
  await w.expectToSee('a', ['one']);
  expect([w.runs.length, fetches(proxy).length]).toEqual([1, 3]);
});

test('a run may refer to what it has just written or chosen', async () => {
  await Promise.all([app('writer'), app('chooser'), map('chosen', {}, { n: '2' })]);
  const seen: unknown[] = [];
  const log = captureLog();
  const operator = new Operator({ kubeConfig: env.kubeConfig, logger: log.logger }).register(
    {
      prepareEventSources: () => [new InformerEventSource(ConfigMap, byRefs)],
      async reconcile(primary, context) {
        const made = nameOf(primary) === 'writer' && {
          metadata: { generateName: 'made-' },
          data: { n: '1' },
        };
        primary.spec.refs = [
          { name: made ? nameOf(await context.client.create(ConfigMap, made)) : 'chosen' },
        ];
        seen.push(context.getSecondaryResource(ConfigMap)?.data?.['n']);
      },
    },
    { resource: App, namespaces: [env.namespace] },
  );
  await env.start(operator);
  await eventually(() => expect(seen).toEqual(expect.arrayContaining(['1', '2'])));
  expect(seen).not.toContain(undefined);
  expect((await env.client.list(ConfigMap)).filter((each) => nameOf(each).startsWith('made-'))).toHaveLength(
    1,
  );
  expect(operator.explain({ name: 'chooser', namespace: env.namespace })).toMatchObject([{ retries: 0 }]);
});

test('primaries that each have their own object get them with few requests', async () => {
  const names = range(60).map((index) => `own-${index}`);
  await Promise.all(names.flatMap((name) => [map(name), app(name, [{ name }])]));
  const proxy = await env.startProxy();
  const { kubeConfig } = proxy;
  const referring = watcher(env, () => [new InformerEventSource(ConfigMap, byRefs)], { kubeConfig });
  const look = async (primary, context) => [nameOf(await context.get(ConfigMap, nameOf(primary)))];
  const reading = watcher(env, () => [], { kubeConfig, look, concurrency: 2 });
  for (const [w, most] of [
    [referring, 2],
    [reading, 12],
  ] as const) {
    proxy.clearLog();
    await env.start(w);
    for (const name of names) await w.expectToSee(name, [name]);
    expect(w.runs).toHaveLength(names.length);
    expect(fetches(proxy).length).toBeLessThanOrEqual(most);
  }
});

test('a primary depends on what its last successful run has read, and on what a failed one has since', async () => {
  await Promise.all([map('pointer', {}, { to: 'one' }), map('one', {}, { n: '1' }), map('unused'), app('a')]);
  const proxy = await env.startProxy();
  const runs: string[] = [];
  const copy = new KubernetesDependentResource(Secret, {
    async desired(_, context) {
      const { to, fail } = (await context.get(ConfigMap, 'pointer'))?.data ?? {};
      if (fail)
        throw new Error(
          `Failed with ${await context.get(ConfigMap, fail).then((each) => each?.data?.['n'])}`,
        );
      return { stringData: { n: (await context.get(ConfigMap, to))?.data?.['n'] ?? 'none' } };
    },
  });
  const operator = new Operator({ kubeConfig: proxy.kubeConfig, logger: captureLog().logger }).register(
    {
      async reconcile({ metadata }, context) {
        const parts = await context.list(ConfigMap, {
          labelSelector: { matchLabels: { app: metadata.name } },
        });
        runs.push(
          `${context.triggers.map(({ key = 'start' }) => key.split('/').at(-1)).join()}: ${parts.map(nameOf).join()}`,
        );
      },
    },
    {
      resource: App,
      namespaces: [env.namespace],
      workflow: { dependents: [copy] },
      retry: { maxAttempts: 0 },
    },
  );
  const explained = () => operator.explain({ name: 'a', namespace: env.namespace })[0]!;
  const reads = () => explained().reads.map(({ name, labelSelector }) => name ?? labelSelector);
  const copied = (n: string) =>
    eventually(async () => expect((await env.client.get(Secret, 'a'))?.data).toEqual({ n: btoa(n) }));
  await env.start(operator);
  await waitFor(() => runs.length > 0);
  await copied('1');
  expect(reads()).toEqual(['pointer', 'one', 'app=a']);

  await change('pointer', { data: { to: 'two' } });
  await copied('none');
  await eventually(() => expect(reads()).toEqual(['pointer', 'app=a', 'two']));
  await change('one', { data: { n: 'ignored' } });
  await map('two', {}, { n: '2' });
  await copied('2');
  await waitFor(() => runs.includes('two: '));
  await map('part', { labels: { app: 'a' } });
  await eventually(() => expect(runs.at(-1)).toBe('part: part'));
  await change('part', { metadata: { labels: { app: 'b' } } });
  await eventually(() => expect(runs.at(-1)).toBe('part: '));
  expect(runs).toEqual(['start: ', 'pointer: ', 'two: ', 'part: part', 'part: ']);
  expect(fetches(proxy).join()).not.toMatch(/unused|all/);

  await change('pointer', { data: { fail: 'cause' } });
  await eventually(() => expect(explained().lastRun?.message).toContain('Failed with undefined'));
  expect(reads()).toEqual(['pointer', 'app=a', 'two', 'cause']);
  await map('cause', {}, { n: '3' });
  await eventually(() => expect(explained().lastRun?.message).toContain('Failed with 3'));
  await env.client.delete(ConfigMap, 'pointer');
  await copied('none');
  await eventually(() => expect(reads()).toEqual(['pointer', 'app=a']));
});

test('a missing right says what to declare, and the declared rights suffice', async () => {
  const shared = await env.cluster.createNamespace();
  await Promise.all([map('settings', { namespace: shared }), map('local'), app('a')]);
  const seen: string[] = [];
  const start = async (permissions: any[]) => {
    const operator = new Operator({ kubeConfig: env.kubeConfig, logger: captureLog().logger }).register(
      {
        async reconcile(_, context) {
          const reads = [
            context.get(ConfigMap, { name: 'settings', namespace: shared }),
            context.get(ConfigMap, 'local'),
            context.get(Namespace, shared),
          ];
          seen.splice(0, 3, ...(await Promise.all(reads.map((read) => read.then(nameOf, String)))));
        },
      },
      { resource: App, namespaces: [env.namespace], permissions },
    );
    await env.cluster.restrictToRbac(operator, env.namespace);
    return env.start(operator);
  };
  const refused = await start([]);
  await eventually(() =>
    expect(seen).toEqual([
      expect.stringContaining(`{ resource: ConfigMap, verbs: ['list', 'watch'], namespaces: ['${shared}'] }`),
      expect.stringContaining(
        `{ resource: ConfigMap, verbs: ['list', 'watch'] } to the controller's "permissions"`,
      ),
      expect.stringContaining(`{ resource: Namespace, verbs: ['list', 'watch'] }`),
    ]),
  );
  await refused.stop();
  const verbs = ['list', 'watch'];
  await start([
    { resource: ConfigMap, verbs, namespaces: [shared], names: ['settings'] },
    { resource: ConfigMap, verbs },
    { resource: Namespace, verbs },
  ]);
  await eventually(() => expect(seen).toEqual(['settings', 'local', shared]));
});

test('a list of all namespaces follows the controller, and bad input reads nothing', async () => {
  const other = await env.cluster.createNamespace();
  const labels = { app: 'a' };
  await Promise.all([map('near', { labels }), map('far', { namespace: other, labels }), app('a')]);
  const Absent = untypedResource({ apiVersion: 'absent.steersman.dev/v1', kind: 'Absent' });
  let odd: unknown[] = [];
  const look = async (_, context) => {
    const reads = [
      context.get(ConfigMap, `${other}/far`),
      context.get(ConfigMap, { name: 'far', namespace: `../${other}` }),
      context.get(ConfigMap, { name: 'near', uid: 'of-a-predecessor' }),
      context.list(ConfigMap, { labelSelector: { matchLabels: { app: 'a,app' } } }),
      context.list(ConfigMap, { labelSelector: 'app=(' }),
      context.list(ConfigMap, { fieldSelector: 'type=x' }),
      context.get(Absent, 'any'),
    ];
    odd = await Promise.all(reads.map((read) => read.catch(String)));
    return (await context.list(ConfigMap, { allNamespaces: true, labelSelector: 'app in (a)' }))
      .map(nameOf)
      .toSorted();
  };
  const w = await env.start(watcher(env, () => [], { look }));
  await w.expectToSee('a', ['near']);
  const messages = ['not a label requirement', 'fieldSelector', 'Install the CustomResourceDefinition'];
  expect(odd).toEqual([
    undefined,
    undefined,
    undefined,
    [],
    ...messages.map((text) => expect.stringContaining(text)),
  ]);
  await w.controller.changeNamespaces([env.namespace, other]);
  await w.expectToSee('a', ['far', 'near']);
});

test('a plan reads stored objects, and those that it would have written', async () => {
  await Promise.all([map('input', {}, { n: '1' }), app('a')]);
  const first = new KubernetesDependentResource(Secret, {
    desired: async (_, context) => ({ stringData: (await context.get(ConfigMap, 'input'))?.data }),
  });
  const second = new KubernetesDependentResource(ConfigMap, {
    desired: async (_, context) => ({ data: (await context.get(Secret, 'a'))?.data }),
  });
  const { kubeConfig, namespace } = env;
  const operator = new Operator({ kubeConfig, logger: captureLog().logger }).register(
    { reconcile() {} },
    {
      resource: App,
      namespaces: [namespace],
      workflow: { dependents: [first, { dependent: second, dependsOn: [first] }] },
    },
  );
  const options = { kubeConfig, namespace, initContext: false, newDefinitions: [], onProgress() {} };
  const [plan] = await planOperator(operator, options);
  const after = { data: { n: btoa('1') } };
  expect(plan?.primaries).toMatchObject([{ errors: [], effects: [{ after }, { after }] }]);
});

test('with shards, a replica holds only what its own primaries read, and takes over the rest', async () => {
  const names = range(6).map((index) => `own-${index}`);
  await Promise.all(names.flatMap((name) => [map(name, {}, { n: '1' }), app(name, [{ name }])]));
  const seen = new Map<string, string>();
  const start = async (identity: string) => {
    const source = new InformerEventSource(ConfigMap, byRefs);
    const sharding = { shards: 2, leaseName: 'reads', leaseNamespace: env.namespace, identity };
    const operator = new Operator({
      kubeConfig: env.kubeConfig,
      logger: captureLog().logger,
      sharding,
    }).register(
      {
        prepareEventSources: () => [source],
        async reconcile(primary, context) {
          const both = [await context.get(ConfigMap, nameOf(primary)), context.getSecondaryResource(source)];
          seen.set(nameOf(primary), `${identity} ${both.map((each) => each?.data?.['n']).join()}`);
        },
      },
      { resource: App, namespaces: [env.namespace] },
    );
    await env.start(operator);
    const readers = () =>
      names.filter((name) => operator.explain({ name, namespace: env.namespace })[0]?.reads.length);
    return { operator, source, readers };
  };
  const one = await start('one');
  await eventually(() => expect(one.readers()).toEqual(names), { timeout: '20s' });
  const two = await start('two');
  await waitFor(() => two.readers().length > 0, undefined, { timeout: '30s' });
  await eventually(() => expect([...one.readers(), ...two.readers()].toSorted()).toEqual(names));
  expect(() => one.source.get({ name: two.readers()[0]!, namespace: env.namespace })).toThrow('cacheAll');
  await one.operator.stop();
  await Promise.all(names.map((name) => change(name, { data: { n: '2' } })));
  await eventually(() => expect(new Set(seen.values())).toEqual(new Set(['two 2,2'])), { timeout: '30s' });
});
