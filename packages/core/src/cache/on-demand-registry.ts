import type { WireObject } from '../client/wire/wire-object.ts';
import { idOf } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { CacheEntry } from './entry.ts';
import type { PendingWrite } from './pending-write.ts';

/** What the pool needs of an `OnDemandCache`, which holds objects outside any informer. */
export interface OnDemandObjects {
  readonly isFetching: boolean;
  get(key: string): CacheEntry | undefined;
  /** It is called after the informers have recorded the write. */
  recordWrite(object: WireObject, pendingWrite: PendingWrite): void;
}

/** The on-demand caches of one cluster, so that a write reaches them and they do not repeat each other's requests. */
export class OnDemandRegistry {
  /** By resource type id and namespace, so that a write costs the same however many namespaces are watched. */
  readonly #registrations = new Map<string, Set<{ readonly cache: OnDemandObjects }>>();
  readonly #requests = new Map<string, Promise<unknown>>();

  get isFetching(): boolean {
    return [...this.#registrations.values()].some((all) => [...all].some(({ cache }) => cache.isFetching));
  }

  /** Registers a cache for these namespaces, and returns the function that undoes this one call. */
  add(type: ResourceType, namespaces: 'all' | readonly string[], cache: OnDemandObjects): () => void {
    const registration = { cache };
    const ids = (namespaces === 'all' || type.scope === 'Cluster' ? [''] : namespaces).map(
      (namespace) => `${type.id}/${namespace}`,
    );
    for (const id of ids)
      this.#registrations.set(id, (this.#registrations.get(id) ?? new Set()).add(registration));
    return () => {
      for (const id of ids) {
        const all = this.#registrations.get(id);
        if (all?.delete(registration) && all.size === 0) this.#registrations.delete(id);
      }
    };
  }

  /** The caches that may hold the object with this key. */
  covering(type: ResourceType, key: string): OnDemandObjects[] {
    if (this.#registrations.size === 0) return [];
    const { namespace } = idOf(key);
    return (namespace === undefined ? [''] : ['', namespace]).flatMap((each) =>
      Array.from(this.#registrations.get(`${type.id}/${each}`) ?? [], ({ cache }) => cache),
    );
  }

  /** Calls `send`, unless a request with this description is under way. */
  share<R>(description: string, send: () => Promise<R>): Promise<R> {
    let request = this.#requests.get(description);
    if (!request)
      this.#requests.set(description, (request = send().finally(() => this.#requests.delete(description))));
    return request as Promise<R>;
  }
}
