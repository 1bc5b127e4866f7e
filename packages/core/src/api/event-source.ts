import type { CachingWriter } from '../write/caching-writer.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { NamespaceSet, ResourceCache } from '../cache/resource-cache.ts';
import type { KubeConfigSource } from '../client/auth/kube-config.ts';
import type { Connection } from '../client/transport/connection.ts';
import type { KubernetesClient } from '../client/client.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject, ResourceID } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Clock } from '../util/clock.ts';
import type { Context, PrimaryReference, RecordedEvent, Trigger } from './context.ts';
import type { Inventory } from './inventory.ts';
import type { ResolvedConfiguration } from './options.ts';
import type { Partition } from './partition.ts';
import type { MaybePromise } from './reconciler.ts';
import type { NodeSubstitution } from './workflow.ts';

/** Gives the values under which an object can be looked up. */
export type Indexer<T> = (object: T) => string | undefined | readonly (string | undefined)[];

/** The controller's primaries. Every read returns copies, as the server sent them. */
export interface PrimaryCache<P extends KubernetesObject> {
  get(id: ResourceID): P | undefined;
  list(namespace?: string): P[];
  /** The names of all primaries, which is far cheaper than the objects. */
  ids(namespace?: string): ResourceID[];
  /** Indexes the primaries, and returns the function that looks them up. Call it once, in `prepareEventSources`. */
  addIndex(indexer: Indexer<P>): (value: string) => P[];
}

/** What a controller offers to `prepareEventSources`. The client and the cache work once the operator has started. */
export interface EventSourceContext<P extends KubernetesObject = KubernetesObject> {
  readonly configuration: ResolvedConfiguration<P>;
  readonly primaryCache: PrimaryCache<P>;
  readonly client: KubernetesClient;
  readonly log: Logger;
  readonly clock: Clock;
  /** @internal The source is for a member of a fleet, where no owner reference can reach the primary. */
  readonly isInMember?: boolean;
  /** @internal In a member, this goes before the dependent's name where an object records it. */
  readonly markPrefix?: string;
}

/** How the controllers of one operator reach the members of their fleets. */
export interface MemberAccess {
  /** `member` is the key of the kubeconfig's Secret. */
  connect: (kubeConfig: KubeConfigSource, member: string) => Connection;
  /** The members that are connected, which all fleets share. */
  readonly clusters: Map<string, { readonly pool: InformerPool }>;
  /** What to run in a member in place of each of a fleet's dependents. Only a plan has this. */
  readonly substitute?: NodeSubstitution;
}

/** A change among the primaries. `read` returns a copy; for a removal, of the last known state. */
export interface PrimaryChange<P extends KubernetesObject> {
  readonly key: string;
  readonly uid: string;
  /** The primary was deleted, or is no longer watched. */
  readonly isRemoval: boolean;
  read(): P;
}

/** What a controller gives to an event source that it starts. */
export interface EventSourceHost<
  P extends KubernetesObject = KubernetesObject,
> extends EventSourceContext<P> {
  /** Aborts when the source is stopped. */
  readonly signal: AbortSignal;
  /** The source's name; one is made up for a source that has none. */
  readonly sourceName: string;
  /** The namespaces that the controller watches now. */
  readonly namespaces: NamespaceSet;
  /** Asks for a run of a primary. Unknown primaries are ignored. */
  trigger(primary: PrimaryReference, details?: Pick<Trigger, 'action' | 'key'>): void;
  /** Calls `listener` for each existing primary, and for each change until the source is stopped. */
  onPrimaryChange(listener: (change: PrimaryChange<P>) => void): void;
  /** @internal */
  readonly runtime: SourceRuntime<P>;
}

/** What a source does around each run, if what it holds depends on the runs. No method may throw. */
export interface RunHooks<P extends KubernetesObject> {
  /** Returns a promise if the run has to wait. It is then called again, since the primary may have changed meanwhile. */
  beforeRun?(primary: CacheEntry<P>, isRepeat: boolean): Promise<unknown> | undefined;
  afterRun(primaryKey: string, hasSucceeded: boolean): void;
  /** The primary gets no further run. */
  forget(primaryKey: string): void;
}

