import { clearTimeout, setTimeout } from 'node:timers';
import { isApiError, type KubernetesClient, type KubernetesObject, type ResourceType } from '@steersman/core';
import { follow } from '../cluster/follow.ts';

/** Brings one object to the state that it should have. It may return the milliseconds until it is due again. */
type Sync<T> = (object: T) => Promise<number | undefined>;

interface Entry<T> {
  object: T;
  isDue: boolean;
  running?: Promise<void> | undefined;
  timer?: NodeJS.Timeout;
}

const RETRY_PAUSE = 200;

/**
 * The control loop of a simulated component. It syncs each object of a kind when that changes, different objects
 * side by side and each one in turn, and it repeats a sync that has failed.
 */
export class SyncLoop<T extends KubernetesObject> {
  readonly #client: KubernetesClient;
  readonly #type: ResourceType<T>;
  readonly #sync: Sync<T>;
  readonly #entries = new Map<string | undefined, Entry<T>>();
  #defect: unknown;

  constructor(client: KubernetesClient, type: ResourceType<T>, sync: Sync<T>) {
    this.#client = client;
    this.#type = type;
    this.#sync = sync;
  }

  /** Runs until `signal` aborts. It then rejects if a sync failed in a way that no repetition mends. */
  async run(signal: AbortSignal, onDeleted?: (object: T) => void): Promise<void> {
    const onChanged = (object: T) => {
      const entry = this.#entries.get(object.metadata.uid) ?? { object, isDue: false };
      this.#entries.set(object.metadata.uid, Object.assign(entry, { object }));
      this.#schedule(entry);
    };
    await follow(this.#client, this.#type, { allNamespaces: true, signal }, onChanged, (object) => {
      this.#forget(object);
      onDeleted?.(object);
    });
    const entries = [...this.#entries.values()];
    for (const { object } of entries) this.#forget(object);
    for (const { running } of entries) await running;
    if (this.#defect) throw this.#defect;
  }

  /** Syncs every object again, because what they should look like has changed. */
  resync(): void {
    for (const entry of this.#entries.values()) this.#schedule(entry);
  }

  #forget({ metadata }: T): void {
    clearTimeout(this.#entries.get(metadata.uid)?.timer);
    this.#entries.delete(metadata.uid);
  }

  #schedule(entry: Entry<T>): void {
    entry.isDue = true;
    entry.running ??= this.#work(entry);
  }

  async #work(entry: Entry<T>): Promise<void> {
    const isKnown = () => this.#entries.get(entry.object.metadata.uid) === entry;
    // Rules that a test adds in one go take effect together.
    await Promise.resolve();
    while (entry.isDue && isKnown()) {
      entry.isDue = false;
      clearTimeout(entry.timer);
      const delay = await this.#sync(entry.object).catch((error: unknown) => this.#afterFailure(error));
      if (delay !== undefined && isKnown()) entry.timer = setTimeout(() => this.#schedule(entry), delay);
    }
    entry.running = undefined;
  }

  #afterFailure(error: unknown): number | undefined {
    if (isApiError(error, 404)) return undefined;
    // A 422 with no cause is a patch that another writer has outdated.
    const isInvalid = isApiError(error, 422) && error.causes.length > 0;
    if (!isInvalid && !(error instanceof FilterError)) return RETRY_PAUSE;
    this.#defect ??= error;
    return undefined;
  }
}

/** A function that a test gave as a filter has thrown. */
export class FilterError extends Error {}
