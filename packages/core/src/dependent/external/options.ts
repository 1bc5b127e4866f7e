import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import { callback, filterShape, positiveDuration } from '../../api/option-schemas.ts';
import type { Filters } from '../../api/options.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { ConfigMap, Secret } from '../../resource/kinds.ts';
import { type KubernetesObject, type ResourceID } from '../../resource/object.ts';
import { isResourceType, isSecretType } from '../../resource/resource-type.ts';
import type { FetchContext } from '../../source/external/external-source.ts';
import type { FetchedForAll } from '../../source/external/polling-event-source.ts';
import { rateLimiterSchema, type RateLimiter } from '../../source/external/rate-limiter.ts';
import type { Duration } from '../../util/duration.ts';
import { dependentName } from '../kubernetes/options.ts';
import { deletionPolicySchema, type DeletionPolicy } from '../kubernetes/retention.ts';
import type { ReferencedDependentResource } from '../references/referenced-dependent.ts';
import type { OperationStatus, PendingOperation } from './operation.ts';

/** What an external dependent's `fetch` is given, and every other call too. */
export interface ExternalFetchContext<C = undefined> extends FetchContext {
  /** The object that the option `credentials` refers to. */
  readonly credentials: C;
}

/** The run on whose behalf an external resource is written or matched. */
export interface ExternalCall<P extends KubernetesObject, C = undefined> extends ExternalFetchContext<C> {
  readonly primary: P;
  readonly context: Context<P>;
  /** The run's signal. */
  readonly signal: AbortSignal;
}

/** What `create` is given. */
export interface CreateCall<P extends KubernetesObject, C = undefined> extends ExternalCall<P, C> {
  /** It stays the same when the call is repeated after a failure or a crash. */
  readonly idempotencyKey: string;
  /** Whether an earlier call with this key may have reached the service. Without `state`, that is always possible. */
  readonly isRepeat: boolean;
}

