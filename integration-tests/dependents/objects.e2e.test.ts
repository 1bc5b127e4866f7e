import { randomUUID } from 'node:crypto';
import { describe, expect, jest, test } from '@jest/globals';
import {
  isDeleted,
  isReady,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
} from '@steersman/core';
import {
  ClusterRole,
  ConfigMap,
  Deployment,
  Job,
  Namespace,
  PersistentVolumeClaim,
  PodTemplate,
  Secret,
  Service,
  StatefulSet,
} from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import {
  App,
  configMap,
  FINALIZER,
  foreignKind,
  GROUP,
  harnessFor,
  LABEL,
  podTemplate,
  workload,
} from './harness.fixture.ts';

const { type: Widget, crd } = foreignKind('Widget');
const env = useTestCluster({ crds: [App, crd] });
const { start, create, change, ready, get, exists, gone, names, setFinalizers } = harnessFor(env);

const HOLD = ['example.com/hold'];
const dependent = (type, desired, options = {}) =>
  new KubernetesDependentResource(type, { desired, ...options });
const claimSpec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } };
const stripLabel = (type, target) =>
  env.client.patch(type, target, { metadata: { labels: { [LABEL]: null } } });
const hasValue = (name, value) =>
  waitFor(
    () => get(ConfigMap, name),
    (found) => found?.data?.value === value,
  );

/** Starts an operator, creates the primary, and waits for the run's verdict. */
async function converge(dependents, { spec = {}, reason, ...options } = {}) {
  const rig = await start(dependents, options);
  await create(spec);
  await ready(reason);
  return rig;
}

