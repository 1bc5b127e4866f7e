import { describe, expect, test } from '@jest/globals';
import { defineResource, ErrorStatusUpdateControl, getCondition, setCondition } from '@steersman/core';
import { TerminalError, UpdateControl } from '@steersman/core';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';
import { gate, GROUP, rigFor, Task } from './rig.fixture.ts';

const names = { group: GROUP, version: 'v1', kind: 'Route' };
const Route = defineResource({
  ...names,
  spec: z.object({
    owner: z.string(),
    mode: z.string().optional(),
    hops: z.array(z.object({ host: z.string(), port: z.int(), weight: z.int() })),
  }),
});

const Tally = defineResource({ ...names, kind: 'Tally', status: z.object({ counts: z.unknown() }) });

const env = useTestCluster({ crds: [Task, Route, Tally] });
const { create, get, patch, patchStatus, ready, remove, start, operate } = rigFor(env);

const withStatus = (task: Task, status: object) =>
  UpdateControl.patchStatus({ ...task, status: { ...task.status, ...status } });
const boom = () => {
  throw new Error('boom');
};

describe('UpdateControl', () => {
  test.each([
    ['noUpdate', [], undefined, undefined],
    ['patchStatus', ['status'], undefined, 'done'],
    ['patchResource', [''], 'yes', undefined],
    ['patchResourceAndStatus', ['', 'status'], 'yes', 'done'],
  ])('%s writes its part alone, once, and causes no run', async (name, requests, label, phase) => {
    const reconcile = (task: Task) => {
      task.metadata.labels = { ...task.metadata.labels, seen: 'yes' };
      task.status = { phase: 'done' };
      return UpdateControl[name](task);
    };
    const rig = await start({ reconcile }, { manageStatus: false });
    await create();
    await waitFor(
      () => rig.runs.length > 0 && rig.writes().filter(({ status }) => status).length === requests.length,
    );
    await rig.flush();
    const task = await patch({ metadata: { annotations: { again: 'please' } } });
    expect([task.metadata.labels?.seen, task.status?.phase]).toEqual([label, phase]);
    await rig.ran(2);
    await rig.flush();
    expect(rig.runs.map(({ reasons }) => reasons)).toEqual([['created'], ['updated']]);
    expect(rig.writes().map(({ subresource }) => subresource)).toEqual(requests);
  });

  test('a change made in place inside a free-form status field is written', async () => {
    await env.client.create(Tally, { metadata: { name: 'a' } });
    await env.client.patch(Tally, 'a', { status: { counts: { runs: 0 } } }, { subresource: 'status' });
    const reconcile = (tally) => {
      tally.status.counts.runs = 1;
      return UpdateControl.patchStatus(tally);
    };
    await start({ reconcile }, { resource: Tally });
    await waitFor(
      () => env.client.get(Tally, 'a'),
      (tally) => (tally.status?.counts as { runs: number } | undefined)?.runs === 1,
    );
  });

  test('a change of the spec is reconciled and observed in turn', async () => {
    await start({ reconcile: (task) => UpdateControl.patchResource({ ...task, spec: { size: 5 } }) });
    await create();
    expect((await ready()).status?.observedGeneration).toBe(2);
  });

  test('unknown fields survive, in list items too, and defaults are not written', async () => {
    const resource = defineResource({
      ...names,
      foreign: true,
      spec: z.object({
        mode: z.string().default('fast'),
        hops: z.array(z.object({ host: z.string(), port: z.int() })),
      }),
    });
    const reconcile = (route) => {
      route.spec.hops = route.spec.hops
        .filter(({ host }) => host !== 'x')
        .map((hop) => ({ ...hop, port: 443 }));
      return UpdateControl.patchResource(route);
    };
    const rig = await start({ reconcile }, { resource, name: 'router' });
    const hops = ['x', 'y'].map((host, weight) => ({ host, port: 80, weight }));
    await env.client.create(Route, { metadata: { name: 'a' }, spec: { owner: 'them', hops } });
    await rig.ran(2);
    expect(rig.runs[0]!.primary.spec.mode).toBe('fast');
    expect((await env.client.get(Route, 'a'))?.spec).toEqual({
      owner: 'them',
      hops: [{ host: 'y', port: 443, weight: 1 }],
    });
  });

  test('a foreign edit that lands during our write is kept, and gets its run', async () => {
    const rig = await start({
      reconcile: (task) => {
        task.metadata.labels = { ...task.metadata.labels, ours: 'yes' };
        task.status = { ...task.status, phase: 'done' };
        return UpdateControl.patchResourceAndStatus(task);
      },
    });
    const hold = rig.proxy.hold({ verb: 'write', resource: Task });
    await create();
    await hold.reached();
    await patch({ metadata: { labels: { theirs: 'yes' } } });
    await patchStatus({ id: 'theirs' });
    hold.release();
    await rig.ran(2);
    expect(rig.runs[1]!.primary).toMatchObject({
      metadata: { labels: { ours: 'yes', theirs: 'yes' } },
      status: { id: 'theirs', phase: 'done' },
    });
  });

  test.each(['cut', '504'])(
    'a status write that lands unanswered (%s) does not outlast the retry',
    async (fault) => {
      const phases = ['up', 'down'];
      const rig = await start({
        reconcile: (task: Task) => withStatus(task, { phase: phases.shift() ?? 'up' }),
      });
      await create();
      await ready();
      await rig.flush();
      const lag = rig.proxy.hold({ verb: 'watch', resource: Task }, { phase: 'events' });
      const [write, once] = [
        { subresource: 'status', name: 'a' },
        { phase: 'response', times: 1 },
      ] as const;
      if (fault === 'cut') rig.proxy.cut(write, once);
      else rig.proxy.respond(write, { status: 504 }, once);
      // The report of the failure would bring the cache up to date.
      rig.proxy.respond((request) => request.body.includes('ReconcileFailed'), { status: 503 });

      await rig.operator.getRegisteredControllers()[0]?.reconcileAll();
      await rig.ran(3);
      await rig.operator.idle();
      expect((await get())?.status?.phase).toBe('down');
      lag.release();
      await waitFor(get, (task) => task?.status?.phase === 'up');
    },
  );

  test('a foreign edit just after our write, before its answer, gets its run', async () => {
    const rig = await start();
    const hold = rig.proxy.hold({ verb: 'write', resource: Task, name: 'a' }, { phase: 'response' });
    await create();
    await hold.reached();
    await patch({ metadata: { labels: { theirs: 'yes' } } });
    await rig.flush();
    hold.release();
    await rig.ran(2);
    expect(rig.runs[1]!.primary.metadata.labels).toEqual({ theirs: 'yes' });
  });

  test('if both change one field, theirs is kept and the run repeats on it, though the watch lags', async () => {
    const first = gate();
    const reconcile = async (task: Task) => {
      await first.pass();
      return withStatus(task, { id: task.status?.id ?? 'ours' });
    };
    const rig = await start({ reconcile }, { manageStatus: false });
    await create();
    await first.reached();
    rig.proxy.hold({ verb: 'watch' }, { phase: 'events' });
    await patchStatus({ id: 'theirs' });
    first.open();
    await rig.ran(2);
    expect(rig.runs[1]!.primary.status).toEqual({ id: 'theirs' });
    expect((await get())?.status).toEqual({ id: 'theirs' });
  });

  test('an id in the status is seen by the very next run, though the watch lags; the reschedule happens too', async () => {
    let allocated = 0;
    const rig = await start({
      reconcile: (task) => {
        if (task.status?.id) return UpdateControl.noUpdate().rescheduleAfter('40d');
        rig.proxy.hold({ verb: 'watch' }, { phase: 'events' });
        return withStatus(task, { id: `id-${++allocated}` }).reschedule();
      },
    });
    await create();
    await rig.ran(2);
    rig.proxy.clearRules();
    await rig.flush();
    expect(rig.runs.map(({ reasons, primary }) => [reasons, primary.status?.id])).toEqual([
      [['created'], undefined],
      [['reschedule'], 'id-1'],
    ]);
  });

  test.each(['patchStatus', 'patchResource'])('%s never lands on a successor', async (name) => {
    const first = gate();
    const rig = await start({
      reconcile: async (task) => {
        if (task.spec.note) return UpdateControl.noUpdate();
        await first.pass();
        return UpdateControl[name]({ ...task, spec: { size: 7 }, status: { id: 'old' } });
      },
    });
    await create();
    await first.reached();
    await remove();
    await create('a', {}, { note: 'successor' });
    await rig.flush();
    expect(rig.runs).toHaveLength(1);
    first.open();
    const { spec, status } = await ready();
    expect([spec.size, status?.id, rig.log.problems()]).toEqual([1, undefined, []]);
  });

  test.each([
    ['the primary itself', (task) => task, 'must return an UpdateControl'],
    [
      'another object',
      () => UpdateControl.patchStatus({ metadata: { name: 'b' } } as Task),
      "only this run's primary",
    ],
    [
      'a fresh partial object',
      ({ metadata: { name, namespace } }) =>
        UpdateControl.patchResource({ metadata: { name, namespace } } as Task),
      'needs the copy',
    ],
    [
      'the metadata alone',
      ({ metadata }) => UpdateControl.patchResource({ metadata } as Task),
      'needs the copy',
    ],
  ])('returning %s is reported, and not retried', async (_, reconcile, message) => {
    const rig = await start({ reconcile }, { retry: { initialInterval: 1 } });
    await create();
    expect(getCondition(await ready('ReconcileFailed'), 'Ready')?.message).toContain(message);
    await rig.flush();
    expect(rig.runs).toHaveLength(1);
  });
});

