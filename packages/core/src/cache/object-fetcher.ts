import { listAll, listNotOlderThan, nameSelector, type Collection } from '../client/reads.ts';
import type { WireObject } from '../client/wire/wire-object.ts';
import { TOO_DEEP } from '../resource/depth-limit.ts';
import { idOf, isLaterVersion, type KubernetesObject } from '../resource/object.ts';
import { toError } from '../util/errors.ts';
import { diagnose } from './diagnosis.ts';
import { ReducedEntry, type CacheEntry } from './entry.ts';
import type { InformerPool } from './informer-pool.ts';
import { entryOf, type InformerSpec } from './informer.ts';

/** A label selector that finds the needed objects, and how many objects it matches. */
export interface FetchGroup {
  readonly labelSelector: string;
  readonly size: number;
}

/** The need for one object's content. Exactly one of `done` and `fail` is called, unless the need ends first. */
export interface Fetch<T extends KubernetesObject> {
  /** The object's metadata. The content has to be of this version, or of a later one. */
  readonly listed: CacheEntry<T>;
  readonly group: FetchGroup | undefined;
  isNeeded(): boolean;
  /** `entry` is absent if the server no longer has an object of that name. */
  done(entry: CacheEntry<T> | undefined): void;
  fail(error: Error): void;
}

/** This leaves most of the connection's capacity to the runs. */
const MAX_REQUESTS = 16;
/** A list of up to this many objects is read in one piece from the API server's cache. A longer one is paged. */
const LONGEST_UNPAGED = 50;

/**
 * Whether a list of `total` objects is the way to get `needed` of them. A request costs both ends several times what
 * one more object in a list does, but the objects that are not needed may be the large ones.
 */
export function isWorthListing(needed: number, total: () => number): boolean {
  const isFew = needed < 10;
  return needed > 1 && needed >= total() / (isFew ? 1 : 2);
}

/** One list, and the needs that it serves. */
interface ListRequest<T extends KubernetesObject> {
  readonly fetches: Fetch<T>[];
  readonly namespace: string | undefined;
  /** Present for a list of one name. */
  readonly name?: string;
  readonly labelSelector?: string;
  /** How many objects it is expected to return. */
  readonly size: number;
}

/**
 * Fetches the content of chosen objects, with no right beyond `list`. It takes an object from another cache if it can.
 * Otherwise it lists that one name, or, if most of the objects there are needed at once, their selector, namespace or kind.
 */
export class ObjectFetcher<T extends KubernetesObject> {
  readonly #pool: InformerPool;
  readonly #spec: Omit<InformerSpec<T>, 'namespace'>;
  readonly #countIn: (namespace: string | undefined) => number;
  readonly #closing = new AbortController();
  /** These wait for the next turn of the event loop, so that a burst is judged as a whole. */
  #arrived: Fetch<T>[] = [];
  readonly #waiting = new Set<ListRequest<T>>();
  #underWay = 0;

  /** `countIn` tells how many objects a list of one namespace, or of all, would return; Infinity if it is not allowed. */
  constructor(
    pool: InformerPool,
    spec: Omit<InformerSpec<T>, 'namespace'>,
    countIn: (namespace: string | undefined) => number,
  ) {
    this.#pool = pool;
    this.#spec = spec;
    this.#countIn = countIn;
  }

  get isBusy(): boolean {
    return this.#arrived.length > 0 || this.#underWay > 0;
  }

  add(fetch: Fetch<T>): void {
    if (this.#arrived.push(fetch) === 1) setImmediate(() => this.#admit());
  }

  /** Ends the paged lists that are under way, and sends no further request. */
  close(): void {
    this.#closing.abort();
  }

  #admit(): void {
    const fetches = this.#stillMissing(this.#arrived.splice(0));
    const byNamespace = groupBy(fetches, ({ listed }) => idOf(listed.key).namespace);
    if (byNamespace.size < 2 || !this.#queueIfWorthListing(fetches, undefined)) {
      for (const [namespace, inNamespace] of byNamespace) {
        if (this.#queueIfWorthListing(inNamespace, namespace)) continue;
        for (const [group, members] of groupBy(inNamespace, (fetch) => fetch.group)) {
          if (group && this.#queueIfWorthListing(members, namespace, group)) continue;
          for (const fetch of members) this.#queueAlone(fetch);
        }
      }
    }
    this.#sendWaiting();
  }

  #queueIfWorthListing(fetches: Fetch<T>[], namespace: string | undefined, group?: FetchGroup): boolean {
    const size = (): number => group?.size ?? this.#countIn(namespace);
    if (!isWorthListing(fetches.length, size)) return false;
    this.#waiting.add({ fetches, namespace, labelSelector: group?.labelSelector, size: size() });
    return true;
  }

  #queueAlone(fetch: Fetch<T>): void {
    const { namespace, name } = idOf(fetch.listed.key);
    this.#waiting.add({ fetches: [fetch], namespace, name, size: 1 });
  }