describe('keeping an object', () => {
  test('creates and updates it with one write and one run each, and reports which', async () => {
    const desired = jest.fn((app) => ({ data: { value: app.spec.value } }));
    const rig = await converge([dependent(ConfigMap, desired)]);
    await change({ value: 'two' });
    await rig.run();

    expect(rig.runs.map(({ result }) => result.dependents[0].operation)).toEqual([
      'created',
      'updated',
      'unchanged',
    ]);
    expect(rig.runs[1].result.dependents[0]).toMatchObject({
      name: 'ConfigMap',
      changedFields: ['data.value'],
    });
    expect(desired).toHaveBeenCalledTimes(3);
    expect(rig.writes()).toEqual(['apply configmaps/app', 'apply configmaps/app']);
    const { metadata: owner } = await get(App);
    expect(owner.finalizers).toBeUndefined();
    expect((await get(ConfigMap)).metadata.ownerReferences).toMatchObject([
      { uid: owner.uid, controller: true },
    ]);
    expect(rig.proxy.requests({ verb: 'watch', resource: ConfigMap })[0].query.labelSelector).toBe(
      `${LABEL}=apps.${GROUP}`,
    );
  });

  test('settles whatever the server defaults, respells or drops', async () => {
    const container = {
      args: [],
      envFrom: [],
      ports: [],
      workingDir: '',
      securityContext: {},
      resources: { limits: { cpu: '1000m', memory: '1024Mi' }, requests: { cpu: '0.5' } },
      env: [
        { name: 'EMPTY', value: '' },
        { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
      ],
    };
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claimSpec }];
    const ports = [
      { name: 'tcp', port: 53 },
      { name: 'udp', port: 53, protocol: 'UDP' },
    ];
    const rig = await converge([
      dependent(Deployment, () => workload()),
      dependent(Deployment, () => ({ ...workload(container), metadata: { name: 'full' } }), { name: 'full' }),
      dependent(StatefulSet, () => workload({}, { volumeClaimTemplates })),
      dependent(Job, () => ({ spec: { template: podTemplate({}, { restartPolicy: 'Never' }) } })),
      dependent(Service, () => ({ spec: { ports } })),
      dependent(ConfigMap, () => ({ metadata: { labels: {}, finalizers: [] }, data: {} })),
      dependent(Secret, () => ({
        stringData: { empty: '', text: 'é\u0085' },
        data: { wrapped: 'YWJj\nZGVm\n' },
      })),
      dependent(Widget, () => ({ spec: { tags: [], parts: [], free: { nested: {}, list: [] } } })),
    ]);
    await env.cluster.markReady(Deployment, { name: 'full', namespace: env.namespace });
    await rig.expectSettled();
    expect(rig.log.problems()).toEqual([]);
  });

  test("writes nothing in a settled run, and keeps nothing in the user's memory or locals", async () => {
    const settings = configMap('settings');
    const kept = [];
    const rig = await converge(
      [
        settings,
        dependent(Secret, () => ({ stringData: { password: randomUUID() } }), { createOnly: true }),
        dependent(Deployment, () => workload(), { rollOnChange: [settings], cede: ['spec.replicas'] }),
        new KubernetesBulkDependentResource(ConfigMap, { desired: () => [{ metadata: { name: 'bulk' } }] }),
      ],
      { reconciler: { reconcile: (_, { memory, locals }) => void kept.push(memory.size + locals.size) } },
    );
    await rig.run();
    rig.proxy.clearLog();
    await rig.run();
    expect(rig.writes()).toEqual([]);
    expect(new Set(kept)).toEqual(new Set([0]));
  });

  test('undoes an edit with one write, keeps an addition, and drops what is no longer desired', async () => {
    const desired = (app) => ({ data: { value: 'ours', ...(app.spec.on && { optional: 'x' }) } });
    const rig = await converge([dependent(ConfigMap, desired)]);
    rig.proxy.clearLog();
    await env.client.patch(ConfigMap, 'app', { data: { added: 'theirs' } });
    await env.client.patch(ConfigMap, 'app', { data: { value: 'edited' } });
    await hasValue('app', 'ours');
    await rig.run();
    expect(rig.writes()).toEqual(['apply configmaps/app']);

    await change({ on: false });
    expect((await get(ConfigMap)).data).toEqual({ value: 'ours', added: 'theirs' });
    await env.client.delete(ConfigMap, 'app');
    await hasValue('app', 'ours');
  });

  const container = { args: [], env: ['A', 'B'].map((name) => ({ name, value: name })) };
  const at = '/spec/template/spec/containers/0';
  const dns = [
    { name: 'tcp', port: 53 },
    { name: 'udp', port: 53, protocol: 'UDP' },
  ];
  test.each([
    ['a filled empty list', Deployment, workload(container), { op: 'add', path: `${at}/args`, value: ['x'] }],
    [
      'a reordered list',
      Deployment,
      workload(container),
      { op: 'move', from: `${at}/env/0`, path: `${at}/env/1` },
    ],
    [
      'a removed port with a defaulted key',
      Service,
      { spec: { ports: dns } },
      { op: 'remove', path: '/spec/ports/0' },
    ],
    [
      'an edit of stringData',
      Secret,
      { stringData: { a: 'a' } },
      { op: 'replace', path: '/data/a', value: 'Yg==' },
    ],
    ['a removed empty list', Widget, { spec: { tags: [] } }, { op: 'remove', path: '/spec/tags' }],
    [
      'an emptied free-form object',
      Widget,
      { spec: { free: { a: 1 } } },
      { op: 'remove', path: '/spec/free/a' },
    ],
    [
      'a removed item with an empty value',
      Deployment,
      workload({ env: [{ name: 'A', value: '' }, { name: 'B' }] }),
      { op: 'remove', path: `${at}/env/0` },
    ],
    [
      'a removed object of empty values',
      Deployment,
      workload({ securityContext: { capabilities: { drop: [] } } }),
      { op: 'remove', path: `${at}/securityContext` },
    ],
    ['a stripped label', ConfigMap, {}, { op: 'remove', path: '/metadata/labels' }],
    ['stripped annotations', ConfigMap, {}, { op: 'remove', path: '/metadata/annotations' }],
    ['a stripped owner reference', ConfigMap, {}, { op: 'remove', path: '/metadata/ownerReferences' }],
    ...['controller', 'blockOwnerDeletion'].map((flag) => [
      `an owner reference that has lost "${flag}"`,
      ConfigMap,
      {},
      { op: 'replace', path: `/metadata/ownerReferences/0/${flag}`, value: false },
    ]),
  ])('repairs %s', async (_, type, desired, edit) => {
    const content = ({ spec, data, metadata: { uid, labels, annotations, ownerReferences } }) => ({
      spec,
      data,
      metadata: { uid, labels, annotations, ownerReferences },
    });
    await converge([dependent(type, () => desired)]);
    const before = content(await get(type));
    expect(content(await env.client.patch(type, 'app', [edit]))).not.toEqual(before);
    await eventually(async () => expect(content(await get(type))).toEqual(before));
  });

  test("does not take another primary's object for its own because it desires the very same", async () => {
    const rig = await converge([configMap('a')]);
    await create({}, 'second');
    expect((await ready('ReconcileFailed', 'second')).message).toContain('belongs to App "app"');
    expect(rig.writes()).toEqual(['apply configmaps/a']);
  });

  test('repairs an edit that hides behind wiped managedFields or our own manager name, and settles', async () => {
    const rig = await converge([configMap('a')]);
    const fieldManager = `apps.${GROUP}`;
    await env.client.apply(ConfigMap, { metadata: { name: 'a' }, data: { value: 'y' } }, { fieldManager });
    // That apply has dropped every mark of ours, so the object is a stranger's now.
    expect((await ready('ReconcileFailed')).message).toContain('already exists');
    await env.client.delete(ConfigMap, 'a');
    await ready();
    await env.client.patch(ConfigMap, 'a', { data: { value: 'x' } }, { fieldManager });
    await hasValue('a', 'one');
    await env.client.patch(ConfigMap, 'a', { metadata: { managedFields: [{}] }, data: { value: 'wiped' } });
    await hasValue('a', 'one');
    await rig.expectSettled();
  });

  test.each(['request', 'response'])('loses no edit that lands while our %s is under way', async (phase) => {
    const rig = await converge([configMap('a')]);
    const hold = rig.proxy.hold({ verb: 'apply', resource: ConfigMap }, { phase, times: 1 });
    await env.client.patch(App, 'app', { spec: { value: 'two' } });
    await hold.reached();
    await env.client.patch(ConfigMap, 'a', { data: { value: 'edited', added: 'theirs' } });
    hold.release();
    await eventually(async () =>
      expect((await get(ConfigMap, 'a')).data).toEqual({ value: 'two', added: 'theirs' }),
    );
    expect(rig.log.problems()).toEqual([]);
  });

  test('lets a custom match decide', async () => {
    const match = (actual, desired) => actual.data.value.toLowerCase() === desired.data.value;
    const rig = await converge([configMap('a', { match })]);
    await env.client.patch(ConfigMap, 'a', { data: { value: 'ONE' } });
    await stripLabel(ConfigMap, 'a');
    await hasValue('a', 'one');
    await env.client.patch(ConfigMap, 'a', { data: { value: 'ONE' } });
    await rig.expectSettled();
    await hasValue('a', 'ONE');
    await change({ value: 'two' });
    await hasValue('a', 'two');
  });

  test('never updates a create-only object, even to mark it as ours again', async () => {
    const desired = () => ({ stringData: { password: randomUUID() } });
    const rig = await converge([dependent(Secret, desired, { createOnly: true })]);
    const { data } = await get(Secret);
    await stripLabel(Secret, 'app');
    await waitFor(async () => (await get(Secret)).metadata.labels?.[LABEL]);
    await rig.expectSettled();
    expect((await get(Secret)).data).toEqual(data);
    await env.client.delete(Secret, 'app');
    expect((await exists(Secret)).data).not.toEqual(data);
  });

  test('only reads a read-only dependent, and lets the rest wait for it', async () => {
    const input = new ReadOnlyDependentResource(ConfigMap, {
      name: 'input',
      primaryToSecondaryMapper: () => 'input',
    });
    const inputs = new ReadOnlyBulkDependentResource(ConfigMap, {
      name: 'inputs',
      primaryToSecondaryMapper: () => ['input', 'missing'],
    });
    const copy = dependent(ConfigMap, (_, context) => ({
      data: context.workflow.resultOf(input).resource.data,
    }));
    const rig = await converge(
      [{ dependent: input, readyPostcondition: isReady }, inputs, { dependent: copy, dependsOn: [input] }],
      { reason: 'WaitingForDependents' },
    );
    expect((await ready('WaitingForDependents')).message).toBe('input: it does not exist');
    await env.client.create(ConfigMap, { metadata: { name: 'input' }, data: { value: 'given' } });
    await hasValue('app', 'given');
    expect((await rig.run()).result.dependents[1].resource).toMatchObject([{ metadata: { name: 'input' } }]);
    expect(rig.writes()).toEqual(['apply configmaps/app']);
  });

  test('tells several dependents of a kind apart, on one watch', async () => {
    const [a, b] = [configMap('a'), configMap('b')];
    let seen;
    const reconcile = (_, context) => {
      const found = [context.getSecondaryResource(a), context.getSecondaryResource(ConfigMap, 'b')];
      seen = [...found, ...context.getSecondaryResources(ConfigMap)].map(({ metadata }) => metadata.name);
    };
    const rig = await converge([a, b], { reconciler: { reconcile } });
    expect(seen).toEqual(['a', 'b', 'a', 'b']);
    expect(rig.proxy.count({ verb: 'watch', resource: ConfigMap })).toBe(1);
  });

  test.each([
    [() => undefined, 'desired() must return a ConfigMap'],
    [() => ({ metadata: { generateName: 'a-' } }), 'not a generateName'],
    [() => ({ metadata: { name: 'a' } }), 'is desired by both'],
    [() => ({ metadata: { namespace: 'default' } }), 'outside the watched namespaces'],
  ])('refuses a desired state that it could not keep (%#)', async (desired, message) => {
    await converge([configMap('a'), dependent(ConfigMap, desired)], { reason: 'ReconcileFailed' });
    expect((await ready('ReconcileFailed')).message).toContain(message);
  });
});

