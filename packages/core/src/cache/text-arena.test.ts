import { createHash } from 'node:crypto';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { ManualClock } from '../util/manual-clock.ts';
import { StoredText, TextArena } from './text-arena.ts';
import { BLOCK_SIZE, RecentBlocks, type TextBlock } from './text-block.ts';

const noise = (seed: unknown, length: number): string =>
  createHash('shake256', { outputLength: length }).update(String(seed)).digest('base64').slice(0, length);

function setUp(recent = new RecentBlocks(new ManualClock(), 2 * BLOCK_SIZE)) {
  const arena = new TextArena(recent);
  const inUse = new Map<unknown, StoredText>();
  const put = (key: unknown, content: string): StoredText => {
    const next = new StoredText(Buffer.from(content), arena);
    arena.replace(inUse.get(key), next);
    inUse.set(key, next);
    return next;
  };
  const blocks = () => [...new Set([...inUse.values()].map(({ block }) => block as TextBlock))];
  const footprint = () => blocks().reduce((sum, block) => sum + block.footprint, 0);
  return { inUse, put, blocks, footprint };
}

test('every text stays as it was, also one that was replaced, however often it is moved, compressed and read', () => {
  const repetitive = fc
    .tuple(fc.string({ unit: 'grapheme' }), fc.nat(1200))
    .map(([part, times]) => part.repeat(times));
  const content = fc.oneof(
    { weight: 30, arbitrary: repetitive },
    { weight: 1, arbitrary: fc.nat(20_000).map((length) => noise(length, length)) },
    { weight: 2, arbitrary: fc.constantFrom(BLOCK_SIZE / 2, BLOCK_SIZE).map((size) => 'x'.repeat(size)) },
  );
  const step = fc.record({ store: fc.nat(1), key: fc.nat(20), content, read: fc.nat() });
  const property = fc.property(
    fc.array(step, { minLength: 300, maxLength: 400 }),
    fc.nat(3),
    (steps, room) => {
      const recent = new RecentBlocks(new ManualClock(), room * BLOCK_SIZE);
      const stores = [setUp(recent), setUp(recent)];
      const all: StoredText[] = [];
      const isWrong = (index: number): boolean => all[index].text !== steps[index].content;
      for (const { store, key, content, read } of steps) {
        all.push(stores[store].put(key, content));
        if (isWrong(read % all.length)) return false;
      }
      return !all.some((_, index) => isWrong(index));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 12 });
});

test('lasting texts among much churn keep no more than twice their own size in blocks', () => {
  const { inUse, put, blocks } = setUp();
  const text = 'x'.repeat(1000);
  for (let write = 0; write < 10_000; write++) put(write % 30 === 0 ? `lasting ${write}` : write % 200, text);
  expect(blocks().length).toBeLessThanOrEqual((2 * inUse.size * text.length) / BLOCK_SIZE + 2);
});

test('texts stay compressed through a read of each now and then, but not once they are read often', async () => {
  const clock = new ManualClock();
  const { inUse, put, footprint } = setUp(new RecentBlocks(clock, 2 * BLOCK_SIZE));
  for (let key = 0; key < 200; key++) put(key, `${key};`.padEnd(4000, 'text'));
  const readAll = () => {
    for (let turn = 0; turn < 200; turn++) expect(inUse.get((turn * 37) % 200)?.text).toHaveLength(4000);
  };
  for (let round = 0; round < 4; round++) {
    readAll();
    await clock.advance(60_000);
  }
  expect(footprint()).toBeLessThan(4 * BLOCK_SIZE);
  for (let round = 0; round < 4; round++) readAll();
  expect(footprint()).toBeGreaterThan(200 * 4000);
});

test('random data is left as it is, and compression resumes after it', () => {
  const { put, footprint } = setUp();
  for (let key = 0; key < 10; key++) put(key, noise(key, 20_000));
  expect(footprint()).toBe(10 * 20_000);
  for (let key = 10; key < 100; key++) put(key, 'x'.repeat(20_000));
  expect(footprint()).toBeLessThan(30 * 20_000);
});
