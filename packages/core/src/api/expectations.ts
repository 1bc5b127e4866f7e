import type { KubernetesObject } from '../resource/object.ts';
import { toMilliseconds, type Duration } from '../util/duration.ts';
import type { Context } from './context.ts';
import { internalsOf } from './run-internals.ts';

/** A change that a run has started, such as Pods becoming ready, and that later runs should wait for. */
export interface Expectation<P extends KubernetesObject> {
  readonly name: string;
  isFulfilled(primary: P, context: Context<P>): boolean;
}

/** Where a primary's expectation stands. */
export interface ExpectationResult {
  readonly name: string;
  readonly status: 'fulfilled' | 'pending' | 'timedOut';
  /** Milliseconds until it times out. The primary runs again then. */
  readonly remaining: number;
}

interface Stored<P extends KubernetesObject> {
  readonly expectation: Expectation<P>;
  readonly deadline: number;
}

/**
 * Holds one expectation for each primary, in memory. It is forgotten with the primary.
 *
 * @example
 * ```ts
 * import { ExpectationManager, type Context } from '@steersman/core';
 * import { Pod, type Service } from '@steersman/core/kinds';
 *
 * const expectations = new ExpectationManager<Service>();
 *
 * function awaitThreePods(context: Context<Service>) {
 *   const isFulfilled = (_: Service, later: Context<Service>) => later.getSecondaryResources(Pod).length === 3;
 *   expectations.setExpectation(context, { name: 'three Pods', isFulfilled }, '5m');
 * }
 * ```
 */
export class ExpectationManager<P extends KubernetesObject> {
  /** Sets the primary's expectation, in place of any earlier one. */
  setExpectation(context: Context<P>, expectation: Expectation<P>, timeout: Duration): void {
    const deadline = context.clock.now() + toMilliseconds(timeout, 'setExpectation');
    const run = internalsOf(context);
    (run.primaryState.expectations ??= new Map()).set(this, { expectation, deadline } satisfies Stored<P>);
    run.runAgainBy(deadline);
  }

  /** Sets the expectation unless it is fulfilled already, and tells whether it did. */
  checkAndSetExpectation(context: Context<P>, expectation: Expectation<P>, timeout: Duration): boolean {
    if (expectation.isFulfilled(context.getPrimaryResource(), context)) return false;
    this.setExpectation(context, expectation, timeout);
    return true;
  }

  /**
   * Checks the primary's expectation; with `name`, only one of that name. One that is fulfilled is removed,
   * however late. One that has timed out stays until it is replaced or removed.
   */
  checkExpectation(context: Context<P>, name?: string): ExpectationResult | undefined {
    const result = this.#evaluate(context, name);
    if (result?.status === 'fulfilled') this.removeExpectation(context);
    return result;
  }

  /** Whether the primary has an expectation, in any state. */
  isExpectationPresent(context: Context<P>): boolean {
    return this.#stored(context) !== undefined;
  }

  /** Whether the primary has an expectation that is neither fulfilled nor timed out. It removes nothing. */
  ongoingExpectationPresent(context: Context<P>, name?: string): boolean {
    return this.#evaluate(context, name)?.status === 'pending';
  }

  /** Forgets the primary's expectation. */
  removeExpectation(context: Context<P>): void {
    internalsOf(context).primaryState.expectations?.delete(this);
  }

  #stored(context: Context<P>): Stored<P> | undefined {
    return internalsOf(context).primaryState.expectations?.get(this) as Stored<P> | undefined;
  }

  #evaluate(context: Context<P>, name: string | undefined): ExpectationResult | undefined {
    const stored = this.#stored(context);
    if (!stored || (name !== undefined && name !== stored.expectation.name)) return undefined;
    const remaining = Math.max(0, stored.deadline - context.clock.now());
    const isFulfilled = stored.expectation.isFulfilled(context.getPrimaryResource(), context);
    const status = isFulfilled ? 'fulfilled' : remaining > 0 ? 'pending' : 'timedOut';
    if (status === 'pending') internalsOf(context).runAgainBy(stored.deadline);
    return { name: stored.expectation.name, status, remaining };
  }
}
