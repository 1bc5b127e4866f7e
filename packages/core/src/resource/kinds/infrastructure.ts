// The API groups for storage, devices, scheduling and extensions of the API.
import type * as models from '@kubernetes/client-node';
import type { BuiltIn } from '../wire.ts';
import { builtIn } from './built-in.ts';
import type { V1DeviceTaintRule, V1StorageVersionMigration } from './newer-models.ts';

/** CustomResourceDefinition in `apiextensions.k8s.io/v1`, cluster-scoped. */
export const CustomResourceDefinition = /* @__PURE__ */ builtIn<CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'Cluster',
);
export interface CustomResourceDefinition extends BuiltIn<
  models.V1CustomResourceDefinition,
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition'
> {}

/** APIService in `apiregistration.k8s.io/v1`, cluster-scoped. */
export const APIService = /* @__PURE__ */ builtIn<APIService>(
  'apiregistration.k8s.io/v1',
  'APIService',
  'Cluster',
);
export interface APIService extends BuiltIn<models.V1APIService, 'apiregistration.k8s.io/v1', 'APIService'> {}

/** RuntimeClass in `node.k8s.io/v1`, cluster-scoped. */
export const RuntimeClass = /* @__PURE__ */ builtIn<RuntimeClass>(
  'node.k8s.io/v1',
  'RuntimeClass',
  'Cluster',
);
export interface RuntimeClass extends BuiltIn<models.V1RuntimeClass, 'node.k8s.io/v1', 'RuntimeClass'> {}

/** DeviceClass in `resource.k8s.io/v1`, cluster-scoped. */
export const DeviceClass = /* @__PURE__ */ builtIn<DeviceClass>(
  'resource.k8s.io/v1',
  'DeviceClass',
  'Cluster',
);
export interface DeviceClass extends BuiltIn<models.V1DeviceClass, 'resource.k8s.io/v1', 'DeviceClass'> {}

/** DeviceTaintRule in `resource.k8s.io/v1`, cluster-scoped. It needs Kubernetes 1.37. */
export const DeviceTaintRule = /* @__PURE__ */ builtIn<DeviceTaintRule>(
  'resource.k8s.io/v1',
  'DeviceTaintRule',
  'Cluster',
);
export interface DeviceTaintRule extends BuiltIn<
  V1DeviceTaintRule,
  'resource.k8s.io/v1',
  'DeviceTaintRule'
> {}

/** ResourceClaim in `resource.k8s.io/v1`. */
export const ResourceClaim = /* @__PURE__ */ builtIn<ResourceClaim>('resource.k8s.io/v1', 'ResourceClaim');
export interface ResourceClaim extends BuiltIn<
  models.ResourceV1ResourceClaim,
  'resource.k8s.io/v1',
  'ResourceClaim'
> {}

/** ResourceClaimTemplate in `resource.k8s.io/v1`. */
export const ResourceClaimTemplate = /* @__PURE__ */ builtIn<ResourceClaimTemplate>(
  'resource.k8s.io/v1',
  'ResourceClaimTemplate',
);
export interface ResourceClaimTemplate extends BuiltIn<
  models.V1ResourceClaimTemplate,
  'resource.k8s.io/v1',
  'ResourceClaimTemplate'
> {}

/** ResourceSlice in `resource.k8s.io/v1`, cluster-scoped. */
export const ResourceSlice = /* @__PURE__ */ builtIn<ResourceSlice>(
  'resource.k8s.io/v1',
  'ResourceSlice',
  'Cluster',
);
export interface ResourceSlice extends BuiltIn<
  models.V1ResourceSlice,
  'resource.k8s.io/v1',
  'ResourceSlice'
> {}

/** PriorityClass in `scheduling.k8s.io/v1`, cluster-scoped. */
export const PriorityClass = /* @__PURE__ */ builtIn<PriorityClass>(
  'scheduling.k8s.io/v1',
  'PriorityClass',
  'Cluster',
);
export interface PriorityClass extends BuiltIn<
  models.V1PriorityClass,
  'scheduling.k8s.io/v1',
  'PriorityClass'
> {}

/** CSIDriver in `storage.k8s.io/v1`, cluster-scoped. */
export const CSIDriver = /* @__PURE__ */ builtIn<CSIDriver>('storage.k8s.io/v1', 'CSIDriver', 'Cluster');
export interface CSIDriver extends BuiltIn<models.V1CSIDriver, 'storage.k8s.io/v1', 'CSIDriver'> {}

/** CSINode in `storage.k8s.io/v1`, cluster-scoped. */
export const CSINode = /* @__PURE__ */ builtIn<CSINode>('storage.k8s.io/v1', 'CSINode', 'Cluster');
export interface CSINode extends BuiltIn<models.V1CSINode, 'storage.k8s.io/v1', 'CSINode'> {}

/** CSIStorageCapacity in `storage.k8s.io/v1`. */
export const CSIStorageCapacity = /* @__PURE__ */ builtIn<CSIStorageCapacity>(
  'storage.k8s.io/v1',
  'CSIStorageCapacity',
);
export interface CSIStorageCapacity extends BuiltIn<
  models.V1CSIStorageCapacity,
  'storage.k8s.io/v1',
  'CSIStorageCapacity'
> {}

/** StorageClass in `storage.k8s.io/v1`, cluster-scoped. */
export const StorageClass = /* @__PURE__ */ builtIn<StorageClass>(
  'storage.k8s.io/v1',
  'StorageClass',
  'Cluster',
);
export interface StorageClass extends BuiltIn<models.V1StorageClass, 'storage.k8s.io/v1', 'StorageClass'> {}

/** VolumeAttachment in `storage.k8s.io/v1`, cluster-scoped. */
export const VolumeAttachment = /* @__PURE__ */ builtIn<VolumeAttachment>(
  'storage.k8s.io/v1',
  'VolumeAttachment',
  'Cluster',
);
export interface VolumeAttachment extends BuiltIn<
  models.V1VolumeAttachment,
  'storage.k8s.io/v1',
  'VolumeAttachment'
> {}

/** VolumeAttributesClass in `storage.k8s.io/v1`, cluster-scoped. */
export const VolumeAttributesClass = /* @__PURE__ */ builtIn<VolumeAttributesClass>(
  'storage.k8s.io/v1',
  'VolumeAttributesClass',
  'Cluster',
);
export interface VolumeAttributesClass extends BuiltIn<
  models.V1VolumeAttributesClass,
  'storage.k8s.io/v1',
  'VolumeAttributesClass'
> {}

/** StorageVersionMigration in `storagemigration.k8s.io/v1`, cluster-scoped. It needs Kubernetes 1.37. */
export const StorageVersionMigration = /* @__PURE__ */ builtIn<StorageVersionMigration>(
  'storagemigration.k8s.io/v1',
  'StorageVersionMigration',
  'Cluster',
);
export interface StorageVersionMigration extends BuiltIn<
  V1StorageVersionMigration,
  'storagemigration.k8s.io/v1',
  'StorageVersionMigration'
> {}
