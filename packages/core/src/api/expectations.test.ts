import { expect, test } from '@jest/globals';
import { ExpectationManager } from './expectations.ts';
import { INTERNALS } from './run-internals.ts';

function setUp() {
  const world = { time: 0, isDone: false, deadlines: [] as number[] };
  const context = {
    clock: { now: () => world.time },
    [INTERNALS]: { primaryState: {}, runAgainBy: (deadline) => world.deadlines.push(deadline) },
    getPrimaryResource: () => ({}),
  } as never;
  const expectation = (name) => ({ name, isFulfilled: () => world.isDone });
  return { world, context, expectation, manager: new ExpectationManager() };
}

test('one that has timed out stays, until it is fulfilled after all', () => {
  const { world, context, expectation, manager } = setUp();
  manager.setExpectation(context, expectation('pods'), '10s');
  world.time = 4000;
  expect(manager.checkExpectation(context)).toEqual({ name: 'pods', status: 'pending', remaining: 6000 });
  expect(manager.ongoingExpectationPresent(context)).toBe(true);
  world.time = 10_000;
  expect(manager.checkExpectation(context)).toEqual({ name: 'pods', status: 'timedOut', remaining: 0 });
  expect([manager.ongoingExpectationPresent(context), manager.isExpectationPresent(context)]).toEqual([
    false,
    true,
  ]);
  world.isDone = true;
  expect(manager.ongoingExpectationPresent(context)).toBe(false);
  expect(manager.checkExpectation(context)?.status).toBe('fulfilled');
  expect(manager.checkExpectation(context)).toBeUndefined();
});

test('a run that sets one, or finds it pending, is followed by a run at its timeout', () => {
  const { world, context, expectation, manager } = setUp();
  manager.setExpectation(context, expectation('pods'), '10s');
  expect(world.deadlines).toEqual([10_000]);
  for (const time of [4000, 10_000]) {
    world.time = time;
    manager.checkExpectation(context);
  }
  expect(world.deadlines).toEqual([10_000, 10_000]);
});

test('setting replaces, a name selects, and each manager has its own', () => {
  const { context, expectation, manager } = setUp();
  manager.setExpectation(context, expectation('old'), '10s');
  manager.setExpectation(context, expectation('new'), '20s');
  expect(manager.checkExpectation(context, 'old')).toBeUndefined();
  expect(manager.checkExpectation(context, 'new')?.remaining).toBe(20_000);
  expect(new ExpectationManager().isExpectationPresent(context)).toBe(false);
  manager.removeExpectation(context);
  expect(manager.isExpectationPresent(context)).toBe(false);
});

test('checkAndSetExpectation stores only what is not yet true', () => {
  const { world, context, expectation, manager } = setUp();
  world.isDone = true;
  expect(manager.checkAndSetExpectation(context, expectation('pods'), '1s')).toBe(false);
  expect(manager.isExpectationPresent(context)).toBe(false);
  world.isDone = false;
  expect(manager.checkAndSetExpectation(context, expectation('pods'), '1s')).toBe(true);
  expect(manager.isExpectationPresent(context)).toBe(true);
});
