import * as z from 'zod';
import type { EventSourceHost, Indexer } from '../api/event-source.ts';
import {
  callback,
  filterShape,
  namespacesSchema,
  parseOptions,
  resourceTypeSchema,
  selectorShape,
} from '../api/option-schemas.ts';
import type { Filters, Namespaces } from '../api/options.ts';
import { CachingWriter } from '../cache/caching-writer.ts';
import type { CacheEntry, View } from '../cache/entry.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { EntryIndexer } from '../cache/resource-cache.ts';
import type { CacheEvent } from '../cache/store.ts';
import { KubernetesClient } from '../client/client.ts';
import { Connection } from '../client/connection.ts';
import type { KubeConfigSource } from '../client/kube-config.ts';
import { ConfigurationError } from '../resource/errors.ts';
import { jsonCopy } from '../resource/json.ts';
import type { Logger } from '../resource/logger.ts';
import { idOf, keyOf, type KubernetesObject, type ResourceID } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { CacheSource } from './cache-source.ts';
import {
  Mappers,
  type PrimaryToSecondaryMapper,
  type References,
  type SecondaryToPrimaryMapper,
} from './mappers.ts';
import { entryIndexer, passesFilters, present, shielded } from './user-code.ts';

/** Which objects an informer holds, and how much of each. */
export interface InformerOptions<T extends KubernetesObject> extends Filters<T> {
  /** By default it follows the controller's, also when they change. */
  namespaces?: Namespaces;
  labelSelector?: string;
  fieldSelector?: string;
  /** Fetches and keeps only metadata. Any change to an object still triggers. */
  metadataOnly?: boolean;
  /** Reduces a copy of each object before it is cached. Its kind, name, namespace, UID and version are kept. */
  transform?(object: T): Partial<T>;
  /** Watches another cluster. Owner references do not reach there, so a mapper is needed. */
  kubeConfig?: KubeConfigSource;
}

/** Options of an {@link InformerEventSource}. */
export interface InformerEventSourceOptions<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Index extends string,
> extends InformerOptions<T> {
  name?: string;
  /** Which primaries an object belongs to. With neither mapper, those that own it. */
  secondaryToPrimaryMapper?: SecondaryToPrimaryMapper<T, P>;
  /** Which objects a primary refers to. A change to one triggers the primaries that name it, found by index. */
  primaryToSecondaryMapper?: PrimaryToSecondaryMapper<P>;
  /** For {@link InformerEventSource.byIndex}. */
  indexers?: Record<Index, Indexer<T>>;
}

const optionsSchema = z
  .strictObject({
    name: z.string().min(1).optional(),
    namespaces: namespacesSchema.optional(),
    metadataOnly: z.boolean().optional(),
    transform: callback.optional(),
    kubeConfig: z.unknown().optional(),
    secondaryToPrimaryMapper: callback.optional(),
    primaryToSecondaryMapper: callback.optional(),
    indexers: z.record(z.string(), callback).optional(),
    ...selectorShape,
    ...filterShape,
  })
  .refine(
    (options) =>
      !options.kubeConfig || (options.secondaryToPrimaryMapper ?? options.primaryToSecondaryMapper),
    'owner references do not reach into another cluster, so "kubeConfig" needs a mapper',
  );

interface Target {
  readonly key: string;
  readonly uid: string | undefined;
}

/** Watches Kubernetes objects that primaries own or refer to, caches them, and triggers those primaries. */
export class InformerEventSource<
  T extends KubernetesObject,
  P extends KubernetesObject = KubernetesObject,
  Index extends string = never,
