import { setMaxListeners } from 'node:events';
import * as z from 'zod';
import { idOfReference, type PrimaryReference } from '../../api/context.ts';
import type { EventSourceHost, PrimaryChange, ResourceEventSource } from '../../api/event-source.ts';
import { callback, filterShape, positiveDuration } from '../../api/option-schemas.ts';
import type { Filters } from '../../api/options.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { ConfigurationError, retryAfterOf } from '../../util/errors.ts';
import { field } from '../../util/json.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { toMilliseconds, type Duration } from '../../util/duration.ts';
import { passesFilters, present } from '../user-code.ts';
import { copyData } from './data.ts';
import { PrimaryEntry, Sequence, type ItemChange, type Items } from './primary-entry.ts';
import { rateLimiterSchema, waitOut, type Pause, type RateLimiter } from './rate-limiter.ts';

/** What a fetch is given. */
export interface FetchContext {
  /** Aborts on timeout, and when the source stops. */
  readonly signal: AbortSignal;
  /** Waits for the rate limiter, if there is one. The first request is counted already, so call this before each further one. */
  readonly throttle: () => Promise<void>;
}

/** One resource, several, or none. */
export type Fetched<R> = R | readonly R[] | undefined | null;

/** The options of every source that caches external resources. */
export interface ExternalSourceOptions<R, P extends KubernetesObject> extends Filters<NoInfer<R>> {
  name?: string;
  /** Asks the service for one primary's resources, as plain data. It must throw if it cannot tell. */
  fetch?(primary: P, context: FetchContext): MaybePromise<Fetched<R>>;
  /** Tells a primary's resources apart. By default their `id` field does; a lone resource needs none. */
  id?(resource: NoInfer<R>): string | number;
  /** A fetch that takes longer fails. 30 seconds by default. */
  timeout?: Duration;
  /** Limits the calls, together with those of everything else that has the same limiter. */
  rateLimiter?: RateLimiter;
}

/** The options of {@link ExternalSourceOptions}. */
export const externalSourceShape = {
  name: z.string().min(1).optional(),
  fetch: callback,
  id: callback.optional(),
  timeout: positiveDuration.optional(),
  rateLimiter: rateLimiterSchema.optional(),
  ...filterShape,
};

/** Throws the error for starting a source that is already running. */
export function refuseSecondStart(host: { sourceName: string }): never {
  throw new ConfigurationError(
    `Event source "${host.sourceName}" already serves a controller. Give each controller a source of its own.`,
  );
}

/** Caches resources that live outside Kubernetes, by primary and id, and triggers a primary when one of them changes. */
export abstract class ExternalSource<R, P extends KubernetesObject> implements ResourceEventSource<R, P> {
  readonly name: string | undefined;
  /** @internal By the primary's key. */
  protected readonly entries = new Map<string, PrimaryEntry<R, P>>();
  /** @internal */
  protected readonly sequence = new Sequence();
  /** @internal Absent while the source is stopped. */
  protected host: EventSourceHost<P> | undefined;
  /** @internal Whether to trigger a primary when polls of its resources begin to fail, and when they recover. */
  triggersOnFailure = false;
  /** @internal Whether a primary is known to have no resources, so that the service need not be asked. */
  hasNone: ((primary: P) => boolean) | undefined;
  /** For the calls that concern no single primary. */
  readonly #pause: Pause = { pausedUntil: -Infinity };
  readonly #options: ExternalSourceOptions<R, P>;
  readonly #timeout: number;
  /** A function for each fetch under way, which aborts that fetch. */
  readonly #fetches = new Set<(reason: Error) => void>();

  protected constructor(options: ExternalSourceOptions<R, P>) {
    this.name = options.name;
    this.#options = options;
    this.#timeout = toMilliseconds(options.timeout ?? '30s', 'timeout');
  }

