import type { CacheEntry } from '../cache/entry.ts';
import type { EntryIndexer, ResourceCache } from '../cache/resource-cache.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { EVERY_KEY, type ResolvedReference } from './mappers.ts';

/** The index value of objects whose mapper has read a cache. No key begins with a slash. */
const NOT_INDEXABLE = '/';

/** Separates a key from a UID in an index value. No key contains it. */
const BEFORE_UID = '//';

/** The UID is included where a reference has one, so that a new object of the same name does not match. */
const indexValueOf = (key: string, uid: string | undefined): string =>
  uid === undefined ? key : key + BEFORE_UID + uid;

/**
 * Runs a mapper backwards: it finds the objects that map to a given one. If the mapper reads a cache, its result can
 * change while its object does not, so such an object is mapped again at each look-up.
 */
export class MappingIndex<T extends KubernetesObject> {
  /** What one object maps to. It does not throw. */
  readonly map: (entry: CacheEntry<T>) => ResolvedReference[];
  #index: { cache: ResourceCache<T>; epoch: number; indexer: EntryIndexer<T, unknown> } | undefined;

  constructor(map: (entry: CacheEntry<T>) => ResolvedReference[]) {
    this.map = map;
  }

  /** The objects in `cache` that map to the object with this key and UID. */
  find(cache: ResourceCache<T>, key: string, uid: string | undefined): CacheEntry<T>[] {
    const indexer = this.#indexerFor(cache);
    const isMeant = (reference: ResolvedReference): boolean =>
      reference.key === EVERY_KEY || (reference.key === key && (reference.uid ?? uid) === uid);
    return [
      ...new Set([
        ...cache.lookUp(indexer, key),
        ...cache.lookUp(indexer, indexValueOf(key, uid)),
        ...cache.lookUp(indexer, EVERY_KEY),
        ...cache.lookUp(indexer, NOT_INDEXABLE).filter((entry) => this.map(entry).some(isMeant)),
      ]),
    ];
  }

  /** Builds the index while `cache` reads its objects. Only for a mapper that reads no cache. */
  prepare(cache: ResourceCache<T>): void {
    cache.indexEagerly(this.#indexerFor(cache));
  }

  /** The keys of what the object maps to. The mapper is not called for a version that the index has just seen. */
  keysOf(entry: CacheEntry<T>): string[] {
    const index = this.#index;
    const isCurrent = index !== undefined && index.epoch === index.cache.reads.epoch;
    const values = isCurrent ? index.cache.indexedValues(index.indexer, entry) : undefined;
    return values && values[0] !== NOT_INDEXABLE
      ? values.map((value) => value.split(BEFORE_UID, 1)[0] as string)
      : this.map(entry).map(({ key }) => key);
  }

  /** Removes the index from its cache. The next look-up builds a new one. */
  drop(): void {
    this.#index?.cache.dropIndex(this.#index.indexer);
    this.#index = undefined;
  }

  #indexerFor(cache: ResourceCache<T>): EntryIndexer<T, unknown> {
    const { reads } = cache;
    if (this.#index?.cache === cache && this.#index.epoch === reads.epoch) return this.#index.indexer;
    this.drop();
    const indexer = (entry: CacheEntry<T>): string[] => {
      const { result, hasRead } = reads.track(() => this.map(entry));
      return hasRead ? [NOT_INDEXABLE] : result.map(({ key, uid }) => indexValueOf(key, uid));
    };
    this.#index = { cache, epoch: reads.epoch, indexer };
    return indexer;
  }
}
