import type { RetryInfo, Trigger } from '../../api/context.ts';
import type { Scheduled } from '../../util/deadline-heap.ts';
import type { Deletion, ResourceState } from './resource-state.ts';

/** How a run ended. `pause` is the time for which no further run of the primary may start. */
export type Outcome = {
  readonly pause?: number | undefined;
  readonly isCleanup?: boolean;
  /** Present if the run did nothing because the primary is paused. It says so in words. */
  readonly paused?: string;
} &
  /** `error` is a failure that the reconciler has chosen not to retry. */
  (
    | { readonly kind: 'succeeded'; readonly rescheduleAfter?: number | undefined; readonly error?: Error }
    | { readonly kind: 'failed'; readonly error: Error; readonly isTerminal: boolean }
    /** The primary is marked for deletion, and does not wait for us. */
    | { readonly kind: 'finalized' }
  );

let lastRunId = 0;

/** One run for one primary. `D` is the last known state of a deleted one. */
export class Run<D> implements Scheduled {
  /** Tells runs apart in logs, traces and `explain`. It is unique within the process, and decides nothing. */
  readonly id = ++lastRunId;
  readonly key: string;
  readonly uid: string;
  readonly triggers: readonly Trigger[];
  readonly retryInfo: RetryInfo | undefined;
  /** Present if the primary was gone when the run began. */
  readonly deletion: Deletion<D> | undefined;
  readonly state: ResourceState<D>;
  /** When it began, by the operator's clock. */
  readonly startedAt: number;
  /** Milliseconds from its first trigger until it began. */
  readonly waited: number;
  deadline = 0;
  heapIndex = -1;
  /** It was aborted because this process stops or gives up the primary, and not for taking too long. */
  isInterrupted = false;
  /** The time, by the operator's clock, at which a schedule or a time window needs the next run. */
  nextRunBy: number | undefined;
  #abortReason: Error | undefined;
  /** Made on demand: most runs never look at it, and it costs more than the rest of this object. */
  #aborter: AbortController | undefined;

  constructor(
    state: ResourceState<D>,
    triggers: readonly Trigger[],
    retryInfo: RetryInfo | undefined,
    now: number,
  ) {
    this.startedAt = now;
    this.waited = now - state.triggeredAt;
    this.key = state.item.key;
    this.uid = state.uid;
    this.triggers = triggers;
    this.retryInfo = retryInfo;
    this.deletion = state.deletion;
    this.state = state;
  }

  get signal(): AbortSignal {
    this.#aborter ??= new AbortController();
    if (this.#abortReason) this.#aborter.abort(this.#abortReason);
    return this.#aborter.signal;
  }

  get abortReason(): Error | undefined {
    return this.#abortReason;
  }

  /** Whether an event is waiting. A deletion does not count. */
  get hasWaitingEvent(): boolean {
    return this.state.triggers?.some(({ reason }) => reason !== 'deleted') ?? false;
  }

  /** Whether the primary has been deleted or forgotten since the run began. */
  get isObsolete(): boolean {
    return this.state.deletion !== this.deletion || !this.state.item.states.includes(this.state);
  }

  abort(reason: Error): void {
    this.#abortReason ??= reason;
    this.#aborter?.abort(this.#abortReason);
  }
}