describe('ceded, fixed and immutable fields', () => {
  const scale = (replicas) =>
    env.client.patch(Deployment, 'app', { spec: { replicas } }, { subresource: 'scale' });
  const replicas = async () => (await get(Deployment)).spec.replicas;

  test('cedes replicas without resetting them, and takes them back', async () => {
    const desired = (app) => workload({ image: app.spec.value }, { replicas: 3 });
    const cede = (app) => (app.spec.on ? ['spec.replicas'] : []);
    const rig = await converge([dependent(Deployment, desired, { cede })], { spec: { on: false } });
    await scale(5);
    await waitFor(replicas, (count) => count === 3);

    await change({ on: true, value: 'two' });
    expect(await replicas()).toBe(3);
    await scale(7);
    await change({ value: 'three' });
    await rig.expectSettled();
    expect(await replicas()).toBe(7);
    await change({ on: false });
    expect(await replicas()).toBe(3);
  });

  test('cedes a field of a named list item without a further write', async () => {
    const desired = () => workload({ resources: { limits: { cpu: '1' } } });
    const cede = ['spec.template.spec.containers.web.resources.limits'];
    const rig = await converge([dependent(Deployment, desired, { cede })]);
    const path = '/spec/template/spec/containers/0/resources/limits/cpu';
    await env.client.patch(Deployment, 'app', [{ op: 'replace', path, value: '2' }]);
    await rig.expectSettled();
    expect((await get(Deployment)).spec.template.spec.containers[0].resources.limits.cpu).toBe('2');
  });

  test('keeps a fixed field through updates, and gives it a value again if it is removed', async () => {
    const desired = (app) => ({ stringData: { password: randomUUID(), user: app.spec.value } });
    const rig = await converge([dependent(Secret, desired, { fixedAtCreation: ['stringData.password'] })]);
    const { password } = (await get(Secret)).data;
    await change({ value: 'two' });
    await rig.expectSettled();
    expect((await get(Secret)).data).toEqual({ password, user: btoa('two') });
    await env.client.patch(Secret, 'app', { data: { password: null } });
    await waitFor(async () => (await get(Secret)).data.password);
  });

  const immutable = (onImmutableChange?) =>
    dependent(
      ConfigMap,
      (app) => ({ immutable: true, data: { [app.spec.on ? 'value' : '?']: app.spec.value } }),
      {
        onImmutableChange,
      },
    );

  test('reports a change to an immutable field once, and deletes nothing', async () => {
    const rig = await converge([immutable()], { retry: { initialInterval: 1 } });
    rig.proxy.clearLog();
    const { message } = await change({ value: 'two' }, 'ReconcileFailed');
    expect(message).toMatch(/immutable.*onImmutableChange/);
    await rig.run();
    expect(rig.runs.flatMap(({ triggers }) => triggers).filter(({ reason }) => reason === 'retry')).toEqual(
      [],
    );
    expect(rig.writes()).toEqual(['apply configmaps/app', 'apply configmaps/app']);
    await env.client.delete(ConfigMap, 'app');
    await hasValue('app', 'two');
  });

  test.each([
    ['recreate', 'Background'],
    [{ recreate: 'Foreground' }, 'Foreground'],
    [{ recreate: 'Orphan' }, 'Orphan'],
  ])('recreates with one delete and one create: %j', async (policy, propagationPolicy) => {
    const rig = await converge([immutable(policy)]);
    const { uid } = (await get(ConfigMap)).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'app', uid }];
    await env.client.create(Secret, { metadata: { name: 'child', ownerReferences } });
    rig.proxy.clearLog();
    await change({ value: 'two' });
    await hasValue('app', 'two');

    expect(rig.writes()).toEqual(['apply', 'delete', 'apply'].map((verb) => `${verb} configmaps/app`));
    const [{ body }] = rig.proxy.requests({ verb: 'delete' });
    expect(JSON.parse(body)).toEqual({ propagationPolicy, preconditions: { uid } });
    if (propagationPolicy === 'Orphan')
      expect((await get(Secret, 'child')).metadata.ownerReferences).toBeUndefined();
    else await gone(Secret, 'child');
    expect(rig.log.problems()).toEqual([]);
  });

  test('recreates a StatefulSet that would take its claims along only by orphaning them', async () => {
    const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Delete' };
    const desired = ({ spec }) =>
      workload({}, { serviceName: spec.value, persistentVolumeClaimRetentionPolicy });
    const rig = await converge([dependent(StatefulSet, desired, { onImmutableChange: 'recreate' })]);
    expect((await change({ value: 'two' }, 'ReconcileFailed')).message).toContain('would delete its claims');
    expect(rig.proxy.count({ verb: 'delete' })).toBe(0);

    await rig.stop();
    await start([dependent(StatefulSet, desired, { onImmutableChange: { recreate: 'Orphan' } })]);
    await waitFor(async () => (await get(StatefulSet))?.spec.serviceName === 'two');
  });

  test('keeps the old object if its replacement would be refused', async () => {
    await converge([immutable('recreate')]);
    expect((await change({ on: false }, 'ReconcileFailed')).message).toContain('a valid config key');
    await hasValue('app', 'one');
  });
});

