import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import {
  defineResource,
  InformerEventSource,
  kube,
  KubernetesDependentResource,
  ExternalDependentResource,
  ManifestsDependentResource,
} from '@steersman/core';
import {
  ClusterRole,
  ConfigMap,
  Namespace,
  PersistentVolumeClaim,
  Secret,
  PodTemplate,
} from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { z } from 'zod';
import { App, configMap, FINALIZER, GROUP, harnessFor } from './harness.fixture.ts';

const Disk = defineResource({
  group: GROUP,
  version: 'v1',
  kind: 'Disk',
  spec: z.object({ size: kube.rules(z.int(), { rule: 'self >= oldSelf', message: 'may only grow' }) }),
});
const env = useTestCluster({ crds: [App, Disk] });
const { start, create, change, ready, get, exists, gone, names, setFinalizers } = harnessFor(env);

const dependent = (type, desired, options = {}) =>
  new KubernetesDependentResource(type, { desired, ...options });
const claim = (name, options = {}) =>
  dependent(
    PersistentVolumeClaim,
    () => ({
      metadata: { name },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    }),
    { name, ...options },
  );
const isOn = (app) => app.spec.on;

async function converge(dependents, options?) {
  const rig = await start(dependents, options);
  await create();
  await ready();
  return rig;
}

test('an object with "immutable" in its name is not recreated over an ordinary refusal', async () => {
  const desired = (app) => ({ metadata: { name: 'immutable' }, spec: { size: app.spec.on ? 2 : 1 } });
  await converge([dependent(Disk, desired, { onImmutableChange: 'recreate' })]);
  const { metadata } = await get(Disk, 'immutable');
  expect((await change({ on: false }, 'ReconcileFailed')).message).toContain('may only grow');
  expect((await get(Disk, 'immutable')).metadata.uid).toBe(metadata.uid);
});

test('a Secret is recreated for a rotation, but never at the cost of another generated value', async () => {
  const rotated = { field: 'stringData.password', token: (app) => app.spec.value };
  const secret = (name, keys, fixedAtCreation) =>
    dependent(
      Secret,
      () => ({
        metadata: { name },
        immutable: true,
        stringData: Object.fromEntries(keys.map((key) => [key, randomUUID()])),
      }),
      { name, fixedAtCreation, onImmutableChange: 'recreate' },
    );
  await converge([
    secret('both', ['password', 'key'], [rotated, 'stringData.key']),
    secret('one', ['password'], [rotated]),
  ]);
  const [both, one] = await env.client.list(Secret);
  expect((await change({ value: 'two' }, 'ReconcileFailed')).message).toMatch(/^both: .*holds data/);
  expect((await get(Secret, 'both')).data).toEqual(both.data);
  expect((await get(Secret, 'one')).data).not.toEqual(one.data);
});

describe('below an ancestor that is not wanted', () => {
  const deletions = (rig) => rig.writes().filter((write) => write.startsWith('delete'));

  test.each(['activationCondition', 'reconcilePrecondition'])(
    'what holds data outlasts a false %s, and goes with its primary',
    async (condition) => {
      const [gate, middle] = [configMap('gate'), configMap('middle')];
      const password = dependent(Secret, () => ({ stringData: { password: 'x' } }), {
        fixedAtCreation: ['stringData.password'],
        garbageCollected: false,
      });
      const below = [
        claim('data'),
        claim('scratch', { prune: true }),
        password,
        configMap('once', { createOnly: true }),
        configMap('precious', { prune: false }),
      ];
      const rig = await converge([
        { dependent: gate, [condition]: isOn },
        { dependent: middle, dependsOn: [gate] },
        ...below.map((one) => ({ dependent: one, dependsOn: [middle] })),
      ]);
      await change({ on: false });
      expect(deletions(rig)).toEqual([
        'delete persistentvolumeclaims/scratch',
        'delete configmaps/middle',
        ...(condition === 'reconcilePrecondition' ? ['delete configmaps/gate'] : []),
      ]);
      expect((await rig.run()).result.dependents[2]).toMatchObject({
        state: 'inactive',
        message: '"middle" is not wanted, but what holds data is kept',
      });
      await env.client.delete(App, 'app');
      await gone(App);
      expect(await get(Secret)).toBeUndefined();
    },
  );

  test('its own precondition is not asked, since it may only miss the ancestor', async () => {
    const gate = configMap('gate');
    const held = (name, reconcilePrecondition) => ({
      dependent: configMap(name, { createOnly: true }),
      dependsOn: [gate],
      reconcilePrecondition,
    });
    await converge([
      { dependent: gate, reconcilePrecondition: isOn },
      held('own', isOn),
      held('asks', (_, context) => context.workflow.resultOf(gate).resource !== undefined),
      held('throws', (_, { workflow }) => workflow.resultOf(gate).resource.data.value === 'one'),
    ]);
    await change({ on: false });
    expect(await names(ConfigMap)).toEqual(['asks', 'own', 'throws']);
  });
});

