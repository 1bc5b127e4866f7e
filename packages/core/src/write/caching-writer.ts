/*
 * A controller's writes go through its CachingWriter, so that its caches show them at once.
 *
 * For example, the cache holds a ConfigMap at resourceVersion 7, and a run patches `data.mode` to "fast".
 *
 * 1. If the cached ConfigMap already says "fast", no request is sent, and the run gets the cached object.
 * 2. Otherwise the patch is sent, and the server responds with version 9. That response is put into every cache that
 *    selects the ConfigMap, with a PendingWrite, so the next read sees version 9 although the watch is still at 7.
 * 3. The watch then reports version 8, which is another writer's change, and version 9. Version 8 triggers a run as
 *    usual. Version 9 comes with its PendingWrite, by which the OwnWriteFilter knows not to trigger the same primary.
 * 4. If the request fails instead, the patch may have been stored all the same. Version 7 is then marked as possibly
 *    stale, and no write is skipped because of what it says.
 */
import { hash } from 'node:crypto';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import { PendingWrite } from '../cache/pending-write.ts';
import type { ResourceCache } from '../cache/resource-cache.ts';
import { objectPath } from '../client/paths.ts';
import { readObject } from '../client/reads.ts';
import { WireObject } from '../client/wire/wire-object.ts';
import { sendWrite, type JsonPatchOperation, type Write, type WriteResult } from '../client/write.ts';
import { idOf, keyOf, type KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { field, fromPointer, isJsonObject, jsonEqual, valueAt } from '../util/json.ts';
import { OwnWriteFilter } from './own-write-filter.ts';

/** On whose behalf a write is made. */
export interface WriteOrigin {
  /** The primary whose run writes. Absent for an event source's writes. */
  readonly primaryKey?: string | undefined;
  /** Throws once writing is no longer allowed. It is called again just before the request is sent. */
  readonly guard: () => void;
}

/** The result of a write, with what the caches made of it. */
export interface CachedWriteResult extends WriteResult {
  /** Absent for a skipped write, a dry run, a delete, and a response that shows no version of the object. */
  readonly recorded?: RecordedWrite;
}

/** A write whose outcome has been put into the caches. */
export interface RecordedWrite {
  /** What the controller's cache showed before the write. */
  readonly before: CacheEntry | undefined;
  /** The whole object after the write, also if the write went to a subresource. */
  readonly after: WireObject;
  /** Absent if `after` had to be fetched, and already shows another writer's later change. */
  readonly pendingWrite: PendingWrite | undefined;
}

/** Sends a controller's writes. It skips those that would change nothing, and makes the others readable at once. */
export class CachingWriter {
  readonly ownWriteFilter = new OwnWriteFilter();
  /**
   * The controller's own caches. Only these are used to skip a write: if one of them is behind, the event that
   * corrects it also triggers this controller, which another controller's cache would not do.
   */
  readonly caches = new Set<Pick<ResourceCache, 'spec' | 'get' | 'isUnreliable' | 'awaits'>>();
  readonly #pool: InformerPool;
  readonly #onSkip: ((write: Write) => void) | undefined;

  constructor(pool: InformerPool, onSkip?: (write: Write) => void) {
    this.#pool = pool;
    this.#onSkip = onSkip;
  }

  async write(write: Write, { primaryKey, guard }: WriteOrigin): Promise<CachedWriteResult> {
    const { connection } = this.#pool;
    guard();
    if (write.dryRun) return sendWrite(connection, write, guard);
    const key = keyOfWrite(write);
    if (write.verb === 'delete' || write.subresource === 'eviction')
      return sendWrite(connection, write, guard).finally(() => this.#markPossiblyStale(write.type, key));

    const before = this.#cached(write.type, key);
    if (before && this.#isNoOp(write, before)) {
      this.#onSkip?.(write);
      return { object: WireObject.of(before.read()), created: false };
    }

    try {
      const result = await sendWrite(connection, write, guard);
      // A subresource such as `scale` responds with an object of its own, so the parent has to be fetched.
      const isWhole =
        (write.subresource ?? 'status') === 'status' || result.object.read().kind === write.type.kind;
      const after = isWhole ? result.object : await this.#changedParent(write, key, result);
      const version = after?.metadata.resourceVersion;
      if (!after || !version) return result;
      if (before?.resourceVersion === version) before.mayBeStale = false;
      // A fetched parent may show a later change, which is another writer's.
      const isOurs = version === result.object.metadata.resourceVersion;
      const { object, created } = result;
      const author = this.ownWriteFilter;
      const pending = new PendingWrite(write, author, isOurs ? primaryKey : undefined, version, created);
      this.#pool.recordWrite(after, pending);
      if (write.verb === 'apply' && !write.always) this.#rememberApply(write, key, version);
      return { object, created, recorded: { before, after, pendingWrite: isOurs ? pending : undefined } };
    } catch (error) {
      this.#markPossiblyStale(write.type, key);
      throw error;
    }
  }

  /** Whether {@link write} would skip this write now. */
  wouldSkip(write: Write): boolean {
    const cached = this.#cached(write.type, keyOfWrite(write));
    return cached !== undefined && this.#isNoOp(write, cached);
  }

  /**
   * Fetches the object that a write goes to. Any failure gives `undefined`, because the write must not fail over
   * this read, for example when the account may patch but not get.
   */
  readLive({ type, namespace, name = '' }: Write): Promise<KubernetesObject | undefined> {
    return readObject<KubernetesObject>(this.#pool.connection, objectPath(type, namespace, name)).catch(
      () => undefined,
    );
  }

  /** Whether one of the controller's caches of this object may be far behind the server. */
  isCacheUnreliable(type: ResourceType, key: string): boolean {
    for (const cache of this.caches)
      if (cache.spec.type.id === type.id && cache.isUnreliable(key)) return true;
    return false;
  }

  /** Whether one of the controller's caches has yet to read this key's namespace, or any if the key has none. */
  awaitsNamespaceOf(key: string): boolean {
    const { namespace } = idOf(key);
    return [...this.caches].some((cache) => cache.awaits(namespace));
  }

  #isNoOp(write: Write, cached: CacheEntry): boolean {
    if (write.always || cached.mayBeStale || this.isCacheUnreliable(write.type, cached.key)) return false;
    return changesNothing(write, cached);
  }

  #cached(type: ResourceType, key: string): CacheEntry | undefined {
    for (const cache of this.caches) {
      const { spec } = cache;
      const entry =
        spec.type.id === type.id && !spec.metadataOnly && !spec.projection?.transform && cache.get(key);
      if (entry) return entry;
    }
    return undefined;
  }

  #markPossiblyStale(type: ResourceType, key: string): void {
    for (const entry of this.#pool.entriesOf(type, key)) entry.mayBeStale = true;
  }

  #rememberApply(write: Write, key: string, version: string): void {
    const entry = this.#cached(write.type, key);
    if (entry?.resourceVersion === version) entry.appliedDigest = digestOfApply(write);
  }

  async #changedParent(write: Write, key: string, result: WriteResult): Promise<WireObject | undefined> {
    if (!result.object.metadata.resourceVersion || this.#pool.entriesOf(write.type, key).length === 0)
      return undefined;
    const parent = await this.readLive(write);
    return parent && WireObject.of(parent);
  }
}

