import type { EventSourceHost } from '../api/event-source.ts';
import { resourceTypeSchema } from '../api/option-schemas.ts';
import { CachingWriter } from '../write/caching-writer.ts';
import type { CacheEntry } from '../cache/entry.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { InformerSpec } from '../cache/informer.ts';
import { OnDemandCache } from '../cache/on-demand-cache.ts';
import type { PendingWrite } from '../cache/pending-write.ts';
import type { CacheListener, EntryIndexer, NamespaceOrigin } from '../cache/resource-cache.ts';
import type { CacheEvent } from '../cache/store.ts';
import { KubernetesClient } from '../client/client.ts';
import { ApiError, isApiError, isNamespaceTerminating } from '../client/errors.ts';
import { ConfigurationError } from '../util/errors.ts';
import { idOf, keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import { parseOptions } from '../util/parse-options.ts';
import { parseObject } from '../resource/parse.ts';
import type { Permission } from '../resource/permission.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { CacheSource, type Running } from './cache-source.ts';
import { informerOptionsSchema, type InformerEventSourceOptions } from './informer-options.ts';
import {
  EVERY_KEY,
  Mappers,
  resolveReferences,
  type ResolvedReference,
  type SecondaryToPrimaryMapper,
} from './mappers.ts';
import { MappingIndex } from './mapping-index.ts';
import { NotFetchedError, notHeld, ReferencedObjects } from './reads/referenced-objects.ts';
import { sourceProjection } from './transform.ts';
import { entryIndexer, passesFilters, present, callOrLog } from './user-code.ts';

export type { InformerEventSourceOptions };

/**
 * Watches Kubernetes objects that primaries own or refer to, caches them, and triggers those primaries.
 *
 * @example
 * ```ts
 * import { InformerEventSource, Mappers, type Reconciler } from '@steersman/core';
 * import { Secret, Service } from '@steersman/core/kinds';
 *
 * const secrets = new InformerEventSource<Secret, Service>(Secret, {
 *   secondaryToPrimaryMapper: Mappers.fromAnnotation('example.com/service'),
 * });
 * const reconciler: Reconciler<Service> = {
 *   prepareEventSources: () => [secrets],
 *   reconcile: (_, context) => context.log.info(`It has ${context.getSecondaryResources(secrets).length} Secrets`),
 * };
 * ```
 */
export class InformerEventSource<
  T extends KubernetesObject,
  P extends KubernetesObject = KubernetesObject,
  Index extends string = never,
> extends CacheSource<T, unknown, P> {
  readonly #options: InformerEventSourceOptions<T, P, Index>;
  readonly #toPrimaries: SecondaryToPrimaryMapper<T, P> | undefined;
  readonly #indexers = new Map<string, EntryIndexer<T, unknown>>();
  #client: KubernetesClient | undefined;
  /** Such a read touches no cache, so a mapper that made it may have been indexed as if it read none. */
  #wasReadWhileStopped = false;
  /** Present while it runs, if it holds only what primaries refer to. */
  #referenced: ReferencedObjects<T, P> | undefined;
  /** A mapper has met this in another source, and so has mapped to nothing. */
  #unanswered: NotFetchedError | undefined;

  /** Finds the objects that belong to a primary. */
  readonly #belonging = new MappingIndex<T>((entry) =>
    this.#callOrLog('secondaryToPrimaryMapper', entry.key, (host) =>
      resolveReferences(
        this.#toPrimaries?.(
          this.#toPrimaries.readsOnlyMetadata ? (entry.readMetadata() as T) : entry.read(),
          host,
        ),
        host.configuration.resource,
        idOf(entry.key).namespace,
      ),
    ),
  );

  /** Finds the primaries that refer to an object. The mapper sees each as a run does, with its defaults. */
  readonly #referring = new MappingIndex<P>((entry) =>
    this.#callOrLog('primaryToSecondaryMapper', entry.key, ({ configuration }) =>
      this.#referencesOf(parseObject(configuration.resource, entry.read()).object),
    ),
  );

  constructor(type: ResourceType<T>, options: InformerEventSourceOptions<NoInfer<T>, P, Index> = {}) {
    parseOptions(resourceTypeSchema, type, 'The first argument of InformerEventSource');
    parseOptions(informerOptionsSchema, options, `InformerEventSource for ${type.kind}`);
    const { labelSelector, fieldSelector, metadataOnly, transform } = options;
    const projection = transform && sourceProjection<T>(transform, () => this.running?.host.log);
    super(options.name, { type, labelSelector, fieldSelector, metadataOnly, projection }, options.namespaces);
    this.#options = options;
    this.#toPrimaries =
      options.secondaryToPrimaryMapper ??
      (options.primaryToSecondaryMapper ? undefined : Mappers.fromOwnerReferences());
  }

  /** None if it watches another cluster. */
  get permissions(): Permission[] {
    const { kubeConfig, namespaces, fieldSelector = '' } = this.#options;
    // The server takes a list or watch that selects one name for a request about that object.
    const names = /^metadata\.name==?([^,\\]+)$/.exec(fieldSelector)?.slice(1);
    return kubeConfig ? [] : [{ resource: this.resourceType, verbs: ['list', 'watch'], names, namespaces }];
  }

  /** A client for the cluster that this source watches. What it writes is readable from this source at once. */
  get client(): KubernetesClient {
    const { host } = this.#mustBeRunning();
    return this.#client ?? host.client;
  }

  /**
   * A copy of any cached object, whichever primary it belongs to. Throws if its namespace is not watched, or if the
   * object exists and the source does not hold it.
   */
  get(id: ResourceID): T | undefined {
    this.#mustBeRunning();
    if (this.resourceType.scope === 'Namespaced' && !id.namespace) {
      throw new TypeError(
        `Give the namespace of ${this.resourceType.kind} "${id.name}": get({ name, namespace }).`,
      );
    }
    return this.#find(
      resolveReferences({ name: id.name, namespace: id.namespace }, this.resourceType, undefined),
    )[0];
  }

  /**
   * Copies of all cached objects, or of those in one namespace. Throws if that one is not watched, or if the source
   * holds only what primaries refer to.
   */
  list(namespace?: string): T[] {
    const { cache, onDemand, host } = this.#mustBeRunning();
    if (namespace !== undefined) this.#mustCover(namespace);
    if (onDemand) throw notHeld(host.sourceName, `list ${this.resourceType.plural}`);
    return cache.inNamespace(namespace).map((entry) => entry.read());
  }

  /** Copies of the objects for which the named indexer gives `value`. */
  byIndex(index: Index, value: string): T[] {
    const { indexers } = this.#options;
    if (!indexers || !Object.hasOwn(indexers, index)) {
      throw new ConfigurationError(
        `The ${this.resourceType.kind} source has no index "${index}". Add it to "indexers".`,
      );
    }
    const { cache, host } = this.#mustBeRunning();
    const indexer =
      this.#indexers.get(index) ?? entryIndexer(host.log, `Indexer "${index}"`, indexers[index]);
    this.#indexers.set(index, indexer);
    return cache.lookUp(indexer, value).map((entry) => entry.read());
  }

  getSecondaryResources(primary: P): T[] {
    // The source of a conditional dependent is stopped while no primary needs it.
    const cache = this.running?.cache;
    this.#wasReadWhileStopped ||= !cache;
    if (!cache) return [];
    const { metadata } = primary;
    if (this.#options.primaryToSecondaryMapper)
      return this.#find(this.#referencesOf(primary), keyOf(metadata));
    // A run can outlast the watch of its namespace, and must not conclude that its objects are gone.
    if (!this.#options.namespaces && metadata.namespace) this.#mustCover(metadata.namespace);
    if (!metadata.namespace) this.checkIsRead(undefined);
    this.#takeUnanswered();
    const entries = this.#belonging.find(cache, keyOf(metadata), metadata.uid);
    const unanswered = this.#takeUnanswered();
    if (unanswered) throw unanswered;
    return entries.map((entry) => entry.read());
  }

  override async start(host: EventSourceHost<P>): Promise<void> {
    host.signal.addEventListener('abort', () => {
      this.#referring.drop();
      this.#belonging.drop();
      if (this.#referenced?.host === host) this.#referenced = undefined;
    });
    if (this.#wasReadWhileStopped) host.runtime.pool.reads.epoch++;
    this.#wasReadWhileStopped = false;
    await super.start(host);
  }

  /** @internal */
  protected override clusterOf(host: EventSourceHost<P>): { pool: InformerPool; writer: CachingWriter } {
    const { kubeConfig } = this.#options;
    const connection = kubeConfig && host.runtime.connectTo?.(kubeConfig, host.log);
    if (!connection) return host.runtime;
    host.signal.addEventListener('abort', () => void connection.close());
    const pool = new InformerPool({ ...host.runtime.pool.environment, connection }, host.runtime.pool.reads);
    const writer = new CachingWriter(pool);
    this.#client = new KubernetesClient({
      connection,
      writer: (write) => writer.write(write, { guard: host.runtime.guard }).catch(rethrowAsRemote),
      guard: host.runtime.guard,
      isCacheUnreliable: (type, key) => writer.isCacheUnreliable(type, key),
      namespace: connection.namespace,
      fieldManager: host.configuration.fieldManager,
    });
    return { pool, writer };
  }

  /** @internal */
  protected override onDemandCache(
    host: EventSourceHost<P>,
    pool: InformerPool,
    spec: Omit<InformerSpec<T>, 'namespace'>,
    listener: CacheListener<T, unknown>,
    options: NamespaceOrigin,
  ): OnDemandCache<T> | undefined {
    const { cacheAll, indexers, metadataOnly } = this.#options;
    if (this.#toPrimaries || indexers || cacheAll || metadataOnly) return undefined;
    const onUnheldWrite = (key: string, { author, primaryKey }: PendingWrite): void => {
      if (author === host.runtime.writer.ownWriteFilter && primaryKey !== undefined)
        this.#referenced?.holdWritten(primaryKey, key);
    };
    const cache = new OnDemandCache(pool, spec, { ...listener, onUnheldWrite }, options);
    this.#referenced = new ReferencedObjects(cache, host, this.#referring.map);
    return cache;
  }

  /** @internal */
  protected override beforeFirstWatch(): void {
    this.#referenced?.start();
    // With a primaryToSecondaryMapper, reads do not use this index.
    if (this.#toPrimaries?.readsOnlyMetadata && !this.#options.primaryToSecondaryMapper)
      this.#belonging.prepare(this.#mustBeRunning().cache);
  }

  /** @internal */
  protected primariesOf(event: CacheEvent<T>, host: EventSourceHost<P>): Iterable<string> {
    const keys = new Set(this.referrersOf(event.entry, host));
    if (keys.size === 0 && !this.#toPrimaries) return [];
    // Filters cannot judge without the content, and a needless run is better than a lost one.
    if (!event.lacksContent && !passesFilters(this.#options, event, host.log)) return [];
    this.#takeUnanswered();
    // A primary that an object has just left needs to know as much as the one that it has joined.
    for (const entry of this.#toPrimaries ? present([event.entry, event.previous]) : [])
      for (const key of this.#belonging.keysOf(entry)) keys.add(key);
    if (this.#takeUnanswered()) keys.add(EVERY_KEY);
    if (keys.delete(EVERY_KEY)) for (const { key } of host.runtime.primaries.values()) keys.add(key);
    return keys;
  }

  /** @internal */
  protected override referrersOf({ key, uid }: CacheEntry<T>, { runtime }: EventSourceHost<P>): string[] {
    if (!this.#options.primaryToSecondaryMapper) return [];
    return this.#referring.find(runtime.primaries, key, uid).map((primary) => primary.key);
  }

  #referencesOf(primary: P): ResolvedReference[] {
    const references = this.#options.primaryToSecondaryMapper?.(primary);
    return resolveReferences(references, this.resourceType, primary.metadata.namespace);
  }

  #find(references: ResolvedReference[], primaryKey?: string): T[] {
    const entries = references.map(({ key, namespace, uid }) => {
      this.#mustCover(namespace);
      const entry = this.#referenced ? this.#referenced.get(key, primaryKey) : this.running?.cache.get(key);
      return uid === undefined || entry?.uid === uid ? entry : undefined;
    });
    return [...new Set(present(entries))].map((entry) => entry.read());
  }

  #callOrLog(
    what: string,
    key: string,
    map: (host: EventSourceHost<P>) => ResolvedReference[],
  ): ResolvedReference[] {
    const host = this.running?.host;
    if (!host) return [];
    return callOrLog(host.log, what, key, [], () => {
      try {
        return map(host);
      } catch (error) {
        if (!(error instanceof NotFetchedError)) throw error;
        this.#unanswered = error;
        return [];
      }
    });
  }

  #takeUnanswered(): NotFetchedError | undefined {
    const unanswered = this.#unanswered;
    this.#unanswered = undefined;
    return unanswered;
  }

  #mustBeRunning(): Running<T, unknown, P> {
    if (this.running) return this.running;
    throw new ConfigurationError(
      `This ${this.resourceType.kind} source is not running. Return it from prepareEventSources(), or use the ` +
        `source that context.eventSources.register() resolves to, and read it during a run.`,
    );
  }

  /** Throws for a namespace that the source does not watch, because an empty result could be wrong there. */
  #mustCover(namespace: string | undefined): void {
    const { running } = this;
    if (!running?.isSynced || running.cache.covers(namespace)) return;
    this.checkIsRead(namespace);
    throw new Error(
      `Event source "${running.host.sourceName}" does not watch the namespace "${namespace}", so it cannot tell ` +
        `which ${this.resourceType.plural} are there. Keep to the watched namespaces, or widen the source's "namespaces".`,
    );
  }
}

/**
 * Rewords the error for a terminating namespace in the other cluster. A run is not retried if its primary's own
 * namespace is terminating, and a namespace of the same name in another cluster must not be mistaken for that one.
 */
function rethrowAsRemote(error: unknown): never {
  if (!isApiError(error) || !isNamespaceTerminating(error)) throw error;
  const { code, reason, message, objectName: name } = error;
  const causes = error.causes.map((cause) => ({
    ...cause,
    message: `in the other cluster, ${cause.message}`,
  }));
  throw new ApiError({ code, reason, message, details: { name, causes } });
}
