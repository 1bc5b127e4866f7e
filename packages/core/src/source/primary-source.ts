import type { Trigger } from '../api/context.ts';
import type { Indexer, PrimaryCache, PrimaryChange } from '../api/event-source.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { EchoFilter } from '../cache/echo-filter.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import { ResourceCache } from '../cache/resource-cache.ts';
import type { CacheEvent } from '../cache/store.ts';
import { jsonEqual } from '../resource/json.ts';
import type { Logger } from '../resource/logger.ts';
import { idOf, keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import { noteCacheRead } from './mapping-index.ts';
import { entryIndexer, passesFilters, shielded } from './user-code.ts';

/** Where accepted events about primaries go. */
export interface PrimarySink<P extends KubernetesObject> {
  changed(entry: CacheEntry<P>, trigger: Trigger): void;
  /** Only with `triggerReconcilerOnAllEvents`. */
  deleted(entry: CacheEntry<P>, isFinalStateUnknown: boolean): void;
  /** The primary is gone or out of sight, and gets no further run. */
  forget(entry: CacheEntry<P>): void;
}

/** What a {@link PrimarySource} works with. */
export interface PrimarySourceOptions<P extends KubernetesObject> {
  readonly configuration: ResolvedConfiguration<P>;
  readonly pool: InformerPool;
  readonly echoes: EchoFilter;
  readonly log: Logger;
  readonly sink: PrimarySink<P>;
  /** Whether every primary needs our finalizer. */
  readonly usesFinalizer: boolean;
}

const STARTUP: Trigger = Object.freeze({ reason: 'startup' });
const CREATED: Trigger = Object.freeze({ reason: 'created' });
const SPEC_CHANGED: Trigger = Object.freeze({ reason: 'specChanged' });
const UPDATED: Trigger = Object.freeze({ reason: 'updated' });

/** Watches a controller's primaries, and decides which of their events deserve a run. */
export class PrimarySource<P extends KubernetesObject> implements PrimaryCache<P> {
  readonly cache: ResourceCache<P>;
  /**
   * The keys of primaries whose last write got no answer. The next run may have found nothing to write in a cache
   * that lacked it, so a change of their status is worth a run too.
   */
  readonly inDoubt = new Set<string>();
  readonly #options: PrimarySourceOptions<P>;
  readonly #listeners = new Set<(change: PrimaryChange<P>) => void>();

  constructor(options: PrimarySourceOptions<P>) {
    this.#options = options;
    const { resource: type, labelSelector, fieldSelector } = options.configuration;
    this.cache = new ResourceCache<P>(
      options.pool,
      { type, labelSelector, fieldSelector },
      {
        onEvent: (event, isInitial) => {
          this.#announce(event.entry, event.action === 'deleted', this.#listeners);
          if (event.action === 'added') this.#onAdded(event, isInitial);
          else if (event.action === 'updated') this.#onUpdated(event, event.previous as CacheEntry<P>);
          else this.#onDeleted(event);
        },
        onRelease: (entry) => {
          this.#announce(entry, true, this.#listeners);
          this.inDoubt.delete(entry.key);
          options.sink.forget(entry);
        },
      },
    );
  }

  get(id: ResourceID): P | undefined {
    noteCacheRead();
    // As a key, the name "other/x" would reach into the namespace "other".
    return id.name.includes('/') ? undefined : this.cache.get(keyOf(id))?.read();
  }

  list(namespace?: string): P[] {
    noteCacheRead();
    return this.cache.inNamespace(namespace).map((entry) => entry.read());
  }

  ids(namespace?: string): ResourceID[] {
    noteCacheRead();
    return this.cache.inNamespace(namespace).map(({ key }) => idOf(key));
  }

  addIndex(indexer: Indexer<P>): (value: string) => P[] {
    const index = entryIndexer(this.#options.log, 'An indexer of the primaries', indexer);
    return (value) => {
      noteCacheRead();
      return this.cache.lookUp(index, value).map((entry) => entry.read());
    };
  }

  /** Tells `listener` of each existing primary, and then of each change until `signal` aborts. */
  subscribe(listener: (change: PrimaryChange<P>) => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener));
    for (const entry of this.cache.values()) this.#announce(entry, false, [listener]);
  }

  /** Reports the chosen primaries again, as at start-up. */
  replay(isChosen: (key: string) => boolean): void {
    for (const entry of this.cache.values()) {
      if (isChosen(entry.key)) this.#onAdded({ action: 'added', entry, inferred: true }, true);
    }
  }

  #announce(
    entry: CacheEntry<P>,
    isRemoval: boolean,
    listeners: Iterable<(change: PrimaryChange<P>) => void>,
  ): void {
    for (const listener of listeners) {
      const change = { key: entry.key, uid: entry.uid, isRemoval, read: () => entry.read() };
      shielded(this.#options.log, 'A listener for primaries', entry.key, undefined, () => listener(change));
    }
  }

  #onAdded(event: CacheEvent<P>, isInitial: boolean): void {
    const { configuration, log, sink } = this.#options;
    // No filter may swallow a deletion mark: the object would wait for our finalizer for ever.
    if (event.entry.marked || passesFilters(configuration, event, log)) {
      sink.changed(event.entry, isInitial ? STARTUP : CREATED);
    }
  }

  #onDeleted(event: CacheEvent<P>): void {
    const { configuration, log, sink } = this.#options;
    this.inDoubt.delete(event.entry.key);
    if (configuration.triggerReconcilerOnAllEvents && passesFilters(configuration, event, log)) {
      sink.deleted(event.entry, event.inferred);
    } else {
      sink.forget(event.entry);
    }
  }

  #onUpdated(event: CacheEvent<P>, previous: CacheEntry<P>): void {
    const { configuration, echoes, log, sink } = this.#options;
    const { entry } = event;
    if (entry.marked && !previous.marked) return sink.changed(entry, SPEC_CHANGED);

    const hasNewGeneration = entry.generation !== previous.generation;
    const isSpecChange = hasNewGeneration || entry.generation === undefined;
    const passesEverything = !configuration.generationAwareEventProcessing || !configuration.defaultFilters;
    const deliver = (): void => {
      const isNews = isSpecChange || passesEverything || this.inDoubt.has(entry.key);
      if (!isNews && !this.#hasNewMetadata(entry, previous)) return;
      if (passesFilters(configuration, event, log))
        sink.changed(entry, isSpecChange ? SPEC_CHANGED : UPDATED);
    };
    // A generation that we raised ourselves still has to be reconciled and observed.
    if (hasNewGeneration || passesEverything) deliver();
    else echoes.screen(configuration.resource.id, entry.key, event, deliver);
  }

  #hasNewMetadata(entry: CacheEntry<P>, previous: CacheEntry<P>): boolean {
    const { configuration, usesFinalizer } = this.#options;
    const [now, before] = [entry.read().metadata, previous.read().metadata];
    if (!jsonEqual(now.labels, before.labels) || !jsonEqual(now.annotations, before.annotations)) return true;
    const has = now.finalizers?.includes(configuration.finalizerName) ?? false;
    const had = before.finalizers?.includes(configuration.finalizerName) ?? false;
    return usesFinalizer ? !has || !had : had && !has && !entry.marked;
  }
}
