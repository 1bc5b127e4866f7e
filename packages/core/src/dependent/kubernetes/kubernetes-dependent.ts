import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import type { EventSourceContext, ResourceEventSource } from '../../api/event-source.ts';
import { resourceTypeSchema } from '../../api/option-schemas.ts';
import type { MaybePromise } from '../../api/reconciler.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Permission } from '../../resource/permission.ts';
import { type ResourceType } from '../../resource/resource-type.ts';
import { ConfigurationError, TerminalError, toError } from '../../util/errors.ts';
import { field } from '../../util/json.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { isReady } from '../../workflow/readiness.ts';
import { ObjectDeleter } from './deletion.ts';
import {
  isBeingDeleted,
  KubernetesDependentSource,
  optionsIn,
  type DependentEntry,
  type DependentScope,
} from './dependent-source.ts';
import type { DesiredObject } from './desired-object.ts';
import { hasToken } from './field-tokens.ts';
import { holdsData } from './holds-data.ts';
import { objectPermissions } from './object-client.ts';
import { ObjectReconciler, type ObjectResult } from './object-reconciler.ts';
import { attemptAll } from './object-writer.ts';
import {
  optionsSchema,
  type Checked,
  type CheckedOptions,
  type Desired,
  type DesiredResult,
  type KeepLiterals,
  type KubernetesDependentOptions,
  type KubernetesObjectOptions,
  type UnknownField,
} from './options.ts';
import { withoutRecords } from './primary-records.ts';
import { ownerValue, pruneMarkFor } from './owner.ts';
import { forgetJobs, isJobType, reconcileObject } from './finished-jobs.ts';
import {
  detach,
  isRetained,
  mayRetain,
  retains,
  tiedUnderFormerNames,
  withoutRecreationIfRetained,
} from './retention.ts';
import { RollingUpdate, rollingUpdateSchema, type BulkOptions } from './rolling-update.ts';

const bulkOptionsSchema = optionsSchema.extend({ rollingUpdate: rollingUpdateSchema.optional() });

const RETAINED: DeleteResult<never> = { operation: 'unchanged', isOrphaned: true };

/** What the single and the bulk Kubernetes dependent share: their source, and how their objects are deleted. */
export abstract class KubernetesDependent<
  T extends KubernetesObject,
  R,
  P extends KubernetesObject,
