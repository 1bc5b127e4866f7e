import type { Operator } from './operator.ts';

/** Resolves once the operator is idle and has sent the Events that its runs recorded. */
export async function quiesce(operator: Operator): Promise<void> {
  await operator.idle();
  await operator.replica.fleet.flushEvents();
}
