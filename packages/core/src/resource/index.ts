export { ConfigurationError, TerminalError } from './errors.ts';
export type { Logger, LogMethod } from './logger.ts';
export {
  isMarkedForDeletion,
  type KubernetesObject,
  type ManagedFieldsEntry,
  type Manifest,
  type ObjectMeta,
  type OwnerReference,
  type ResourceID,
  type UntypedObject,
} from './object.ts';
export type { ResourceOf, ResourceType, Scope } from './resource-type.ts';
