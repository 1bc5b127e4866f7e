import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { Batcher } from './batcher.ts';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function batcherWith(inFlight: number, latency: number) {
  const batcher = new Batcher();
  for (let request = 0; request < 200 + inFlight; request++) batcher.noteSent();
  for (let request = 0; request < 200; request++) batcher.noteEnded(latency);
  const delivered: string[] = [];
  return { batcher, delivered, add: (name: string) => batcher.add(() => delivered.push(name)) };
}

test.each([
  ['few requests are in flight', 15, 100],
  ['the server is quick', 64, 2],
])('nothing waits while %s', (_, inFlight, latency) => {
  const { add, delivered } = batcherWith(inFlight, latency);
  add('a');
  expect(delivered).toEqual(['a']);
});

test.each([
  [40, 10],
  [5000, 25],
])('at a latency of %d ms a batch waits %d ms, and keeps its order as the load falls', (latency, wait) => {
  const { batcher, add, delivered } = batcherWith(16, latency);
  add('a');
  batcher.noteEnded(latency);
  add('b');
  jest.advanceTimersByTime(wait - 2);
  expect(delivered).toEqual([]);
  jest.advanceTimersByTime(2);
  add('c');
  expect(delivered).toEqual(['a', 'b', 'c']);
});