describe('the managed status', () => {
  test("shares the run's one write, and a restart writes nothing", async () => {
    const reconciler = { reconcile: (task) => withStatus(task, { phase: 'done' }) };
    const rig = await start(reconciler);
    await create();
    expect((await ready()).status).toMatchObject({ phase: 'done', observedGeneration: 1 });
    await rig.operator.stop();
    const restarted = await start(reconciler);
    await restarted.flush();
    expect(restarted.runs.map(({ reasons }) => reasons)).toEqual([['startup']]);
    expect([rig.writes().length, restarted.writes().length]).toEqual([1, 0]);
  });

  test('Ready follows failure and recovery, and its time moves only with its status', async () => {
    await start({ reconcile: (task) => (task.spec.note ? boom() : undefined) });
    await create();
    const lastTransitionTime = '2020-01-01T00:00:00Z';
    await patchStatus({ conditions: [{ ...getCondition(await ready(), 'Ready'), lastTransitionTime }] });
    await patch({ spec: { size: 2 } });
    expect(getCondition(await ready(), 'Ready')).toMatchObject({ status: 'True', lastTransitionTime });
    await patch({ spec: { note: 'fail' } });
    const failed = getCondition(await ready('ReconcileFailed'), 'Ready');
    expect(failed).toMatchObject({ status: 'False', message: 'boom' });
    expect(failed?.lastTransitionTime).not.toBe(lastTransitionTime);
    await patch({ spec: { note: null } });
    expect((await ready()).status?.observedGeneration).toBe(4);
  });

  const own = { type: 'Ready', status: false, reason: 'WarmingUp' };
  test.each([
    ['in a control', (task) => (setCondition(task, own), UpdateControl.patchStatus(task))],
    [
      'in a control only when it changes',
      (task) => {
        const isNew = !getCondition(task, 'Ready');
        setCondition(task, own);
        return isNew ? UpdateControl.patchStatus(task) : UpdateControl.noUpdate();
      },
    ],
    [
      'with client.edit',
      async (task, { client }) => {
        await client.edit(Task, task, (latest: Task) => setCondition(latest, own), { subresource: 'status' });
      },
    ],
    [
      'with client.patch',
      async (task, { client }) => {
        const condition = { ...own, status: 'False', message: '', observedGeneration: 1 };
        const conditions = [{ ...condition, lastTransitionTime: '2020-01-01T00:00:00Z' }];
        await client.patch(Task, task, { status: { conditions } }, { subresource: 'status' });
      },
    ],
  ])('a Ready that the reconciler sets %s is left alone', async (_, reconcile) => {
    const rig = await start({ reconcile });
    await create();
    for (const round of [1, 2]) {
      await rig.ran(round);
      await patch({ metadata: { labels: { round: String(round) } } });
    }
    await rig.ran(3);
    expect(rig.writes().filter(({ body }) => body.includes('ReconcileSucceeded'))).toEqual([]);
    expect((await ready('WarmingUp')).status?.observedGeneration).toBe(1);
  });

  test('an invalid spec is reported on its object and skipped; an invalid status blocks nothing', async () => {
    await create('a');
    await patchStatus({ phase: 'invalid', id: 'kept' });
    await create('unlucky', {}, { size: 13 });
    const rig = await start();
    expect(getCondition(await ready('SpecInvalid', 'unlucky'), 'Ready')?.message).toContain(
      'spec.size: is unlucky',
    );
    expect((await ready()).status?.phase).toBe('invalid');
    expect(rig.runs.map(({ primary }) => primary.status)).toEqual([{ id: 'kept' }]);
    await patch({ spec: { size: 14 } }, 'unlucky');
    await ready('ReconcileSucceeded', 'unlucky');
  });
});

