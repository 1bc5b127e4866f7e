import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import type { EventSourceContext, ResourceEventSource } from '../../api/event-source.ts';
import type { ConditionDetails } from '../../api/workflow.ts';
import { keyOf, type KubernetesObject, type UntypedObject } from '../../resource/object.ts';
import { anyResource, type Permission } from '../../resource/permission.ts';
import { toError } from '../../util/errors.ts';
import { parseOptions } from '../../util/parse-options.ts';
import { isReady } from '../../workflow/readiness.ts';
import { withoutRecords } from '../kubernetes/primary-records.ts';
import { objectPermissions } from '../kubernetes/object-client.ts';
import { isRetained, retains } from '../kubernetes/retention.ts';
import { Installation } from './installation.ts';
import type { KindDependent, Removal } from './kind-dependent.ts';
import { groupKindOf } from './kind-order.ts';
import { groupManifests, hasKeepPolicy, type ManifestGroup } from './manifest-groups.ts';
import { ManifestsSource } from './manifests-source.ts';
import { manifestsOptionsSchema, type ManifestsDependentOptions } from './options.ts';
import { removeInReverse } from './removal.ts';
import { WatchedKinds } from './watched-kinds.ts';
import { wasDeletedWithOrphaning } from '../kubernetes/orphaning.ts';

/**
 * Any number of objects of any kinds for each primary, as from YAML files or `helm template`. Namespaces and CRDs are
 * applied first, and can be shared with other primaries. What `desired` no longer returns is pruned, and everything is
 * deleted in reverse order. In a workflow it is ready once all its objects are.
 *
 * @example
 * ```ts
 * import { ManifestsDependentResource, parseManifests } from '@steersman/core';
 * import type { ConfigMap } from '@steersman/core/kinds';
 *
 * const objects = new ManifestsDependentResource({
 *   name: 'objects',
 *   serviceAccount: 'installer',
 *   desired: (bundle: ConfigMap) =>
 *     Object.entries(bundle.data ?? {}).flatMap(([file, text]) => parseManifests(text, file)),
 * });
 * ```
 */
export class ManifestsDependentResource<P extends KubernetesObject> implements DependentResource<
  UntypedObject[],
  P
