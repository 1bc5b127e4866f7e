import { finishesWithin } from '../util/clock.ts';
import { toError } from '../util/errors.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import { confinedTo, failsEverywhere, isKindMissing, NamespaceFailure } from './diagnosis.ts';
import type { CacheEntry } from './entry.ts';
import { IndexMap } from './index-map.ts';
import type { InformerPool } from './informer-pool.ts';
import type { Informer, InformerSpec } from './informer.ts';
import type { ReadTracker } from './read-tracker.ts';
import type { CacheEvent, StoreObserver } from './store.ts';

/** A set of namespaces, or all of them. */
export type NamespaceSet = 'all' | readonly string[];

/** Gives the values under which an object can be found. It must not throw. */
export type EntryIndexer<T extends KubernetesObject, S> = (entry: CacheEntry<T, S>) => readonly string[];

/** Is told of changes to a cache's objects. No method may throw. */
export interface CacheListener<T extends KubernetesObject, S> {
  /** `isInitial`: the object was there when its namespace came to be watched. */
  onEvent(event: CacheEvent<T, S>, isInitial: boolean): void;
  /** The object's namespace or partition is no longer watched. That is no deletion. */
  onRelease?(entry: CacheEntry<T, S>): void;
  /** A namespace that could not be read at first has been read. */
  onLateNamespace?(namespace: string): void;
}

/** Where a cache's namespaces come from, which decides what happens while one of them cannot be read. */
export interface NamespaceOrigin {
  /** They are the source's own, and it is of no use without any of them. */
  readonly needsEveryNamespace?: boolean;
  /** The controller's. Namespaces that labels select belong to tenants, and each of them fails on its own. */
  readonly namespaceSelector?: string | undefined;
}

/** What the eager indexer gave for the entries of a list. */
type ListedValues<T extends KubernetesObject, S> = ReadonlyMap<CacheEntry<T, S>, readonly string[]>;

/** An index that remembers its last change, because the event for that change asks for the same values. */
class EntryIndex<T extends KubernetesObject, S> extends IndexMap {
  lastChange:
    | (Record<'old' | 'entry', CacheEntry<T, S> | undefined> & Record<'before' | 'after', readonly string[]>)
    | undefined;
}

/** The key of the informer that covers all namespaces. No namespace has this name. */
const ALL = '';

/** The milliseconds for which a start waits for a selected namespace that neither answers nor is refused. */
const SLOW_NAMESPACE = 10_000;

/** The objects of one kind in a changing set of namespaces. It shares informers through the pool, and has its own indexes. */
export class ResourceCache<T extends KubernetesObject = KubernetesObject, S = unknown> {
  readonly spec: Omit<InformerSpec<T, S>, 'namespace'>;
  readonly reads: ReadTracker;
  readonly #pool: InformerPool;
  readonly #listener: CacheListener<T, S>;
  readonly #indexes = new Map<EntryIndexer<T, S>, EntryIndex<T, S>>();
  #eagerIndexer: EntryIndexer<T, S> | undefined;
  readonly #observer: StoreObserver<T, S>;
  #informers = new Map<string, Informer<T, S>>();
  /** Informers that a {@link watch} in progress is waiting for. */
  #next: Map<string, Informer<T, S>> | undefined;
  /** The informers of namespaces that could not be read yet. They keep trying, and join the others once they can. */
  #unread = new Map<string, Informer<T, S>>();
  readonly #toleratesUnread: boolean;
  /** Whether its namespaces are selected by their labels. */
  readonly #isSelected: boolean;
  /** The label selector of its informers. Absent until it watches. */
  #labelSelector: string | undefined;

