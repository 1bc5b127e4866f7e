import { expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { StoredText, TextArena } from './text-arena.ts';

test('every text stays as it was, also one that was replaced, however often the others are moved', () => {
  const text = fc
    .tuple(fc.string({ unit: 'grapheme' }), fc.nat(300))
    .map(([part, times]) => part.repeat(times));
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.nat(20), text), { minLength: 600, maxLength: 700 }), (writes) => {
      const arena = new TextArena();
      const inUse = new Map<number, StoredText>();
      const all = writes.map(([key, content]) => {
        const [old, next] = [inUse.get(key), new StoredText(Buffer.from(content), arena)];
        arena.replace(old, next, inUse.set(key, next));
        return next;
      });
      expect(all.filter((stored, index) => stored.text !== writes[index][1])).toEqual([]);
    }),
    { seed: 1, numRuns: 5 },
  );
});

test('old texts among much churn are moved together, at a cost below that of the churn', () => {
  const moves = jest.spyOn(StoredText.prototype, 'moveTo');
  const arena = new TextArena();
  const inUse = new Map<string, StoredText>();
  const put = (key: string) => {
    const [old, next] = [inUse.get(key), new StoredText(Buffer.alloc(1000), arena)];
    arena.replace(old, next, inUse.set(key, next));
  };
  for (let write = 0; write < 20_000; write++) put(write % 30 === 0 ? `lasting ${write}` : 'changing');
  expect(new Set(moves.mock.contexts)).toContain(inUse.get('lasting 0'));
  expect(moves.mock.calls.length).toBeLessThan(20_000);
  moves.mockRestore();
});
