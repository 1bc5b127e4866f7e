import type { MaybePromise } from '../../api/reconciler.ts';
import type { INTERNALS, RunState } from '../../api/run-internals.ts';
import type { DependentResult, WorkflowResult } from '../../api/workflow.ts';
import type { Write } from '../../client/write.ts';
import type { Outcome, Run } from '../queue/run.ts';

/** A run, as metrics, traces and `explain` see it. Its results and writes fill up as it goes. */
export interface ObservedRun {
  readonly run: Run<unknown>;
  readonly [INTERNALS]: { readonly runState: RunState };
  readonly workflow: {
    readonly results: ReadonlyMap<object, DependentResult>;
    /** The result of the managed workflow, once it has run. */
    readonly result: WorkflowResult | undefined;
  };
  /** `problem` says why the spec is invalid, if it is. */
  readonly copy: {
    readonly problem: string | undefined;
    readonly ownWrites: readonly { readonly write: Write }[];
  };
}

/** Watches a controller's runs. `run` and `dependent` wrap the work, and so can time it or trace it. */
export interface RunObserver {
  run(observed: ObservedRun, phase: 'reconcile' | 'cleanup', work: () => Promise<Outcome>): Promise<Outcome>;
  dependent<T>(name: string, phase: 'reconcile' | 'delete', work: () => MaybePromise<T>): MaybePromise<T>;
  countTimeout?(): void;
  /** A write was not sent, because a cache showed that it would change nothing. */
  countSkippedWrite?(): void;
  /** The controller no longer knows a primary of this key. */
  forget?(key: string): void;
}