> extends CacheSource<T, unknown, P> {
  readonly #options: InformerEventSourceOptions<T, P, Index>;
  readonly #toPrimaries: SecondaryToPrimaryMapper<T, P> | undefined;
  readonly #indexers = new Map<string, EntryIndexer<T, unknown>>();
  #client: KubernetesClient | undefined;

  constructor(type: ResourceType<T>, options: InformerEventSourceOptions<NoInfer<T>, P, Index> = {}) {
    parseOptions(resourceTypeSchema, type, 'The first argument of InformerEventSource');
    parseOptions(optionsSchema, options, `InformerEventSource for ${type.kind}`);
    const { labelSelector, fieldSelector, metadataOnly } = options;
    const view = options.transform && reducingView<T>(options, () => this.running?.host.log);
    super(options.name, { type, labelSelector, fieldSelector, metadataOnly, view }, options.namespaces);
    this.#options = options;
    this.#toPrimaries =
      options.secondaryToPrimaryMapper ??
      (options.primaryToSecondaryMapper ? undefined : Mappers.fromOwnerReferences());
  }

  /** A client for the cluster that this source watches. What it writes is readable from this source at once. */
  get client(): KubernetesClient {
    const client = this.running && (this.#client ?? this.running.host.client);
    if (!client)
      throw new Error(`The ${this.resourceType.kind} source has no client until the operator has started.`);
    return client;
  }

  /** A copy of any cached object, whichever primary it belongs to. */
  get(id: ResourceID): T | undefined {
    return this.running?.cache.get(this.resourceType.scope === 'Cluster' ? id.name : keyOf(id))?.read();
  }

  /** Copies of all cached objects, or of those in one namespace. */
  list(namespace?: string): T[] {
    return this.running?.cache.inNamespace(namespace).map((entry) => entry.read()) ?? [];
  }

  /** Copies of the objects for which the named indexer gives `value`. */
  byIndex(index: Index, value: string): T[] {
    const { indexers } = this.#options;
    if (!indexers || !Object.hasOwn(indexers, index)) {
      throw new ConfigurationError(
        `The ${this.resourceType.kind} source has no index "${index}". Add it to "indexers".`,
      );
    }
    if (!this.running) return [];
    const indexer =
      this.#indexers.get(index) ?? entryIndexer(this.running.host.log, `Indexer "${index}"`, indexers[index]);
    this.#indexers.set(index, indexer);
    return this.running.cache.lookUp(indexer, value).map((entry) => entry.read());
  }

  getSecondaryResources(primary: P): T[] {
    const cache = this.running?.cache;
    if (!cache) return [];
    const { metadata } = primary;
    const referred = this.#options.primaryToSecondaryMapper;
    const entries = referred
      ? targetsOf(referred(primary), this.resourceType, metadata.namespace).map(({ key }) => cache.get(key))
      : [keyOf(metadata), `uid:${metadata.uid}`].flatMap((value) => cache.lookUp(this.#byPrimary, value));
    return [...new Set(present(entries))].map((entry) => entry.read());
  }

  /** @internal */
  protected override clusterOf(host: EventSourceHost<P>): { pool: InformerPool; writer: CachingWriter } {
    const { kubeConfig } = this.#options;
    if (!kubeConfig) return host.runtime;
    const connection = new Connection({ kubeConfig, clock: host.clock, log: host.log });
    host.signal.addEventListener('abort', () => void connection.close());
    const pool = new InformerPool({ ...host.runtime.pool.environment, connection });
    const writer = new CachingWriter(pool);
    this.#client = new KubernetesClient({
      connection,
      writer: (write) => writer.write(write, { guard: host.runtime.guard }),
      namespace: connection.namespace,
      fieldManager: host.configuration.fieldManager,
    });
    return { pool, writer };
  }

  /** @internal */
  protected primariesOf(event: CacheEvent<T>, host: EventSourceHost<P>): Iterable<string> {
    const keys = new Set<string>();
    if (this.#options.primaryToSecondaryMapper) {
      for (const { key } of host.runtime.primaries.lookUp(this.#bySecondary, event.entry.key)) keys.add(key);
      if (keys.size === 0 && !this.#toPrimaries) return keys;
    }
    if (!passesFilters(this.#options, event, host.log)) return [];
    // A primary that an object has just left needs to know as much as the one that it has joined.
    for (const entry of present([event.entry, event.previous]))
      for (const { key } of this.#map(entry)) keys.add(key);
    return keys;
  }

  /** An owner is filed by UID, so that a successor of the same name does not inherit its objects. */
  readonly #byPrimary = (entry: CacheEntry<T>): string[] =>
    this.#map(entry).map(({ key, uid }) => (uid === undefined ? key : `uid:${uid}`));

  readonly #bySecondary = (entry: CacheEntry<P>): string[] => {
    const log = this.running?.host.log;
    if (!log) return [];
    return shielded(log, 'primaryToSecondaryMapper', entry.key, [], () => {
      const references = this.#options.primaryToSecondaryMapper?.(entry.read());
      return targetsOf(references, this.resourceType, idOf(entry.key).namespace).map(({ key }) => key);
    });
  };

  override async start(host: EventSourceHost<P>): Promise<void> {
    host.signal.addEventListener('abort', () => host.runtime.primaries.dropIndex(this.#bySecondary));
    await super.start(host);
  }

  #map(entry: CacheEntry<T>): Target[] {
    const host = this.running?.host;
    const mapper = this.#toPrimaries;
    if (!host || !mapper) return [];
    return shielded(host.log, 'secondaryToPrimaryMapper', entry.key, [], () =>
      targetsOf(mapper(entry.read(), host), host.configuration.resource, idOf(entry.key).namespace),
    );
  }
}

function targetsOf(
  references: References,
  type: ResourceType,
  defaultNamespace: string | undefined,
): Target[] {
  if (references instanceof Promise)
    throw new TypeError('A mapper has to answer at once, not with a promise.');
  return present(references).map((reference) => {
    const id =
      typeof reference === 'string'
        ? { name: reference }
        : 'metadata' in reference
          ? reference.metadata
          : reference;
    const { name, namespace = defaultNamespace, uid } = id as ResourceID & { uid?: string };
    if (type.scope === 'Cluster') return { key: name, uid };
    if (namespace === undefined) {
      throw new TypeError(
        `A cluster-scoped object has no namespace to lend: name that of ${type.kind} "${name}".`,
      );
    }
    // Not keyOf(): a name that holds a slash must not reach into another namespace.
    return { key: `${namespace || defaultNamespace}/${name}`, uid };
  });
}

function reducingView<T extends KubernetesObject>(
  options: InformerOptions<T>,
  logOf: () => Logger | undefined,
): View<T> {
  return {
    transform(object) {
      const log = logOf();
      if (!log) return object;
      const { apiVersion, kind, metadata } = object;
      const { name, namespace, uid, resourceVersion } = metadata;
      return shielded<object>(log, 'transform', keyOf(metadata), object, () => {
        const reduced = jsonCopy(options.transform?.(jsonCopy(object)));
        return {
          ...reduced,
          apiVersion,
          kind,
          metadata: { ...(reduced?.metadata ?? metadata), name, namespace, uid, resourceVersion },
        };
      });
    },
  };
}
