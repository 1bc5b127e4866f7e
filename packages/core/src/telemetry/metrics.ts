import { monitorEventLoopDelay } from 'node:perf_hooks';
import {
  collectDefaultMetrics,
  Counter,
  exponentialBuckets,
  Gauge,
  Histogram,
  Registry,
  type Metric,
} from 'prom-client';
import type { Informer } from '../cache/informer.ts';

/** How busy a controller is. `runningFor` has the age of each run under way, in milliseconds. */
export interface ControllerLoad {
  readonly name: string;
  readonly concurrency: number;
  readonly queued: number;
  readonly known: number;
  readonly runningFor: readonly number[];
}

/** The state that the gauges read when they are scraped, so that they cost nothing between scrapes. */
export interface MetricSources {
  controllers(): ControllerLoad[];
  informers(): Informer[];
  /** Whether each Lease that this replica competes for is held, by name. */
  leases(): [name: string, isHeld: boolean][];
}

/** From 5 ms to about 11 minutes, which is beyond the default timeout of a run. */
const RUN_BUCKETS = exponentialBuckets(0.005, 2, 18);
const STEP_BUCKETS = exponentialBuckets(0.001, 4, 9);
/** Milliseconds. prom-client's 10 would wake an idle operator a hundred times a second. */
const LOOP_SAMPLING = 100;
const AN_HOUR = 3_600_000;

