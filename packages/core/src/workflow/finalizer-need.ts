import type { DependentResource } from '../api/dependent.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { GraphNode } from './graph.ts';

/** Whether primaries need a finalizer for a dependent's sake. Unless it says otherwise, they do if it can be deleted. */
export function needsFinalizer<P extends KubernetesObject>(
  dependent: DependentResource<unknown, P>,
  primaryType: ResourceType,
): boolean {
  return dependent.needsFinalizer?.(primaryType) ?? ('delete' in dependent || 'cleanup' in dependent);
}

/**
 * Whether a primary needs the finalizer for this node only while the node is wanted. That holds on another project's kind,
 * most of whose objects are none of the controller's business, and must stay deletable while the operator is down.
 */
export function needsFinalizerWhileWanted<P extends KubernetesObject>(
  { dependent, hasPrecondition }: GraphNode<P>,
  primaryType: ResourceType,
): boolean {
  const isOptional = hasPrecondition && primaryType.origin !== 'own';
  return isOptional && 'delete' in dependent && needsFinalizer(dependent, primaryType);
}
