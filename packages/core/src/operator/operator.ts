import { resolveConfiguration } from '../api/configuration.ts';
import { decoratedOptions } from '../api/decorators.ts';
import type { ControllerOptions } from '../api/options.ts';
import type { Registrable } from '../api/reconciler.ts';
import type { WorkflowOptions } from '../api/workflow.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import { Connection } from '../client/connection.ts';
import { LinkedWorkflow } from '../dependent/workflow.ts';
import { ConfigurationError, toError } from '../resource/errors.ts';
import type { Logger } from '../resource/logger.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../time/backoff.ts';
import { finishesWithin, sleep, systemClock, type Clock } from '../time/clock.ts';
import { Controller, type RegisteredController } from './controller.ts';
import { createDefaultLogger } from './logger.ts';
import { resolveOperatorOptions, type OperatorOptions, type ResolvedOperatorOptions } from './options.ts';
import { assignStatus, checkCoexistence } from './registration.ts';

/** What `register` takes: all that the decorators take. */
export interface RegisterOptions<
  P extends KubernetesObject,
  Rs extends readonly unknown[] = readonly unknown[],
> extends Partial<ControllerOptions<P>> {
  workflow?: WorkflowOptions<NoInfer<P>, Rs>;
}

/** An event source that is not working. */
export interface UnhealthySource {
  readonly controller: string;
  /** `primary` for the controller's own kind. */
  readonly source: string;
  readonly message: string;
}

/** How an operator is doing. */
export interface RuntimeInfo {
  readonly isStarted: boolean;
  readonly unhealthyEventSources: readonly UnhealthySource[];
}

/** After its signal aborts, a run gets this long to notice before its sockets are closed. */
const ABORT_GRACE = 1000;

/** Runs controllers against one cluster. Creating one and registering reconcilers contacts nothing. */
export class Operator {
  readonly #options: ResolvedOperatorOptions;
  readonly #clock: Clock;
  readonly #log: Logger;
  readonly #pool: InformerPool;
  readonly #controllers: Controller[] = [];
  /** Why a controller that was allowed to start late has not started yet. */
  readonly #startFailures = new Map<Controller, Error>();
  /** Present from `start` until `stop`. */
  #life: { readonly end: AbortController; readonly started: Promise<void>; isStarted: boolean } | undefined;
  #stopped: Promise<void> = Promise.resolve();
  #mayWrite = false;

