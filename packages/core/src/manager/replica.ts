import type { ResolvedConfiguration } from '../api/options.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import type { Registrable } from '../api/reconciler.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import type { InformerEnvironment } from '../cache/informer.ts';
import { Connection } from '../client/transport/connection.ts';
import { directClient } from '../client/create-client.ts';
import { targetOf } from '../client/auth/kube-config.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import { ConfigurationError, toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { finishesWithin, sleep, systemClock, type Clock } from '../util/clock.ts';
import { Controller } from '../controller/controller.ts';
import { soloCoordinator, type Coordinator } from '../coordination/coordinator.ts';
import { LeaderElection } from '../coordination/leader-election.ts';
import { LeaseBoard } from '../coordination/lease-board.ts';
import { defaultLeaseName } from '../coordination/lease-names.ts';
import { Sharding } from '../coordination/sharding.ts';
import type { OperatorExtension } from './extension.ts';
import { Fleet, type UnhealthySource } from './fleet.ts';
import { ControllerObserver } from '../telemetry/controller-observer.ts';
import type { Inspected } from '../telemetry/endpoints.ts';
import { explain, type ExplainTarget, type Explanation } from '../telemetry/explain.ts';
import { createDefaultLogger } from '../telemetry/logger.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { Telemetry } from '../telemetry/telemetry.ts';
import { Tracing } from '../telemetry/tracing.ts';
import type { ResolvedOperatorOptions } from './options.ts';
import { assignStatus, checkCoexistence } from '../controller/registration.ts';

/** The parts of one operator process, and the order in which they start and stop. */
export class Replica implements Inspected {
  readonly options: ResolvedOperatorOptions;
  readonly log: Logger;
  readonly telemetry = new Telemetry();
  readonly pool: InformerPool;
  readonly fleet: Fleet;
  readonly extensions: OperatorExtension[] = [];
  /** Both come with the first controller. */
  coordinator: Coordinator | undefined;
  board: LeaseBoard | undefined;
  readonly #clock: Clock;
  #phase: 'stopped' | 'starting' | 'started' | 'stopping' = 'stopped';