/** An operator's metrics. Names are controller-runtime's where one fits, so that its dashboards and alerts work. */
export class Metrics {
  readonly registry = new Registry();
  readonly reconciles = this.#counter('controller_runtime_reconcile_total', 'Runs, by result.', [
    'controller',
    'result',
  ]);
  readonly errors = this.#counter('controller_runtime_reconcile_errors_total', 'Runs that failed.', [
    'controller',
  ]);
  readonly terminalErrors = this.#counter(
    'controller_runtime_terminal_reconcile_errors_total',
    'Runs that failed and are not retried.',
    ['controller'],
  );
  readonly timeouts = this.#counter('controller_runtime_reconcile_timeouts_total', 'Runs that timed out.', [
    'controller',
  ]);
  readonly reconcileTime = this.#histogram(
    'controller_runtime_reconcile_time_seconds',
    'Time per run.',
    ['controller'],
    RUN_BUCKETS,
  );
  readonly adds = this.#counter('workqueue_adds_total', 'Runs taken from the queue.', ['name', 'controller']);
  readonly retries = this.#counter('workqueue_retries_total', 'Failed runs that are retried.', [
    'name',
    'controller',
  ]);
  readonly queueTime = this.#histogram(
    'workqueue_queue_duration_seconds',
    'Time from a trigger until its run began.',
    ['name', 'controller'],
    STEP_BUCKETS,
  );
  readonly workTime = this.#histogram(
    'workqueue_work_duration_seconds',
    'Time per run.',
    ['name', 'controller'],
    STEP_BUCKETS,
  );
  readonly requests = this.#counter('rest_client_requests_total', 'Requests to the API server.', [
    'code',
    'method',
    'host',
  ]);
  readonly dependentTime = this.#histogram(
    'steersman_dependent_duration_seconds',
    'Time per dependent and run.',
    ['controller', 'dependent', 'phase'],
    STEP_BUCKETS,
  );
  readonly dependentResults = this.#counter(
    'steersman_dependent_operations_total',
    'Dependents that were created, updated or deleted, or that failed.',
    ['controller', 'dependent', 'operation'],
  );
  readonly cleanupTime = this.#histogram(
    'steersman_cleanup_duration_seconds',
    "Time from a primary's first cleanup run until its finalizer was removed.",
    ['controller'],
    RUN_BUCKETS,
  );
  readonly skippedWrites = this.#counter(
    'steersman_skipped_writes_total',
    'Writes that were not sent, as they would have changed nothing.',
    ['controller'],
  );
  readonly watchRestarts = this.#counter(
    'steersman_watch_restarts_total',
    'Watches that were opened again.',
    ['resource', 'reason'],
  );
  #hasProcessMetrics = false;

  constructor(sources: MetricSources) {
    const perController = (
      name: string,
      help: string,
      read: (controller: ControllerLoad) => number,
    ): void => {
      const isQueue = name.startsWith('workqueue');
      this.#gauge(name, help, isQueue ? ['controller', 'name'] : ['controller'], () =>
        sources
          .controllers()
          .map((controller) => [
            isQueue ? [controller.name, controller.name] : [controller.name],
            read(controller),
          ]),
      );
    };
    perController(
      'controller_runtime_active_workers',
      'Runs under way.',
      ({ runningFor }) => runningFor.length,
    );
    perController(
      'controller_runtime_max_concurrent_reconciles',
      'The "concurrency" option.',
      ({ concurrency }) => concurrency,
    );
    perController('workqueue_depth', 'Primaries that wait for a worker.', ({ queued }) => queued);
    perController(
      'workqueue_unfinished_work_seconds',
      'The summed age of the runs under way.',
      ({ runningFor }) => runningFor.reduce((sum, age) => sum + age, 0) / 1000,
    );
    perController(
      'workqueue_longest_running_processor_seconds',
      'The age of the oldest run under way.',
      ({ runningFor }) => Math.max(0, ...runningFor) / 1000,
    );
    perController('steersman_primaries', 'Primaries that this replica knows.', ({ known }) => known);
    this.#gauge('steersman_cache_objects', 'Cached objects.', ['resource'], () =>
      sources.informers().map(({ spec, store }) => [[spec.type.id], store.size]),
    );
    this.#gauge('steersman_failing_watches', 'Watches that cannot be opened.', ['resource'], () =>
      sources.informers().map(({ spec, failure }) => [[spec.type.id], failure ? 1 : 0]),
    );
    this.#gauge('leader_election_master_status', '1 if this replica holds the Lease.', ['name'], () =>
      sources.leases().map(([name, isHeld]) => [[name], Number(isHeld)]),
    );
  }

  /**
   * Adds CPU, memory, garbage collection and event-loop delay. Their samplers cannot be stopped again.
   * A metric that the user has already registered, such as with `collectDefaultMetrics`, stays the user's.
   */
  includeProcess(): void {
    if (this.#hasProcessMetrics) return;
    this.#hasProcessMetrics = true;
    const defaults = new Registry();
    // prom-client's statistics of the event loop count the sampling interval as delay, so ours take their place.
    collectDefaultMetrics({ register: defaults, eventLoopMonitoringPrecision: AN_HOUR });
    for (const statistic of ['min', 'max', 'mean', 'stddev', 'p50', 'p90', 'p99'])
      defaults.removeSingleMetric(`nodejs_eventloop_lag_${statistic}_seconds`);
    for (const { name } of defaults.getMetricsAsArray()) {
      if (!this.registry.getSingleMetric(name))
        this.registry.registerMetric(defaults.getSingleMetric(name) as Metric);
    }
    const intervals = monitorEventLoopDelay({ resolution: LOOP_SAMPLING });
    intervals.enable();
    const help = 'How late timers have fired since the last scrape.';
    this.#gauge('steersman_event_loop_delay_seconds', help, ['percentile'], () => {
      const delays = [50, 99, 100].map((percentile): [string[], number] => [
        [String(percentile)],
        Math.max(0, intervals.percentile(percentile) / 1e6 - LOOP_SAMPLING) / 1000,
      ]);
      intervals.reset();
      return delays;
    });
  }

  #counter<Label extends string>(name: string, help: string, labelNames: Label[]): Counter<Label> {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }

  #histogram<Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    buckets: number[],
  ): Histogram<Label> {
    return new Histogram({ name, help, labelNames, buckets, registers: [this.registry] });
  }

  #gauge(
    name: string,
    help: string,
    labelNames: string[],
    read: () => [labels: string[], value: number][],
  ): void {
    const collect = (): void => {
      gauge.reset();
      for (const [labels, value] of read()) gauge.labels(...labels).inc(value);
    };
    const gauge = new Gauge({ name, help, labelNames, collect, registers: [this.registry] });
  }
}
