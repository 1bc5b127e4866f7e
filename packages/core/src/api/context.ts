import type { KubernetesClient } from '../client/client.ts';
import type { Target } from '../client/request-options.ts';
import type { LabelSelector } from '../resource/kind-parts.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject, ResourceID } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Clock } from '../util/clock.ts';
import type { EventSourceRetriever, PrimaryCache, SecondarySource } from './event-source.ts';
import type { ResolvedConfiguration } from './options.ts';
import type { WorkflowContext } from './workflow.ts';

/** One reason for a run. */
export interface Trigger {
  /**
   * - `startup`: the primary existed when the controller began to watch it.
   * - `created`, `deleted`: the primary was.
   * - `specChanged`: its generation rose, or, if it has none, anything in it changed.
   * - `updated`: something else in it changed, such as a label.
   * - `secondary`: an event source asked for the run.
   * - `retry`, `reschedule`, `maxInterval`: a timer ran out. That of a schedule or a time window is a `reschedule`.
   */
  readonly reason:
    | 'startup'
    | 'created'
    | 'specChanged'
    | 'updated'
    | 'deleted'
    | 'secondary'
    | 'retry'
    | 'reschedule'
    | 'maxInterval';
  /** The event source's name. */
  readonly source?: string;
  /** What happened to the secondary resource. */
  readonly action?: 'added' | 'updated' | 'deleted';
  /** Which secondary resource: `namespace/name`, or an external id. */
  readonly key?: string;
}

/** Where a failing primary stands. */
export interface RetryInfo {
  /** How many retries have been used, this one included. */
  readonly attemptCount: number;
  readonly isLastAttempt: boolean;
}

/** A Kubernetes Event about the primary, as `kubectl describe` shows it. */
export interface RecordedEvent {
  /** `'Normal'` by default. */
  readonly type?: 'Normal' | 'Warning';
  /** A short CamelCase word, such as `BackupStarted`. */
  readonly reason: string;
  readonly message: string;
}

/** Which objects `context.list` returns. */
export interface ReadOptions {
  /** The primary's namespace by default. */
  namespace?: string | undefined;
  /** Every namespace for which the controller's `permissions` declare the kind, or else every one that it watches. */
  allNamespaces?: boolean | undefined;
  /** A text such as `'app=web'`, or an object such as `{ matchLabels: { app: name } }`. Without one, all objects match. */
  labelSelector?: string | LabelSelector | undefined;
}

/** Something that a primary depends on because a run has read it: an object by `name`, or all that match `labelSelector`. */
export interface ObjectRead {
  readonly kind: string;
  /** Absent for a cluster-scoped kind, and for a list of all namespaces. */
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly labelSelector?: string | undefined;
}

/** The member of a fleet that a dependent is working in. */
export interface MemberContext {
  /** The name of its Secret, preceded by the namespace unless that is the primary's. */
  readonly name: string;
  /** The namespace of its kubeconfig's context, which `namespaces: 'current'` stands for there. */
  readonly namespace: string;
  /** Like `context.client`, but for this member. */
  readonly client: KubernetesClient;
}

/** What a run can see and do. It is valid for that run only. */
export interface Context<P extends KubernetesObject = KubernetesObject> {
  /** Defaults to the primary's namespace. What it writes is readable from the caches at once. */
  readonly client: KubernetesClient;
  /** Present for the dependents and conditions of a fleet. `client` stays in the operator's own cluster. */
  readonly member?: MemberContext | undefined;
  /** Adds the controller, the primary and the run to each line. */
  readonly log: Logger;
  /** Aborts on timeout, shutdown and lost leadership. From then on `client` refuses to write. */
  readonly signal: AbortSignal;
  /** Why this run happens: each kind of reason, and at most 16 in detail. Never a reason to skip work. */
  readonly triggers: readonly Trigger[];
  readonly workflow: WorkflowContext;
  readonly eventSources: EventSourceRetriever<P>;
  readonly primaryCache: PrimaryCache<P>;
  readonly configuration: ResolvedConfiguration<P>;
  /** `clock.date()` is the time of day, and follows a test's clock. */
  readonly clock: Clock;
  /** Values for this run, shared by `initContext`, dependents and the reconciler. */
  readonly locals: Map<unknown, unknown>;
  /** Values for later runs of this primary. They go with it and with the process; a successor starts empty. */
  readonly memory: Map<unknown, unknown>;

