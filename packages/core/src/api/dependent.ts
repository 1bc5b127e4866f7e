import type { KubernetesObject } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Context } from './context.ts';
import type { EventSource, EventSourceContext, SourceOwner } from './event-source.ts';
import type { MaybePromise } from './reconciler.ts';
import type { ConditionDetails } from './workflow.ts';

/** What reconciling a dependent did. */
export interface ReconcileResult<R> {
  readonly operation: 'created' | 'updated' | 'unchanged';
  /** The resource as it is now. */
  readonly resource?: R | undefined;
  /** Why it could not be brought to its desired state yet. An event must follow when that changes. */
  readonly waitingFor?: string | undefined;
  /** With `waitingFor`: waiting will not help, and `Ready` has the reason `DependentFailed`. */
  readonly failed?: boolean | undefined;
  /** @internal What a plan says about it, beside its writes. */
  readonly planNote?: string | undefined;
  /** The fields that made a write necessary, as paths. Never their values. */
  readonly changedFields?: readonly string[] | undefined;
  /** @internal What the ready postcondition is asked about, if `resource` also holds what was true only earlier. */
  readonly observed?: R | undefined;
  /** @internal A part of it has failed. Unlike a throw, this leaves `resource` to `updateErrorStatus`. */
  readonly error?: Error | undefined;
}

/** What deleting a dependent did. Returning nothing means that it is gone. */
export interface DeleteResult<R> {
  /** `'unchanged'` if there was nothing to delete. */
  readonly operation: 'deleted' | 'unchanged';
  /** What is left of it. */
  readonly resource?: R | undefined;
  /** Why it is not gone yet. An event must follow when that changes. */
  readonly waitingFor?: string | undefined;
  /** @internal What is left goes only after the primary has, so waiting for it to go would never end. */
  readonly isLeftToCollector?: boolean;
  /** @internal It would have been deleted, but the primary's deletion orphans or retains it, so there is nothing to wait for. */
  readonly isOrphaned?: boolean;
}

/** What a workflow offers to the dependent that it is reconciling. */
export interface WorkflowStep {
  /** Whether the framework will call `cleanup` when the primary is deleted, given that it has the finalizer. */
  readonly isManaged: boolean;
  readonly hasReadyPostcondition: boolean;
  /** Runs `action` at the end of the workflow, if the dependent is ready and those that depend on it have had their turn. */
  whenReady(action: () => Promise<void>): void;
  /** @internal Runs `action` at the end of the workflow, if no dependent is waiting, blocked or failed. */
  whenComplete(action: () => Promise<void>): void;
  /** @internal Tells `listener` whether the dependent is waiting, as for its ready postcondition, once that is known. */
  whenEnded(listener: (isWaiting: boolean) => void): void;
}

/**
 * Something that a primary needs, of type `R`. It holds no state, so one instance can serve any number of
 * controllers; state belongs in its event source.
 */
export interface DependentResource<R = unknown, P extends KubernetesObject = KubernetesObject> {
  /** Unique within the controller. */
  readonly name: string;
  /** Dependents whose content this one reads. A workflow lets them go first, without making it depend on them. */
  readonly reads?: readonly object[] | undefined;
  /** What it asks of the API server, beyond what its event source does. RBAC is generated from this. */
  readonly permissions?: readonly Permission[] | undefined;
  /** If true, a workflow does not delete it merely because something that it depends on is not wanted. */
  readonly holdsData?: boolean | undefined;
  /** @internal Other dependents that it calls itself. Their sources run for as long as the controller does. */
  readonly uses?: readonly SourceOwner<P>[] | undefined;
  /** @internal Its `cleanup` comes before all others, the reconciler's included, and they wait until it is done. */
  readonly precedesCleanup?: boolean;
  /** @internal Its `cleanup` deletes nothing if the primary was deleted with `--cascade=orphan`. */
  readonly honoursOrphaning?: boolean;
  /** @internal The kind of its objects, if they are Kubernetes objects of one kind. */
  readonly resourceType?: ResourceType | undefined;
  /** @internal Whether it may install CRDs, so that the kinds of those that depend on it may not exist before. */
  readonly installsKinds?: boolean | undefined;

  /** @internal Whether its `deletionPolicy` keeps this primary's resources. Its own precondition then deletes none. */
  retains?(primary: P): boolean;
  /** Creates or updates the resource. `step` is absent outside a workflow. */
  reconcile(primary: P, context: Context<P>, step?: WorkflowStep): MaybePromise<ReconcileResult<R>>;
  /** Removes the resource, if there is one, because it is no longer wanted. */
  delete?(primary: P, context: Context<P>): MaybePromise<DeleteResult<R> | void>;
  /** @internal Called in place of `delete` where what holds data is kept, if only a part of it does. */
  deleteAllButData?(primary: P, context: Context<P>): Promise<DeleteResult<R>>;
  /** @internal Its ready postcondition, unless the workflow gives another. */
  readiness?(actual: R | undefined): ConditionDetails;
  /** Removes the resource because the primary is going. By default, `delete` does that too. */
  cleanup?(primary: P, context: Context<P>): MaybePromise<DeleteResult<R> | void>;
  /** @internal Called in place of `cleanup` while its `activationCondition` is false. It keeps what holds data. */
  cleanupInactive?(primary: P, context: Context<P>): Promise<DeleteResult<R> | undefined>;
  /** @internal Called first in each run, even a paused one. It protects what the dependent retains but has yet to take over. */
  detachRenamed?(this: void, primary: P, context: Context<P>): Promise<void>;
  /** Whether primaries need a finalizer for its sake. By default they do if it can be deleted. */
  needsFinalizer?(primaryType: ResourceType): boolean;
  /** Creates the source that reports changes to the resource. Called once for each controller. */
  createEventSource?(context: EventSourceContext<P>): EventSource<P>;
}
