import type { EventSourceHost } from '../../api/event-source.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { toError } from '../../util/errors.ts';

type Host = Pick<EventSourceHost, 'clock' | 'log' | 'signal'> & { readonly runtime: { guard(): void } };

/**
 * The keys of objects whose finalizer may have to go. They are handled in batches, one at a time, and tried again with
 * backoff. A standby replica keeps its keys in the same way, and so has them when it becomes the leader.
 */
export class ReleaseQueue {
  readonly #host: Host;
  readonly #release: (keys: readonly string[]) => Promise<readonly string[]>;
  readonly #keys = new Set<string>();
  #hasNewKeys = false;
  #isWorking = false;
  #attempts = 0;
  #cancelRetry: (() => void) | undefined;

  /** `release` returns the keys that it has to be given again. If it throws, that is all of them. */
  constructor(host: Host, release: (keys: readonly string[]) => Promise<readonly string[]>) {
    this.#host = host;
    this.#release = release;
    host.signal.addEventListener('abort', () => this.#cancelRetry?.());
  }

  add(key: string): void {
    this.#keys.add(key);
    this.#hasNewKeys = true;
    void this.#work();
  }

  async #work(): Promise<void> {
    if (this.#isWorking) return;
    this.#isWorking = true;
    this.#cancelRetry?.();
    const { clock, signal } = this.#host;
    // Keys that are added in one go, as when a shard moves, share a batch.
    await Promise.resolve();
    do {
      this.#hasNewKeys = false;
      const keys = [...this.#keys];
      this.#keys.clear();
      const left = await this.#release(keys).catch((error: unknown) => {
        if (this.#mayWrite())
          this.#host.log.warn(
            { err: toError(error) },
            'An object that is no longer in use keeps its finalizer for now',
          );
        return keys;
      });
      for (const key of left) this.#keys.add(key);
    } while (this.#hasNewKeys && !signal.aborted);
    this.#isWorking = false;
    if (this.#keys.size === 0) this.#attempts = 0;
    else if (!signal.aborted)
      this.#cancelRetry = clock.setTimer(
        backoffDelay(RECONNECT_BACKOFF, ++this.#attempts),
        () => void this.#work(),
      );
  }

  #mayWrite(): boolean {
    try {
      this.#host.runtime.guard();
      return !this.#host.signal.aborted;
    } catch {
      return false;
    }
  }
}
