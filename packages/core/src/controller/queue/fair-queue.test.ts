import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { FairQueue, Priority } from './fair-queue.ts';

const item = (namespace: string, id = 0) => ({ namespace, id, node: undefined });
type Item = ReturnType<typeof item>;
const priority = fc.constantFrom(...Object.values(Priority));

test('each item comes out once, in order within its namespace and priority', () => {
  const step = fc.tuple(fc.constantFrom('push', 'push', 'delete', 'shift'), fc.nat(11), priority);
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
      const items = Array.from({ length: 12 }, (_, id) => item(`ns${id % 3}`, id));
      const queue = new FairQueue<Item>();
      const model = new Map<Item, Priority>();
      const shift = () => {
        const next = queue.shift();
        const first = [...model].find(
          ([other, level]) => !next || (other.namespace === next.namespace && level === model.get(next)),
        );
        expect(next).toBe(first?.[0]);
        model.delete(next!);
      };
      for (const [action, id, level] of steps) {
        const chosen = items[id]!;
        if (action === 'shift') shift();
        else if (action === 'delete') {
          queue.delete(chosen);
          model.delete(chosen);
        } else {
          queue.push(chosen, level);
          if (level < (model.get(chosen) ?? Infinity)) model.delete(chosen);
          if (!model.has(chosen)) model.set(chosen, level);
        }
        expect(queue.size).toBe(model.size);
      }
      while (model.size > 0) shift();
      expect(queue.shift()).toBeUndefined();
    }),
    { seed: 1 },
  );
});

test('a flood in other namespaces and priorities delays an item by a bounded number of turns', () => {
  fc.assert(
    fc.property(priority, fc.nat(20), fc.integer({ min: 1, max: 4 }), (level, headStart, namespaces) => {
      const queue = new FairQueue<Item>();
      for (let id = 0; id < 300; id++)
        for (const each of Object.values(Priority)) queue.push(item(`busy${id % namespaces}`), each);
      for (let turn = 0; turn < headStart; turn++) queue.shift();
      const quiet = item('quiet');
      queue.push(quiet, level);
      const turnsPerRound = { 0: 2, 1: 5, 2: 8 }[level];
      expect(Array.from({ length: turnsPerRound * (namespaces + 1) }, () => queue.shift())).toContain(quiet);
    }),
    { seed: 1 },
  );
});
