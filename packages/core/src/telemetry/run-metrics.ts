import type { Counter, Histogram } from 'prom-client';
import type { DependentResult } from '../api/workflow.ts';
import type { ObservedRun } from '../controller/run/run-observer.ts';
import type { Outcome } from '../controller/queue/run.ts';
import type { Metrics } from './metrics.ts';

/** Creates a counter's series at 0, and returns it. */
function counterAtZero<Label extends string>(
  counter: Counter<Label>,
  labels: Record<Label, string>,
): Counter.Internal {
  counter.inc(labels, 0);
  return counter.labels(labels);
}

/** Creates a histogram's series with no observations, and returns it. */
function histogramAtZero<Label extends string>(
  histogram: Histogram<Label>,
  labels: Record<Label, string>,
): Histogram.Internal<Label> {
  histogram.zero(labels);
  return histogram.labels(labels);
}

/**
 * One controller's series. They start at 0, because `rate()` misses the first increase of a series that appears with
 * it.
 */
export class RunMetrics {
  readonly timeouts: Counter.Internal;
  readonly skippedWrites: Counter.Internal;
  readonly #metrics: Metrics;
  readonly #controller: string;
  readonly #series;

  constructor(metrics: Metrics, controller: string) {
    this.#metrics = metrics;
    this.#controller = controller;
    const queue = { name: controller, controller };
    const runs = (result: string) => counterAtZero(metrics.reconciles, { controller, result });
    this.timeouts = counterAtZero(metrics.timeouts, { controller });
    this.skippedWrites = counterAtZero(metrics.skippedWrites, { controller });
    this.#series = {
      succeeded: runs('success'),
      failed: runs('error'),
      requeued: runs('requeue'),
      rescheduled: runs('requeue_after'),
      errors: counterAtZero(metrics.errors, { controller }),
      terminalErrors: counterAtZero(metrics.terminalErrors, { controller }),
      reconcileTime: histogramAtZero(metrics.reconcileTime, { controller }),
      adds: counterAtZero(metrics.adds, queue),
      retries: counterAtZero(metrics.retries, queue),
      queueTime: histogramAtZero(metrics.queueTime, queue),
      workTime: histogramAtZero(metrics.workTime, queue),
    };
  }

  /** Records the time that a dependent took. Its series appears with its first use. */
  timeDependent(dependent: string, phase: 'reconcile' | 'delete', milliseconds: number): void {
    this.#metrics.dependentTime.observe(
      { controller: this.#controller, dependent, phase },
      milliseconds / 1000,
    );
  }

  /** Counts a run that has ended. */
  countRun({ run, workflow }: ObservedRun, outcome: Outcome, milliseconds: number): void {
    const series = this.#series;
    series.adds.inc();
    series.queueTime.observe(run.waited / 1000);
    series.reconcileTime.observe(milliseconds / 1000);
    series.workTime.observe(milliseconds / 1000);
    if ('error' in outcome && outcome.error !== undefined) {
      series.failed.inc();
      series.errors.inc();
      (outcome.kind === 'failed' && !outcome.isTerminal ? series.retries : series.terminalErrors).inc();
    } else {
      const delay = outcome.kind === 'succeeded' ? outcome.rescheduleAfter : undefined;
      (delay === undefined ? series.succeeded : delay === 0 ? series.requeued : series.rescheduled).inc();
    }
    for (const { name, state, operation } of workflow.results.values()) {
      if (state === 'failed') this.#countOperation(name, state);
      else if (operation !== 'unchanged') this.#countOperation(name, operation);
      else if (state === 'ready' || state === 'waiting') this.skippedWrites.inc();
    }
  }

  /** Times a primary's cleanup, over all the runs that it takes. */
  timeCleanup({ run }: ObservedRun, outcome: Outcome, began: number, ended: number): void {
    run.state.cleanupBegan ??= began;
    if (outcome.kind !== 'finalized') return;
    const milliseconds = ended - run.state.cleanupBegan;
    this.#metrics.cleanupTime.observe({ controller: this.#controller }, milliseconds / 1000);
  }

  #countOperation(dependent: string, operation: DependentResult['operation'] | 'failed'): void {
    this.#metrics.dependentResults.inc({ controller: this.#controller, dependent, operation });
  }
}
