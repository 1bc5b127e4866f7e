import type { KubeConfig } from '@kubernetes/client-node';
import { constants } from 'node:os';
import type { Registry } from 'prom-client';
import type { Observable } from 'rxjs';
import { resolveConfiguration } from '../api/configuration.ts';
import { decoratedOptions } from '../api/decorators.ts';
import type { ControllerOptions, Namespaces, ResolvedConfiguration } from '../api/options.ts';
import type { Registrable } from '../api/reconciler.ts';
import type { WorkflowOptions } from '../api/workflow.ts';
import { toClientNode } from '../client/auth/kube-config.ts';
import { LinkedWorkflow } from '../workflow/workflow.ts';
import { ConfigurationError } from '../util/errors.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import { EnvironmentReader } from './environment.ts';
import type { OperatorExtension } from './extension.ts';
import type { UnhealthySource } from './health.ts';
import { serveEndpoints } from '../telemetry/endpoints.ts';
import { watchMemory } from '../telemetry/memory-warning.ts';
import type { OperatorEvent } from '../telemetry/events.ts';
import type { ExplainTarget, Explanation } from '../telemetry/explain.ts';
import { controllerOptionsFrom, resolveOperatorOptions, type OperatorOptions } from './options.ts';
import { Manager } from './manager.ts';
import { withTestOverrides } from './test-overrides.ts';

/**
 * The `steersman` command sets this variable while it imports an entry, to the error for an entry that starts its
 * operator. A variable reaches every copy of this package. It lacks the prefix `STEERSMAN_`, which is for options.
 */
export const START_REFUSAL_VARIABLE = '__STEERSMAN_START_REFUSAL';

function requireStartAllowed(): void {
  const refusal = process.env[START_REFUSAL_VARIABLE];
  if (refusal) throw new ConfigurationError(refusal);
}

/** What `register` takes: all that the decorators take. */
export interface RegisterOptions<
  P extends KubernetesObject,
  Rs extends readonly unknown[] = readonly unknown[],
> extends Partial<Omit<ControllerOptions<P>, 'resource'>> {
  /** The kind of the primaries. */
  resource?: ResourceType<KubernetesObject, KubernetesObject, P>;
  workflow?: WorkflowOptions<NoInfer<P>, Rs>;
}

/** A controller, as the operator's user sees it. */
export interface RegisteredController {
  readonly configuration: ResolvedConfiguration;
  /** The namespaces that it watches, or will watch once started. A `namespaceSelector` narrows them from then on. */
  readonly namespaces: Namespaces;
  /**
   * Watches other namespaces, in all sources that follow the controller. Primaries in new namespaces are reconciled.
   * Those in dropped namespaces are forgotten, and get no cleanup. If it rejects, nothing has changed.
   */
  changeNamespaces(namespaces: Exclude<Namespaces, 'current'>): Promise<void>;
  /** Runs every primary once more, and resolves when the operator is idle again. */
  reconcileAll(): Promise<void>;
}

/** How an operator is doing. */
export interface RuntimeInfo {
  readonly isStarted: boolean;
  /** Whether it runs primaries now: it is alone, leads, or holds a shard. */
  readonly isLeader: boolean;
  /** The shards that it works on. Empty without sharding. */
  readonly shards: readonly number[];
  readonly unhealthyEventSources: readonly UnhealthySource[];
}

/**
 * Runs controllers against one cluster. Creating one and registering reconcilers contacts nothing.
 *
 * @example
 * ```ts
 * import { Operator } from '@steersman/core';
 * import { Namespace } from '@steersman/core/kinds';
 *
 * const operator = new Operator({ leaderElection: true });
 * operator.register(
 *   { reconcile: (namespace, { log }) => log.info(`Saw ${namespace.metadata.name}`) },
 *   { resource: Namespace, name: 'namespace-logger' },
 * );
 * await operator.run();
 * ```
 */
export class Operator {
  /** @internal */
  readonly manager: Manager;
  readonly #environment = new EnvironmentReader(process.env);
  /** Present from `start` until `stop`. */
  #life: { readonly end: AbortController; readonly started: Promise<void> } | undefined;
  #stopped: Promise<void> = Promise.resolve();

  /** @throws ConfigurationError if an option or an environment variable is wrong. */
  constructor(
    // The second form is the only one that knows `sharding`, so a literal cannot have it beside an election.
    options:
      | Omit<OperatorOptions, 'sharding'>
      | (Omit<OperatorOptions, 'leaderElection'> & { leaderElection?: false }) = {},
  ) {
    this.manager = new Manager(
      this.#environment.withVariablesInError(() =>
        resolveOperatorOptions(withTestOverrides(options), this.#environment),
      ),
    );
  }

  /** A `KubeConfig` for client-node's own APIs, such as exec, logs and port-forward. The first call loads client-node. */
  async getKubeConfig(): Promise<KubeConfig> {
    return toClientNode(this.manager.pool.connection.kubeConfig);
  }

  /** What the operator does, as it happens. It never completes, since the operator can be started again. */
  get events$(): Observable<OperatorEvent> {
    return this.manager.telemetry.events.asObservable();
  }