describe('objects of others', () => {
  test('leaves alone an object whose name is taken, says why, and does not delete it either', async () => {
    const theirs = await env.client.create(ConfigMap, { metadata: { name: 'a' }, data: { value: 'theirs' } });
    await converge([configMap('a', { garbageCollected: false })], { reason: 'ReconcileFailed' });
    expect((await ready('ReconcileFailed')).message).toMatch(/ConfigMap ".*\/a" already exists.*adopt: true/);
    await env.client.delete(App, 'app');
    await gone(App);
    expect(await get(ConfigMap, 'a')).toEqual(theirs);
  });

  test('adopts an ownerless object if asked to, but never that of another primary', async () => {
    await env.client.create(ConfigMap, { metadata: { name: 'a' }, data: { value: 'old', kept: 'x' } });
    await env.client.create(ConfigMap, { metadata: { name: 'b' }, data: { value: 'old' } });
    await converge([configMap('a', { adopt: true }), configMap('b', { adopt: true, createOnly: true })]);
    const adopted = await env.client.list(ConfigMap);
    const metadata = { ownerReferences: [{ name: 'app' }] };
    expect(adopted).toMatchObject([
      { metadata, data: { value: 'one', kept: 'x' } },
      { metadata, data: { value: 'old' } },
    ]);
    await create({ value: 'rival' }, 'rival');
    expect((await ready('ReconcileFailed', 'rival')).message).toContain('belongs to App "app"');
    expect(await env.client.list(ConfigMap)).toEqual(adopted);
  });

  test('does not write an object that changes hands just before our update', async () => {
    const rig = await converge([configMap('a', { garbageCollected: false })]);
    const hold = rig.proxy.hold({ verb: 'apply', resource: ConfigMap }, { times: 1 });
    await env.client.patch(App, 'app', { spec: { value: 'two' } });
    await hold.reached();
    const theirs = await env.client.patch(ConfigMap, 'a', { metadata: { labels: { [LABEL]: 'other' } } });
    hold.release();
    expect((await ready('ReconcileFailed')).message).toContain('belongs to the controller "other"');
    expect(await get(ConfigMap, 'a')).toEqual(theirs);
  });

  test("waits for an earlier primary's object to go", async () => {
    const rig = await converge([configMap('a')]);
    await setFinalizers(ConfigMap, 'a', HOLD);
    await env.client.delete(App, 'app');
    await create({ value: 'two' });
    expect((await ready('WaitingForDependents')).message).toContain('an earlier primary');
    await setFinalizers(ConfigMap, 'a', null);
    await hasValue('a', 'two');
    expect(rig.log.problems()).toEqual([]);
  });
});

