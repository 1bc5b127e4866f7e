/** The source of time. Tests pass their own, so that nothing has to sleep. */
export interface Clock {
  /**
   * Milliseconds for measuring how long something takes. They never go back, whatever happens to the system time.
   * For the time of day, use `date()`: a test's clock counts these from 0.
   */
  now(): number;
  /** The date and the time of day, for whatever is stored, or compared with a timestamp. */
  date(): Date;
  /** Calls `callback` once, after `delay` milliseconds. Returns a function that cancels it. */
  setTimer(delay: number, callback: () => void): () => void;
  /** @internal If present, each schedule and time window stands still at its last cron time before this one. */
  readonly schedulesStopAt?: number;
}

/** `setTimeout` fires at once when given more than this, which is about 25 days. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

const TIME_ORIGIN = performance.timeOrigin;

/** Real time. */
export const systemClock: Clock = {
  // It counts from 1970, so that code that takes it for `Date.now()` is off only by later steps of the system time.
  now: () => TIME_ORIGIN + performance.now(),
  date: () => new Date(),
  setTimer(delay, callback) {
    let timer: NodeJS.Timeout;
    const arm = (left: number): void => {
      timer =
        left > LONGEST_TIMEOUT
          ? setTimeout(arm, LONGEST_TIMEOUT, left - LONGEST_TIMEOUT)
          : setTimeout(callback, Math.max(0, Math.ceil(left)));
    };
    arm(delay);
    return () => clearTimeout(timer);
  },
};

/** Resolves after `delay` milliseconds, or as soon as `signal` aborts. Never rejects. */
export function sleep(clock: Clock, delay: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = clock.setTimer(delay, wake);
    signal?.addEventListener('abort', wake);
  });
}

/** Waits for `work`, but no longer than `limit` milliseconds. Tells whether it finished in time. */
export async function finishesWithin(clock: Clock, limit: number, work: Promise<unknown>): Promise<boolean> {
  let cancel = (): void => {};
  const expiry = new Promise<false>((resolve) => (cancel = clock.setTimer(limit, () => resolve(false))));
  try {
    return await Promise.race([work.then(() => true), expiry]);
  } finally {
    cancel();
  }
}

/** A time as Leases and Events take it: the server insists on six fractional digits. */
export function microTime(date: Date): string {
  return date.toISOString().replace('Z', '000Z');
}
