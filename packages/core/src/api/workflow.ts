import type { KubernetesObject } from '../resource/object.ts';
import type { Context } from './context.ts';
import type { DependentResource } from './dependent.ts';
import type { MaybePromise } from './reconciler.ts';

/** A condition's answer, with a message for the `Ready` condition and anything else that the reconciler may want. */
export interface ConditionDetails {
  readonly met: boolean;
  /** For a ready postcondition that is not met: waiting will not help. `Ready` then has the reason `DependentFailed`. */
  readonly failed?: boolean | undefined;
  readonly message?: string | undefined;
  readonly detail?: unknown;
}

/** What a condition returns. */
export type ConditionResult = MaybePromise<boolean | ConditionDetails>;

/** A dependent's place in a workflow. */
export interface WorkflowNode<R = unknown, P extends KubernetesObject = KubernetesObject> {
  dependent: DependentResource<R, P>;
  /** These must be reconciled and ready first, and are deleted only after this one. */
  dependsOn?: readonly DependentResource<unknown, P>[];
  /** While false, the dependent is neither watched, reconciled nor deleted: for kinds that a cluster may lack. */
  activationCondition?: (primary: P, context: Context<P>) => ConditionResult;
  /** While false, the dependent is deleted, and so is all that depends on it, except what holds data. */
  reconcilePrecondition?: (primary: P, context: Context<P>) => ConditionResult;
  /** While false, what depends on it waits. */
  readyPostcondition?: (actual: NoInfer<R>, primary: P, context: Context<P>) => ConditionResult;
  /** While false after deletion, what it depends on is kept, and so is the finalizer. */
  deletePostcondition?: (actual: NoInfer<R> | undefined, primary: P, context: Context<P>) => ConditionResult;
}

/** The entries of a workflow: dependents, bare or with their conditions. `Rs` lists their resource types. */
export type WorkflowEntries<Rs extends readonly unknown[], P extends KubernetesObject> = {
  readonly [K in keyof Rs]: DependentResource<Rs[K], P> | WorkflowNode<Rs[K], P>;
};

/**
 * Lets the compiler infer the primary's type, which it does not do through the mapped type above. No value has this
 * type. In an intersection with that one, it would keep conditions from learning their dependent's type.
 */
type PrimaryHint<P extends KubernetesObject> = readonly (Serving<P> | { dependent: Serving<P> })[] & {
  readonly onlyForInference: never;
};

/**
 * A property, not a method, so that the narrowest of the dependents' primary types is inferred: one dependent that
 * serves any primary must not widen it for all.
 */
interface Serving<P> {
  reconcile: (primary: P, context: never) => unknown;
}

/** A controller's managed workflow. */
export interface WorkflowOptions<
  P extends KubernetesObject = KubernetesObject,
  Rs extends readonly unknown[] = readonly unknown[],
> {
  dependents: WorkflowEntries<Rs, P> | PrimaryHint<P>;
  /** Runs only when the reconciler calls `context.workflow.reconcile()`, or a Cleaner `context.workflow.cleanup()`. */
  explicitInvocation?: boolean;
  /** A failed dependent does not fail the run: the reconciler finds it in `context.workflow.result`. */
  handleExceptionsInReconciler?: boolean;
}

/** The four conditions of a {@link WorkflowNode}. */
export type ConditionName =
  'activationCondition' | 'reconcilePrecondition' | 'readyPostcondition' | 'deletePostcondition';

/** What became of one dependent in this run. */
export interface DependentResult<R = unknown> {
  readonly name: string;
  /**
   * - `ready`: reconciled, and its ready postcondition is met.
   * - `waiting`: reconciled or deleted, but not there yet.
   * - `blocked`: not reached, because another dependent is waiting or has failed.
   * - `absent`: not wanted, and not there.
   * - `inactive`: left as it is, because its activation condition is false, or because it holds data and depends on
   *   something that is not wanted.
   */
  readonly state: 'ready' | 'waiting' | 'blocked' | 'failed' | 'absent' | 'inactive';
  readonly operation: 'created' | 'updated' | 'deleted' | 'unchanged';
  /** Why it is waiting, blocked or failed. */
  readonly message: string | undefined;
  /** @internal It is waiting for something that has failed. */
  readonly isStalled?: boolean | undefined;
  /** @internal What a plan says about it, beside its writes. */
  readonly planNote?: string | undefined;
  readonly error: Error | undefined;
  readonly resource: R | undefined;
  /** The fields that made a write necessary. */
  readonly changedFields: readonly string[] | undefined;
  /** The answers of the conditions that were asked. */
  readonly conditions: Readonly<Partial<Record<ConditionName, ConditionDetails>>>;
}

/** What became of a workflow's dependents. */
export interface WorkflowResult {
  /** In the order in which they were declared. */
  readonly dependents: readonly DependentResult[];
  /** Whether none is waiting, blocked or failed: all are ready, or after cleanup, all are gone. */
  readonly isComplete: boolean;
  /** The errors of all failed dependents as one, if any failed. */
  readonly error: Error | undefined;
  /** @internal The cleanup has not begun, because a dependent that precedes it is waiting or has failed. */
  readonly isPostponed?: boolean;
}

/** The workflows of a run. */
export interface WorkflowContext {
  /** The managed workflow's result, once it has run. */
  readonly result: WorkflowResult | undefined;
  /** A dependent's result in this run, as soon as it is known. A dependent can read those that it depends on. */
  resultOf<R, P extends KubernetesObject>(dependent: DependentResource<R, P>): DependentResult<R> | undefined;
  /** With `explicitInvocation`: reconciles the managed workflow. */
  reconcile(): Promise<WorkflowResult>;
  /** With `explicitInvocation`: deletes the managed workflow's dependents. */
  cleanup(): Promise<WorkflowResult>;
}

/** Gives the dependent and the conditions that take a node's place in a workflow. */
export type NodeSubstitution = <P extends KubernetesObject>(
  node: Omit<WorkflowNode<unknown, P>, 'dependsOn'>,
) => Omit<WorkflowNode<unknown, P>, 'dependsOn'>;

/** A managed workflow, as the dispatcher sees it. */
export interface ManagedWorkflow<P extends KubernetesObject> {
  readonly explicitInvocation: boolean;
  readonly handleExceptionsInReconciler: boolean;
  /** Neither rejects over a dependent: its error is in the result. */
  reconcile(primary: P, context: Context<P>): Promise<WorkflowResult>;
  cleanup(primary: P, context: Context<P>): Promise<WorkflowResult>;
}
