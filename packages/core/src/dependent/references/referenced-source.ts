import type { EventSourceHost, PrimaryChange } from '../../api/event-source.ts';
import type { Namespaces } from '../../api/options.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { CacheEvent } from '../../cache/store.ts';
import { KubernetesClient } from '../../client/client.ts';
import { isApiError, isObjectNotFound } from '../../client/errors.ts';
import { idOf, isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import type { Permission } from '../../resource/permission.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import { CacheSource } from '../../source/cache-source.ts';
import { resolveReferences, type PrimaryToSecondaryMapper } from '../../source/mappers.ts';
import { callOrLog } from '../../source/user-code.ts';
import { jsonCopy } from '../../util/json.ts';
import { inUseFinalizerOf } from './in-use-finalizer.ts';
import { ReleaseQueue } from './release-queue.ts';

/** What a {@link ReferencedSource} watches. */
export interface ReferencedSourceOptions<P> {
  readonly name: string;
  /** The objects that a primary needs until its cleanup is done. */
  readonly references: PrimaryToSecondaryMapper<P>;
  readonly namespaces?: Namespaces | undefined;
}

/**
 * Watches the objects that primaries refer to, and keeps each with a finalizer for as long as a primary needs it.
 *
 * A run adds the finalizer. The source removes it, and only after the last primary has lost its own finalizer. If a run
 * removed it before that, a crash in between would leave a cleanup that has to be repeated without the object.
 */
export class ReferencedSource<T extends KubernetesObject, P extends KubernetesObject> extends CacheSource<
  T,
  unknown,
  P
> {
  readonly #options: ReferencedSourceOptions<P>;
  /** The keys of the objects that each cached primary needs, by the primary's key. */
  readonly #needs = new Map<string, readonly string[]>();
  /** The same relation, by the object's key. */
  readonly #users = new Map<string, Set<string>>();
  /** The Secrets that are in use. Of all others, which may be many and large, only the metadata is cached. */
  readonly #secrets = new Map<string, SecretRead<T>>();
  readonly #holding = new Map<string, Promise<T | undefined>>();
  #releases: ReleaseQueue | undefined;

  constructor(type: ResourceType<T>, options: ReferencedSourceOptions<P>) {
    super(options.name, { type, metadataOnly: isSecretType(type) }, options.namespaces);
    this.#options = options;
  }

  /** Absent if it follows the controller's. */
  get namespaces(): Namespaces | undefined {
    return this.#options.namespaces;
  }

  get permissions(): Permission[] {
    const { namespaces } = this;
    return [{ resource: this.resourceType, verbs: ['get', 'list', 'watch', 'patch'], namespaces }];
  }

  override async start(host: EventSourceHost<P>): Promise<void> {
    const releases = (this.#releases = new ReleaseQueue(host, (keys) => this.#release(keys, host)));
    host.signal.addEventListener('abort', () => {
      for (const map of [this.#needs, this.#users, this.#secrets]) map.clear();
    });
    host.onPrimaryChange((change) => this.#onPrimaryChange(change, host));
    await super.start(host);
    // The process may have ended between a primary's last write and the release.
    for (const entry of this.running?.cache.values() ?? [])
      if (this.#isHeldInVain(entry, host)) releases.add(entry.key);
  }

  /** The keys of the objects that the primary refers to. */
  keysOf(primary: P): string[] {
    const references = this.#options.references(primary);
    return resolveReferences(references, this.resourceType, primary.metadata.namespace).map(({ key }) => key);
  }

  /** A run has changed what its primary refers to, and must not wait for the watch to report that. */
  noteReferences(primary: P): void {
    const host = this.running?.host;
    const key = keyOf(primary.metadata);
    const entry = host?.runtime.primaries.get(key);
    if (host && entry)
      this.#onPrimaryChange({ key, uid: entry.uid, isRemoval: false, read: () => entry.read() }, host);
  }

  /** Such as `Secret "shop/keys"`. */
  describe(key: string): string {
    return `${this.resourceType.kind} "${key}"`;
  }

  /** A copy of the object, if it exists. A Secret takes one request for each of its versions. */
  async read(key: string): Promise<T | undefined> {
    const entry = this.#entryOf(key);
    if (!entry || !this.running) return undefined;
    if (!isSecretType(this.resourceType)) return entry.read();
    let read = this.#secrets.get(key);
    if (read?.version !== entry.resourceVersion) {
      const request = clientOf(this.running.host).get(this.resourceType, idOf(key));
      read = { version: entry.resourceVersion, request, secret: read?.secret };
      if (this.#users.has(key)) this.#secrets.set(key, read);
    }
    try {
      read.secret = await read.request;
      return read.secret && jsonCopy(read.secret);
    } catch (error) {
      if (this.#secrets.get(key) === read) this.#secrets.delete(key);
      throw error;
    }
  }

  /**
   * Reads the object for a primary's run, and gives it our finalizer unless it has that. An object whose deletion has
   * begun accepts none, so a primary must not begin to rely on it. Only a primary that is leaving still gets it.
   */
  async hold(key: string, primary: P): Promise<{ resource?: T; waitingFor?: string }> {
    let object = await this.read(key);
    const host = this.running?.host;
    if (object && host && !isHeld(object, host) && !isMarkedForDeletion(object)) {
      object = await this.#addFinalizer(object, primary, host);
      // The primary may have gone, or changed its reference, while this run was under way.
      if (!this.#users.has(key)) this.#releases?.add(key);
    }
    if (!object || !host) return { waitingFor: `${this.describe(key)} does not exist` };
    if (isHeld(object, host) || isMarkedForDeletion(primary)) return { resource: object };
    return { waitingFor: `${this.describe(key)} is being deleted` };
  }

  /** A Secret is among them only once a run has read it. */
  getSecondaryResources(primary: P): T[] {
    return this.keysOf(primary).flatMap((key) => {
      const entry = this.#entryOf(key);
      if (!entry || !isSecretType(this.resourceType)) return entry ? [entry.read()] : [];
      const secret = this.#secrets.get(key)?.secret;
      if (secret) return [jsonCopy(secret)];
      throw new Error(
        `${this.describe(key)} has not been read yet. Depend on "${this.name}", and use context.workflow.resultOf().`,
      );
    });
  }

  /** @internal */
  protected primariesOf({ action, entry }: CacheEvent<T>, host: EventSourceHost<P>): Iterable<string> {
    if (action === 'deleted') this.#secrets.delete(entry.key);
    // Other updates are passed over, so that two installations that disagree do not undo each other's writes for ever.
    else if ((action === 'added' || entry.marked) && this.#isHeldInVain(entry, host))
      this.#releases?.add(entry.key);
    return this.referrersOf(entry);
  }

  /** @internal */
  protected override referrersOf({ key }: CacheEntry<T>): string[] {
    return [...(this.#users.get(key) ?? [])];
  }

  /** Runs that need an object at the same time share one write, or all but the first would conflict. */
  async #addFinalizer(object: T, primary: P, host: EventSourceHost<P>): Promise<T | undefined> {
    const key = keyOf(object.metadata);
    let write = this.#holding.get(key);
    if (!write) {
      write = clientOf(host, keyOf(primary.metadata))
        .edit(this.resourceType, object, (current) => {
          if (!isHeld(current, host) && !isMarkedForDeletion(current))
            (current.metadata.finalizers ??= []).push(inUseFinalizerOf(host.configuration));
        })
        .catch(unlessNotFound)
        .finally(() => this.#holding.delete(key));
      this.#holding.set(key, write);
    }
    const held = await write;
    return held && jsonCopy(held);
  }

  #entryOf(key: string): CacheEntry<T> | undefined {
    const { namespace } = idOf(key);
    const cache = this.running?.cache;
    if (cache?.covers(namespace)) return cache.get(key);
    this.checkIsRead(namespace);
    throw new Error(
      `"${this.name}" does not watch the namespace of ${this.describe(key)}. Refer to one in a watched namespace, ` +
        `or widen its option "namespaces".`,
    );
  }

  #isHeldInVain(entry: CacheEntry<T>, host: EventSourceHost<P>): boolean {
    return !this.#users.has(entry.key) && isHeld(entry.read(), host);
  }

  /** A primary needs its objects until it is marked for deletion and the controller's finalizer is off. */
  #neededBy(primary: P, { configuration, log }: EventSourceHost<P>): readonly string[] {
    const key = keyOf(primary.metadata);
    if (isMarkedForDeletion(primary) && !primary.metadata.finalizers?.includes(configuration.finalizerName))
      return [];
    const { object, problem } = parseObject(configuration.resource, primary);
    // A spec that has become invalid may no longer name the object that the cleanup is going to need.
    const earlier = this.#needs.get(key) ?? [];
    const keys = callOrLog(log, `The reference of "${this.name}"`, key, earlier, () => this.keysOf(object));
    return problem ? [...new Set([...keys, ...earlier])] : keys;
  }

  #onPrimaryChange(change: PrimaryChange<P>, host: EventSourceHost<P>): void {
    const before = this.#needs.get(change.key) ?? [];
    const after = change.isRemoval ? [] : this.#neededBy(change.read(), host);
    if (after.length > 0) this.#needs.set(change.key, after);
    else this.#needs.delete(change.key);
    for (const key of after) this.#users.set(key, (this.#users.get(key) ?? new Set()).add(change.key));
    for (const key of before) {
      const users = this.#users.get(key);
      if (after.includes(key) || !users?.delete(change.key) || users.size > 0) continue;
      this.#users.delete(key);
      this.#secrets.delete(key);
      this.#releases?.add(key);
    }
  }

  /** Removes the finalizer from those of the objects that no primary needs. Returns the keys to try again later. */
  async #release(keys: readonly string[], host: EventSourceHost<P>): Promise<string[]> {
    const entries = keys
      .flatMap((key) => this.running?.cache.get(key) ?? [])
      .filter((entry) => this.#isHeldInVain(entry, host));
    if (entries.length === 0) return [];
    host.runtime.guard();
    const neededElsewhere = await this.#neededElsewhere(host);
    const finalizer = inUseFinalizerOf(host.configuration);
    const failures: unknown[] = [];
    for (const entry of entries.filter(({ key }) => !neededElsewhere.has(key))) {
      await clientOf(host)
        .edit(this.resourceType, entry.read(), ({ metadata }) => {
          if (!this.#users.has(entry.key) && !host.signal.aborted)
            metadata.finalizers = metadata.finalizers?.filter((other) => other !== finalizer);
        })
        .catch((error: unknown) => isApiError(error, 404) || failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
    // No event tells us when a primary outside our cache goes, and somebody is waiting for a marked object.
    return entries.filter(({ key, marked }) => marked && neededElsewhere.has(key)).map(({ key }) => key);
  }

  /**
   * What is needed by primaries that this source does not know: those of other shards, those outside the selector, and
   * those that refer through another source of this controller, which shares the finalizer.
   */
  async #neededElsewhere(host: EventSourceHost<P>): Promise<Set<string>> {
    const { configuration, runtime, namespaces } = host;
    const sources = runtime
      .sources()
      .filter(
        (source): source is ReferencedSource<T, P> =>
          source instanceof ReferencedSource && source.resourceType.id === this.resourceType.id,
      );
    const { labelSelector, fieldSelector, resource } = configuration;
    const isSelected = labelSelector || fieldSelector || runtime.partition.primarySelector();
    if (sources.length === 1 && !isSelected && !runtime.primaries.failure) return new Set();
    const scopes =
      namespaces === 'all' || resource.scope === 'Cluster'
        ? [{ allNamespaces: true }]
        : namespaces.map((namespace) => ({ namespace }));
    const primaries = await Promise.all(scopes.map((scope) => clientOf(host).list(resource, scope)));
    return new Set(
      primaries.flat().flatMap((primary) => sources.flatMap((source) => source.#neededBy(primary, host))),
    );
  }
}

/** The read of one version of a Secret. `secret` is the latest answer, which may be that of an earlier version. */
interface SecretRead<T> {
  readonly version: string;
  readonly request: Promise<T | undefined>;
  secret: T | undefined;
}

function isHeld<P extends KubernetesObject>(
  { metadata }: KubernetesObject,
  host: EventSourceHost<P>,
): boolean {
  return metadata.finalizers?.includes(inUseFinalizerOf(host.configuration)) ?? false;
}

/** The framework's own client, which a unit test does not have to stub. */
export function clientOf<P extends KubernetesObject>(
  { runtime: { pool, writer, guard }, configuration }: EventSourceHost<P>,
  primaryKey?: string,
): KubernetesClient {
  return new KubernetesClient({
    connection: pool.connection,
    writer: (write) => writer.write(write, { guard: () => guard(primaryKey) }),
    isCacheUnreliable: (type, key) => writer.isCacheUnreliable(type, key),
    namespace: undefined,
    fieldManager: configuration.fieldManager,
  });
}

/** Lets a write pass whose object has gone. */
export function unlessNotFound(error: unknown): undefined {
  if (!isObjectNotFound(error)) throw error;
}
