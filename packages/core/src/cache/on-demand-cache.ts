/*
 * An on-demand cache watches a kind's metadata, of which it keeps names, versions, labels and finalizers: the catalog.
 * It has the content only of the objects that somebody holds, and fetches that whenever the catalog shows another version.
 *
 * For example, it holds a Secret at resourceVersion 7.
 *
 *   Input                      get() returns   Event
 *   watch event, version 8     version 7       none yet; the Secret is fetched
 *   its response, version 8    version 8       updated, from 7 to 8
 *   our write, version 9       version 9       none
 *   watch event, version 9     version 9       updated, from 8 to 9, with our PendingWrite; nothing is fetched
 *
 * Each event of the catalog is passed on exactly once, so no race with a fetch can lose one. That of a held object only
 * waits until its content can be read. If a fetch has skipped versions, the event is marked as inferred, like a
 * difference between two lists, so that it is never taken for our own write.
 */
import { randomUUID } from 'node:crypto';
import type { WireObject } from '../client/wire/wire-object.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { isKindMissing, isTransient } from './diagnosis.ts';
import type { CacheEntry, Projection } from './entry.ts';
import { HeldObject, isAhead, isAtVersion } from './held-object.ts';
import type { InformerPool } from './informer-pool.ts';
import { entryOf, type InformerSpec } from './informer.ts';
import { ObjectFetcher, type Fetch, type FetchGroup } from './object-fetcher.ts';
import type { PendingWrite } from './pending-write.ts';
import {
  ResourceCache,
  type NamespaceOrigin,
  type CacheListener,
  type NamespaceSet,
} from './resource-cache.ts';
import type { CacheEvent } from './store.ts';

/** Annotations are left out, because `kubectl apply` copies a whole object into one, a Secret's values included. */
const CATALOG: Projection = {
  transform: ({ metadata: { name, namespace, labels, finalizers, resourceVersion } }) => ({
    metadata: { name, namespace, labels, finalizers },
    // Without a version the metadata cannot show a change of content, so each sighting has to count as one.
    sighting: resourceVersion ? undefined : randomUUID(),
  }),
};

/** Is told of changes to all objects in the catalog. No method may throw. */
export interface OnDemandListener<T extends KubernetesObject> extends Omit<
  CacheListener<T, unknown>,
  'onEvent'
> {
  /** `listed` is the catalog's event. `event` is the same with the object's content, unless it says `lacksContent`. */
  onEvent(event: CacheEvent<T>, isInitial: boolean, listed: CacheEvent<T>): void;
  /** A write's response is about to be dropped. If the listener holds the key now, it is kept. */
  onUnheldWrite?(key: string, pendingWrite: PendingWrite): void;
}

/** The chosen objects of one kind in a changing set of namespaces. The watch of their metadata is shared through the pool. */
export class OnDemandCache<T extends KubernetesObject = KubernetesObject> {
  readonly spec: Omit<InformerSpec<T>, 'namespace'>;
  /** Every object that the selectors match, reduced to its name, version, labels and finalizers. */
  readonly catalog: ResourceCache<T>;
  readonly #pool: InformerPool;
  readonly #listener: OnDemandListener<T>;
  readonly #fetcher: ObjectFetcher<T>;
  readonly #held = new Map<string, HeldObject<T>>();
  /** The objects whose last fetch has failed. They are all tried again together. */
  readonly #failures = new Map<HeldObject<T>, Error>();
  #attempts = 0;
  #cancelRetry: (() => void) | undefined;
  #unregister: (() => void) | undefined;
  /** The writes made during the catalog's first list, which may be older than they are. */
  #earlyWrites: [WireObject<T>, PendingWrite][] | undefined;

