import type { EventSourceHost, PrimaryChange } from '../../api/event-source.ts';
import { finalizerInventoryOf } from '../../api/inventory.ts';
import type { Namespaces } from '../../api/options.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { InformerPool } from '../../cache/informer-pool.ts';
import type { InformerSpec } from '../../cache/informer.ts';
import { OnDemandCache } from '../../cache/on-demand-cache.ts';
import type { CacheListener, NamespaceOrigin } from '../../cache/resource-cache.ts';
import type { CacheEvent } from '../../cache/store.ts';
import { isApiError } from '../../client/errors.ts';
import { idOf, isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import type { Permission } from '../../resource/permission.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import { CacheSource } from '../../source/cache-source.ts';
import { resolveReferences, type PrimaryToSecondaryMapper } from '../../source/mappers.ts';
import { NotFetchedError } from '../../source/reads/referenced-objects.ts';
import { callOrLog } from '../../source/user-code.ts';
import { jsonCopy } from '../../util/json.ts';
import {
  clientOf,
  hasPeerWithOtherReferences,
  inUseFinalizerOf,
  unlessNotFound,
} from './in-use-finalizer.ts';
import { listLive } from './live-list.ts';
import { ReleaseQueue } from './release-queue.ts';

/** What a {@link ReferencedSource} watches. */
export interface ReferencedSourceOptions<T, P> {
  readonly name: string;
  /** The objects that a primary needs until its cleanup is done. */
  readonly references: PrimaryToSecondaryMapper<P>;
  /** Whether a primary's reference counts towards the object's finalizer. By default each does. */
  readonly mayKeep?: (primary: P, object: T) => boolean;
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
  readonly isReference = true;
  readonly #options: ReferencedSourceOptions<T, P>;
  /** The keys of the objects that each cached primary refers to, by the primary's key. */
  readonly #references = new Map<string, readonly string[]>();
  /** The same relation, by the object's key. */
  readonly #referrers = new Map<string, Set<string>>();
  readonly #holding = new Map<string, Promise<T | undefined>>();
  #releases: ReleaseQueue | undefined;

  constructor(type: ResourceType<T>, options: ReferencedSourceOptions<T, P>) {
    super(options.name, { type }, options.namespaces);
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
    this.#releases = new ReleaseQueue(host, (keys) => this.#release(keys, host));
    host.signal.addEventListener('abort', () => {
      this.#references.clear();
      this.#referrers.clear();
    });
    await super.start(host);
    // The process may have ended between a primary's last write and the release.
    for (const entry of this.running?.cache.values() ?? [])
      if (this.#isHeldInVain(entry, host)) this.#releases.add(entry.key);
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
    const onDemand = this.running?.onDemand;
    onDemand?.hold(key);
    try {
      await onDemand?.whenFetched([key]);
      // An earlier version would do harm, because it may hold credentials that have been replaced.
      const failure = onDemand?.failureOf(key);
      if (failure) throw failure;
      return this.#entryOf(key)?.read();
    } finally {
      onDemand?.release(key);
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
      if (!this.#isNeeded(key, host)) this.#releases?.add(key);
    }
    if (!object || !host) return { waitingFor: `${this.describe(key)} does not exist` };
    if (isHeld(object, host) || isMarkedForDeletion(primary)) return { resource: object };
    return { waitingFor: `${this.describe(key)} is being deleted` };
  }

  /**
   * Keeps what a paused primary's cleanup is going to need. No dependent runs to do that, though a changed reference
   * releases the earlier object. A source with `mayKeep` follows a record, which only a run changes.
   */
  async holdForPaused(primary: P): Promise<void> {
    const { host, cache } = this.running ?? {};
    if (!host || this.#options.mayKeep) return;
    if (!primary.metadata.finalizers?.includes(host.configuration.finalizerName)) return;
    for (const key of this.#references.get(keyOf(primary.metadata)) ?? [])
      if (cache?.covers(idOf(key).namespace)) await this.hold(key, primary);
  }

  getSecondaryResources(primary: P): T[] {
    return this.keysOf(primary).flatMap((key) => this.#entryOf(key)?.read() ?? []);
  }

  /** @internal Secrets may be many and large, so only those that are referred to are cached with their content. */
  protected override onDemandCache(
    _host: EventSourceHost<P>,
    pool: InformerPool,
    spec: Omit<InformerSpec<T>, 'namespace'>,
    listener: CacheListener<T, unknown>,
    options: NamespaceOrigin,
  ): OnDemandCache<T> | undefined {
    return isSecretType(spec.type) ? new OnDemandCache(pool, spec, listener, options) : undefined;
  }

  /** @internal */
  protected override beforeFirstWatch(): void {
    const host = this.running?.host;
    host?.onPrimaryChange((change) => this.#onPrimaryChange(change, host));
  }

  /** @internal */
  protected primariesOf({ action, entry }: CacheEvent<T>, host: EventSourceHost<P>): Iterable<string> {
    // Other updates are passed over, so that two installations that disagree do not undo each other's writes for ever.
    const mayRelease = action === 'added' || (action === 'updated' && entry.marked);
    if (mayRelease && this.#isHeldInVain(entry, host)) this.#releases?.add(entry.key);
    return this.referrersOf(entry);
  }

  /** @internal */
  protected override referrersOf({ key }: CacheEntry<T>): string[] {
    return [...(this.#referrers.get(key) ?? [])];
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
    const { cache, onDemand } = this.running ?? {};
    if (onDemand?.lacks(key)) {
      const fetched = onDemand.whenFetched([key]);
      if (fetched) throw new NotFetchedError(`${this.describe(key)} is still being fetched.`, fetched);
      throw onDemand.failureOf(key) ?? new Error(`No cached primary refers to ${this.describe(key)}.`);
    }
    if (cache?.covers(namespace)) return (onDemand ?? cache).get(key);
    this.checkIsRead(namespace);
    throw new Error(
      `"${this.name}" does not watch the namespace of ${this.describe(key)}. Refer to one in a watched namespace, ` +
        `or widen its option "namespaces".`,
    );
  }

  #isHeldInVain(entry: CacheEntry<T>, host: EventSourceHost<P>): boolean {
    return !this.#isNeeded(entry.key, host) && isHeld(entry.readMetadata(), host);
  }

  /** Whether a cached primary needs the object. */
  #isNeeded(key: string, host: EventSourceHost<P>): boolean {
    for (const primaryKey of this.#referrers.get(key) ?? []) {
      const primary = host.runtime.primaries.get(primaryKey);
      if (!primary || (primary.marked && isCleanedUp(primary.readMetadata(), host))) continue;
      if (!this.#options.mayKeep) return true;
      const object = (this.running?.onDemand ?? this.running?.cache)?.get(key)?.read();
      if (this.#mayKeep(primary.read(), object)) return true;
    }
    return false;
  }

  #mayKeep(primary: P, object: T | undefined): boolean {
    return !object || (this.#options.mayKeep?.(primary, object) ?? true);
  }

  #referencesOf(primary: P, { configuration, log }: EventSourceHost<P>): readonly string[] {
    const key = keyOf(primary.metadata);
    const { object, problem } = parseObject(configuration.resource, primary);
    // A spec that has become invalid may no longer name the object that the cleanup is going to need.
    const earlier = this.#references.get(key) ?? [];
    const keys = callOrLog(log, `The reference of "${this.name}"`, key, earlier, () => this.keysOf(object));
    return problem ? [...new Set([...keys, ...earlier])] : keys;
  }

  #onPrimaryChange(change: PrimaryChange<P>, host: EventSourceHost<P>): void {
    const onDemand = this.running?.onDemand;
    const before = this.#references.get(change.key) ?? [];
    const after = change.isRemoval ? [] : this.#referencesOf(change.read(), host);
    if (after.length > 0) this.#references.set(change.key, after);
    else this.#references.delete(change.key);
    for (const key of after) {
      this.#referrers.set(key, (this.#referrers.get(key) ?? new Set()).add(change.key));
      onDemand?.hold(key);
    }
    for (const key of before) {
      const referrers = this.#referrers.get(key);
      if (!after.includes(key) && referrers?.delete(change.key) && referrers.size === 0)
        this.#referrers.delete(key);
      onDemand?.release(key);
      if (!this.#isNeeded(key, host)) this.#releases?.add(key);
    }
  }

  /** Removes the finalizer from those of the objects that no primary needs. Returns the keys to try again later. */
  async #release(keys: readonly string[], host: EventSourceHost<P>): Promise<string[]> {
    const entries = keys
      .flatMap((key) => this.running?.cache.get(key) ?? [])
      .filter((entry) => this.#isHeldInVain(entry, host));
    if (entries.length === 0) return [];
    host.runtime.guard();
    if (hasPeerWithOtherReferences(host)) return entries.map(({ key }) => key);
    const neededElsewhere = await this.#neededElsewhere(host, entries);
    const finalizer = inUseFinalizerOf(host.configuration);
    const failures: unknown[] = [];
    for (const entry of entries.filter(({ key }) => !neededElsewhere.has(key))) {
      await clientOf(host)
        .edit(this.resourceType, entry.read(), ({ metadata }) => {
          if (!this.#isNeeded(entry.key, host) && !host.signal.aborted)
            metadata.finalizers = metadata.finalizers?.filter((other) => other !== finalizer);
        })
        .catch((error: unknown) => isApiError(error, 404) || failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
    // No event tells us when a primary outside our cache goes, and somebody is waiting for a marked object.
    return entries.filter(({ key, marked }) => marked && neededElsewhere.has(key)).map(({ key }) => key);
  }

  /**
   * What is needed by primaries that this source does not know: those of other shards, those outside the selectors, and
   * those that refer through another source of this controller, which shares the finalizer.
   */
  async #neededElsewhere(host: EventSourceHost<P>, entries: readonly CacheEntry<T>[]): Promise<Set<string>> {
    const { configuration, runtime } = host;
    const sources = runtime
      .sources()
      .filter(
        (source): source is ReferencedSource<T, P> =>
          source instanceof ReferencedSource && source.resourceType.id === this.resourceType.id,
      );
    const { labelSelector, fieldSelector, namespaceSelector, resource } = configuration;
    const isSelected =
      labelSelector || fieldSelector || namespaceSelector || runtime.partition.primarySelector();
    if (sources.length === 1 && !isSelected && !runtime.primaries.failure) return new Set();
    const objects = new Map<string, T | undefined>();
    if (sources.some((source) => source.#options.mayKeep))
      for (const { key } of entries) objects.set(key, await this.read(key));
    const neededBy = (primary: P): string[] =>
      isCleanedUp(primary, host)
        ? []
        : sources.flatMap((source) =>
            source.#referencesOf(primary, host).filter((key) => source.#mayKeep(primary, objects.get(key))),
          );
    return new Set(await listLive(host, resource, undefined, neededBy));
  }
}

/** Whether the primary is marked for deletion, and has the controller's finalizer under none of its names. */
function isCleanedUp<P extends KubernetesObject>(
  primary: KubernetesObject,
  { configuration, runtime }: EventSourceHost<P>,
): boolean {
  const { finalizers = [] } = primary.metadata;
  if (!isMarkedForDeletion(primary) || finalizers.includes(configuration.finalizerName)) return false;
  const formerNames = runtime.inventoryOf?.(finalizerInventoryOf(configuration)).read() ?? [];
  return !formerNames.some((name) => finalizers.includes(name));
}

function isHeld<P extends KubernetesObject>(
  { metadata }: KubernetesObject,
  host: EventSourceHost<P>,
): boolean {
  return metadata.finalizers?.includes(inUseFinalizerOf(host.configuration)) ?? false;
}
