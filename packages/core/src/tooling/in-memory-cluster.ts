import { once } from 'node:events';
import type { RecordedEvent } from '../api/context.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { Informer, InformerEnvironment, InformerSpec } from '../cache/informer.ts';
import { parseSelectors } from '../cache/selectors.ts';
import type { KubernetesClient } from '../client/client.ts';
import { ApiError } from '../client/errors.ts';
import { collectionPath, objectPath } from '../client/paths.ts';
import { Connection } from '../client/transport/connection.ts';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import type { JsonPatchOperation } from '../client/write.ts';
import type { Cluster, Recorder } from '../controller/cluster.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { DEPENDENT_ANNOTATION, MANAGED_BY_LABEL, OWNER_ANNOTATION } from '../resource/stored-names.ts';
import { systemClock, type Clock } from '../util/clock.ts';
import { fromPointer, jsonCopy, setField, valueAt, type JsonObject } from '../util/json.ts';
import { asEstablished } from './planned-kinds.ts';
import type { Logger } from '../util/logger.ts';

/** What an {@link InMemoryCluster} holds, and how it treats the user's code. */
export interface InMemoryClusterOptions {
  readonly objects: readonly KubernetesObject[];
  /** The namespace that the option `'current'` stands for. */
  readonly namespace: string;
  readonly clock?: Clock | undefined;
  readonly log: Logger;
  /** Must keep the user's calls away from this cluster, which answers only those of the framework. */
  readonly wrapClient: (client: KubernetesClient) => KubernetesClient;
}

/** Nothing changes behind a unit run's back, so its silent watches need not be opened again for a day. */
const WATCH_IDLE_TIMEOUT = 86_400_000;

/**
 * The cluster of a unit run. It is not an API server, and merges, defaults and validates nothing. It answers only what the
 * framework itself sends: the lists and watches of informers, the applies of dependents, and the writes of its
 * own records, such as finalizers and state objects.
 */
export class InMemoryCluster implements Cluster {
  readonly pool: InformerPool;
  readonly wrapClient: (client: KubernetesClient) => KubernetesClient;
  readonly assertMayWrite = (): void => {};
  readonly events: RecordedEvent[] = [];
  /** The names of the dependents that have made a given object their own. */
  readonly adopters = new Set<string>();
  /** These three maps are keyed by {@link identityOf}. */
  readonly #given: ReadonlyMap<string, KubernetesObject>;
  readonly #stored = new Map<string, KubernetesObject>();
  readonly #applied = new Map<string, KubernetesObject>();
  /** What each path that is listed stands for. A path has a plural in it, whereas an object knows only its kind. */
  readonly #collections = new Map<string, InformerSpec>();
  #version = 1;

  constructor({ objects, namespace, clock = systemClock, log, wrapClient }: InMemoryClusterOptions) {
    this.wrapClient = wrapClient;
    this.#given = new Map(objects.map((object) => [identityOf(object), this.#store(jsonCopy(object))]));
    const connection = new LocalConnection(clock, namespace, (request) => this.#respond(request));
    this.pool = new ReportingPool(
      { connection, log, watchIdleTimeout: WATCH_IDLE_TIMEOUT, isUnitRun: true },
      (spec) => this.#collections.set(collectionPath(spec.type, spec.namespace), spec),
    );
  }

  /** The latest body that dependents have applied for each object, in the order in which they first did. */
  get applied(): KubernetesObject[] {
    return [...this.#applied.values()];
  }

  createRecorder(): Recorder {
    return {
      record: (_regarding, event) => void this.events.push({ type: 'Normal', ...event }),
      flushed: () => Promise.resolve(),
    };
  }

  /** The version of a given object that is stored now. */
  current<T extends KubernetesObject>(object: T): T {
    return this.#stored.get(identityOf(object)) as T;
  }

  #respond({ method, path: url, body = '', contentType }: ApiRequest): object {
    const [path = '', query] = url.split('?');
    if (contentType?.includes('apply')) return this.#apply(JSON.parse(body) as KubernetesObject);
    if (method === 'POST') return this.#create(JSON.parse(body) as KubernetesObject);
    const collection = this.#collectionAt(path);
    if (collection) return this.#list(collection, new URLSearchParams(query));
    const object = this.#objectAt(path);
    const details = { name: path.split('/').at(-1) };
    if (!object)
      throw new ApiError({ code: 404, reason: 'NotFound', message: `${path} was not found.`, details });
    if (method === 'DELETE') this.#stored.delete(identityOf(object));
    return method === 'PATCH' ? this.#patch(object, JSON.parse(body) as JsonPatchOperation[]) : object;
  }

  #create(body: KubernetesObject): KubernetesObject {
    const uid = `uid-of-${body.kind}-${body.metadata.namespace}-${body.metadata.name}`;
    return this.#store(asEstablished({ ...body, metadata: { uid, generation: 1, ...body.metadata } }));
  }

