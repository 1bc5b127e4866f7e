import * as z from 'zod';
import type { PrimaryReference } from '../../api/context.ts';
import type { EventSourceHost } from '../../api/event-source.ts';
import { callback, positiveDuration } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { toError } from '../../util/errors.ts';
import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { sleep } from '../../util/clock.ts';
import type { Duration } from '../../util/duration.ts';
import {
  copiesOf,
  ExternalSource,
  externalSourceShape,
  type ExternalSourceOptions,
  type FetchContext,
  type Fetched,
} from './external-source.ts';
import { addFailure, type PollFailures } from './poll-failures.ts';
import { type Items, type PrimaryEntry } from './primary-entry.ts';

/** Pairs of a primary and its resources. A primary may appear more than once; one that is left out has none. */
export type FetchedForAll<R> = Iterable<readonly [primary: PrimaryReference, resources: Fetched<R>]>;

/** Options of a {@link PollingEventSource}. With `fetch` too, `load` and `refresh` need no poll of everything. */
export interface PollingOptions<R, P extends KubernetesObject> extends ExternalSourceOptions<R, P> {
  /** Asks the service for the resources of all primaries. It must throw if it cannot tell. */
  fetchAll(context: FetchContext): MaybePromise<FetchedForAll<R>>;
  /** The wait between polls. 5 seconds by default. */
  period?: Duration;
}

/** The `period` option. */
export const periodSchema = positiveDuration.prefault('5s');

const optionsSchema = z.strictObject({
  ...externalSourceShape,
  fetch: callback.optional(),
  fetchAll: callback,
  period: periodSchema,
});

/**
 * Polls a service for the resources of all primaries at once.
 *
 * @example
 * ```ts
 * import { PollingEventSource } from '@steersman/core';
 *
 * declare function listQuotas(signal: AbortSignal): Promise<{ namespace: string; bytes: number }[]>;
 *
 * const quotas = new PollingEventSource({
 *   period: '1m',
 *   fetchAll: async ({ signal }) =>
 *     (await listQuotas(signal)).map((quota) => [{ name: quota.namespace }, quota] as const),
 * });
 * ```
 */
export class PollingEventSource<R, P extends KubernetesObject = KubernetesObject> extends ExternalSource<
  R,
  P
