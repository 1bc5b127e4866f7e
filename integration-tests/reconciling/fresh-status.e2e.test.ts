import { expect, test } from '@jest/globals';
import {
  conditionsSchema,
  defineResource,
  ErrorStatusUpdateControl,
  kube,
  UpdateControl,
} from '@steersman/core';
import { Node, Pod, Service } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';
import { GROUP, rigFor } from './rig.fixture.ts';

const text = z.string().optional();
const Gate = defineResource({
  group: GROUP,
  version: 'v1',
  kind: 'Gate',
  spec: z.object({ step: z.int().default(0) }),
  status: z.object({
    phase: text,
    error: text,
    id: text,
    theirs: text,
    links: z.record(z.string(), z.string()).optional(),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});

const port = z.object({ port: z.int(), protocol: z.string().default('TCP'), note: text });
const Bare = defineResource({
  group: GROUP,
  version: 'v1',
  kind: 'Bare',
  status: z.object({
    phase: text,
    error: text,
    ports: kube.listMap(z.array(port), 'port', 'protocol').optional(),
    tags: kube.listSet(z.array(z.string())).optional(),
    target: kube.atomic(z.record(z.string(), z.string())).optional(),
    empty: z.object({ note: text }).optional(),
  }),
});

const env = useTestCluster({ crds: [Gate, Bare] });
const { operate } = rigFor(env);

const condition = (type: string) => ({
  type,
  status: 'True',
  reason: 'Set',
  message: '',
  lastTransitionTime: '2020-01-01T00:00:00Z',
});
const fresh = ({ metadata: { name, namespace } }, status) => ({ metadata: { name, namespace }, status });
const start = async (reconciler) => (await operate()).register(reconciler, { resource: Gate }).start();
const create = () => env.client.create(Gate, { metadata: { name: 'a' }, spec: {} });
const read = async () => (await env.client.get(Gate, 'a'))!;
const observed = async () =>
  (await waitFor(read, (gate) => gate.status?.observedGeneration === gate.metadata.generation)).status!;
const step = (to: number) => env.client.patch(Gate, 'a', { spec: { step: to } }).then(observed);
const setTheirs = (status) =>
  env.client.apply(
    Gate,
    { metadata: { name: 'a' }, status },
    { subresource: 'status', fieldManager: 'theirs' },
  );

test.each([
  ['a name alone', fresh],
  ['the whole metadata', ({ metadata }, status) => ({ metadata, status })],
])("a fresh object with %s removes its own earlier fields, and no other writer's", async (_, build) => {
  const statuses = [
    { phase: 'Starting', links: { ours: 'x' }, conditions: [condition('Ours')] },
    { error: 'late', links: {}, conditions: [] },
    { theirs: undefined },
  ];
  const reconciler = {
    reconcile: (gate) => UpdateControl.patchStatus(build(gate, statuses[gate.spec.step])),
  };
  await create();
  await setTheirs({ theirs: 'kept', links: { theirs: 'y' }, conditions: [condition('Theirs')] });
  const first = await start(reconciler);
  const types = ({ conditions }) => conditions.map(({ type }) => type);
  const before = await observed();
  expect(before).toMatchObject({ phase: 'Starting', theirs: 'kept', links: { ours: 'x', theirs: 'y' } });
  expect(types(before)).toEqual(['Theirs', 'Ours', 'Ready']);
  first.proxy.clearLog();
  await first.operator.getRegisteredControllers()[0]!.reconcileAll();
  expect(first.proxy.requests({ resource: Gate })).toEqual([]);
  await first.operator.stop();

  await start(reconciler);
  const after = await step(1);
  expect([after.phase, after.error, after.theirs, after.links]).toEqual([
    undefined,
    'late',
    'kept',
    { theirs: 'y' },
  ]);
  expect(types(after)).toEqual(['Theirs', 'Ready']);
  expect(Object.keys(await step(2))).toEqual(['conditions', 'links', 'observedGeneration']);
});

test("it removes the error handler's message, and keeps what the run saved through its client", async () => {
  await start({
    async reconcile(gate, { client }) {
      if (!gate.status?.id)
        await client.patch(Gate, 'a', { status: { id: `id-${gate.spec.step}` } }, { subresource: 'status' });
      if (gate.spec.step === 0) throw new Error('boom');
      return UpdateControl.patchStatus(fresh(gate, { phase: 'Up' }));
    },
    updateErrorStatus: (gate, _, { message }) =>
      ErrorStatusUpdateControl.patchStatus({
        ...gate,
        status: { ...gate.status, error: message },
      }).withNoRetry(),
  });
  await create();
  expect(await observed()).toMatchObject({ id: 'id-0', error: 'boom' });
  const { id, error, phase } = await step(1);
  expect([id, error, phase]).toEqual(['id-0', undefined, 'Up']);
});

test("two controllers of one kind keep each other's fields", async () => {
  const rig = await operate();
  for (const name of ['phase', 'id']) {
    const reconcile = (gate) => UpdateControl.patchStatus(fresh(gate, { [name]: `${gate.spec.step}` }));
    rig.register({ reconcile }, { resource: Gate, name });
  }
  await rig.start();
  await create();
  await waitFor(read, ({ status }) => status?.phase === '0' && status.id === '0');
  await step(1);
  await waitFor(read, ({ status }) => status?.phase === '1' && status.id === '1');
  for (const controller of rig.operator.getRegisteredControllers()) await controller.reconcileAll();
  expect((await read()).status).toMatchObject({ phase: '1', id: '1' });
});

const addresses = (...given: string[]) => given.map((address) => ({ type: 'InternalIP', address }));
const gateCondition = {
  type: 'example.com/gate',
  status: 'True',
  lastTransitionTime: '2020-01-01T00:00:00Z',
};

test.each([
  {
    title: "another writer's field, on a kind with no spec",
    theirs: { error: 'kept' },
    statuses: [{ phase: 'Up' }],
    expected: { error: 'kept', phase: 'Up' },
  },
  {
    title: "another writer's empty object",
    theirs: { empty: {} },
    statuses: [{ phase: 'Up' }],
    expected: { empty: {}, phase: 'Up' },
  },
  {
    title: 'list items whose key has a default',
    theirs: { ports: [{ port: 1 }] },
    statuses: [{ ports: [{ port: 2 }, { port: 3 }] }, { ports: [{ port: 1, note: 'ours' }, { port: 3 }] }],
    expected: {
      ports: [
        { port: 1, protocol: 'TCP', note: 'ours' },
        { port: 3, protocol: 'TCP' },
      ],
    },
  },
  {
    title: 'a set of texts that need escapes',
    theirs: { tags: ['<theirs>'] },
    statuses: [{ tags: ['a&b', '\b', '\u2028'] }, { tags: ['c'] }],
    expected: { tags: ['<theirs>', 'c'] },
  },
  {
    title: 'an atomic object',
    theirs: { target: { zone: 'z' } },
    statuses: [{ target: { name: 'a', namespace: 'b' } }, { target: { name: 'a' } }],
    expected: { target: { name: 'a' } },
  },
  {
    title: "a Service's empty load balancer",
    type: Service,
    spec: { clusterIP: 'None' },
    statuses: [{ conditions: [condition('Ours')] }],
    expected: { loadBalancer: {}, conditions: [condition('Ours')] },
  },
  {
    title: "a Pod's readiness gate",
    type: Pod,
    spec: { containers: [{ name: 'a', image: 'a' }] },
    statuses: [{ conditions: [gateCondition] }],
    expected: expect.objectContaining({
      phase: 'Pending',
      conditions: [expect.objectContaining(gateCondition)],
    }),
  },
  {
    title: "a Node's addresses, which share a key",
    type: Node,
    theirs: { addresses: [{ type: 'Hostname', address: 'a' }] },
    statuses: [
      { addresses: addresses('10.0.0.1', 'fd00::1') },
      { addresses: addresses('10.0.0.2', 'fd00::1') },
    ],
    expected: expect.objectContaining({
      addresses: [{ type: 'Hostname', address: 'a' }, ...addresses('10.0.0.2', 'fd00::1')],
    }),
  },
])('a fresh object settles with $title', async ({ type = Bare, spec, theirs, statuses, expected }: any) => {
  const name = env.namespace;
  const created = await env.client.create(type, { metadata: { name }, spec });
  env.defer(() => env.client.delete(type, created));
  if (theirs)
    await env.client.apply(
      type,
      { metadata: { name }, status: theirs },
      { subresource: 'status', fieldManager: 'theirs' },
    );
  let status = statuses[0];
  const reconcile = ({ metadata }) => UpdateControl.patchStatus({ metadata, status });
  const options = { resource: type, name: 'fresh', fieldSelector: `metadata.name=${name}` };
  const { operator, proxy } = await (await operate()).register({ reconcile }, options).start();
  const controller = operator.getRegisteredControllers()[0]!;
  for (status of statuses) await controller.reconcileAll();
  proxy.clearLog();
  await controller.reconcileAll();
  expect((await env.client.get(type, name)).status).toEqual(expected);
  expect(proxy.requests({ verb: 'write', resource: type })).toEqual([]);
});
