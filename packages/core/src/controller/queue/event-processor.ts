import type { Trigger } from '../../api/context.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { toError } from '../../util/errors.ts';
import { finishesWithin } from '../../util/clock.ts';
import { DeadlineHeap } from '../../util/deadline-heap.ts';
import { FairQueue, Priority } from './fair-queue.ts';
import { QueueItem, ResourceState, type TimerPurpose } from './resource-state.ts';
import { RunTimers, type RunTimersOptions } from './run-timers.ts';
import { Run, type Outcome } from './run.ts';

/** What an {@link EventProcessor} works with. */
export interface EventProcessorOptions<D> extends RunTimersOptions {
  readonly configuration: Pick<
    ResolvedConfiguration,
    'concurrency' | 'retry' | 'rateLimit' | 'maxReconciliationInterval' | 'timeout'
  >;
  dispatch(run: Run<D>): Promise<Outcome>;
  /** The run has used up its time. Its name stays busy until its promise settles. */
  onTimeout?(run: Run<D>): void;
  /** The processor has no state and no run for this key any more. */
  onForgotten?(key: string): void;
}

/** Chooses primaries by their keys. */
export type KeyFilter = (key: string) => boolean;

/** The milliseconds that a drain waits for a run to end after it has aborted that run's signal. */
const ABORT_GRACE = 1000;

const DELETED: Trigger = Object.freeze({ reason: 'deleted' });

const isOwedCleanup = ({ deletion }: Pick<ResourceState<unknown>, 'deletion'>): boolean =>
  deletion?.onDone !== undefined;

/**
 * Decides when each primary runs: never twice at once, in parallel with others, and once more for any number of
 * events that arrive meanwhile. Every method is synchronous, so no state changes across an `await`.
 *
 * `D` is the last known state of a deleted primary, which the processor only passes on to the run.
 */
export class EventProcessor<D> {
  readonly #options: EventProcessorOptions<D>;
  readonly #items = new Map<string, QueueItem<D>>();
  readonly #queue = new FairQueue<QueueItem<D>>();
  readonly #timers: RunTimers<D>;
  readonly #timeouts: DeadlineHeap<Run<D>>;
  /** Runs whose promise has not settled. */
  readonly #runs = new Map<Run<D>, Promise<void>>();
  /** The runs that count against `concurrency`. An aborted run no longer does. */
  readonly #working = new Set<Run<D>>();
  /** Each wakes a run that has lent its worker and wants one back. They go ahead of the queue. */
  readonly #returning = new Set<() => void>();
  #isActive = false;
  /** The process is stopping, and only the cleanups of deleted primaries may still start. */
  #isWindingDown = false;
  #onCleanupsEnded: (() => void) | undefined;
  #pendingStarts = 0;

  constructor(options: EventProcessorOptions<D>) {
    this.#options = options;
    this.#timers = new RunTimers(options, (state, purpose) => this.#onTimer(state, purpose));
    this.#timeouts = new DeadlineHeap(options.clock, (run) => this.#onTimeout(run));
  }

