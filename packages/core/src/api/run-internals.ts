import type { KubernetesClient } from '../client/client.ts';
import type { StatusSupport } from '../client/status-support.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Context, MemberContext } from './context.ts';
import type { EventSource, SourceOwner } from './event-source.ts';
import type { Namespaces } from './options.ts';
import type { MaybePromise } from './reconciler.ts';
import type { DependentResult } from './workflow.ts';

/** An object whose dependent this release no longer has, and what a run did about it. */
export interface Leftover {
  readonly type: ResourceType;
  readonly key: string;
  readonly dependent: string;
  /** The member of a fleet that it is in. */
  readonly member?: string;
  /** It is `kept` if it may hold data, and `forbidden` if the operator may not delete it. */
  readonly outcome: 'pruned' | 'kept' | 'forbidden';
  readonly message: string;
}

/** What workflows and dependents keep for one run. `context.locals` belongs to the user alone. */
export interface RunState {
  /** The results of all the run's workflows, by dependent. */
  readonly results: Map<object, DependentResult>;
  /** By `namespace/name`, the dependents that desire an object of that name, whatever its kind. */
  desiredBy?: Map<string, { readonly name: string | undefined; readonly resourceType: ResourceType }[]>;
  /** The one request for the controller's finalizer, which all dependents that need the finalizer wait for. */
  finalizerAdded?: Promise<boolean>;
  /** A dependent or the reconciler has asked for the controller's finalizer in this run. */
  needsFinalizer?: boolean;
  /** Unless something asks for the finalizer, this run may take it off the primary, and no cleanup would follow. */
  mayReleaseFinalizer?: boolean;
  /** The one write of the primary's orphan marker, and the one look at it in a cleanup. */
  orphanMarkerWritten?: Promise<void>;
  isOrphaning?: Promise<boolean | undefined>;
  /** The objects of removed dependents that this run has dealt with. */
  leftovers?: Leftover[];
  /** Why the objects of a removed fleet have not been pruned in this run. */
  unprunedFleets?: string[];
  /** The results of the dependents in the members of fleets, each named `<member>/<dependent>`. */
  inMembers?: Pick<DependentResult, 'name' | 'state' | 'operation' | 'message' | 'changedFields'>[];
}

/** What a bulk dependent keeps while it updates its objects one at a time. Losing it only costs requests. */
export interface RollingUpdateState {
  /** The server has confirmed the state of all objects, and the cache has shown each of our writes since. */
  isCacheConfirmed: boolean;
  /** By key, what a dry run has shown an update to need, and for which stored and desired state. */
  readonly previews: Map<string, { version: string; step: 'update' | 'replace' | undefined }>;
}

/** What the framework keeps for one primary between runs. `context.memory` belongs to the user alone. */
export interface PrimaryState {
  /** The expectation that each `ExpectationManager` holds. */
  expectations?: Map<object, unknown>;
  /** By an object's kind and key, a digest of the drift that our last apply could not undo. */
  toleratedDrift?: Map<string, string>;
  /** By dependent, the desired keys under which a cleanup has found nothing of ours on the server. */
  absentObjects?: Map<object, Set<string>>;
  /** By a dependent's source, the rolling update that is under way. */
  rollingUpdates?: Map<object, RollingUpdateState>;
  /** The external dependents, by name, for which the server has shown that there is no state object. */
  absentStateObjects?: Set<string>;
  /** The referrers dependents, by name, for which the server has shown that nothing refers to the deleted primary. */
  absentReferrers?: Set<string>;
  /** The dependents, by name, that have no objects and are not watched, because their CRD is missing or not wanted. */
  unwatchedDependents?: Set<string>;
  /** The primary has had its orphan marker, or the server's refusal of it has been reported. */
  orphanMarker?: 'written' | 'refused';
  /** The primary's `has-data` annotation has been checked for data that exists already. */
  isExistingDataNoted?: boolean;
  /** This process has given the primary its finalizer, so no earlier one has made anything that needs a cleanup. */
  isFirstClaim?: boolean;
  /** The operator may not remove the finalizer that it no longer needs, and has said so. */
  isFinalizerStuck?: boolean;
  /** For each of the primary's finalizers with a name that this controller once used, whether the controller added it. */
  ownsFinalizer?: Map<string, boolean>;
  /** The primary's records of finished Jobs have been checked for those of removed dependents. */
  areJobRecordsTidy?: boolean;
  /** What stays of removed dependents, and has been reported: the UIDs of objects, and other messages. */
  settledLeftovers?: Set<string>;
}

