import { backoffDelay } from '../../util/backoff.ts';
import { jsonCopy, jsonEqual } from '../../util/json.ts';

const MAX_BACKOFF = 1_800_000;

interface Failure {
  readonly desired: unknown;
  readonly message: string;
  readonly count: number;
  readonly retryAt: number;
}

/**
 * Spaces out one primary's attempts to create a resource that the service accepts and then does not deliver. The backoff
 * of runs cannot do that, because each run that begins an operation succeeds, and so resets it.
 */
export class FailedCreations {
  readonly #period: number;
  readonly #byId = new Map<string, Failure>();

  constructor(period: number) {
    this.#period = period;
  }

  add(id: string, desired: unknown, message: string, now: number): void {
    const count = (this.#of(id, desired)?.count ?? 0) + 1;
    const backoff = { initialInterval: 6 * this.#period, intervalMultiplier: 2, maxInterval: MAX_BACKOFF };
    this.#byId.set(id, {
      desired: jsonCopy(desired),
      message,
      count,
      retryAt: now + backoffDelay(backoff, count),
    });
  }

  /** The failure that forbids another attempt for now. A corrected spec is tried at once. */
  blocking(id: string, desired: unknown, now: number): Failure | undefined {
    const failure = this.#of(id, desired);
    return failure && failure.retryAt > now ? failure : undefined;
  }

  clear(id: string): void {
    this.#byId.delete(id);
  }

  #of(id: string, desired: unknown): Failure | undefined {
    const failure = this.#byId.get(id);
    return failure && jsonEqual(failure.desired, jsonCopy(desired)) ? failure : undefined;
  }
}
