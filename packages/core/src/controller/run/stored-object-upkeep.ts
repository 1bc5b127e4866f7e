import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesDependentSource } from '../../dependent/kubernetes/dependent-source.ts';
import { isExternalSource, objectSourceOf } from '../../dependent/object-source.ts';
import { holdsData } from '../../dependent/kubernetes/holds-data.ts';
import { addMissingInputsKeys, holdsSecretInputs } from '../../dependent/kubernetes/inputs-key.ts';
import type { LeftoverPruner } from '../../dependent/kubernetes/leftover-pruner.ts';
import { hasOutdatedOwner, updateOwners } from '../../dependent/kubernetes/owner-updates.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { detachUnwatched, reportSkippedCleanups } from './inactive-dependents.ts';
import type { ClusterContext } from './run-context.ts';
import { detach, mayRetain } from '../../dependent/kubernetes/retention.ts';
import { ensureOrphanMarker, wasDeletedWithOrphaning } from '../../dependent/kubernetes/orphaning.ts';
import type { DependentResource } from '../../api/dependent.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { needsOrphanMarker } from '../../workflow/workflow.ts';

/**
 * Looks after the primary's objects that no dependent has dealt with in this run. It comes after the reconciler, which
 * may run dependents of its own.
 */
export async function tendStoredObjects<P extends KubernetesObject>(
  context: ClusterContext<P>,
  pruner: LeftoverPruner<P>,
): Promise<void> {
  if (context.isLeaving) await reportSkippedCleanups(context);
  const sources: KubernetesDependentSource<KubernetesObject, P>[] = [];
  for (const declared of internalsOf(context).sources) {
    if (isExternalSource(declared))
      await declared.store?.releaseFinalizer(context.getPrimaryResource(), context, context.isLeaving);
    const source = objectSourceOf<P>(declared);
    if (!source) continue;
    sources.push(source);
    if (context.isLeaving) continue;
    // The state of an earlier primary is taken back by its store, which has to give it another name.
    if (hasOutdatedOwner(source, context.getPrimaryResource()))
      await updateOwners(context, source, source === declared);
    if (holdsSecretInputs(source, context)) await addMissingInputsKeys(context, source);
  }
  await detachRetained(context);
  await pruner.prune(context, sources);
}

/**
 * An earlier release, or another operator, may have left an owner reference on an object that is to be retained. It has
 * to go whether or not the run succeeds, and in a pause or a cleanup too, or the garbage collector would delete the
 * object. The same holds for the annotation that would let a later release prune an object that now holds data.
 */
async function detachRetained<P extends KubernetesObject>(context: ClusterContext<P>): Promise<void> {
  for (const declared of internalsOf(context).sources) {
    const source = objectSourceOf<P>(declared);
    if (!source) continue;
    const reference = mayRetain(source.options);
    if (reference && !source.isRunning) await detachUnwatched(context, source);
    const pruneMark = holdsData(source.resourceType, source.options);
    for (const entry of reference || pruneMark ? source.objectsOf(context.getPrimaryResource()) : [])
      if (reference || entry.extracted.isPrunable)
        await detach(context, source.resourceType, entry.read(), { reference, pruneMark }, source.options);
  }
}

/**
 * Makes the step that comes first in a run, because a primary whose runs fail is the very one that somebody may delete.
 * In a cleanup it records an orphaning, since Kubernetes may no longer show that when a dependent's turn comes.
 */
export function storedObjectProtection<P extends KubernetesObject>(
  declared: readonly Partial<DependentResource<unknown, P>>[],
  primaryType: ResourceType,
): (context: ClusterContext<P>) => Promise<void> {
  const honoursOrphaning = declared.some((dependent) => dependent.honoursOrphaning);
  const needsMarker = declared.some((dependent) => needsOrphanMarker(dependent, primaryType));
  const retaining = declared.filter(({ detachRenamed }) => detachRenamed);
  return async (context) => {
    if (context.isLeaving && honoursOrphaning)
      await wasDeletedWithOrphaning(context.getPrimaryResource(), context, needsMarker);
    await detachRetained(context);
    for (const dependent of retaining) await dependent.detachRenamed?.(context.getPrimaryResource(), context);
    if (needsMarker && !context.isLeaving) await ensureOrphanMarker(context);
  };
}
