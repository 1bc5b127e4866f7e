/** Exponentially growing waits, in milliseconds. */
export interface Backoff {
  readonly initialInterval: number;
  readonly intervalMultiplier: number;
  readonly maxInterval: number;
}

/** Jitter only shortens a wait, so that `maxInterval` is a true bound and waits at the bound still spread. */
const JITTER = 0.2;

/** The wait before attempt number `attempt`, counted from 1. */
export function backoffDelay(backoff: Backoff, attempt: number, random: () => number = Math.random): number {
  const grown = backoff.initialInterval * backoff.intervalMultiplier ** (attempt - 1);
  return jittered(Math.min(grown, backoff.maxInterval), random);
}

/** The wait, shortened at random by up to 20%, so that waits that begin together do not end together. */
export function jittered(delay: number, random: () => number = Math.random): number {
  return delay * (1 - JITTER * random());
}

/** For reopening a watch or a subscription. */
export const RECONNECT_BACKOFF: Backoff = {
  initialInterval: 250,
  intervalMultiplier: 2,
  maxInterval: 30_000,
};
