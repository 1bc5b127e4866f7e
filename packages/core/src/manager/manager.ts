import { setImmediate } from 'node:timers/promises';
import type { ResolvedConfiguration } from '../api/options.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import type { Registrable } from '../api/reconciler.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { Informer, InformerEnvironment } from '../cache/informer.ts';
import { Connection } from '../client/transport/connection.ts';
import { directClient } from '../client/create-client.ts';
import { resolveContext } from '../client/auth/kube-config.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import { ConfigurationError, toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { finishesWithin, sleep, systemClock, type Clock } from '../util/clock.ts';
import type { Cluster } from '../controller/cluster.ts';
import { Controller } from '../controller/controller.ts';
import type { KeyFilter } from '../controller/queue/event-processor.ts';
import { soloCoordinator, type ControllerGroup, type Coordinator } from '../coordination/coordinator.ts';
import { LeaderElection } from '../coordination/leader-election.ts';
import { leaseInventory } from '../coordination/lease-inventory.ts';
import { LeaseCache } from '../coordination/lease-cache.ts';
import { defaultLeaseName } from '../coordination/lease-names.ts';
import { Sharding } from '../coordination/sharding.ts';
import type { OperatorExtension } from './extension.ts';
import {
  describePendingStart,
  hungRunsOf,
  loadOf,
  unhealthySourcesOf,
  type UnhealthySource,
} from './health.ts';
import { EventRecorder } from '../telemetry/event-recorder.ts';
import { ControllerObserver, type ObservedController } from '../telemetry/controller-observer.ts';
import type { Inspected } from '../telemetry/endpoints.ts';
import { explain, type ExplainTarget, type Explanation } from '../telemetry/explain.ts';
import { createDefaultLogger } from '../telemetry/logger.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { Telemetry } from '../telemetry/telemetry.ts';
import { Tracing } from '../telemetry/tracing.ts';
import type { ResolvedOperatorOptions } from './options.ts';
import {
  checkCoexistence,
  isDependentOfSibling,
  chooseStatusManagers,
  isFinalizerOfSibling,
} from '../controller/registration.ts';

/** The milliseconds that a stop waits for the Events that have not been sent yet. */
const EVENT_FLUSH_TIMEOUT = 1000;
/** The longest wait for watches to catch up. A source that cannot be read must not keep a new leader from all work. */
const LONGEST_CATCH_UP = 5000;

/**
 * Runs one operator process. It gives the controllers the live cluster, starts and stops them together with the
 * extensions, and lets the coordinator decide when they may work.
 */
export class Manager implements ControllerGroup, Inspected {
  readonly options: ResolvedOperatorOptions;
  readonly log: Logger;
  readonly telemetry = new Telemetry();
  readonly pool: InformerPool;
  readonly controllers: ObservedController[] = [];
  readonly extensions: OperatorExtension[] = [];
  /** The coordinator, and its Leases if it has any, are created with the first controller. */
  coordinator: Coordinator | undefined;
  leaseCache: LeaseCache | undefined;
  readonly #clock: Clock;
  /** The last error of each controller that may start late and has not started yet. */
  readonly #startFailures = new Map<ObservedController, Error>();
  /** For each kind, the controller that keeps its `observedGeneration` and `Ready`. */
  #statusManagers = new Set<Controller>();
  #isActive = false;
  #phase: 'stopped' | 'starting' | 'started' | 'stopping' = 'stopped';

