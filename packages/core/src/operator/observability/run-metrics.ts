import type { DependentResult } from '../../api/workflow.ts';
import type { ObservedRun } from '../../processing/run-observer.ts';
import type { Outcome } from '../../processing/run.ts';
import type { Metrics } from './metrics.ts';
import type { Count, Durations } from './series.ts';

const CLEANUP_BEGAN = Symbol('cleanup began');

/** One dependent's series. Each appears with its first use. */
type DependentSeries = { [Phase in 'reconcile' | 'delete']?: Durations } & {
  [Operation in DependentResult['operation'] | 'failed']?: Count;
};

/** One controller's series. They start at 0: a rate over one that appeared with its first failure would miss that. */
export class RunMetrics {
  readonly timeouts: Count;
  readonly skippedWrites: Count;
  readonly #metrics: Metrics;
  readonly #controller: string;
  readonly #series;
  readonly #dependents = new Map<string, DependentSeries>();

  constructor(metrics: Metrics, controller: string) {
    this.#metrics = metrics;
    this.#controller = controller;
    const queue = { name: controller, controller };
    const runs = (result: string): Count => metrics.reconciles.of({ controller, result });
    this.timeouts = metrics.timeouts.of({ controller });
    this.skippedWrites = metrics.skippedWrites.of({ controller });
    this.#series = {
      succeeded: runs('success'),
      failed: runs('error'),
      requeued: runs('requeue'),
      rescheduled: runs('requeue_after'),
      errors: metrics.errors.of({ controller }),
      terminalErrors: metrics.terminalErrors.of({ controller }),
      reconcileTime: metrics.reconcileTime.of({ controller }),
      adds: metrics.adds.of(queue),
      retries: metrics.retries.of(queue),
      queueTime: metrics.queueTime.of(queue),
      workTime: metrics.workTime.of(queue),
    };
  }

  /** Where the time that a dependent takes goes. */
  dependentTime(dependent: string, phase: 'reconcile' | 'delete'): Durations {
    const labels = { controller: this.#controller, dependent, phase };
    return (this.#seriesOf(dependent)[phase] ??= this.#metrics.dependentTime.of(labels));
  }

  /** Counts a run that has ended. */
  countRun({ run, workflow }: ObservedRun, outcome: Outcome, milliseconds: number): void {
    const series = this.#series;
    series.adds.add();
    series.queueTime.add(run.waited);
    series.reconcileTime.add(milliseconds);
    series.workTime.add(milliseconds);
    if ('error' in outcome && outcome.error !== undefined) {
      series.failed.add();
      series.errors.add();
      (outcome.kind === 'failed' && !outcome.isTerminal ? series.retries : series.terminalErrors).add();
    } else {
      const delay = outcome.kind === 'succeeded' ? outcome.rescheduleAfter : undefined;
      (delay === undefined ? series.succeeded : delay === 0 ? series.requeued : series.rescheduled).add();
    }
    for (const { name, state, operation } of workflow.results.values()) {
      if (state === 'failed') this.#countOperation(name, state);
      else if (operation !== 'unchanged') this.#countOperation(name, operation);
      else if (state === 'ready' || state === 'waiting') this.skippedWrites.add();
    }
  }

  /** Times a primary's cleanup, over all the runs that it takes. */
  timeCleanup({ run }: ObservedRun, outcome: Outcome, began: number, ended: number): void {
    const memory = (run.state.memory ??= new Map());
    if (!memory.has(CLEANUP_BEGAN)) memory.set(CLEANUP_BEGAN, began);
    if (outcome.kind !== 'finalized') return;
    const durations = this.#metrics.cleanupTime.of({ controller: this.#controller });
    durations.add(ended - (memory.get(CLEANUP_BEGAN) as number));
  }

  #countOperation(dependent: string, operation: DependentResult['operation'] | 'failed'): void {
    const labels = { controller: this.#controller, dependent, operation };
    (this.#seriesOf(dependent)[operation] ??= this.#metrics.dependentResults.of(labels)).add();
  }

  #seriesOf(dependent: string): DependentSeries {
    let series = this.#dependents.get(dependent);
    if (!series) this.#dependents.set(dependent, (series = {}));
    return series;
  }
}
