import type { MaybePromise } from '../api/reconciler.ts';
import type { ObservedRun, RunObserver } from '../controller/run/run-observer.ts';
import type { Controller } from '../controller/controller.ts';
import type { Outcome } from '../controller/queue/run.ts';
import type { Logger } from '../util/logger.ts';
import { idOf, type KubernetesObject } from '../resource/object.ts';
import type { Clock } from '../util/clock.ts';
import type { RunResult } from './events.ts';
import { recordOf, type RunRecord } from './run-history.ts';
import { RunMetrics } from './run-metrics.ts';
import type { Telemetry } from './telemetry.ts';
import { markFailed } from './tracing.ts';

type Phase = 'reconcile' | 'cleanup';

/** A controller of a running operator, which has metrics and a history. */
export type ObservedController = Controller<KubernetesObject, ControllerObserver>;

/** Turns one controller's runs into metrics, spans, events, log lines and the history that `explain` shows. */
export class ControllerObserver implements RunObserver {
  /** The last run of each primary, by the primary's key. */
  readonly history = new Map<string, RunRecord>();
  readonly #controller: string;
  readonly #telemetry: Telemetry;
  readonly #clock: Clock;
  readonly #log: Logger;
  #metrics: RunMetrics | undefined;

  constructor(controller: string, telemetry: Telemetry, clock: Clock, log: Logger) {
    this.#controller = controller;
    this.#telemetry = telemetry;
    this.#clock = clock;
    this.#log = log;
  }

  /**
   * Adds the controller's series to the metrics. Call it once the registration has been accepted, so that a refused
   * controller leaves no series behind.
   */
  startCounting(): void {
    const { metrics } = this.#telemetry;
    this.#metrics = metrics && new RunMetrics(metrics, this.#controller);
  }

  run(observed: ObservedRun, phase: Phase, work: () => Promise<Outcome>): Promise<Outcome> {
    const { tracing } = this.#telemetry;
    if (!tracing) return this.#observe(observed, phase, work);
    const { key, id, triggers } = observed.run;
    const attributes = {
      'steersman.controller': this.#controller,
      'steersman.resource': key,
      'steersman.run': id,
      'steersman.triggers': triggers.map(({ reason }) => reason),
    };
    return tracing.span(`${phase} ${this.#controller}`, { attributes, root: true }, async (span) => {
      const outcome = await this.#observe(observed, phase, work);
      if ('error' in outcome && outcome.error) markFailed(span, outcome.error);
      return outcome;
    });
  }

  dependent<T>(name: string, phase: 'reconcile' | 'delete', work: () => MaybePromise<T>): MaybePromise<T> {
    const { tracing } = this.#telemetry;
    if (!tracing && !this.#metrics) return work();
    const timed = async (): Promise<T> => {
      const began = this.#clock.now();
      try {
        return await work();
      } finally {
        this.#metrics?.timeDependent(name, phase, this.#clock.now() - began);
      }
    };
    return tracing
      ? tracing.span(`${phase} ${name}`, { attributes: { 'steersman.dependent': name } }, timed)
      : timed();
  }

  forget(key: string): void {
    this.history.delete(key);
  }

  countTimeout(): void {
    this.#metrics?.timeouts.inc();
  }

  countSkippedWrite(): void {
    this.#metrics?.skippedWrites.inc();
  }

  async #observe(observed: ObservedRun, phase: Phase, work: () => Promise<Outcome>): Promise<Outcome> {
    const { run } = observed;
    const { events } = this.#telemetry;
    const began = this.#clock.now();
    const about = events.observed
      ? {
          controller: this.#controller,
          resource: idOf(run.key),
          runId: run.id,
          phase,
          triggers: run.triggers,
        }
      : undefined;
    if (about) events.next({ type: 'runStarted', ...about });
    const outcome = await work();
    const milliseconds = this.#clock.now() - began;
    const error = 'error' in outcome ? outcome.error : undefined;
    const problem = phase === 'reconcile' && !run.deletion ? observed.copy.problem : undefined;
    const result: RunResult = error
      ? 'failed'
      : outcome.kind === 'finalized'
        ? 'finalized'
        : outcome.paused
          ? 'paused'
          : problem
            ? 'invalid'
            : 'succeeded';
    const ending = {
      phase,
      result,
      message: error?.message ?? outcome.paused ?? problem,
      endedAt: this.#clock.date().getTime(),
      milliseconds,
    };
    this.history.set(run.key, recordOf(observed, ending, this.history.get(run.key)));
    this.#metrics?.countRun(observed, outcome, milliseconds);
    if (phase === 'cleanup') this.#metrics?.timeCleanup(observed, outcome, began, began + milliseconds);
    this.#log.debug(
      { resource: run.key, run: run.id, phase, result, triggers: run.triggers, milliseconds },
      'Run ended',
    );
    if (about) events.next({ type: 'runEnded', ...about, result, error, milliseconds });
    return outcome;
  }
}
