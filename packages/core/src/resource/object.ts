/** Points from an object to the one that owns it. */
export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

/** One field manager's share of an object. */
export interface ManagedFieldsEntry {
  manager?: string;
  operation?: string;
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: object;
}

/** The metadata of an object. Times are RFC 3339 text, as on the wire. */
export interface ObjectMeta {
  name: string;
  namespace?: string;
  generateName?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: OwnerReference[];
  /** Left out of everything that is read from a cache. */
  managedFields?: ManagedFieldsEntry[];
}

/** The metadata of an object that the API server has stored, and so has given a UID and a creation time. */
export interface StoredObjectMeta extends ObjectMeta {
  uid: string;
  creationTimestamp: string;
}

/** The metadata of a stored object of a namespaced kind. */
export interface NamespacedObjectMeta extends StoredObjectMeta {
  namespace: string;
}

/** What all objects have in common. Objects are plain JSON, exactly as the API server sends them. */
export interface KubernetesObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
}

/** A built-in kind as a primary: `Stored<Node>`, or `Stored<Pod, NamespacedObjectMeta>`. A custom kind's type is already so. */
export type Stored<T extends KubernetesObject, Metadata extends StoredObjectMeta = StoredObjectMeta> = T & {
  metadata: Metadata;
};

/** A whole object whose metadata may lack what the API server fills in, such as `uid`. */
export type WithAnyMetadata<T extends KubernetesObject> = {
  [K in keyof T]: K extends 'metadata' ? ObjectMeta : T[K];
};

/** An object of a kind that has no type: any field may be there. */
export interface UntypedObject extends KubernetesObject {
  [field: string]: unknown;
}

/** An object as one writes it. `apiVersion` and `kind` come from its resource type. */
export type Manifest<T extends KubernetesObject> = {
  [K in keyof T as K extends keyof KubernetesObject ? never : K]: T[K];
} & { apiVersion?: T['apiVersion']; kind?: T['kind']; metadata?: Partial<ObjectMeta> };

/** Names an object of a known kind. Cluster-scoped objects have no namespace. */
export interface ResourceID {
  readonly name: string;
  readonly namespace?: string | undefined;
}

/** `namespace/name`, or `name` alone. Neither part can hold a slash, so the key is unique within a kind. */
export function keyOf(id: ResourceID): string {
  return id.namespace ? `${id.namespace}/${id.name}` : id.name;
}

/** The inverse of {@link keyOf}. */
export function idOf(key: string): ResourceID {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** Whether deletion was asked for, and finalizers still hold the object. */
export function isMarkedForDeletion(object: KubernetesObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

/** Compares two resourceVersions of one resource type. They are decimals of any size, too large for a Number. */
export function isNewerVersion(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}

/** Like {@link isNewerVersion}, but false unless both are decimals. An extension API server's versions need not be, and then have no order. */
export function isLaterVersion(version: string, than: string): boolean {
  return isNewerVersion(version, than) && /^\d+$/.test(version) && /^\d+$/.test(than);
}

/** One part of a DNS name, of any length, as the source of a regular expression. */
export const DNS_LABEL = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';

/** Labels joined by dots, as the source of a regular expression. */
export const DNS_NAME = String.raw`${DNS_LABEL}(?:\.${DNS_LABEL})*`;

/** Matches a namespace's name. */
export const NAMESPACE_NAME = new RegExp(`^(?=.{1,63}$)${DNS_LABEL}$`);
