import { expect, test } from '@jest/globals';
import type { Entry } from './journal.ts';
import { overlapsIn, runsOf } from './overlaps.ts';

const tenant = 'tenant-1';
const start = (at: number, run = 1): Entry => ({ type: 'runStarted', tenant, run, at });
const end = (at: number, run = 1): Entry => ({ type: 'runEnded', tenant, run, at });
const abort = (at: number): Entry => ({ type: 'aborted', tenant, at });
const write = (at: number): Entry => ({ type: 'wrote', tenant, at });

test.each<[string, Entry[], number | undefined, boolean]>([
  ['has ended', [start(0), end(9)], undefined, false],
  ['ends later', [start(0), end(11)], undefined, true],
  ['never ends', [start(0)], undefined, true],
  ['was killed', [start(0)], 9, false],
  ['is killed later', [start(0)], 11, true],
  ['was aborted and only lingers', [start(0), write(1), abort(9), end(20)], undefined, false],
  ['is aborted later', [start(0), abort(11), end(20)], undefined, true],
  ['was aborted and still writes', [start(0), abort(9), write(11), end(20)], undefined, true],
  ['has ended and still writes', [start(0), end(9), write(11)], undefined, true],
])('a run beside one in another process that %s', (_, entries, endedAt, isOverlap) => {
  const successor = runsOf({ name: 'b', entries: [start(10), end(15)], endedAt: undefined });
  expect(overlapsIn([...successor, ...runsOf({ name: 'a', entries, endedAt })])).toHaveLength(
    Number(isOverlap),
  );
});

test('an abort is no excuse within one process', () => {
  const entries = [start(0), abort(1), start(2, 2), end(3, 2), end(5)];
  expect(overlapsIn(runsOf({ name: 'a', entries, endedAt: undefined }))).toEqual([
    'tenant-1: a run in a started 3 ms before one in a was over',
  ]);
});
