import { afterEach, expect, jest, test } from '@jest/globals';
import { backoffDelay } from './backoff.ts';
import { finishesWithin, sleep, systemClock } from './clock.ts';
import { parseDuration, toMilliseconds } from './duration.ts';
import { ManualClock } from './manual-clock.ts';

afterEach(() => void jest.useRealTimers());

test.each([
  [250, 250],
  ['0', 0],
  ['500ms', 500],
  ['1.5s', 1500],
  ['1h30m', 5_400_000],
  ['40d', 3_456_000_000],
])('%p is %d ms', (text, milliseconds) => {
  expect(parseDuration(text)).toBe(milliseconds);
});

test.each(['', '5', '5 s', '5S', '-5s', '1,5s', 's', '5min', Number.NaN, null])(
  '%p is no duration',
  (text) => {
    expect(parseDuration(text)).toBeUndefined();
  },
);

test('a negative duration is refused, with its place', () => {
  expect(() => toMilliseconds(-1, 'rescheduleAfter')).toThrow('rescheduleAfter: "-1" is not a duration');
});

test('jitter shortens a wait by up to a fifth, also at the bound', () => {
  const backoff = { initialInterval: 100, intervalMultiplier: 2, maxInterval: 1000 };
  const extremes = (attempt: number) => [0, 1].map((random) => backoffDelay(backoff, attempt, () => random));
  expect([1, 3, 5000].flatMap(extremes)).toEqual([100, 80, 400, 320, 1000, 800]);
});

test('a timer beyond the range of setTimeout fires on time, and can be cancelled on the way', () => {
  jest.useFakeTimers();
  const fortyDays = 3_456_000_000;
  const fired: string[] = [];
  systemClock.setTimer(fortyDays, () => fired.push('kept'));
  const cancel = systemClock.setTimer(fortyDays, () => fired.push('cancelled'));
  jest.advanceTimersByTime(fortyDays - 1);
  cancel();
  expect(fired).toEqual([]);
  jest.advanceTimersByTime(1);
  expect(fired).toEqual(['kept']);
});

test('waits that end early leave no timer', async () => {
  const clock = new ManualClock();
  const stop = new AbortController();
  const asleep = sleep(clock, 1000, stop.signal);
  const late = finishesWithin(clock, 10, asleep);
  await clock.advance(10);
  expect(await late).toBe(false);
  stop.abort();
  expect(await finishesWithin(clock, 10, asleep)).toBe(true);
  expect(clock.pendingTimers).toBe(0);
});
