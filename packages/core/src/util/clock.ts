/** The source of time. Tests pass their own, so that nothing has to sleep. */
export interface Clock {
  /** Milliseconds since an arbitrary start. Never goes back, whatever happens to the system time. */
  now(): number;
  /** The calendar time, for timestamps that others read. */
  date(): Date;
  /** Calls `callback` once, after `delay` milliseconds. Returns a function that cancels it. */
  setTimer(delay: number, callback: () => void): () => void;
}

/** `setTimeout` fires at once when given more than this, which is about 25 days. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

/** Real time. */
export const systemClock: Clock = {
  now: () => performance.now(),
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
