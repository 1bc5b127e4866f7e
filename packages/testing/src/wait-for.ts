// Jest's fake timers replace the globals, and leave these imports alone.
import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import type { Duration } from '@steersman/core';
import { toMilliseconds } from '@steersman/core/tooling';
import { show, showError } from './show.ts';

/** Options of `waitFor` and {@link eventually}. */
export interface WaitOptions {
  /** Default: 20 seconds. */
  timeout?: Duration;
  /** What is awaited, to follow "waiting for" in the failure message. */
  description?: string;
  /** Ends the wait early, with the signal's reason. */
  signal?: AbortSignal;
}

/** Reads the state that a test waits for. */
export type Probe<T> = () => T | PromiseLike<T>;

/**
 * Returns a truthy value once the state is the awaited one. Its result is not typed as `unknown`, so that a check that
 * only calls `expect`, and so can never pass, does not compile.
 */
export type Check<T> = (value: NonNullable<T>) => {} | null | undefined;

/** What the latest attempt gave. */
interface Attempt {
  state?: unknown;
  verdict?: unknown;
  error?: unknown;
}

const FIRST_PAUSE = 5;
const LONGEST_PAUSE = 100;

/**
 * Polls `probe` until it gives a truthy value, and returns that. A probe that throws is tried again.
 *
 * @example
 * ```ts
 * import { Secret } from '@steersman/core/kinds';
 * import { TestCluster, waitFor } from '@steersman/testing';
 *
 * declare const cluster: TestCluster;
 *
 * const secret = await waitFor(() => cluster.client.get(Secret, 'password'), { timeout: '5s' });
 * ```
 */
export function waitFor<T>(probe: Probe<T>, options?: WaitOptions): Promise<NonNullable<T>>;
/**
 * Polls `probe` until its value passes `check`, and returns that value. The failure shows the last state.
 *
 * Only a truthy result passes. A probe or a check that throws means "not yet", so a check may read the fields
 * of an object that does not exist yet. For `expect` calls use {@link eventually}.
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
  const check = typeof second === 'function' ? second : undefined;
  const options = (typeof second === 'object' ? second : third) ?? {};
  const judge = (value: T) => (check ? check(value as NonNullable<T>) : value);
  return (await poll(waitFor, probe, judge, check ?? probe, options)) as NonNullable<T>;
}

/** Repeats `assertion` until it does not throw, and returns its result. The failure shows the last error. */
export function eventually<T>(assertion: Probe<T>, options: WaitOptions = {}): Promise<T> {
  return poll(eventually, assertion, () => true, assertion, options);
}

async function poll<T>(
  caller: typeof waitFor | typeof eventually,
  probe: Probe<T>,
  judge: (value: T) => unknown,
  subject: unknown,
  options: WaitOptions,
): Promise<T> {
  const { name } = caller;
  if (typeof probe !== 'function') {
    throw new TypeError(`${name} needs a function that it can call again: ${name}(() => …).`);
  }
  const timeout = toMilliseconds(options.timeout ?? '20s', 'timeout');
  // Made here, so that its stack points at the caller.
  const failure = new Error(name);
  Error.captureStackTrace(failure, caller);
  const deadline = performance.now() + timeout;

  const attempt = async (): Promise<Attempt> => {
    const seen: Attempt = {};
    try {
      const value = await probe();
      seen.state = value;
      seen.verdict = await judge(value);
    } catch (error) {
      seen.error = error;
    }
    return seen;
  };

  let last: Attempt | undefined;
  for (let pause = FIRST_PAUSE; ; pause = Math.min(pause * 1.5, LONGEST_PAUSE)) {
    // The attempt is raced, so that a probe that hangs cannot outlast the timeout by much.
    const allowed = Math.max(deadline - performance.now(), LONGEST_PAUSE);
    last = (await within(allowed, options.signal, attempt)) ?? last;
    if (last?.verdict) return last.state as T;
    if (performance.now() >= deadline) break;
    await within(pause, options.signal);
  }

  const what = options.description ?? String(subject).replace(/\s+/g, ' ').slice(0, 200);
  const message = [`Timed out after ${timeout} ms waiting for ${what}.`, ...describe(last)].join('\n');
  failure.stack = failure.stack?.replace(name, () => message) ?? message;
  failure.message = message;
  throw failure;
}

function describe(last: Attempt | undefined): string[] {
  if (!last) return ['The probe never returned.'];
  const lines: string[] = [];
  if ('error' in last) lines.push(`Last error: ${showError(last.error, last.state)}`);
  if ('state' in last) lines.push(`Last state: ${show(last.state)}`);
  if ('verdict' in last && last.verdict === undefined) {
    lines.push(
      'The result was undefined, and only a truthy one passes. For expect calls use eventually(() => { … }).',
    );
  }
  return lines;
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
