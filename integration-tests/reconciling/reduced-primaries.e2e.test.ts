import { expect, test } from '@jest/globals';
import { getCondition, Operator, UpdateControl, type Context } from '@steersman/core';
import { Pod, Secret } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { FINALIZER, rigFor, Task } from './rig.fixture.ts';

const env = useTestCluster({ crds: [Task] });
const { create, gone, operate, patch, ready, remove, start } = rigFor(env);

test('a primary with only its metadata is labelled, finalized and deleted, and keeps its data', async () => {
  const metadata = { name: 'a', annotations: { note: 'kept' } };
  const created = await env.client.create(Secret, { metadata, stringData: { password: 'hunter2' } });
  const reconcile = async (secret: Secret, context: Context<Secret>) => {
    await context.addFinalizer();
    secret.metadata.labels = { seen: 'true' };
    return UpdateControl.patchResourceAndStatus(secret);
  };
  const options = { resource: Secret, name: 'labeller', metadataOnly: true };
  const rig = await start({ reconcile, cleanup() {} }, options);
  const stored = await waitFor(
    () => env.client.get(Secret, 'a'),
    (secret) => secret?.metadata.labels,
  );
  expect(stored).toMatchObject({ data: created.data, metadata });
  expect(JSON.stringify(stored)).not.toContain('steersman:partial');
  await rig.flush(Secret);
  await rig.operator.idle();
  expect(rig.runs.map(({ primary }) => 'data' in primary)).toEqual([false]);

  rig.proxy.clearLog();
  await rig.operator.getRegisteredController('labeller').reconcileAll();
  expect(rig.proxy.count()).toBe(0);
  await env.client.delete(Secret, 'a');
  await waitFor(async () => !(await env.client.get(Secret, 'a')));
});

test('no control or write loses what a transform has stripped', async () => {
  const containers = [
    { name: 'side', image: 'side:1' },
    { name: 'main', image: 'main:1', env: [{ name: 'KEPT', value: 'yes' }] },
  ];
  const tolerations = [{ key: 'a', operator: 'Exists' }];
  const annotations = { bulky: 'x', shown: 'y' };
  await env.client.create(Pod, { metadata: { name: 'a', annotations }, spec: { containers, tolerations } });
  const transform = ({ spec }: Pod) => ({
    metadata: { annotations: { shown: 'y' } },
    spec: { containers: spec?.containers.slice(1).map(({ name, image }) => ({ name, image })) },
  });
  let act: (pod: any, context: Context<Pod>) => unknown = () => {};
  let failure = '';
  const reconciler = {
    reconcile: async (pod: Pod, context: Context<Pod>) =>
      (await act(pod, context)) && UpdateControl.patchResource(pod),
    updateErrorStatus: (_: Pod, __: unknown, error: Error) => void (failure = error.message),
  };
  const rig = await start(reconciler, { resource: Pod, name: 'reducer', transform });
  await rig.ran(1);
  expect(rig.runs[0]?.primary.metadata.annotations).toEqual({ shown: 'y' });
  const outcomeOf = async (change: typeof act) => {
    failure = '';
    act = (pod, context) => ((act = () => {}), change(pod, context));
    await rig.operator.getRegisteredController('reducer').reconcileAll();
    return failure;
  };
  const expected = (await env.client.get(Pod, 'a'))!;

  expect(await outcomeOf((pod) => delete pod.metadata.annotations)).toMatch(/metadata.annotations.*edit\(\)/);
  expect(await outcomeOf((pod) => (pod.spec.containers = []))).toContain('spec.containers');
  expect(await outcomeOf((pod) => (pod.spec.restartPolicy = 'Never'))).toContain('spec.restartPolicy');
  expect(await outcomeOf((pod, { client }) => client.update(Pod, pod))).toContain('could erase');
  expect(await outcomeOf((pod, { client }) => client.apply(Pod, { ...pod }))).toContain('could erase');
  const unmarked = (pod: any) => delete pod['steersman:partial'] && delete pod.metadata['steersman:partial'];
  expect(await outcomeOf(unmarked)).toContain('needs the copy that reconcile() was given');
  expect(rig.proxy.count({ verb: 'write', resource: Pod })).toBe(0);

  const added = { key: 'b', operator: 'Exists' };
  const edit = (pod: any) => {
    pod.spec.containers[0].image = 'main:2';
    pod.spec.tolerations = [added];
    return (pod.metadata.annotations = { added: 'z' });
  };
  expect(await outcomeOf(edit)).toBe('');
  expected.spec!.containers[1]!.image = 'main:2';
  expected.spec!.tolerations!.push(added);
  const { spec, metadata } = (await env.client.get(Pod, 'a'))!;
  expect([spec, metadata.annotations]).toEqual([expected.spec, { bulky: 'x', added: 'z' }]);
});

test('a kind of our own is still checked, paused, reported on and cleaned up', async () => {
  const transform = ({ spec }: Task) => ({ metadata: {}, spec: { size: spec.size } });
  const reconcile = (task: Task) => {
    if (task.spec.size === 2) task.spec.note = 'overwritten';
    task.status = { ...task.status, phase: `size ${task.spec.size}` };
    return UpdateControl.patchResourceAndStatus(task);
  };
  await create('a', {}, { size: 13, note: 'long' });
  const rig = await (await operate()).register({ reconcile, cleanup() {} }, { transform }).start();
  await ready('SpecInvalid');
  await patch({ spec: { size: 2 } });
  expect(getCondition(await ready('ReconcileFailed'), 'Ready')?.message).toContain('spec.note');
  await patch({ spec: { size: 3 } });
  expect(await ready()).toMatchObject({
    metadata: { finalizers: [FINALIZER] },
    spec: { note: 'long' },
    status: { phase: 'size 3' },
  });
  expect(rig.runs.map(({ primary }) => primary.spec)).toEqual([{ size: 2 }, { size: 3 }]);

  await rig.operator.idle();
  rig.proxy.clearLog();
  await rig.operator.getRegisteredController(Task.id).reconcileAll();
  expect(rig.proxy.count({ resource: Task })).toBe(0);
  await patch({ metadata: { annotations: { 'steersman.dev/paused': 'true' } } });
  await ready('Paused');
  await patch({ metadata: { annotations: null } });
  await remove();
  await gone();

  const register = () => new Operator().register({ reconcile() {} }, { resource: Task, metadataOnly: true });
  expect(register).toThrow('hides the status');
});
