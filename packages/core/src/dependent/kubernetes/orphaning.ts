import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import { idOf, isMarkedForDeletion, type KubernetesObject } from '../../resource/object.ts';
import { ORPHAN_ANNOTATION } from '../../resource/stored-names.ts';
import { ManagedSource } from './managed-source.ts';
import { isOutdated } from './refusals.ts';
import { canRefer, ownerValue } from './stamping.ts';

/**
 * Whether the primary was deleted with `--cascade=orphan`. Kubernetes shows that only until the garbage collector has
 * done its part, so the answer is recorded on the primary, for a cleanup that another process has to finish.
 */
export async function wasDeletedWithOrphaning<P extends KubernetesObject>(
  primary: P,
  context: Context<P>,
): Promise<boolean> {
  if (!isMarkedForDeletion(primary)) return false;
  const { uid = '' } = primary.metadata;
  // Unlike the run's copy, the cache shows what an earlier call in this run has recorded.
  const { annotations } = (context.primaryCache.get(primary.metadata) ?? primary).metadata;
  if (annotations?.[ORPHAN_ANNOTATION] === uid) return true;
  const sources = internalsOf(context).sources.flatMap((source) =>
    source instanceof ManagedSource ? [source as ManagedSource<KubernetesObject, P>] : [],
  );
  if (!sources.some(({ orphaning }) => orphaning.has(uid)) && !haveLostTheirOwner(sources, primary))
    return false;
  try {
    await context.client.patch<KubernetesObject>(context.configuration.resource, primary, {
      metadata: { uid, annotations: { [ORPHAN_ANNOTATION]: uid } },
    });
  } catch (error) {
    if (!isObjectNotFound(error) && !isOutdated(error)) throw error;
  }
  return true;
}

/** The trace that an orphaning leaves while no operator is watching: our objects' references to the primary are gone. */
function haveLostTheirOwner<P extends KubernetesObject>(
  sources: readonly ManagedSource<KubernetesObject, P>[],
  primary: P,
): boolean {
  const entries = sources
    .filter(({ options }) => options.garbageCollected !== false)
    .flatMap((source) => source.ownedBy(ownerValue(primary)))
    .filter(({ key }) => canRefer(primary, idOf(key).namespace));
  // A foreground deletion also takes the reference off an object, but only off one that has another owner.
  return (
    entries.every(({ summary }) => !summary.ownerType) &&
    entries.some((entry) => !entry.read().metadata.ownerReferences?.length)
  );
}
