import type { KubernetesObject } from '../resource/object.ts';
import type { Permission } from '../resource/permission.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Backoff } from '../util/backoff.ts';
import type { Duration } from '../util/duration.ts';

/** All namespaces, the one that the operator runs in, or those named. */
export type Namespaces = 'all' | 'current' | readonly string[];

/** An object of which any field, at any depth, may be missing. */
export type DeepPartial<T> = T extends object ? { [K in keyof T]?: DeepPartial<T[K]> | undefined } : T;

/** When a failed run is tried again. The backoff is exponential, and jitter shortens each wait by up to 20%. */
export interface RetryOptions {
  /** 500 ms by default. */
  initialInterval?: Duration;
  /** 2 by default; 1 keeps the wait constant. */
  intervalMultiplier?: number;
  /** 5 minutes by default; -1 for no bound. */
  maxInterval?: Duration;
  /** Retries after the first failure. By default -1, for ever. */
  maxAttempts?: number;
  /** Chooses the wait before retry number `attempt`, counted from 1. Returning nothing leaves it to the settings above. */
  delay?(attempt: number, error: Error): Duration | undefined;
}

/** At most so many runs of one primary within a fixed window. Further ones wait for its end. */
export interface RateLimitOptions {
  maxReconciliations: number;
  /** 10 seconds by default. */
  within?: Duration;
}

/** Functions that decide which events trigger a run. Objects that they reject are cached all the same. */
export interface Filters<T> {
  onAddFilter?(object: T): boolean;
  onUpdateFilter?(object: T, previous: T): boolean;
  onDeleteFilter?(object: T, isFinalStateUnknown: boolean): boolean;
  /** Screens additions, updates and deletions alike. */
  genericFilter?(object: T): boolean;
}

/** The options that an operator can set for all its controllers. */
export interface ControllerDefaults {
  /** `'all'` by default. */
  namespaces?: Namespaces;
  /**
   * A label selector for Namespaces, such as `'example.com/tenant'`. Of `namespaces`, only those that match it are
   * watched, for as long as they do. One that cannot be read holds up no other.
   */
  namespaceSelector?: string;
  retry?: RetryOptions;
  /** Off by default. */
  rateLimit?: RateLimitOptions;
  /** Runs each primary at least this often. 10 hours by default; 0 turns it off. */
  maxReconciliationInterval?: Duration;
  /** How many primaries run at once. 32 by default. */
  concurrency?: number;
  /** After this time a run's `signal` aborts. 10 minutes by default; 0 turns it off. */
  timeout?: Duration;
}

/** How a controller for primaries of type `P` works. */
export interface ControllerOptions<P extends KubernetesObject = KubernetesObject>
  extends ControllerDefaults, Omit<Filters<NoInfer<P>>, 'onDeleteFilter'> {
  /** The kind of its primaries. */
  resource: ResourceType<P>;
  /** `<plural>.<version>.<group>` by default. Required for a kind that the operator does not define. */
  name?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** Fetches and caches only the primaries' metadata. {@link Reduced} is the type of what a run then gets. */
  metadataOnly?: boolean;
  /**
   * Reduces a copy of each primary before it is cached. A run gets what it returns, and a control leaves the rest as it
   * is stored. Of the metadata, it can drop only annotations.
   */
  transform?(this: void, primary: NoInfer<P>): DeepPartial<NoInfer<P>>;
  /** `<plural>.<group>/finalizer` by default; for other projects' kinds, `<name>.steersman.dev/finalizer`. */
  finalizerName?: string;
  /** Finalizers that this controller takes over, such as an earlier `finalizerName` of which the cluster has no record. */
  formerFinalizerNames?: readonly string[];
  /** `<plural>.<group>` by default; for other projects' kinds, the controller's name. */
  fieldManager?: string;
  /** By default only changes to generation, labels and annotations trigger. If false, every update does. */
  generationAwareEventProcessing?: boolean;
  /** If false, `onUpdateFilter` alone decides which updates trigger. */
  defaultFilters?: boolean;
  /** Calls `reconcile` for primaries that are marked for deletion or gone, too, and manages no finalizer. */
  triggerReconcilerOnAllEvents?: boolean;
  /** Whether this controller keeps `observedGeneration` and `Ready`. By default, the first one of a kind does. */
  manageStatus?: boolean;
  /**
   * Whether a primary is to be left alone for now. By default, one of a kind that the operator defines is paused by the
   * annotation `steersman.dev/paused: "true"`, and no other is.
   */
  paused?: (primary: NoInfer<P>) => boolean | undefined;
  /** What the reconciler does through `context.client`. It is added to the generated RBAC, and enforces nothing. */
  permissions?: readonly Permission[];
}

/** A controller's options, complete and checked. Times are in milliseconds. */
export interface ResolvedConfiguration<P extends KubernetesObject = KubernetesObject> extends Filters<P> {
  readonly resource: ResourceType<P>;
  readonly name: string;
  /** As configured. They may have been changed since. */
  readonly namespaces: Namespaces;
  readonly namespaceSelector?: string | undefined;
  readonly metadataOnly?: boolean | undefined;
  transform?(this: void, primary: P): object;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  readonly finalizerName: string;
  readonly formerFinalizerNames?: readonly string[] | undefined;
  readonly fieldManager: string;
  readonly generationAwareEventProcessing: boolean;
  readonly defaultFilters: boolean;
  readonly triggerReconcilerOnAllEvents: boolean;
  readonly manageStatus?: boolean | undefined;
  paused?(this: void, primary: P): boolean | undefined;
  readonly permissions?: readonly Permission[] | undefined;
  readonly retry: Backoff & Pick<RetryOptions, 'delay'> & { readonly maxAttempts: number };
  readonly rateLimit?: { readonly maxReconciliations: number; readonly within: number } | undefined;
  /** Infinity when off, as is `timeout`. */
  readonly maxReconciliationInterval: number;
  readonly concurrency: number;
  readonly timeout: number;
}

/**
 * A primary as a run gets it under the controller option `metadataOnly`, or under the given `transform`. With this as
 * the reconciler's type, reading a field that was stripped does not compile.
 *
 * @example
 * ```ts
 * import { Operator, type Reconciler, type Reduced } from '@steersman/core';
 * import { Deployment } from '@steersman/core/kinds';
 *
 * const transform = ({ spec }: Deployment) => ({ spec: { replicas: spec?.replicas } });
 * const reconciler: Reconciler<Reduced<Deployment, typeof transform>> = {
 *   reconcile: ({ spec }, { log }) => log.info(`It has ${spec?.replicas} replicas`),
 * };
 * new Operator().register(reconciler, { resource: Deployment, name: 'replica-counter', transform });
 * ```
 */
export type Reduced<
  P extends KubernetesObject,
  Transform extends (primary: P) => object = () => object,
> = Pick<P, 'apiVersion' | 'kind' | 'metadata'> & KeptFields<P, Omit<ReturnType<Transform>, 'metadata'>>;

/** The fields of `T` that `Kept` has too, at any depth. A whole `T` is assignable to it, as a unit run needs. */
export type KeptFields<T, Kept> = T extends readonly (infer Item)[]
  ? KeptFields<Item, Kept extends readonly (infer KeptItem)[] ? KeptItem : Item>[]
  : T extends object
    ? string extends keyof T
      ? T
      : { [K in keyof T as K & keyof Kept]: KeptFields<T[K], NonNullable<Kept[K & keyof Kept]>> }
    : T;