/** @internal What the built-in sources need of the controller. */
export interface SourceRuntime<P extends KubernetesObject> {
  readonly pool: InformerPool;
  readonly writer: CachingWriter;
  readonly primaries: ResourceCache<P>;
  readonly partition: Partition;
  /** Opens a connection to another cluster. Absent in a unit test, where the given objects stand for all clusters. */
  readonly connectTo: ((kubeConfig: KubeConfigSource, log: Logger) => Connection) | undefined;
  /** Absent in a unit test, where the given objects stand for every member. */
  readonly members: MemberAccess | undefined;
  /** Absent unless the operator has a Lease. */
  readonly inventoryOf: ((name: string) => Inventory) | undefined;
  /** Lets another run have this one's worker until `work` has settled, and resolves once it has a worker again. */
  readonly lendWorker: (run: object, work: Promise<unknown>) => Promise<void>;
  /** Throws unless this process may write. */
  readonly guard: (primaryKey?: string) => void;
  /** All sources of the controller, running or not. */
  sources(): readonly EventSource<P>[];
  /** The same for all controllers of the operator. */
  operatorSources(): readonly object[];
  /** False while the controller starts, when every primary is about to run anyway. */
  isStarted(): boolean;
  readonly runHooks: Set<RunHooks<P>>;
  /** Whether a run of this primary is under way. */
  isRunning(primaryKey: string): boolean;
  /** How many runs wait for a worker, and how many are under way. */
  runCounts(): { queued: number; running: number };
  /** `isBacklog` puts the run behind those for new changes. */
  triggerKey(primaryKey: string, trigger: Trigger, isBacklog?: boolean): void;
  /** Records a Kubernetes Event on a primary, if this replica works on it. */
  recordEvent(primaryKey: string, event: RecordedEvent): void;
}

/** Something that asks for runs. An instance serves one controller; it may be started again after a stop. */
export interface EventSource<P extends KubernetesObject = KubernetesObject> {
  /** Unique within the controller. Unnamed sources are numbered. */
  readonly name?: string | undefined;
  /** Starts before the other sources, because they read from it. */
  readonly startsFirst?: boolean | undefined;
  /** What it asks of the API server. RBAC is generated from this. */
  readonly permissions?: readonly Permission[] | undefined;
  /** @internal Present on the source of a dependent whose objects may be of any kind, watched or not: its options. */
  readonly anyKindOptions?: { readonly deletionPolicy?: 'Delete' | 'Retain' | object | undefined };
  /** @internal True for the source of a fleet. */
  readonly isFleet?: boolean;
  /** @internal True for the source of an external dependent. */
  readonly isExternalDependent?: boolean;
  /** @internal True for a source that keeps the objects that primaries refer to. */
  readonly isReference?: boolean;
  /** @internal False for a fleet that has an activation condition, while no primary needs it. */
  readonly isRunning?: boolean;
  /** @internal A fleet prunes what a removed one has left for the run's primary. It tells why, if it cannot yet. */
  pruneRemovedFleet?(name: string, context: Context<P>): Promise<string | undefined>;
  /** Resolves once the source is up to date. No run starts before that; a rejection fails the operator's start. */
  start(host: EventSourceHost<P>): MaybePromise<void>;
  stop?(): MaybePromise<void>;
  /** Why the source is not working, or `undefined` while it is. */
  readonly failure?: Error | undefined;
  /** Called when the controller's namespaces change. */
  changeNamespaces?(namespaces: NamespaceSet): MaybePromise<void>;
}

/** An event source that also holds the secondary resources that it reports. */
export interface ResourceEventSource<
  R,
  P extends KubernetesObject = KubernetesObject,
> extends EventSource<P> {
  /** Their kind, if they are Kubernetes objects. */
  readonly resourceType?: ResourceType | undefined;
  /** Copies of the resources that belong to the primary. */
  getSecondaryResources(primary: P): R[];
}

/** A dependent or a standalone workflow: something with no state of its own, whose sources each controller creates. */
export type EventSourceProvider<P extends KubernetesObject> =
  | SourceOwner<P>
  | { readonly sourceOwners: readonly { readonly owner: SourceOwner<P>; readonly isConditional: boolean }[] };

/** A dependent, as far as event sources are concerned. */
export interface SourceOwner<P extends KubernetesObject, S extends EventSource<P> = EventSource<P>> {
  readonly name: string;
  createEventSource?(context: EventSourceContext<P>): S;
}

/** An event source, or a dependent, whose secondary resources are of type `R`. */
export type SecondarySource<R, P extends KubernetesObject> =
  ResourceEventSource<R, P> | Required<SourceOwner<P, ResourceEventSource<R, P>>>;

/** A controller's event sources. */
export interface EventSourceRetriever<P extends KubernetesObject> {
  get(name: string): EventSource<P> | undefined;
  /** Adds a named source while running, and waits until it is up to date. A known name returns the existing source. */
  register<S extends EventSource<P>>(source: S & { readonly name: string | undefined }): Promise<S>;
  /** Stops and removes a source. An unknown name is ignored. */
  deregister(name: string): Promise<void>;
  /** This controller's source for a dependent, up to date. It is created and started on first use. */
  of<S extends EventSource<P>>(dependent: Required<SourceOwner<P, S>>): MaybePromise<S>;
}
