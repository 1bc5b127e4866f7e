/**
 * Keeps the owner on record up to date, on objects that no apply reaches: those that are created only once, kept though
 * no longer desired, or behind a dependent that is not ready, and state objects.
 */
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import { isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { OWNER_ANNOTATION } from '../../resource/stored-names.ts';
import { isBeingDeleted, type KubernetesDependentSource } from './dependent-source.ts';
import { objectClientOf, type AccountOptions } from './object-client.ts';
import { isOutdated } from './refusals.ts';
import { isCollected, ownerValue, referenceTo } from './owner.ts';
import { contentVersionOf } from './rollout.ts';

/**
 * Whether the server still has the run's primary, and is not deleting it. A name has one primary at a time, so this
 * also proves that any other UID under that name is of a primary that has gone.
 */
export async function isPrimaryAlive<P extends KubernetesObject>(context: Context<P>): Promise<boolean> {
  const primary = context.getPrimaryResource();
  const live = await internalsOf(context).client.get(context.configuration.resource, primary);
  return live !== undefined && live.metadata.uid === primary.metadata.uid && !isMarkedForDeletion(live);
}

/**
 * Takes back a source's orphans, and moves its owner references to the version of the primary that is in use. The
 * garbage collector cannot follow a reference to a version that is no longer served.
 */
export async function updateOwners<P extends KubernetesObject>(
  context: Context<P>,
  source: KubernetesDependentSource<KubernetesObject, P>,
  takesOrphans: boolean,
): Promise<void> {
  const primary = context.getPrimaryResource();
  for (const entry of takesOrphans ? source.objectsOf(primary) : source.ownedBy(ownerValue(primary))) {
    const { owner, ownerType } = entry.extracted;
    const isOrphan = owner !== ownerValue(primary);
    const isBehind = ownerType !== undefined && ownerType.apiVersion !== primary.apiVersion;
    if (!(isOrphan || isBehind) || isBeingDeleted(entry)) continue;
    if (isOrphan && !(await isPrimaryAlive(context))) return;
    const addsReference = isOrphan && isCollected(source.options, primary, entry.key);
    await updateOwner(context, source.resourceType, entry.read(), addsReference, source.options);
  }
}

/** Makes the object's owner annotation, and any reference that it has to the primary, name the run's primary. */
export async function updateOwner<P extends KubernetesObject>(
  context: Context<P>,
  type: ResourceType,
  object: KubernetesObject,
  addsReference: boolean,
  options: AccountOptions<P>,
): Promise<void> {
  const primary = context.getPrimaryResource();
  const { uid, resourceVersion, annotations, ownerReferences = [] } = object.metadata;
  const reference = ownerReferences.find((one) => one.uid === primary.metadata.uid);
  const isCurrent = reference ? reference.apiVersion === primary.apiVersion : !addsReference;
  if (isCurrent && annotations?.[OWNER_ANNOTATION] === ownerValue(primary)) return;
  const metadata = {
    uid,
    resourceVersion,
    annotations: { [OWNER_ANNOTATION]: ownerValue(primary), ...contentVersionOf(object) },
    ownerReferences: isCurrent
      ? undefined
      : [...ownerReferences.filter((one) => one !== reference), referenceTo(primary)],
  };
  try {
    await objectClientOf(options, context).patch<KubernetesObject>(type, object, { metadata });
  } catch (error) {
    if (isOutdated(error))
      throw new Error(`${type.kind} "${keyOf(object.metadata)}" changed while its owner was being updated.`, {
        cause: error,
      });
    if (!isObjectNotFound(error)) throw error;
  }
}

/** Whether {@link updateOwners} may find anything to do. Nearly every run can stop at this one look-up. */
export function hasOutdatedOwner<P extends KubernetesObject>(
  source: KubernetesDependentSource<KubernetesObject, P>,
  primary: P,
): boolean {
  const { apiVersion, metadata } = primary;
  return source
    .markedFor(keyOf(metadata))
    .some(
      ({ extracted: { owner, ownerType } }) =>
        !owner?.endsWith(`@${metadata.uid}`) ||
        (ownerType !== undefined && ownerType.apiVersion !== apiVersion),
    );
}
