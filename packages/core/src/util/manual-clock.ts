import { setImmediate } from 'node:timers/promises';
import type { Clock } from './clock.ts';
import { toMilliseconds, type Duration } from './duration.ts';

/**
 * A clock that moves only when a test advances it.
 *
 * @example
 * ```ts
 * import { Operator } from '@steersman/core';
 * import { ManualClock } from '@steersman/testing';
 *
 * const clock = new ManualClock();
 * const operator = new Operator({ clock });
 * await clock.advance('5m');
 * ```
 */
export class ManualClock implements Clock {
  readonly #start: number;
  readonly #timers = new Set<{ at: number; callback: () => void }>();
  #now = 0;

  /** `start` is what `date()` gives at first. Default: the beginning of 2030, in UTC. */
  constructor(start: Date = new Date(Date.UTC(2030, 0, 1))) {
    this.#start = start.getTime?.();
    if (!Number.isFinite(this.#start))
      throw new TypeError("A ManualClock starts at a valid Date, such as new Date('2030-01-01').");
  }

  /** How many timers have neither fired nor been cancelled. */
  get pendingTimers(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#now;
  }

  date(): Date {
    return new Date(this.#start + this.#now);
  }

  setTimer(delay: number, callback: () => void): () => void {
    const timer = { at: this.#now + Math.max(0, delay), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Fires the timers that fall due, in order, and lets promises settle after each. It does not wait for I/O. */
  async advance(duration: Duration = 0): Promise<void> {
    const end = this.#now + toMilliseconds(duration, 'advance');
    for (;;) {
      await setImmediate();
      let next;
      for (const timer of this.#timers) if (timer.at <= end && (!next || timer.at < next.at)) next = timer;
      if (!next) break;
      this.#timers.delete(next);
      this.#now = Math.max(this.#now, next.at);
      next.callback();
    }
    // Another call may have gone further meanwhile, and a clock never goes back.
    this.#now = Math.max(this.#now, end);
  }
}
