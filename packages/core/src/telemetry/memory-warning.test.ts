import { expect, test } from '@jest/globals';
import type { Logger } from '../util/logger.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { watchMemory } from './memory-warning.ts';

const MIB = 2 ** 20;

function watching(limit: number | undefined) {
  const clock = new ManualClock();
  const memory = { limit, used: 90 * MIB, readings: 0 };
  const warnings: unknown[] = [];
  const warn = (message: unknown) => void warnings.push(message);
  const log: Logger = { debug() {}, info() {}, warn, error() {}, child: () => log };
  const rss = () => (memory.readings++, memory.used);
  const stop = watchMemory(log, { constrainedMemory: () => memory.limit, memoryUsage: { rss } }, clock);
  const use = (mib: number, time = 4000) => ((memory.used = mib * MIB), clock.advance(time));
  return { clock, memory, warnings, stop, use };
}

test('warns once near the limit, and again only after the memory has clearly fallen', async () => {
  const { clock, warnings, stop, use } = watching(256 * MIB);
  await use(204);
  expect(warnings).toEqual([]);
  for (const mib of [206, 250, 190, 210]) await use(mib);
  expect(warnings).toEqual([
    expect.stringMatching(/uses 206 MiB of its container's 256 MiB.*--memory 512Mi/),
  ]);
  for (const mib of [170, 210]) await use(mib);
  expect(warnings).toHaveLength(2);
  stop();
  expect(clock.pendingTimers).toBe(0);
});

test('checks a growing process four times a second, and a steady one every four seconds', async () => {
  const growing = watching(256 * MIB);
  for (const mib of [130, 170, 210]) await growing.use(mib, 250);
  expect(growing.warnings).toHaveLength(1);

  const { clock, memory } = watching(256 * MIB);
  await clock.advance('1m');
  memory.readings = 0;
  await clock.advance('1m');
  expect(memory.readings).toBe(15);
});

test('follows a limit that is changed in place', async () => {
  const { memory, warnings, use } = watching(512 * MIB);
  await use(220);
  memory.limit = 256 * MIB;
  await use(220);
  expect(warnings).toEqual([expect.stringContaining("container's 256 MiB")]);
});

test.each([0, undefined, 2 ** 64, 2 ** 63 - 4096])('takes %p for no limit, and sets no timer', (limit) => {
  expect(watching(limit).clock.pendingTimers).toBe(0);
});
