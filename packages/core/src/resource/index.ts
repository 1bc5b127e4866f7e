export { ConfigurationError, TerminalError } from '../util/errors.ts';
export type { Logger, LogMethod } from '../util/logger.ts';
export {
  isMarkedForDeletion,
  type KubernetesObject,
  type ManagedFieldsEntry,
  type Manifest,
  type NamespacedObjectMeta,
  type ObjectMeta,
  type OwnerReference,
  type ResourceID,
  type Stored,
  type StoredObjectMeta,
  type UntypedObject,
} from './object.ts';
export type { ResourceOf, ResourceType, Scope } from './resource-type.ts';
export {
  conditionsSchema,
  getCondition,
  isConditionTrue,
  removeCondition,
  setCondition,
  type Condition,
  type ConditionUpdate,
} from './conditions.ts';
export { toCustomResourceDefinition } from '../crd/crd.ts';
export { defineResource, untypedResource } from './define-resource.ts';
export * as kube from '../crd/kube.ts';
export { matchesLabelSelector } from './label-selector.ts';
export type { PrinterColumn, ResourceOptions, ValidationRule } from './resource-options.ts';
export type { Permission } from './permission.ts';
