import { ConnectionError, isApiError } from '../client/errors.ts';
import { readObject } from '../client/reads.ts';
import { objectPath } from '../client/paths.ts';
import { WireObject } from '../client/wire/wire-object.ts';
import { sendWrite, type Write, type WriteResult } from '../client/write.ts';
import { withinDepthLimit } from '../resource/depth-limit.ts';
import { idOf, keyOf, type KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { OwnWriteFilter } from './own-write-filter.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import { changesNothing, digestOfApply } from './no-op.ts';
import { PendingWrite } from './pending-write.ts';
import type { ResourceCache } from '../cache/resource-cache.ts';
import { explainRewrites, objectId, type HotLoopLimiter } from './hot-loop-limiter.ts';

/** On whose behalf a write is made. */
export interface WriteOrigin {
  /** The primary whose run writes. Absent for an event source's writes. */
  readonly primaryKey?: string | undefined;
  readonly primaryUid?: string | undefined;
  /** Throws once writing is no longer allowed. */
  readonly guard: () => void;
  /** The brake that counts this write, if any does. */
  brakeFor?(write: Write): HotLoopLimiter | undefined;
  onBrake?(explanation: string): void;
  onWritten?(write: Write, object: WireObject): void;
  /** The write has failed, and may have landed all the same. Called before the events that it held back go on. */
  onUnanswered?(write: Write): void;
}

/** A controller's way to the server: it skips needless writes, and makes the others readable at once. */
export class CachingWriter {
  readonly echoes = new OwnWriteFilter();
  /** The controller's own caches. Only they may excuse a write, as only their events bring the controller back. */
  readonly caches = new Set<Pick<ResourceCache, 'spec' | 'get' | 'isUnreliable' | 'awaits'>>();
  readonly #pool: InformerPool;
  readonly #onSkip: ((write: Write) => void) | undefined;

  constructor(pool: InformerPool, onSkip?: (write: Write) => void) {
    this.#pool = pool;
    this.#onSkip = onSkip;
  }

  async write(write: Write, origin: WriteOrigin): Promise<WriteResult> {
    const { connection } = this.#pool;
    const { type, name, namespace } = write;
    const { primaryKey, guard } = origin;
    guard();
    if (write.dryRun) return sendWrite(connection, write, guard);
    const key = keyOf({ namespace, name: name ?? '' });
    if (write.verb === 'delete')
      return sendWrite(connection, write, guard).finally(() => this.#doubt(type, key));

    const brake = name === undefined ? undefined : origin.brakeFor?.(write);
    const cached = write.always && !brake ? undefined : this.#cached(type, key);
    const maySkip = cached && !write.always && !cached.isDoubted && !this.isCacheUnreliable(type, key);
    if (maySkip && changesNothing(write, cached)) {
      this.#onSkip?.(write);
      return { object: WireObject.of(cached.read()), created: false };
    }
    const before = brake?.isAboutToEngage(objectId(type, key)) ? await this.#readLive(write) : undefined;

    let receipt: PendingWrite | undefined;
    if (primaryKey !== undefined) this.echoes.begin(type.id, primaryKey);
    try {
      const result = await sendWrite(connection, write, guard);
      // A subresource such as `scale` answers with an object of its own, and the parent has to be fetched.
      const isWhole = (write.subresource ?? 'status') === 'status' || result.object.read().kind === type.kind;
      const object = isWhole ? result.object : await this.#changedParent(write, key, result);
      const version = object?.metadata.resourceVersion;
      if (!object || !version) return result;
      if (cached?.resourceVersion === version) cached.isDoubted = false;
      // A fetched parent may show a later change, which is somebody else's.
      const isOurs = version === result.object.metadata.resourceVersion;
      const recorded = new PendingWrite(
        write,
        this.echoes,
        isOurs ? primaryKey : undefined,
        version,
        result.created,
      );
      if (isOurs) receipt = recorded;
      this.#pool.recordWrite(object, recorded);
      if (write.verb === 'apply' && !write.always) this.#rememberApply(write, key, version);
      origin.onWritten?.(write, object);
      if (brake && version !== cached?.resourceVersion) {
        const isPrimary = object.metadata.uid === origin.primaryUid;
        const rewrite = { found: cached, written: object, created: result.created, isPrimary };
        if (brake.note(objectId(type, key), rewrite))
          origin.onBrake?.(explainRewrites(withinDepthLimit(before), object.read(), write.fieldManager));
      }
      return result;
    } catch (error) {
      this.#doubt(type, key);
      if (error instanceof ConnectionError || (isApiError(error) && error.code >= 500))
        origin.onUnanswered?.(write);
      throw error;
    } finally {
      if (primaryKey !== undefined) this.echoes.end(type.id, primaryKey, receipt);
    }
  }

  /** Whether one of the controller's caches of this object may be far behind the server. */
  isCacheUnreliable(type: ResourceType, key: string): boolean {
    for (const cache of this.caches)
      if (cache.spec.type.id === type.id && cache.isUnreliable(key)) return true;
    return false;
  }

  /** Whether one of the controller's caches has yet to read this key's namespace, or any if the key has none. */
  awaitsNamespaceOf(key: string): boolean {
    if (!this.#pool.environment.toleratesUnreadNamespaces) return false;
    const { namespace } = idOf(key);
    return [...this.caches].some((cache) => cache.awaits(namespace));
  }

  #cached(type: ResourceType, key: string): CacheEntry | undefined {
    for (const cache of this.caches) {
      const { spec } = cache;
      const entry = spec.type.id === type.id && !spec.metadataOnly && !spec.view?.transform && cache.get(key);
      if (entry) return entry;
    }
    return undefined;
  }

  #doubt(type: ResourceType, key: string): void {
    for (const entry of this.#pool.entriesOf(type, key)) entry.isDoubted = true;
  }

  #rememberApply(write: Write, key: string, version: string): void {
    const entry = this.#cached(write.type, key);
    if (entry?.resourceVersion === version) entry.appliedDigest = digestOfApply(write);
  }

  async #changedParent(write: Write, key: string, result: WriteResult): Promise<WireObject | undefined> {
    if (!result.object.metadata.resourceVersion || this.#pool.entriesOf(write.type, key).length === 0)
      return undefined;
    const parent = await this.#readLive(write);
    return parent && WireObject.of(parent);
  }

  /** These reads serve a write that must not fail over them, for want of the `get` permission or otherwise. */
  #readLive({ type, namespace, name = '' }: Write): Promise<KubernetesObject | undefined> {
    return readObject<KubernetesObject>(this.#pool.connection, objectPath(type, namespace, name)).catch(
      () => undefined,
    );
  }
}
