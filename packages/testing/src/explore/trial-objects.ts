import { isApiError, type KubernetesObject, type ObjectMeta, type ResourceType } from '@steersman/core';
import { keyOf } from '@steersman/core/extension';
import {
  toPointer,
  type ApiRequest,
  type ApiResponse,
  type Informer,
  ORPHAN_MARKER_PREFIX,
} from '@steersman/core/tooling';
import type { TestCluster } from '../cluster/test-cluster.ts';
import { describeRequest, type ProxiedRequest } from '../proxy/request.ts';
import type { ApiReader, Listing } from './api-reader.ts';
import type { Redactor } from './redaction.ts';
import { secretValuesOf } from './state-tree.ts';

/** An object that the steps or the operator have written. */
export interface Tracked {
  readonly type: ResourceType;
  readonly namespace: string | undefined;
  readonly name: string;
  /** Absent if it existed before the trial. */
  creator: 'operator' | 'user' | undefined;
  /** How often an object of this name has been created. */
  creations: number;
  /** The body of the operator's last write that held the whole object. */
  written?: string | undefined;
  /** The object as the user created it, with the labels and annotations that the user has given it since. */
  original?: KubernetesObject;
}

/** A tracked object as the server has it. */
export interface Live extends Tracked {
  readonly object: KubernetesObject;
}

/** What the server held at about one time. */
export interface View {
  readonly objects: readonly Live[];
  readonly listings: ReadonlyMap<Informer, Listing>;
}

/** Events and Leases do not count as state. The other groups hold reviews, which are not stored. */
const UNTRACKED =
  /^(events\.(events\.k8s\.io)?|leases\.coordination\.k8s\.io|\w+\.auth(entic|oriz)ation\.k8s\.io)$/;

/** Reads a request as the API server does. */
export function parseRequest({ method, path, contentType, body }: ApiRequest): ProxiedRequest {
  return describeRequest(method, path, { 'content-type': contentType }, body ?? '');
}

/** Takes over the labels and annotations that the user has written before or in this request, and none of the operator's. */
function noteUsersMetadata(users: ObjectMeta, stored: ObjectMeta, body: string): void {
  for (const field of ['labels', 'annotations'] as const) {
    const isUsers = ([key]: [string, string]): boolean =>
      users[field]?.[key] !== undefined ||
      body.includes(`"${key}":`) ||
      body.includes(toPointer([field, key]));
    users[field] = Object.fromEntries(Object.entries(stored[field] ?? {}).filter(isUsers));
  }
}

/** The objects that one trial has written. Only they are its state: whatever else the cluster holds is ignored. */
export class TrialObjects {
  readonly namespace: string;
  readonly #cluster: TestCluster;
  readonly #reader: ApiReader;
  readonly #redactor: Redactor;
  readonly #tracked = new Map<string, Tracked>();
  /** By UID without dashes. It includes the objects that are gone. */
  readonly byUid = new Map<string, Tracked>();

  constructor(namespace: string, cluster: TestCluster, reader: ApiReader, redactor: Redactor) {
    this.namespace = namespace;
    this.#cluster = cluster;
    this.#reader = reader;
    this.#redactor = redactor;
  }

  /** The kind that a request changes, if it changes any state. */
  async typeWrittenBy(request: ProxiedRequest): Promise<ResourceType | undefined> {
    const { verb, resource, group, query } = request;
    const isRead = ['get', 'list', 'watch'].includes(verb) || query['dryRun'] !== undefined;
    const isState = !UNTRACKED.test(`${resource}.${group}`) && !request.name.startsWith(ORPHAN_MARKER_PREFIX);
    return isRead || !isState ? undefined : this.#reader.typeOf(request);
  }

  /** An object's name, with its namespace if that is not the trial's. */
  nameOf({ name, namespace }: { name: string; namespace?: string | undefined }): string {
    return namespace && namespace !== this.namespace ? `${namespace}/${name}` : name;
  }

  /** Notes a write that has succeeded. */
  record(
    author: 'operator' | 'user',
    type: ResourceType,
    request: ProxiedRequest,
    response: ApiResponse,
  ): void {
    const object = JSON.parse(response.body.toString()) as KubernetesObject;
    const isWhole = object.kind === type.kind;
    const name = isWhole ? object.metadata.name : request.name;
    const namespace = request.namespace || undefined;
    const key = `${type.id} ${keyOf({ name, namespace })}`;
    const tracked = this.#tracked.get(key) ?? { type, namespace, name, creator: undefined, creations: 0 };
    this.#tracked.set(key, tracked);
    if (!isWhole) return;
    this.byUid.set(object.metadata.uid?.replaceAll('-', '') ?? key, tracked);
    if (type.id === 'secrets.v1') for (const [, value] of secretValuesOf(object)) this.#redactor.add(value);
    if (request.subresource) return;
    if (response.status === 201) {
      tracked.creator = author;
      tracked.creations++;
      if (author === 'user') tracked.original = object;
    } else if (author === 'user' && tracked.original) {
      noteUsersMetadata(tracked.original.metadata, object.metadata, request.body);
    }
    if (author === 'operator' && ['create', 'apply'].includes(request.verb)) tracked.written = request.body;
  }

  /** Reads the tracked objects, and what each of the informers should hold. Where one list serves both, it is made once. */
  async read(informers: readonly Informer[]): Promise<View> {
    const lists = new Map<string, Promise<Listing>>();
    const listOwn = (type: ResourceType): Promise<Listing> => {
      if (!lists.has(type.id)) lists.set(type.id, this.#reader.list({ type, namespace: this.namespace }));
      return lists.get(type.id) as Promise<Listing>;
    };
    const listingOf = async (informer: Informer): Promise<[Informer, Listing]> => {
      if (informer.spec.namespace !== this.namespace)
        return [informer, await this.#reader.list({ ...informer.spec, metadataOnly: true })];
      const { items, resourceVersion } = await listOwn(informer.spec.type);
      return [informer, { items: items.filter((item) => informer.selects(item)), resourceVersion }];
    };
    const find = async (tracked: Tracked): Promise<Live[]> => {
      const { type, name, namespace } = tracked;
      const object =
        namespace === this.namespace
          ? (await listOwn(type)).items.find(({ metadata }) => metadata.name === name)
          : await this.#cluster.client.get(type, { name, namespace });
      return object ? [{ ...tracked, object }] : [];
    };
    // In this order, an informer is held to every deletion by the garbage collector that the objects reflect.
    const objects = await Promise.all([...this.#tracked.values()].map(find));
    const listings = await Promise.all(informers.map(listingOf));
    return { listings: new Map(listings), objects: objects.flat() };
  }

  /** Removes what later trials and tests could meet, and what would keep the namespace from being deleted. */
  async removeAll(objects: readonly Live[], isPrimary: (type: ResourceType) => boolean): Promise<void> {
    const { client } = this.#cluster;
    const remove = async ({ type, object, creator, namespace }: Live): Promise<void> => {
      if (!creator || (namespace === this.namespace && !isPrimary(type) && !object.metadata.finalizers))
        return;
      if ((await client.delete(type, object)) !== 'terminating' || !object.metadata.finalizers) return;
      await client.patch(type, object, { metadata: { finalizers: null } }).catch((error: unknown) => {
        if (!isApiError(error, 404)) throw error;
      });
    };
    await Promise.all(objects.map(remove));
  }
}
