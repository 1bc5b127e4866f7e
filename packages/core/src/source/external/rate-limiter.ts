import * as z from 'zod';
import { positiveDuration } from '../../api/option-schemas.ts';
import { sleep, type Clock } from '../../util/clock.ts';
import type { Duration } from '../../util/duration.ts';
import { parseOptions } from '../../util/parse-options.ts';

/** Options of a {@link RateLimiter}. */
export interface RateLimiterOptions {
  /** How many calls may begin in any stretch of time as long as `within`. They are spaced evenly. */
  maxCalls: number;
  /** 1 second by default. */
  within?: Duration;
}

const optionsSchema = z.strictObject({ maxCalls: z.int().min(1), within: positiveDuration.prefault('1s') });

/** A call fails rather than sit out a longer pause than this, so that it frees its worker and its primary can say why. */
const LONGEST_WAIT_IN_PLACE = 10_000;

/**
 * Calls are spaced evenly, since two bursts that the network shifts a little would land in one of the service's windows.
 * They may catch up by this many milliseconds, or else late timers would lower the rate.
 */
const CATCH_UP = 100;

/** The end of a pause that a service has asked for, as a time of the clock. */
export interface Pause {
  pausedUntil: number;
}

/** Waits for a short pause to end. For a long one it throws an error whose `retryAfter` is the time left. */
export async function waitOut(pause: Pause, clock: Clock, signal: AbortSignal): Promise<void> {
  for (let left; (left = pause.pausedUntil - clock.now()) > 0; signal.throwIfAborted()) {
    if (left > LONGEST_WAIT_IN_PLACE) throw pausedError(left);
    await sleep(clock, left, signal);
  }
}

function pausedError(retryAfter: number): Error {
  const message = 'The service has asked for a pause, so it is not called until the pause is over.';
  return Object.assign(new Error(message), { retryAfter });
}

/**
 * Limits the calls to one service. Give the same instance to every external dependent and polling source that calls it.
 * If the service asks one of them to wait, all of them wait.
 *
 * @example
 * ```ts
 * import { PerResourcePollingEventSource, RateLimiter } from '@steersman/core';
 *
 * declare function quotaOf(namespace: string): Promise<{ bytes: number }>;
 *
 * const rateLimiter = new RateLimiter({ maxCalls: 600, within: '1m' });
 * const quotas = new PerResourcePollingEventSource({
 *   rateLimiter,
 *   fetch: ({ metadata }) => quotaOf(metadata.name),
 * });
 * ```
 */
export class RateLimiter {
  readonly #limit: z.output<typeof optionsSchema>;
  /** The times of two clocks cannot be compared, and each operator in a test may have a clock of its own. */
  readonly #queues = new WeakMap<Clock, CallQueue>();

  constructor(options: RateLimiterOptions) {
    this.#limit = parseOptions(optionsSchema, options, 'RateLimiter');
  }

  /** @internal */
  queueOn(clock: Clock): CallQueue {
    const queue = this.#queues.get(clock) ?? new CallQueue(clock, this.#limit.maxCalls, this.#limit.within);
    this.#queues.set(clock, queue);
    return queue;
  }
}

/** Checks the option `rateLimiter`. */
export const rateLimiterSchema = z.instanceof(RateLimiter, { error: 'must be a RateLimiter' });

/**
 * @internal The calls that wait for their turn. The queue stays short, because polls and runs each have a limit on their
 * concurrency. A backlog of polls therefore holds no run up for long.
 */
class CallQueue {
  readonly #clock: Clock;
  readonly #maxCalls: number;
  readonly #within: number;
  /** When the last `maxCalls` calls began, as a ring in which `#oldest` is the next to be replaced. */
  readonly #starts: number[] = [];
  #oldest = 0;
  /** When the next call is due at an even pace. */
  #dueAt = -Infinity;
  #pausedUntil = -Infinity;
  readonly #waiting: ((error?: Error) => void)[] = [];
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, maxCalls: number, within: number) {
    this.#clock = clock;
    this.#maxCalls = maxCalls;
    this.#within = within;
  }

  /** Resolves when a call may begin. A follow-up, such as a next page, goes first, because its timeout is running. */
  turn(signal: AbortSignal, isFollowUp: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => {
        this.#waiting.splice(this.#waiting.indexOf(end), 1);
        end(signal.reason as Error);
        this.#admit();
      };
      const end = (error?: Error): void => {
        signal.removeEventListener('abort', leave);
        if (error) reject(error);
        else resolve();
      };
      signal.addEventListener('abort', leave);
      this.#waiting[isFollowUp ? 'unshift' : 'push'](end);
      this.#admit();
    });
  }

  /** Lets no call begin before that time. */
  pauseUntil(time: number): void {
    this.#pausedUntil = Math.max(this.#pausedUntil, time);
    this.#admit();
  }

  #admit(): void {
    this.#cancelTimer?.();
    const now = this.#clock.now();
    const pause = this.#pausedUntil - now;
    if (pause > LONGEST_WAIT_IN_PLACE) for (const end of this.#waiting.splice(0)) end(pausedError(pause));
    while (this.#waiting.length > 0) {
      const windowEnd = (this.#starts[this.#oldest] ?? -Infinity) + this.#within;
      const wait = Math.max(this.#pausedUntil, this.#dueAt, windowEnd) - now;
      if (wait > 0) {
        this.#cancelTimer = this.#clock.setTimer(wait, () => this.#admit());
        return;
      }
      this.#dueAt = Math.max(this.#dueAt, now - CATCH_UP) + this.#within / this.#maxCalls;
      this.#starts[this.#oldest] = now;
      this.#oldest = (this.#oldest + 1) % this.#maxCalls;
      this.#waiting.shift()?.();
    }
  }
}
