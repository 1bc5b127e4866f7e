import type { MemberAccess } from '../api/event-source.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import type { Registrable } from '../api/reconciler.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { InformerEnvironment } from '../cache/informer.ts';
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
import { soloCoordinator, type Coordinator } from '../coordination/coordinator.ts';
import { LeaderElection } from '../coordination/leader-election.ts';
import { leaseInventory } from '../coordination/lease-inventory.ts';
import { LeaseCache } from '../coordination/lease-cache.ts';
import { defaultLeaseName } from '../coordination/lease-names.ts';
import { Sharding } from '../coordination/sharding.ts';
import { ControllerSet } from './controller-set.ts';
import type { OperatorExtension } from './extension.ts';
import { describePendingStart, hungRunsOf, loadOf, type UnhealthySource } from './health.ts';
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

/**
 * Runs one operator process. It gives the controllers the live cluster, starts and stops them together with the
 * extensions, and lets the coordinator decide when they may work.
 */
export class Manager implements Inspected {
  readonly options: ResolvedOperatorOptions;
  readonly log: Logger;
  readonly telemetry = new Telemetry();
  readonly pool: InformerPool;
  readonly group: ControllerSet;
  readonly extensions: OperatorExtension[] = [];
  readonly members: MemberAccess = {
    clusters: new Map(),
    connect: (kubeConfig) => new Connection({ kubeConfig, clock: this.#clock }),
  };
  /** The coordinator, and its Leases if it has any, are created with the first controller. */
  coordinator: Coordinator | undefined;
  leaseCache: LeaseCache | undefined;
  readonly #clock: Clock;
  /** For each kind, the controller that keeps its `observedGeneration` and `Ready`. */
  #statusManagers = new Set<Controller>();
  #phase: 'stopped' | 'starting' | 'started' | 'stopping' = 'stopped';

  constructor(options: ResolvedOperatorOptions) {
    this.options = options;
    this.#clock = options.clock ?? systemClock;
    this.log = options.logger ?? createDefaultLogger(options.logLevel);
    this.pool = new InformerPool(this.#newEnvironment());
    this.group = new ControllerSet(options, this.pool, this.#clock);
    if (!options.metrics) return;
    this.telemetry.metrics = new Metrics({
      controllers: () => this.controllers.map((each) => loadOf(each, this.#clock.now(), this.group.isActive)),
      informers: () => this.pool.all(),
      leases: () => this.coordinator?.leases ?? [],
    });
  }

  get controllers(): ObservedController[] {
    return this.group.controllers;
  }

  get metrics(): Metrics | undefined {
    return this.telemetry.metrics;
  }

  get connection(): Connection {
    return this.pool.connection;
  }

  get isStarted(): boolean {
    return this.#phase === 'started';
  }

  get unhealthySources(): UnhealthySource[] {
    const parts = [{ name: 'leases', failure: this.coordinator?.failure }, ...this.extensions];
    const failing = parts.flatMap(({ name, failure }) =>
      failure ? [{ source: name, message: failure.message }] : [],
    );
    return [...this.group.unhealthySources, ...failing];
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
      operatorSources: () => controllers.flatMap(({ sources }) => sources.list),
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
    const fillCaches = (): Promise<void> => this.group.start(signal);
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
    if (await this.group.shutDown()) await this.group.flushEvents();
    else
      this.log.warn(
        'A run has not ended after its abort signal. It can write no more, and the operator stops without it.',
      );
    this.#phase = 'stopped';
    await this.group.stop();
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

  explain(target: ExplainTarget): Explanation[] {
    return explain(this.controllers, target, {
      isActive: this.group.isActive,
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
    // One tenant's namespace must not hold up a rollout.
    const failing = this.unhealthySources
      .filter(({ namespace }) => namespace === undefined)
      .map(({ controller, source, message }) => `${controller ? `${controller}/` : ''}${source}: ${message}`);
    return this.isStarted ? failing : [`The operator is ${this.#phase}.`, ...failing];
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
          metricsRegistry: this.metrics?.registry,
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
      members: this.members,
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
    if (!leaseOptions) return soloCoordinator(this.group);
    const leaseCache = (this.leaseCache = new LeaseCache(this.#newEnvironment(), leaseOptions));
    const parts = { leaseCache, group: this.group, log: this.log, emit: this.telemetry.emit };
    if (!sharding) return new LeaderElection(parts, leaderElection ?? {});
    return new Sharding(parts, sharding.leaseName ?? defaultLeaseName(fieldManager), sharding.shards);
  }
}
