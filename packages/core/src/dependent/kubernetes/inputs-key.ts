/**
 * A workload's check label is keyed with something that only the readers of its Secrets know. A Secret's UID would do,
 * but a restore from a backup changes it, and the pods would restart for content that has not changed. So the Secrets
 * that we write for a workload carry a random key in an annotation, which a backup keeps.
 */
import { randomUUID } from 'node:crypto';
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { isSecretType } from '../../resource/resource-type.ts';
import { INPUTS_KEY_ANNOTATION } from '../../resource/stored-names.ts';
import { isBeingDeleted, KubernetesDependentSource } from './dependent-source.ts';
import { objectClientOf } from './object-client.ts';
import { ownerValue } from './owner.ts';
import { isOutdated } from './refusals.ts';
import { contentVersionOf } from './rollout.ts';

type Source<P extends KubernetesObject> = Pick<
  KubernetesDependentSource<KubernetesObject, P>,
  'name' | 'dependentName' | 'resourceType'
>;

/** Gives the body of an apply the key that the object has, or a new one if the object is about to be created. */
export function setInputsKey<P extends KubernetesObject>(
  { source, context }: { readonly source: Source<P>; readonly context: Context<P> },
  body: KubernetesObject,
  existing: KubernetesObject | undefined,
): KubernetesObject {
  const key = existing
    ? existing.metadata.annotations?.[INPUTS_KEY_ANNOTATION]
    : holdsSecretInputs(source, context) && randomUUID();
  if (key) body.metadata.annotations = { ...body.metadata.annotations, [INPUTS_KEY_ANNOTATION]: key };
  return body;
}

/** Records the UID as the key of each Secret that has become an input since it was created. No check changes by that. */
export async function addMissingInputsKeys<P extends KubernetesObject>(
  context: Context<P>,
  source: KubernetesDependentSource<KubernetesObject, P>,
): Promise<void> {
  for (const entry of source.ownedBy(ownerValue(context.getPrimaryResource()))) {
    if (entry.extracted.hasInputsKey || isBeingDeleted(entry)) continue;
    const { uid, resourceVersion } = entry;
    const secret = entry.read();
    const annotations = { [INPUTS_KEY_ANNOTATION]: uid, ...contentVersionOf(secret) };
    try {
      const metadata = { resourceVersion, annotations };
      await objectClientOf(source.options, context).patch<KubernetesObject>(source.resourceType, secret, {
        metadata,
      });
    } catch (error) {
      // The change that got in between causes another run.
      if (!isOutdated(error) && !isObjectNotFound(error)) throw error;
    }
  }
}

/** Whether the source has Secrets that some dependent's `rollOnChange` names. */
export function holdsSecretInputs<P extends KubernetesObject>(
  source: Source<P>,
  context: Context<P>,
): boolean {
  return (
    isSecretType(source.resourceType) &&
    internalsOf(context).sources.some(
      (other) =>
        other instanceof KubernetesDependentSource &&
        other.options.rollOnChange?.some(({ name }) => name === source.dependentName),
    )
  );
}