/** The fields of a resource that the service shows only once, such as an access key. */
export interface SecretFields<R, P extends KubernetesObject, C = undefined> {
  /** Their names. They are kept in the state Secret, and every run finds them on the resource as non-enumerable fields. */
  // The compiler checks this once before it has inferred `R`.
  fields: readonly (unknown extends R ? string : keyof R & string)[];
  /**
   * Gets new values if the answer that held them was lost, as in a crash, and returns the resource with them. If the service
   * cannot do that, return nothing. A new resource whose values nobody has had is then deleted and created anew.
   */
  reissue(actual: R, call: ExternalCall<P, C>): MaybePromise<R | void>;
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

/** What single and bulk external dependents share. `R` is a resource as fetched, `D` as desired, and `C` the credentials. */
export interface ExternalOptions<R, D, P extends KubernetesObject, C = undefined> extends Filters<
  NoInfer<R>
> {
  /** Unique within the controller. Idempotency keys and state objects derive from it, so it must not change. */
  name: string;
  /** Polls the resources of all primaries at once. `recorded` leads from each recorded state to its primary. */
  fetchAll?(
    context: FetchContext & { readonly recorded: ReadonlyMap<string, ResourceID> },
  ): MaybePromise<FetchedForAll<R>>;
  /**
   * Creates a resource. A call that is repeated after a failure or a crash has the same `idempotencyKey`.
   * If it returns nothing, the resource is fetched; with `state` it has to return it, or a {@link PendingOperation}.
   * It is required unless `observeOnly` is true.
   */
  create?(desired: NoInfer<D>, call: CreateCall<P, C>): MaybePromise<NoInfer<R> | PendingOperation | void>;
  /**
   * Tells how an operation that `create` has returned stands. It must throw if it cannot tell. If the service has forgotten
   * the operation, return nothing, and `create` is repeated with the same key.
   */
  fetchOperation?(
    id: string,
    call: ExternalCall<P, C>,
  ): MaybePromise<OperationStatus<NoInfer<R>> | undefined>;
  /** Changes a resource that does not match. Without it, none is changed. If it returns nothing, the resource is fetched. */
  update?(actual: NoInfer<R>, desired: NoInfer<D>, call: ExternalCall<P, C>): MaybePromise<NoInfer<R> | void>;
  /** Deletes a resource, and is called again for one that lingers. Without it, none is deleted and no finalizer added. */
  delete?(actual: NoInfer<R>, call: ExternalCall<P, C>): unknown;
  /** Whether no update is needed. By default, whether each field of `desired` equals that of `actual`. */
  match?(actual: NoInfer<R>, desired: NoInfer<D>, call: ExternalCall<P, C>): MaybePromise<boolean>;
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
  /** The object, usually a Secret, that each call gets as `credentials`. It is kept until the primary has been cleaned up. */
  credentials?: ReferencedDependentResource<C & KubernetesObject, NoInfer<P>>;
  /** The fields that only `create` returns. It needs `state` in a Secret. */
  secret?: SecretFields<NoInfer<R>, P, NoInfer<C>>;
  /** Names an existing resource to take over in place of creating one, by what `state.of` gives for it. */
  importId?(primary: P, desired: NoInfer<D>): string | undefined;
  /** While true, resources are fetched, but never created, updated or deleted. */
  observeOnly?: boolean | ((primary: P) => boolean);
  /** Limits all calls, together with those of everything else that has the same limiter. */
  rateLimiter?: RateLimiter;
  /** The wait between polls while a resource is changing. 5 seconds by default. */
  period?: Duration;
  /** The wait between polls grows to this once a resource has settled. By default 5 minutes, or `period` if that is given. */
  settledPeriod?: Duration;
  /** A fetch that takes longer fails. 30 seconds by default. */
  timeout?: Duration;
  /** How many primaries are polled at once, without `fetchAll`. 16 by default. */
  concurrency?: number;
}

/** Options of an `ExternalDependentResource`. It needs `fetch`, `fetchAll` or both. */
export interface ExternalDependentOptions<
  R,
  D,
  P extends KubernetesObject,
  C = undefined,
> extends ExternalOptions<R, D, P, C> {
  desired(primary: P, context: Context<P>): MaybePromise<D>;
  /** The primary's resource as plain data, or nothing if it has none. It must throw if it cannot tell. */
  fetch?(
    primary: P,
    context: ExternalFetchContext<C> & { /** With `state`: what was recorded. */ readonly recorded: string },
  ): MaybePromise<R | undefined | null>;
}

/** Options of an `ExternalBulkDependentResource`. It needs `fetch`, `fetchAll` or both. */
export interface ExternalBulkDependentOptions<
  R,
  D,
  P extends KubernetesObject,
  C = undefined,
> extends ExternalOptions<R, D, P, C> {
  desired(primary: P, context: Context<P>): MaybePromise<readonly D[]>;
  /** The primary's resources and no others, since those that are not desired are deleted. It must throw if it cannot tell. */
  fetch?(
    primary: P,
    context: ExternalFetchContext<C> & {
      /** With `state`: what was recorded. */ readonly recorded: readonly string[];
    },
  ): MaybePromise<readonly R[]>;
  /** Pairs a desired resource with an actual one. */
  id(resource: NoInfer<D | R>): string | number;
}

/** The options of both kinds in one form: a single resource is a bulk of one, whose id is empty. */
export interface ExternalSpec<R, D, P extends KubernetesObject> {
  readonly options: ExternalOptions<R, D, P, unknown>;
  fetch?(primary: P, context: ExternalFetchContext<unknown>, recorded: string[]): Promise<readonly R[]>;
  idOf(resource: D | R): string;
}

const shape = {
  name: dependentName,
  desired: callback,
  fetch: callback.optional(),
  fetchAll: callback.optional(),
  create: callback.optional(),
  fetchOperation: callback.optional(),
  update: callback.optional(),
  delete: callback.optional(),
  match: callback.optional(),
  prune: z.boolean().optional(),
  deletionPolicy: deletionPolicySchema.optional(),
  state: z
    .strictObject({
      in: z.custom<typeof Secret>(
        (type) => isResourceType(type) && ['secrets.v1', 'configmaps.v1'].includes(type.id),
        'must be Secret or ConfigMap, from "@steersman/core/kinds"',
      ),
      of: callback,
      namespace: z.string().min(1).optional(),
    })
    .optional(),
  credentials: z
    .custom(
      (value) => typeof (value as { keptObjectOf?: unknown } | undefined)?.keptObjectOf === 'function',
      'must be a ReferencedDependentResource',
    )
    .optional(),
  secret: z.strictObject({ fields: z.array(z.string().min(1)).min(1), reissue: callback }).optional(),
  importId: callback.optional(),
  observeOnly: z
    .union([z.boolean(), callback], 'must be true, false or a function of the primary')
    .optional(),
  rateLimiter: rateLimiterSchema.optional(),
  period: positiveDuration.optional(),
  settledPeriod: positiveDuration.optional(),
  timeout: positiveDuration.optional(),
  concurrency: z.int().positive().optional(),
  ...filterShape,
};

/** The options that need or exclude each other. */
function checkCombination({
  value: options,
  issues,
}: z.core.ParsePayload<z.output<z.ZodObject<typeof shape>>>): void {
  const { state, fetchAll, credentials } = options;
  const refuseIf = (isWrong: unknown, message: string): void => {
    if (isWrong) issues.push({ code: 'custom', message, input: options });
  };
  refuseIf(
    !options.fetch && !fetchAll,
    'it needs "fetch" to be polled for each primary, or "fetchAll" to be polled for all at once',
  );
  refuseIf(
    !options.create && options.observeOnly !== true,
    'it needs "create", unless "observeOnly" is true',
  );
  refuseIf(
    options.fetchOperation && !state,
    '"fetchOperation" needs "state", to keep the id of an operation in',
  );
  refuseIf(options.importId && !state, '"importId" needs "state", to record the imported resource in');
  refuseIf(
    options.secret && !(state && isSecretType(state.in)),
    '"secret" needs "state" in a Secret, to keep its values in',
  );
  refuseIf(
    credentials && options.delete && !state,
    '"credentials" with "delete" needs "state". Without it, a primary whose credentials never existed could not be ' +
      'deleted, because only a fetch could tell that it has no resource',
  );
  refuseIf(
    credentials && fetchAll,
    '"credentials" belong to one primary, so use "fetch" in place of "fetchAll"',
  );
  refuseIf(
    options.settledPeriod && fetchAll,
    '"fetchAll" is called once in each "period", so remove "settledPeriod"',
  );
}

/** Checks {@link ExternalDependentOptions}. */
export const singleSchema = z.strictObject(shape).check(checkCombination);

/** Checks {@link ExternalBulkDependentOptions}. */
export const bulkSchema = z.strictObject({ ...shape, id: callback }).check(checkCombination);
