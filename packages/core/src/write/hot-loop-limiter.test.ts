import { expect, test } from '@jest/globals';
import { WireObject } from '../client/wire/wire-object.ts';
import { HotLoopLimiter, type Cause } from './hot-loop-limiter.ts';

interface Scenario {
  /** Another writer, at work before each run. */
  meanwhile?: (object: any, limiter: HotLoopLimiter) => void;
  cause?: Cause;
  /** Whether events keep coming every `gap` while the runs are held. If not, each run provokes just one. */
  isBusy?: boolean;
}

/** Plays `runs` runs, `gap` apart, that all write a new spec. Gives the pause after each, and the runs that warned. */
function play(runs: number, gap: number, { meanwhile, cause = secondary('a'), isBusy }: Scenario = {}) {
  const limiter = new HotLoopLimiter();
  const reports: number[] = [];
  let now = 0;
  let live: any = { metadata: { name: 'a' }, spec: {}, status: {} };
  const pauses = Array.from({ length: runs }, (_, run) => {
    const cached = structuredClone(live);
    meanwhile?.(cached, limiter);
    live = {
      ...cached,
      metadata: { name: 'a', resourceVersion: `${run}`, generation: run },
      spec: { ...cached.spec, ours: run },
    };
    limiter.beginRun(now, [cause]);
    const rewrite = {
      cached: { read: () => cached },
      written: WireObject.of(live),
      created: false,
      isPrimary: false,
    };
    if (limiter.note('a', rewrite)) reports.push(run);
    limiter.endRun(now);
    const pause = Math.max(0, limiter.holdsUntil([cause]) - now);
    const next = now + Math.max(pause, gap);
    limiter.noteTrigger(cause, isBusy ? next : now + gap);
    now = next;
    return pause;
  });
  return { pauses, reports, limiter, firstSlowed: pauses.findIndex(Boolean) };
}

const secondary = (object: string) => ({ reason: 'secondary', object });
const fight = (object: any) => (object.spec.ours = 'theirs');
const observe = (object: any) => (object.status.seen = object.spec.ours);

test('a fight is slowed after 20 runs, down to one run in 10 seconds', () => {
  const { pauses, firstSlowed, reports } = play(40, 1000, { meanwhile: fight, isBusy: true });
  expect([firstSlowed, reports]).toEqual([20, [20]]);
  expect(pauses[20]).toBeLessThanOrEqual(250);
  expect(pauses.at(-1)).toBeGreaterThanOrEqual(8000);
  expect(Math.max(...pauses)).toBeLessThanOrEqual(10_001);
});

test('occasional drift is never slowed', () => {
  expect(play(100, 2500, { meanwhile: fight }).firstSlowed).toBe(-1);
});

test('edits to other fields of the object are no fight', () => {
  let edits = 0;
  expect(play(150, 10, { meanwhile: (object) => (object.spec.other = edits++) }).firstSlowed).toBe(-1);
});

test('a steady stream of changes to an input is never slowed', () => {
  expect(play(1000, 300).firstSlowed).toBe(-1);
});

test('an input that changes all the time costs a rare short pause, and no warning', () => {
  const { pauses, reports } = play(1000, 45, { cause: secondary('input'), isBusy: true });
  expect(pauses.filter(Boolean)).toEqual(Array(5).fill(500));
  expect(reports).toEqual([]);
});

test('a loop through other objects is slowed in the end, reported once, and stays slow', () => {
  const { pauses, firstSlowed, reports } = play(300, 10, { cause: secondary('input') });
  expect([firstSlowed, reports]).toEqual([173, [175]]);
  expect(pauses.at(-1)).toBeGreaterThanOrEqual(8000);
});

test("answering an object's own status is a loop, but following an input while that status moves is not", () => {
  expect(play(100, 1000, { meanwhile: observe }).reports).toEqual([20]);
  expect(play(100, 1000, { meanwhile: observe, cause: secondary('input') }).firstSlowed).toBe(-1);
});

test("the write of a rescheduled run is not taken for a rival's", () => {
  const meanwhile = (object: any, limiter: HotLoopLimiter) => {
    object.spec.ours = 'from a timer';
    limiter.noteUncounted('a', WireObject.of(object));
  };
  expect(play(100, 1000, { meanwhile }).firstSlowed).toBe(-1);
});

test.each([
  ['secondary', ['secondary', 'retry']],
  ['updated', ['secondary', 'retry', 'updated']],
  ['specChanged', ['secondary', 'retry', 'specChanged']],
])('a loop that runs on "%s" holds no other kind of edit', (reason, held) => {
  const { limiter } = play(30, 10, { meanwhile: fight, cause: { reason } });
  const reasons = ['secondary', 'retry', 'updated', 'specChanged', 'deleted'];
  expect(reasons.filter((each) => limiter.holdsUntil([{ reason: each }]) > 0)).toEqual(held);
});