/** The queue of a run's writes to the annotations of its primary, which are sent one after another. */
export interface PrimaryEdits {
  /** The changes that the next write will make. */
  waiting: ((primary: KubernetesObject) => void)[] | undefined;
  lastWrite: Promise<void>;
}

/** The cached metadata of a controller's orphan markers. */
export interface OrphanMarkers {
  /** A cache that holds those of this namespace, by key. Absent if they cannot be watched. */
  in(namespace: string): Promise<{ get(key: string): { read(): KubernetesObject } | undefined } | undefined>;
}

/** All that workflows and dependents need of a run, beyond its public {@link Context}. */
export interface RunInternals<P extends KubernetesObject> {
  readonly runState: RunState;
  readonly primaryState: PrimaryState;
  /** All members of a fleet share this, whereas each has its own `runState` and `primaryState`. */
  readonly primaryEdits: PrimaryEdits;
  /** For the framework's own records and checks. It is `context.client`, but a unit test's stubs do not answer for it. */
  readonly client: KubernetesClient;
  /** The namespace that the operator runs in. */
  readonly operatorNamespace: string;
  /** Where to look for objects that no source watches. */
  readonly namespacesToSearch: Namespaces;
  /** The watch has shown that the primary was deleted with `--cascade=orphan`. */
  readonly wasSeenOrphaning?: boolean | undefined;
  readonly orphanMarkers?: OrphanMarkers | undefined;
  /** The run is part of `steersman plan`, so its writes are dry runs. */
  readonly isPlan?: boolean | undefined;
  /** The run is a unit test's, so no API server merges, defaults or validates what a dependent writes. */
  readonly isUnitRun?: boolean | undefined;
  /** The member of a fleet that the dependents work in. Absent in the operator's own cluster. */
  readonly member?: MemberContext & {
    /** Throws if another member that the primary has chosen is in charge of the object that has this mark. */
    readonly assertMayTakeOver: (mark: string, subject: string) => void;
  };
  /** What the controller has learnt about which custom kinds have a status. */
  readonly statusSupport: StatusSupport;
  /** The controller's event sources, running or not. */
  readonly sources: readonly EventSource<P>[];
  /** Keeps the source of a dependent with an activation condition running while it is active for any primary. */
  setActive(dependent: SourceOwner<P>, isActive: boolean): Promise<void>;
  /** Has the primary run again no later than this time of `clock.now()`, however this run ends. */
  runAgainBy(deadline: number): void;
  /** Times and traces the work on one dependent. */
  observe<T>(dependent: string, phase: 'reconcile' | 'delete', work: () => MaybePromise<T>): MaybePromise<T>;
}

/** The key under which a run's context holds its {@link RunInternals}. */
export const INTERNALS = Symbol('internals');

/** The internals of the run that a context belongs to. */
export function internalsOf<P extends KubernetesObject>(context: Context<P>): RunInternals<P> {
  const internals = (context as { [INTERNALS]?: RunInternals<P> })[INTERNALS];
  if (internals) return internals;
  throw new TypeError('Dependents and workflows need the context that the run was given, not a copy of it.');
}

/** What a dependent waits for if {@link requireFinalizer} has come too late. */
export const PRIMARY_LEAVING = 'its primary is being deleted';

/** Gives the primary the controller's finalizer, and keeps it through this run. False if the primary is being deleted. */
export async function requireFinalizer<P extends KubernetesObject>(context: Context<P>): Promise<boolean> {
  const { runState } = internalsOf(context);
  runState.needsFinalizer = true;
  const { finalizers } = context.getPrimaryResource().metadata;
  if (finalizers?.includes(context.configuration.finalizerName)) return true;
  return (runState.finalizerAdded ??= context.addFinalizer());
}
