import * as z from 'zod';
import type { EventSourceHost } from '../../api/event-source.ts';
import { callback, positiveDuration } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import { toError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { DeadlineHeap } from '../../util/deadline-heap.ts';
import type { Duration } from '../../util/duration.ts';
import { shielded } from '../user-code.ts';
import {
  copiesOf,
  ExternalSource,
  externalSourceShape,
  type ExternalSourceOptions,
  type FetchContext,
  type Fetched,
} from './external-source.ts';
import { periodSchema } from './polling-event-source.ts';
import type { Slot } from './slot.ts';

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
  readonly #options: PerResourcePollingOptions<R, P>;
  readonly #period: number;
  readonly #concurrency: number;
  readonly #registered = new Set<Slot<R, P>>();
  /** Those whose time has come, oldest first. */
  readonly #due = new Set<Slot<R, P>>();
  readonly #failures = new Map<Slot<R, P>, Error>();
  #heap: DeadlineHeap<Slot<R, P>> | undefined;
  #workers = 0;
  #registrations = 0;

  constructor(options: PerResourcePollingOptions<R, P>) {
    const { period, concurrency } = parseOptions(optionsSchema, options, 'PerResourcePollingEventSource');
    super(options);
    this.#options = options;
    this.#period = period;
    this.#concurrency = concurrency;
  }

  /**
   * Present while the last poll has failed for every polled primary, and there are several. Anything less may be the
   * fault of those primaries, and one tenant must not be able to make the replica unready.
   */
  get failure(): Error | undefined {
    const [first, second] = this.#failures;
    if (!first || !second || this.#failures.size < this.#registered.size) return undefined;
    const [{ primary }, cause] = first;
    const subject = `all ${this.#failures.size} primaries, such as "${primary.key}"`;
    return new Error(`The last poll failed for ${subject}: ${cause.message}`, { cause });
  }

  override start(host: EventSourceHost<P>): Promise<void> {
    if (!this.host) this.#heap = new DeadlineHeap(host.clock, (slot) => this.#onDue(slot));
    return super.start(host);
  }

  override async refresh(primary: P): Promise<R[]> {
    const resources = await super.refresh(primary);
    const slot = this.slotOf(primary);
    if (slot) {
      this.#failures.delete(slot);
      this.onPrimary(slot);
      this.#hasten(slot);
    }
    return resources;
  }

  override recordWrite(primary: P, resource: R): void {
    super.recordWrite(primary, resource);
    const slot = this.slotOf(primary);
    if (slot) this.#hasten(slot);
  }

  /** @internal Nothing keeps the answer for a primary that is not polled current. */
  override isLoaded(primary: P): boolean {
    return super.isLoaded(primary) && this.#registered.has(this.slotOf(primary) as Slot<R, P>);
  }

  /** @internal */
  protected override onPrimary(slot: Slot<R, P>): void {
    if (!this.host || this.#registered.has(slot) || (this.isLazy && !slot.isComplete)) return;
    // A predicate that throws lets the primary in: a needless poll is better than a lost event.
    const passes = shielded(this.host.log, 'registerPredicate', slot.primary.key, true, () =>
      this.#options.registerPredicate ? this.#options.registerPredicate(slot.primary.read()) : true,
    );
    if (!passes) return;
    this.#registered.add(slot);
    // Primaries arrive together at start-up, and would otherwise be polled together for ever.
    this.#schedule(slot, this.#period * (1 - ((this.#registrations++ * GOLDEN_RATIO) % 1)));
  }

  /** @internal */
  protected override onDropped(slot: Slot<R, P>): void {
    this.#heap?.delete(slot);
    this.#registered.delete(slot);
    this.#due.delete(slot);
    this.#failures.delete(slot);
  }

  #schedule(slot: Slot<R, P>, delay: number): void {
    if (this.host) this.#heap?.set(slot, this.host.clock.now() + delay);
  }

  /** What a run has learnt may call for an earlier poll than the one that is waiting. */
  #hasten(slot: Slot<R, P>): void {
    const delay = slot.heapIndex < 0 ? undefined : this.#chosenDelay(slot);
    if (this.host && delay !== undefined && this.host.clock.now() + delay < slot.deadline)
      this.#schedule(slot, delay);
  }

  #chosenDelay(slot: Slot<R, P>): number | undefined {
    if (!this.host || !this.#options.fetchDelay) return undefined;
    return shielded(this.host.log, 'fetchDelay', slot.primary.key, undefined, () => {
      const delay = this.#options.fetchDelay?.(copiesOf(slot.items), slot.primary.read());
      return parseOptions(positiveDuration.optional(), delay, 'Its result');
    });
  }

  #onDue(slot: Slot<R, P>): void {
    this.#due.add(slot);
    if (this.#workers < this.#concurrency) void this.#work();
  }

  async #work(): Promise<void> {
    this.#workers++;
    for (const slot of this.#due) {
      this.#due.delete(slot);
      await this.#poll(slot);
    }
    this.#workers--;
  }

  async #poll(slot: Slot<R, P>): Promise<void> {
    try {
      const primary = slot.primary.read();
      const { generation } = primary.metadata;
      const { items, since } = await this.fetchFor(primary);
      if (!this.isLive(slot)) return;
      this.#failures.delete(slot);
      this.announce(slot, slot.replace(items, since));
      slot.generation = generation;
      this.#schedule(slot, this.#chosenDelay(slot) ?? this.#period);
    } catch (thrown) {
      if (!this.isLive(slot)) return;
      this.#report(slot, toError(thrown));
      this.#schedule(slot, this.#period);
    }
  }

  /** An outage is reported once for each primary, not once for each poll. */
  #report(slot: Slot<R, P>, err: Error): void {
    const isNews = !this.#failures.has(slot);
    this.#failures.set(slot, err);
    const { key } = slot.primary;
    this.host?.log[isNews ? 'error' : 'debug']({ err, resource: key }, 'A poll failed');
    if (!isNews) return;
    const message = `A poll of "${this.host?.sourceName}" failed: ${err.message}`;
    this.host?.runtime.recordEvent?.(key, { type: 'Warning', reason: 'PollFailed', message });
  }
}
