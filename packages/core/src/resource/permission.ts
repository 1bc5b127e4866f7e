import { resourceType, type ResourceType } from './resource-type.ts';

/** Something that the operator has to be allowed to do. Generated RBAC is made of these. */
export interface Permission {
  /** A kind, or {@link anyResource} for a wildcard. */
  readonly resource: ResourceType;
  /** Such as `'status'`, `'scale'` or `'exec'`. */
  readonly subresource?: string | undefined;
  readonly verbs: readonly string[];
  /** Only the objects of these names. */
  readonly names?: readonly string[] | undefined;
  /** `'current'` is the operator's own. By default the controller's namespaces; for an extension, `'current'`. */
  readonly namespaces?: 'all' | 'current' | readonly string[] | undefined;
}

/**
 * Stands for every kind in a {@link Permission}, or for every kind of one API group. The core group is `''`.
 * Cluster-scoped kinds are included only if the permission holds in all namespaces.
 *
 * @example
 * ```ts
 * import { anyResource, type Permission } from '@steersman/core';
 *
 * export const permissions: Permission[] = [
 *   { resource: anyResource(), verbs: ['list', 'watch'], namespaces: 'all' },
 *   { resource: anyResource('apps'), subresource: 'scale', verbs: ['patch'] },
 * ];
 * ```
 */
export function anyResource(group = '*'): ResourceType {
  return resourceType({
    group,
    version: '*',
    kind: '*',
    plural: '*',
    scope: 'Namespaced',
    origin: 'foreign',
  });
}

/** Whether a permission's resource, which may be a wildcard, stands for the kind in any of its versions. */
export function coversKind({ group, plural }: ResourceType, type: ResourceType): boolean {
  return ['*', type.group].includes(group) && ['*', type.plural].includes(plural);
}