describe('bulk dependents and renames', () => {
  const bulk = (options = {}) =>
    new KubernetesBulkDependentResource(ConfigMap, {
      desired: (app) =>
        app.spec.names.map((name) => ({ metadata: { name }, data: { value: app.spec.value } })),
      ...options,
    });

  test('prunes only its own surplus, and does so first', async () => {
    const many = bulk();
    const seen = [];
    const reconcile = (_, context) => void seen.push(context.getSecondaryResources(many).length);
    const rig = await converge([many, configMap('single')], {
      spec: { names: ['a', 'b'] },
      reconciler: { reconcile },
    });
    const { labels, annotations, ownerReferences } = (await get(ConfigMap, 'a')).metadata;
    await env.client.create(ConfigMap, { metadata: { name: 'copy', labels, annotations, ownerReferences } });
    await rig.run();
    rig.proxy.clearLog();
    const lag = rig.proxy.hold({ verb: 'watch', resource: ConfigMap }, { phase: 'events' });
    await change({ names: ['b', 'c'] });
    lag.release();
    expect(rig.writes()).toEqual(['delete configmaps/a', 'apply configmaps/c']);
    expect(new Set(seen)).toEqual(new Set([2]));
    expect(await names(ConfigMap)).toEqual(['b', 'c', 'copy', 'single']);
    await change({ names: [] });
    expect(await names(ConfigMap)).toEqual(['copy', 'single']);
  });

  test('goes on past an object that is refused, and deletes nothing over a malformed list', async () => {
    const rig = await converge([bulk()], { spec: { names: ['a', 'NO', 'c'] }, reason: 'ReconcileFailed' });
    expect((await change({ names: ['b', 'b'] }, 'ReconcileFailed')).message).toContain('twice');
    await rig.restart([bulk({ desired: () => undefined })]);
    expect((await rig.run()).error.message).toContain('must return a list');
    expect(await names(ConfigMap)).toEqual(['a', 'c']);
  });

  test('deletes all its objects when it is not wanted', async () => {
    const node = { dependent: bulk(), reconcilePrecondition: (app) => app.spec.on };
    await converge([node], { spec: { names: ['a', 'b'] } });
    await change({ on: false });
    expect(await names(ConfigMap)).toEqual([]);
  });

  const renamed = (type, content, options = {}) =>
    dependent(type, (app) => ({ ...content, metadata: { name: app.spec.value } }), options);

  test('removes the old object once the new one is ready', async () => {
    await converge([renamed(Deployment, workload())]);
    await change({ value: 'two' });
    expect(await names(Deployment)).toEqual(['one', 'two']);
    await env.cluster.markReady(Deployment, { name: 'two', namespace: env.namespace });
    await gone(Deployment, 'one');
  });

  test('keeps the old object while one that depends on it could not move to the new one', async () => {
    const settings = renamed(ConfigMap, {});
    const user = dependent(Secret, (app) => (app.spec.on ? {} : undefined));
    await converge([settings, { dependent: user, dependsOn: [settings] }]);
    await change({ value: 'two', on: false }, 'ReconcileFailed');
    expect(await names(ConfigMap)).toEqual(['one', 'two']);
    await change({ on: true });
    expect(await names(ConfigMap)).toEqual(['two']);
  });

  test('keeps what holds data unless told to prune, and hands out only the current object', async () => {
    const secret = renamed(Secret, {}, { createOnly: true });
    const seen = [];
    const look = (_, context) => void seen.push(context.getSecondaryResource(secret).metadata.name);
    const claim = {
      dependent: renamed(PersistentVolumeClaim, { spec: claimSpec }),
      readyPostcondition: () => true,
    };
    const rig = await converge([secret, claim, renamed(ConfigMap, {}, { createOnly: true, prune: true })], {
      reconciler: { reconcile: look, cleanup: look },
    });
    await change({ value: 'two' });
    expect(await names(Secret)).toEqual(['one', 'two']);
    expect(await names(PersistentVolumeClaim)).toEqual(['one', 'two']);
    expect(await names(ConfigMap)).toEqual(['two']);

    await rig.stop();
    seen.length = 0;
    await env.client.delete(App, 'app');
    await rig.restart();
    await gone(App);
    expect(seen).toEqual(['two']);
  });

  test('lets a later version rename a dependent, and remove one', async () => {
    const rig = await converge([configMap('a'), configMap('b'), configMap('dropped')]);
    const { uid } = (await get(ConfigMap, 'a')).metadata;
    await rig.restart([
      configMap('a', { name: 'renamed' }),
      { dependent: configMap('b'), reconcilePrecondition: () => false },
    ]);
    await rig.run();
    await gone(ConfigMap, 'dropped');
    expect(await names(ConfigMap)).toEqual(['a']);
    expect((await get(ConfigMap, 'a')).metadata).toMatchObject({
      uid,
      annotations: { 'steersman.dev/dependent': `renamed@${env.namespace}/a` },
    });
  });
});

