import { describe, expect, test } from '@jest/globals';
import { getCondition, KubernetesDependentResource } from '@steersman/core';
import { ConfigMap, Event, Lease } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { FINALIZER, GROUP, rigFor, Task } from './rig.fixture.ts';

const env = useTestCluster({ crds: [Task] });
const { create, get, gone, operate, patch, ready, remove, start } = rigFor(env);
const PAUSED = 'steersman.dev/paused';
const setPaused = (value) => patch({ metadata: { annotations: { [PAUSED]: value } } });
const reasons = async () => (await env.client.list(Event)).map(({ reason }) => reason);
const settings = new KubernetesDependentResource(ConfigMap, {
  desired: (task) => ({ data: { size: String(task.spec.size) } }),
});

describe('a paused primary', () => {
  test('is left alone, says so, and catches up afterwards, whatever the filters say', async () => {
    const onUpdateFilter = (task, previous) => task.metadata.generation !== previous.metadata.generation;
    const rig = await start({}, { workflow: { dependents: [settings] }, onUpdateFilter });
    await create();
    await ready();
    await setPaused('true');
    await ready('Paused');
    const runs = rig.runs.length;
    await env.client.patch(ConfigMap, 'a', { data: { size: 'by hand' } });
    await patch({ spec: { size: 2 } });
    const task = await ready('Paused');
    expect(task.status.observedGeneration).toBe(1);
    expect(getCondition(task, 'Ready').status).toBe('Unknown');
    expect(rig.runs).toHaveLength(runs);
    expect((await env.client.get(ConfigMap, 'a')).data).toEqual({ size: 'by hand' });
    await eventually(async () => {
      expect(rig.operator.explain(task)[0].lastRun).toMatchObject({ result: 'paused' });
      expect(await reasons()).toEqual(['Paused']);
    });

    await setPaused(null);
    expect((await ready()).status.observedGeneration).toBe(2);
    expect((await env.client.get(ConfigMap, 'a')).data).toEqual({ size: '2' });
  });

  test('is cleaned up only once it is resumed', async () => {
    const rig = await start({ cleanup() {} });
    await create();
    await ready();
    await setPaused('true');
    await remove();
    await eventually(async () =>
      expect(getCondition(await get(), 'Ready').message).toContain('its deletion waits'),
    );
    expect(rig.runs.filter(({ phase }) => phase === 'cleanup')).toEqual([]);
    await setPaused(null);
    await gone();
    expect(rig.runs.at(-1).phase).toBe('cleanup');
  });

  test('is chosen by the option, in place of the annotation', async () => {
    await start({}, { paused: (task) => task.spec.note === 'hold' });
    await create('a', { annotations: { [PAUSED]: 'true' } });
    await ready();
    await patch({ spec: { note: 'hold' } });
    expect((await ready('Paused')).status.observedGeneration).toBe(1);
  });

  test("needs the option on another project's kind", async () => {
    const rig = await start({}, { resource: ConfigMap, name: 'maps' });
    await env.client.create(ConfigMap, { metadata: { name: 'a', annotations: { [PAUSED]: 'true' } } });
    await waitFor(() => rig.runs.some(({ primary }) => primary.metadata.name === 'a'));
    expect(await reasons()).toEqual([]);
  });
});

describe('a finalizer that this release does not need', () => {
  test('is released from live and from marked primaries', async () => {
    await create('a', { finalizers: [FINALIZER, 'example.com/other'] });
    await create('b', { finalizers: [FINALIZER] });
    await remove('b');
    await start();
    await gone('b');
    await eventually(async () => expect((await get()).metadata.finalizers).toEqual(['example.com/other']));
  });

  test('stays if another controller of the operator uses it', async () => {
    const rig = await operate();
    await rig
      .register()
      .register({ cleanup() {} }, { name: 'cleaner' })
      .start();
    await create('a', { finalizers: [FINALIZER] });
    await ready();
    await patch({ spec: { size: 2 } });
    await ready();
    expect(rig.writes().filter(({ subresource }) => !subresource)).toEqual([]);
  });
});

describe('a primary that leaves the selector', () => {
  const label = (team) => patch({ metadata: { labels: { team } } });

  test.each([{}, { cleanup() {} }])('stops claiming to be Ready, until it is back', async (reconciler) => {
    const rig = await start(reconciler, { labelSelector: 'team=a' });
    await create('a', { labels: { team: 'a' } });
    await ready();
    await label('b');
    expect(getCondition(await ready('NotSelected'), 'Ready').status).toBe('Unknown');
    await eventually(async () => expect(await reasons()).toEqual(['NotSelected']));
    expect(rig.runs.filter(({ phase }) => phase === 'cleanup')).toEqual([]);
    await label('a');
    await ready();
  });

  test('while the operator is down is told so at the next start, unlike the primaries of another operator', async () => {
    const other = await start({}, { labelSelector: 'team=b' });
    const first = await start({}, { labelSelector: 'team=a' });
    for (const name of ['a', 'b']) {
      await create(name, { labels: { team: name } });
      await ready('ReconcileSucceeded', name);
    }
    expect(getCondition(await ready(), 'Ready').message).toBe('Reconciled under the selector "team=a".');
    await Promise.all([first, other].map(({ operator }) => operator.stop()));
    await label('none');
    const rig = await start({}, { labelSelector: 'team=a' });
    await ready('NotSelected');
    await rig.operator.stop();
    expect([rig.runs, rig.writes('b')]).toEqual([[], []]);
  });

  test.each([undefined, 'team'])(
    'because a release narrows the selector %s is told so too',
    async (labelSelector) => {
      const leaderElection = { leaseNamespace: env.namespace, retryPeriod: 50 };
      const release = async (options) => (await operate({ leaderElection })).register({}, options).start();
      const expectRecord = (selector) =>
        eventually(async () => {
          const [{ metadata }] = await env.client.list(Lease);
          expect(
            JSON.parse(metadata.annotations['steersman.dev/inventory'])[`${Task.plural}.${GROUP}/selectors`],
          ).toEqual([selector]);
        });
      const first = await release({ labelSelector });
      await create('a', { labels: { team: 'a' } });
      await ready();
      await expectRecord(labelSelector ?? '');
      await first.operator.stop();
      await release({ labelSelector: 'team=b' });
      await ready('NotSelected');
      await expectRecord('team=b');
    },
  );

  test('is Ready again if another operator selects it', async () => {
    await start({}, { labelSelector: 'team=b' });
    await create('a', { labels: { team: 'b' } });
    const { status } = await ready();
    const conditions = [{ ...status.conditions[0], status: 'Unknown', reason: 'NotSelected' }];
    await env.client.patch(Task, 'a', { status: { conditions } }, { subresource: 'status' });
    expect(getCondition(await ready(), 'Ready').status).toBe('True');
  });
});

test('the watch of a standalone dependent closes once no primary uses it or has objects in it', async () => {
  const rig = await start({
    async reconcile(task, context) {
      if (task.spec.size === 1) await settings.reconcile(task, context);
      if (task.spec.size === 3) await settings.delete(task, context);
    },
  });
  const watches = () => rig.proxy.requests({ verb: 'watch', resource: ConfigMap }).length;
  const resize = (size) => patch({ spec: { size } }).then(() => ready());
  await create();
  await ready();
  for (const size of [2, 1]) await resize(size);
  expect(watches()).toBe(1);
  for (const size of [3, 2, 1]) await resize(size);
  await eventually(() => expect(watches()).toBe(2));
});
