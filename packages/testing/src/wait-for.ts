// Jest's fake timers replace the globals, and leave these imports alone.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Duration } from '@steersman/core';
import { toMilliseconds } from './duration.ts';
import { show, showError } from './show.ts';

/** Options of {@link waitFor}. */
export interface WaitOptions {
  /** Default: 20 seconds. */
  timeout?: Duration;
  /** What is awaited, to follow "waiting for" in the failure message. */
  description?: string;
  /** Ends the wait early, with the signal's reason. */
  signal?: AbortSignal;
}

type Probe<T> = () => T | PromiseLike<T>;
// Two cases, so that `(pod) => pod.status?.ready`, which would pass while the field is missing, fits neither.
type Check<T> = ((value: NonNullable<T>) => {} | null) | ((value: NonNullable<T>) => void | Promise<void>);

const FIRST_PAUSE = 5;
const LONGEST_PAUSE = 100;

/** Polls `probe` until it gives a truthy value, and returns that. A probe that throws is tried again. */
export function waitFor<T>(probe: Probe<T>, options?: WaitOptions): Promise<NonNullable<T>>;
/**
 * Polls `probe` until its value passes `check`, and returns that value. The failure shows the last state.
 *
 * A check passes by returning something truthy, or `undefined` as a block of `expect` calls does. A check that
 * throws or returns another falsy value means "not yet". While the probe gives `null` or `undefined`, only a
 * truthy result passes, as from `(object) => object === undefined`.
 */
export function waitFor<T>(
  probe: Probe<T>,
  check: Check<T> | undefined,
  options?: WaitOptions,
): Promise<NonNullable<T>>;
export async function waitFor<T>(
  probe: Probe<T>,
  second?: Check<T> | WaitOptions,
  third?: WaitOptions,
): Promise<NonNullable<T>> {
  if (typeof probe !== 'function') {
    throw new TypeError('waitFor needs a function that it can call again: waitFor(() => client.get(…)).');
  }
  const check = typeof second === 'function' ? second : undefined;
  const options = (typeof second === 'object' ? second : third) ?? {};
  const timeout = toMilliseconds(options.timeout ?? '20s', 'timeout');
  // Made here, so that its stack points at the caller.
  const failure = new Error('waitFor');
  Error.captureStackTrace(failure, waitFor);
  const deadline = performance.now() + timeout;

  let last: { state?: unknown; error?: unknown } | undefined;
  let over = false;
  const attempt = async (): Promise<{ value: NonNullable<T> } | undefined> => {
    const seen: typeof last = {};
    try {
      const value = (await probe()) as NonNullable<T>;
      seen.state = value;
      const verdict: unknown = check ? await Promise.resolve(check(value)) : value;
      if (verdict || (verdict === undefined && value !== undefined && value !== null)) return { value };
    } catch (error) {
      seen.error = error;
    }
    last = seen;
    return undefined;
  };

  for (let pause = FIRST_PAUSE; !over; pause = Math.min(pause * 1.5, LONGEST_PAUSE)) {
    // The attempt is raced, so that a probe that hangs cannot outlast the timeout by much.
    const result = await within(
      Math.max(deadline - performance.now(), LONGEST_PAUSE),
      options.signal,
      attempt,
    );
    if (result) return result.value;
    over = performance.now() >= deadline;
    if (!over) await within(pause, options.signal);
  }

  const what =
    options.description ??
    String(check ?? probe)
      .replace(/\s+/g, ' ')
      .slice(0, 200);
  const lines = [`Timed out after ${timeout} ms waiting for ${what}.`];
  if (!last) lines.push('The probe never returned.');
  if (last && 'error' in last) lines.push(`Last error: ${showError(last.error, last.state)}`);
  if (last && 'state' in last) lines.push(`Last state: ${show(last.state)}`);
  if (check && last && !('error' in last) && last.state === undefined) {
    lines.push('To wait until something is gone, let the check return true: (value) => value === undefined.');
  }
  const message = lines.join('\n');
  failure.stack = failure.stack?.replace('waitFor', () => message) ?? message;
  failure.message = message;
  throw failure;
}

/** The result of `work`, or `undefined` once the time is up. */
function within<R>(time: number, signal?: AbortSignal, work?: () => Promise<R>): Promise<R | undefined> {
  signal?.throwIfAborted();
  return new Promise((resolve, reject) => {
    const settle = (action: () => void) => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', onAbort);
      action();
    };
    const onAbort = () => settle(() => reject(signal?.reason));
    const timer = setTimeout(settle, Math.min(time, 2 ** 31 - 1), () => resolve(undefined));
    signal?.addEventListener('abort', onAbort);
    void work?.().then((result) => settle(() => resolve(result)));
  });
}
