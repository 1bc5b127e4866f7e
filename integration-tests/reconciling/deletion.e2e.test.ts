import { describe, expect, test } from '@jest/globals';
import { DeleteControl, getCondition, KubernetesDependentResource, UpdateControl } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { FINALIZER, gate, rigFor, Task } from './rig.fixture.ts';

const env = useTestCluster({ crds: [Task] });
const { create, get, gone, operate, patch, patchStatus, ready, remove, start } = rigFor(env);

const FOREIGN = 'example.com/theirs';
const cleanup = () => {};
const phases = ({ runs }) => runs.map(({ phase }) => phase);
const finalizersAre = (...expected: string[]) =>
  waitFor(get, (task) => String(task?.metadata.finalizers ?? []) === String(expected));

describe('a Cleaner', () => {
  test('has its finalizer stored before the first reconcile, in one run; only that one is removed', async () => {
    const rig = await start({ cleanup });
    const created = await create('a', { finalizers: [FOREIGN] });
    const { spec, metadata } = await ready();
    expect([spec, metadata.generation]).toEqual([created.spec, 1]);
    expect(rig.runs[0]!.primary.metadata.finalizers).toEqual([FOREIGN, FINALIZER]);
    await remove();
    await finalizersAre(FOREIGN);
    await patch({ metadata: { labels: { later: 'edit' } } });
    await rig.flush();
    expect(phases(rig)).toEqual(['reconcile', 'cleanup']);
    expect(rig.runs[1]!.context.isPrimaryResourceDeleted()).toBe(false);
    expect(rig.writes().map(({ verb }) => verb)).toEqual(['patch', 'patch', 'patch']);
  });

  test('does not reconcile while the finalizer cannot be stored', async () => {
    const rig = await start({ cleanup });
    const refusal = rig.proxy.respond({ verb: 'patch', subresource: '' }, { status: 500 });
    await create();
    await ready('ReconcileFailed');
    expect(rig.runs).toEqual([]);
    refusal.remove();
    expect((await ready()).metadata.finalizers).toEqual([FINALIZER]);
  });

  test('does not reconcile an object that is marked while its finalizer is on the way', async () => {
    const rig = await start({ cleanup });
    const hold = rig.proxy.hold({ verb: 'patch', name: 'a' });
    await create('a', { finalizers: [FOREIGN] });
    await hold.reached();
    await remove();
    hold.release();
    await waitFor(() => rig.proxy.count({ verb: 'get', name: 'a', status: 200 }));
    await rig.flush();
    expect([rig.runs, rig.log.problems()]).toEqual([[], []]);
  });

  test("keeps the finalizer through a patch and an apply of the run's, and restores a stripped one", async () => {
    const rig = await start({
      cleanup,
      reconcile: async (task, { client }) => {
        await client.apply(Task, { metadata: { name: 'a', annotations: { applied: 'yes' } } });
        task.metadata.labels = { patched: 'yes' };
        return UpdateControl.patchResource(task);
      },
    });
    await create();
    expect((await ready()).metadata).toMatchObject({ finalizers: [FINALIZER], labels: { patched: 'yes' } });
    await patch({ metadata: { finalizers: null } });
    await rig.ran(2);
    expect((await get())?.metadata).toMatchObject({
      finalizers: [FINALIZER],
      annotations: { applied: 'yes' },
    });
  });

  test('removes a finalizer that another manager applied, from an object deleted while it was down', async () => {
    const manifest = { metadata: { name: 'a', finalizers: [FINALIZER] }, spec: {} };
    await env.client.apply(Task, manifest, { fieldManager: 'older-version' });
    await remove();
    const rig = await start({ cleanup }, { genericFilter: () => false });
    await gone();
    expect(phases(rig)).toEqual(['cleanup']);
  });

  test('removes the right entry when the list shifts under its patch', async () => {
    const rig = await start({ cleanup });
    await create('a', { finalizers: [FOREIGN, FINALIZER, 'example.com/last'] });
    await ready();
    const hold = rig.proxy.hold({ verb: 'patch' });
    await remove();
    await hold.reached();
    await patch({ metadata: { finalizers: [FINALIZER, 'example.com/last'] } });
    hold.release();
    await finalizersAre('example.com/last');
    expect(phases(rig)).toEqual(['reconcile', 'cleanup']);
  });

  test('is done if somebody else removes its finalizer under its patch', async () => {
    const rig = await start({ cleanup });
    await create('a', { finalizers: [FOREIGN] });
    await ready();
    const hold = rig.proxy.hold({ verb: 'patch', name: 'a', subresource: '' });
    await remove();
    await hold.reached();
    await patch({ metadata: { finalizers: [FOREIGN] } });
    hold.release();
    await rig.operator.idle();
    expect([phases(rig), rig.log.problems()]).toEqual([['reconcile', 'cleanup'], []]);
    expect((await get())?.metadata.finalizers).toEqual([FOREIGN]);
  });

  test('keeps its finalizer and is retried after ten conflicts over the removal', async () => {
    const rig = await start({ cleanup });
    await create();
    await ready();
    const seen = new Set<object>();
    const holds = Array.from({ length: 11 }, (_, index) =>
      rig.proxy.hold(
        (request) =>
          request.verb === 'patch' &&
          request.resource === 'tasks' &&
          !request.subresource &&
          [...seen.add(request)][index] === request,
      ),
    );
    const hold = holds.pop()!;
    await remove();
    for (const [index, attempt] of holds.entries()) {
      await attempt.reached();
      expect(phases(rig)).toEqual(['reconcile', 'cleanup']);
      await patchStatus({ id: `${index}` });
      attempt.release();
    }
    await hold.reached();
    expect(rig.runs.at(-1)).toMatchObject({
      reasons: ['retry'],
      primary: { metadata: { finalizers: [FINALIZER] } },
    });
    hold.release();
    await gone();
  });

  test("leaves a successor's finalizer alone, when its predecessor is released by force", async () => {
    const cleaning = gate();
    const rig = await start({ cleanup: cleaning.pass });
    await create();
    await ready();
    await remove();
    await cleaning.reached();
    await patch({ metadata: { finalizers: null } });
    await create('a', { finalizers: [FINALIZER] });
    cleaning.open();
    await ready();
    expect(rig.writes().filter(({ subresource, status }) => !subresource && status === 200)).toHaveLength(1);
    expect(rig.log.problems()).toEqual([]);
  });

  test('keeps the object until the third call, if cleanup throws and then reschedules', async () => {
    const answers = [
      () => Promise.reject(new Error('busy')),
      () => DeleteControl.noFinalizerRemoval().rescheduleAfter(10),
      () => DeleteControl.defaultDelete(),
    ];
    const errors: string[] = [];
    const rig = await start({
      cleanup: () => answers.shift()!(),
      updateErrorStatus: (_, __, error) => void errors.push(error.message),
    });
    await create();
    await ready();
    await remove();
    await gone();
    expect(
      rig.runs.slice(1).map(({ reasons, primary }) => [...reasons, getCondition(primary, 'Ready')?.reason]),
    ).toEqual([
      ['specChanged', 'ReconcileSucceeded'],
      ['retry', 'CleanupFailed'],
      ['reschedule', 'CleanupPending'],
    ]);
    expect(errors).toEqual(['busy']);
  });

  test('that keeps the finalizer runs again on the next event', async () => {
    await start({
      cleanup: (task) => (task.metadata.labels ? undefined : DeleteControl.noFinalizerRemoval()),
    });
    await create();
    await ready();
    await remove();
    await ready('CleanupPending');
    await patch({ metadata: { labels: { released: 'yes' } } });
    await expect(gone()).resolves.toBe(true);
  });

  test("follows the workflow's cleanup, and Ready follows the workflow", async () => {
    const stateOf = (task) => task.metadata.labels?.state;
    const node = {
      dependent: new KubernetesDependentResource(ConfigMap, { name: 'settings', desired: () => ({}) }),
      readyPostcondition: (_, task) => stateOf(task) === 'ready',
      deletePostcondition: (_, task) =>
        stateOf(task) === 'broken' ? JSON.parse('{') : stateOf(task) === 'gone',
    };
    const rig = await start({ cleanup }, { workflow: { dependents: [node] } });
    const moveTo = (state: string) => patch({ metadata: { labels: { state } } });
    await create();
    expect(getCondition(await ready('WaitingForDependents'), 'Ready')?.message).toContain('settings');
    await moveTo('ready');
    await ready();
    await moveTo('broken');
    await remove();
    await ready('CleanupFailed');
    expect(phases(rig)).not.toContain('cleanup');
    await moveTo('going');
    await ready('CleanupPending');
    expect(phases(rig)).toContain('cleanup');
    await moveTo('gone');
    await gone();
  });

  test('cleans up an object whose spec has become invalid, whatever the filters say', async () => {
    const rig = await start({ cleanup }, { onUpdateFilter: () => false });
    await create();
    await ready();
    await patch({ spec: { size: 13 } });
    await remove();
    await gone();
    expect(phases(rig)).toEqual(['reconcile', 'cleanup']);
  });

  test('handles an object that leaves the selector while queued and comes back', async () => {
    const busy = gate();
    const labels = { team: 'x' };
    const reconcile = (task) => (task.metadata.name === 'busy' ? busy.pass() : undefined);
    const rig = await start({ reconcile, cleanup }, { labelSelector: 'team=x', concurrency: 1 });
    await create('busy', { labels });
    await busy.reached();
    await create('a', { labels });
    await patch({ metadata: { labels: null } });
    await patch({ metadata: { labels } });
    busy.open();
    await ready();
    await patch({ spec: { size: 2 } });
    await ready();
    await remove();
    await gone();
    expect(rig.runs.at(-1)).toMatchObject({ phase: 'cleanup', primary: { spec: { size: 2 } } });
  });
});

