import type { CacheEntry } from '../cache/entry.ts';
import type { ResourceCache } from '../cache/resource-cache.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { Target } from './references.ts';

let cacheReads = 0;

/** Called by each way in which user code can read a cache, so that a mapper that does so is known. */
export function noteCacheRead(): void {
  cacheReads++;
}

/** No key begins with a slash. */
const ASK_AGAIN = '/';

/** By UID too where one is given, so that a successor of the same name inherits nothing. */
const filingOf = (key: string, uid: string | undefined): string =>
  uid === undefined ? key : `${key}/${uid}`;

/**
 * Runs a mapper backwards: it finds the objects that map to a given one. The answer of a mapper that has read a
 * cache can change while its object does not, so such an object is not filed, but mapped anew at each look-up.
 */
export class MappingIndex<T extends KubernetesObject> {
  /** The targets of one object. It does not throw. */
  readonly map: (entry: CacheEntry<T>) => Target[];

  constructor(map: (entry: CacheEntry<T>) => Target[]) {
    this.map = map;
  }

  /** The objects in `cache` that map to the object with this key and UID. */
  find(cache: ResourceCache<T>, key: string, uid: string | undefined): CacheEntry<T>[] {
    const isMeant = (target: Target): boolean => target.key === key && (target.uid ?? uid) === uid;
    return [
      ...new Set([
        ...cache.lookUp(this.#indexer, key),
        ...cache.lookUp(this.#indexer, filingOf(key, uid)),
        ...cache.lookUp(this.#indexer, ASK_AGAIN).filter((entry) => this.map(entry).some(isMeant)),
      ]),
    ];
  }

  /** Stops keeping the index in a cache that lives on. */
  dropFrom(cache: ResourceCache<T>): void {
    cache.dropIndex(this.#indexer);
  }

  readonly #indexer = (entry: CacheEntry<T>): string[] => {
    const readsBefore = cacheReads;
    const targets = this.map(entry);
    return cacheReads === readsBefore ? targets.map(({ key, uid }) => filingOf(key, uid)) : [ASK_AGAIN];
  };
}
