import { hash } from 'node:crypto';
import stableStringify from 'safe-stable-stringify';
import { keyOf, type KubernetesObject, type OwnerReference } from '../../resource/object.ts';

const stringify = stableStringify.configure({ circularValue: TypeError });

/** A short digest of a JSON value, whatever the order of its keys. Hashes in clusters depend on it staying as it is. */
export function digest(value: object): string {
  return hash('sha256', stringify(value), 'base64url').slice(0, 22);
}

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

/** An owner reference reaches only within a namespace, or from a cluster-scoped owner. */
export function canRefer(primary: KubernetesObject, namespace: string | undefined): boolean {
  return primary.metadata.namespace === undefined || primary.metadata.namespace === namespace;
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
