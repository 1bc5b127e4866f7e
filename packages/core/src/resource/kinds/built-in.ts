import type { KubernetesObject, NamespacedObjectMeta, Stored } from '../object.ts';
import { pluralOf, resourceType, splitApiVersion, type ResourceType, type Scope } from '../resource-type.ts';

/** Declares a kind that Kubernetes itself serves. Mark each call as pure, so that bundlers drop unused kinds. */
export function builtIn<T extends KubernetesObject>(
  apiVersion: T['apiVersion'],
  kind: T['kind'],
): ResourceType<T, T, Stored<T, NamespacedObjectMeta>>;
export function builtIn<T extends KubernetesObject>(
  apiVersion: T['apiVersion'],
  kind: T['kind'],
  scope: 'Cluster',
): ResourceType<T, T, Stored<T>>;
export function builtIn<T extends KubernetesObject>(
  apiVersion: T['apiVersion'],
  kind: T['kind'],
  scope: Scope = 'Namespaced',
): ResourceType<T, T> {
  return resourceType({
    ...splitApiVersion(apiVersion),
    kind,
    plural: pluralOf(kind),
    scope,
    origin: 'builtIn',
  });
}
