import { setImmediate } from 'node:timers/promises';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { Informer } from '../cache/informer.ts';
import type { KeyFilter } from '../controller/queue/event-processor.ts';
import type { Run } from '../controller/queue/run.ts';
import { toError } from '../util/errors.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { finishesWithin, sleep, type Clock } from '../util/clock.ts';
import type { Controller } from '../controller/controller.ts';
import type { ControllerLoad } from '../telemetry/metrics.ts';
import type { ResolvedOperatorOptions } from './options.ts';

/** An event source that is not working. */
export interface UnhealthySource {
  /** Absent for what serves the whole operator, such as its Leases. */
  readonly controller?: string;
  /** `primary` for the controller's own kind. */
  readonly source: string;
  readonly message: string;
}

/** After its signal aborts, a run gets this long to end. Events get as long to be sent. */
const GRACE = 1000;
/** A source that cannot be read must not keep a new leader from all other work. */
const LONGEST_CATCH_UP = 5000;

/** All controllers of an operator, started, gated and stopped together. */
export class Fleet {
  readonly controllers: Controller[] = [];
  readonly #pool: InformerPool;
  readonly #clock: Clock;
  readonly #options: ResolvedOperatorOptions;
  /** Why a controller that may start late has not started yet. */
  readonly #startFailures = new Map<Controller, Error>();
  #isActive = false;

  constructor(pool: InformerPool, options: ResolvedOperatorOptions) {
    this.#pool = pool;
    this.#clock = pool.connection.clock;
    this.#options = options;
  }

  /** Whether runs may start. */
  get isActive(): boolean {
    return this.#isActive;
  }

  get unhealthySources(): UnhealthySource[] {
    return this.controllers.flatMap((controller) => {
      const startFailure = this.#startFailures.get(controller);
      const failures: [string, Error][] = startFailure
        ? [[controller.sources.nameOfFailed(startFailure) ?? 'primary', startFailure]]
        : controller.failures;
      return failures.map(([source, { message }]) => ({
        controller: controller.configuration.name,
        source,
        message,
      }));
    });
  }

  /** A restart mends no failing watch, but it is the only way to free a primary whose run never ends. */
  get hungRuns(): string[] {
    const now = this.#clock.now();
    return this.controllers.flatMap(({ observer, configuration: { name, timeout } }) =>
      [...observer.running]
        .filter(([, began]) => now - began > 2 * timeout)
        .map(
          ([{ key }]) =>
            `${name}: the run of "${key}" has ignored its timeout of ${timeout} ms for as long again`,
        ),
    );
  }

  /** How busy each controller is. */
  get loads(): ControllerLoad[] {
    const now = this.#clock.now();
    return this.controllers.map(
      ({ configuration: { name, concurrency }, processor: { counts }, observer }) => ({
        name,
        concurrency,
        known: counts.known,
        // A standby's queue holds every primary, which is no backlog to be alarmed about.
        queued: this.#isActive ? counts.queued : 0,
        runningFor: [...observer.running.values()].map((began) => now - began),
      }),
    );
  }

  /** The keys of the deleted primaries whose last run or cleanup is still owed. */
  get owedDeletions(): string[] {
    return this.controllers.flatMap(({ processor }) => processor.owedDeletions);
  }

  /** What each controller that has not started is waiting for. */
  get pendingStarts(): string[] {
    return this.controllers
      .filter(({ isStarted }) => !isStarted)
      .map(({ configuration, sources, failures }) => {
        const unread = sources.starting().join(', ') || configuration.resource.plural;
        return `Controller "${configuration.name}": ${failures[0]?.[1].message ?? `${unread} not read yet.`}`;
      });
  }

  /** Fills the caches. No run starts before {@link activate}. */
  async start(signal: AbortSignal): Promise<void> {
    const isStrict = this.#options.stopOnInformerErrorDuringStartup;
    await Promise.all(
      this.controllers.map((controller) =>
        isStrict ? controller.start(signal) : this.#startEventually(controller, signal),
      ),
    );
  }

  activate(): void {
    this.#isActive = true;
    for (const { processor, isStarted } of this.controllers) if (isStarted) processor.resume();
  }

