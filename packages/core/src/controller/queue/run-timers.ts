import type { ResolvedConfiguration } from '../../api/options.ts';
import { backoffDelay } from '../../util/backoff.ts';
import type { Clock } from '../../util/clock.ts';
import { DeadlineHeap } from '../../util/deadline-heap.ts';
import { parseDuration } from '../../util/duration.ts';
import type { ResourceState, TimerPurpose } from './resource-state.ts';
import type { Outcome } from './run.ts';

/** What {@link RunTimers} work with. */
export interface RunTimersOptions {
  readonly configuration: Pick<ResolvedConfiguration, 'retry' | 'maxReconciliationInterval'>;
  readonly clock: Clock;
  /** The source of jitter. */
  readonly random?: () => number;
}

/** If a run that an event caused fails, a retry that is more than this many milliseconds away keeps its time. */
const RETRY_KEPT_BEYOND = 5000;

/** Decides when a primary runs again if no event comes: for a retry, a reschedule or the maximum interval. */
export class RunTimers<D> {
  readonly #options: RunTimersOptions;
  readonly #heap: DeadlineHeap<ResourceState<D>>;

  constructor(options: RunTimersOptions, onDue: (state: ResourceState<D>, purpose: TimerPurpose) => void) {
    this.#options = options;
    this.#heap = new DeadlineHeap(options.clock, (state) => {
      const purpose = state.timer as TimerPurpose;
      state.timer = undefined;
      onDue(state, purpose);
    });
  }

  /** How many primaries have a timer. */
  get size(): number {
    return this.#heap.size;
  }

  /** Replaces the primary's timer. Without a deadline, it has none afterwards. */
  set(state: ResourceState<D>, purpose: TimerPurpose | undefined, deadline = Infinity): void {
    state.timer = deadline === Infinity ? undefined : purpose;
    if (state.timer) this.#heap.set(state, deadline);
    else this.#heap.delete(state);
  }

  /** Sets the timer that follows from an outcome. A deleted primary that needs no further run is `'done'`. */
  afterRun(state: ResourceState<D>, outcome: Outcome): 'done' | 'kept' {
    const now = this.#options.clock.now();
    if (outcome.pause) state.notBefore = now + outcome.pause;
    if (outcome.kind === 'failed' && !outcome.isTerminal) {
      this.#scheduleRetry(state, outcome.error, now);
      return 'kept';
    }
    state.retry = undefined;
    const delay = outcome.kind === 'succeeded' ? outcome.rescheduleAfter : undefined;
    if (state.deletion && delay === undefined) return 'done';
    if (outcome.kind === 'finalized') {
      state.isFinalized = true;
      state.triggers = undefined;
    } else if (!state.triggers) {
      if (delay === undefined)
        this.set(state, 'maxInterval', now + this.#options.configuration.maxReconciliationInterval);
      else this.set(state, 'reschedule', now + delay);
    }
    return 'kept';
  }

  /** A schedule keeps its time through a long backoff and a terminal failure too. It ends with its primary. */
  bringForward(state: ResourceState<D>, deadline: number): void {
    if (state.triggers || state.isFinalized || state.deletion) return;
    if (!state.timer || deadline < state.deadline) this.set(state, 'reschedule', deadline);
  }

  #scheduleRetry(state: ResourceState<D>, error: Error, now: number): void {
    const { retry: policy, maxReconciliationInterval } = this.#options.configuration;
    const retry = (state.retry ??= { attempts: 0, deadline: 0 });
    // A waiting event causes the next run anyway, and that run does not count as a retry.
    if (state.triggers) return;
    if (retry.deadline - now <= RETRY_KEPT_BEYOND) {
      if (retry.attempts >= policy.maxAttempts)
        return this.set(state, 'maxInterval', now + maxReconciliationInterval);
      retry.attempts++;
      const chosen = parseDuration(policy.delay?.(retry.attempts, error)) ?? -1;
      retry.deadline =
        now + (chosen >= 0 ? chosen : backoffDelay(policy, retry.attempts, this.#options.random));
    }
    this.set(state, 'retry', retry.deadline);
  }
}