test('without a Cleaner there is no finalizer, and neither a mark nor a deletion calls the reconciler', async () => {
  const rig = await start();
  await create('a', { finalizers: [FOREIGN] });
  expect((await ready()).metadata.finalizers).toEqual([FOREIGN]);
  await remove();
  await rig.flush();
  await patch({ metadata: { finalizers: null } });
  await rig.flush();
  expect(rig.runs).toHaveLength(1);
});

test('a queued run calls nothing if the cache no longer has its primary, and frees the name', async () => {
  const busy = gate();
  const reconcile = async (task, { client }) => {
    if (task.metadata.name !== 'busy') return;
    await busy.pass();
    // The answer puts the successor into the cache, ahead of the events that say so.
    await client.delete(Task, 'a');
    await client.create(Task, { metadata: { name: 'a' }, spec: { note: 'new' } });
  };
  const rig = await start({ reconcile }, { concurrency: 1 });
  await create('busy');
  await busy.reached();
  await create('a', {}, { note: 'old' });
  await waitFor(() => rig.runs[0]!.context.primaryCache.get({ namespace: env.namespace, name: 'a' }));
  const lag = rig.proxy.hold({ verb: 'watch' }, { phase: 'events' });
  busy.open();
  await rig.operator.idle();
  expect(rig.runs).toHaveLength(1);
  lag.release();
  await ready();
  expect(rig.runs.slice(1).map(({ primary }) => primary.spec.note)).toEqual(['new']);
});

