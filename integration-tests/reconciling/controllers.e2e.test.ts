import { describe, expect, test } from '@jest/globals';
import { defineResource, getCondition, toCustomResourceDefinition, UpdateControl } from '@steersman/core';
import { ConfigMap, Pod, Service } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';
import { FINALIZER, gate, GROUP, rigFor, Task } from './rig.fixture.ts';

const status = z.object({ by: z.string().optional(), observedGeneration: z.int().optional() });
const Twin = defineResource({ group: `other.${GROUP}`, version: 'v1', kind: 'Task', status });
const PoolV1 = defineResource({ group: GROUP, version: 'v1', kind: 'Pool', status, storage: true });
const PoolV2 = defineResource({ group: GROUP, version: 'v2', kind: 'Pool', status });
const Region = defineResource({ group: GROUP, version: 'v1', kind: 'Region', scope: 'Cluster', status });

// Their installed definitions differ from what the operator expects.
const Strict = defineResource({ group: GROUP, version: 'v1', kind: 'Strict', status });
const strictCrd = toCustomResourceDefinition(Strict);
strictCrd.spec.versions[0]!.schema!.openAPIV3Schema!.properties!.status!.required = ['by'];
const Plain = defineResource({ group: GROUP, version: 'v1', kind: 'Plain', status });
const plainCrd = toCustomResourceDefinition(Plain);
delete plainCrd.spec.versions[0]!.subresources;

const env = useTestCluster({
  crds: [Task, Twin, Region, toCustomResourceDefinition([PoolV1, PoolV2]), strictCrd, plainCrd],
});
const { create, gone, operate, patch, patchStatus, ready, remove, start } = rigFor(env);

const reasons = ({ runs }) => runs.flatMap((run) => run.reasons);
const signed = (by: string) => ({
  reconcile: (primary) => UpdateControl.patchStatus({ ...primary, status: { ...primary.status, by } }),
});

describe('which events of a primary trigger a run', () => {
  const edits = [
    () => patch({ spec: { size: 2 } }),
    () => patch({ metadata: { labels: { a: 'b' } } }),
    () => patch({ metadata: { annotations: { a: 'b' } } }),
    () => patchStatus({ phase: 'foreign' }),
    () => patch({ metadata: { finalizers: ['example.com/theirs'] } }),
  ];
  const hasNewStatus = (task, previous) => task.status?.phase !== previous.status?.phase;

  test.each([
    ['by default: spec, labels and annotations', {}, [1, 1, 1, 1, 0, 0]],
    ['without generation awareness: all', { generationAwareEventProcessing: false }, [1, 1, 1, 1, 1, 1]],
    ['an update filter narrows the default', { onUpdateFilter: hasNewStatus }, [1, 0, 0, 0, 0, 0]],
    ['or decides alone', { onUpdateFilter: hasNewStatus, defaultFilters: false }, [1, 0, 0, 0, 1, 0]],
    [
      'an add filter screens the creation',
      { onAddFilter: ({ metadata }) => metadata.name !== 'a' },
      [0, 1, 1, 1, 0, 0],
    ],
    [
      'a generic filter screens all',
      { genericFilter: ({ metadata }) => metadata.name !== 'a' },
      [0, 0, 0, 0, 0, 0],
    ],
    [
      'a filter that throws lets the event pass',
      { genericFilter: () => JSON.parse('{') },
      [1, 1, 1, 1, 0, 0],
    ],
  ])('%s', async (_, options, expected) => {
    const rig = await start({}, { manageStatus: false, ...options });
    const counts: number[] = [];
    for (const edit of [create, ...edits]) {
      await edit();
      await rig.flush();
      counts.push(rig.runs.splice(0).length);
    }
    expect(counts).toEqual(expected);
  });

  test.each(['generationAwareEventProcessing', 'defaultFilters'])(
    "a run's own status write does not, even with %s: false",
    async (option) => {
      const rig = await start({}, { [option]: false });
      await create();
      await ready();
      await rig.flush();
      expect([reasons(rig), rig.writes().length]).toEqual([['created'], 1]);
    },
  );

  test("a Pod's phase does, whether or not the server gives Pods a generation", async () => {
    const rig = await start({}, { resource: Pod, name: 'phases' });
    await env.client.create(Pod, {
      metadata: { name: 'a' },
      spec: { containers: [{ name: 'c', image: 'x' }] },
    });
    await rig.ran(1);
    await env.client.patch(Pod, 'a', { status: { phase: 'Failed' } }, { subresource: 'status' });
    await rig.ran(2);
    expect(rig.runs.map(({ primary }) => primary.status.phase)).toEqual(['Pending', 'Failed']);
  });

  test('a restore that brings it back to life does, and nothing from before is remembered', async () => {
    const remembered: number[] = [];
    const note = (_, { memory }) => void remembered.push(memory.size, memory.set('seen', true).size);
    const rig = await start({ reconcile: note, cleanup() {} });
    await create('a', { finalizers: ['example.com/theirs'] });
    const backup = (await ready())!;
    await remove();
    await waitFor(async () => (await env.client.get(Task, 'a'))?.metadata.finalizers?.length === 1);
    await rig.flush();

    const list = { metadata: { resourceVersion: backup.metadata.resourceVersion }, items: [backup] };
    rig.proxy.respond({ verb: 'list' }, { status: 200, body: JSON.stringify(list) }, { times: 1 });
    rig.proxy.expire({ verb: 'watch' }, { times: 1 });
    await rig.proxy.hold({ verb: 'watch' }).reached();
    await rig.ran(3);
    expect(rig.runs.map(({ phase }) => phase)).toEqual(['reconcile', 'cleanup', 'reconcile']);
    expect(remembered).toEqual([0, 1, 0, 1]);
    await patch({ metadata: { finalizers: [] } });
  });
});

