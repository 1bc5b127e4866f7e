import { setTimeout as sleep } from 'node:timers/promises';
import { KubeConfig } from '@kubernetes/client-node';
import {
  ConfigurationError,
  Operator,
  type OperatorEvent,
  type OperatorOptions,
  type ResourceType,
} from '@steersman/core';
import { OperatorProbe, overrideOperatorOptions } from '@steersman/core/tooling';
import type { Settings } from './options.ts';
import type { Link, Traffic } from './traffic.ts';
import { VirtualClock } from './virtual-clock.ts';

/** The end of a run, as the operator reports it. */
export type RunEnd = Extract<OperatorEvent, { type: 'runEnded' }>;

const NEVER = 1e12;
/** How long a killed operator's other runs get to reach their next request, where they stop for good. */
const LONGEST_DYING = 10_000;

/** One life of the operator in a trial, from its creation to its crash or the trial's end. */
export class OperatorProcess implements Link {
  isDead = false;
  unanswered = 0;
  /** The calendar time on its clock when it was killed. */
  diedAt: number | undefined;
  readonly operator: Operator;
  readonly probe: OperatorProbe;
  readonly clock: VirtualClock;
  /** The last run of each primary, if that failed. */
  readonly failures: Map<string, RunEnd> = new Map();
  #running = 0;
  #start: 'pending' | 'done' | { error: unknown } = 'pending';

  private constructor(operator: Operator, clock: VirtualClock) {
    this.operator = operator;
    this.probe = new OperatorProbe(operator);
    this.clock = clock;
  }

  /** Has the user's function make an operator, and checks it. `time` is where its clock begins. */
  static async create(settings: Settings, namespace: string, time: number): Promise<OperatorProcess> {
    const clock = new VirtualClock(time);
    const kubeConfig = new KubeConfig();
    const { clusters, users, contexts, currentContext } = settings.cluster.kubeConfig;
    kubeConfig.loadFromOptions({
      clusters,
      users,
      currentContext,
      contexts: contexts.map((each) => ({ ...each, namespace })),
    });
    const override = (options: OperatorOptions): OperatorOptions => ({
      ...options,
      logLevel: options.logLevel ?? (settings.replay ? 'debug' : 'silent'),
      clock,
      // A lone replica has nobody to agree with, and Leases would have to be renewed through every jump of the clock.
      leaderElection: false,
      sharding: undefined,
      watchIdleTimeout: NEVER,
      shutdownTimeout: 0,
    });
    const operator = await settings.operator({
      kubeConfig: overrideOperatorOptions(kubeConfig, override),
      namespace,
      clock,
    });
    if (!(operator instanceof Operator))
      throw new ConfigurationError('The "operator" function has to return an Operator.');
    const process = new OperatorProcess(operator, clock);
    // Any other kubeconfig could lead to a real cluster.
    if (process.probe.kubeConfig !== kubeConfig || operator.getRuntimeInfo().isStarted) {
      throw new ConfigurationError(
        'The "operator" function has to make a new Operator with the kubeConfig that it is given, and must not start it: ' +
          '({ kubeConfig }) => new Operator({ kubeConfig }).register(…).',
      );
    }
    for (const { configuration, namespaces } of operator.getRegisteredControllers()) {
      const isConfined =
        namespaces === 'current' || (Array.isArray(namespaces) && namespaces.includes(namespace));
      if (isConfined || configuration.resource.scope === 'Cluster') continue;
      throw new ConfigurationError(
        `The controller "${configuration.name}" would see the primaries of other trials. Register it with { namespaces: [namespace] }.`,
      );
    }
    return process;
  }

  get primaryTypes(): ResourceType[] {
    return this.operator.getRegisteredControllers().map(({ configuration }) => configuration.resource);
  }

  /** Whether it is starting, filling a cache, running a primary or polling a service. It throws if the start has failed. */
  get isBusy(): boolean {
    if (typeof this.#start === 'object') throw this.#start.error;
    const isFilling = this.probe.informers.some(({ isSynced, failure }) => !isSynced && !failure);
    return this.#start === 'pending' || isFilling || this.probe.isBusy;
  }

  start(traffic: Traffic, onRunEnd: (run: RunEnd) => void): void {
    this.probe.intercept(traffic.interceptorFor(this));
    this.operator.events$.subscribe((event) => {
      if (event.type === 'runStarted') this.#running++;
      if (event.type !== 'runEnded') return;
      this.#running--;
      const key = `${event.controller} ${event.resource.namespace}/${event.resource.name}`;
      if (event.result === 'failed' || event.result === 'invalid') this.failures.set(key, event);
      else this.failures.delete(key);
      onRunEnd(event);
    });
    this.operator.start().then(
      () => (this.#start = 'done'),
      (error: unknown) => (this.#start = { error }),
    );
  }

  /** Ends it as SIGKILL would: no run learns of it. The requests that had left before still reach the server. */
  async kill(traffic: Traffic): Promise<void> {
    this.isDead = true;
    this.diedAt ??= this.clock.date().getTime();
    const since = performance.now();
    const isDying = (): boolean =>
      this.#running > this.unanswered && performance.now() - since < LONGEST_DYING;
    while (traffic.inFlight > 0 || isDying()) await sleep(1);
    this.probe.abortRuns(new Error('The operator was killed.'));
    // The stop only frees its sockets. It gives up on the runs that hang once their time on this clock is over.
    const stopped = this.operator.stop().then(() => true);
    while (!(await Promise.race([stopped, sleep(1, false)]))) this.clock.advance(1000);
  }
}