  /** The prom-client registry behind `/metrics`. Metrics of your own can join it. Absent with `metrics: false`. */
  get metricsRegistry(): Registry | undefined {
    return this.manager.telemetry.metrics?.registry;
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
    const { workflow = decorated.workflow, ...overrides } = options;
    const fromCode = [this.manager.options.controllerDefaults, decorated.controller, overrides];
    const { name } = resolveConfiguration(fromCode);
    const configuration = this.#environment.withVariablesInError(() =>
      resolveConfiguration<P>([...fromCode, ...controllerOptionsFrom(this.#environment, name)]),
    );
    this.manager.addController(
      configuration,
      reconciler,
      workflow && new LinkedWorkflow(workflow as WorkflowOptions<P>, true),
    );
    return this;
  }

  /** Adds something that runs in every replica beside the controllers, such as webhooks. */
  use(extension: OperatorExtension): this {
    if (this.#life) throw new ConfigurationError('Call use() before start().');
    if (typeof extension?.start !== 'function' || typeof extension.stop !== 'function') {
      throw new ConfigurationError(
        'use() takes an extension with start() and stop(). Reconcilers go to register().',
      );
    }
    this.manager.extensions.push(extension);
    return this;
  }

  /** The controllers, in the order of their registration. */
  getRegisteredControllers(): RegisteredController[] {
    return this.manager.controllers.map((controller) => ({
      configuration: controller.configuration,
      get namespaces() {
        const { namespaces, watched, isOpen } = controller.scope;
        return isOpen && controller.configuration.namespaceSelector ? watched : namespaces;
      },
      changeNamespaces: (namespaces) => controller.scope.changeNamespaces(namespaces),
      reconcileAll: () => {
        controller.triggerAll();
        return this.idle();
      },
    }));
  }

  /** @throws ConfigurationError if no controller has this name. */
  getRegisteredController(name: string): RegisteredController {
    const controllers = this.getRegisteredControllers();
    const found = controllers.find(({ configuration }) => configuration.name === name);
    if (found) return found;
    const names = controllers.map(({ configuration }) => `"${configuration.name}"`).join(', ');
    throw new ConfigurationError(`No controller is named "${name}". There are: ${names || 'none'}.`);
  }

  getRuntimeInfo(): RuntimeInfo {
    const { isStarted, coordinator, unhealthySources } = this.manager;
    const shards = [...(coordinator?.shards?.active ?? [])].toSorted((a, b) => a - b);
    return {
      isStarted,
      isLeader: isStarted && Boolean(coordinator?.isLeader),
      shards,
      unhealthyEventSources: unhealthySources,
    };
  }

  /** Why a primary last ran, how that went, what it wrote and what comes next: once for each controller of its kind. */
  explain(resource: ExplainTarget): Explanation[] {
    return this.manager.explain(resource);
  }

  /** Resolves once no run is under way or waiting for a worker. Timers and events still on their way do not count. */
  idle(): Promise<void> {
    return this.manager.group.idle();
  }

  /**
   * Resolves once every cache is filled; on a standby too. If it rejects, nothing is left running.
   * It opens no port and installs no signal handler. Calling it again does nothing.
   */
  start(): Promise<void> {
    requireStartAllowed();
    if (this.#life) return this.#life.started;
    const end = new AbortController();
    const start = async (): Promise<void> => {
      await this.#stopped;
      try {
        for (const name of this.#environment.unknown)
          this.manager.log.warn(`${name} is set, but no option has that name.`);
        await this.manager.start(end.signal);
      } catch (error) {
        await (this.#life?.end === end ? this.stop() : this.#stopped);
        throw error;
      }
    };
    return (this.#life = { end, started: start() }).started;
  }

  /** Starts no further run, lets those under way finish within `shutdownTimeout`, releases the Leases, and closes everything. */
  stop(): Promise<void> {
    const life = this.#life;
    if (!life) return this.#stopped;
    this.#life = undefined;
    life.end.abort(new Error('The operator was stopped.'));
    this.manager.group.windDown();
    return (this.#stopped = this.#stopped.then(() => this.manager.stop()));
  }

  /**
   * Serves the probes, metrics and `explain`, starts, and resolves once the operator has stopped: by SIGTERM, SIGINT
   * or `stop`. A second signal ends the process at once.
   */
  async run(): Promise<void> {
    requireStartAllowed();
    const { manager } = this;
    let isInterrupted = false;
    const stopListening = (): void => void process.off('SIGTERM', interrupt).off('SIGINT', interrupt);
    const interrupt = (signal: NodeJS.Signals): void => {
      // Leaving it to the signal's default action would not do: a container's first process has none.
      if (isInterrupted) process.exit(128 + constants.signals[signal]);
      isInterrupted = true;
      manager.log.info(`Stopping on ${signal}`);
      void this.stop();
    };
    manager.telemetry.metrics?.includeProcess();
    process.on('SIGTERM', interrupt).on('SIGINT', interrupt);
    const serving = serveEndpoints(manager, manager.options, manager.log);
    const started = this.start();
    const signal = this.#life?.end.signal;
    const ended = new Promise((resolve) => signal?.addEventListener('abort', resolve));
    const stopWatchingMemory = watchMemory(manager.log);
    try {
      await Promise.all([serving, started]);
      await ended;
    } catch (error) {
      if (!isInterrupted && error !== signal?.reason) throw error;
    } finally {
      await this.stop();
      stopListening();
      stopWatchingMemory();
      await serving.then(
        (close) => close(),
        () => {},
      );
    }
  }
}
