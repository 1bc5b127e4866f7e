import type * as models from '@kubernetes/client-node';
import type { KubernetesObject, NamespacedObjectMeta, Stored } from './object.ts';
import { pluralOf, resourceType, splitApiVersion, type ResourceType, type Scope } from './resource-type.ts';
import type { BuiltIn } from './wire.ts';

export type * from './kind-parts.ts';

// Each kind is an interface, not an alias, so that hovers and errors show its name.
// The annotation lets bundlers drop the kinds that an operator does not import.
function builtIn<T extends KubernetesObject>(
  apiVersion: T['apiVersion'],
  kind: T['kind'],
): ResourceType<T, T, Stored<T, NamespacedObjectMeta>>;
function builtIn<T extends KubernetesObject>(
  apiVersion: T['apiVersion'],
  kind: T['kind'],
  scope: 'Cluster',
): ResourceType<T, T, Stored<T>>;
/* @__NO_SIDE_EFFECTS__ */
function builtIn<T extends KubernetesObject>(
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

/** Binding in `v1`. */
export const Binding = builtIn<Binding>('v1', 'Binding');
export interface Binding extends BuiltIn<models.V1Binding, 'v1', 'Binding'> {}

/** ComponentStatus in `v1`, cluster-scoped. */
export const ComponentStatus = builtIn<ComponentStatus>('v1', 'ComponentStatus', 'Cluster');
export interface ComponentStatus extends BuiltIn<models.V1ComponentStatus, 'v1', 'ComponentStatus'> {}

/** ConfigMap in `v1`. */
export const ConfigMap = builtIn<ConfigMap>('v1', 'ConfigMap');
export interface ConfigMap extends BuiltIn<models.V1ConfigMap, 'v1', 'ConfigMap'> {}

/** Endpoints in `v1`. */
export const Endpoints = builtIn<Endpoints>('v1', 'Endpoints');
export interface Endpoints extends BuiltIn<models.V1Endpoints, 'v1', 'Endpoints'> {}

/** Event in `v1`. */
export const Event = builtIn<Event>('v1', 'Event');
export interface Event extends BuiltIn<models.CoreV1Event, 'v1', 'Event'> {}

/** LimitRange in `v1`. */
export const LimitRange = builtIn<LimitRange>('v1', 'LimitRange');
export interface LimitRange extends BuiltIn<models.V1LimitRange, 'v1', 'LimitRange'> {}

/** Namespace in `v1`, cluster-scoped. */
export const Namespace = builtIn<Namespace>('v1', 'Namespace', 'Cluster');
export interface Namespace extends BuiltIn<models.V1Namespace, 'v1', 'Namespace'> {}

/** Node in `v1`, cluster-scoped. */
export const Node = builtIn<Node>('v1', 'Node', 'Cluster');
export interface Node extends BuiltIn<models.V1Node, 'v1', 'Node'> {}

/** PersistentVolume in `v1`, cluster-scoped. */
export const PersistentVolume = builtIn<PersistentVolume>('v1', 'PersistentVolume', 'Cluster');
export interface PersistentVolume extends BuiltIn<models.V1PersistentVolume, 'v1', 'PersistentVolume'> {}

/** PersistentVolumeClaim in `v1`. */
export const PersistentVolumeClaim = builtIn<PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');
export interface PersistentVolumeClaim extends BuiltIn<
  models.V1PersistentVolumeClaim,
  'v1',
  'PersistentVolumeClaim'
> {}

/** Pod in `v1`. */
export const Pod = builtIn<Pod>('v1', 'Pod');
export interface Pod extends BuiltIn<models.V1Pod, 'v1', 'Pod'> {}

/** PodTemplate in `v1`. */
export const PodTemplate = builtIn<PodTemplate>('v1', 'PodTemplate');
export interface PodTemplate extends BuiltIn<models.V1PodTemplate, 'v1', 'PodTemplate'> {}

/** ReplicationController in `v1`. */
export const ReplicationController = builtIn<ReplicationController>('v1', 'ReplicationController');
export interface ReplicationController extends BuiltIn<
  models.V1ReplicationController,
  'v1',
  'ReplicationController'
> {}

/** ResourceQuota in `v1`. */
export const ResourceQuota = builtIn<ResourceQuota>('v1', 'ResourceQuota');
export interface ResourceQuota extends BuiltIn<models.V1ResourceQuota, 'v1', 'ResourceQuota'> {}

/** Secret in `v1`. */
export const Secret = builtIn<Secret>('v1', 'Secret');
export interface Secret extends BuiltIn<models.V1Secret, 'v1', 'Secret'> {}

/** Service in `v1`. */
export const Service = builtIn<Service>('v1', 'Service');
export interface Service extends BuiltIn<models.V1Service, 'v1', 'Service'> {}

/** ServiceAccount in `v1`. */
export const ServiceAccount = builtIn<ServiceAccount>('v1', 'ServiceAccount');
export interface ServiceAccount extends BuiltIn<models.V1ServiceAccount, 'v1', 'ServiceAccount'> {}

/** MutatingWebhookConfiguration in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const MutatingWebhookConfiguration = builtIn<MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'Cluster',
);
export interface MutatingWebhookConfiguration extends BuiltIn<
  models.V1MutatingWebhookConfiguration,
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration'
> {}

/** ValidatingAdmissionPolicy in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const ValidatingAdmissionPolicy = builtIn<ValidatingAdmissionPolicy>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicy',
  'Cluster',
);
export interface ValidatingAdmissionPolicy extends BuiltIn<
  models.V1ValidatingAdmissionPolicy,
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicy'
> {}

/** ValidatingAdmissionPolicyBinding in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const ValidatingAdmissionPolicyBinding = builtIn<ValidatingAdmissionPolicyBinding>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicyBinding',
  'Cluster',
);
export interface ValidatingAdmissionPolicyBinding extends BuiltIn<
  models.V1ValidatingAdmissionPolicyBinding,
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicyBinding'
> {}

/** ValidatingWebhookConfiguration in `admissionregistration.k8s.io/v1`, cluster-scoped. */
export const ValidatingWebhookConfiguration = builtIn<ValidatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration',
  'Cluster',
);
export interface ValidatingWebhookConfiguration extends BuiltIn<
  models.V1ValidatingWebhookConfiguration,
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration'
> {}

