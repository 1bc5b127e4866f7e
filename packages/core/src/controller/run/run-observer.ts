import type { MaybePromise } from '../../api/reconciler.ts';
import type { DependentResult } from '../../api/workflow.ts';
import type { Write } from '../../client/write.ts';
import type { Outcome, Run } from '../queue/run.ts';

/** A run, as metrics, traces and `explain` see it. Its results and writes fill up as it goes. */
export interface ObservedRun {
  readonly run: Run<unknown>;
  readonly workflow: { readonly results: ReadonlyMap<object, DependentResult> };
  /** `problem` says why the spec is invalid, if it is. */
  readonly copy: {
    readonly problem: string | undefined;
    readonly ownWrites: readonly { readonly write: Write }[];
  };
}

/** Watches a controller's runs. It must hand on what `work` returns or throws. */
export interface RunObserver {
  run(observed: ObservedRun, phase: 'reconcile' | 'cleanup', work: () => Promise<Outcome>): Promise<Outcome>;
  dependent<T>(name: string, phase: 'reconcile' | 'delete', work: () => MaybePromise<T>): MaybePromise<T>;
}
