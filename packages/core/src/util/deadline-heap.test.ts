import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DeadlineHeap } from './deadline-heap.ts';
import { ManualClock } from './manual-clock.ts';

test('each item falls due once, at its latest deadline, on a single timer', async () => {
  const step = fc.tuple(fc.constantFrom('set', 'set', 'set', 'delete', 'advance'), fc.nat(24), fc.nat(200));
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 120, size: 'max' }), async (steps) => {
      const clock = new ManualClock();
      const items = Array.from({ length: 25 }, () => ({ deadline: 0, heapIndex: -1 }));
      const model = new Map<object, number>();
      const heap = new DeadlineHeap(clock, (item) => {
        expect(clock.now()).toBe(model.get(item));
        model.delete(item);
      });
      for (const [action, id, time] of steps) {
        const item = items[id]!;
        if (action === 'advance') await clock.advance(time >> 2);
        else if (action === 'set') {
          heap.set(item, clock.now() + time);
          model.set(item, clock.now() + time);
        } else {
          heap.delete(item);
          model.delete(item);
        }
        expect([heap.size, clock.pendingTimers]).toEqual([model.size, Math.min(model.size, 1)]);
      }
      await clock.advance(200);
      expect([model.size, clock.pendingTimers]).toEqual([0, 0]);
    }),
    { seed: 1, numRuns: 60 },
  );
});