test('edits during a run give one more, on a private copy of the newest version', async () => {
  const first = gate();
  const reconcile = (task, context) => {
    expect(context.getPrimaryResource()).toBe(task);
    task.spec.note = 'scribbled';
    context.primaryCache.get(task.metadata).spec.note = 'scribbled';
    return first.pass();
  };
  const rig = await start({ reconcile });
  await create();
  await first.reached();
  expect(rig.runs[0]!.context.isNextReconciliationImminent()).toBe(false);
  for (const size of [2, 3, 4]) await patch({ spec: { size } });
  await rig.flush();
  expect(rig.runs[0]!.context.isNextReconciliationImminent()).toBe(true);
  first.open();
  await ready();
  await patch({ metadata: { labels: { a: 'b' } } });
  await rig.ran(3);
  expect(rig.runs.map(({ primary }) => primary.spec)).toEqual([{ size: 1 }, { size: 4 }, { size: 4 }]);
});

test('after a restart under constant edits, a new object passes the backlog and every old one runs', async () => {
  const old = Array.from({ length: 150 }, (_, index) => `old-${index}`);
  const names = ['edited', ...old];
  for (let at = 0; at < names.length; at += 25)
    await Promise.all(
      names.slice(at, at + 25).map((name) => env.client.create(ConfigMap, { metadata: { name } })),
    );
  const first = gate();
  const edit = () => env.client.patch(ConfigMap, 'edited', { data: { runs: String(rig.runs.length) } });
  const reconcile = async () => {
    await first.pass();
    if (rig.runs.length % 3 === 0) await edit();
  };
  const rig = (await operate()).register(
    { reconcile },
    { resource: ConfigMap, name: 'backlog', concurrency: 1 },
  );
  await rig.start();
  await first.reached();
  await env.client.create(ConfigMap, { metadata: { name: 'new' } });
  await waitFor(() => rig.runs[0]!.context.primaryCache.get({ namespace: env.namespace, name: 'new' }));
  first.open();
  const order = () => rig.runs.map(({ primary }) => primary.metadata.name);
  await waitFor(order, (seen) => old.every((name) => seen.includes(name)));
  expect(order().indexOf('new')).toBe(1);
  expect(order().filter((name) => name === 'edited').length).toBeGreaterThan(5);
});

test('an operator needs a controller, takes none once started, and can start twice and again', async () => {
  const rig = await operate();
  await rig.operator.stop();
  await expect(rig.operator.start()).rejects.toThrow('register()');
  await create();
  await rig.register().start();
  await rig.operator.start();
  expect(() => rig.register({}, { name: 'late' })).toThrow('before start()');
  await ready();
  await rig.operator.stop();
  await rig.operator.start();
  await rig.flush();
  expect(reasons(rig)).toEqual(['startup', 'startup']);
});

