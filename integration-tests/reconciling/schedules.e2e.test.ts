import { expect, test } from '@jest/globals';
import {
  checkSchedule,
  checkWindow,
  defineResource,
  Operator,
  TerminalError,
  UpdateControl,
  type Context,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { explore, ManualClock, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';

const Report = defineResource({
  group: 'schedules.steersman.dev',
  version: 'v1',
  kind: 'Report',
  spec: z.object({ cron: z.string() }),
  status: z.object({ lastScheduleTime: z.string().optional() }),
});
type Report = ResourceOf<typeof Report>;

const env = useTestCluster({ crds: [Report] });

const reconcilerFor = (work: (due: Date, context: Context<Report>) => unknown) => ({
  async reconcile(report: Report, context: Context<Report>) {
    const { lastScheduleTime } = report.status ?? {};
    const { due } = await checkSchedule(context, { cron: report.spec.cron, lastScheduleTime });
    if (!due) return UpdateControl.noUpdate().rescheduleAfter('1d');
    await work(due, context);
    return UpdateControl.patchStatus({ ...report, status: { lastScheduleTime: due.toISOString() } });
  },
});

/** Starts an operator whose clock shows this time. `pass` moves it on, and waits for the run that this causes. */
async function startAt(time: string, reconciler: object) {
  const clock = new ManualClock(new Date(`2090-01-01T${time}Z`));
  const { kubeConfig, namespace } = env;
  const operator = new Operator({ kubeConfig, clock, logLevel: 'silent', watchIdleTimeout: '1d' });
  operator.register(reconciler as never, { resource: Report, namespaces: [namespace] });
  let ended = 0;
  operator.events$.subscribe(({ type }) => type === 'runEnded' && ended++);
  const settled = async (count: number) => {
    await waitFor(() => ended >= count);
    await clock.advance();
  };
  await env.start(operator);
  await settled(1);
  const pass = async (minutes: number) => {
    const before = ended;
    await clock.advance(`${minutes}m`);
    await settled(before + 1);
  };
  return { pass, stop: () => operator.stop() };
}

test('each cron time is worked on once, through restarts, downtime and a terminal failure', async () => {
  const worked: string[] = [];
  const reconciler = reconcilerFor((due) => {
    worked.push(due.toISOString().slice(11, 16));
    if (worked.at(-1) === '05:00') throw new TerminalError('No disk.');
  });
  await env.client.create(Report, { metadata: { name: 'a' }, spec: { cron: '@hourly' } });
  const first = await startAt('00:10', reconciler);
  await first.pass(50);
  await first.stop();
  expect(worked).toEqual(['00:00', '01:00']);
  await (await startAt('01:00', reconciler)).stop();
  const third = await startAt('04:59', reconciler);
  await third.pass(1);
  await third.pass(60);
  expect(worked).toEqual(['00:00', '01:00', '04:00', '05:00', '06:00']);
});

test('a primary runs when its window opens and when it closes', async () => {
  const seen: boolean[] = [];
  const reconcile = async (_: Report, context: Context<Report>) => {
    seen.push((await checkWindow(context, { cron: '0 2 * * *', duration: '30m' })).isOpen);
    await checkWindow(context, { cron: '0 9 * * *', duration: '1h' });
  };
  await env.client.create(Report, { metadata: { name: 'a' }, spec: { cron: '' } });
  const { pass } = await startAt('01:00', { reconcile });
  await pass(60);
  await pass(30);
  expect(seen).toEqual([false, true, false]);
});

test('explore() settles on a frequent schedule, and finds work that a crash repeats', async () => {
  const findingsWith = async (nameFor: (due: Date) => object) => {
    const reconciler = reconcilerFor(async (due, context) => {
      const { name, uid } = context.getPrimaryResource().metadata;
      const ownerReferences = [{ apiVersion: Report.apiVersion, kind: Report.kind, name, uid }];
      await context.client
        .create(ConfigMap, { metadata: { ...nameFor(due), ownerReferences } })
        .catch((error) => {
          if (error.code !== 409) throw error;
        });
    });
    const { findings } = await explore({
      cluster: env.cluster,
      resource: Report,
      operator: ({ kubeConfig, namespace }) =>
        new Operator({ kubeConfig }).register(reconciler, { resource: Report, namespaces: [namespace] }),
      specs: [{ cron: '* * * * *' }],
      faults: ['crashAfterWrite'],
    });
    return findings.map(({ message }) => message);
  };
  expect(await findingsWith((due) => ({ name: `report-${due.getTime()}` }))).toEqual([]);
  expect(await findingsWith(() => ({ generateName: 'report-' }))).toEqual([
    expect.stringContaining('ConfigMap'),
  ]);
}, 120_000);
