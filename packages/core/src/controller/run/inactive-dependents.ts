/**
 * Looks after what a dependent made before its `activationCondition` became false. Such a dependent may have no watch,
 * and its kind may not even be served, so its objects are found with a list.
 */
import type { DependentResource } from '../../api/dependent.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError } from '../../client/errors.ts';
import { listAll } from '../../client/reads.ts';
import type { KubernetesDependentSource } from '../../dependent/kubernetes/dependent-source.ts';
import { objectClientOf } from '../../dependent/kubernetes/object-client.ts';
import { isCollected, marksOf, ownerValue } from '../../dependent/kubernetes/owner.ts';
import { detach } from '../../dependent/kubernetes/retention.ts';
import { isExternalSource, objectSourceOf } from '../../dependent/object-source.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../../resource/object.ts';
import { MANAGED_BY_LABEL } from '../../resource/stored-names.ts';
import { resolveNamespaces } from '../../source/cache-source.ts';
import { toError } from '../../util/errors.ts';
import { listSome } from '../../util/text.ts';
import { needsFinalizer } from '../../workflow/finalizer-need.ts';
import type { ClusterContext } from './run-context.ts';
import { wasDeletedWithOrphaning } from '../../dependent/kubernetes/orphaning.ts';

type Source<P extends KubernetesObject> = KubernetesDependentSource<KubernetesObject, P>;

const MAX_NAMED_OBJECTS = 3;

/**
 * Takes the primary's owner reference off the retained objects of a source that is not running. Only an earlier release
 * can have added one, so each namespace is listed once.
 */
export async function detachUnwatched<P extends KubernetesObject>(
  context: ClusterContext<P>,
  source: Source<P>,
): Promise<void> {
  const primary = context.getPrimaryResource();
  const { namespace } = primary.metadata;
  let listing = source.unwatched.get(namespace);
  if (!listing) {
    listing = listByOwner(context, source, namespace);
    source.unwatched.set(namespace, listing);
  }
  const byOwner = await listing;
  if (!byOwner) return void source.unwatched.delete(namespace);
  const { resourceType: type, options } = source;
  for (const metadata of byOwner.get(ownerValue(primary)) ?? []) {
    if (!metadata.ownerReferences?.some(({ uid }) => uid === primary.metadata.uid)) continue;
    const object = await objectClientOf(options, context).get(type, metadata);
    if (object) await detach(context, type, object, { reference: true, pruneMark: true }, options);
  }
  byOwner.delete(ownerValue(primary));
}

/**
 * Reports what a complete cleanup leaves of inactive dependents: what holds data, and whatever only the user's code could
 * find. A false condition may be the operator's way of keeping that, or mean that its service cannot be called.
 */
export async function reportSkippedCleanups<P extends KubernetesObject>(
  context: ClusterContext<P>,
): Promise<void> {
  const primary = context.getPrimaryResource();
  for (const [key, { name, conditions }] of context.workflow.results) {
    const dependent = key as DependentResource<unknown, P>;
    if (conditions.activationCondition?.met !== false || dependent.retains?.(primary)) continue;
    // In a member of a fleet, a source's name has a prefix.
    const declared = internalsOf(context).sources.find(
      (source) => source.name === name || (context.member && source.name?.endsWith(`:${name}`)),
    );
    const source = objectSourceOf<P>(declared);
    const isExternal = isExternalSource(declared);
    const needsCleanup = needsFinalizer(dependent, context.configuration.resource);
    // An object in another namespace than its primary's has no owner reference either.
    if (!needsCleanup && (isExternal || !source)) continue;
    if ((source && !dependent.holdsData) || (await wasDeletedWithOrphaning(primary, context, false)))
      continue;

    const left = (source && (await objectsOf(context, source)))?.filter(
      (objectKey) => isExternal || !isCollected(source?.options ?? {}, primary, objectKey),
    );
    if (left?.length === 0) continue;
    const what =
      source && left
        ? `${isExternal ? 'the resources recorded in ' : ''}${listSome(left, MAX_NAMED_OBJECTS, (one) => source.describe(one))}`
        : 'any data that it made earlier';
    const where = context.member ? ` in the member "${context.member.name}"` : '';
    const message =
      `The activationCondition of "${name}" is false, so the cleanup leaves behind ${what}${where}. Delete what is not ` +
      `needed by hand.`;
    context.log[left ? 'warn' : 'info'](message);
    context.recordEvent({ type: left ? 'Warning' : 'Normal', reason: 'CleanupSkipped', message });
  }
}

/** The keys of the primary's objects, or `undefined` if that cannot be told. */
async function objectsOf<P extends KubernetesObject>(
  context: ClusterContext<P>,
  source: Source<P>,
): Promise<string[] | undefined> {
  const primary = context.getPrimaryResource();
  if (source.isRunning) return source.ownedBy(ownerValue(primary)).map(({ key }) => key);
  // Selected namespaces may each have a RoleBinding, so a list across the cluster could be refused.
  const isConfined = context.configuration.namespaceSelector && !source.options.namespaces;
  const byOwner = await listByOwner(context, source, isConfined ? primary.metadata.namespace : undefined);
  return byOwner && (byOwner.get(ownerValue(primary)) ?? []).map((metadata) => keyOf(metadata));
}

/**
 * The metadata of a source's objects, by their owner annotation. Without a namespace, it looks wherever the source would
 * watch. The result is absent if the list has failed, which must not fail a run that has no use for the kind.
 */
async function listByOwner<P extends KubernetesObject>(
  context: ClusterContext<P>,
  { resourceType: type, managedBy, name, options }: Source<P>,
  only: string | undefined,
): Promise<Map<string, ObjectMeta[]> | undefined> {
  const { pool, log, signal } = context;
  const watched = only
    ? [only]
    : resolveNamespaces(options.namespaces ?? internalsOf(context).namespacesToSearch, pool);
  const labelSelector = `${MANAGED_BY_LABEL}=${managedBy}`;
  const byOwner = new Map<string, ObjectMeta[]>();
  for (const namespace of watched === 'all' || type.scope === 'Cluster' ? [undefined] : watched) {
    const collection = { type, namespace, labelSelector, metadataOnly: true, isProbe: true };
    try {
      const { items } = await listAll(pool.connection, collection, ({ metadata }) => metadata, signal);
      for (const metadata of items) {
        const marks = marksOf(metadata, managedBy);
        if (!marks || marks.dependent !== name) continue;
        const owned = byOwner.get(marks.owner) ?? [];
        owned.push(metadata);
        byOwner.set(marks.owner, owned);
      }
    } catch (error) {
      if (isApiError(error, 404)) continue;
      log.warn({ err: toError(error) }, `Cannot list the objects of the inactive dependent "${name}"`);
      // A missing right would be refused again in every run.
      if (!isApiError(error, 403)) return undefined;
    }
  }
  return byOwner;
}
