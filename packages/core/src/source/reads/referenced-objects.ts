import type { EventSourceHost, RunHooks } from '../../api/event-source.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { OnDemandCache } from '../../cache/on-demand-cache.ts';
import { ConfigurationError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { ReadSets } from './read-sets.ts';

/**
 * A run has read a reference whose object is still being fetched. That happens only if the mapper's answer, or the
 * object, is newer than the run. The run is repeated once the object is there, and does not count as failed.
 */
export class NotFetchedError extends Error {
  override readonly name = 'NotFetchedError';
  readonly fetched: Promise<unknown> | undefined;

  constructor(message: string, fetched: Promise<unknown> | undefined) {
    super(message);
    this.fetched = fetched;
  }

  /** Finds a `NotFetchedError` in a failure, also among the errors of a workflow. */
  static in(error: unknown): NotFetchedError | undefined {
    if (error instanceof NotFetchedError) return error;
    const parts: unknown[] = error instanceof AggregateError ? error.errors : [];
    return parts.map((part) => NotFetchedError.in(part)).find(Boolean);
  }
}

/** The keys that the mapper has given for a primary. */
interface Mapped {
  readonly keys: readonly string[];
  /** The primary's version. Absent if the mapper has read a cache, and so may answer differently at any time. */
  readonly version: string | undefined;
  readonly epoch: number;
}

/**
 * Decides what a source that only follows references holds: what each cached primary refers to, and what its runs have
 * read or written. The two differ when a primary changes or goes during a run, or a run changes its own copy.
 */
export class ReferencedObjects<
  T extends KubernetesObject,
  P extends KubernetesObject,
> implements RunHooks<P> {
  readonly host: EventSourceHost<P>;
  readonly #cache: OnDemandCache<T>;
  readonly #mapper: (primary: CacheEntry<P>) => readonly { readonly key: string }[];
  readonly #mapped = new Map<string, Mapped>();
  readonly #read = new ReadSets<string>((_, key) => this.#cache.release(key));
  /** By primary, the other keys that its current run has written. */
  readonly #written = new Map<string, string[]>();
  /** The primaries whose run has met a {@link NotFetchedError}, which the reconciler may have caught. */
  readonly #missed = new Set<string>();

  /** `mapper` must not throw. */
  constructor(
    cache: OnDemandCache<T>,
    host: EventSourceHost<P>,
    mapper: (primary: CacheEntry<P>) => readonly { readonly key: string }[],
  ) {
    this.#cache = cache;
    this.host = host;
    this.#mapper = mapper;
  }

  /** Follows the primaries and their runs until the source is stopped. */
  start(): void {
    const { runtime, signal } = this.host;
    this.host.onPrimaryChange(({ key }) => {
      // After a removal, the cache has nothing, or a successor.
      const primary = runtime.primaries.get(key);
      this.#setMapped(key, primary && this.#map(primary));
    });
    runtime.runHooks.add(this);
    signal.addEventListener('abort', () => runtime.runHooks.delete(this));
  }

  beforeRun(primary: CacheEntry<P>, isRepeat: boolean): Promise<unknown> | undefined {
    const mapped = this.#map(primary);
    for (const key of mapped.keys) this.#holdForRuns(primary.key, key);
    if (this.#mapped.has(primary.key)) this.#setMapped(primary.key, mapped);
    this.#missed.delete(primary.key);
    // An object that changes all the time is always behind, so a run waits only once for one that it could read.
    const keys = this.#read.of(primary.key);
    return this.#cache.whenFetched(isRepeat ? keys.filter((key) => this.#cache.lacks(key)) : keys);
  }

  afterRun(primaryKey: string, hasSucceeded: boolean): void {
    const { runtime, sourceName } = this.host;
    const hasMissed = this.#missed.delete(primaryKey);
    this.#read.endRun(primaryKey, hasSucceeded && !hasMissed);
    for (const key of this.#written.get(primaryKey) ?? []) this.#cache.release(key);
    this.#written.delete(primaryKey);
    if (hasMissed) runtime.triggerKey(primaryKey, { reason: 'secondary', source: sourceName });
  }

  forget(primaryKey: string): void {
    this.#missed.delete(primaryKey);
    this.#read.forget(primaryKey);
    // A member of a fleet hears nothing more of a primary that has left it.
    if (this.host.isInMember) this.#setMapped(primaryKey, undefined);
  }

  /** Keeps what a run has written until it ends, because it may go on to refer to that object. */
  holdWritten(primaryKey: string, key: string): void {
    if (!this.host.runtime.isRunning(primaryKey)) return;
    this.#cache.hold(key);
    const written = this.#written.get(primaryKey);
    if (written) written.push(key);
    else this.#written.set(primaryKey, [key]);
  }

  /** The object, or nothing if there is none. Pass the key of the primary that refers to it, if one does. */
  get(key: string, primaryKey?: string): CacheEntry<T> | undefined {
    const cache = this.#cache;
    const { runtime, sourceName } = this.host;
    const isRunning = primaryKey !== undefined && runtime.isRunning(primaryKey);
    if (isRunning) this.#holdForRuns(primaryKey, key);
    if (!cache.lacks(key)) return cache.get(key);

    const object = `${cache.spec.type.kind} "${key}"`;
    const failure = cache.failureOf(key);
    if (failure) throw new Error(`Event source "${sourceName}" cannot fetch ${object}. ${failure.message}`);
    // A mapper that reads a cache may have come to name the object since it was last asked.
    const primary = primaryKey === undefined ? undefined : runtime.primaries.get(primaryKey);
    if (primary && !cache.isHeld(key)) this.#setMapped(primary.key, this.#map(primary));
    if (!cache.isHeld(key)) throw notHeld(sourceName, `read ${object}`);
    if (isRunning) this.#missed.add(primaryKey);
    throw new NotFetchedError(`${object} is still being fetched.`, cache.whenFetched([key]));
  }

  #map(primary: CacheEntry<P>): Mapped {
    const { reads } = this.#cache.catalog;
    const known = this.#mapped.get(primary.key);
    if (known?.version === primary.resourceVersion && known.epoch === reads.epoch) return known;
    const { result, hasRead } = reads.track(() => this.#mapper(primary));
    const version = hasRead ? undefined : primary.resourceVersion || undefined;
    return { keys: result.map(({ key }) => key), version, epoch: reads.epoch };
  }

  #setMapped(primaryKey: string, mapped: Mapped | undefined): void {
    const old = this.#mapped.get(primaryKey);
    if (mapped === old) return;
    if (mapped) this.#mapped.set(primaryKey, mapped);
    else this.#mapped.delete(primaryKey);
    for (const key of mapped?.keys ?? []) this.#cache.hold(key);
    for (const key of old?.keys ?? []) this.#cache.release(key);
  }

  #holdForRuns(primaryKey: string, key: string): void {
    if (this.#read.add(primaryKey, key)) this.#cache.hold(key);
  }
}

/** The error for a read that needs more than the referenced objects. */
export function notHeld(sourceName: string, action: string): ConfigurationError {
  return new ConfigurationError(
    `Event source "${sourceName}" cannot ${action}, because it holds only the objects that primaries refer to. ` +
      `Use context.get() or context.list(), or give the source the option "cacheAll: true".`,
  );
}
