import type { ObjectRead } from '../../api/context.ts';
import type { EventSourceHost } from '../../api/event-source.ts';
import { IndexMap } from '../../cache/index-map.ts';
import { confinedTo } from '../../cache/diagnosis.ts';
import { OnDemandCache } from '../../cache/on-demand-cache.ts';
import type { CacheEvent } from '../../cache/store.ts';
import { confirmKind } from '../../client/discovery.ts';
import { nameSelector } from '../../client/reads.ts';
import { idOf, type KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { toError } from '../../util/errors.ts';
import { present } from '../user-code.ts';
import { QueryIndex, type Query } from './query-index.ts';
import { explainRefusal, type WatchTarget } from './watch-target.ts';

/** The primaries that depend on one name, or on one selector. */
export class Subscription {
  readonly watch: ReadWatch;
  /** An object's key, or a query's namespace and selector. No key begins with a slash. */
  readonly id: string;
  readonly readers = new Set<string>();

  constructor(watch: ReadWatch, id: string) {
    this.watch = watch;
    this.id = id;
  }

  /** For `explain`. */
  describe(): ObjectRead {
    return { kind: this.watch.type.kind, ...idOf(this.id) };
  }
}

/** A subscription to a selector. */
class QuerySubscription extends Subscription implements Query {
  readonly namespace: string | undefined;
  readonly labels: Query['labels'];
  /** The keys that matched at the last read. The subscription keeps their objects in the cache. */
  keys: readonly string[] = [];

  constructor(watch: ReadWatch, id: string, query: Query) {
    super(watch, id);
    this.namespace = query.namespace;
    this.labels = query.labels;
  }

  override describe(): ObjectRead {
    return { kind: this.watch.type.kind, namespace: this.namespace, labelSelector: this.labels.text };
  }
}

/** Opening a watch lists a kind's metadata, so one that is not read any more stays open for this many milliseconds. */
const LINGER = 60_000;

/** The watch of one kind in one namespace or all, with the subscriptions that it serves. It opens on the first read. */
export class ReadWatch {
  readonly type: ResourceType;
  readonly target: WatchTarget;
  readonly cache: OnDemandCache;
  readonly #host: EventSourceHost;
  readonly #subscriptions = new Map<string, Subscription>();
  readonly #queries: QueryIndex<QuerySubscription>;
  /** Finds the queries whose last result had a key. A new list may skip the one version in which that object matched. */
  readonly #lastMatches = new IndexMap();
  readonly #onUnused: () => void;
  #state: 'opening' | 'open' | 'closed' | Error = 'opening';
  #opening: Promise<void>;
  #cancelRetry: (() => void) | undefined;
  #cancelLinger: (() => void) | undefined;

  /** `onUnused` is called once it has no subscription and should be closed. */
  constructor(type: ResourceType, target: WatchTarget, host: EventSourceHost, onUnused: () => void) {
    this.type = type;
    this.target = target;
    this.#host = host;
    this.#onUnused = onUnused;
    const fieldSelector = target.name && nameSelector(target.name);
    this.cache = new OnDemandCache(
      host.runtime.pool,
      { type, fieldSelector },
      { onEvent: (event, isInitial, listed) => isInitial || this.#route(event, listed) },
    );
    this.#queries = new QueryIndex(this.cache.catalog);
    host.runtime.writer.caches.add(this.cache);
    this.#opening = this.#open(1);
  }

  /** A watch that cannot be opened fails only the runs that read it, since one primary's spec may be the cause. */
  get failure(): Error | undefined {
    const failure = this.#state === 'open' && this.#subscriptions.size > 0 ? this.cache.failure : undefined;
    return this.#host.configuration.namespaceSelector ? confinedTo(this.target.namespace, failure) : failure;
  }

  /** The subscription to one key. Give it a reader at once. */
  subscriptionTo(key: string): Subscription {
    const known = this.#subscriptions.get(key);
    if (known) return known;
    this.cache.hold(key);
    return this.#add(new Subscription(this, key));
  }

  /** The subscription to a query. Give it a reader at once. */
  subscriptionFor(query: Query): QuerySubscription {
    const id = `/${query.namespace ?? ''}/${query.labels.id}`;
    const known = this.#subscriptions.get(id) as QuerySubscription | undefined;
    if (known) return known;
    const subscription = this.#add(new QuerySubscription(this, id, query));
    this.#queries.add(subscription);
    return subscription;
  }

  removeReader(subscription: Subscription, primaryKey: string): void {
    subscription.readers.delete(primaryKey);
    if (subscription.readers.size > 0) return;
    this.#subscriptions.delete(subscription.id);
    if (subscription instanceof QuerySubscription) {
      this.#queries.delete(subscription);
      this.#lastMatches.set(subscription.id, []);
      for (const key of subscription.keys) this.cache.release(key);
    } else this.cache.release(subscription.id);
    if (this.#subscriptions.size > 0 || this.#isClosed) return;
    if (this.#state === 'open') this.#cancelLinger = this.#host.clock.setTimer(LINGER, this.#onUnused);
    else this.#onUnused();
  }

  /** Copies of a subscription's objects. `wait` is given each promise that the read has to wait for. */
  async read(
    subscription: Subscription,
    wait: (work: Promise<unknown>) => Promise<unknown>,
  ): Promise<KubernetesObject[]> {
    if (this.#state === 'opening') await wait(this.#opening);
    if (this.#state instanceof Error) throw this.#state;
    const query = subscription instanceof QuerySubscription ? subscription : undefined;
    const keys = query ? this.#holdMatches(query) : [subscription.id];
    const fetched = this.cache.whenFetched(keys);
    if (fetched) await wait(fetched);
    if (this.#isClosed) throw new Error(`Cannot read ${this.type.plural}: the controller has stopped.`);
    return keys.flatMap((key) => {
      const failure = this.cache.lacks(key) && this.cache.failureOf(key);
      if (failure) throw failure;
      const object = this.cache.get(key)?.read();
      // The content may be newer than the labels by which it was found.
      return object && (query?.labels.selects(object) ?? true) ? [object] : [];
    });
  }

  /** Asks for a run of each primary that depends on it. */
  triggerReaders(): void {
    const { runtime, sourceName } = this.#host;
    for (const { readers } of this.#subscriptions.values())
      for (const reader of readers)
        runtime.triggerKey(reader, { reason: 'secondary', source: sourceName }, true);
  }

  close(): void {
    this.#state = 'closed';
    this.#cancelRetry?.();
    this.#cancelLinger?.();
    this.#host.runtime.writer.caches.delete(this.cache);
    this.cache.close();
  }

  get #isClosed(): boolean {
    return this.#state === 'closed';
  }

  #add<S extends Subscription>(subscription: S): S {
    this.#cancelLinger?.();
    this.#subscriptions.set(subscription.id, subscription);
    return subscription;
  }

  /** It keeps trying, because a reconciler may have caught the error, and is owed a run once the CRD or the right is there. */
  async #open(attempt: number): Promise<void> {
    if (attempt > 1 && this.type.guessed) {
      await confirmKind(this.#host.runtime.pool.connection, this.type);
      if (this.#isClosed) return;
      // The plural or the scope may have been wrong, so the readers have to start over.
      if (!this.type.guessed) this.triggerReaders();
    }
    const { namespace } = this.target;
    const failure = await this.cache.watch(namespace === undefined ? 'all' : [namespace]).then(
      () => undefined,
      (error: unknown) => explainRefusal(toError(error), this.type, this.target, this.#host.namespaces),
    );
    if (this.#isClosed) return;
    this.#state = failure ?? 'open';
    if (failure) {
      const retry = (): void => void (this.#opening = this.#open(attempt + 1));
      this.#cancelRetry = this.#host.clock.setTimer(backoffDelay(RECONNECT_BACKOFF, attempt), retry);
    } else if (attempt > 1) this.triggerReaders();
  }

  #holdMatches(query: QuerySubscription): readonly string[] {
    const { equalities, selects } = query.labels;
    const candidates = this.#queries.candidatesOf(query);
    const keys = candidates
      .filter((entry) => selects(entry.read()))
      .map(({ key }) => key)
      .toSorted();
    // Stored objects have these labels, so they are valid, and safe to write into a selector.
    const labelSelector = equalities.map((pair) => pair.join('=')).join(',');
    const group = labelSelector ? { labelSelector, size: candidates.length } : undefined;
    const before = query.keys;
    query.keys = keys;
    for (const key of keys) this.cache.hold(key, group);
    // A release passes on the object's waiting events, which still concern this query.
    for (const key of before) this.cache.release(key);
    this.#lastMatches.set(query.id, keys);
    return keys;
  }

  #route(event: CacheEvent, listed: CacheEvent): void {
    const { runtime, sourceName } = this.#host;
    const { action, entry } = listed;
    const concerned = [
      ...[entry.key, ...this.#lastMatches.get(entry.key)].map((id) => this.#subscriptions.get(id)),
      // A selector that the object has just left needs to know as much as one that it has joined.
      ...present([entry, listed.previous]).flatMap((version) => this.#queries.matching(version)),
    ];
    const readers = new Set(
      present([...new Set(concerned)]).flatMap((subscription) => [...subscription.readers]),
    );
    for (const reader of readers) {
      runtime.writer.ownWriteFilter.screen(this.type.id, reader, event, () =>
        runtime.triggerKey(reader, { reason: 'secondary', source: sourceName, action, key: entry.key }),
      );
    }
  }
}