  /** The copy of the primary that this run was given. */
  getPrimaryResource(): P;

  /**
   * A copy of any object, or `undefined` if there is none. The primary runs again when that object changes, appears or
   * goes, until a run succeeds without reading it. The read is cached, and needs the rights `list` and `watch`.
   *
   * @example
   * ```ts
   * import type { Reconciler } from '@steersman/core';
   * import { ConfigMap, Service } from '@steersman/core/kinds';
   *
   * const reconciler: Reconciler<Service> = {
   *   async reconcile(service, context) {
   *     const settings = await context.get(ConfigMap, `${service.metadata.name}-settings`);
   *     context.log.info(`The mode is ${settings?.data?.['mode'] ?? 'not set'}`);
   *   },
   * };
   * ```
   */
  get<T extends KubernetesObject>(type: ResourceType<T>, target: Target | undefined): Promise<T | undefined>;

  /**
   * Copies of the matching objects, in the order of their namespaces and names. As with {@link Context.get}, the primary runs
   * again when one of them changes, or an object begins or ceases to match.
   *
   * @example
   * ```ts
   * import type { Reconciler } from '@steersman/core';
   * import { Pod, Service } from '@steersman/core/kinds';
   *
   * const reconciler: Reconciler<Service> = {
   *   async reconcile(service, context) {
   *     const pods = await context.list(Pod, { labelSelector: { matchLabels: { app: service.metadata.name } } });
   *     context.log.info(`It has ${pods.length} Pods`);
   *   },
   * };
   * ```
   */
  list<T extends KubernetesObject>(type: ResourceType<T>, options?: ReadOptions): Promise<T[]>;

  /**
   * The primary's one secondary resource of a kind, from the cache, as a copy.
   * Throws if there are several, or if several sources have that kind and none is named.
   */
  getSecondaryResource<T extends KubernetesObject>(type: ResourceType<T>, sourceName?: string): T | undefined;
  /** The primary's one secondary resource in an event source or a dependent. */
  getSecondaryResource<R>(from: SecondarySource<R, P>): R | undefined;

  /** The primary's secondary resources of a kind, from the caches of all sources or of the one named. */
  getSecondaryResources<T extends KubernetesObject>(type: ResourceType<T>, sourceName?: string): T[];
  /** The primary's secondary resources in an event source or a dependent. */
  getSecondaryResources<R>(from: SecondarySource<R, P>): R[];

  /** Absent until a run of this primary has failed. */
  getRetryInfo(): RetryInfo | undefined;
  /** Whether an event is already waiting, so that another run follows this one at once. */
  isNextReconciliationImminent(): boolean;
  /** With `triggerReconcilerOnAllEvents`: whether the primary is gone, and this run has its last known state. */
  isPrimaryResourceDeleted(): boolean;
  /** Whether that deletion was missed by the watch, so that the last known state may be stale. */
  isPrimaryResourceFinalStateUnknown(): boolean;

  /** Records a Kubernetes Event, in the background. Repeats are counted rather than stored. */
  recordEvent(event: RecordedEvent): void;

  /**
   * Adds a finalizer, the controller's by default, and tells whether the primary now has it.
   * It cannot be added to a primary that is marked for deletion, or gone. The run's copy stays as it is.
   */
  addFinalizer(name?: string): Promise<boolean>;
  /** Removes a finalizer, the controller's by default, if the primary has it. */
  removeFinalizer(name?: string): Promise<void>;
}

/** A primary, or its name and namespace. */
export type PrimaryReference = ResourceID | KubernetesObject;

/** The name and namespace in a {@link PrimaryReference}. */
export function idOfReference(reference: PrimaryReference): ResourceID {
  return 'metadata' in reference ? reference.metadata : reference;
}

/** Tells both those who read the log and those who look at the primary. */
export function warnOnPrimary(
  context: Pick<Context, 'log' | 'recordEvent'>,
  reason: string,
  message: string,
): void {
  context.log.warn(message);
  context.recordEvent({ type: 'Warning', reason, message });
}