> implements DependentResource<R, P> {
  readonly name: string;
  readonly resourceType: ResourceType<T>;
  readonly reads: readonly object[] | undefined;
  readonly holdsData: boolean;
  /** @internal */
  readonly honoursOrphaning = true;
  /** @internal */
  readonly detachRenamed: DependentResource<R, P>['detachRenamed'];
  readonly #options: KubernetesObjectOptions<T, P>;

  protected constructor(type: ResourceType<T>, options: KubernetesObjectOptions<T, P>) {
    this.name = options.name ?? type.kind;
    if (options.createOnly && options.fixedAtCreation?.some(hasToken)) {
      throw new ConfigurationError(
        `The dependent "${this.name}" is "createOnly", so no token can change a field of it. Remove "createOnly", and list each generated field in "fixedAtCreation".`,
      );
    }
    this.resourceType = type;
    this.reads = options.rollOnChange;
    this.holdsData = holdsData(type, options);
    this.#options = mayRetain(options) ? { ...options, garbageCollected: false } : options;
    if (mayRetain(options)) this.detachRenamed = (primary, context) => this.#detachRenamed(primary, context);
  }

  /** @internal Tells `explore()` which differences between two histories are intended. */
  get options(): KubernetesObjectOptions<T, P> {
    return this.#options;
  }

  get permissions(): Permission[] {
    return objectPermissions(this.resourceType, this.#options);
  }

  abstract reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<R>>;

  createEventSource(context: EventSourceContext<P>): ResourceEventSource<T, P> {
    return new KubernetesDependentSource(this.resourceType, this.name, this.#options, context);
  }

  needsFinalizer(primaryType: ResourceType): boolean {
    if (this.#options.deletionPolicy === 'Retain') return false;
    return (
      this.#options.garbageCollected === false ||
      (this.resourceType.scope === 'Cluster' && primaryType.scope === 'Namespaced')
    );
  }

  /** @internal */
  retains(primary: P): boolean {
    return retains(this.#options, primary);
  }

  /** Deletes all the objects that this dependent has written for the primary. */
  async delete(primary: P, context: Context<P>): Promise<DeleteResult<R>> {
    if (isRetained(this.#options, primary, context)) return RETAINED;
    const scope = await this.scopeOf(primary, context);
    const result = await new ObjectDeleter(scope).deleteAll();
    await forgetJobs(scope, () => false);
    return this.#resultOf(result);
  }

  /** Deletes those of the objects that the garbage collector will not, unless the primary's deletion orphans them. */
  async cleanup(primary: P, context: Context<P>): Promise<DeleteResult<R>> {
    const scope = await this.scopeOf(primary, context);
    if (isRetained(this.#options, primary, context)) return RETAINED;
    return this.#resultOf(await new ObjectDeleter(scope).cleanup(await this.#desiredKeys(scope)));
  }

  /** @internal */
  async cleanupInactive(primary: P, context: Context<P>): Promise<DeleteResult<R> | undefined> {
    return this.holdsData ? undefined : this.cleanup(primary, context);
  }

  async #detachRenamed(primary: P, context: Context<P>): Promise<void> {
    const candidates = tiedUnderFormerNames(this.name, primary, context);
    if (candidates.length === 0) return;
    const scope = await this.scopeOf(primary, context);
    const desired = await this.#desiredKeys(scope);
    for (const entry of candidates.filter(({ key }) => desired?.has(key)))
      await detach(
        context,
        this.resourceType,
        entry.read(),
        { reference: true, pruneMark: true },
        scope.options,
      );
  }

  /** @internal */
  protected async scopeOf(
    primary: P,
    context: Context<P>,
    step?: WorkflowStep,
  ): Promise<DependentScope<T, P>> {
    const source = (await context.eventSources.of(this)) as KubernetesDependentSource<T, P>;
    const pruneMark =
      step?.isManaged && !this.holdsData ? pruneMarkFor(context.configuration, this.resourceType) : undefined;
    const options = withoutRecreationIfRetained(optionsIn(source, this.#options), primary);
    return { options, source, primary, owner: ownerValue(primary), pruneMark, context };
  }

  /** @internal The objects that `desired` asks for. */
  protected abstract desiredObjects(reconciler: ObjectReconciler<T, P>): Promise<DesiredObject[]>;

  /** @internal The dependent's resource, given its objects. */
  protected abstract resourceOf(objects: T[]): R | undefined;

  /** @internal Sets aside the objects that are no longer desired, and returns those that may be deleted. */
  protected prunable(deleter: ObjectDeleter<T, P>, isDesired: (key: string) => boolean): DependentEntry<T>[] {
    const surplus = deleter.setAsideSurplus(isDesired);
    return this.holdsData ? [] : surplus;
  }

  #resultOf(result: DeleteResult<T[]>): DeleteResult<R> {
    return { ...result, resource: this.resourceOf(result.resource ?? []) };
  }

  /** Absent if `desired` fails. It may rely on things that are gone already, which must not block the cleanup. */
  async #desiredKeys(scope: DependentScope<T, P>): Promise<Set<string> | undefined> {
    try {
      return new Set((await this.desiredObjects(new ObjectReconciler(scope))).map(({ key }) => key));
    } catch (error) {
      scope.context.log.debug(
        { err: toError(error) },
        `Going by the cache of "${this.name}" alone, since desired() failed`,
      );
      return undefined;
    }
  }
}

/**
 * One Kubernetes object for each primary: created, kept as `desired` says, and removed with the primary.
 *
 * @example
 * ```ts
 * import { KubernetesDependentResource } from '@steersman/core';
 * import { ConfigMap, Service } from '@steersman/core/kinds';
 *
 * const address = new KubernetesDependentResource(ConfigMap, {
 *   desired: (service: Service) => ({ data: { host: service.spec?.clusterIP ?? '' } }),
 * });
 * ```
 */
export class KubernetesDependentResource<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Input extends KubernetesObject = T,
  D extends KeepLiterals = DesiredResult<Input>,
> extends KubernetesDependent<T, T, P> {
  readonly #options: KubernetesDependentOptions<T, P, unknown>;

  constructor(
    type: ResourceType<T, Input>,
    options: CheckedOptions<
      NoInfer<T>,
      P,
      Checked<D, NoInfer<DesiredResult<Input>>>,
      UnknownField<D, Desired<Input>>
    >,
  ) {
    parseOptions(resourceTypeSchema, type, 'The first argument of KubernetesDependentResource');
    parseOptions(optionsSchema, options, `The ${type.kind} dependent`);
    super(type, options);
    this.#options = options as unknown as KubernetesDependentOptions<T, P, unknown>;
  }

  /** Creates or updates the object. If its desired name has changed, the old one goes once the new one is ready. */
  async reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<T>> {
    const scope = await this.scopeOf(primary, context, step);
    const deleter = new ObjectDeleter(scope);
    deleter.setAsideAllButNewest();
    const reconciler = new ObjectReconciler(scope);
    let desired = await this.#desiredObject(reconciler);
    let result = await reconcileObject(reconciler, desired, step);
    const surplus = (): DependentEntry<T>[] => this.prunable(deleter, (key) => key === desired.key);
    if (reconciler.view.missed.size > 0) {
      deleter.setAsideSurplus((key) => key === desired.key);
      desired = await reconciler.view.showMissed(() => this.#desiredObject(reconciler));
      result = await reconcileObject(reconciler, desired, step);
    }
    if (isJobType(this.resourceType)) await forgetJobs(scope, (key) => key === desired.key);
    if (surplus().length === 0 || result.waitingFor !== undefined) return result;
    const prune = async (): Promise<void> => {
      const isReplaced = (old: DependentEntry<T>): boolean =>
        step?.hasReadyPostcondition ||
        isReady(result.resource).met ||
        // Some kinds never get a status. If the old object has none either, there is nothing to wait for.
        [result.resource, old.read()].every((object) => field(object, 'status') === undefined);
      // The surplus is listed anew, since another dependent may have taken one of the objects over by now.
      for (const entry of surplus().filter(isReplaced)) await deleter.prune(entry);
    };
    if (step) step.whenReady(prune);
    else await prune();
    return result;
  }

  /** @internal */
  protected async desiredObjects(reconciler: ObjectReconciler<T, P>): Promise<DesiredObject[]> {
    return [await this.#desiredObject(reconciler)];
  }

  async #desiredObject(reconciler: ObjectReconciler<T, P>): Promise<DesiredObject> {
    const { primary, context } = reconciler.scope;
    return reconciler.toDesired(await this.#options.desired(withoutRecords(primary), context));
  }

  /** @internal */
  protected resourceOf(objects: T[]): T | undefined {
    return objects[0];
  }
}

/**
 * Any number of Kubernetes objects of one kind for each primary. It removes only its own surplus.
 *
 * @example
 * ```ts
 * import { KubernetesBulkDependentResource } from '@steersman/core';
 * import { ConfigMap, Service } from '@steersman/core/kinds';
 *
 * const onePerPort = new KubernetesBulkDependentResource(ConfigMap, {
 *   desired: ({ metadata, spec }: Service) =>
 *     (spec?.ports ?? []).map(({ port }) => ({ metadata: { name: `${metadata.name}-${port}` } })),
 * });
 * ```
 */
export class KubernetesBulkDependentResource<
  T extends KubernetesObject,
  P extends KubernetesObject,
  Input extends KubernetesObject = T,
  D extends KeepLiterals = MaybePromise<readonly Desired<Input>[]>,
> extends KubernetesDependent<T, T[], P> {
  readonly #options: KubernetesDependentOptions<T, P, unknown> & BulkOptions<T, P>;

  /** `desired` returns the list of objects. Each needs a name or a namespace of its own. */
  constructor(
    type: ResourceType<T, Input>,
    options: CheckedOptions<
      NoInfer<T>,
      P,
      Checked<D, NoInfer<MaybePromise<readonly Desired<Input>[]>>>,
      UnknownField<D, readonly Desired<Input>[]>
    > &
      BulkOptions<NoInfer<T>, P>,
  ) {
    parseOptions(resourceTypeSchema, type, 'The first argument of KubernetesBulkDependentResource');
    parseOptions(bulkOptionsSchema, options, `The bulk ${type.kind} dependent`);
    super(type, options);
    this.#options = options as unknown as KubernetesDependentOptions<T, P, unknown>;
  }

  /** Deletes the surplus, and then creates or updates the objects in the order given, as far as each can be. */
  async reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<T[]>> {
    const scope = await this.scopeOf(primary, context, step);
    const rollingUpdate = RollingUpdate.of(scope, this.#options.rollingUpdate);
    const reconciler = new ObjectReconciler(scope, rollingUpdate);
    const deleter = new ObjectDeleter(scope);
    const desired = await this.desiredObjects(reconciler);
    const keys = new Map(desired.map(({ key }, index) => [key, index]));
    const indexOf = (key: string): number => keys.get(key) as number;
    const surplus = this.prunable(deleter, (key) => keys.has(key)).filter((entry) => !isBeingDeleted(entry));
    const results: ObjectResult<T>[] = [];
    const write = (one: DesiredObject, index: number) => async (): Promise<void> => {
      desired[index] = one;
      results[index] = await reconcileObject(reconciler, one, step);
    };
    const { view } = reconciler;
    const reconcileMissed = async (): Promise<void> => {
      if (view.missed.size === 0) return;
      const revised = await view.showMissed(() => this.desiredObjects(reconciler));
      await attemptAll(
        context.signal,
        revised.filter(({ key }) => view.missed.has(key)).map((one) => write(one, indexOf(one.key))),
      );
    };
    let progress: Partial<ReconcileResult<T[]>> | undefined;
    const takeTurns = async (): Promise<void> => {
      progress = await rollingUpdate?.advance(
        [...keys.keys()],
        (key) => results[indexOf(key)]?.resource,
        (key) => write(desired[indexOf(key)] as DesiredObject, indexOf(key))(),
      );
    };
    await attemptAll(context.signal, [
      ...surplus.map((entry) => () => deleter.prune(entry)),
      ...desired.map(write),
      reconcileMissed,
      takeTurns,
    ]);

    if (isJobType(this.resourceType)) await forgetJobs(scope, (key) => keys.has(key));

    const did = (operation: string): boolean => results.some((result) => result.operation === operation);
    const waiting = results.findIndex(({ waitingFor }) => waitingFor !== undefined);
    return {
      operation: did('updated') || surplus.length > 0 ? 'updated' : did('created') ? 'created' : 'unchanged',
      waitingFor: waiting < 0 ? undefined : `"${desired[waiting]?.key}": ${results[waiting]?.waitingFor}`,
      ...progress,
      get resource() {
        return results.flatMap(({ resource }) => resource ?? []);
      },
      get changedFields() {
        return [...new Set(results.flatMap(({ changedFields }) => changedFields ?? []))];
      },
    };
  }

  /** @internal */
  protected async desiredObjects(reconciler: ObjectReconciler<T, P>): Promise<DesiredObject[]> {
    const { primary, context } = reconciler.scope;
    const manifests = await this.#options.desired(withoutRecords(primary), context);
    // Taking anything else for an empty list would delete every object.
    if (!Array.isArray(manifests))
      throw new TerminalError(
        `desired() must return a list of ${this.resourceType.plural}, even if it is empty.`,
      );
    const desired = manifests.map((manifest) => reconciler.toDesired(manifest));
    const keys = new Set<string>();
    for (const { key } of desired) {
      if (keys.has(key))
        throw new TerminalError(`desired() returned "${key}" twice. Give each object its own metadata.name.`);
      keys.add(key);
    }
    return desired;
  }

  /** @internal */
  protected resourceOf(objects: T[]): T[] {
    return objects;
  }
}
