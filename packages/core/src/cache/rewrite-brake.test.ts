import { expect, test } from '@jest/globals';
import { WireObject } from '../client/wire-object.ts';
import { RewriteBrake } from './rewrite-brake.ts';

/** The pause after each of `runs` runs, `gap` apart, that all write a new value. `meanwhile` is another writer. */
function pauses(runs: number, gap: number, meanwhile: (object: any) => void = () => {}) {
  const brake = new RewriteBrake();
  let now = 0;
  let live: any = { metadata: { name: 'a' }, spec: {}, status: {} };
  return Array.from({ length: runs }, (_, run) => {
    const found = structuredClone(live);
    meanwhile(found);
    live = {
      ...found,
      metadata: { name: 'a', resourceVersion: `${run}` },
      spec: { ...found.spec, ours: run },
    };
    brake.beginRun(now);
    brake.note('a', {
      found: { read: () => found },
      written: WireObject.of(live),
      created: false,
      isPrimary: false,
    });
    const pause = brake.endRun(now);
    now += pause + gap;
    return pause;
  });
}

const fight = (object: any) => (object.spec.ours = 'theirs');
const firstSlowed = (all: number[]) => all.findIndex(Boolean);

test('a fight is slowed after 20 runs, down to one run in 10 seconds', () => {
  const all = pauses(40, 1000, fight);
  expect(firstSlowed(all)).toBe(20);
  expect(all[20]).toBeLessThanOrEqual(250);
  expect(all.at(-1)).toBeGreaterThanOrEqual(8000);
  expect(Math.max(...all)).toBeLessThanOrEqual(10_000);
});

test('occasional drift is never slowed', () => {
  expect(firstSlowed(pauses(100, 2500, fight))).toBe(-1);
});

test('edits to other fields of the object are no fight', () => {
  let edits = 0;
  expect(firstSlowed(pauses(150, 10, (object) => (object.spec.other = edits++)))).toBe(-1);
});

test('a steady stream of changes to an input is never slowed', () => {
  expect(firstSlowed(pauses(1000, 300))).toBe(-1);
});

test('a loop through other objects is slowed in the end, and stays so', () => {
  const all = pauses(300, 10);
  expect(firstSlowed(all)).toBe(173);
  expect(all.at(-1)).toBeGreaterThanOrEqual(8000);
});
