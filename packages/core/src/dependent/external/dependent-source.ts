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
import { jittered } from '../../util/backoff.ts';
import { toMilliseconds } from '../../util/duration.ts';
import { ownerKeyOf } from '../kubernetes/owner.ts';
import { filledFrom, type KeptResults } from './create-results.ts';
import type { FailedCreations } from './failed-creations.ts';
import { expectedIn, gracePeriodFor } from './missing-resources.ts';
import type { ExternalSpec } from './options.ts';
import { redactedError, secretValuesOf, withSecret } from './secret-fields.ts';
import { missingCredentials } from './service-calls.ts';
import type { CreatedRecord } from './state-format.ts';
import type { Records } from './state-source.ts';
import { StateStore } from './state-store.ts';

/** What this process remembers of one primary's external resources. */
export interface Remembered {
  /** Without `state`: the resources that are known to exist, so that a stale read does not make us create one again. */
  records?: Records;
  /** Without `state`: from when on, as a time of the clock, `records` also cover what an earlier process has made. */
  completeAt?: number;
  createResults?: KeptResults | undefined;
  failedCreations?: FailedCreations;
  /** What `importId` has named in the last run. Fetches look for these resources although they may have no record. */
  importIds?: readonly string[];
  /** Whether the last run was left waiting for the service. */
  isWaiting?: boolean;
  /** When a run last wrote or waited, as a time of the clock. */
  changedAt?: number;
}

const DEFAULT_SETTLED_PERIOD = '5m';

/** An external dependent's source: it polls the resources, and watches their state objects if there are any. */
export class ExternalDependentSource<R, P extends KubernetesObject> implements ResourceEventSource<R, P> {
  readonly name: string;
  /** @internal */
  readonly isExternalDependent = true;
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
  readonly #settledPeriod: number;
  /** By the primary's UID. */
  readonly #remembered = new Map<string | undefined, Remembered>();
  /** By the primary's key. */
  readonly #timers = new Map<string, { readonly deadline: number; cancel(): void }>();
  #host: EventSourceHost<P> | undefined;