  constructor(options: ResolvedOperatorOptions) {
    this.options = options;
    this.#clock = options.clock ?? systemClock;
    this.log = options.logger ?? createDefaultLogger(options.logLevel);
    this.pool = new InformerPool(this.#newEnvironment());
    this.fleet = new Fleet(this.pool, options);
    if (!options.metrics) return;
    this.telemetry.metrics = new Metrics({
      controllers: () => this.fleet.loads,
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

  get unhealthySources(): UnhealthySource[] {
    const parts = [{ name: 'leases', failure: this.coordinator?.failure }, ...this.extensions];
    const failing = parts.flatMap(({ name, failure }) =>
      failure ? [{ source: name, message: failure.message }] : [],
    );
    return [...this.fleet.unhealthySources, ...failing];
  }

  addController<P extends KubernetesObject>(
    configuration: ResolvedConfiguration<P>,
    reconciler: Registrable<P>,
    workflow: LinkedWorkflow<P> | undefined,
  ): void {
    const { controllers } = this.fleet;
    const coordinator =
      (controllers.length > 0 && this.coordinator) || this.#newCoordinator(configuration.fieldManager);
    const log = this.log.child({ controller: configuration.name });
    const controller = new Controller<P>({
      configuration,
      reconciler,
      workflow,
      pool: this.pool,
      log,
      observer: new ControllerObserver(configuration.name, this.telemetry, this.#clock, log),
      partition: coordinator.partitionFor?.(configuration) ?? UNPARTITIONED,
      idle: () => this.fleet.idle(),
      guard: (primaryKey) => {
        if (this.#phase === 'stopped') throw new Error('The operator has stopped, so it writes nothing.');
        coordinator.assertMayWrite(primaryKey);
      },
    }) as unknown as Controller;
    for (const source of coordinator.sourcesFor?.(controller.configuration) ?? [])
      controller.sources.add(source);
    checkCoexistence(controller, controllers);
    controllers.push(controller);
    assignStatus(controllers);
    controller.observer.startCounting();
    this.coordinator = coordinator;
    this.board?.addController(configuration.fieldManager);
  }

  /** Extensions, then the caches, then the claim on work. After a failure, {@link stop} has to follow. */
  async start(signal: AbortSignal): Promise<void> {
    const { fleet, extensions, telemetry, coordinator } = this;
    const { cacheSyncTimeout, stopOnInformerErrorDuringStartup } = this.options;
    signal.throwIfAborted();
    if (!coordinator && extensions.length === 0) {
      throw new ConfigurationError('There is nothing to start. Call register() with a reconciler first.');
    }
    const { connection } = this.pool;
    connection.reopen();
    this.#phase = 'starting';
    telemetry.host = new URL(targetOf(connection.kubeConfig).cluster.server).host;
    telemetry.tracing = Tracing.detect();

    const stopped = new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
    await Promise.race([this.#startExtensions(), stopped]);
    signal.throwIfAborted();
    let isPrepared = false;
    const prepared = this.#prepareCoordinator(signal).then(() => void (isPrepared = true));
    // The selectors of shards hold the name of the Leases, which is known only once those have been read.
    const filled = coordinator?.shards ? prepared.then(() => fleet.start(signal)) : fleet.start(signal);
    const isSynced = await finishesWithin(
      this.#clock,
      cacheSyncTimeout,
      Promise.race([Promise.all([prepared, filled]), stopped]),
    );
    signal.throwIfAborted();
    if (!isSynced && stopOnInformerErrorDuringStartup) {
      const unread = isPrepared ? '' : (coordinator?.failure?.message ?? 'The Leases were not read.');
      const pending = [unread, ...fleet.pendingStarts].join(' ').trim();
      throw new Error(
        `The caches were not filled within ${cacheSyncTimeout} ms. ${pending} If the cluster is only slow, raise "cacheSyncTimeout".`,
      );
    }
    this.#phase = 'started';
    this.log.info(
      { controllers: fleet.controllers.map(({ configuration }) => configuration.name) },
      'Started',
    );
    const begin = (): void => {
      if (!signal.aborted) coordinator?.begin(signal);
    };
    if (isPrepared) begin();
    // From here on, only a stop makes it reject.
    else prepared.then(begin, () => {});
    telemetry.emit({ type: 'started' });
  }

  /** The Leases go last, when nothing of ours can write any more. */
  async stop(): Promise<void> {
    if (this.#phase === 'stopped') return;
    const { fleet } = this;
    this.#phase = 'stopping';
    if (await fleet.drain(new Error('The operator is shutting down.'))) await fleet.flushEvents();
    else
      this.log.warn(
        'A run has not ended after its abort signal. It can write no more, and the operator stops without it.',
      );
    this.#phase = 'stopped';
    await fleet.stop();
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
    return explain(this.fleet.controllers, target, {
      isActive: this.fleet.isActive,
      shardOf: (key) => this.coordinator?.shards?.shardOf(key),
      clock: this.#clock,
    });
  }

  livenessProblems(): string[] {
    return this.fleet.hungRuns;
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

  /** A failure fails the start, unless `stopOnInformerErrorDuringStartup: false` has let that go on without the Leases. */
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
    if (!leaseOptions) return soloCoordinator(this.fleet);
    const board = (this.board = new LeaseBoard(this.#newEnvironment(), leaseOptions));
    const parts = { board, fleet: this.fleet, log: this.log, emit: this.telemetry.emit };
    if (!sharding) return new LeaderElection(parts, leaderElection ?? {});
    return new Sharding(parts, sharding.leaseName ?? defaultLeaseName(fieldManager), sharding.shards);
  }
}
