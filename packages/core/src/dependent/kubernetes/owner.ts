import { hash } from 'node:crypto';
import { storedNameOf } from '../../api/configuration.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import {
  idOf,
  keyOf,
  type KubernetesObject,
  type ObjectMeta,
  type OwnerReference,
} from '../../resource/object.ts';
import { qualifiedName, splitApiVersion, type ResourceType } from '../../resource/resource-type.ts';
import { DEPENDENT_ANNOTATION, MANAGED_BY_LABEL, OWNER_ANNOTATION } from '../../resource/stored-names.ts';

/** The value of the managed-by label: the field manager, or as much of it as a label can hold and a digest. */
export function managedByValue(fieldManager: string): string {
  if (/^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i.test(fieldManager)) return fieldManager;
  const readable = fieldManager.replace(/[^\w.-]/g, '-').replace(/^[^a-z\d]*/i, '');
  return `${readable.slice(0, 50) || 'x'}-${hash('sha256', fieldManager, 'hex').slice(0, 12)}`;
}

/** The value of the owner annotation. */
export function ownerValue({ metadata }: KubernetesObject): string {
  return `${keyOf(metadata)}@${metadata.uid}`;
}

/** The primary's key in an owner annotation. */
export function ownerKeyOf(owner: string): string {
  return owner.slice(0, owner.lastIndexOf('@'));
}

/** What our annotations say of an object. */
export interface OwnerMarks {
  /** The value of the owner annotation. */
  readonly owner: string;
  readonly dependent: string;
}

/** Absent if an annotation is missing or was copied from another object, or if the label is another controller's. */
export function marksOf(metadata: Readonly<ObjectMeta>, managedBy: string): OwnerMarks | undefined {
  const { labels, annotations } = metadata;
  const owner = annotations?.[OWNER_ANNOTATION];
  const value = annotations?.[DEPENDENT_ANNOTATION] ?? '';
  const separator = value.indexOf('@');
  const isOriginal = value.slice(separator + 1) === keyOf(metadata);
  if (owner === undefined || !isOriginal || (labels?.[MANAGED_BY_LABEL] ?? managedBy) !== managedBy)
    return undefined;
  return { owner, dependent: value.slice(0, separator) };
}

/** The names under which a controller marks its objects. */
export type ControllerNames = Pick<ResolvedConfiguration, 'name' | 'resource' | 'fieldManager'>;

/** The value of the annotation that lets this controller prune an object once its dependent is gone. */
export function pruneMarkFor(controller: ControllerNames, { kind }: ResourceType): string {
  return `${kind}@${storedNameOf(controller)}`;
}

/** Whether an object in the namespace can have an owner reference to the primary. None may cross namespaces. */
export function canRefer(primary: KubernetesObject, namespace: string | undefined): boolean {
  return primary.metadata.namespace === undefined || primary.metadata.namespace === namespace;
}

/** Whether the garbage collector will delete the object with this key. Otherwise our cleanup has to. */
export function isCollected(
  { garbageCollected = true }: { readonly garbageCollected?: boolean | undefined },
  primary: KubernetesObject,
  key: string,
): boolean {
  return garbageCollected && canRefer(primary, idOf(key).namespace);
}

/** The owner reference to a primary. */
export function referenceTo({ apiVersion, kind, metadata }: KubernetesObject): OwnerReference {
  return {
    apiVersion,
    kind,
    name: metadata.name,
    uid: metadata.uid as string,
    controller: true,
    blockOwnerDeletion: true,
  };
}

/** An object that a dependent desires belongs to somebody else. Nothing was written. */
export class OwnershipError extends Error {
  override readonly name = 'OwnershipError';
}

/** Who owns an existing object, from a primary's point of view. */
export type Owner =
  | { readonly is: 'us' }
  /** An earlier primary of the same name. The garbage collector is about to remove it. */
  | { readonly is: 'predecessor' }
  /** An earlier primary of the same name, to which it no longer refers, as after a restore. It is taken back. */
  | { readonly is: 'orphan' }
  | { readonly is: 'nobody' }
  | { readonly is: 'other'; readonly description: string };

/** Finds an object's owner, as one dependent of a primary sees it. */
export function ownerOf(
  object: KubernetesObject,
  primary: KubernetesObject,
  { name, resource, fieldManager }: ControllerNames,
  dependent: string | undefined,
): Owner {
  const { labels, ownerReferences } = object.metadata;
  const managedBy = managedByValue(fieldManager);
  const controller = ownerReferences?.find((reference) => reference.controller);
  const manager = labels?.[MANAGED_BY_LABEL] ?? managedBy;
  if (controller && controller.uid !== primary.metadata.uid) {
    const isPredecessor =
      controller.kind === primary.kind &&
      splitApiVersion(controller.apiVersion).group === splitApiVersion(primary.apiVersion).group &&
      controller.name === primary.metadata.name &&
      manager === managedBy;
    return isPredecessor
      ? { is: 'predecessor' }
      : { is: 'other', description: `${controller.kind} "${controller.name}"` };
  }
  if (manager !== managedBy) return { is: 'other', description: `the controller "${manager}"` };
  if (controller) return { is: 'us' };

  const marks = marksOf(object.metadata, managedBy);
  if (marks?.owner === ownerValue(primary)) return { is: 'us' };
  if (marks && ownerKeyOf(marks.owner) !== keyOf(primary.metadata))
    return { is: 'other', description: `${primary.kind} "${ownerKeyOf(marks.owner)}"` };
  // The marks name no kind. Controllers of two kinds may be given one field manager, but then no dependent's name.
  const isOfThisKind =
    marks?.dependent === dependent || fieldManager === qualifiedName(resource) || fieldManager === name;
  if (marks && isOfThisKind) return { is: 'orphan' };
  // Many operators, such as all that are built on JOSDK, leave the controller flag off their owner references.
  return ownerReferences?.some(({ uid }) => uid === primary.metadata.uid) ? { is: 'us' } : { is: 'nobody' };
}

/** The error for a desired name that is taken by an object which is not ours. */
export function ownershipError(object: KubernetesObject, owner: Owner): OwnershipError {
  const subject = `${object.kind} "${keyOf(object.metadata)}"`;
  if (owner.is === 'other') {
    return new OwnershipError(
      `${subject} belongs to ${owner.description}, so it is left alone. Choose another name.`,
    );
  }
  return new OwnershipError(
    `${subject} already exists and was not made for this primary, so it is left alone. ` +
      `Choose another name, or let the dependent take it over with "adopt: true".`,
  );
}