/** The cache key of the object that a write goes to. */
export function keyOfWrite({ namespace, name = '' }: Write): string {
  return keyOf({ namespace, name });
}

/** Identifies an apply. The digest is never stored or logged, so it may cover a Secret's values. */
function digestOfApply({ fieldManager, subresource, body }: Write): string {
  return hash('sha256', JSON.stringify([fieldManager, subresource, body]), 'base64');
}

/** Whether the cached version shows that the write would change nothing. It says no whenever that is unsure. */
function changesNothing(write: Write, cached: CacheEntry): boolean {
  if (cached.marked || (write.subresource ?? 'status') !== 'status') return false;
  switch (write.verb) {
    // Values alone cannot tell whether an apply drops a field that an earlier one set.
    case 'apply':
      return cached.appliedDigest !== undefined && cached.appliedDigest === digestOfApply(write);
    case 'update':
      return jsonEqual(write.body, cached.read());
    case 'mergePatch':
      return isMergedInto(write.body, cached.read());
    case 'jsonPatch': {
      const object = cached.read();
      return (write.body as JsonPatchOperation[]).every((operation) => holdsIn(operation, object));
    }
    default:
      return false;
  }
}

function isMergedInto(patch: unknown, actual: unknown): boolean {
  if (!isJsonObject(patch)) return patch === undefined || jsonEqual(patch ?? undefined, actual);
  return (
    isJsonObject(actual) && Object.keys(patch).every((key) => isMergedInto(patch[key], field(actual, key)))
  );
}

function holdsIn(operation: JsonPatchOperation, object: unknown): boolean {
  const path = fromPointer(operation.path);
  const insertsItem = operation.op === 'add' && Array.isArray(valueAt(object, path.slice(0, -1)));
  return 'value' in operation && !insertsItem && jsonEqual(operation.value, valueAt(object, path));
}
