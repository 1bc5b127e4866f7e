import type { Trigger } from '../api/context.ts';
import type { Indexer, PrimaryCache, PrimaryChange } from '../api/event-source.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { OwnWriteFilter } from '../write/own-write-filter.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import { ResourceCache } from '../cache/resource-cache.ts';
import type { CacheEvent } from '../cache/store.ts';
import { jsonEqual } from '../util/json.ts';
import type { Logger } from '../util/logger.ts';
import { idOf, isNewerVersion, keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import { primaryProjection } from './transform.ts';
import { entryIndexer, passesFilters, callOrLog } from './user-code.ts';
import { isPaused } from '../api/pause.ts';
import { getCondition } from '../resource/conditions.ts';
import { parseObject } from '../resource/parse.ts';
import { NOT_SELECTED_REASON } from '../resource/stored-names.ts';

/** Where accepted events about primaries go. */
export interface PrimarySink<P extends KubernetesObject> {
  changed(entry: CacheEntry<P>, trigger: Trigger): void;
  /**
   * The primary is gone and is owed a run: in all-events mode, because our finalizer did not hold it, or to find
   * out whether it has only left the selector.
   * `onDone` is called once it gets no further run.
   */
  deleted(entry: CacheEntry<P>, isFinalStateUnknown: boolean, onDone?: () => void): void;
  /** The primary is gone or no longer watched, and gets no further run. */
  forget(entry: CacheEntry<P>): void;
}

/** What a {@link PrimarySource} works with. */
export interface PrimarySourceOptions<P extends KubernetesObject> {
  readonly configuration: ResolvedConfiguration<P>;
  readonly pool: InformerPool;
  readonly ownWriteFilter: OwnWriteFilter;
  readonly log: Logger;
  readonly sink: PrimarySink<P>;
  /** Whether every primary needs our finalizer. */
  readonly usesFinalizer: boolean;
}

const STARTUP: Trigger = Object.freeze({ reason: 'startup' });
const CREATED: Trigger = Object.freeze({ reason: 'created' });
const SPEC_CHANGED: Trigger = Object.freeze({ reason: 'specChanged' });
const UPDATED: Trigger = Object.freeze({ reason: 'updated' });

/**
 * Built-in kinds whose status changes have to trigger a run, and which have no generation on the oldest supported server.
 * Later servers give some of them one, as 1.33 did for Pods. We ignore it, so that an upgrade stops no run.
 */
const KINDS_WITHOUT_GENERATION = new Set([
  'pods',
  'nodes',
  'namespaces',
  'services',
  'resourcequotas',
  'persistentvolumes',
  'persistentvolumeclaims',
  'horizontalpodautoscalers.autoscaling',
  'certificatesigningrequests.certificates.k8s.io',
  'volumeattachments.storage.k8s.io',
  'apiservices.apiregistration.k8s.io',
]);

/** Watches a controller's primaries, and decides which of their events deserve a run. */
export class PrimarySource<P extends KubernetesObject> implements PrimaryCache<P> {
  readonly cache: ResourceCache<P>;
  /** The UIDs of the primaries that have had the finalizer `orphan`. It may be gone before a cleanup gets its turn. */
  readonly orphaning = new Set<string>();
  /**
   * The keys of primaries that a run may have seen in an outdated version. Such a run finds nothing to write although
   * the stored status is wrong, so for these a change of status alone triggers a run too.
   */
  readonly #possiblyStale = new Set<string>();
  readonly #options: PrimarySourceOptions<P>;
  readonly #ignoresGeneration: boolean;
  /** The keys of deleted primaries whose cleanup has yet to end. Sources keep what they hold for them until then. */
  readonly #cleaningUp = new Set<string>();
  readonly #listeners = new Set<(change: PrimaryChange<P>) => void>();

  constructor(options: PrimarySourceOptions<P>) {
    this.#options = options;
    const { resource: type, labelSelector, fieldSelector, metadataOnly } = options.configuration;
    const projection = primaryProjection(options.configuration, options.log);
    this.#ignoresGeneration = KINDS_WITHOUT_GENERATION.has(qualifiedName(type));
    this.cache = new ResourceCache<P>(
      options.pool,
      { type, labelSelector, fieldSelector, metadataOnly, projection },
      {
        onEvent: (event, isInitial) => {
          if (event.action === 'deleted') return this.#onDeleted(event);
          const restoredFrom = event.previous && isRestored(event.entry, event.previous) && event.previous;
          // What we remember, such as a finished cleanup, belongs to a history that the server no longer has.
          if (restoredFrom) this.#release(restoredFrom);
          this.#notifyListeners(event.entry, false, this.#listeners);
          if (restoredFrom) this.#onAdded({ action: 'added', entry: event.entry, inferred: true }, true);
          else if (event.action === 'added') this.#onAdded(event, isInitial);
          else this.#onUpdated(event, event.previous as CacheEntry<P>);
        },
        onRelease: (entry) => this.#release(entry),
      },
      options.configuration,
    );
  }

  get(id: ResourceID): P | undefined {
    // As a key, the name "other/x" would reach into the namespace "other".
    return id.name.includes('/') ? undefined : this.cache.get(keyOf(id))?.read();
  }

  list(namespace?: string): P[] {
    return this.cache.inNamespace(namespace).map((entry) => entry.read());
  }

  ids(namespace?: string): ResourceID[] {
    return this.cache.inNamespace(namespace).map(({ key }) => idOf(key));
  }

  addIndex(indexer: Indexer<P>): (value: string) => P[] {
    const index = entryIndexer(this.#options.log, 'An indexer of the primaries', indexer);
    return (value) => this.cache.lookUp(index, value).map((entry) => entry.read());
  }

  /** Tells `listener` of each existing primary, and then of each change until `signal` aborts. */
  subscribe(listener: (change: PrimaryChange<P>) => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener));
    for (const entry of this.cache.values()) this.#notifyListeners(entry, false, [listener]);
  }

  /** Reports the chosen primaries again, as at start-up. */
  replay(isChosen: (key: string) => boolean): void {
    for (const entry of this.cache.values()) {
      if (isChosen(entry.key)) this.#onAdded({ action: 'added', entry, inferred: true }, true);
    }
  }

  /** A run starts from the cached primary. While the watch is failing, that version may be long outdated. */
  noteRunStarted(key: string): void {
    if (this.cache.isFailing(key)) this.#markPossiblyStale(key);
  }

  /** A write to the primary has failed in a way that leaves open whether the server stored it. */
  noteUnconfirmedWrite(key: string): void {
    this.#markPossiblyStale(key);
  }

  /** A write to the primary has succeeded, and its response has brought the cache up to date. */
  noteWritten(key: string): void {
    this.#possiblyStale.delete(key);
  }

  #markPossiblyStale(key: string): void {
    if (this.cache.get(key)) this.#possiblyStale.add(key);
  }

  #notifyListeners(
    entry: CacheEntry<P>,
    isRemoval: boolean,
    listeners: Iterable<(change: PrimaryChange<P>) => void>,
  ): void {
    if (isRemoval) this.orphaning.delete(entry.uid);
    else if (entry.marked && entry.read().metadata.finalizers?.includes('orphan'))
      this.orphaning.add(entry.uid);
    if (this.#cleaningUp.has(entry.key)) return;
    for (const listener of listeners) {
      const change = { key: entry.key, uid: entry.uid, isRemoval, read: () => entry.read() };
      callOrLog(this.#options.log, 'A listener for primaries', entry.key, undefined, () => listener(change));
    }
  }

  #release(entry: CacheEntry<P>): void {
    this.#notifyListeners(entry, true, this.#listeners);
    this.#possiblyStale.delete(entry.key);
    this.#options.sink.forget(entry);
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
    const { entry } = event;
    this.#possiblyStale.delete(entry.key);
    if (!configuration.triggerReconcilerOnAllEvents && this.#hasMissedCleanup(event)) {
      this.#cleaningUp.add(entry.key);
      return sink.deleted(entry, false, () => this.#endCleanup(entry));
    }
    this.#notifyListeners(entry, true, this.#listeners);
    const { triggerReconcilerOnAllEvents, labelSelector, fieldSelector } = configuration;
    const isOwedRun = triggerReconcilerOnAllEvents
      ? passesFilters(configuration, event, log)
      : !entry.marked && Boolean(labelSelector || fieldSelector);
    if (isOwedRun) sink.deleted(entry, event.inferred);
    else sink.forget(entry);
  }

  #endCleanup(entry: CacheEntry<P>): void {
    this.#cleaningUp.delete(entry.key);
    this.#notifyListeners(entry, true, this.#listeners);
    const successor = this.cache.get(entry.key);
    if (successor) this.#notifyListeners(successor, false, this.#listeners);
  }

  /**
   * The API server looks for finalizers once and then deletes, so it ignores one that is added in between
   * (kubernetes/kubernetes#77988). The watch then shows the deletion of an unmarked object that has the finalizer.
   * A deletion that only a list reveals proves nothing: someone may have removed the finalizer to keep the data.
   */
  #hasMissedCleanup({ entry, inferred }: CacheEvent<P>): boolean {
    return !inferred && !entry.marked && this.#hasFinalizer(entry.read());
  }

  #hasFinalizer({ metadata }: P): boolean {
    return metadata.finalizers?.includes(this.#options.configuration.finalizerName) ?? false;
  }

  #onUpdated(event: CacheEvent<P>, previous: CacheEntry<P>): void {
    const { configuration, ownWriteFilter, log, sink } = this.#options;
    const { entry } = event;
    if (entry.marked && !previous.marked) return sink.changed(entry, SPEC_CHANGED);

    const hasGeneration = entry.generation !== undefined && !this.#ignoresGeneration;
    const hasNewGeneration = hasGeneration && entry.generation !== previous.generation;
    const isSpecChange = hasNewGeneration || !hasGeneration;
    const passesEverything = !configuration.generationAwareEventProcessing || !configuration.defaultFilters;
    const deliver = (): void => {
      // A deletion overtakes an event that waits for a write's response. That event would then pass for a return.
      if (this.cache.get(entry.key)?.uid !== entry.uid) return;
      const deservesRun = isSpecChange || passesEverything || this.#possiblyStale.has(entry.key);
      const isRelevant = deservesRun || this.#hasNewMetadata(entry, previous);
      // Without any of these options, a change of status alone can never be owed a run.
      const { paused, labelSelector, fieldSelector } = configuration;
      const mayBeOwedRun = isRelevant || Boolean(paused ?? labelSelector ?? fieldSelector);
      if (
        (isRelevant && passesFilters(configuration, event, log)) ||
        (mayBeOwedRun && this.#isOwedRun(entry, previous))
      )
        sink.changed(entry, isSpecChange ? SPEC_CHANGED : UPDATED);
    };
    // A generation that we raised ourselves still has to be reconciled and observed.
    if (hasNewGeneration) deliver();
    else ownWriteFilter.screen(configuration.resource.id, entry.key, event, deliver);
  }

  /**
   * No filter may swallow a pause or its end. Nor may it swallow the report of a controller with another selector that
   * the primary has left it, since the primary has come to this one, which has to correct `Ready`.
   */
  #isOwedRun(entry: CacheEntry<P>, previous: CacheEntry<P>): boolean {
    const { configuration, log } = this.#options;
    const [now, before] = [entry.read(), previous.read()];
    const isDisowned = (primary: P): boolean =>
      getCondition(primary, 'Ready')?.reason === NOT_SELECTED_REASON;
    if (isDisowned(now) && !isDisowned(before)) return true;
    const paused = (primary: P): boolean | undefined =>
      callOrLog(log, 'The option "paused"', entry.key, undefined, () =>
        isPaused(configuration, parseObject(configuration.resource, primary).object),
      );
    return paused(now) !== paused(before);
  }

  #hasNewMetadata(entry: CacheEntry<P>, previous: CacheEntry<P>): boolean {
    const [now, before] = [entry.read(), previous.read()];
    for (const key of ['labels', 'annotations'] as const)
      if (!jsonEqual(now.metadata[key], before.metadata[key])) return true;
    const [has, had] = [this.#hasFinalizer(now), this.#hasFinalizer(before)];
    return this.#options.usesFinalizer ? !has || !had : had && !has && !entry.marked;
  }
}

/** Whether the object has gone back in time. Only a restore of etcd lowers a version or removes a deletion mark. */
function isRestored(entry: CacheEntry, previous: CacheEntry): boolean {
  if (previous.marked && !entry.marked) return true;
  return (
    isNewerVersion(previous.resourceVersion, entry.resourceVersion) && /^\d+$/.test(entry.resourceVersion)
  );
}
