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
import { periodSchema, PollingEventSource } from '../../source/external/polling-event-source.ts';
import { filledFrom, type KeptResults } from './creation.ts';
import { expectedIn, gracePeriodFor } from './missing-resources.ts';
import type { ExternalSpec } from './options.ts';
import { StateStore, type Records } from './state-store.ts';

/** What this process remembers of one primary's external resources. */
export interface Remembered {
  /** Without `state`: the resources that are known to exist, so that a stale read does not make us create one again. */
  records?: Records;
  createResults?: KeptResults | undefined;
}

/** An external dependent's source: it polls the resources, and watches their state objects if there are any. */
export class ExternalDependentSource<R, P extends KubernetesObject> implements ResourceEventSource<R, P> {
  readonly name: string;
  /** @internal */
  readonly poller: PollingEventSource<R, P> | PerResourcePollingEventSource<R, P>;
  /** @internal */
  readonly store: StateStore<P> | undefined;
  /** @internal The records that runs are working on, by the primary's UID. They are ahead of the cache. */
  readonly working = new Map<string | undefined, Records>();
  /** @internal What identifies a resource among its primary's: its state, or else its id. */
  readonly keyOf: (resource: R) => string;
  /** @internal The wait between polls, in milliseconds. */
  readonly period: number;
  /** @internal How long a resource must stay missing before it is taken for gone, in milliseconds. */
  readonly gracePeriod: number;
  /** By the primary's UID. */
  readonly #remembered = new Map<string | undefined, Remembered>();
  /** By the primary's key. */
  readonly #timers = new Map<string, { readonly deadline: number; cancel(): void }>();
  #host: EventSourceHost<P> | undefined;

  /** @internal */
  constructor(spec: ExternalSpec<R, never, P>, context: EventSourceContext<P>) {
    const { options, fetch: fetchOne } = spec;
    const { name, state, period, timeout, concurrency } = options;
    this.name = name;
    this.store =
      state &&
      new StateStore(
        { ...state, deletionPolicy: options.deletionPolicy },
        name,
        options.delete !== undefined,
        context,
      );
    this.period = periodSchema.parse(period);
    this.gracePeriod = gracePeriodFor(this.period);
    this.keyOf = (resource) => (state ? state.of(resource) : spec.idOf(resource));
    const shared = {
      name,
      period,
      timeout,
      id: this.keyOf,
      onAddFilter: options.onAddFilter?.bind(options),
      onUpdateFilter: options.onUpdateFilter?.bind(options),
      onDeleteFilter: options.onDeleteFilter?.bind(options),
      genericFilter: options.genericFilter?.bind(options),
    };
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
      for (const timer of this.#timers.values()) timer.cancel();
      this.#timers.clear();
      this.#remembered.clear();
    });
    host.onPrimaryChange(({ uid, isRemoval }) => {
      if (isRemoval) this.#remembered.delete(uid);
      else if (!this.#remembered.has(uid)) this.#remembered.set(uid, {});
    });
    await this.store?.source.start(host);
    host.signal.throwIfAborted();
    await this.poller.start(host);
  }

  async changeNamespaces(namespaces: NamespaceSet): Promise<void> {
    await this.store?.source.changeNamespaces(namespaces);
  }

  getSecondaryResources(primary: P): R[] {
    const results = this.rememberedOf(primary).createResults?.byKey;
    const resources = this.poller
      .getSecondaryResources(primary)
      .map((resource) => filledFrom(resource, results?.get(this.keyOf(resource))));
    if (!this.store) return resources;
    const recorded = new Set(this.#recordedFor(primary.metadata));
    return resources.filter((resource) => recorded.has(this.keyOf(resource)));
  }

  /** @internal What is remembered goes with the primary. A run that outlasts it gets an empty object. */
  rememberedOf(primary: P): Remembered {
    return this.#remembered.get(primary.metadata.uid) ?? {};
  }

  /** @internal Throws unless this process may write on behalf of the primary. */
  guard(primary: P): void {
    this.#host?.runtime.guard(keyOf(primary.metadata));
  }

  /** @internal Runs the primary again after `delay` milliseconds, unless an earlier call will do so sooner. */
  triggerLater({ metadata: { name, namespace } }: P, delay: number): void {
    const host = this.#host;
    const key = keyOf({ name, namespace });
    if (!host || host.signal.aborted) return;
    const deadline = host.clock.now() + delay;
    const earlier = this.#timers.get(key);
    if (earlier && earlier.deadline <= deadline) return;
    earlier?.cancel();
    const cancel = host.clock.setTimer(delay, () => {
      this.#timers.delete(key);
      host.trigger({ name, namespace });
    });
    this.#timers.set(key, { deadline, cancel });
  }

  #recordedFor(primary: ObjectMeta): string[] {
    const records = this.working.get(primary.uid) ?? this.store?.cached(primary);
    return expectedIn(records).map(({ state }) => state);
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