  /** @internal */
  constructor(spec: ExternalSpec<R, never, P>, context: EventSourceContext<P>) {
    const { options } = spec;
    const { name, state, period, timeout, concurrency, rateLimiter } = options;
    this.name = name;
    this.store =
      state &&
      new StateStore(
        { ...state, deletionPolicy: options.deletionPolicy, mayImport: options.importId !== undefined },
        name,
        options.delete !== undefined,
        context,
      );
    this.period = periodSchema.parse(period);
    const settledPeriod = options.settledPeriod ?? period ?? DEFAULT_SETTLED_PERIOD;
    this.#settledPeriod = Math.max(this.period, toMilliseconds(settledPeriod, 'settledPeriod'));
    this.gracePeriod = gracePeriodFor(this.period);
    this.keyOf = (resource) => (state ? state.of(resource) : spec.idOf(resource));
    const shared = {
      name,
      period,
      timeout,
      rateLimiter,
      id: this.keyOf,
      onAddFilter: options.onAddFilter?.bind(options),
      onUpdateFilter: options.onUpdateFilter?.bind(options),
      onDeleteFilter: options.onDeleteFilter?.bind(options),
      genericFilter: options.genericFilter?.bind(options),
    };
    const fetch = async (
      primary: P,
      { signal, throttle }: FetchContext,
    ): Promise<readonly R[] | undefined> => {
      const { resource: credentials, waitingFor } =
        (await options.credentials?.keptObjectOf(primary, this.#host?.runtime.sources() ?? [])) ?? {};
      if (waitingFor !== undefined) throw missingCredentials(waitingFor);
      const recorded = this.#recordedFor(primary.metadata);
      if (state && recorded.length === 0) return [];
      return spec.fetch?.(primary, { signal, throttle, credentials }, recorded).catch((error: unknown) => {
        throw redactedError(error, this.secretValuesOf(primary, credentials));
      });
    };
    const fetchAll = options.fetchAll?.bind(options);
    if (fetchAll) {
      this.poller = new PollingEventSource<R, P>({
        ...shared,
        fetch: spec.fetch && fetch,
        fetchAll: ({ signal, throttle }) => fetchAll({ signal, throttle, recorded: this.#allRecorded() }),
      });
    } else {
      const fetchDelay =
        this.#settledPeriod > this.period ? (_: R[], primary: P) => this.#pollDelayOf(primary) : undefined;
      this.poller = new PerResourcePollingEventSource<R, P>({ ...shared, fetch, concurrency, fetchDelay });
      this.poller.firstPollWithin = this.#settledPeriod;
      // Neither a standby replica nor a primary whose workflow has not got this far has anything to poll for.
      this.poller.isLazy = true;
    }
    this.poller.triggersOnFailure = true;
    if (state) this.poller.hasNone = ({ metadata }) => this.#recordedFor(metadata).length === 0;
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
    const records = new Map(expectedIn(this.#recordsOf(primary.metadata)).map((one) => [one.state, one]));
    return resources
      .filter((resource) => recorded.has(this.keyOf(resource)))
      .map((resource) => withSecret(resource, records.get(this.keyOf(resource))));
  }

  /**
   * @internal Describes another primary that manages the same resource, if there is one. Two resources that were both
   * created are never the same, although two accounts may have given them one id.
   */
  otherManagerOf(
    primary: P,
    { state, imported }: Pick<CreatedRecord, 'state' | 'imported'>,
  ): string | undefined {
    const { uid, namespace } = primary.metadata;
    const isShared = (records: Records | undefined): boolean =>
      expectedIn(records).some((other) => other.state === state && (imported || other.imported));
    const other = this.store
      ?.othersRecording(primary, state)
      .find(({ owner, records }) => isShared(this.working.get(owner.split('@').at(-1)) ?? records));
    const id = other && idOf(ownerKeyOf(other.owner));
    // One tenant is not told the names of another.
    if (id && id.namespace === namespace) return `${primary.kind} "${id.name}"`;
    const exists = other || [...this.working].some(([owner, records]) => owner !== uid && isShared(records));
    return exists ? `another ${primary.kind}` : undefined;
  }

  /** @internal What no error about this primary may show. */
  secretValuesOf(primary: P, credentials: unknown): unknown[] {
    return secretValuesOf(credentials, this.#recordsOf(primary.metadata));
  }

  /** @internal Sets the pace of the primary's polls by how its run has gone. */
  noteRun(primary: P, hasWritten: boolean, isWaiting: boolean): void {
    const remembered = this.rememberedOf(primary);
    const isChanging = hasWritten || isWaiting || remembered.isWaiting;
    remembered.isWaiting = isWaiting;
    if (!isChanging) return;
    remembered.changedAt = this.#host?.clock.now();
    if (this.poller instanceof PerResourcePollingEventSource) this.poller.reviewDelay(primary);
  }

  /**
   * @internal Fetches again if the primary's polls keep failing, since the run may be due to corrected credentials. With
   * `fetchAll` it does not, because all primaries run at once when that fails.
   */
  async retryFailedPoll(primary: P): Promise<void> {
    if (this.poller instanceof PerResourcePollingEventSource && this.poller.lastingFailureOf(primary))
      // The poll's own failure stays on record, and is reported.
      await this.poller.refresh(primary).catch(() => {});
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

  /** A resource is polled after as long as it has been settled, so the wait doubles until it reaches its limit. */
  #pollDelayOf(primary: P): number {
    const { isWaiting, changedAt = -Infinity } = this.rememberedOf(primary);
    const settledFor = isWaiting ? 0 : (this.#host?.clock.now() ?? 0) - changedAt;
    return Math.max(this.period, jittered(Math.min(settledFor, this.#settledPeriod)));
  }

  #recordsOf(primary: ObjectMeta): Records | undefined {
    return this.working.get(primary.uid) ?? this.store?.cached(primary);
  }

  #recordedFor(primary: ObjectMeta): string[] {
    const states = expectedIn(this.#recordsOf(primary)).map(({ state }) => state);
    return [...new Set([...states, ...(this.#remembered.get(primary.uid)?.importIds ?? [])])];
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
