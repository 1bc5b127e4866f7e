import { keyOf, type KubernetesObject } from '../../resource/object.ts';
import { splitApiVersion } from '../../resource/resource-type.ts';
import { DEPENDENT_ANNOTATION, MANAGED_BY_LABEL, OWNER_ANNOTATION } from '../../resource/stored-names.ts';
import { ownerKeyOf, ownerValue } from './stamping.ts';

/** An object that a dependent wants is somebody else's. Nothing was written. */
export class OwnershipError extends Error {
  override readonly name = 'OwnershipError';
}

/** Whose an existing object is, from a primary's point of view. */
export type Claim =
  | { readonly holder: 'us' }
  /** An earlier primary of the same name. The garbage collector is about to remove it. */
  | { readonly holder: 'predecessor' }
  | { readonly holder: 'nobody' }
  | { readonly holder: 'other'; readonly description: string };

/** Decides by UID, never by name alone. `managedBy` is our value of the managed-by label. */
export function claimOn(object: KubernetesObject, primary: KubernetesObject, managedBy: string): Claim {
  const { labels, annotations, ownerReferences } = object.metadata;
  const controller = ownerReferences?.find((reference) => reference.controller);
  const manager = labels?.[MANAGED_BY_LABEL] ?? managedBy;
  if (controller && controller.uid !== primary.metadata.uid) {
    const isPredecessor =
      controller.kind === primary.kind &&
      splitApiVersion(controller.apiVersion).group === splitApiVersion(primary.apiVersion).group &&
      controller.name === primary.metadata.name &&
      manager === managedBy;
    return isPredecessor
      ? { holder: 'predecessor' }
      : { holder: 'other', description: `${controller.kind} "${controller.name}"` };
  }
  if (manager !== managedBy) return { holder: 'other', description: `the controller "${manager}"` };
  if (controller) return { holder: 'us' };

  // A copy of one of our objects carries its stamp, but the stamp names the original.
  const isStamped = annotations?.[DEPENDENT_ANNOTATION]?.endsWith(`@${keyOf(object.metadata)}`);
  const owner = isStamped ? annotations?.[OWNER_ANNOTATION] : undefined;
  if (owner === ownerValue(primary)) return { holder: 'us' };
  if (owner === undefined || ownerKeyOf(owner) === keyOf(primary.metadata)) return { holder: 'nobody' };
  return { holder: 'other', description: `${primary.kind} "${ownerKeyOf(owner)}"` };
}

/** The report that an object's name is taken. */
export function conflictOver(object: KubernetesObject, claim: Claim): OwnershipError {
  const subject = `${object.kind} "${keyOf(object.metadata)}"`;
  if (claim.holder === 'other') {
    return new OwnershipError(
      `${subject} belongs to ${claim.description}, so it is left alone. Choose another name.`,
    );
  }
  return new OwnershipError(
    `${subject} already exists and was not made for this primary, so it is left alone. ` +
      `Delete it, choose another name, or let the dependent take it over with "adopt: true".`,
  );
}
