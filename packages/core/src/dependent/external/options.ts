import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import { callback, filterShape, positiveDuration } from '../../api/option-schemas.ts';
import type { Filters } from '../../api/options.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { ConfigMap, Secret } from '../../resource/kinds.ts';
import { type KubernetesObject, type ResourceID } from '../../resource/object.ts';
import { isResourceType } from '../../resource/resource-type.ts';
import type { FetchContext } from '../../source/external/external-source.ts';
import type { FetchedForAll } from '../../source/external/polling-event-source.ts';
import type { Duration } from '../../util/duration.ts';
import { dependentName } from '../kubernetes/options.ts';
import { deletionPolicySchema, type DeletionPolicy } from '../kubernetes/retention.ts';

/** The run on whose behalf an external resource is written or matched. */
export interface ExternalCall<P extends KubernetesObject> {
  readonly primary: P;
  readonly context: Context<P>;
  /** The run's signal. */
  readonly signal: AbortSignal;
}

/** Keeps in the cluster what a resource cannot be found without, such as an id that the service chose. */
export interface ExplicitState<R> {
  /** The kind of object to keep it in. While a resource is being created, the object also holds its desired state. */
  in: typeof Secret | typeof ConfigMap;
  /** What to record of a new resource. It must never change. `fetch` gets it back as `recorded`. */
  of(resource: R): string;
  /** The primary's by default. Required for a cluster-scoped primary. */
  namespace?: string;
}

/** What single and bulk external dependents share. `R` is a resource as fetched, and `D` as desired. */
export interface ExternalOptions<R, D, P extends KubernetesObject> extends Filters<NoInfer<R>> {
  /** Unique within the controller. Idempotency keys and state objects derive from it, so it must not change. */
  name: string;
  /** Polls the resources of all primaries at once. `recorded` leads from each recorded state to its primary. */
  fetchAll?(
    context: FetchContext & { readonly recorded: ReadonlyMap<string, ResourceID> },
  ): MaybePromise<FetchedForAll<R>>;
  /**
   * Creates a resource. A call that is repeated after a failure or a crash has the same `idempotencyKey`.
   * If it returns nothing, the resource is fetched; with `state` it has to return it.
   */
  create(
    desired: NoInfer<D>,
    call: ExternalCall<P> & { readonly idempotencyKey: string },
  ): MaybePromise<NoInfer<R> | void>;
  /** Changes a resource that does not match. Without it, none is changed. If it returns nothing, the resource is fetched. */
  update?(actual: NoInfer<R>, desired: NoInfer<D>, call: ExternalCall<P>): MaybePromise<NoInfer<R> | void>;
  /** Deletes a resource, and is called again for one that lingers. Without it, none is deleted and no finalizer added. */
  delete?(actual: NoInfer<R>, call: ExternalCall<P>): unknown;
  /** Whether no update is needed. By default, whether each field of `desired` equals that of `actual`. */
  match?(actual: NoInfer<R>, desired: NoInfer<D>, call: ExternalCall<P>): MaybePromise<boolean>;
  /**
   * By default a resource is kept while something that the dependent depends on is not wanted; `true` deletes it then.
   * `false` also keeps the resources that a bulk dependent's `desired` no longer lists.
   */
  prune?: boolean;
  /**
   * `'Retain'` keeps the resources, and their state, when the primary is deleted. Unless `prune` is true, it also keeps
   * those that the primary no longer wants. `'Delete'` by default.
   */
  deletionPolicy?: DeletionPolicy<P>;
  state?: ExplicitState<NoInfer<R>>;
  /** The wait between polls. 5 seconds by default. */
  period?: Duration;
  /** A fetch that takes longer fails. 30 seconds by default. */
  timeout?: Duration;
  /** How many primaries are polled at once, without `fetchAll`. 16 by default. */
  concurrency?: number;
}

/** Options of an `ExternalDependentResource`. It needs `fetch`, `fetchAll` or both. */
export interface ExternalDependentOptions<R, D, P extends KubernetesObject> extends ExternalOptions<R, D, P> {
  desired(primary: P, context: Context<P>): MaybePromise<D>;
  /** The primary's resource as plain data, or nothing if it has none. It must throw if it cannot tell. */
  fetch?(
    primary: P,
    context: FetchContext & { /** With `state`: what was recorded. */ readonly recorded: string },
  ): MaybePromise<R | undefined | null>;
}

/** Options of an `ExternalBulkDependentResource`. It needs `fetch`, `fetchAll` or both. */
export interface ExternalBulkDependentOptions<R, D, P extends KubernetesObject> extends ExternalOptions<
  R,
  D,
  P
> {
  desired(primary: P, context: Context<P>): MaybePromise<readonly D[]>;
  /** The primary's resources and no others, since those that are not desired are deleted. It must throw if it cannot tell. */
  fetch?(
    primary: P,
    context: FetchContext & { /** With `state`: what was recorded. */ readonly recorded: readonly string[] },
  ): MaybePromise<readonly R[]>;
  /** Pairs a desired resource with an actual one. */
  id(resource: NoInfer<D | R>): string | number;
}

/** The options of both kinds in one form: a single resource is a bulk of one, whose id is empty. */
export interface ExternalSpec<R, D, P extends KubernetesObject> {
  readonly options: ExternalOptions<R, D, P>;
  readonly fetch:
    ((primary: P, signal: AbortSignal, recorded: string[]) => Promise<readonly R[]>) | undefined;
  idOf(resource: D | R): string;
}

const shape = {
  name: dependentName,
  desired: callback,
  fetch: callback.optional(),
  fetchAll: callback.optional(),
  create: callback,
  update: callback.optional(),
  delete: callback.optional(),
  match: callback.optional(),
  prune: z.boolean().optional(),
  deletionPolicy: deletionPolicySchema.optional(),
  state: z
    .strictObject({
      in: z.custom(
        (type) => isResourceType(type) && ['secrets.v1', 'configmaps.v1'].includes(type.id),
        'must be Secret or ConfigMap, from "@steersman/core/kinds"',
      ),
      of: callback,
      namespace: z.string().min(1).optional(),
    })
    .optional(),
  period: positiveDuration.optional(),
  timeout: positiveDuration.optional(),
  concurrency: z.int().positive().optional(),
  ...filterShape,
};

const canFetch = (options: { fetch?: unknown; fetchAll?: unknown }): unknown =>
  options.fetch ?? options.fetchAll;
const FETCH_HINT =
  'it needs "fetch" to be polled for each primary, or "fetchAll" to be polled for all at once';

/** Checks {@link ExternalDependentOptions}. */
export const singleSchema = z.strictObject(shape).refine(canFetch, FETCH_HINT);

/** Checks {@link ExternalBulkDependentOptions}. */
export const bulkSchema = z.strictObject({ ...shape, id: callback }).refine(canFetch, FETCH_HINT);
