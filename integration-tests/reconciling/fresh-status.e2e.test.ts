import { expect, test } from '@jest/globals';
import { conditionsSchema, defineResource, ErrorStatusUpdateControl, UpdateControl } from '@steersman/core';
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

const env = useTestCluster({ crds: [Gate] });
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