  /** Serves what another cache can, and returns the fetches that still need a request. */
  #stillMissing(fetches: Fetch<T>[]): Fetch<T>[] {
    return fetches.filter((fetch) => {
      if (!fetch.isNeeded()) return false;
      const shared = this.#fromOtherCache(fetch.listed);
      if (shared) fetch.done(shared);
      return !shared;
    });
  }

  #fromOtherCache({ key, uid, resourceVersion }: CacheEntry<T>): CacheEntry<T> | undefined {
    if (resourceVersion === '' || this.#spec.projection) return undefined;
    return this.#pool
      .entriesOf(this.#spec.type, key)
      .find(
        (entry) =>
          entry.resourceVersion === resourceVersion && entry.uid === uid && !(entry instanceof ReducedEntry),
      ) as CacheEntry<T> | undefined;
  }

  #sendWaiting(): void {
    for (const request of this.#waiting) {
      if (this.#underWay >= MAX_REQUESTS || this.#closing.signal.aborted) return;
      this.#waiting.delete(request);
      const fetches = this.#stillMissing(request.fetches);
      if (fetches.length === 0) continue;
      this.#underWay++;
      void this.#send({ ...request, fetches }).finally(() => {
        this.#underWay--;
        this.#sendWaiting();
      });
    }
  }

  async #send(request: ListRequest<T>): Promise<void> {
    const { fetches, namespace, name, labelSelector } = request;
    const collection: Collection<T> = {
      type: this.#spec.type,
      namespace,
      labelSelector: joined(this.#spec.labelSelector, labelSelector),
      fieldSelector: joined(this.#spec.fieldSelector, name && nameSelector(name)),
    };
    let found: Map<string, CacheEntry<T>>;
    try {
      found = await this.#list(collection, request);
    } catch (error) {
      if (this.#closing.signal.aborted) return;
      const failure = await diagnose(this.#pool.connection, collection, 'list', toError(error));
      for (const fetch of fetches) if (fetch.isNeeded()) fetch.fail(failure);
      return;
    }
    for (const fetch of fetches) {
      if (!fetch.isNeeded()) continue;
      const entry = found.get(fetch.listed.key);
      // An object that has only lost a label still exists for those who read it by name.
      if (!entry && labelSelector) this.#queueAlone(fetch);
      else fetch.done(entry);
    }
  }

  async #list(
    collection: Collection<T>,
    { fetches, size }: ListRequest<T>,
  ): Promise<Map<string, CacheEntry<T>>> {
    const { connection, onDemand } = this.#pool;
    const keys = new Set(fetches.map(({ listed }) => listed.key));
    const keep = (object: WireObject<T>): CacheEntry<T> | undefined =>
      keys.has(object.key) ? this.#entryOf(object) : undefined;
    const version = fetches.reduce(
      (newest, { listed }) =>
        isLaterVersion(listed.resourceVersion, newest) ? listed.resourceVersion : newest,
      '0',
    );
    // Without an ordered version, only a new read of the latest state is sure to show the change that is asked for.
    if (version === '0' || size > LONGEST_UNPAGED)
      return byKey((await listAll(connection, collection, keep, this.#closing.signal)).items);
    const send = (): Promise<(CacheEntry<T> | undefined)[]> =>
      listNotOlderThan(connection, collection, version, keep);
    const description = JSON.stringify([{ ...collection, type: collection.type.id }, version, [...keys]]);
    return byKey(await (this.#spec.projection ? send() : onDemand.share(description, send)));
  }

  #entryOf(object: WireObject<T>): CacheEntry<T> {
    if (object.isTooDeep)
      this.#pool.environment.log.warn(
        `${this.#spec.type.kind} "${object.key}" is cached only in part: ${TOO_DEEP}`,
      );
    return entryOf(this.#spec, object);
  }
}

function joined(...selectors: (string | undefined)[]): string | undefined {
  return selectors.filter(Boolean).join(',') || undefined;
}

function byKey<E extends { readonly key: string }>(entries: (E | undefined)[]): Map<string, E> {
  return new Map(entries.filter((entry) => entry !== undefined).map((entry) => [entry.key, entry]));
}

function groupBy<Item, Key>(items: readonly Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
