import { OBJECT_OVERHEAD, type SizeAccount } from '../client/transport/size-limit.ts';
import { isLaterVersion, type KubernetesObject } from '../resource/object.ts';
import type { CacheEntry } from './entry.ts';
import type { Fetch } from './object-fetcher.ts';
import type { CacheEvent } from './store.ts';

/** What an `OnDemandCache` knows about one key that somebody holds, whether or not the object exists. */
export class HeldObject<T extends KubernetesObject> {
  readonly key: string;
  holders = 0;
  /** What reads return. */
  entry: CacheEntry<T> | undefined;
  /** The catalog's entry that `entry` is known to have caught up with. */
  caughtUpWith: CacheEntry<T> | undefined;
  /** The catalog's events that wait for their content, oldest first. */
  events: { readonly change: CacheEvent<T>; readonly isInitial: boolean }[] | undefined;
  fetch: Fetch<T> | undefined;
  #waiters: (() => void)[] | undefined;
  /** Every content that has been readable, back to the one that the last reported event left, oldest first. */
  #versions: readonly CacheEntry<T>[] = [];
  readonly #account: SizeAccount | undefined;

  /** `account` counts the content, until {@link clear}. */
  constructor(key: string, account?: SizeAccount) {
    this.key = key;
    this.#account = account;
  }

  /** Resolves at the next {@link endFetch}. */
  whenFetchEnds(): Promise<void> {
    return new Promise((resolve) => (this.#waiters ??= []).push(resolve));
  }

  /** The fetch has succeeded or failed, or is no longer needed. */
  endFetch(): void {
    this.fetch = undefined;
    for (const resolve of this.#waiters ?? []) resolve();
    this.#waiters = undefined;
  }

  /** Makes a newer content readable. */
  advance(entry: CacheEntry<T>): void {
    this.entry = entry;
    this.#keep(this.#versions.filter(({ uid }) => uid === entry.uid).concat(entry));
  }

  /** Forgets all content. */
  clear(): void {
    this.entry = this.caughtUpWith = undefined;
    this.#keep([]);
  }

  #keep(versions: readonly CacheEntry<T>[]): void {
    this.#account?.add(sizeOf(versions) - sizeOf(this.#versions));
    this.#versions = versions;
  }

  /** Whether the content shows all that the catalog's entry stands for. */
  hasReached(listed: CacheEntry<T>): boolean {
    const { entry, caughtUpWith } = this;
    if (listed === caughtUpWith || isAtVersion(entry, listed)) return true;
    // A fetch may run ahead of the watch. But if the catalog has gone back, a restore has undone that later version.
    return isAhead(entry, listed) && caughtUpWith !== undefined && isAhead(listed, caughtUpWith);
  }

  /** The first content that shows this version of the object, or a later one. */
  contentAt(listed: CacheEntry<T>): CacheEntry<T> | undefined {
    return this.#versions.find((entry) => isAtVersion(entry, listed) || isAhead(entry, listed));
  }

  /** The catalog's event with content in place of metadata, if there is such content. Pass each event once, in order. */
  withContent(change: CacheEvent<T>): CacheEvent<T> | undefined {
    const { action, entry: listed } = change;
    if (action === 'deleted') {
      const entry = this.#versions.findLast(({ uid }) => uid === listed.uid);
      return entry && { ...change, entry };
    }
    const entry = this.contentAt(listed) ?? (this.caughtUpWith === listed ? this.entry : undefined);
    if (!entry) return undefined;
    const index = this.#versions.indexOf(entry);
    const previous = action === 'updated' ? this.#versions[index - 1] : undefined;
    if (!isAhead(entry, listed)) this.#keep(this.#versions.slice(index));
    // If a new list has skipped a version that runs could read, no one pair of contents shows all that has changed for them.
    if (change.previous && (!previous || isAhead(previous, change.previous))) return undefined;
    const isExact =
      isAtVersion(entry, listed) && previous?.resourceVersion === change.previous?.resourceVersion;
    return { ...change, entry, previous, inferred: change.inferred || !isExact };
  }
}

function sizeOf(entries: readonly Pick<CacheEntry, 'wireSize'>[]): number {
  return entries.reduce((sum, { wireSize }) => sum + wireSize + OBJECT_OVERHEAD, 0);
}

type Version = Pick<CacheEntry, 'uid' | 'resourceVersion'>;

/** Whether both are the same version of the same object. Without versions, that cannot be told. */
export function isAtVersion(one: Version | undefined, { uid, resourceVersion }: Version): boolean {
  return resourceVersion !== '' && one?.resourceVersion === resourceVersion && one.uid === uid;
}

/** Whether the first is a later version of the same object. */
export function isAhead(one: Version | undefined, of: Version): boolean {
  return one?.uid === of.uid && isLaterVersion(one.resourceVersion, of.resourceVersion);
}