  async start(host: EventSourceHost<P>): Promise<void> {
    if (this.host) refuseSecondStart(host);
    this.host = host;
    // Every call that waits for the rate limiter listens to this signal.
    setMaxListeners(0, host.signal);
    host.signal.addEventListener('abort', () => {
      this.host = undefined;
      for (const entry of this.entries.values()) this.#drop(entry);
      for (const abort of this.#fetches) abort(new Error(`Event source "${host.sourceName}" has stopped.`));
    });
    host.onPrimaryChange((change) => this.#onPrimaryChange(change));
  }

  /** Copies of the cached resources. Before the primary's first fetch it throws, as "none" could be wrong: see `load`. */
  getSecondaryResources(primary: P): R[] {
    const entry = this.entryOf(primary);
    if (entry?.isComplete) return copiesOf(entry.items);
    throw new Error(
      `Event source "${this.#running.sourceName}" has not fetched the resources of "${keyOf(primary.metadata)}" yet. ` +
        `Read them with "await source.load(primary)", or a dependent's with context.workflow.resultOf().`,
    );
  }

  /** The cached resources. They are fetched first if they never were, or not since the primary's spec changed. */
  async load(primary: P): Promise<R[]> {
    if (this.isLoaded(primary)) return this.getSecondaryResources(primary);
    const entry = this.entryOf(primary);
    if (!entry) return this.refresh(primary);
    entry.loading ??= this.refresh(primary).finally(() => (entry.loading = undefined));
    return copyData(await entry.loading);
  }

  /** Fetches the resources now. The caller learns what has changed, so no run is triggered. */
  async refresh(primary: P): Promise<R[]> {
    const entry = this.entryOf(primary);
    const { items, startedAt } = await this.fetchFor(primary);
    if (!entry) return copiesOf(items);
    entry.replace(items, startedAt);
    entry.generation = primary.metadata.generation;
    return copiesOf(entry.items);
  }

  /** Caches a resource that you have just created or updated. It triggers no run, and no fetch under way undoes it. */
  recordWrite(primary: P, resource: R): void {
    this.entryOf(primary)?.write(this.idOf(resource), copyData(resource));
  }

  /** Forgets a resource that you have just deleted, in the same way. */
  recordDeletion(primary: P, resource: R): void {
    this.entryOf(primary)?.write(this.idOf(resource), undefined);
  }

  /** @internal The primaries that it keeps resources for. */
  get primaries(): PrimaryChange<P>[] {
    return Array.from(this.entries.values(), ({ primary }) => primary);
  }

  /** @internal Whether {@link load} would answer from the cache. */
  isLoaded(primary: P): boolean {
    const entry = this.entryOf(primary);
    return (
      entry !== undefined && entry.isFetchedSinceCreation && entry.generation === primary.metadata.generation
    );
  }

  /** @internal Why the cached resources of the primary may be outdated: the error of polls that keep failing. */
  lastingFailureOf?(primary: P): Error | undefined;

  /**
   * @internal Makes one call to the service, within the rate limit. If its error asks for a wait, that holds for all later
   * calls for this primary, and for all that share the rate limiter.
   */
  async callService<T>(primary: P | undefined, signal: AbortSignal, call: () => MaybePromise<T>): Promise<T> {
    const { clock } = this.#running;
    const pause = (primary && this.entryOf(primary)) ?? this.#pause;
    const queue = this.#options.rateLimiter?.queueOn(clock);
    if (pause.pausedUntil > clock.now()) await waitOut(pause, clock, signal);
    if (queue) await queue.turn(signal, false);
    try {
      return await call();
    } catch (error) {
      pause.pausedUntil = Math.max(pause.pausedUntil, clock.now() + retryAfterOf(error));
      queue?.pauseUntil(pause.pausedUntil);
      throw error;
    }
  }

  /** @internal Waits until a call that is under way may send another request. */
  async throttle(signal: AbortSignal): Promise<void> {
    await this.#options.rateLimiter?.queueOn(this.#running.clock).turn(signal, true);
  }

  /** @internal The primary has appeared or changed. */
  protected onPrimary?(entry: PrimaryEntry<R, P>): void;

  /** @internal The primary is gone, or the source has stopped. */
  protected onDropped?(entry: PrimaryEntry<R, P>): void;

  /** @internal A reference that has a UID reaches only that very primary. */
  protected entryOf(reference: PrimaryReference): PrimaryEntry<R, P> | undefined {
    if (!this.host) return undefined;
    const { key, uid } = this.identify(reference);
    const entry = this.entries.get(key);
    return uid === undefined || entry?.primary.uid === uid ? entry : undefined;
  }

  /** @internal */
  protected identify(reference: PrimaryReference): { key: string; uid: string | undefined } {
    const { configuration, sourceName } = this.#running;
    const { scope, kind } = configuration.resource;
    const id = typeof reference === 'object' && reference !== null ? idOfReference(reference) : undefined;
    if (!id?.name || (scope === 'Namespaced' && !id.namespace)) {
      const form = scope === 'Cluster' ? '{ name }' : '{ name, namespace }';
      throw new TypeError(
        `Event source "${sourceName}" must refer to a ${kind} by ${form}, or by the object.`,
      );
    }
    return { key: scope === 'Cluster' ? id.name : keyOf(id), uid: (id as { uid?: string }).uid };
  }

  /** @internal */
  protected idOf(resource: R): string {
    const id: unknown = this.#options.id ? this.#options.id(resource) : (field(resource, 'id') ?? '');
    if (typeof id === 'string' || typeof id === 'number') return String(id);
    throw new TypeError(
      `The id of an external resource must be a string or a number. Check the "id" option.`,
    );
  }

  /** @internal Adds copies of the resources to `items`. */
  protected index(fetched: Fetched<R>, items = new Map<string, R>()): Map<string, R> {
    for (const resource of present<R>(fetched)) {
      const id = this.idOf(resource);
      if (items.has(id)) {
        throw new Error(
          id === ''
            ? 'A primary has several external resources, and no "id" tells them apart. Give each an "id" field, or set the "id" option.'
            : `Two external resources of one primary have the id "${id}". Give the "id" option a value that tells them apart.`,
        );
      }
      items.set(id, copyData(resource));
    }
    return items;
  }

  /** @internal */
  protected async fetchFor(primary: P): Promise<{ items: Items<R>; startedAt: number }> {
    const startedAt = this.sequence.next();
    const fetched = this.hasNone?.(primary)
      ? []
      : await this.fetchWith(primary, (context) => this.#options.fetch?.(primary, context));
    return { items: this.index(fetched), startedAt };
  }

  /** @internal Calls the user's fetch. Its timeout begins when the rate limiter lets it. */
  protected fetchWith<T>(
    primary: P | undefined,
    call: (context: FetchContext) => MaybePromise<T>,
  ): Promise<T> {
    return this.callService(primary, this.#running.signal, () => this.#withTimeout(call));
  }

  /** It rejects on timeout or stop, whether or not the fetch heeds its signal. */
  async #withTimeout<T>(call: (context: FetchContext) => MaybePromise<T>): Promise<T> {
    const { clock, sourceName } = this.#running;
    const fetch = new AbortController();
    // Node makes the signal on first use. That is the most expensive part of a poll, and many fetches never use it.
    const context = {
      get signal() {
        return fetch.signal;
      },
      throttle: () => this.throttle(fetch.signal),
    };
    let fail: (reason: Error) => void;
    const abort = (reason: Error): void => {
      fail(reason);
      fetch.abort(reason);
    };
    const cancel = clock.setTimer(this.#timeout, () =>
      abort(new Error(`A fetch of "${sourceName}" got no answer within its timeout of ${this.#timeout} ms.`)),
    );
    this.#fetches.add(abort);
    try {
      return await new Promise<T>((resolve, reject) => {
        fail = reject;
        Promise.resolve(call(context)).then(resolve, reject);
      });
    } finally {
      cancel();
      this.#fetches.delete(abort);
    }
  }

  /** @internal Whether a call to the service is under way. */
  get isFetching(): boolean {
    return this.#fetches.size > 0;
  }

  /** @internal Triggers the primary for each change that the filters accept. */
  protected triggerFor(entry: PrimaryEntry<R, P>, changes: readonly ItemChange<R>[]): void {
    const { host } = this;
    if (!host || !this.isCurrent(entry)) return;
    for (const { id, before, after } of changes) {
      const action = after === undefined ? 'deleted' : before === undefined ? 'added' : 'updated';
      const changed = { key: id, read: () => copyData((after ?? before) as R) };
      const previous = { read: () => copyData(before as R) };
      if (passesFilters(this.#options, { action, entry: changed, previous, inferred: false }, host.log))
        host.runtime.triggerKey(entry.primary.key, {
          reason: 'secondary',
          source: host.sourceName,
          action,
          key: id,
        });
    }
  }

  /** @internal Runs the primary, so that it can say that its resources cannot be observed, or take that back. */
  protected triggerForFailure(entry: PrimaryEntry<R, P>): void {
    if (this.triggersOnFailure)
      this.host?.runtime.triggerKey(
        entry.primary.key,
        { reason: 'secondary', source: this.host.sourceName },
        true,
      );
  }

  /** @internal False once the entry's primary is gone. */
  protected isCurrent(entry: PrimaryEntry<R, P>): boolean {
    return this.entries.get(entry.primary.key) === entry;
  }

  get #running(): EventSourceHost<P> {
    if (this.host) return this.host;
    throw new Error(
      `${this.name ? `Event source "${this.name}"` : 'This event source'} is not running. Return it from prepareEventSources().`,
    );
  }

  #onPrimaryChange(change: PrimaryChange<P>): void {
    const known = this.entries.get(change.key);
    const isSame = known?.primary.uid === change.uid;
    if (known && (change.isRemoval ? isSame : !isSame)) this.#drop(known);
    if (change.isRemoval) return;
    const entry = known && isSame ? known : new PrimaryEntry<R, P>(change, this.sequence);
    entry.primary = change;
    this.entries.set(change.key, entry);
    this.onPrimary?.(entry);
  }

  #drop(entry: PrimaryEntry<R, P>): void {
    this.entries.delete(entry.primary.key);
    this.onDropped?.(entry);
  }
}

/** Copies of the resources, for user code. */
export function copiesOf<R>(items: Items<R>): R[] {
  return Array.from(items.values(), copyData);
}