describe('rollOnChange', () => {
  const generation = async () => (await get(Deployment)).metadata.generation;
  const rolled = (...rollOnChange) => dependent(Deployment, () => workload(), { rollOnChange });

  test('rolls once for new content, and not for metadata or repaired drift', async () => {
    const settings = configMap('settings');
    const rig = await converge([rolled(settings), settings]);
    await env.client.patch(ConfigMap, 'settings', {
      metadata: { labels: { a: 'b' } },
      data: { value: 'edited' },
    });
    await hasValue('settings', 'one');
    await rig.expectSettled();
    expect(await generation()).toBe(1);
    await change({ value: 'two' });
    expect(await generation()).toBe(2);
  });

  test("rolls for a Secret's values, and writes nothing that was computed from them", async () => {
    const secret = dependent(Secret, (app) => ({ stringData: { password: app.spec.value } }));
    await converge([secret, rolled(secret)]);
    const marks = async () => ({
      secret: (await get(Secret)).metadata.annotations,
      pods: (await get(Deployment)).spec.template.metadata.annotations['steersman.dev/inputs'],
    });
    const first = await marks();
    await change({ value: 'two' });
    const second = await marks();
    expect((await get(Secret)).data.password).toBe(btoa('two'));
    await change({ value: 'one' });
    expect(second.secret).toEqual(first.secret);
    // A hash of the values would come back with them.
    expect(new Set([first.pods, second.pods, (await marks()).pods]).size).toBe(3);
  });

  test.each([
    ['failed', 'ReconcileFailed', (app) => app.spec.on || Promise.reject(new Error('no')), () => true],
    ['blocked', 'WaitingForDependents', () => true, (_, app) => app.spec.on],
  ])('neither starts nor rolls pods while an input is %s', async (_, reason, precondition, gateIsReady) => {
    const [gate, settings] = [configMap('gate'), configMap('settings')];
    const rig = await converge(
      [
        { dependent: gate, readyPostcondition: gateIsReady },
        { dependent: settings, dependsOn: [gate], reconcilePrecondition: precondition },
        rolled(settings),
      ],
      { spec: { on: false }, reason },
    );
    expect(await get(Deployment)).toBeUndefined();
    await change({ on: true });
    await change({ on: false }, reason);
    await env.client.delete(ConfigMap, 'settings');
    await rig.restart();
    await rig.run();
    await change({ on: true });
    expect(await generation()).toBe(1);
  });

  test('rolls once when an input is no longer wanted', async () => {
    const settings = configMap('settings');
    const server = dependent(Deployment, (app) => workload({ args: [`${app.spec.on}`] }), {
      rollOnChange: [settings],
    });
    const rig = await converge([
      { dependent: settings, reconcilePrecondition: (app) => app.spec.on },
      server,
    ]);
    await change({ on: false });
    await rig.run();
    expect(await generation()).toBe(2);
  });
});