  /** How many names it knows, how many wait for a worker, how many are running, and how many timers are set. */
  get counts(): { known: number; queued: number; running: number; timers: number } {
    const timers = this.#timers.size + this.#timeouts.size;
    return { known: this.#items.size, queued: this.#queue.size, running: this.#runs.size, timers };
  }

  /** The state of the newest primary of this name. */
  stateOf(key: string): Readonly<ResourceState<D>> | undefined {
    return this.#items.get(key)?.states.at(-1);
  }

  /** The keys of the deleted primaries whose last run or cleanup is still owed. No later list would bring them back. */
  get owedDeletions(): string[] {
    const isOwed = ({ deletion }: ResourceState<D>): boolean => deletion?.blocksSuccessor === true;
    return [...this.#items.values()].filter(({ states }) => states.some(isOwed)).map(({ key }) => key);
  }

  /** Those of them that are owed a cleanup, because our finalizer did not hold them. */
  get owedCleanups(): string[] {
    return [...this.#items.values()].filter(({ states }) => states.some(isOwedCleanup)).map(({ key }) => key);
  }

  /** The chosen primaries' runs that are under way. */
  runs(isChosen: KeyFilter = () => true): Run<D>[] {
    return [...this.#runs.keys()].filter(({ key }) => isChosen(key));
  }

  /** Lets runs start, beginning with those for the events seen so far. */
  resume(): void {
    this.#isActive = true;
    this.#startRunsSoon();
  }

  /** Starts no further run. Events are remembered, except deletions. */
  pause(): void {
    this.#isActive = this.#isWindingDown = false;
    this.#onCleanupsEnded?.();
  }

  /** Pauses for good, except for the owed cleanups, of which no other process will ever hear. */
  windDown(): void {
    this.#isWindingDown ||= this.#isActive;
    this.#isActive = false;
  }

  /** Like {@link drain}, but the owed cleanups may also be retried until `timeout` is used up. */
  async shutDown(timeout: number, reason: Error): Promise<boolean> {
    const { clock } = this.#options;
    const deadline = clock.now() + timeout;
    const isDrained = await this.drain(timeout, reason);
    const hasCleanups = this.#isWindingDown && this.owedCleanups.length > 0;
    if (hasCleanups) {
      const ended = new Promise<void>((resolve) => (this.#onCleanupsEnded = resolve));
      await finishesWithin(clock, deadline - clock.now(), ended);
    }
    this.pause();
    this.#onCleanupsEnded = undefined;
    return hasCleanups ? this.drain(0, reason) : isDrained;
  }

  /** Pauses, and forgets every primary. Runs that end later schedule nothing. */
  stop(): void {
    this.pause();
    this.forgetAll();
  }

  /** Forgets the chosen primaries. Their runs go on, and schedule nothing. */
  forgetAll(isChosen: KeyFilter = () => true): void {
    for (const item of this.#items.values()) if (isChosen(item.key)) this.#discard(item, () => true);
  }

  /** Resolves once the chosen primaries' runs that are under way have ended. */
  async drained(isChosen: KeyFilter = () => true): Promise<void> {
    await Promise.all([...this.#runs].filter(([{ key }]) => isChosen(key)).map(([, ended]) => ended));
  }

  /**
   * Gives the chosen runs that are under way `timeout` milliseconds to finish, and then aborts them. Tells whether
   * they have all ended. A run that was aborted earlier has had its time, so it does not prolong the wait.
   */
  async drain(timeout: number, reason: Error, isChosen: KeyFilter = () => true): Promise<boolean> {
    const { clock } = this.#options;
    const runs = this.runs(isChosen);
    const all = this.drained(isChosen);
    const unaborted = runs.flatMap((run) => (run.abortReason ? [] : (this.#runs.get(run) ?? [])));
    await finishesWithin(clock, timeout, Promise.all(unaborted));
    const left = new Set(runs.filter((run) => this.#runs.has(run)).map(({ key }) => key));
    this.abortRuns(reason, (key) => left.has(key));
    return finishesWithin(clock, ABORT_GRACE, all);
  }

  /** Aborts the signal of the chosen primaries' runs. */
  abortRuns(reason: Error, isChosen: KeyFilter = () => true): void {
    for (const run of this.runs(isChosen)) {
      run.isInterrupted = true;
      this.#abort(run, reason);
    }
  }

  /** Lets another run have this one's worker until `work` has settled, and resolves once it has a worker again. */
  async lendWorker(run: Run<D>, work: Promise<unknown>): Promise<void> {
    const hadWorker = this.#working.delete(run);
    this.#startRunsSoon();
    await Promise.allSettled([work]);
    if (!hadWorker) return;
    await new Promise<void>((resolve) => {
      this.#returning.add(() => {
        if (this.#runs.has(run) && !run.abortReason) this.#working.add(run);
        resolve();
      });
      this.#startRunsSoon();
    });
  }

  /** A primary was created or changed. This is the only event that creates state. */
  primaryChanged(key: string, uid: string, trigger: Trigger, priority: Priority = Priority.change): void {
    let state = this.#items.get(key)?.states.at(-1);
    if (state?.uid !== uid || state.deletion) {
      const item = this.#itemOf(key);
      const successor = (state = this.#addState(item, uid));
      // A deleted state with this same UID means that the primary had only left the selector, and is back.
      this.#discard(item, (old) => old !== successor && (!old.deletion || old.uid === uid));
    }
    this.#trigger(state, trigger, priority);
  }

  /** A primary was deleted, and is owed one last run. `onDone` is called once it gets no further one. */
  primaryDeleted(
    key: string,
    uid: string,
    lastKnown: D,
    isFinalStateUnknown: boolean,
    onDone?: () => void,
  ): void {
    if (!this.#isActive && !(this.#isWindingDown && onDone)) {
      this.forget(key, uid);
      return onDone?.();
    }
    const item = this.#itemOf(key);
    const state = item.states.find((known) => known.uid === uid) ?? this.#addState(item, uid);
    state.deletion = { lastKnown, isFinalStateUnknown, blocksSuccessor: true, onDone };
    state.isFinalized = false;
    state.retry = undefined;
    state.notBefore = 0;
    this.#timers.set(state, undefined);
    this.#trigger(state, DELETED, Priority.change);
  }

  /** A primary is gone or out of sight, and gets no further run. */
  forget(key: string, uid: string): void {
    const item = this.#items.get(key);
    if (item) this.#discard(item, (state) => state.uid === uid);
  }

  /** Something that a primary depends on has changed. Unknown primaries are ignored. */
  secondaryChanged(key: string, trigger: Trigger, priority: Priority = Priority.change): void {
    const state = this.#items.get(key)?.states.at(-1);
    if (state) this.#trigger(state, trigger, priority);
  }

  #itemOf(key: string): QueueItem<D> {
    let item = this.#items.get(key);
    if (!item) this.#items.set(key, (item = new QueueItem(key)));
    return item;
  }

  #addState(item: QueueItem<D>, uid: string): ResourceState<D> {
    const state = new ResourceState(item, uid);
    // `push` would reserve room for many, and there is hardly ever a second.
    item.states = item.states.concat(state);
    return state;
  }

  #discard(item: QueueItem<D>, isDiscarded: (state: ResourceState<D>) => boolean): void {
    const discarded = item.states.filter(isDiscarded);
    for (const state of discarded) this.#timers.set(state, undefined);
    if (discarded.length > 0) item.states = item.states.filter((state) => !discarded.includes(state));
    for (const { deletion } of discarded) deletion?.onDone?.();
    if (this.#onCleanupsEnded && discarded.some(isOwedCleanup) && this.owedCleanups.length === 0)
      this.#onCleanupsEnded();
    this.#requeue(item);
  }

  #trigger(state: ResourceState<D>, trigger: Trigger, priority: Priority): void {
    if (state.isFinalized) return;
    if (!state.triggers) state.triggeredAt = Math.floor(this.#options.clock.now());
    state.addTrigger(trigger, priority);
    if (state.hotLoopLimiter) {
      state.hotLoopLimiter.noteTrigger(trigger, this.#options.clock.now());
      // A trigger that is not part of the hot loop ends the postponement, and the run is judged anew.
      if (state.timer === 'postponed' && state.hotLoopLimiter.holdsUntil([trigger]) === 0)
        this.#timers.set(state, undefined);
    }
    this.#requeue(state.item);
  }

  /** Restores the invariant: an item is queued exactly if it is idle and a run is due, and is kept only while in use. */
  #requeue(item: QueueItem<D>): void {
    if (item.isRunning) return;
    const { due } = item;
    if (due) {
      this.#queue.push(item, due.priority);
      return this.#startRunsSoon();
    }
    this.#queue.delete(item);
    if (item.states.length > 0) return;
    this.#items.delete(item.key);
    this.#options.onForgotten?.(item.key);
  }

  /**
   * Starting runs from the event loop lets a burst of events coalesce first, and lets I/O in between runs. Each has a
   * callback of its own, so a run that sends no request ends before the next begins, and its objects are short-lived.
   */
  #startRunsSoon(): void {
    for (const wake of this.#returning) {
      if (this.#working.size >= this.#options.configuration.concurrency) break;
      this.#returning.delete(wake);
      wake();
    }
    for (; this.#pendingStarts < this.#startableRuns(); this.#pendingStarts++) setImmediate(this.#startNext);
  }

  readonly #startNext = (): void => {
    this.#pendingStarts--;
    if (this.#startableRuns() <= 0) return;
    const state = (this.#queue.shift() as QueueItem<D>).due as ResourceState<D>;
    if (this.#isActive || isOwedCleanup(state)) this.#start(state);
    // A run that was postponed or dropped has left its worker free.
    this.#startRunsSoon();
  };

  #startableRuns(): number {
    if (!this.#isActive && !this.#isWindingDown) return 0;
    return Math.min(this.#queue.size, this.#options.configuration.concurrency - this.#working.size);
  }

  #start(state: ResourceState<D>): void {
    const { clock, configuration } = this.#options;
    const now = clock.now();
    const postponedUntil = state.admit(now, configuration.rateLimit);
    if (postponedUntil !== undefined) {
      this.#timers.set(state, 'postponed', postponedUntil);
      return this.#requeue(state.item);
    }
    const triggers = state.triggers ?? [];
    state.triggers = undefined;
    state.item.isRunning = true;
    this.#timers.set(state, undefined);
    if (state.retry && !state.deletion && triggers.some(({ reason }) => reason === 'specChanged'))
      state.retry = undefined;

    const run = new Run(state, triggers, state.retryInfo(configuration.retry.maxAttempts), now);
    this.#working.add(run);
    if (configuration.timeout !== Infinity) this.#timeouts.set(run, now + configuration.timeout);
    const ended = this.#options.dispatch(run).then(
      (outcome) => this.#finish(run, outcome),
      (error: unknown) => this.#finish(run, { kind: 'failed', error: toError(error), isTerminal: false }),
    );
    this.#runs.set(run, ended);
  }

  #finish(run: Run<D>, outcome: Outcome): void {
    const { state } = run;
    this.#runs.delete(run);
    this.#working.delete(run);
    this.#timeouts.delete(run);
    state.item.isRunning = false;
    if (run.deletion && !outcome.isCleanup) run.deletion.blocksSuccessor = false;
    const isDone = !run.isObsolete && this.#timers.afterRun(state, outcome) === 'done';
    if (run.nextRunBy !== undefined && !run.isObsolete) this.#timers.bringForward(state, run.nextRunBy);
    if (isDone) this.#discard(state.item, (other) => other === state);
    else this.#requeue(state.item);
    this.#startRunsSoon();
  }

  #onTimer(state: ResourceState<D>, purpose: TimerPurpose): void {
    if (purpose === 'postponed') return this.#requeue(state.item);
    this.#trigger(state, { reason: purpose }, purpose === 'maxInterval' ? Priority.backlog : Priority.change);
  }

  #onTimeout(run: Run<D>): void {
    const { timeout } = this.#options.configuration;
    const remedy = 'Raise "timeout", or do less in one run and reschedule.';
    this.#abort(run, new Error(`The run took longer than its timeout of ${timeout} ms. ${remedy}`));
    this.#options.onTimeout?.(run);
  }

  #abort(run: Run<D>, reason: Error): void {
    this.#working.delete(run);
    this.#timeouts.delete(run);
    run.abort(reason);
    this.#startRunsSoon();
  }
}
