/*
 * A store has two inputs: the watch, and the responses to our own writes. Reads use both, and events only the watch.
 *
 * For example, the watch has shown a ConfigMap at resourceVersion 7. Another writer then changes it (version 8), and
 * we patch it (version 9).
 *
 *   Input                      get() returns   Event
 *   our response, version 9    version 9       none
 *   watch event, version 8     version 9       updated, from 7 to 8
 *   watch event, version 9     version 9       updated, from 8 to 9, with our PendingWrite
 *
 * So a read never goes back in time, and the other writer's change is still reported. Until the last line, the key is
 * "ahead of the watch", and the store keeps the watch's version beside the readable one. If the response arrives after
 * the watch has passed version 9, it is ignored, because the object may have been deleted since.
 */
import type { WireObject } from '../client/wire/wire-object.ts';
import { isNewerVersion, type KubernetesObject } from '../resource/object.ts';
import type { CacheEntry } from './entry.ts';
import type { PendingWrite } from './pending-write.ts';
import type { TextArena } from './text-arena.ts';

/** A change that the server has reported. */
export interface CacheEvent<T extends KubernetesObject = KubernetesObject, S = unknown> {
  readonly action: 'added' | 'updated' | 'deleted';
  /** For a deletion, the last known state. */
  readonly entry: CacheEntry<T, S>;
  readonly previous?: CacheEntry<T, S> | undefined;
  /** It was found by comparing lists: an addition may be old, and a deletion's last state may be stale. */
  readonly inferred: boolean;
  /** Its entries are those of an `OnDemandCache`'s catalog, because the object's content is not at hand. */
  readonly lacksContent?: boolean;
  /** Our write that produced this version, if its response arrived before this event. */
  readonly pendingWrite?: PendingWrite | undefined;
}

/** Is told of a store's changes. */
export interface StoreObserver<T extends KubernetesObject, S> {
  /** What `get(key)` returns has changed, by an event or by a write of ours. It returned `old` until now. */
  onChange(key: string, entry: CacheEntry<T, S> | undefined, old: CacheEntry<T, S> | undefined): void;
  onEvent(event: CacheEvent<T, S>): void;
}

/** An extension API server may use other resourceVersions, or none. Those have no order. */
const DECIMAL = /^\d+$/;

/** A key whose readable version comes from a write that the watch has not reached. */
interface Ahead<T extends KubernetesObject, S> {
  /** The last version that the watch has shown. */
  watched: CacheEntry<T, S> | undefined;
  pendingWrites: PendingWrite[];
}

/**
 * The objects of one informer. Reads give the newest version known, from the watch or from a write's response.
 * Events follow the watch alone, so a foreign change just before a write of ours is still reported.
 */
export class Store<T extends KubernetesObject, S> {
  readonly observers = new Set<StoreObserver<T, S>>();
  /** How far the watch has come. It has reported every change up to here. Empty if the server does not say. */
  version = '';
  readonly #entries = new Map<string, CacheEntry<T, S>>();
  readonly #ahead = new Map<string, Ahead<T, S>>();
  readonly #arena: TextArena;
  readonly #toEntry: (object: WireObject<T>) => CacheEntry<T, S>;
  readonly #onError: (thrown: unknown, key: string) => void;

  /** `onError` is given what an observer throws, so that the store and the other observers carry on. */
  constructor(
    arena: TextArena,
    toEntry: (object: WireObject<T>, arena: TextArena) => CacheEntry<T, S>,
    onError: (thrown: unknown, key: string) => void,
  ) {
    this.#arena = arena;
    this.#toEntry = (object) => toEntry(object, arena);
    this.#onError = onError;
  }

  get size(): number {
    return this.#entries.size;
  }

  /** Whether its versions have an order. If not, it cannot place a write's response, and follows the watch alone. */
  get isOrdered(): boolean {
    return DECIMAL.test(this.version);
  }

  get(key: string): CacheEntry<T, S> | undefined {
    return this.#entries.get(key);
  }

  values(): Iterable<CacheEntry<T, S>> {
    return this.#entries.values();
  }

  /** By UID, the resourceVersion of each object as the watch has shown it. */
  watchedVersions(): Map<string, string> {
    const versions = new Map<string, string>();
    for (const [key, stored] of this.#entries) {
      const entry = this.#ahead.has(key) ? this.#ahead.get(key)?.watched : stored;
      if (entry) versions.set(entry.uid, entry.resourceVersion);
    }
    return versions;
  }

  /** An entry for the object: the stored one if it is this very version, as when the watch reports our own write. */
  entryFor(object: WireObject<T>): CacheEntry<T, S> {
    const stored = this.#entries.get(object.key);
    const { resourceVersion, uid = '' } = object.metadata;
    return resourceVersion && stored?.resourceVersion === resourceVersion && stored.uid === uid
      ? stored
      : this.#toEntry(object);
  }

