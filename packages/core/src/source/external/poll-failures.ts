import { backoffDelay } from '../../util/backoff.ts';
import { retryAfterOf } from '../../util/errors.ts';

/** The longest wait after a failed poll, unless the period is longer or the service asks for more. */
const MAX_BACKOFF = 300_000;

/** Polls that have failed one after another. */
export interface PollFailures {
  /** The error of the last one. */
  readonly error: Error;
  readonly count: number;
  /** The wait before the next poll, in milliseconds. */
  readonly delay: number;
  /** Whether this is more than a hiccup, so that the cached resources can no longer be taken for current. */
  readonly isLasting: boolean;
}

/** Adds a failed poll to the earlier ones. The wait starts at `period` and doubles. */
export function addFailure(earlier: PollFailures | undefined, error: Error, period: number): PollFailures {
  const count = (earlier?.count ?? 0) + 1;
  const backoff = { initialInterval: period, intervalMultiplier: 2, maxInterval: MAX_BACKOFF };
  const delay = Math.max(period, backoffDelay(backoff, count), retryAfterOf(error));
  return { error, count, delay, isLasting: count > 1 || delay > period };
}
