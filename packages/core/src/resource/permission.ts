import type { ResourceType } from './resource-type.ts';

/** Something that the operator has to be allowed to do. Generated RBAC is made of these. */
export interface Permission {
  readonly resource: ResourceType;
  /** Such as `'status'`, `'scale'` or `'exec'`. */
  readonly subresource?: string | undefined;
  readonly verbs: readonly string[];
  /** Only the objects of these names. */
  readonly names?: readonly string[] | undefined;
  /** `'current'` is the operator's own. By default the controller's namespaces; for an extension, `'current'`. */
  readonly namespaces?: 'all' | 'current' | readonly string[] | undefined;
}
