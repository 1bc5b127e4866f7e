import { describe, expect, test } from '@jest/globals';
import {
  checkSchedule,
  checkWindow,
  TerminalError,
  type Context,
  type ScheduleOptions,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { ManualClock } from '@steersman/core/tooling';
import { runReconcile } from './run-reconciler.ts';
import { testObject } from './test-object.ts';

const primary = testObject(ConfigMap, { metadata: { name: 'a', creationTimestamp: '2030-03-01T12:00:00Z' } });

/** What `ask` returns in a unit run at that time, with each Date as text. */
async function at(time: string, ask: (context: Context<ConfigMap>) => Promise<object>) {
  let answer;
  const reconcile = async (_: ConfigMap, context: Context<ConfigMap>) => void (answer = await ask(context));
  const controller = { name: 'test', resource: ConfigMap };
  await runReconcile({ reconcile }, primary, { controller, clock: new ManualClock(new Date(time)) });
  return JSON.parse(JSON.stringify(answer).replaceAll(':00.000Z', 'Z'));
}

const scheduleAt = (time: string, options: Partial<ScheduleOptions> = {}) =>
  at(time, (context) =>
    checkSchedule(context, { cron: '30 2 * * *', lastScheduleTime: undefined, ...options }),
  );

describe('a schedule', () => {
  test('is due from its time on, but not for a time before the primary was created', async () => {
    expect(await scheduleAt('2030-03-02T02:29:59.999Z')).toEqual({ next: '2030-03-02T02:30Z' });
    expect(await scheduleAt('2030-03-02T02:30Z')).toEqual({
      due: '2030-03-02T02:30Z',
      next: '2030-03-03T02:30Z',
    });
  });

  test('makes up for the latest missed time, once, and within its deadline', async () => {
    const now = '2030-03-09T03:30Z';
    const dueWith = async (options: Partial<ScheduleOptions>) => (await scheduleAt(now, options)).due;
    expect(await dueWith({ lastScheduleTime: '2030-03-02T02:30:00Z' })).toBe('2030-03-09T02:30Z');
    expect(await dueWith({ lastScheduleTime: '2030-03-09T03:30:00+01:00' })).toBeUndefined();
    // Another replica's clock was ahead.
    expect(await dueWith({ lastScheduleTime: new Date('2030-03-10T02:30Z') })).toBeUndefined();
    expect(await dueWith({ startingDeadline: '1h' })).toBe('2030-03-09T02:30Z');
    expect(await dueWith({ startingDeadline: '59m' })).toBeUndefined();
  });

  test.each([
    ['30 2 * * *', '2030-03-31', ['01:00']],
    ['30 2 * * *', '2030-10-27', ['00:30']],
    ['0 2,3 * * *', '2030-03-31', ['01:00']],
    ['30 * * * *', '2030-10-27', ['00:30', '01:30', '02:30']],
  ])('"%s" in Berlin on %s, when the clocks change, is due at %j UTC', async (cron, day, expected) => {
    let lastScheduleTime = `${day}T00:00:00Z`;
    const dues = [];
    for (const time of ['00:15', '00:45', '01:00', '01:15', '01:45', '02:15', '02:45']) {
      const { due } = await scheduleAt(`${day}T${time}Z`, {
        cron,
        timeZone: 'Europe/Berlin',
        lastScheduleTime,
      });
      if (!due) continue;
      lastScheduleTime = new Date(due).toISOString();
      dues.push(due.slice(11, 16));
    }
    expect(dues).toEqual(expected);
  });

  test.each(['@daily', '\ufeff0  0 * * *\r\n', '0/60 0 ? * SUN-SAT'])('reads %j', async (cron) => {
    expect((await scheduleAt('2030-03-05T12:00Z', { cron })).due).toBe('2030-03-05T00:00Z');
  });

  test.each([
    [{ cron: '* * * * * *' }, 'Give the minute, hour, day, month and weekday'],
    [{ cron: '2031-01-01T00:00:00' }, 'is not a valid cron expression'],
    [{ cron: '0 0 30 2 *' }, 'never comes due'],
    [{ cron: '1,'.repeat(1000) }, 'option "cron"'],
    [{ timeZone: 'Berlin' }, '"Berlin" is not a known time zone'],
    [{ lastScheduleTime: '2030-03-02 02:30' }, 'option "lastScheduleTime": must be a Date'],
  ])('refuses wrong options for good (%#)', async (options, message) => {
    const refused = scheduleAt('2030-03-05T12:00Z', options);
    await expect(refused).rejects.toThrow(message);
    await expect(refused).rejects.toBeInstanceOf(TerminalError);
  });
});

test.each([
  ['2030-03-09T22:29Z', { isOpen: false, until: '2030-03-09T22:30Z' }],
  ['2030-03-09T22:30Z', { isOpen: true, until: '2030-03-10T01:30Z' }],
  ['2030-03-10T01:30Z', { isOpen: false, until: '2030-03-16T22:30Z' }],
])('a window across midnight at %s is %j', async (time, expected) => {
  const options = { cron: '30 23 * * SAT', duration: '3h', timeZone: 'Europe/Berlin' } as const;
  expect(await at(time, (context) => checkWindow(context, options))).toEqual(expected);
});