  /** Starts no further run. With a reason, it also aborts those under way. */
  deactivate(reason?: Error): void {
    this.#isActive = false;
    for (const { processor } of this.controllers) processor.pause();
    if (reason) this.abortRuns(reason);
  }

  abortRuns(reason: Error, isChosen?: KeyFilter): void {
    for (const { processor } of this.controllers) processor.abortRuns(reason, isChosen);
  }

  /** Whether a run of the chosen primaries is under way. */
  isRunning(isChosen: KeyFilter = () => true): boolean {
    return this.controllers.some((controller) => runsOf(controller, isChosen).length > 0);
  }

  /** Whether a run of the chosen primaries goes on although its signal has aborted. */
  hasAbortedRun(isChosen: KeyFilter): boolean {
    return this.controllers.some((controller) => runsOf(controller, isChosen).some((run) => run.abortReason));
  }

  forget(isChosen: KeyFilter): void {
    for (const { processor } of this.controllers) processor.forgetAll(isChosen);
  }

  /** Waits until the chosen watches have delivered what the server has by now. */
  async catchUp(signal: AbortSignal, isChosen: (informer: Informer) => boolean = () => true): Promise<void> {
    const done = new AbortController();
    const caughtUp = Promise.all(
      this.#pool
        .all()
        .filter(isChosen)
        .map((informer) => informer.catchUp()),
    );
    await Promise.race([
      caughtUp,
      sleep(this.#clock, LONGEST_CATCH_UP, AbortSignal.any([signal, done.signal])),
    ]);
    done.abort();
  }

  /**
   * Lets the chosen runs that are under way now finish within `shutdownTimeout`, and then aborts them. Tells whether
   * they have all ended. A run that was aborted earlier has had its time, so it does not prolong the wait.
   */
  async drain(reason: Error, isChosen: KeyFilter = () => true): Promise<boolean> {
    const drains = this.controllers.map(async (controller) => {
      const { processor, observer } = controller;
      const runs = runsOf(controller, isChosen);
      const aborted = new Set(runs.filter((run) => run.abortReason).map(({ key }) => key));
      const all = processor.drained(isChosen);
      const unaborted = processor.drained((key) => isChosen(key) && !aborted.has(key));
      await finishesWithin(this.#clock, this.#options.shutdownTimeout, unaborted);
      const left = new Set(runs.filter((run) => observer.running.has(run)).map(({ key }) => key));
      processor.abortRuns(reason, (key) => left.has(key));
      return finishesWithin(this.#clock, GRACE, all);
    });
    return (await Promise.all(drains)).every(Boolean);
  }

  /** Resolves once no run is under way or ready to start. */
  async idle(): Promise<void> {
    const isBusy = ({ processor: { counts }, isStarted }: Controller): boolean =>
      counts.running > 0 || (counts.queued > 0 && isStarted && this.#isActive);
    while (this.controllers.some(isBusy)) {
      await Promise.all(this.controllers.map(({ processor }) => processor.drained()));
      await setImmediate();
    }
  }

  /** Sends the Events that are still waiting, if that is quickly done. */
  async flushEvents(): Promise<void> {
    await finishesWithin(
      this.#clock,
      GRACE,
      Promise.all(this.controllers.map(({ recorder }) => recorder.flushed())),
    );
  }

  async stop(): Promise<void> {
    await Promise.all(this.controllers.map((controller) => controller.stop()));
    this.#startFailures.clear();
  }

  /** Resolves after the first attempt, and keeps trying in the background if that fails. */
  async #startEventually(controller: Controller, signal: AbortSignal, attempt = 1): Promise<void> {
    try {
      await controller.start(signal);
      this.#startFailures.delete(controller);
      if (this.#isActive) controller.processor.resume();
    } catch (thrown) {
      if (signal.aborted) return;
      const error = toError(thrown);
      if (this.#startFailures.get(controller)?.message !== error.message) controller.log.error(error.message);
      this.#startFailures.set(controller, error);
      void controller
        .stop()
        .then(() => sleep(this.#clock, backoffDelay(RECONNECT_BACKOFF, attempt), signal))
        .then(() => this.#startEventually(controller, signal, attempt + 1));
    }
  }
}

function runsOf({ observer }: Controller, isChosen: KeyFilter): Run<unknown>[] {
  return [...observer.running.keys()].filter(({ key }) => isChosen(key));
}