  constructor(options: ResolvedOperatorOptions) {
    this.options = options;
    this.#clock = options.clock ?? systemClock;
    this.log = options.logger ?? createDefaultLogger(options.logLevel);
    this.pool = new InformerPool(this.#newEnvironment());
    if (!options.metrics) return;
    this.telemetry.metrics = new Metrics({
      controllers: () => this.controllers.map((each) => loadOf(each, this.#clock.now(), this.#isActive)),
      informers: () => this.pool.all(),
      leases: () => this.coordinator?.leases ?? [],
    });
  }

  get metrics(): Metrics | undefined {
    return this.telemetry.metrics;
  }

  get isStarted(): boolean {
    return this.#phase === 'started';
  }

  get isActive(): boolean {
    return this.#isActive;
  }

  get owedDeletions(): string[] {
    return this.controllers.flatMap(({ processor }) => processor.owedDeletions);
  }

  get unhealthySources(): UnhealthySource[] {
    const parts = [{ name: 'leases', failure: this.coordinator?.failure }, ...this.extensions];
    const failing = parts.flatMap(({ name, failure }) =>
      failure ? [{ source: name, message: failure.message }] : [],
    );
    const ofControllers = this.controllers.flatMap((each) =>
      unhealthySourcesOf(each, this.#startFailures.get(each)),
    );
    return [...ofControllers, ...failing];
  }

  /** Adds a controller. If it clashes with another, this throws and changes nothing. */
  addController<P extends KubernetesObject>(
    configuration: ResolvedConfiguration<P>,
    reconciler: Registrable<P>,
    workflow: LinkedWorkflow<P> | undefined,
  ): void {
    const { controllers } = this;
    const coordinator =
      (controllers.length > 0 && this.coordinator) || this.#newCoordinator(configuration.fieldManager);
    const log = this.log.child({ controller: configuration.name });
    // One list holds the controllers of all kinds, so the type of the primaries is erased here.
    const controller: ObservedController = new Controller<P>({
      configuration,
      reconciler,
      workflow,
      cluster: this.#liveCluster(coordinator),
      log,
      observer: new ControllerObserver(configuration.name, this.telemetry, this.#clock, log),
      partition: coordinator.partitionFor?.(configuration) ?? UNPARTITIONED,
      managesStatus: () => this.#statusManagers.has(controller),
      sharesFinalizer: (finalizer) => isFinalizerOfSibling(finalizer, controller, controllers),
      isManagedElsewhere: (dependent) => isDependentOfSibling(dependent, controller, controllers),
    }) as unknown as ObservedController;
    for (const source of coordinator.sourcesFor?.(controller.configuration) ?? [])
      controller.sources.add(source);
    checkCoexistence(controller, controllers);
    controllers.push(controller);
    this.#statusManagers = chooseStatusManagers(controllers);
    controller.observer.startCounting();
    this.coordinator = coordinator;
    this.leaseCache?.addController(configuration.fieldManager);
  }

  /** Starts the extensions, fills the caches, and then competes for work. After a failure, call {@link stop}. */
  async start(signal: AbortSignal): Promise<void> {
    const { controllers, extensions, telemetry, coordinator } = this;
    const { cacheSyncTimeout, stopOnInformerErrorDuringStartup } = this.options;
    signal.throwIfAborted();
    if (!coordinator && extensions.length === 0) {
      throw new ConfigurationError('There is nothing to start. Call register() with a reconciler first.');
    }
    const { connection } = this.pool;
    connection.reopen();
    this.#phase = 'starting';
    telemetry.host = new URL(resolveContext(connection.kubeConfig).cluster.server).host;
    telemetry.tracing = Tracing.detect();

    const stopped = new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
    await Promise.race([this.#startExtensions(), stopped]);
    signal.throwIfAborted();
    let isPrepared = false;
    const prepared = this.#prepareCoordinator(signal).then(() => void (isPrepared = true));
    // The selectors of shards hold the name of the Leases, which is known only once those have been read.
    const fillCaches = (): Promise<void> => this.#startControllers(signal);
    const filled = coordinator?.shards ? prepared.then(fillCaches) : fillCaches();
    const isSynced = await finishesWithin(
      this.#clock,
      cacheSyncTimeout,
      Promise.race([Promise.all([prepared, filled]), stopped]),
    );
    signal.throwIfAborted();
    if (!isSynced && stopOnInformerErrorDuringStartup) {
      const unread = isPrepared ? '' : (coordinator?.failure?.message ?? 'The Leases were not read.');
      const unstarted = controllers.filter(({ isStarted }) => !isStarted);
      const pending = [unread, ...unstarted.map(describePendingStart)].join(' ').trim();
      throw new Error(
        `The caches were not filled within ${cacheSyncTimeout} ms. ${pending} If the cluster is only slow, raise "cacheSyncTimeout".`,
      );
    }
    this.#phase = 'started';
    this.log.info({ controllers: controllers.map(({ configuration }) => configuration.name) }, 'Started');
    const begin = (): void => {
      if (!signal.aborted) coordinator?.begin(signal);
    };
    if (isPrepared) begin();
    // Once the operator has started, `prepared` rejects only because of a stop.
    else prepared.then(begin, () => {});
    telemetry.emit({ type: 'started' });
  }

  /** Stops everything. The Leases are released last, when nothing in this process can write any more. */
  async stop(): Promise<void> {
    if (this.#phase === 'stopped') return;
    this.#phase = 'stopping';
    const reason = new Error('The operator is shutting down.');
    const ends = this.controllers.map(({ processor }) =>
      processor.shutDown(this.options.shutdownTimeout, reason),
    );
    if ((await Promise.all(ends)).every(Boolean)) await this.flushEvents();
    else
      this.log.warn(
        'A run has not ended after its abort signal. It can write no more, and the operator stops without it.',
      );
    this.#phase = 'stopped';
    await Promise.all(this.controllers.map((controller) => controller.stop()));
    this.#startFailures.clear();
    const stopExtension = async (extension: OperatorExtension): Promise<void> => {
      try {
        await extension.stop();
      } catch (error) {
        this.log.error({ err: toError(error) }, `"${extension.name}" failed to stop`);
      }
    };
    const extensionsStopped = Promise.all(this.extensions.map(stopExtension));
    await this.pool.connection.close();
    await Promise.all([this.coordinator?.end(), extensionsStopped]);
    this.telemetry.emit({ type: 'stopped' });
  }

  activate(): void {
    this.#isActive = true;
    for (const { processor, isStarted } of this.controllers) if (isStarted) processor.resume();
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
    const { shutdownTimeout } = this.options;
    const drains = this.controllers.map(({ processor }) =>
      processor.drain(shutdownTimeout, reason, isChosen),
    );
    return (await Promise.all(drains)).every(Boolean);
  }

  async catchUp(signal: AbortSignal, isChosen: (informer: Informer) => boolean = () => true): Promise<void> {
    const done = new AbortController();
    const informers = this.pool.all().filter(isChosen);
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

  explain(target: ExplainTarget): Explanation[] {
    return explain(this.controllers, target, {
      isActive: this.#isActive,
      shardOf: (key) => this.coordinator?.shards?.shardOf(key),
      clock: this.#clock,
    });
  }

  livenessProblems(): string[] {
    return this.controllers.flatMap((controller) => hungRunsOf(controller, this.#clock.now()));
  }

  readinessProblems(): string[] {
    const servers = this.extensions.filter(({ servesRequests }) => servesRequests);
    if (servers.length > 0)
      return servers.flatMap(({ name, failure }) => (failure ? [`${name}: ${failure.message}`] : []));
    const failing = this.unhealthySources.map(
      ({ controller, source, message }) => `${controller ? `${controller}/` : ''}${source}: ${message}`,
    );
    return this.isStarted ? failing : [`The operator is ${this.#phase}.`, ...failing];
  }

  /** Fills the caches. No run starts before {@link activate}. */
  async #startControllers(signal: AbortSignal): Promise<void> {
    const isStrict = this.options.stopOnInformerErrorDuringStartup;
    await Promise.all(
      this.controllers.map((controller) =>
        isStrict ? controller.start(signal) : this.#startEventually(controller, signal),
      ),
    );
  }

  /** Resolves after the first attempt, and keeps trying in the background if that fails. */
  async #startEventually(controller: ObservedController, signal: AbortSignal, attempt = 1): Promise<void> {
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

  /** Reads the Leases. A failure is thrown while the operator starts, and is retried once it has started without them. */
  async #prepareCoordinator(signal: AbortSignal): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      try {
        return await this.coordinator?.prepare(signal);
      } catch (error) {
        if (!this.isStarted || signal.aborted) throw error;
        this.log.error(toError(error).message);
        await sleep(this.#clock, backoffDelay(RECONNECT_BACKOFF, attempt), signal);
      }
    }
  }

  async #startExtensions(): Promise<void> {
    const { connection } = this.pool;
    const { namespace } = connection;
    const client = directClient(connection, { namespace, fieldManager: 'steersman' });
    await Promise.all(
      this.extensions.map((extension) =>
        extension.start({
          client,
          kubeConfig: this.options.kubeConfig,
          namespace,
          clock: this.#clock,
          log: this.log.child({ extension: extension.name }),
        }),
      ),
    );
  }

  #liveCluster(coordinator: Coordinator): Cluster {
    const clock = this.#clock;
    const { leaseCache } = this;
    const guard = (primaryKey?: string): void => {
      if (this.#phase === 'stopped') throw new Error('The operator has stopped, so it writes nothing.');
      coordinator.assertMayWrite(primaryKey);
    };
    return {
      pool: this.pool,
      assertMayWrite: guard,
      createRecorder: ({ name, fieldManager }, log) => {
        const client = directClient(this.pool.connection, { namespace: undefined, fieldManager, guard });
        return new EventRecorder(client, name, clock, log);
      },
      inventoryOf: leaseCache && ((controller) => leaseInventory(leaseCache, controller)),
      connectTo: (kubeConfig, log) => new Connection({ kubeConfig, clock, log }),
    };
  }

  #newEnvironment(): InformerEnvironment {
    const { kubeConfig, watchIdleTimeout, stopOnInformerErrorDuringStartup } = this.options;
    const { log, telemetry } = this;
    const connection = new Connection({
      kubeConfig,
      clock: this.#clock,
      log,
      onRequest: telemetry.onRequest,
    });
    return {
      connection,
      log,
      watchIdleTimeout,
      toleratesUnreadNamespaces: !stopOnInformerErrorDuringStartup,
      onRestart: telemetry.onWatchRestart,
    };
  }

  #newCoordinator(fieldManager: string): Coordinator {
    const { leaderElection, sharding } = this.options;
    const leaseOptions = leaderElection ?? sharding;
    if (!leaseOptions) return soloCoordinator(this);
    const leaseCache = (this.leaseCache = new LeaseCache(this.#newEnvironment(), leaseOptions));
    const parts = { leaseCache, manager: this, log: this.log, emit: this.telemetry.emit };
    if (!sharding) return new LeaderElection(parts, leaderElection ?? {});
    return new Sharding(parts, sharding.leaseName ?? defaultLeaseName(fieldManager), sharding.shards);
  }
}
