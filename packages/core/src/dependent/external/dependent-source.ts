import type { EventSourceContext, EventSourceHost, ResourceEventSource } from '../../api/event-source.ts';
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import {
  idOf,
  keyOf,
  type KubernetesObject,
  type ObjectMeta,
  type ResourceID,
} from '../../resource/object.ts';
import type { FetchContext } from '../../source/external/external-source.ts';
import { PerResourcePollingEventSource } from '../../source/external/per-resource-polling-event-source.ts';
import { PollingEventSource } from '../../source/external/polling-event-source.ts';
import type { ExternalSpec } from './options.ts';
import { StateStore, type Records } from './state-store.ts';

/** An external dependent's source: it polls the resources, and watches their state objects if there are any. */
export class ExternalDependentSource<R, P extends KubernetesObject> implements ResourceEventSource<R, P> {
  readonly name: string;
  /** @internal */
  readonly poller: PollingEventSource<R, P> | PerResourcePollingEventSource<R, P>;
  /** @internal */
  readonly store: StateStore<P> | undefined;
  /** @internal The records that runs are working on, by the primary's UID. They are ahead of the cache. */
  readonly working = new Map<string | undefined, Records>();
  readonly #keyOf: (resource: R) => string;
  /** By the primary's key, what cancels its timer. */
  readonly #timers = new Map<string, () => void>();
  #host: EventSourceHost<P> | undefined;

  /** @internal */
  constructor(spec: ExternalSpec<R, never, P>, context: EventSourceContext<P>) {
    const { options, fetch: fetchOne } = spec;
    const { name, state, period, timeout, concurrency } = options;
    this.name = name;
    this.store = state && new StateStore(state, name, options.delete !== undefined, context);
    this.#keyOf = (resource) => (state ? state.of(resource) : spec.idOf(resource));
    const shared = { name, period, timeout, id: this.#keyOf };
    const fetch = async (primary: P, { signal }: FetchContext): Promise<readonly R[] | undefined> => {
      const recorded = this.#recordedFor(primary.metadata);
      return state && recorded.length === 0 ? [] : fetchOne?.(primary, signal, recorded);
    };
    const fetchAll = options.fetchAll?.bind(options);
    if (fetchAll) {
      this.poller = new PollingEventSource<R, P>({
        ...shared,
        fetch: fetchOne && fetch,
        fetchAll: ({ signal }) => fetchAll({ signal, recorded: this.#allRecorded() }),
      });
    } else {
      this.poller = new PerResourcePollingEventSource<R, P>({ ...shared, fetch, concurrency });
      // Neither a standby replica nor a primary whose workflow has not got this far has anything to poll for.
      this.poller.isLazy = true;
    }
  }

  get failure(): Error | undefined {
    return this.store?.source.failure ?? this.poller.failure;
  }

  async start(host: EventSourceHost<P>): Promise<void> {
    this.#host = host;
    host.signal.addEventListener('abort', () => {
      for (const cancel of this.#timers.values()) cancel();
      this.#timers.clear();
    });
    await this.store?.source.start(host);
    host.signal.throwIfAborted();
    await this.poller.start(host);
  }

  async changeNamespaces(namespaces: NamespaceSet): Promise<void> {
    await this.store?.source.changeNamespaces(namespaces);
  }

  getSecondaryResources(primary: P): R[] {
    const resources = this.poller.getSecondaryResources(primary);
    if (!this.store) return resources;
    const recorded = new Set(this.#recordedFor(primary.metadata));
    return resources.filter((resource) => recorded.has(this.#keyOf(resource)));
  }

  /** @internal Throws unless this process may write on behalf of the primary. */
  guard(primary: P): void {
    this.#host?.runtime.guard(keyOf(primary.metadata));
  }

  /** @internal Runs the primary again after `delay` milliseconds, unless an earlier call is still to do so. */
  triggerLater({ metadata: { name, namespace } }: P, delay: number): void {
    const host = this.#host;
    const key = keyOf({ name, namespace });
    if (!host || host.signal.aborted || this.#timers.has(key)) return;
    const cancel = host.clock.setTimer(delay, () => {
      this.#timers.delete(key);
      host.trigger({ name, namespace });
    });
    this.#timers.set(key, cancel);
  }

  #recordedFor(primary: ObjectMeta): string[] {
    const records = this.working.get(primary.uid) ?? this.store?.cached(primary);
    return [...(records?.values() ?? [])].flatMap((record) => ('state' in record ? record.state : []));
  }

  #allRecorded(): Map<string, ResourceID> {
    const recorded = new Map<string, ResourceID>();
    for (const { key, uid } of this.store ? this.poller.primaries : []) {
      const primary = { ...idOf(key), uid };
      for (const state of this.#recordedFor(primary)) recorded.set(state, primary);
    }
    return recorded;
  }
}