describe('all-events mode', () => {
  const allEvents = { triggerReconcilerOnAllEvents: true };
  const describeRun = ({ primary, context }) =>
    [
      primary.spec.note,
      context.isPrimaryResourceDeleted() ? 'deleted' : primary.metadata.deletionTimestamp ? 'marked' : 'live',
      context.isPrimaryResourceFinalStateUnknown() && 'unknown',
    ]
      .filter(Boolean)
      .join(' ');
  const story = ({ runs }) => runs.map(describeRun);

  test("sees a deletion that follows an edit while a run waits for its write's response", async () => {
    const rig = await start({}, allEvents);
    const hold = rig.proxy.hold({ verb: 'patch', name: 'a' }, { phase: 'response' });
    await create();
    await hold.reached();
    await patch({ metadata: { labels: { edited: 'yes' } } });
    await remove();
    await rig.flush();
    hold.release();
    await rig.ran(2);
    expect(story(rig)).toEqual(['live', 'deleted']);
  });

  test('sees the mark and then one delete run, and the finalizer helpers write only what is missing', async () => {
    const added: boolean[] = [];
    const reconcile = async (task, context) => {
      added.push(await context.addFinalizer(), await context.addFinalizer('example.com/second'));
      if (!task.metadata.deletionTimestamp) await context.addFinalizer();
      else
        for (const name of [undefined, undefined, 'example.com/second']) await context.removeFinalizer(name);
    };
    const rig = await start({ reconcile }, allEvents);
    await create('a', { finalizers: [FOREIGN] });
    await ready();
    await remove();
    await finalizersAre(FOREIGN);
    await rig.flush();
    await patch({ metadata: { finalizers: null } });
    await rig.ran(3);
    await rig.flush();
    expect(story(rig)).toEqual(['live', 'marked', 'deleted']);
    expect(added).toEqual([true, true, true, true, false, false]);
    expect(rig.writes().filter(({ subresource }) => !subresource)).toHaveLength(4);
  });

  test('adds no finalizer by itself, and cannot add one to a marked object', async () => {
    const added: boolean[] = [];
    const reconcile = async (task, context) => {
      if (task.metadata.deletionTimestamp) added.push(await context.addFinalizer());
    };
    await start({ reconcile }, allEvents);
    await create('a', { finalizers: [FOREIGN] });
    expect((await ready()).metadata.finalizers).toEqual([FOREIGN]);
    await remove();
    await waitFor(() => added.length);
    expect(added).toEqual([false]);
  });

  test('a generic filter screens the deletion too, and what it screens is still cached', async () => {
    const rig = await start({}, { ...allEvents, genericFilter: (task) => !task.spec.note });
    await create();
    await ready();
    await patch({ spec: { note: 'muted' } });
    await rig.flush();
    const cached = rig.runs[0]!.context.primaryCache.get({ namespace: env.namespace, name: 'a' });
    await remove();
    await rig.flush();
    expect([story(rig), cached.spec.note]).toEqual([['live'], 'muted']);
  });

  test('the workflow is skipped for a marked and for a deleted primary', async () => {
    const desiredFor: string[] = [];
    const dependent = new KubernetesDependentResource(ConfigMap, {
      desired: (primary, context) => (desiredFor.push(describeRun({ primary, context })), {}),
    });
    const rig = await start({}, { ...allEvents, workflow: { dependents: [dependent] } });
    await create('a', { finalizers: [FOREIGN] });
    await ready();
    await remove();
    await rig.ran(2);
    await patch({ metadata: { finalizers: null } });
    await waitFor(() => story(rig).includes('deleted'));
    expect([story(rig)[1], desiredFor]).toEqual(['marked', ['live']]);
  });

  test('a deletion that a relist reveals has the last known state, flagged as such', async () => {
    const rig = await start({}, allEvents);
    await create('a', {}, { note: 'seen' });
    await ready();
    rig.proxy.hold({ verb: 'watch' }, { phase: 'events', times: 1 });
    await patch({ spec: { note: 'missed' } });
    await remove();
    await create('a', {}, { note: 'new' });
    rig.proxy.expire({ verb: 'watch' }).remove();
    await rig.ran(3);
    expect(story(rig)).toEqual(['seen live', 'seen deleted unknown', 'new live']);
  });

  test('a failed delete run reaches updateErrorStatus, and is retried with a fresh copy', async () => {
    const errors: string[] = [];
    const reconcile = (task, context) => {
      task.spec.note = 'scribbled';
      if (context.isPrimaryResourceDeleted() && !context.getRetryInfo()) throw new Error('busy');
    };
    const rig = await start(
      { reconcile, updateErrorStatus: (_, __, error) => void errors.push(error.message) },
      allEvents,
    );
    await create('a', {}, { note: 'old' });
    await ready();
    await remove();
    await rig.ran(3);
    expect([story(rig), errors]).toEqual([['old live', 'old deleted', 'old deleted'], ['busy']]);
  });

  test("a delete run's control writes nothing and fails nothing, and its reschedule counts", async () => {
    const reconcile = (task, context) => {
      task.status = { ...task.status, phase: context.triggers[0].reason };
      const control = UpdateControl.patchResourceAndStatus(task);
      return task.status.phase === 'deleted' ? control.reschedule() : control;
    };
    const rig = await start({ reconcile }, allEvents);
    await create();
    await ready();
    await remove();
    await rig.ran(3);
    await rig.flush();
    expect(rig.runs.map(({ reasons }) => reasons)).toEqual([['created'], ['deleted'], ['reschedule']]);
    expect([rig.writes().length, rig.log.problems()]).toEqual([1, []]);
  });

  test('leaving the selector is no deletion, but a deletion under a selector is', async () => {
    const labels = { team: 'x' };
    const rig = await start({}, { ...allEvents, labelSelector: 'team=x' });
    await create('a', { labels });
    await ready();
    await patch({ metadata: { labels: null } });
    await waitFor(() => rig.proxy.count({ verb: 'get', name: 'a', status: 200 }));
    await patch({ metadata: { labels } });
    await rig.ran(2);
    await remove();
    await rig.ran(3);
    expect(story(rig)).toEqual(['live', 'live', 'deleted']);
  });

  test('dropping a namespace is no deletion, and one while the operator is down yields no run', async () => {
    const rig = await (await operate()).register({}, allEvents).start();
    await create();
    await ready();
    const [controller] = rig.operator.getRegisteredControllers();
    await controller!.changeNamespaces([await env.cluster.createNamespace()]);
    await controller!.changeNamespaces([env.namespace]);
    await rig.ran(2);
    await rig.operator.stop();
    await remove();
    await rig.start();
    await rig.flush();
    expect(story(rig)).toEqual(['live', 'live']);
  });

  test.each([
    ['during a run that succeeds', 'old live', false, ['old live', 'old deleted', 'new live']],
    ['during a run that fails', 'old live', true, ['old live', 'old deleted', 'new live']],
    ['during the delete run', 'old deleted', false, ['old live', 'old deleted', 'new live']],
    [
      'during a delete run that fails',
      'old deleted',
      true,
      ['old live', 'old deleted', 'new live', 'old deleted'],
    ],
  ])('a re-creation %s loses neither object', async (_, moment, fails, expected) => {
    const held = gate();
    const reconcile = async (primary, context) => {
      if (describeRun({ primary, context }) !== moment || context.getRetryInfo()) return;
      await held.pass();
      if (fails) throw new Error('busy');
    };
    const rig = await start({ reconcile }, { ...allEvents, retry: { initialInterval: 100 } });
    await create('a', {}, { note: 'old' });
    await rig.ran(1);
    await remove();
    await held.reached();
    await create('a', {}, { note: 'new' });
    await rig.flush();
    expect(story(rig).at(-1)).toBe(moment);
    held.open();
    await rig.ran(expected.length);
    await ready();
    expect(story(rig)).toEqual(expected);
  });

  test("a re-creation during the delete run's backoff runs at once, and inherits nothing", async () => {
    const reconcile = (_, context) => {
      if (context.isPrimaryResourceDeleted()) throw new Error(`memory: ${context.memory.get('id')}`);
      if (rig.runs.length === 1) context.memory.set('id', 7);
    };
    const rig = await start({ reconcile }, { ...allEvents, retry: { initialInterval: '1m' } });
    await create('a', {}, { note: 'old' });
    await ready();
    await remove();
    await waitFor(rig.log.problems, (problems) => problems[0] === 'Reconcile failed: memory: 7');
    await create('a', {}, { note: 'new' });
    await ready();
    const { context } = rig.runs[2]!;
    expect([story(rig)[2], context.getRetryInfo(), context.memory.has('id')]).toEqual([
      'new live',
      undefined,
      false,
    ]);
  });

  test('objects that come and go while the queue is busy each get their delete run, in order', async () => {
    const busy = gate();
    const reconcile = (task) => (task.metadata.name === 'busy' ? busy.pass() : undefined);
    const rig = await start({ reconcile }, { ...allEvents, concurrency: 1 });
    await create('busy');
    await busy.reached();
    for (const note of ['first', 'second', 'third']) {
      await remove();
      await create('a', {}, { note });
    }
    const { primaryCache } = rig.runs[0]!.context;
    await waitFor(() => primaryCache.get({ namespace: env.namespace, name: 'a' })?.spec.note === 'third');
    busy.open();
    await ready();
    expect(story(rig).slice(1)).toEqual(['first deleted', 'second deleted', 'third live']);
  });
});