describe('failures', () => {
  test('updateErrorStatus gets the changed copy and retry info, and its status is written', async () => {
    const calls: unknown[] = [];
    const rig = await start(
      {
        reconcile: (task) => {
          task.status = { ...task.status, id: 'half-done' };
          throw 'no Error';
        },
        updateErrorStatus: (task, context, error) => {
          calls.push([error.message, context.getRetryInfo()]);
          return ErrorStatusUpdateControl.patchStatus(task);
        },
      },
      { retry: { maxAttempts: 1 } },
    );
    await create();
    await waitFor(() => calls.length === 2);
    expect(calls).toEqual([
      ['no Error', { attemptCount: 0, isLastAttempt: false }],
      ['no Error', { attemptCount: 1, isLastAttempt: true }],
    ]);
    expect((await ready('ReconcileFailed')).status?.id).toBe('half-done');
    // A handled error is logged as one only on the last attempt.
    expect(rig.log.problems()).toEqual(['Reconcile failed: no Error']);
  });

  test.each([
    ['nothing', boom, () => {}, 'retry'],
    ['noStatusUpdate', boom, () => ErrorStatusUpdateControl.noStatusUpdate(), 'retry'],
    ['a reschedule', boom, () => ErrorStatusUpdateControl.noStatusUpdate().rescheduleAfter(10), 'reschedule'],
    ['withNoRetry', boom, () => ErrorStatusUpdateControl.noStatusUpdate().withNoRetry(), 'maxInterval'],
    ['nothing for a TerminalError', () => Promise.reject(new TerminalError('no')), () => {}, 'maxInterval'],
    ['an error of its own for a TerminalError', () => Promise.reject(new TerminalError('no')), boom, 'retry'],
  ])('the next run, after updateErrorStatus gives %s', async (_, reconcile, updateErrorStatus, reason) => {
    const rig = await start({ reconcile, updateErrorStatus }, { maxReconciliationInterval: 30 });
    await create();
    await rig.ran(2);
    expect(rig.runs[1]!.reasons).toEqual([reason]);
  });

  test('without retries, the first failure is the last attempt', async () => {
    let retryInfo: unknown;
    const updateErrorStatus = (_, context) => void (retryInfo = context.getRetryInfo());
    await start({ reconcile: boom, updateErrorStatus }, { retry: { maxAttempts: 0 } });
    await create();
    await ready('ReconcileFailed');
    expect(retryInfo).toEqual({ attemptCount: 0, isLastAttempt: true });
  });

  test("a control's write that fails reaches updateErrorStatus, and is retried", async () => {
    const errors: string[] = [];
    const rig = await start({
      reconcile: (task) => withStatus(task, { phase: 'done' }),
      updateErrorStatus: (_, __, error) => void errors.push(error.message),
    });
    rig.proxy.respond({ subresource: 'status' }, { status: 500, message: 'etcd is down' }, { times: 1 });
    await create();
    expect((await ready()).status?.phase).toBe('done');
    expect(errors).toEqual([expect.stringContaining('etcd is down')]);
  });

  test('if the error status cannot be written either, the first error is reported and retried', async () => {
    const retried: string[] = [];
    const rig = await start(
      { reconcile: boom },
      { retry: { delay: (_, error) => void retried.push(error.message) } },
    );
    rig.proxy.respond({ subresource: 'status' }, { status: 500, message: 'etcd is down' });
    await create();
    await rig.ran(2);
    expect(retried[0]).toBe('boom');
    expect(rig.log.problems().slice(0, 2)).toEqual([
      'Reconcile failed: boom',
      expect.stringContaining('etcd is down'),
    ]);
  });

  test('a hung run is aborted at its timeout: it cannot write, others go on, and its name stays busy', async () => {
    const hung = gate();
    const reconcile = (_, context) => (context.getRetryInfo() ? undefined : hung.pass());
    const rig = await start(
      { reconcile },
      { timeout: 300, concurrency: 1, retry: { initialInterval: '1m' } },
    );
    await create();
    await hung.reached();
    await rig.flush();
    const { context } = rig.runs[0]!;
    expect(context.signal.aborted).toBe(true);
    await expect(context.client.patch(Task, 'a', { spec: { size: 2 } })).rejects.toThrow('timeout of 300 ms');
    hung.open();
    expect(getCondition(await ready('ReconcileFailed'), 'Ready')?.message).toContain('timeout of 300 ms');
  });

  test('stop lets a run finish and write, and aborts one that outlasts shutdownTimeout', async () => {
    const slow = gate();
    const reconcile = async (task, { signal }) => {
      if (task.metadata.name === 'a') await slow.pass();
      else await new Promise((resolve) => signal.addEventListener('abort', resolve));
      return withStatus(task, { phase: 'done' });
    };
    const rig = await (await operate({ shutdownTimeout: 700 })).register({ reconcile }).start();
    await Promise.all([create('a'), create('hung')]);
    await rig.ran(2);
    const stopped = rig.operator.stop();
    slow.open();
    await stopped;
    expect([(await get())?.status?.phase, (await get('hung'))?.status]).toEqual(['done', undefined]);
  });
});
