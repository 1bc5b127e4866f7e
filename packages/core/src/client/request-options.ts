import type { KubernetesObject, ResourceID } from '../resource/object.ts';

/** An object's name, its name and namespace, or the object itself. */
export type Target = string | ResourceID | KubernetesObject;

/** A JSON merge patch: any part of an object, with `null` to remove a field. Lists are replaced whole. */
export type MergePatch<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { [K in keyof T]?: MergePatch<T[K]> | null }
    : T;

/** Which objects to list or watch. */
export interface ListOptions {
  /** The client's namespace by default. */
  namespace?: string;
  allNamespaces?: boolean;
  labelSelector?: string;
  fieldSelector?: string;
}

/** Options of every write. */
export interface WriteOptions {
  /** Such as `'status'` or `'scale'`. */
  subresource?: string;
  fieldManager?: string;
  /** Has the server check the write and answer as if it had stored it. */
  dryRun?: boolean;
  /** Sends the write even if the controller's cache shows that it would change nothing. */
  always?: boolean;
}

/** What happens to the objects that a deleted object owns. */
export type Propagation = 'Background' | 'Foreground' | 'Orphan';

/** Options of `KubernetesClient.delete`. */
export interface DeleteOptions {
  /** `'Background'` by default. */
  propagation?: Propagation;
  /** Deletes only the object with this UID. Taken from the target, if that is an object. */
  uid?: string;
  /** Deletes the object only in this version, and rejects with a 409 if it has changed since. */
  resourceVersion?: string;
  gracePeriodSeconds?: number;
  dryRun?: boolean;
}
