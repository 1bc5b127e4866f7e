import * as z from 'zod';
import type { EventSourceHost } from '../../api/event-source.ts';
import { callback, positiveDuration } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { toError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { DeadlineHeap } from '../../util/deadline-heap.ts';
import type { Duration } from '../../util/duration.ts';
import { callOrLog } from '../user-code.ts';
import {
  copiesOf,
  ExternalSource,
  externalSourceShape,
  type ExternalSourceOptions,
  type FetchContext,
  type Fetched,
} from './external-source.ts';
import { addFailure, type PollFailures } from './poll-failures.ts';
import { periodSchema } from './polling-event-source.ts';
import type { PrimaryEntry } from './primary-entry.ts';

/** Options of a {@link PerResourcePollingEventSource}. */
export interface PerResourcePollingOptions<R, P extends KubernetesObject> extends ExternalSourceOptions<
  R,
  P
> {
  fetch(primary: P, context: FetchContext): MaybePromise<Fetched<R>>;
  /** The wait between one primary's polls. 5 seconds by default. */
  period?: Duration;
  /** How many polls run at once. 16 by default. */
  concurrency?: number;
  /** A primary is polled from the time it first passes until it is deleted. By default all are. */
  registerPredicate?(primary: P): boolean;
  /** Chooses the wait before a primary's next poll, given its last answer. Returning nothing leaves it to `period`. */
  fetchDelay?(resources: NoInfer<R>[], primary: P): Duration | undefined;
}

const optionsSchema = z.strictObject({
  ...externalSourceShape,
  period: periodSchema,
  concurrency: z.int().positive().default(16),
  registerPredicate: callback.optional(),
  fetchDelay: callback.optional(),
});

/** Multiples of this, modulo 1, lie evenly spread however many there are. */
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** Polls a service for each primary's resources, on one timer. */
export class PerResourcePollingEventSource<
  R,
  P extends KubernetesObject = KubernetesObject,
> extends ExternalSource<R, P> {
  /** @internal Polls only the primaries that have been read. */
  isLazy = false;
  /** @internal The milliseconds over which the primaries' first polls are spread. */
  firstPollWithin: number;
  readonly #options: PerResourcePollingOptions<R, P>;
  readonly #period: number;
  readonly #concurrency: number;
  readonly #registered = new Set<PrimaryEntry<R, P>>();
  /** The entries whose poll is due, oldest first. */
  readonly #due = new Set<PrimaryEntry<R, P>>();
  readonly #failures = new Map<PrimaryEntry<R, P>, PollFailures>();
  #heap: DeadlineHeap<PrimaryEntry<R, P>> | undefined;
  #workers = 0;
  #registrations = 0;

  constructor(options: PerResourcePollingOptions<R, P>) {
    const { period, concurrency } = parseOptions(optionsSchema, options, 'PerResourcePollingEventSource');
    super(options);
    this.#options = options;
    this.#period = this.firstPollWithin = period;
    this.#concurrency = concurrency;
  }

  /**
   * Present while the last poll has failed for every polled primary, and there are several. Anything less may be the
   * fault of those primaries, and one tenant must not be able to make the replica unready.
   */
  get failure(): Error | undefined {
    const [first, second] = this.#failures;
    if (!first || !second || this.#failures.size < this.#registered.size) return undefined;
    const [{ primary }, { error: cause }] = first;
    const subject = `all ${this.#failures.size} primaries, such as "${primary.key}"`;
    return new Error(`The last poll failed for ${subject}: ${cause.message}`, { cause });
  }

  override start(host: EventSourceHost<P>): Promise<void> {
    if (!this.host) this.#heap = new DeadlineHeap(host.clock, (entry) => this.#onDue(entry));
    return super.start(host);
  }

  override async refresh(primary: P): Promise<R[]> {
    const resources = await super.refresh(primary);
    const entry = this.entryOf(primary);
    if (entry) {
      const wasBackingOff = this.#failures.delete(entry);
      this.onPrimary(entry);
      this.#pollSoonerIfAsked(entry, wasBackingOff ? this.#period : undefined);
    }
    return resources;
  }

  override recordWrite(primary: P, resource: R): void {
    super.recordWrite(primary, resource);
    this.reviewDelay(primary);
  }

  /** @internal Asks `fetchDelay` again, and brings the primary's next poll forward if the answer is shorter. */
  reviewDelay(primary: P): void {
    const entry = this.entryOf(primary);
    if (entry) this.#pollSoonerIfAsked(entry);
  }

  /** @internal */
  override lastingFailureOf(primary: P): Error | undefined {
    const failures = this.#failures.get(this.entryOf(primary) as PrimaryEntry<R, P>);
    return failures?.isLasting ? failures.error : undefined;
  }

  /** @internal If a primary is not polled, its cached resources may be outdated, so each `load` fetches them. */
  override isLoaded(primary: P): boolean {
    return super.isLoaded(primary) && this.#registered.has(this.entryOf(primary) as PrimaryEntry<R, P>);
  }

  /** @internal */
  protected override onPrimary(entry: PrimaryEntry<R, P>): void {
    if (!this.host || this.#registered.has(entry) || (this.isLazy && !entry.isComplete)) return;
    // A predicate that throws lets the primary in: a needless poll is better than a lost event.
    const passes = callOrLog(this.host.log, 'registerPredicate', entry.primary.key, true, () =>
      this.#options.registerPredicate ? this.#options.registerPredicate(entry.primary.read()) : true,
    );
    if (!passes) return;
    this.#registered.add(entry);
    // Primaries arrive together at start-up, and would otherwise be polled together for ever.
    this.#schedule(entry, this.firstPollWithin * (1 - ((this.#registrations++ * GOLDEN_RATIO) % 1)));
  }

  /** @internal */
  protected override onDropped(entry: PrimaryEntry<R, P>): void {
    this.#heap?.delete(entry);
    this.#registered.delete(entry);
    this.#due.delete(entry);
    this.#failures.delete(entry);
  }

  #schedule(entry: PrimaryEntry<R, P>, delay: number): void {
    if (this.host) this.#heap?.set(entry, this.host.clock.now() + delay);
  }

  /** After a run has fetched or written resources, `fetchDelay` may ask for an earlier poll than the scheduled one. */
  #pollSoonerIfAsked(entry: PrimaryEntry<R, P>, fallback?: number): void {
    if (entry.heapIndex < 0 || this.#failures.has(entry)) return;
    const delay = this.#chosenDelay(entry) ?? fallback;
    if (this.host && delay !== undefined && this.host.clock.now() + delay < entry.deadline)
      this.#schedule(entry, delay);
  }

  #chosenDelay(entry: PrimaryEntry<R, P>): number | undefined {
    if (!this.host || !this.#options.fetchDelay) return undefined;
    return callOrLog(this.host.log, 'fetchDelay', entry.primary.key, undefined, () => {
      const delay = this.#options.fetchDelay?.(copiesOf(entry.items), entry.primary.read());
      return parseOptions(positiveDuration.optional(), delay, 'Its result');
    });
  }

  #onDue(entry: PrimaryEntry<R, P>): void {
    const pause = entry.pausedUntil - (this.host?.clock.now() ?? 0);
    if (pause > 0) return this.#schedule(entry, pause);
    this.#due.add(entry);
    if (this.#workers < this.#concurrency) void this.#work();
  }

  async #work(): Promise<void> {
    this.#workers++;
    for (const entry of this.#due) {
      this.#due.delete(entry);
      await this.#poll(entry);
    }
    this.#workers--;
  }

  async #poll(entry: PrimaryEntry<R, P>): Promise<void> {
    try {
      const primary = entry.primary.read();
      const { generation } = primary.metadata;
      const { items, startedAt } = await this.fetchFor(primary);
      if (!this.isCurrent(entry)) return;
      if (this.#failures.get(entry)?.isLasting) this.triggerForFailure(entry);
      this.#failures.delete(entry);
      this.triggerFor(entry, entry.replace(items, startedAt));
      entry.generation = generation;
      this.#schedule(entry, this.#chosenDelay(entry) ?? this.#period);
    } catch (thrown) {
      if (!this.isCurrent(entry)) return;
      const earlier = this.#failures.get(entry);
      const failures = addFailure(earlier, toError(thrown), this.#period);
      this.#failures.set(entry, failures);
      this.#report(entry, failures);
      if (failures.isLasting && !earlier?.isLasting) this.triggerForFailure(entry);
      this.#schedule(entry, failures.delay);
    }
  }

  /** An outage is reported once for each primary, not once for each poll. */
  #report(entry: PrimaryEntry<R, P>, { error: err, count }: PollFailures): void {
    const isNews = count === 1;
    const { key } = entry.primary;
    this.host?.log[isNews ? 'error' : 'debug']({ err, resource: key }, 'A poll failed');
    if (!isNews) return;
    const message = `A poll of "${this.host?.sourceName}" failed: ${err.message}`;
    this.host?.runtime.recordEvent(key, { type: 'Warning', reason: 'PollFailed', message });
  }
}