  constructor(
    pool: InformerPool,
    spec: Omit<InformerSpec<T>, 'namespace'>,
    listener: OnDemandListener<T>,
    options?: NamespaceOrigin,
  ) {
    this.spec = spec;
    this.#pool = pool;
    this.#listener = listener;
    this.catalog = new ResourceCache<T>(
      pool,
      { ...spec, metadataOnly: true, projection: CATALOG },
      {
        onEvent: (change, isInitial) => this.#onEvent(change, isInitial),
        onRelease: (listed) => {
          const held = this.#held.get(listed.key);
          if (held) this.#catchUp(held);
          listener.onRelease?.(listed);
        },
        onLateNamespace: (namespace) => listener.onLateNamespace?.(namespace),
      },
      options,
    );
    this.#fetcher = new ObjectFetcher(pool, spec, (namespace) =>
      this.catalog.covers(namespace) ? this.catalog.countIn(namespace) : Infinity,
    );
  }

  /** Why the cache is falling behind, if it is. */
  get failure(): Error | undefined {
    return this.catalog.failure ?? this.#failures.values().next().value;
  }

  get isFetching(): boolean {
    return this.#fetcher.isBusy;
  }

  /** How many keys are held. */
  get size(): number {
    return this.#held.size;
  }

  /** Whether no write may be skipped because of what it holds under this key. */
  isUnreliable(key: string): boolean {
    const held = this.#held.get(key);
    return this.catalog.isUnreliable(key) || (held?.entry !== undefined && this.#isBehind(held));
  }

  awaits(namespace: string | undefined): boolean {
    return this.catalog.awaits(namespace);
  }

  /** The object, if it is held. {@link lacks} tells whether nothing means that there is none. */
  get(key: string): CacheEntry<T> | undefined {
    const listed = this.catalog.get(key);
    const entry = this.#held.get(key)?.entry;
    return entry?.uid === listed?.uid ? entry : undefined;
  }

  isHeld(key: string): boolean {
    return this.#held.has(key);
  }

  /** Whether the object exists although {@link get} has nothing: it is not held, not fetched yet, or cannot be fetched. */
  lacks(key: string): boolean {
    const held = this.#held.get(key);
    return held ? !this.get(key) && this.#isBehind(held) : this.catalog.get(key) !== undefined;
  }

  /** Why the object could not be fetched, if that is so. */
  failureOf(key: string): Error | undefined {
    const held = this.#held.get(key);
    return held && this.#failures.get(held);
  }

  /** Keeps the object with this key up to date from now on. Each call needs a {@link release}. */
  hold(key: string, group?: FetchGroup): void {
    let held = this.#held.get(key);
    if (!held) {
      this.#held.set(key, (held = new HeldObject(key, this.#pool.connection.sizeLimit?.newAccount())));
      this.#catchUp(held, group);
    }
    held.holders++;
  }

  release(key: string): void {
    const held = this.#held.get(key);
    if (!held || --held.holders > 0) return;
    this.#held.delete(key);
    this.#endFetch(held);
    this.#report(held, true);
    held.clear();
  }

  /**
   * Resolves once each of these objects can be read in the version that the watch has shown by now, or its fetch has
   * failed. If there is nothing to wait for, it returns nothing.
   */
  whenFetched(keys: readonly string[]): Promise<unknown> | undefined {
    const waits = keys.flatMap((key) => {
      const held = this.#held.get(key);
      return (held && this.#whenFetched(held, this.catalog.get(key))) ?? [];
    });
    return waits.length > 0 ? Promise.all(waits) : undefined;
  }

  /** Watches exactly these namespaces, as a `ResourceCache` does, and waits for the objects that are held there. */
  async watch(namespaces: NamespaceSet): Promise<void> {
    const { onDemand } = this.#pool;
    const earlyWrites: [WireObject<T>, PendingWrite][] = [];
    if (!this.#unregister) this.#earlyWrites = earlyWrites;
    const unregister = onDemand.add(this.spec.type, namespaces, this);
    try {
      await this.catalog.watch(namespaces);
    } catch (error) {
      unregister();
      throw error;
    } finally {
      this.#earlyWrites = undefined;
    }
    this.#unregister?.();
    this.#unregister = unregister;
    for (const [object, pendingWrite] of earlyWrites) this.#pool.recordWrite(object, pendingWrite);
    await this.whenFetched([...this.#held.keys()]);
  }

  /** Resolves once no fetch is failing. As for a first list, it rejects on a failure that needs someone to act. */
  async whenRecovered(): Promise<void> {
    while (this.#failures.size > 0) {
      const [held, failure] = this.#failures.entries().next().value as [HeldObject<T>, Error];
      if (!isTransient(failure.cause)) throw failure;
      await held.whenFetchEnds();
    }
  }

  /** Lets go of everything, without calling the listener. */
  close(): void {
    this.catalog.close();
    this.#fetcher.close();
    this.#unregister?.();
    this.#cancelRetry?.();
    for (const held of this.#held.values()) {
      this.#endFetch(held);
      held.clear();
    }
    this.#held.clear();
  }

  /** Makes a write's response readable. The catalog has decided whether the watch selects the object, and still has it. */
  recordWrite(object: WireObject<T>, pendingWrite: PendingWrite): void {
    if (this.#earlyWrites) return void this.#earlyWrites.push([object, pendingWrite]);
    const { key, metadata } = object;
    const written = { uid: metadata.uid ?? '', resourceVersion: pendingWrite.resourceVersion };
    const listed = this.catalog.get(key);
    if (!listed || !(isAtVersion(listed, written) || isAhead(listed, written))) return;
    if (!this.#held.has(key)) this.#listener.onUnheldWrite?.(key, pendingWrite);
    const held = this.#held.get(key);
    if (!held) return;
    const known = this.get(key);
    if (known ? isAhead(written, known) : this.#isBehind(held)) {
      held.advance(entryOf(this.spec, object));
      // The response to a fetch that is under way may be older.
      held.fetch = undefined;
    }
    this.#catchUp(held);
  }

  #onEvent(change: CacheEvent<T>, isInitial: boolean): void {
    const held = this.#held.get(change.entry.key);
    if (!held) return this.#listener.onEvent({ ...change, lacksContent: true }, isInitial, change);
    (held.events ??= []).push({ change, isInitial });
    // A new list may come from a restored server, which no longer has what a fetch has shown ahead of the watch.
    if (change.inferred && held.caughtUpWith !== this.catalog.get(held.key)) held.caughtUpWith = undefined;
    if (change.action === 'deleted') this.#report(held, true);
    this.#catchUp(held);
  }

  #isBehind(held: HeldObject<T>): boolean {
    const listed = this.catalog.get(held.key);
    return listed !== undefined && !held.hasReached(listed);
  }

  #whenFetched(held: HeldObject<T>, listed: CacheEntry<T> | undefined): Promise<unknown> | undefined {
    // The catalog can change without an event: it takes back a write of ours that a restore of the server has undone.
    if (!held.fetch && this.#held.get(held.key) === held) this.#catchUp(held);
    const { fetch } = held;
    if (!fetch || this.#failures.has(held)) return undefined;
    return held.whenFetchEnds().then(() =>
      // A fetch that had begun for an earlier version is followed by one that is new enough, however busy the object is.
      fetch.listed === listed && this.get(held.key) ? undefined : this.#whenFetched(held, held.fetch?.listed),
    );
  }

  /** Starts a fetch if the content is behind the catalog, and reports what can be reported. */
  #catchUp(held: HeldObject<T>, group?: FetchGroup): void {
    const listed = this.catalog.get(held.key);
    if (!listed) held.clear();
    if (!listed || held.hasReached(listed)) {
      held.caughtUpWith = listed;
      // The runs that have gone without the content are owed another.
      if (listed && this.#failures.has(held)) this.#announce(held, listed);
      this.#endFetch(held);
    } else if (!held.fetch && !this.#failures.has(held)) this.#fetch(held, listed, group);
    this.#report(held, !held.fetch);
  }

  #fetch(held: HeldObject<T>, listed: CacheEntry<T>, group?: FetchGroup): void {
    const fetch: Fetch<T> = {
      listed,
      group,
      isNeeded: () => held.fetch === fetch,
      // A successor shows that this object has gone. The watch is going to report both.
      done: (entry) => this.#onFetched(held, listed, entry?.uid === listed.uid ? entry : undefined),
      fail: (error) => this.#onFailed(held, error),
    };
    held.fetch = fetch;
    this.#fetcher.add(fetch);
  }

  #onFetched(held: HeldObject<T>, listed: CacheEntry<T>, entry: CacheEntry<T> | undefined): void {
    const isRestored = entry !== undefined && isAhead(held.entry, entry);
    if (isRestored) held.clear();
    if (!entry) held.entry = undefined;
    else if (held.entry?.uid !== entry.uid || !held.entry.isSameVersion(entry)) held.advance(entry);
    // Without versions, the catalog has reported a change only because it cannot tell.
    else if (listed.resourceVersion === '' && listed === this.catalog.get(held.key)) held.events = undefined;
    held.caughtUpWith = listed;
    if (isRestored || this.#failures.has(held)) this.#announce(held, listed);
    this.#endFetch(held);
    if (this.#failures.size === 0) this.#attempts = 0;
    this.#catchUp(held);
  }

  #onFailed(held: HeldObject<T>, error: Error): void {
    const { connection, log } = this.#pool.environment;
    // The catalog's watch reports a kind that stays missing.
    if (this.#failures.size === 0 && !isKindMissing(error)) log.warn(error.message);
    this.#endFetch(held);
    this.#failures.set(held, error);
    this.#report(held, true);
    this.#cancelRetry ??= connection.clock.setTimer(backoffDelay(RECONNECT_BACKOFF, ++this.#attempts), () => {
      this.#cancelRetry = undefined;
      for (const failed of this.#failures.keys()) {
        const listed = this.catalog.get(failed.key);
        if (listed && !failed.fetch) this.#fetch(failed, listed);
      }
    });
  }

  #endFetch(held: HeldObject<T>): void {
    this.#failures.delete(held);
    held.endFetch();
  }

  /** Adds an event for content that has changed after the catalog's events were passed on. */
  #announce(held: HeldObject<T>, listed: CacheEntry<T>): void {
    const change = { action: 'updated', entry: listed, previous: listed, inferred: true } as const;
    (held.events ??= []).push({ change, isInitial: false });
  }

  /** Passes on the waiting events whose content is there, or all of them. */
  #report(held: HeldObject<T>, isAll: boolean): void {
    for (let next; (next = held.events?.[0]);) {
      const { change, isInitial } = next;
      if (!isAll && !held.contentAt(change.entry)) return;
      held.events?.shift();
      this.#listener.onEvent(
        held.withContent(change) ?? { ...change, lacksContent: true },
        isInitial,
        change,
      );
    }
    held.events = undefined;
  }
}