> {
  readonly name: string;
  /** Any of its objects may hold data. Below a dependent that is not wanted, only the others are deleted. */
  readonly holdsData = true;
  /** @internal */
  readonly installsKinds = true;
  /** @internal */
  readonly honoursOrphaning = true;
  /** @internal */
  readonly options: ManifestsDependentOptions<P>;

  constructor(options: ManifestsDependentOptions<P>) {
    parseOptions(manifestsOptionsSchema(), options, 'The manifests dependent');
    this.name = options.name;
    this.options = options;
  }

  get permissions(): Permission[] {
    const { kinds, serviceAccount, namespaces } = this.options;
    const ofKinds = (kinds ?? [anyResource()]).flatMap((kind) => objectPermissions(kind, this.options));
    if (kinds || serviceAccount) return ofKinds;
    // Whoever may create any pod can get any account's rights anyway. Without these, a chart's roles would be refused.
    const roles = anyResource('rbac.authorization.k8s.io');
    return [...ofKinds, { resource: roles, verbs: ['bind', 'escalate'], namespaces }];
  }

  createEventSource(context: EventSourceContext<P>): ResourceEventSource<UntypedObject, P> {
    return new ManifestsSource(this.options, context);
  }

  /** The garbage collector keeps no order, so no object has an owner reference. */
  needsFinalizer(): boolean {
    return this.options.deletionPolicy !== 'Retain';
  }

  /** @internal */
  retains(primary: P): boolean {
    return retains(this.options, primary);
  }

  /** Applies the objects. Once all of them are applied, it deletes those that are no longer desired. */
  async reconcile(
    primary: P,
    context: Context<P>,
    step?: WorkflowStep,
  ): Promise<ReconcileResult<UntypedObject[]>> {
    const { source, kinds } = await this.#watchEarlierKinds(primary, context);
    const render = (): Promise<ManifestGroup[]> => this.#render(primary, context);
    const installation = new Installation({ source, kinds, primary, context, step, render });
    const applied = await installation.apply();
    if (applied.waitingFor !== undefined) return applied;
    const pruned = await removeInReverse(
      kinds,
      primary,
      context,
      (kind) => kind.prune(primary, context, (key) => installation.isDesired(kind.resourceType, key)),
      (name) => installation.usesKind(name),
    );
    await kinds.record();
    const operation = pruned.operation === 'deleted' ? 'updated' : applied.operation;
    return Object.assign(applied, { operation, waitingFor: pruned.waitingFor });
  }

  /** @internal */
  readiness(objects: UntypedObject[] | undefined): ConditionDetails {
    let waiting: ConditionDetails | undefined;
    for (const object of objects ?? []) {
      const details = isReady(object);
      if (details.met) continue;
      const named = { ...details, message: `${object.kind} "${keyOf(object.metadata)}": ${details.message}` };
      if (details.failed) return named;
      waiting ??= named;
    }
    return waiting ?? { met: true };
  }

  /** Deletes all the objects that this dependent has written for the primary. */
  delete(primary: P, context: Context<P>): Promise<DeleteResult<UntypedObject[]>> {
    return this.#removeUnwanted(primary, context, (kind) => kind.delete(primary, context));
  }

  /** @internal */
  async deleteAllButData(primary: P, context: Context<P>): Promise<DeleteResult<UntypedObject[]>> {
    if (this.retains(primary)) return { operation: 'unchanged' };
    return this.#removeUnwanted(primary, context, (kind) => kind.prune(primary, context, () => false));
  }

  /** Deletes the objects, unless the primary's deletion orphans or retains them. */
  async cleanup(primary: P, context: Context<P>): Promise<DeleteResult<UntypedObject[]>> {
    if (isRetained(this.options, primary, context)) return { operation: 'unchanged', isOrphaned: true };
    const { kinds } = await this.#watchEarlierKinds(primary, context);
    // It may rely on things that are gone already, which must not block the cleanup.
    const groups = await this.#render(primary, context).catch((error: unknown) => {
      context.log.debug(
        { err: toError(error) },
        `Cleaning up "${this.name}" without desired(), which failed`,
      );
      return [];
    });
    const formerNames = await kinds.watchInherited(groups);
    const kept = (formerNames.length > 0 ? groups : [])
      .flatMap(({ manifests }) => manifests.filter(hasKeepPolicy))
      .map((one) => ({
        ...one,
        metadata: { ...one.metadata, namespace: one.metadata.namespace ?? primary.metadata.namespace },
      }));
    const removal = await removeInReverse(kinds, primary, context, (kind) => {
      const ofKind = groups.filter((group) => groupKindOf(group) === groupKindOf(kind.resourceType));
      return kind.cleanUp(
        primary,
        context,
        ofKind.flatMap(({ manifests }) => manifests),
        { formerNames, kept },
      );
    });
    // The next run must not watch a kind whose CRD is being deleted.
    if (removal.waitingFor !== undefined) await kinds.record();
    return { ...removal, waitingFor: removal.waitingFor ?? kinds.uncertainty };
  }

  /** @internal */
  async cleanupInactive(primary: P, context: Context<P>): Promise<DeleteResult<UntypedObject[]> | undefined> {
    return (await wasDeletedWithOrphaning(primary, context))
      ? undefined
      : this.deleteAllButData(primary, context);
  }

  async #removeUnwanted(
    primary: P,
    context: Context<P>,
    remove: (kind: KindDependent<P>) => Promise<Removal>,
  ): Promise<Removal> {
    if (isRetained(this.options, primary, context)) return { operation: 'unchanged', isOrphaned: true };
    const { kinds } = await this.#watchEarlierKinds(primary, context);
    const removal = await removeInReverse(kinds, primary, context, remove);
    await kinds.record();
    return { ...removal, waitingFor: removal.waitingFor ?? kinds.uncertainty };
  }

  async #watchEarlierKinds(
    primary: P,
    context: Context<P>,
  ): Promise<{ source: ManifestsSource<P>; kinds: WatchedKinds<P> }> {
    const source = (await context.eventSources.of(this)) as ManifestsSource<P>;
    const kinds = new WatchedKinds(source, primary, context);
    await kinds.watchEarlier();
    return { source, kinds };
  }

  async #render(primary: P, context: Context<P>): Promise<ManifestGroup[]> {
    return groupManifests(await this.options.desired(withoutRecords(primary), context));
  }
}