  constructor(
    pool: InformerPool,
    spec: Omit<InformerSpec<T, S>, 'namespace'>,
    listener: CacheListener<T, S>,
    { needsEveryNamespace, namespaceSelector }: NamespaceOrigin = {},
  ) {
    this.#isSelected = !needsEveryNamespace && Boolean(namespaceSelector) && spec.type.scope === 'Namespaced';
    this.#toleratesUnread = !needsEveryNamespace && (pool.environment.toleratesUnreadNamespaces ?? false);
    this.spec = spec;
    this.reads = pool.reads;
    this.#pool = pool;
    this.#listener = listener;
    this.#observer = {
      onChange: (key, entry, old) => {
        for (const [indexer, index] of this.#indexes) {
          const before = index.valuesOf(key);
          const after = entry ? indexer(entry) : [];
          index.set(key, after);
          index.lastChange = { old, before, entry, after };
        }
      },
      onEvent: (event) => listener.onEvent(event, false),
    };
  }

  /** Why the cache is falling behind, if it is. */
  get failure(): Error | undefined {
    const informers = [
      ...this.#informers.values(),
      ...this.#unread.values(),
      ...(this.#next?.values() ?? []),
    ];
    const { failure, spec } = informers.find((informer) => informer.failure) ?? {};
    return this.#isSelected ? confinedTo(spec?.namespace, failure) : failure;
  }

  /** Why each namespace that it still {@link awaits} has not been read. */
  get unreadNamespaces(): NamespaceFailure[] {
    return [...this.#unread].map(([name, { failure }]) => new NamespaceFailure(name, failure));
  }

  /**
   * Whether no write may be skipped because of what it holds under this key: its watch is failing, or it cannot show our own
   * writes before the watch does.
   */
  isUnreliable(key: string): boolean {
    const informer = informerOf(this.#informers, key);
    return informer !== undefined && (informer.failure !== undefined || !informer.store.isOrdered);
  }

  /** Whether the watch that covers this key is failing. */
  isFailing(key: string): boolean {
    return informerOf(this.#informers, key)?.failure !== undefined;
  }

  /** Whether it has yet to read this namespace, or, given none, any of its namespaces. */
  awaits(namespace: string | undefined): boolean {
    this.reads.noteRead();
    return namespace === undefined ? this.#unread.size > 0 : this.#unread.has(namespace);
  }

  /** Whether this namespace is watched. */
  covers(namespace: string | undefined): boolean {
    this.reads.noteRead();
    return this.#informers.has(ALL) || this.#informers.has(namespace ?? ALL);
  }

  get(key: string): CacheEntry<T, S> | undefined {
    this.reads.noteRead();
    return informerOf(this.#informers, key)?.store.get(key);
  }

  *values(): Iterable<CacheEntry<T, S>> {
    this.reads.noteRead();
    for (const { store } of this.#informers.values()) yield* store.values();
  }

  /** The objects of one namespace, found by index, or of all. */
  inNamespace(namespace: string | undefined): CacheEntry<T, S>[] {
    return namespace === undefined ? [...this.values()] : this.lookUp(byNamespace, namespace);
  }

  /** How many objects one namespace has, or all. */
  countIn(namespace: string | undefined): number {
    if (namespace === undefined)
      return [...this.#informers.values()].reduce((sum, { store }) => sum + store.size, 0);
    const index = this.#indexes.get(byNamespace) ?? this.#buildIndex(byNamespace);
    return index.count(namespace);
  }

  /**
   * Keeps an index from now on, and calls its indexer while a list arrives, when the texts have not been compressed yet.
   * Call it at most once, before {@link watch}. The indexer must depend on nothing but its entry.
   */
  indexEagerly(indexer: EntryIndexer<T, S>): void {
    this.#eagerIndexer = indexer;
    this.#buildIndex(indexer);
  }

  /** Stops keeping an index. */
  dropIndex(indexer: EntryIndexer<T, S>): void {
    this.#indexes.delete(indexer);
  }

  /** The objects for which `indexer` gives `value`. The index is built on first use, and kept current from then on. */
  lookUp(indexer: EntryIndexer<T, S>, value: string): CacheEntry<T, S>[] {
    this.reads.noteRead();
    const index = this.#indexes.get(indexer) ?? this.#buildIndex(indexer);
    // With one informer, no key has to be taken apart to find its namespace.
    const only = this.#informers.size === 1 ? this.#informers.values().next().value : undefined;
    return index
      .get(value)
      .map((key) => (only ?? informerOf(this.#informers, key))?.store.get(key) as CacheEntry<T, S>);
  }

  /** What `indexer` gave for the version that was last stored, or for the one that it replaced. Nothing for any other. */
  indexedValues(indexer: EntryIndexer<T, S>, entry: CacheEntry<T, S>): readonly string[] | undefined {
    const change = this.#indexes.get(indexer)?.lastChange;
    if (entry === change?.entry) return change.after;
    return entry === change?.old ? change.before : undefined;
  }

  /**
   * Watches exactly these namespaces, and within them what `partitionSelector` selects.
   * The cache switches over in one step, once all is read; on failure
   * it stays as it was. A later call, or {@link close}, supersedes one that is still waiting.
   *
   * Where unread namespaces are tolerated, it goes on without them, as long as one can be read. A namespace that a
   * later call adds has to be readable all the same, since that call can tell its caller. Namespaces that labels select
   * are neither waited for nor required: each comes into view once it has been read.
   */
  async watch(namespaces: NamespaceSet, partitionSelector?: string): Promise<void> {
    const labelSelector = [this.spec.labelSelector, partitionSelector].filter(Boolean).join(',');
    const names = namespaces === 'all' || this.spec.type.scope === 'Cluster' ? [ALL] : new Set(namespaces);
    if (this.#isSelected && !this.#next && labelSelector === this.#labelSelector)
      return this.#follow(new Set(names), labelSelector);
    const next = new Map<string, Informer<T, S>>();
    for (const name of names)
      next.set(name, this.#pool.acquire({ ...this.spec, labelSelector, namespace: name || undefined }));
    this.#abandonNext();
    this.#next = next;
    const listed = new Map<CacheEntry<T, S>, readonly string[]>();
    const indexer = this.#eagerIndexer;
    const onListed = (entry: CacheEntry<T, S>): void => {
      if (indexer) listed.set(entry, indexer(entry));
    };
    for (const { listListeners } of next.values()) listListeners.add(onListed);
    try {
      await (this.#isSelected ? this.#whenTried(next) : this.#whenRead(next));
    } catch (error) {
      if (this.#next === next) this.#abandonNext();
      throw error;
    } finally {
      for (const { listListeners } of next.values()) listListeners.delete(onListed);
    }
    if (this.#next !== next) throw new Error(`The watch of ${this.spec.type.plural} was stopped or changed.`);
    this.#next = undefined;
    this.#labelSelector = labelSelector;
    const unread = new Map([...next].filter(([, informer]) => !informer.isSynced));
    this.#setUnread(unread);
    this.#switchTo(new Map([...next].filter(([name]) => !unread.has(name))), listed);
  }

  /** Releases its informers and indexes, without calling the listener. */
  close(): void {
    this.#abandonNext();
    this.#setUnread(new Map());
    this.#detach(this.#informers);
    this.#informers = new Map();
    this.#indexes.clear();
    this.#labelSelector = undefined;
  }

  /** Drops and adds namespaces, and leaves those that stay alone. */
  #follow(names: ReadonlySet<string>, labelSelector: string): void {
    for (const informers of [this.#unread, this.#informers]) {
      for (const [name, informer] of informers) {
        if (names.has(name)) continue;
        informers.delete(name);
        const entries = informers === this.#unread ? [] : [...informer.store.values()];
        this.#detach(new Map([[name, informer]]));
        for (const { key } of entries) this.#reindex(key, undefined);
        for (const entry of entries) this.#listener.onRelease?.(entry);
      }
    }
    for (const namespace of names) {
      if (this.#informers.has(namespace) || this.#unread.has(namespace)) continue;
      const informer = this.#pool.acquire({ ...this.spec, labelSelector, namespace });
      this.#unread.set(namespace, informer);
      void this.#joinOnceRead(namespace, informer);
    }
  }

  /** Waits until each informer has been read or refused. It throws only a failure that no namespace would be spared. */
  async #whenTried(next: Map<string, Informer<T, S>>): Promise<void> {
    const informers = [...next.values()];
    const tried = informers.filter(({ failure }) => !failure).map((informer) => informer.whenSynced());
    await finishesWithin(this.#pool.connection.clock, SLOW_NAMESPACE, Promise.allSettled(tried));
    for (const { failure, isSynced } of informers)
      if (!isSynced && failure && failsEverywhere(failure)) throw failure;
  }

  async #whenRead(next: Map<string, Informer<T, S>>): Promise<void> {
    const isFirst = this.#informers.size === 0;
    const failures = await Promise.all(
      [...next].map(async ([name, informer]) => {
        const isTolerated = this.#toleratesUnread && (isFirst || this.covers(name) || this.awaits(name));
        if (!isTolerated || next.size === 1) return informer.whenSynced();
        // An informer that has failed before would keep us waiting until its next attempt.
        return (!informer.isSynced && informer.failure) || informer.whenSynced().catch(toError);
      }),
    );
    if (failures[0] && failures.every(Boolean)) throw failures[0];
  }

  #setUnread(unread: Map<string, Informer<T, S>>): void {
    const old = this.#unread;
    this.#unread = unread;
    for (const [name, informer] of unread) {
      if (old.get(name) !== informer) void this.#joinOnceRead(name, informer);
    }
    for (const informer of old.values()) this.#pool.release(informer);
  }

  async #joinOnceRead(name: string, informer: Informer<T, S>): Promise<void> {
    const isAwaited = (): boolean => this.#unread.get(name) === informer;
    for (let reported: string | undefined; isAwaited() && !informer.isSynced;) {
      // A missing kind is not this namespace's problem. The watches of the others report it, if it stays missing.
      const message = isKindMissing(informer.failure) ? reported : informer.failure?.message;
      if (message !== reported)
        this.#pool.environment.log.error(`${message} The other namespaces go on meanwhile.`);
      reported = message;
      await informer.whenSynced().catch(() => {});
    }
    if (!isAwaited()) return;
    this.#unread.delete(name);
    this.#informers.set(name, informer);
    informer.store.observers.add(this.#observer);
    const entries = [...informer.store.values()];
    for (const entry of entries) this.#reindex(entry.key, entry);
    for (const entry of entries) this.#listener.onEvent({ action: 'added', entry, inferred: true }, true);
    this.#listener.onLateNamespace?.(name);
  }

  #switchTo(next: Map<string, Informer<T, S>>, listed?: ListedValues<T, S>): void {
    const old = this.#informers;
    this.#detach(old);
    this.#informers = next;
    for (const informer of next.values()) informer.store.observers.add(this.#observer);
    const dropped = [...old].filter(([name, informer]) => next.get(name) !== informer);
    const gained = [...next].filter(([name, informer]) => old.get(name) !== informer);
    // Listeners may look things up, so the indexes are put right before any of them is called.
    if (this.#indexes.size > 0) {
      for (const [, { store }] of [...dropped, ...gained]) {
        for (const { key } of store.values()) this.#reindex(key, this.get(key), listed);
      }
    }
    for (const [, { store }] of dropped) {
      for (const entry of store.values()) {
        if (this.get(entry.key)?.uid === entry.uid) continue;
        if (!informerOf(next, entry.key)?.selects(entry.read())) this.#listener.onRelease?.(entry);
        else this.#listener.onEvent({ action: 'deleted', entry, inferred: true }, false);
      }
    }
    for (const [, { store }] of gained) {
      for (const entry of store.values()) {
        // The old informer may not have reported the latest change yet. It counts as an event, not as part of a first list.
        const former = informerOf(old, entry.key);
        const previous = former?.store.get(entry.key);
        const isKnown = previous?.uid === entry.uid;
        if (isKnown && !previous.isSameVersion(entry))
          this.#listener.onEvent({ action: 'updated', entry, previous, inferred: true }, false);
        this.#listener.onEvent(
          { action: 'added', entry, inferred: true },
          isKnown || !former?.selects(entry.read()),
        );
      }
    }
  }

  #buildIndex(indexer: EntryIndexer<T, S>): EntryIndex<T, S> {
    const index = new EntryIndex<T, S>();
    for (const { store } of this.#informers.values()) {
      for (const entry of store.values()) index.set(entry.key, indexer(entry));
    }
    this.#indexes.set(indexer, index);
    return index;
  }

  #reindex(key: string, entry: CacheEntry<T, S> | undefined, listed?: ListedValues<T, S>): void {
    for (const [indexer, index] of this.#indexes) {
      const known = entry && indexer === this.#eagerIndexer ? listed?.get(entry) : undefined;
      index.set(key, known ?? (entry ? indexer(entry) : []));
    }
  }

  #detach(informers: Map<string, Informer<T, S>>): void {
    for (const informer of informers.values()) {
      informer.store.observers.delete(this.#observer);
      this.#pool.release(informer);
    }
  }

  #abandonNext(): void {
    for (const informer of this.#next?.values() ?? []) this.#pool.release(informer);
    this.#next = undefined;
  }
}

function byNamespace({ key }: { key: string }): string[] {
  return [idOf(key).namespace ?? ALL];
}

function informerOf<I>(informers: Map<string, I>, key: string): I | undefined {
  if (informers.size === 0) return undefined;
  return informers.get(ALL) ?? informers.get(idOf(key).namespace ?? ALL);
}