/** CustomResourceDefinition in `apiextensions.k8s.io/v1`, cluster-scoped. */
export const CustomResourceDefinition = builtIn<CustomResourceDefinition>(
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
export const APIService = builtIn<APIService>('apiregistration.k8s.io/v1', 'APIService', 'Cluster');
export interface APIService extends BuiltIn<models.V1APIService, 'apiregistration.k8s.io/v1', 'APIService'> {}

/** ControllerRevision in `apps/v1`. */
export const ControllerRevision = builtIn<ControllerRevision>('apps/v1', 'ControllerRevision');
export interface ControllerRevision extends BuiltIn<
  models.V1ControllerRevision,
  'apps/v1',
  'ControllerRevision'
> {}

/** DaemonSet in `apps/v1`. */
export const DaemonSet = builtIn<DaemonSet>('apps/v1', 'DaemonSet');
export interface DaemonSet extends BuiltIn<models.V1DaemonSet, 'apps/v1', 'DaemonSet'> {}

/** Deployment in `apps/v1`. */
export const Deployment = builtIn<Deployment>('apps/v1', 'Deployment');
export interface Deployment extends BuiltIn<models.V1Deployment, 'apps/v1', 'Deployment'> {}

/** ReplicaSet in `apps/v1`. */
export const ReplicaSet = builtIn<ReplicaSet>('apps/v1', 'ReplicaSet');
export interface ReplicaSet extends BuiltIn<models.V1ReplicaSet, 'apps/v1', 'ReplicaSet'> {}

/** StatefulSet in `apps/v1`. */
export const StatefulSet = builtIn<StatefulSet>('apps/v1', 'StatefulSet');
export interface StatefulSet extends BuiltIn<models.V1StatefulSet, 'apps/v1', 'StatefulSet'> {}

/** SelfSubjectReview in `authentication.k8s.io/v1`, cluster-scoped. */
export const SelfSubjectReview = builtIn<SelfSubjectReview>(
  'authentication.k8s.io/v1',
  'SelfSubjectReview',
  'Cluster',
);
export interface SelfSubjectReview extends BuiltIn<
  models.V1SelfSubjectReview,
  'authentication.k8s.io/v1',
  'SelfSubjectReview'
> {}

/** TokenReview in `authentication.k8s.io/v1`, cluster-scoped. */
export const TokenReview = builtIn<TokenReview>('authentication.k8s.io/v1', 'TokenReview', 'Cluster');
export interface TokenReview extends BuiltIn<
  models.V1TokenReview,
  'authentication.k8s.io/v1',
  'TokenReview'
> {}

/** LocalSubjectAccessReview in `authorization.k8s.io/v1`. */
export const LocalSubjectAccessReview = builtIn<LocalSubjectAccessReview>(
  'authorization.k8s.io/v1',
  'LocalSubjectAccessReview',
);
export interface LocalSubjectAccessReview extends BuiltIn<
  models.V1LocalSubjectAccessReview,
  'authorization.k8s.io/v1',
  'LocalSubjectAccessReview'
> {}

/** SelfSubjectAccessReview in `authorization.k8s.io/v1`, cluster-scoped. */
export const SelfSubjectAccessReview = builtIn<SelfSubjectAccessReview>(
  'authorization.k8s.io/v1',
  'SelfSubjectAccessReview',
  'Cluster',
);
export interface SelfSubjectAccessReview extends BuiltIn<
  models.V1SelfSubjectAccessReview,
  'authorization.k8s.io/v1',
  'SelfSubjectAccessReview'
> {}

/** SelfSubjectRulesReview in `authorization.k8s.io/v1`, cluster-scoped. */
export const SelfSubjectRulesReview = builtIn<SelfSubjectRulesReview>(
  'authorization.k8s.io/v1',
  'SelfSubjectRulesReview',
  'Cluster',
);
export interface SelfSubjectRulesReview extends BuiltIn<
  models.V1SelfSubjectRulesReview,
  'authorization.k8s.io/v1',
  'SelfSubjectRulesReview'
> {}

/** SubjectAccessReview in `authorization.k8s.io/v1`, cluster-scoped. */
export const SubjectAccessReview = builtIn<SubjectAccessReview>(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
  'Cluster',
);
export interface SubjectAccessReview extends BuiltIn<
  models.V1SubjectAccessReview,
  'authorization.k8s.io/v1',
  'SubjectAccessReview'
> {}

/** HorizontalPodAutoscaler in `autoscaling/v1`. */
export const HorizontalPodAutoscalerV1 = builtIn<HorizontalPodAutoscalerV1>(
  'autoscaling/v1',
  'HorizontalPodAutoscaler',
);
export interface HorizontalPodAutoscalerV1 extends BuiltIn<
  models.V1HorizontalPodAutoscaler,
  'autoscaling/v1',
  'HorizontalPodAutoscaler'
> {}

/** HorizontalPodAutoscaler in `autoscaling/v2`. */
export const HorizontalPodAutoscaler = builtIn<HorizontalPodAutoscaler>(
  'autoscaling/v2',
  'HorizontalPodAutoscaler',
);
export interface HorizontalPodAutoscaler extends BuiltIn<
  models.V2HorizontalPodAutoscaler,
  'autoscaling/v2',
  'HorizontalPodAutoscaler'
> {}

/** CronJob in `batch/v1`. */
export const CronJob = builtIn<CronJob>('batch/v1', 'CronJob');
export interface CronJob extends BuiltIn<models.V1CronJob, 'batch/v1', 'CronJob'> {}

/** Job in `batch/v1`. */
export const Job = builtIn<Job>('batch/v1', 'Job');
export interface Job extends BuiltIn<models.V1Job, 'batch/v1', 'Job'> {}

/** CertificateSigningRequest in `certificates.k8s.io/v1`, cluster-scoped. */
export const CertificateSigningRequest = builtIn<CertificateSigningRequest>(
  'certificates.k8s.io/v1',
  'CertificateSigningRequest',
  'Cluster',
);
export interface CertificateSigningRequest extends BuiltIn<
  models.V1CertificateSigningRequest,
  'certificates.k8s.io/v1',
  'CertificateSigningRequest'
> {}

/** Lease in `coordination.k8s.io/v1`. */
export const Lease = builtIn<Lease>('coordination.k8s.io/v1', 'Lease');
export interface Lease extends BuiltIn<models.V1Lease, 'coordination.k8s.io/v1', 'Lease'> {}

/** EndpointSlice in `discovery.k8s.io/v1`. */
export const EndpointSlice = builtIn<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice');
export interface EndpointSlice extends BuiltIn<
  models.V1EndpointSlice,
  'discovery.k8s.io/v1',
  'EndpointSlice'
> {}

/** Event in `events.k8s.io/v1`. */
export const EventsV1Event = builtIn<EventsV1Event>('events.k8s.io/v1', 'Event');
export interface EventsV1Event extends BuiltIn<models.EventsV1Event, 'events.k8s.io/v1', 'Event'> {}

/** FlowSchema in `flowcontrol.apiserver.k8s.io/v1`, cluster-scoped. */
export const FlowSchema = builtIn<FlowSchema>('flowcontrol.apiserver.k8s.io/v1', 'FlowSchema', 'Cluster');
export interface FlowSchema extends BuiltIn<
  models.V1FlowSchema,
  'flowcontrol.apiserver.k8s.io/v1',
  'FlowSchema'
> {}

/** PriorityLevelConfiguration in `flowcontrol.apiserver.k8s.io/v1`, cluster-scoped. */
export const PriorityLevelConfiguration = builtIn<PriorityLevelConfiguration>(
  'flowcontrol.apiserver.k8s.io/v1',
  'PriorityLevelConfiguration',
  'Cluster',
);
export interface PriorityLevelConfiguration extends BuiltIn<
  models.V1PriorityLevelConfiguration,
  'flowcontrol.apiserver.k8s.io/v1',
  'PriorityLevelConfiguration'
> {}

/** IPAddress in `networking.k8s.io/v1`, cluster-scoped. */
export const IPAddress = builtIn<IPAddress>('networking.k8s.io/v1', 'IPAddress', 'Cluster');
export interface IPAddress extends BuiltIn<models.V1IPAddress, 'networking.k8s.io/v1', 'IPAddress'> {}

/** Ingress in `networking.k8s.io/v1`. */
export const Ingress = builtIn<Ingress>('networking.k8s.io/v1', 'Ingress');
export interface Ingress extends BuiltIn<models.V1Ingress, 'networking.k8s.io/v1', 'Ingress'> {}

/** IngressClass in `networking.k8s.io/v1`, cluster-scoped. */
export const IngressClass = builtIn<IngressClass>('networking.k8s.io/v1', 'IngressClass', 'Cluster');
export interface IngressClass extends BuiltIn<
  models.V1IngressClass,
  'networking.k8s.io/v1',
  'IngressClass'
> {}

/** NetworkPolicy in `networking.k8s.io/v1`. */
export const NetworkPolicy = builtIn<NetworkPolicy>('networking.k8s.io/v1', 'NetworkPolicy');
export interface NetworkPolicy extends BuiltIn<
  models.V1NetworkPolicy,
  'networking.k8s.io/v1',
  'NetworkPolicy'
> {}

/** ServiceCIDR in `networking.k8s.io/v1`, cluster-scoped. */
export const ServiceCIDR = builtIn<ServiceCIDR>('networking.k8s.io/v1', 'ServiceCIDR', 'Cluster');
export interface ServiceCIDR extends BuiltIn<models.V1ServiceCIDR, 'networking.k8s.io/v1', 'ServiceCIDR'> {}

/** RuntimeClass in `node.k8s.io/v1`, cluster-scoped. */
export const RuntimeClass = builtIn<RuntimeClass>('node.k8s.io/v1', 'RuntimeClass', 'Cluster');
export interface RuntimeClass extends BuiltIn<models.V1RuntimeClass, 'node.k8s.io/v1', 'RuntimeClass'> {}

/** PodDisruptionBudget in `policy/v1`. */
export const PodDisruptionBudget = builtIn<PodDisruptionBudget>('policy/v1', 'PodDisruptionBudget');
export interface PodDisruptionBudget extends BuiltIn<
  models.V1PodDisruptionBudget,
  'policy/v1',
  'PodDisruptionBudget'
> {}

/** ClusterRole in `rbac.authorization.k8s.io/v1`, cluster-scoped. */
export const ClusterRole = builtIn<ClusterRole>('rbac.authorization.k8s.io/v1', 'ClusterRole', 'Cluster');
export interface ClusterRole extends BuiltIn<
  models.V1ClusterRole,
  'rbac.authorization.k8s.io/v1',
  'ClusterRole'
> {}

/** ClusterRoleBinding in `rbac.authorization.k8s.io/v1`, cluster-scoped. */
export const ClusterRoleBinding = builtIn<ClusterRoleBinding>(
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding',
  'Cluster',
);
export interface ClusterRoleBinding extends BuiltIn<
  models.V1ClusterRoleBinding,
  'rbac.authorization.k8s.io/v1',
  'ClusterRoleBinding'
> {}

/** Role in `rbac.authorization.k8s.io/v1`. */
export const Role = builtIn<Role>('rbac.authorization.k8s.io/v1', 'Role');
export interface Role extends BuiltIn<models.V1Role, 'rbac.authorization.k8s.io/v1', 'Role'> {}

/** RoleBinding in `rbac.authorization.k8s.io/v1`. */
export const RoleBinding = builtIn<RoleBinding>('rbac.authorization.k8s.io/v1', 'RoleBinding');
export interface RoleBinding extends BuiltIn<
  models.V1RoleBinding,
  'rbac.authorization.k8s.io/v1',
  'RoleBinding'
> {}

/** DeviceClass in `resource.k8s.io/v1`, cluster-scoped. */
export const DeviceClass = builtIn<DeviceClass>('resource.k8s.io/v1', 'DeviceClass', 'Cluster');
export interface DeviceClass extends BuiltIn<models.V1DeviceClass, 'resource.k8s.io/v1', 'DeviceClass'> {}

/** ResourceClaim in `resource.k8s.io/v1`. */
export const ResourceClaim = builtIn<ResourceClaim>('resource.k8s.io/v1', 'ResourceClaim');
export interface ResourceClaim extends BuiltIn<
  models.ResourceV1ResourceClaim,
  'resource.k8s.io/v1',
  'ResourceClaim'
> {}

/** ResourceClaimTemplate in `resource.k8s.io/v1`. */
export const ResourceClaimTemplate = builtIn<ResourceClaimTemplate>(
  'resource.k8s.io/v1',
  'ResourceClaimTemplate',
);
export interface ResourceClaimTemplate extends BuiltIn<
  models.V1ResourceClaimTemplate,
  'resource.k8s.io/v1',
  'ResourceClaimTemplate'
> {}

/** ResourceSlice in `resource.k8s.io/v1`, cluster-scoped. */
export const ResourceSlice = builtIn<ResourceSlice>('resource.k8s.io/v1', 'ResourceSlice', 'Cluster');
export interface ResourceSlice extends BuiltIn<
  models.V1ResourceSlice,
  'resource.k8s.io/v1',
  'ResourceSlice'
> {}

/** PriorityClass in `scheduling.k8s.io/v1`, cluster-scoped. */
export const PriorityClass = builtIn<PriorityClass>('scheduling.k8s.io/v1', 'PriorityClass', 'Cluster');
export interface PriorityClass extends BuiltIn<
  models.V1PriorityClass,
  'scheduling.k8s.io/v1',
  'PriorityClass'
> {}

/** CSIDriver in `storage.k8s.io/v1`, cluster-scoped. */
export const CSIDriver = builtIn<CSIDriver>('storage.k8s.io/v1', 'CSIDriver', 'Cluster');
export interface CSIDriver extends BuiltIn<models.V1CSIDriver, 'storage.k8s.io/v1', 'CSIDriver'> {}

/** CSINode in `storage.k8s.io/v1`, cluster-scoped. */
export const CSINode = builtIn<CSINode>('storage.k8s.io/v1', 'CSINode', 'Cluster');
export interface CSINode extends BuiltIn<models.V1CSINode, 'storage.k8s.io/v1', 'CSINode'> {}

/** CSIStorageCapacity in `storage.k8s.io/v1`. */
export const CSIStorageCapacity = builtIn<CSIStorageCapacity>('storage.k8s.io/v1', 'CSIStorageCapacity');
export interface CSIStorageCapacity extends BuiltIn<
  models.V1CSIStorageCapacity,
  'storage.k8s.io/v1',
  'CSIStorageCapacity'
> {}

/** StorageClass in `storage.k8s.io/v1`, cluster-scoped. */
export const StorageClass = builtIn<StorageClass>('storage.k8s.io/v1', 'StorageClass', 'Cluster');
export interface StorageClass extends BuiltIn<models.V1StorageClass, 'storage.k8s.io/v1', 'StorageClass'> {}

/** VolumeAttachment in `storage.k8s.io/v1`, cluster-scoped. */
export const VolumeAttachment = builtIn<VolumeAttachment>('storage.k8s.io/v1', 'VolumeAttachment', 'Cluster');
export interface VolumeAttachment extends BuiltIn<
  models.V1VolumeAttachment,
  'storage.k8s.io/v1',
  'VolumeAttachment'
> {}

/** VolumeAttributesClass in `storage.k8s.io/v1`, cluster-scoped. */
export const VolumeAttributesClass = builtIn<VolumeAttributesClass>(
  'storage.k8s.io/v1',
  'VolumeAttributesClass',
  'Cluster',
);
export interface VolumeAttributesClass extends BuiltIn<
  models.V1VolumeAttributesClass,
  'storage.k8s.io/v1',
  'VolumeAttributesClass'
> {}
