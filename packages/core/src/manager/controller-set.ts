import { setImmediate } from 'node:timers/promises';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { Informer } from '../cache/informer.ts';
import type { Controller } from '../controller/controller.ts';
import type { KeyFilter } from '../controller/queue/event-processor.ts';
import type { ControllerGroup } from '../coordination/coordinator.ts';
import type { ObservedController } from '../telemetry/controller-observer.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { finishesWithin, sleep, type Clock } from '../util/clock.ts';
import { toError } from '../util/errors.ts';
import { unhealthySourcesOf, type UnhealthySource } from './health.ts';
import type { ResolvedOperatorOptions } from './options.ts';

/** The milliseconds that a stop waits for the Events that have not been sent yet. */
const EVENT_FLUSH_TIMEOUT = 1000;
/** The longest wait for watches to catch up. A source that cannot be read must not keep a new leader from all work. */
const LONGEST_CATCH_UP = 5000;

/** Starts, pauses, drains and stops all controllers of an operator as one. */
export class ControllerSet implements ControllerGroup {
  readonly controllers: ObservedController[] = [];
  readonly #options: ResolvedOperatorOptions;
  readonly #pool: InformerPool;
  readonly #clock: Clock;
  /** The last error of each controller that may start late and has not started yet. */
  readonly #startFailures = new Map<ObservedController, Error>();
  #isActive = false;

  constructor(options: ResolvedOperatorOptions, pool: InformerPool, clock: Clock) {
    this.#options = options;
    this.#pool = pool;
    this.#clock = clock;
  }

  get isActive(): boolean {
    return this.#isActive;
  }

  get owedDeletions(): string[] {
    return this.controllers.flatMap(({ processor }) => processor.owedDeletions);
  }

  get unhealthySources(): UnhealthySource[] {
    return this.controllers.flatMap((each) => unhealthySourcesOf(each, this.#startFailures.get(each)));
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

  /** Gives the runs `shutdownTimeout` to finish, aborts those that have not, and tells whether all have ended. */
  async shutDown(): Promise<boolean> {
    const reason = new Error('The operator is shutting down.');
    const ends = this.controllers.map(({ processor }) =>
      processor.shutDown(this.#options.shutdownTimeout, reason),
    );
    return (await Promise.all(ends)).every(Boolean);
  }

  /** Stops the event sources. */
  async stop(): Promise<void> {
    await Promise.all(this.controllers.map((controller) => controller.stop()));
    this.#startFailures.clear();
  }

  activate(): void {
    this.#isActive = true;
    for (const controller of this.controllers) if (controller.isStarted) controller.activate();
  }

  deactivate(reason?: Error): void {
    this.#isActive = false;
    for (const { processor } of this.controllers) processor.pause();
    if (reason) this.abortRuns(reason);
  }

  /** The first step of a stop. Only the cleanups of primaries that are already gone may still start. */
  windDown(): void {
    this.#isActive = false;
    for (const { processor } of this.controllers) processor.windDown();
  }

  abortRuns(reason: Error, isChosen?: KeyFilter): void {
    for (const { processor } of this.controllers) processor.abortRuns(reason, isChosen);
  }

  isRunning(isChosen?: KeyFilter): boolean {
    return this.controllers.some(({ processor }) => processor.runs(isChosen).length > 0);
  }

  hasAbortedRun(isChosen: KeyFilter): boolean {
    return this.controllers.some(({ processor }) => processor.runs(isChosen).some((run) => run.abortReason));
  }

  forget(isChosen: KeyFilter): void {
    for (const { processor } of this.controllers) processor.forgetAll(isChosen);
  }

  async drain(reason: Error, isChosen?: KeyFilter): Promise<boolean> {
    const { shutdownTimeout } = this.#options;
    const drains = this.controllers.map(({ processor }) =>
      processor.drain(shutdownTimeout, reason, isChosen),
    );
    return (await Promise.all(drains)).every(Boolean);
  }

  async catchUp(signal: AbortSignal, isChosen: (informer: Informer) => boolean = () => true): Promise<void> {
    const done = new AbortController();
    const informers = this.#pool.all().filter(isChosen);
    await Promise.race([
      Promise.all(informers.map((informer) => informer.catchUp())),
      sleep(this.#clock, LONGEST_CATCH_UP, AbortSignal.any([signal, done.signal])),
    ]);
    done.abort();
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
    const flushed = Promise.all(this.controllers.map(({ recorder }) => recorder.flushed()));
    await finishesWithin(this.#clock, EVENT_FLUSH_TIMEOUT, flushed);
  }

  /** Resolves after the first attempt, and keeps trying in the background if that fails. */
  async #startEventually(controller: ObservedController, signal: AbortSignal, attempt = 1): Promise<void> {
    try {
      await controller.start(signal);
      this.#startFailures.delete(controller);
      if (this.#isActive) controller.activate();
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
