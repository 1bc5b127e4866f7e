import type { EventSourceHost, ResourceEventSource } from '../api/event-source.ts';
import type { Namespaces } from '../api/options.ts';
import type { CachingWriter } from '../write/caching-writer.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { InformerSpec } from '../cache/informer.ts';
import type { OnDemandCache } from '../cache/on-demand-cache.ts';
import {
  ResourceCache,
  type CacheListener,
  type NamespaceOrigin,
  type NamespaceSet,
} from '../cache/resource-cache.ts';
import { confirmKind } from '../client/discovery.ts';
import type { CacheEvent } from '../cache/store.ts';
import { ConfigurationError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';

/** The namespaces that an option stands for. */
export function resolveNamespaces(namespaces: Namespaces, pool: InformerPool): NamespaceSet {
  return namespaces === 'current' ? [pool.connection.namespace] : namespaces;
}

/** What a {@link CacheSource} has while it runs. */
export interface Running<T extends KubernetesObject, S, P extends KubernetesObject> {
  readonly host: EventSourceHost<P>;
  /** With `onDemand`, this is that cache's catalog, which holds only metadata. */
  readonly cache: ResourceCache<T, S>;
  readonly onDemand: OnDemandCache<T> | undefined;
  readonly pool: InformerPool;
  readonly writer: CachingWriter;
  /** Whether its first list is in. */
  isSynced: boolean;
}

/** An event source on an informer. Subclasses say which primaries an event concerns, and which objects are whose. */
export abstract class CacheSource<
  T extends KubernetesObject,
  S,
  P extends KubernetesObject,
> implements ResourceEventSource<T, P> {
  readonly name: string | undefined;
  readonly resourceType: ResourceType<T>;
  readonly #spec: Omit<InformerSpec<T, S>, 'namespace'>;
  /** Absent if it follows the controller's. */
  readonly #namespaces: Namespaces | undefined;
  #running: Running<T, S, P> | undefined;

  /** @internal */
  protected constructor(
    name: string | undefined,
    spec: Omit<InformerSpec<T, S>, 'namespace'>,
    namespaces?: Namespaces,
  ) {
    this.name = name;
    this.resourceType = spec.type;
    this.#spec = spec;
    this.#namespaces = namespaces;
  }

  get failure(): Error | undefined {
    return (this.#running?.onDemand ?? this.#running?.cache)?.failure;
  }

  async start(host: EventSourceHost<P>): Promise<void> {
    const { pool, writer } = this.clusterOf(host);
    if (this.resourceType.guessed) {
      await confirmKind(pool.connection, this.resourceType);
      host.signal.throwIfAborted();
    }
    if (this.#running) {
      throw new ConfigurationError(
        `Event source "${host.sourceName}" already serves a controller. Create it inside prepareEventSources().`,
      );
    }
    const listener: CacheListener<T, S> = {
      onEvent: (event, isInitial) => this.#route(running, event, isInitial),
      onRelease: (entry) => {
        for (const primaryKey of this.referrersOf(entry, host))
          host.runtime.triggerKey(primaryKey, {
            reason: 'secondary',
            source: host.sourceName,
            key: entry.key,
          });
      },
      onLateNamespace: (namespace) => {
        // The primaries in this namespace have waited for it. Any other that tried to read it has failed, and is retried.
        const isClusterScoped = host.configuration.resource.scope === 'Cluster';
        for (const { key } of host.runtime.primaries.inNamespace(isClusterScoped ? undefined : namespace))
          host.runtime.triggerKey(key, { reason: 'secondary', source: host.sourceName }, true);
      },
    };
    // Any primary may depend on any of a source's own namespaces, so none can run while one is missing.
    const needsEveryNamespace = this.#namespaces !== undefined;
    // A member of a fleet fails as a whole, so that its primaries can say that it cannot be reached.
    const namespaceSelector = host.isInMember ? undefined : host.configuration.namespaceSelector;
    const options = { needsEveryNamespace, namespaceSelector };
    const onDemand = this.onDemandCache(host, pool, this.#spec, listener, options);
    const cache =
      (onDemand?.catalog as ResourceCache<T, S> | undefined) ??
      new ResourceCache<T, S>(pool, this.#spec, listener, options);
    const running: Running<T, S, P> = (this.#running = {
      host,
      cache,
      onDemand,
      pool,
      writer,
      isSynced: false,
    });
    writer.caches.add(onDemand ?? cache);
    // This uses the signal and not stop(), which a second controller would also call after its start was refused.
    host.signal.addEventListener('abort', () => {
      this.#running = undefined;
      writer.caches.delete(onDemand ?? cache);
      (onDemand ?? cache).close();
    });
    this.beforeFirstWatch();
    await this.changeNamespaces(host.namespaces);
    if (onDemand) await onDemand.whenRecovered();
    running.isSynced = true;
  }

  async changeNamespaces(namespaces: NamespaceSet): Promise<void> {
    if (!this.#running) return;
    const { cache, onDemand, pool, host } = this.#running;
    await (onDemand ?? cache).watch(
      this.#namespaces ? resolveNamespaces(this.#namespaces, pool) : namespaces,
      this.partitionSelector(host),
    );
  }

  abstract getSecondaryResources(primary: P): T[];

  /** @internal Absent while the source is stopped. */
  protected get running(): Running<T, S, P> | undefined {
    return this.#running;
  }

  /** @internal Throws if the namespace, or without one any namespace, could not be read yet. */
  protected checkIsRead(namespace: string | undefined): void {
    const running = this.#running;
    if (!running?.cache.awaits(namespace)) return;
    const failure = running.cache.unreadNamespaces.find(
      (unread) => unread.namespace === (namespace ?? unread.namespace),
    );
    throw new Error(
      `Event source "${running.host.sourceName}" has not yet read every namespace that this run needs. ${failure?.message}`,
    );
  }

  /** @internal The cluster that it watches: the operator's own, unless a subclass overrides this. */
  protected clusterOf(host: EventSourceHost<P>): { pool: InformerPool; writer: CachingWriter } {
    return host.runtime;
  }

  /** @internal The cache of a source that holds only chosen objects. */
  protected onDemandCache(
    _host: EventSourceHost<P>,
    _pool: InformerPool,
    _spec: Omit<InformerSpec<T, S>, 'namespace'>,
    _listener: CacheListener<T, S>,
    _options: NamespaceOrigin,
  ): OnDemandCache<T> | undefined {
    return undefined;
  }

  /** @internal Called once the source counts as running, before it has read anything. */
  protected beforeFirstWatch(): void {}

  /** @internal Narrows the cache to this replica's share. Only objects that we label can be divided. */
  protected partitionSelector(_host: EventSourceHost<P>): string | undefined {
    return undefined;
  }

  /** @internal The keys of the primaries that the event should trigger. It must not throw. */
  protected abstract primariesOf(
    event: CacheEvent<T, S>,
    host: EventSourceHost<P>,
    isInitial: boolean,
  ): Iterable<string>;

  /** @internal The keys of the primaries that name the object, and so need a run if it is no longer watched. */
  protected referrersOf(_entry: CacheEntry<T, S>, _host: EventSourceHost<P>): string[] {
    return [];
  }

  #route({ host, writer }: Running<T, S, P>, event: CacheEvent<T, S>, isInitial: boolean): void {
    if (isInitial && !host.runtime.isStarted()) return;
    for (const primaryKey of this.primariesOf(event, host, isInitial)) {
      writer.ownWriteFilter.screen(this.resourceType.id, primaryKey, event, () => {
        const trigger = {
          reason: 'secondary',
          source: host.sourceName,
          action: event.action,
          key: event.entry.key,
        } as const;
        host.runtime.triggerKey(primaryKey, trigger, isInitial);
      });
    }
  }
}