  /** An on-demand cache that watches all namespaces fetches its objects from single ones. */
  #collectionAt(path: string): InformerSpec | undefined {
    const [, api, namespace, plural] = /^(.*)\/namespaces\/([^/]+)\/([^/]+)$/.exec(path) ?? [];
    const everywhere = this.#collections.get(`${api}/${plural}`);
    return this.#collections.get(path) ?? (everywhere && { ...everywhere, namespace });
  }

  #list({ type, namespace }: InformerSpec, query: URLSearchParams): object {
    const selects = parseSelectors({
      type,
      labelSelector: query.get('labelSelector') ?? undefined,
      fieldSelector: query.get('fieldSelector') ?? undefined,
    });
    const items = this.#objectsOf(type).filter(
      (object) => (namespace === undefined || object.metadata.namespace === namespace) && selects(object),
    );
    return { metadata: { resourceVersion: String(this.#version) }, items };
  }

  #objectsOf(type: ResourceType): KubernetesObject[] {
    return [...this.#stored.values()].filter(
      ({ apiVersion, kind }) => apiVersion === type.apiVersion && kind === type.kind,
    );
  }

  #objectAt(path: string): KubernetesObject | undefined {
    return [...this.#collections.values()].flatMap(({ type }) =>
      this.#objectsOf(type).filter(
        ({ metadata }) => objectPath(type, metadata.namespace, metadata.name) === path,
      ),
    )[0];
  }

  /** A given object keeps its content, and only becomes the dependent's own. Any other is stored as it is applied. */
  #apply(body: KubernetesObject): KubernetesObject {
    const identity = identityOf(body);
    const { resourceVersion: _, ...metadata } = body.metadata;
    this.#applied.set(identity, { ...body, metadata });
    const given = this.#given.get(identity);
    if (!given) return this.#create({ ...body, metadata });
    const owner = this.current(given).metadata.annotations?.[OWNER_ANNOTATION];
    const { [OWNER_ANNOTATION]: newOwner, [DEPENDENT_ANNOTATION]: dependent = '' } =
      metadata.annotations ?? {};
    if (owner !== newOwner) this.adopters.add(dependent.slice(0, dependent.lastIndexOf('@')));
    return this.#store({
      ...given,
      metadata: {
        generation: 1,
        ...given.metadata,
        ownerReferences: metadata.ownerReferences ?? given.metadata.ownerReferences,
        labels: { ...given.metadata.labels, ...pick(metadata.labels, [MANAGED_BY_LABEL]) },
        annotations: {
          ...given.metadata.annotations,
          ...pick(metadata.annotations, [OWNER_ANNOTATION, DEPENDENT_ANNOTATION]),
        },
      },
    });
  }

  /** Carries out the JSON Patch of an `edit`, which demands a version. */
  #patch(object: KubernetesObject, patch: JsonPatchOperation[]): KubernetesObject {
    const patched = jsonCopy(object);
    for (const operation of patch) {
      const path = fromPointer(operation.path);
      const parent = valueAt(patched, path.slice(0, -1)) as JsonObject | unknown[];
      const key = path.at(-1) as string;
      const values = 'value' in operation ? [operation.value] : [];
      if (Array.isArray(parent)) parent.splice(Number(key), operation.op === 'add' ? 0 : 1, ...values);
      else if (values.length > 0) setField(parent, key, values[0]);
      else delete parent[key];
    }
    if (patched.metadata.resourceVersion !== object.metadata.resourceVersion)
      throw new ApiError({ code: 409, reason: 'Conflict', message: 'The object has been modified.' });
    return this.#store(patched);
  }

  #store(object: KubernetesObject): KubernetesObject {
    const { managedFields: _, ...metadata } = object.metadata;
    const stored = { ...object, metadata: { ...metadata, resourceVersion: String(++this.#version) } };
    this.#stored.set(identityOf(object), stored);
    return stored;
  }
}

/** A connection that opens no socket. Its watches stay silent, since caches learn of a write from its response. */
class LocalConnection extends Connection {
  readonly #namespace: string;
  readonly #respond: (request: ApiRequest) => object;

  constructor(clock: Clock, namespace: string, respond: (request: ApiRequest) => object) {
    super({ clock });
    this.#namespace = namespace;
    this.#respond = respond;
  }

  override get namespace(): string {
    return this.#namespace;
  }

  override async send(request: ApiRequest): Promise<ApiResponse> {
    const { stream, signal } = request;
    if (!stream || !signal) return { status: 200, body: Buffer.from(JSON.stringify(this.#respond(request))) };
    stream.opened();
    await once(signal, 'abort');
    throw signal.reason;
  }
}

/** A pool that reports each informer before it starts. */
class ReportingPool extends InformerPool {
  readonly #onAcquire: (spec: InformerSpec) => void;

  constructor(environment: InformerEnvironment, onAcquire: (spec: InformerSpec) => void) {
    super(environment);
    this.#onAcquire = onAcquire;
  }

  override acquire<T extends KubernetesObject, S>(spec: InformerSpec<T, S>): Informer<T, S> {
    this.#onAcquire(spec);
    return super.acquire(spec);
  }
}

function identityOf({ apiVersion, kind, metadata }: KubernetesObject): string {
  return `${apiVersion} ${kind} ${keyOf(metadata)}`;
}

function pick(map: Record<string, string> = {}, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(Object.entries(map).filter(([key]) => keys.includes(key)));
}