  /** Makes a write's response readable. One that the watch has passed is ignored: it could revive a deleted object. */
  recordWrite(object: WireObject<T>, pendingWrite: PendingWrite): void {
    const version = pendingWrite.resourceVersion;
    if (!this.isOrdered || !DECIMAL.test(version) || !isNewerVersion(version, this.version)) return;
    const { key } = object;
    const stored = this.#entries.get(key);
    const ahead = this.#ahead.get(key);
    if (ahead) ahead.pendingWrites.push(pendingWrite);
    else this.#ahead.set(key, { watched: stored, pendingWrites: [pendingWrite] });
    if (!stored || isNewerVersion(version, stored.resourceVersion))
      this.#setReadable(key, this.#toEntry(object));
  }

  /** Takes in a watch event. */
  observe(object: WireObject<T>, isDeletion: boolean): void {
    const entry = isDeletion ? this.#toEntry(object) : this.entryFor(object);
    this.#moveTo(entry.resourceVersion);
    if (isDeletion) {
      this.#advance(entry.key, undefined);
      this.#emit({ action: 'deleted', entry, inferred: false });
    } else {
      const pendingWrite = this.#ahead
        .get(entry.key)
        ?.pendingWrites.find((sent) => sent.resourceVersion === this.version);
      this.#upsert(entry, false, pendingWrite);
    }
  }

  /** Takes in a bookmark. If the watch has passed a write without reporting it, its selectors do not match that object. */
  bookmark(version: string): void {
    this.#moveTo(version);
    for (const [key, { watched }] of this.#ahead) this.#advance(key, watched);
  }

  /** Takes in a whole list, and reports how it differs from what the watch had shown. */
  replace(listed: readonly CacheEntry<T, S>[], version: string): void {
    // The server was restored from a backup, so the watch will never reach the writes that are ahead of it.
    if (isNewerVersion(this.version, version)) this.forgetWrites();
    this.version = version;
    if (this.size > 0) this.#removeAllBut(new Set(listed.map(({ key }) => key)));
    for (const entry of listed) this.#upsert(entry, true, undefined);
  }

  /** A watch that began without a version may replay the existing objects in any order, so their versions are ignored. */
  #moveTo(version: string): void {
    if (this.version !== '') this.version = version;
  }

  #removeAllBut(listed: ReadonlySet<string>): void {
    for (const [key, stored] of this.#entries) {
      if (listed.has(key)) continue;
      const watched = this.#advance(key, undefined);
      const survivor = this.#entries.get(key);
      if (watched && (survivor || watched.uid !== stored.uid)) {
        this.#emit({ action: 'deleted', entry: watched, inferred: true });
      }
      if (!survivor) this.#emit({ action: 'deleted', entry: stored, inferred: true });
    }
  }

  /** Drops the responses that are ahead of the watch. */
  forgetWrites(): void {
    for (const [key, { watched }] of this.#ahead) this.#setReadable(key, watched);
    this.#ahead.clear();
  }

  #upsert(entry: CacheEntry<T, S>, inferred: boolean, pendingWrite: PendingWrite | undefined): void {
    const previous = this.#advance(entry.key, entry);
    if (previous?.uid === entry.uid) {
      if (previous.isSameVersion(entry)) return;
      return this.#emit({ action: 'updated', entry, previous, inferred, pendingWrite });
    }
    if (previous) this.#emit({ action: 'deleted', entry: previous, inferred: true });
    this.#emit({ action: 'added', entry, inferred, pendingWrite });
  }

  /** Notes what the watch shows for a key as of `version`, and returns what it showed before. */
  #advance(key: string, watched: CacheEntry<T, S> | undefined): CacheEntry<T, S> | undefined {
    const stored = this.#entries.get(key);
    const ahead = this.#ahead.get(key);
    const previous = ahead ? ahead.watched : stored;
    if (ahead && stored && isNewerVersion(stored.resourceVersion, this.version)) {
      ahead.watched = watched;
      ahead.pendingWrites = ahead.pendingWrites.filter((sent) =>
        isNewerVersion(sent.resourceVersion, this.version),
      );
    } else {
      if (ahead) this.#ahead.delete(key);
      if (watched !== stored) this.#setReadable(key, watched);
    }
    return previous;
  }

  #setReadable(key: string, entry: CacheEntry<T, S> | undefined): void {
    const old = this.#entries.get(key);
    if (entry) this.#entries.set(key, entry);
    else this.#entries.delete(key);
    this.#arena.replace(old, entry);
    this.#tell(key, (observer) => observer.onChange(key, entry, old));
  }

  #emit(event: CacheEvent<T, S>): void {
    this.#tell(event.entry.key, (observer) => observer.onEvent(event));
  }

  #tell(key: string, call: (observer: StoreObserver<T, S>) => void): void {
    for (const observer of this.observers) {
      try {
        call(observer);
      } catch (thrown) {
        this.#onError(thrown, key);
      }
    }
  }
}
