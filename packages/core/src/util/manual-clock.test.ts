import { expect, test } from '@jest/globals';
import { sleep } from './clock.ts';
import { ManualClock } from './manual-clock.ts';

test('fires timers in order at their own time, those that are set meanwhile too', async () => {
  const clock = new ManualClock(new Date('2024-02-29T23:59:00Z'));
  const fired: string[] = [];
  const note = (name: string) => () => fired.push(`${name} at ${clock.now()}`);
  clock.setTimer(60_000, note('last'));
  clock.setTimer(60_001, note('too late'));
  clock.setTimer(5, note('cancelled'))();
  void sleep(clock, 10).then(() => clock.setTimer(10, note('chained')));
  await clock.advance('1m');
  expect(fired).toEqual(['chained at 20', 'last at 60000']);
  expect([clock.date().toISOString(), clock.pendingTimers]).toEqual(['2024-03-01T00:00:00.000Z', 1]);
});

test('never goes back', async () => {
  const clock = new ManualClock();
  await Promise.all([clock.advance(100), clock.advance(10)]);
  expect(clock.now()).toBe(100);
  await expect(clock.advance(-1)).rejects.toThrow('not a duration');
  expect(() => new ManualClock('2030' as never)).toThrow('valid Date');
});