describe('several controllers', () => {
  test('on one kind each hold their finalizer, and one manages the status', async () => {
    const second = gate();
    const failing = { reconcile: () => Promise.reject(new Error('not my status')), cleanup: second.pass };
    const rig = (await operate())
      .register({ cleanup() {} })
      .register(failing, { name: 'second', finalizerName: 'example.com/second' });
    await rig.start();
    await create();
    await waitFor(rig.log.problems, (problems) => problems.length > 1);
    const task = await ready();
    expect(task.metadata.finalizers?.toSorted()).toEqual(['example.com/second', FINALIZER]);
    expect(getCondition(task, 'Ready')?.status).toBe('True');
    expect(rig.writes().filter(({ body }) => body.includes('not my status'))).toEqual([]);
    expect(rig.proxy.count({ verb: 'watch' })).toBe(1);
    await remove();
    await second.reached();
    second.open();
    await gone();
  });

  test('the same Kind in two groups stays apart', async () => {
    const rig = await (await operate()).register().register(signed('twin'), { resource: Twin }).start();
    await Promise.all([create(), env.client.create(Twin, { metadata: { name: 'a' } })]);
    await ready();
    await waitFor(
      () => env.client.get(Twin, 'a'),
      (twin) => twin?.status?.by === 'twin',
    );
    expect(
      rig.runs
        .map(({ primary, context }) => [primary.apiVersion, context.configuration.name])
        .toSorted(([a], [b]) => a.localeCompare(b)),
    ).toEqual([
      [`other.${GROUP}/v1`, `tasks.v1.other.${GROUP}`],
      [`${GROUP}/v1`, `tasks.v1.${GROUP}`],
    ]);
  });

  test('two versions of a kind each see the object in their own version', async () => {
    const rig = (await operate())
      .register({}, { resource: PoolV1 })
      .register(signed('v2'), { resource: PoolV2 });
    await rig.start();
    await env.client.create(PoolV1, { metadata: { name: 'a' } });
    await waitFor(
      () => env.client.get(PoolV1, 'a'),
      (pool) => pool?.status?.by === 'v2' && pool.status.observedGeneration === 1,
    );
    expect(new Set(rig.runs.map(({ primary }) => primary.apiVersion))).toEqual(
      new Set([`${GROUP}/v1`, `${GROUP}/v2`]),
    );
  });
});

describe('other primaries', () => {
  test('a cluster-scoped one has its status and its cleanup', async () => {
    const name = env.namespace;
    const rig = await start(
      { ...signed('us'), cleanup() {} },
      { resource: Region, fieldSelector: `metadata.name=${name}` },
    );
    await env.client.create(Region, { metadata: { name } });
    await waitFor(
      () => env.client.get(Region, name),
      (region) => region?.status?.by === 'us',
    );
    await env.client.delete(Region, name);
    await waitFor(async () => !(await env.client.get(Region, name)));
    expect(rig.runs.map(({ phase }) => phase)).toEqual(['reconcile', 'cleanup']);
  });

  test('a ConfigMap, which has no generation, runs on each foreign change and on none of ours', async () => {
    const reconcile = (map) =>
      UpdateControl.patchResource({ ...map, data: { ...map.data, copy: map.data.value } });
    const rig = await start({ reconcile, cleanup() {} }, { resource: ConfigMap, name: 'copier' });
    const read = () => env.client.get(ConfigMap, 'a');
    for (const value of ['1', '2']) {
      await env.client.apply(ConfigMap, { metadata: { name: 'a' }, data: { value } });
      await waitFor(read, (map) => map?.data?.copy === value);
      await rig.flush(ConfigMap);
    }
    expect(reasons(rig)).toEqual(['created', 'specChanged']);
    expect((await read())?.metadata.finalizers).toEqual(['copier.steersman.dev/finalizer']);
    for (const map of await env.client.list(ConfigMap)) await env.client.delete(ConfigMap, map);
    await waitFor(async () => (await env.client.list(ConfigMap)).length === 0);
  });

  test("a built-in kind's status gets what the run sets, and nothing else", async () => {
    const loadBalancer = { ingress: [{ hostname: 'lb.example.com' }] };
    const reconcile = (service) => UpdateControl.patchStatus({ ...service, status: { loadBalancer } });
    await start({ reconcile }, { resource: Service, name: 'balancer' });
    await env.client.create(Service, {
      metadata: { name: 'a' },
      spec: { type: 'LoadBalancer', ports: [{ port: 80 }] },
    });
    const service = await waitFor(
      () => env.client.get(Service, 'a'),
      (found) => !!found?.status?.loadBalancer?.ingress,
    );
    expect(service.status).toEqual({ loadBalancer });
  });

  test('a required status field does not make the managed status fail the run', async () => {
    const rig = await start({}, { resource: Strict, maxReconciliationInterval: 30 });
    await env.client.create(Strict, { metadata: { name: 'a' } });
    await rig.ran(2);
    expect(rig.runs[1]!.reasons).toEqual(['maxInterval']);
    expect(rig.log.problems()[0]).toMatch(/is invalid: (status\.)?by: Required/);
  });

  test('a definition without the status subresource is named as the cause', async () => {
    const rig = await start(signed('us'), { resource: Plain });
    await env.client.create(Plain, { metadata: { name: 'a' } });
    await waitFor(rig.log.problems, (problems) => problems.length > 0);
    expect(rig.log.problems()[0]).toContain(`plains.${GROUP} has no status subresource`);
  });
});

test('a name with a slash finds no primary in another namespace', async () => {
  await env.client.create(ConfigMap, { metadata: { name: 'a' } });
  const rig = (await operate()).register({ reconcile() {} }, { resource: ConfigMap, name: 'slash' });
  await rig.start();
  const { primaryCache } = (await waitFor(() => rig.runs[0])).context;
  expect(primaryCache.get({ namespace: env.namespace, name: 'a' })).toBeDefined();
  expect(primaryCache.get({ name: `${env.namespace}/a` })).toBeUndefined();
});