describe('a deletion that orphans', () => {
  const role = () => dependent(ClusterRole, () => ({ metadata: { name: env.namespace } }));
  const explicit = () => configMap('explicit', { garbageCollected: false });
  const server = (servers) =>
    new ExternalDependentResource({
      name: 'server',
      desired: () => ({}),
      fetch: () => (servers.has('one') ? {} : undefined),
      create: () => (servers.add('one'), {}),
      delete: () => void servers.delete('one'),
    });
  const collectorHasFinished = () =>
    eventually(async () => expect((await get(App)).metadata.finalizers).toEqual([FINALIZER]));
  const orphan = () => env.client.delete(App, 'app', { propagation: 'Orphan' });
  async function expectSpared() {
    await gone(App);
    expect(await names(ConfigMap)).toContain('explicit');
    await expect(env.client.delete(ClusterRole, env.namespace)).resolves.toBe('gone');
  }

  test('spares what the operator would delete, even if the cleanup starts after the collector has finished', async () => {
    let blocker;
    const rig = await converge([role(), { dependent: explicit(), deletePostcondition: (left) => !left }], {
      reconciler: { reconcile: () => blocker?.() },
    });
    const blocked = new Promise((resolve) => (blocker = () => new Promise((release) => resolve(release))));
    void rig.run();
    const release = await blocked;
    await orphan();
    await collectorHasFinished();
    release();
    await expectSpared();
  });

  test('spares them if it happened while the operator was down', async () => {
    const rig = await converge([role(), explicit(), configMap('collected')]);
    await rig.stop();
    // Release 0.1.0 made no marker.
    await env.client.delete(PodTemplate, (await names(PodTemplate))[0]);
    await orphan();
    await collectorHasFinished();
    await rig.restart();
    await expectSpared();
  });

  test('spares them by its marker alone, and a plain deletion while the operator is down does not', async () => {
    const servers = new Set();
    const rig = await converge([
      explicit(),
      new ManifestsDependentResource({
        name: 'chart',
        desired: () => [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'chart' } }],
      }),
      server(servers),
    ]);
    const [marker] = await env.client.list(PodTemplate);
    expect(marker.metadata.name).toBe(`steersman-orphan-marker-2f0f42d0-${(await get(App)).metadata.uid}`);
    await rig.stop();
    await orphan();
    await collectorHasFinished();
    await rig.restart();
    await gone(App);
    expect([await names(ConfigMap), [...servers], await names(PodTemplate)]).toEqual([
      ['chart', 'explicit'],
      ['one'],
      [],
    ]);

    await create();
    await ready();
    await rig.expectSettled();
    await rig.stop();
    await env.client.delete(App, 'app');
    await rig.restart();
    await gone(App);
    expect([await names(ConfigMap), [...servers]]).toEqual([[], []]);
  });

  test('spares them if the marker was deleted by hand while the operator ran', async () => {
    const servers = new Set();
    const rig = await converge([server(servers)]);
    rig.proxy.clearLog();
    await rig.restart();
    await rig.run();
    await rig.run();
    expect(rig.proxy.requests({ resource: PodTemplate }).filter(({ name }) => name)).toEqual([]);
    const [marker] = await names(PodTemplate);
    await env.client.delete(PodTemplate, marker);
    await exists(PodTemplate, marker);
    await rig.stop();
    await orphan();
    await collectorHasFinished();
    await rig.restart();
    await gone(App);
    expect([...servers]).toEqual(['one']);
  });

  test('has its marker put back after the namespaces have changed', async () => {
    const rig = await start([server(new Set())], { labelSelector: `test=${env.namespace}` });
    await create();
    await env.client.patch(App, 'app', { metadata: { labels: { test: env.namespace } } });
    await ready();
    const [marker] = await names(PodTemplate);
    const watches = () =>
      rig.proxy.requests({ resource: PodTemplate, verb: 'watch' }).map(({ namespace }) => namespace || 'all');
    const expected = [env.namespace];
    for (const namespaces of ['all', [env.namespace]]) {
      await rig.changeNamespaces(namespaces);
      await env.client.delete(PodTemplate, marker);
      await exists(PodTemplate, marker);
      expected.push(String(namespaces));
      expect(watches()).toEqual(expected);
    }
  });

  test('gets its marker without the right to watch it, and then sends no request', async () => {
    const rig = await start([server(new Set())]);
    rig.proxy.respond({ resource: PodTemplate, verb: 'list' }, { status: 403 });
    await create();
    await ready();
    expect(await names(PodTemplate)).toHaveLength(1);
    await rig.expectSettled();
    expect(rig.log.problems()).toEqual([]);
  });

  test('is not inferred from an object that an earlier release retained', async () => {
    const servers = new Set();
    const rig = await converge([claim('data', { deletionPolicy: 'Retain' }), server(servers)]);
    await rig.stop();
    await env.client.delete(App, 'app');
    await rig.restart([claim('data'), server(servers)]);
    await gone(App);
    expect([...servers]).toEqual([]);
  });

  test('spares them while the operator runs even if the marker is refused, which is reported', async () => {
    const rig = await start([role(), explicit()]);
    rig.proxy.respond({ resource: PodTemplate }, { status: 403 });
    await create();
    await ready();
    await rig.run();
    expect(rig.log.problems()).toEqual([expect.stringContaining('"delete" on podtemplates')]);
    await orphan();
    await expectSpared();
  });

  test('spares them if another process finishes the cleanup', async () => {
    let isDone = false;
    const [parents, slow] = [
      [role(), explicit()],
      {
        name: 'slow',
        reconcile: () => ({ operation: 'unchanged' }),
        delete: () => ({ operation: 'deleted', waitingFor: isDone ? undefined : 'time' }),
      },
    ];
    const rig = await converge([...parents, { dependent: slow, dependsOn: parents }]);
    await orphan();
    await waitFor(async () => (await get(App)).metadata.annotations?.['steersman.dev/orphan-dependents']);
    await collectorHasFinished();
    await rig.stop();
    isDone = true;
    await rig.restart();
    await expectSpared();
  });
});