  /** @throws ConfigurationError if an option is wrong. */
  constructor(options: OperatorOptions = {}) {
    this.#options = resolveOperatorOptions(options);
    const {
      kubeConfig,
      watchIdleTimeout,
      clock = systemClock,
      logger: log = createDefaultLogger(),
    } = this.#options;
    this.#clock = clock;
    this.#log = log;
    this.#pool = new InformerPool({
      connection: new Connection({ kubeConfig, clock, log }),
      log,
      watchIdleTimeout,
    });
  }

  /** For client-node's own APIs, such as exec, logs and port-forward. */
  get kubeConfig(): Connection['kubeConfig'] {
    return this.#pool.connection.kubeConfig;
  }

  /**
   * Adds a controller for the reconciler. `options` override those of its decorators.
   *
   * @throws ConfigurationError if an option is wrong, or the controller clashes with another.
   */
  register<P extends KubernetesObject, const Rs extends readonly unknown[]>(
    reconciler: Registrable<P>,
    options: RegisterOptions<P, Rs> = {},
  ): this {
    if (this.#life) throw new ConfigurationError('Register every reconciler before start().');
    if (typeof reconciler?.reconcile !== 'function') {
      const hint = typeof reconciler === 'function' ? ' Pass an instance, not the class.' : '';
      throw new ConfigurationError(`register() takes an object with a reconcile() method.${hint}`);
    }
    const decorated = decoratedOptions(reconciler);
    const { workflow: workflowOptions = decorated.workflow, ...overrides } = options;
    const controller = new Controller<P>({
      configuration: resolveConfiguration<P>([
        this.#options.controllerDefaults,
        decorated.controller,
        overrides,
      ]),
      reconciler,
      workflow: workflowOptions && new LinkedWorkflow(workflowOptions as WorkflowOptions<P>, true),
      pool: this.#pool,
      log: this.#log,
      guard: () => {
        if (!this.#mayWrite) throw new Error('The operator has stopped, so it writes nothing.');
      },
    }) as unknown as Controller;
    checkCoexistence(controller, this.#controllers);
    this.#controllers.push(controller);
    assignStatus(this.#controllers);
    return this;
  }

  getRegisteredControllers(): RegisteredController[] {
    return [...this.#controllers];
  }

  /** @throws ConfigurationError if no controller has this name. */
  getRegisteredController(name: string): RegisteredController {
    const found = this.#controllers.find(({ configuration }) => configuration.name === name);
    if (found) return found;
    const names = this.#controllers.map(({ configuration }) => `"${configuration.name}"`).join(', ');
    throw new ConfigurationError(`No controller is named "${name}". There are: ${names || 'none'}.`);
  }

  getRuntimeInfo(): RuntimeInfo {
    const unhealthyEventSources = this.#controllers.flatMap((controller) => {
      const startFailure = this.#startFailures.get(controller);
      const failures: [string, Error][] = startFailure ? [['start-up', startFailure]] : controller.failures;
      return failures.map(([source, { message }]) => ({
        controller: controller.configuration.name,
        source,
        message,
      }));
    });
    return { isStarted: this.#life?.isStarted ?? false, unhealthyEventSources };
  }

  /**
   * Resolves once every cache is filled and runs may begin. If it rejects, nothing is left running.
   * It opens no port and installs no signal handler. Calling it again does nothing.
   */
  start(): Promise<void> {
    if (this.#life) return this.#life.started;
    const end = new AbortController();
    const start = async (): Promise<void> => {
      await this.#stopped;
      try {
        await this.#startControllers(end.signal);
        life.isStarted = true;
      } catch (error) {
        await (this.#life === life ? this.stop() : this.#stopped);
        throw error;
      }
    };
    const life = { end, started: start(), isStarted: false };
    this.#life = life;
    return life.started;
  }

  /** Starts no further run, lets those under way finish within `shutdownTimeout`, and closes everything. */
  stop(): Promise<void> {
    const life = this.#life;
    if (!life) return this.#stopped;
    this.#life = undefined;
    life.end.abort(new Error('The operator was stopped.'));
    for (const { processor } of this.#controllers) processor.pause();
    return (this.#stopped = this.#stopped.then(() => this.#shutDown()));
  }

  /** Starts, and resolves once the operator has stopped: by SIGTERM, SIGINT or `stop`. A second signal ends the process. */
  async run(): Promise<void> {
    let isInterrupted = false;
    const stopListening = (): void => void process.off('SIGTERM', interrupt).off('SIGINT', interrupt);
    const interrupt = (signal: string): void => {
      isInterrupted = true;
      stopListening();
      this.#log.info(`Stopping on ${signal}`);
      void this.stop();
    };
    process.on('SIGTERM', interrupt).on('SIGINT', interrupt);
    try {
      const started = this.start();
      const ended = new Promise((resolve) => this.#life?.end.signal.addEventListener('abort', resolve));
      await started;
      await ended;
    } catch (error) {
      if (!isInterrupted) throw error;
    } finally {
      stopListening();
    }
    await this.#stopped;
  }

  async #startControllers(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.#controllers.length === 0)
      throw new ConfigurationError('There is nothing to start. Call register() with a reconciler first.');
    const { cacheSyncTimeout, stopOnInformerErrorDuringStartup: isStrict } = this.#options;
    this.#pool.connection.reopen();
    this.#mayWrite = true;
    const starts = this.#controllers.map((controller) =>
      isStrict ? controller.start(signal) : this.#startEventually(controller, signal),
    );
    const stopped = new Promise((resolve) => signal.addEventListener('abort', resolve));
    const isSynced = await finishesWithin(
      this.#clock,
      cacheSyncTimeout,
      Promise.race([Promise.all(starts), stopped]),
    );
    signal.throwIfAborted();
    if (!isSynced && isStrict) throw this.#syncTimeoutError();
    for (const { processor, isStarted } of this.#controllers) if (isStarted) processor.resume();
    this.#log.info(
      { controllers: this.#controllers.map(({ configuration }) => configuration.name) },
      'Started',
    );
  }

  /** Resolves after the first attempt, and keeps trying in the background if that fails. */
  #startEventually(controller: Controller, signal: AbortSignal, attempt = 1): Promise<void> {
    return controller.start(signal).then(
      () => {
        this.#startFailures.delete(controller);
        controller.processor.resume();
      },
      (thrown: unknown) => {
        if (signal.aborted) return;
        const error = toError(thrown);
        if (this.#startFailures.get(controller)?.message !== error.message)
          controller.log.error(error.message);
        this.#startFailures.set(controller, error);
        void controller
          .stop()
          .then(() => sleep(this.#clock, backoffDelay(RECONNECT_BACKOFF, attempt), signal))
          .then(() => this.#startEventually(controller, signal, attempt + 1));
      },
    );
  }

  #syncTimeoutError(): Error {
    const pending = this.#controllers
      .filter(({ isStarted }) => !isStarted)
      .map(({ configuration, sources, failures }) => {
        const reason =
          failures[0]?.[1].message ??
          `${sources.starting().join(', ') || configuration.resource.plural} not read yet.`;
        return `Controller "${configuration.name}": ${reason}`;
      });
    return new Error(
      `The caches were not filled within ${this.#options.cacheSyncTimeout} ms. ${pending.join(' ')} If the cluster is only slow, raise "cacheSyncTimeout".`,
    );
  }

  async #shutDown(): Promise<void> {
    const drained = Promise.all(this.#controllers.map(({ processor }) => processor.drained()));
    const flushed = (): Promise<unknown> =>
      Promise.all(this.#controllers.map(({ recorder }) => recorder.flushed()));
    const isDrained = await finishesWithin(this.#clock, this.#options.shutdownTimeout, drained);
    if (isDrained) await finishesWithin(this.#clock, ABORT_GRACE, flushed());
    this.#mayWrite = false;
    for (const { processor } of this.#controllers) {
      processor.stop();
      processor.abortRuns(new Error('The operator is shutting down.'));
    }
    if (!isDrained) await finishesWithin(this.#clock, ABORT_GRACE, drained);
    await Promise.all(this.#controllers.map((controller) => controller.stop()));
    this.#startFailures.clear();
    await this.#pool.connection.close();
  }
}