describe('deletion', () => {
  const finalizers = async () => (await get(App)).metadata.finalizers;

  test('deletes an explicitly deleted object before cleanup, and holds the primary until it has gone', async () => {
    let atCleanup;
    const cleanup = async () => void (atCleanup ??= await get(ConfigMap, 'a'));
    const rig = await converge([configMap('a', { garbageCollected: false }), configMap('collected')], {
      reconciler: { cleanup },
    });
    expect((await setFinalizers(ConfigMap, 'a', HOLD)).metadata.ownerReferences).toBeUndefined();
    await env.client.delete(App, 'app');
    expect((await ready('CleanupPending')).message).toContain('is still being deleted');
    expect(atCleanup.metadata.deletionTimestamp).toBeDefined();
    await setFinalizers(ConfigMap, 'a', null);
    await gone(App);
    await gone(ConfigMap, 'collected');
    expect(rig.writes().filter((write) => write.startsWith('delete'))).toEqual(['delete configmaps/a']);
  });

  test('tracks and deletes a cluster-scoped object, even one whose label was stripped', async () => {
    const name = env.namespace;
    const rig = await converge([dependent(ClusterRole, () => ({ metadata: { name }, rules: [] }))]);
    expect(await finalizers()).toEqual([FINALIZER]);
    await env.client.delete(ClusterRole, name);
    await exists(ClusterRole, name);
    await rig.stop();
    await stripLabel(ClusterRole, name);
    await env.client.delete(App, 'app');
    await rig.restart();
    await gone(App);
    expect(await get(ClusterRole, name)).toBeUndefined();
  });

  test('adds the finalizer only once an object goes to another namespace, and before creating it', async () => {
    const far = { name: 'app', namespace: await env.cluster.createNamespace() };
    const desired = (app) => ({ metadata: app.spec.on ? {} : far });
    const rig = await converge([
      dependent(ConfigMap, desired, { namespaces: [env.namespace, far.namespace] }),
    ]);
    expect(await finalizers()).toBeUndefined();
    const hold = rig.proxy.hold({ verb: 'apply', namespace: far.namespace });
    await env.client.patch(App, 'app', { spec: { on: false } });
    await hold.reached();
    expect(await finalizers()).toEqual([FINALIZER]);
    hold.release();
    await gone(ConfigMap);
    await env.client.delete(App, 'app');
    await gone(App);
    expect(await get(ConfigMap, far)).toBeUndefined();
  });

  test('releases a primary whose desired state is invalid or throws', async () => {
    const explicit = (name, options) => configMap(name, { garbageCollected: false, ...options });
    const fail = () => {
      throw new Error('no');
    };
    await converge(
      [
        explicit('a', { desired: () => ({ metadata: { name: '..' } }) }),
        explicit('b', { desired: fail }),
        explicit('c', { cede: fail }),
      ],
      { reason: 'ReconcileFailed' },
    );
    await env.client.delete(App, 'app');
    expect(await gone(App)).toBeUndefined();
  });

  test.each([
    ['isDeleted', isDeleted],
    ['a wrapper of isDeleted', (actual) => isDeleted(actual).met],
    ['a condition that reads it', (actual) => actual.metadata.name === 'a'],
  ])(
    'does not wait for an object that is collected only after its primary, with %s',
    async (_, deletePostcondition) => {
      await converge([{ dependent: configMap('a'), deletePostcondition }], {
        reconciler: { cleanup() {} },
      });
      await env.client.delete(App, 'app');
      await gone(App);
      expect(await gone(ConfigMap, 'a')).toBeUndefined();
    },
  );

  test.each([
    ['Foreground', []],
    ['Orphan', ['explicit', 'owned']],
  ])('follows a deletion with propagation %s', async (propagation, left) => {
    const rig = await converge([configMap('owned'), configMap('explicit', { garbageCollected: false })]);
    await env.client.delete(App, 'app', { propagation });
    await gone(App);
    await eventually(async () => expect(await names(ConfigMap)).toEqual(left));
    expect(rig.log.problems()).toEqual([]);
  });

  test('puts no owner reference back when the orphaning is seen before the deletion mark', async () => {
    const rig = await converge([configMap('a')]);
    rig.proxy.hold({ verb: 'watch', resource: App }, { phase: 'events' });
    await env.client.delete(App, 'app', { propagation: 'Orphan' });
    await waitFor(() => rig.runs.at(-1).result.dependents[0].message === 'its primary is being deleted');
    expect((await get(ConfigMap, 'a')).metadata.ownerReferences).toBeUndefined();
  });

  test('cleans up quietly when the namespace is deleted', async () => {
    const name = env.namespace;
    const rig = await converge([configMap('a'), dependent(ClusterRole, () => ({ metadata: { name } }))]);
    await env.client.delete(Namespace, name);
    // The namespace controller begins only after five seconds. Until then the server already refuses to create.
    await env.client.delete(ConfigMap, 'a');
    await waitFor(() => rig.proxy.count({ verb: 'apply', status: 403 }));
    await gone(App);
    expect(await get(ClusterRole, name)).toBeUndefined();
    // No refusal is retried. If the orphan marker goes before the primary, that causes one more run.
    const markers = rig.proxy.count({ verb: 'apply', resource: PodTemplate, status: 403 });
    expect(markers).toBeLessThanOrEqual(1);
    expect(rig.proxy.count({ verb: 'apply', resource: ConfigMap, status: 403 })).toBeLessThanOrEqual(
      1 + markers,
    );
    expect(rig.log.problems()).toEqual([]);
  });
});