test('an object is created again when its namespace is, and the primary is not ready until then', async () => {
  const far = { name: 'copy', namespace: await env.cluster.createNamespace() };
  await converge([dependent(ConfigMap, () => ({ metadata: far }), { namespaces: [far.namespace] })]);
  await env.client.delete(Namespace, far.namespace);
  await env.client.delete(ConfigMap, far);
  expect((await ready('ReconcileFailed')).message).toContain(far.namespace);
  await waitFor(async () => !(await get(Namespace, far.namespace)), { timeout: 45_000 });
  await env.client.create(Namespace, { metadata: { name: far.namespace } });
  await exists(ConfigMap, far);
  await ready();
}, 60_000);

test("a namespace in another cluster is not taken for the primary's own of the same name", async () => {
  // Any cluster that a source reaches through a kubeconfig of its own counts as another.
  const remote = new InformerEventSource(ConfigMap, {
    kubeConfig: env.kubeConfig,
    primaryToSecondaryMapper: () => 'far',
  });
  const reconcile = async (app) => {
    if (!app.spec.on)
      await remote.client.create(ConfigMap, { metadata: { name: 'far', namespace: env.namespace } });
  };
  const rig = await converge([], { reconciler: { prepareEventSources: () => [remote], reconcile } });
  await setFinalizers(App, 'app', ['example.com/hold']);
  await env.client.delete(Namespace, env.namespace);
  await env.client.patch(App, 'app', { spec: { on: false } });
  await waitFor(() => rig.runs.some(({ triggers }) => triggers.some(({ reason }) => reason === 'retry')));
  expect(rig.runs.at(-1).error.message).toContain('being terminated');
  await setFinalizers(App, 'app', null);
});

describe('event filters', () => {
  test('decide which changes cause a run', async () => {
    const onUpdateFilter = (object, previous) => object.data.value !== previous.data.value;
    const rig = await converge([configMap('a', { onUpdateFilter })]);
    await rig.run();
    const before = rig.runs.length;
    await env.client.patch(ConfigMap, 'a', { metadata: { labels: { noise: '1' } } });
    await env.client.patch(ConfigMap, 'a', { data: { value: 'edited' } });
    await eventually(async () => expect((await get(ConfigMap, 'a')).data.value).toBe('one'));
    await rig.run();
    const triggers = rig.runs.slice(before).flatMap((run) => run.triggers);
    expect(triggers.filter(({ reason }) => reason === 'secondary')).toHaveLength(1);
  });

  test('keep neither a workflow nor a cleanup waiting for an object that has gone', async () => {
    const deaf = (name) => configMap(name, { garbageCollected: false, genericFilter: () => false });
    await converge([{ dependent: deaf('a'), reconcilePrecondition: isOn }, deaf('b')]);
    for (const name of ['a', 'b']) await setFinalizers(ConfigMap, name, ['example.com/hold']);
    await change({ on: false }, 'WaitingForDependents');
    await setFinalizers(ConfigMap, 'a', null);
    await ready();
    await env.client.delete(App, 'app');
    await ready('CleanupPending');
    await setFinalizers(ConfigMap, 'b', null);
    expect(await gone(App)).toBeUndefined();
  });
});