> {
  readonly #options: PollingOptions<R, P>;
  readonly #period: number;
  /** The last answer, for primaries that appear later. It is filed under `key`, or `key@uid` where a UID was given. */
  #latest: { readonly byOwner: Map<string, Items<R>>; readonly startedAt: number } | undefined;
  /** The poll that has been asked for and has not begun, with the primaries that wait for it. */
  #next: { readonly done: Promise<void>; readonly waiting: Set<PrimaryEntry<R, P> | undefined> } | undefined;
  #previous: Promise<unknown> = Promise.resolve();
  #failures: PollFailures | undefined;

  constructor(options: PollingOptions<R, P>) {
    const { period } = parseOptions(optionsSchema, options, 'PollingEventSource');
    super(options);
    this.#options = options;
    this.#period = period;
  }

  /** Why the last poll failed, if it did. */
  get failure(): Error | undefined {
    return this.#failures?.error;
  }

  override async start(host: EventSourceHost<P>): Promise<void> {
    await super.start(host);
    host.signal.addEventListener('abort', () => (this.#latest = undefined));
    await this.#poll().catch((error: unknown) => {
      const cause = toError(error);
      throw new Error(`The first poll of "${host.sourceName}" failed: ${cause.message}`, { cause });
    });
    void this.#keepPolling(host);
  }

  /** Copies of the resources as of the last poll. */
  override getSecondaryResources(primary: P): R[] {
    if (this.entryOf(primary) || !this.#latest) return super.getSecondaryResources(primary);
    return copiesOf(this.#latestFor(keyOf(primary.metadata), primary.metadata.uid));
  }

  override async refresh(primary: P): Promise<R[]> {
    if (this.#options.fetch) return super.refresh(primary);
    await this.#poll(this.entryOf(primary));
    return this.getSecondaryResources(primary);
  }

  /** @internal `fetchAll` is not given the primaries, so a new generation does not outdate its result. */
  override isLoaded(primary: P): boolean {
    return this.entryOf(primary)?.isFetchedSinceCreation ?? false;
  }

  /** @internal */
  override lastingFailureOf(): Error | undefined {
    return this.#failures?.isLasting ? this.#failures.error : undefined;
  }

  /** @internal */
  protected override onPrimary(entry: PrimaryEntry<R, P>): void {
    if (this.#latest && !entry.isComplete)
      entry.replace(this.#latestFor(entry.primary.key, entry.primary.uid), this.#latest.startedAt);
  }

  /** @internal A new primary of the same name must not be shown the resources that were deleted since the last poll. */
  protected override onDropped({ primary, items }: PrimaryEntry<R, P>): void {
    const byName = this.#latest?.byOwner.get(primary.key);
    if (byName) this.#latest?.byOwner.set(primary.key, new Map([...items].filter(([id]) => byName.has(id))));
  }

  async #keepPolling({ clock, signal, log }: EventSourceHost<P>): Promise<void> {
    for (;;) {
      await sleep(clock, this.#failures?.delay ?? this.#period, signal);
      if (signal.aborted) return;
      await this.#poll().catch((error: unknown) => {
        if (!signal.aborted) log.error({ err: toError(error) }, 'A poll failed');
      });
    }
  }

  /** Resolves after a poll that began after this call. Polls never overlap, and callers share one where they can. */
  #poll(caller?: PrimaryEntry<R, P>): Promise<void> {
    if (!this.#next) {
      const waiting = new Set<PrimaryEntry<R, P> | undefined>();
      const done = this.#previous.then(() => {
        this.#next = undefined;
        return this.#fetchAll(waiting);
      });
      this.#previous = done.then(
        () => this.#setFailures(undefined),
        (error: unknown) => this.#setFailures(addFailure(this.#failures, toError(error), this.#period)),
      );
      this.#next = { done, waiting };
    }
    this.#next.waiting.add(caller);
    return this.#next.done;
  }

  #setFailures(failures: PollFailures | undefined): void {
    const wasLasting = this.#failures?.isLasting ?? false;
    this.#failures = failures;
    if (wasLasting !== (failures?.isLasting ?? false))
      for (const entry of this.entries.values()) this.triggerForFailure(entry);
  }

  async #fetchAll(waiting: ReadonlySet<PrimaryEntry<R, P> | undefined>): Promise<void> {
    const startedAt = this.sequence.next();
    const pairs = await this.fetchWith(undefined, (context) => this.#options.fetchAll(context));
    const malformed =
      'fetchAll() must return a list or a Map of [primary, resources] pairs, even if it is empty.';
    if (typeof pairs?.[Symbol.iterator] !== 'function') throw new TypeError(malformed);
    const byOwner = new Map<string, Map<string, R>>();
    for (const pair of pairs) {
      if (!Array.isArray(pair as unknown)) throw new TypeError(malformed);
      const { key, uid } = this.identify(pair[0]);
      const owner = uid === undefined ? key : `${key}@${uid}`;
      byOwner.set(owner, this.index(pair[1], byOwner.get(owner)));
    }
    const isFirst = !this.#latest;
    this.#latest = { byOwner, startedAt };
    for (const entry of this.entries.values()) {
      const changes = entry.replace(this.#latestFor(entry.primary.key, entry.primary.uid), startedAt);
      // While the controller starts, every primary is about to run anyway.
      if (!waiting.has(entry) && (!isFirst || this.host?.runtime.isStarted()))
        this.triggerFor(entry, changes);
    }
  }

  #latestFor(key: string, uid: string | undefined): Items<R> {
    const byOwner = this.#latest?.byOwner;
    return new Map([...(byOwner?.get(key) ?? []), ...(byOwner?.get(`${key}@${uid}`) ?? [])]);
  }
}
