import type { Clock } from '@steersman/core';

/** A clock that stands still until it is advanced, so that the machine's load makes no timer fire. */
export class VirtualClock implements Clock {
  /**
   * Trials begin at different times and skip different amounts, so each would meet other cron times, and a frequent
   * schedule would never settle. With this, every schedule is due exactly once, and every time window is open.
   */
  readonly schedulesStopAt = Date.UTC(2100, 0, 1);
  readonly #timers = new Set<{ readonly due: number; readonly callback: () => void }>();
  readonly #start: number;
  #elapsed = 0;

  /** `start` is a calendar time in milliseconds. */
  constructor(start: number) {
    this.#start = start;
  }

  now(): number {
    return this.#elapsed;
  }

  date(): Date {
    return new Date(this.#start + this.#elapsed);
  }

  setTimer(delay: number, callback: () => void): () => void {
    const timer = { due: this.#elapsed + delay, callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Jumps ahead, as a suspended process does: each timer that has come due fires once. Tells whether any did. */
  advance(milliseconds: number): boolean {
    this.#elapsed += milliseconds;
    const fired = [...this.#timers].filter(({ due }) => due <= this.#elapsed).sort((a, b) => a.due - b.due);
    for (const timer of fired) if (this.#timers.delete(timer)) timer.callback();
    return fired.length > 0;
  }
}
