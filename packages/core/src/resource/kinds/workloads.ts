// The core API group, and the groups for workloads and their networking.
import type * as models from '@kubernetes/client-node';
import type { BuiltIn } from '../wire.ts';
import { builtIn } from './built-in.ts';

/** Binding in `v1`. */
export const Binding = /* @__PURE__ */ builtIn<Binding>('v1', 'Binding');
export interface Binding extends BuiltIn<models.V1Binding, 'v1', 'Binding'> {}

/** ComponentStatus in `v1`, cluster-scoped. */
export const ComponentStatus = /* @__PURE__ */ builtIn<ComponentStatus>('v1', 'ComponentStatus', 'Cluster');
export interface ComponentStatus extends BuiltIn<models.V1ComponentStatus, 'v1', 'ComponentStatus'> {}

/** ConfigMap in `v1`. */
export const ConfigMap = /* @__PURE__ */ builtIn<ConfigMap>('v1', 'ConfigMap');
export interface ConfigMap extends BuiltIn<models.V1ConfigMap, 'v1', 'ConfigMap'> {}

/** Endpoints in `v1`. */
export const Endpoints = /* @__PURE__ */ builtIn<Endpoints>('v1', 'Endpoints');
export interface Endpoints extends BuiltIn<models.V1Endpoints, 'v1', 'Endpoints'> {}

/** Event in `v1`. */
export const Event = /* @__PURE__ */ builtIn<Event>('v1', 'Event');
export interface Event extends BuiltIn<models.CoreV1Event, 'v1', 'Event'> {}

/** LimitRange in `v1`. */
export const LimitRange = /* @__PURE__ */ builtIn<LimitRange>('v1', 'LimitRange');
export interface LimitRange extends BuiltIn<models.V1LimitRange, 'v1', 'LimitRange'> {}

/** Namespace in `v1`, cluster-scoped. */
export const Namespace = /* @__PURE__ */ builtIn<Namespace>('v1', 'Namespace', 'Cluster');
export interface Namespace extends BuiltIn<models.V1Namespace, 'v1', 'Namespace'> {}

/** Node in `v1`, cluster-scoped. */
export const Node = /* @__PURE__ */ builtIn<Node>('v1', 'Node', 'Cluster');
export interface Node extends BuiltIn<models.V1Node, 'v1', 'Node'> {}

/** PersistentVolume in `v1`, cluster-scoped. */
export const PersistentVolume = /* @__PURE__ */ builtIn<PersistentVolume>(
  'v1',
  'PersistentVolume',
  'Cluster',
);
export interface PersistentVolume extends BuiltIn<models.V1PersistentVolume, 'v1', 'PersistentVolume'> {}

/** PersistentVolumeClaim in `v1`. */
export const PersistentVolumeClaim = /* @__PURE__ */ builtIn<PersistentVolumeClaim>(
  'v1',
  'PersistentVolumeClaim',
);
export interface PersistentVolumeClaim extends BuiltIn<
  models.V1PersistentVolumeClaim,
  'v1',
  'PersistentVolumeClaim'
> {}

/** Pod in `v1`. */
export const Pod = /* @__PURE__ */ builtIn<Pod>('v1', 'Pod');
export interface Pod extends BuiltIn<models.V1Pod, 'v1', 'Pod'> {}

/** PodTemplate in `v1`. */
export const PodTemplate = /* @__PURE__ */ builtIn<PodTemplate>('v1', 'PodTemplate');
export interface PodTemplate extends BuiltIn<models.V1PodTemplate, 'v1', 'PodTemplate'> {}

/** ReplicationController in `v1`. */
export const ReplicationController = /* @__PURE__ */ builtIn<ReplicationController>(
  'v1',
  'ReplicationController',
);
export interface ReplicationController extends BuiltIn<
  models.V1ReplicationController,
  'v1',
  'ReplicationController'
> {}

/** ResourceQuota in `v1`. */
export const ResourceQuota = /* @__PURE__ */ builtIn<ResourceQuota>('v1', 'ResourceQuota');
export interface ResourceQuota extends BuiltIn<models.V1ResourceQuota, 'v1', 'ResourceQuota'> {}

/** Secret in `v1`. */
export const Secret = /* @__PURE__ */ builtIn<Secret>('v1', 'Secret');
export interface Secret extends BuiltIn<models.V1Secret, 'v1', 'Secret'> {}

/** Service in `v1`. */
export const Service = /* @__PURE__ */ builtIn<Service>('v1', 'Service');
export interface Service extends BuiltIn<models.V1Service, 'v1', 'Service'> {}

/** ServiceAccount in `v1`. */
export const ServiceAccount = /* @__PURE__ */ builtIn<ServiceAccount>('v1', 'ServiceAccount');
export interface ServiceAccount extends BuiltIn<models.V1ServiceAccount, 'v1', 'ServiceAccount'> {}

/** ControllerRevision in `apps/v1`. */
export const ControllerRevision = /* @__PURE__ */ builtIn<ControllerRevision>(
  'apps/v1',
  'ControllerRevision',
);
export interface ControllerRevision extends BuiltIn<
  models.V1ControllerRevision,
  'apps/v1',
  'ControllerRevision'
> {}

/** DaemonSet in `apps/v1`. */
export const DaemonSet = /* @__PURE__ */ builtIn<DaemonSet>('apps/v1', 'DaemonSet');
export interface DaemonSet extends BuiltIn<models.V1DaemonSet, 'apps/v1', 'DaemonSet'> {}

/** Deployment in `apps/v1`. */
export const Deployment = /* @__PURE__ */ builtIn<Deployment>('apps/v1', 'Deployment');
export interface Deployment extends BuiltIn<models.V1Deployment, 'apps/v1', 'Deployment'> {}

/** ReplicaSet in `apps/v1`. */
export const ReplicaSet = /* @__PURE__ */ builtIn<ReplicaSet>('apps/v1', 'ReplicaSet');
export interface ReplicaSet extends BuiltIn<models.V1ReplicaSet, 'apps/v1', 'ReplicaSet'> {}

/** StatefulSet in `apps/v1`. */
export const StatefulSet = /* @__PURE__ */ builtIn<StatefulSet>('apps/v1', 'StatefulSet');
export interface StatefulSet extends BuiltIn<models.V1StatefulSet, 'apps/v1', 'StatefulSet'> {}

/** HorizontalPodAutoscaler in `autoscaling/v1`. */
export const HorizontalPodAutoscalerV1 = /* @__PURE__ */ builtIn<HorizontalPodAutoscalerV1>(
  'autoscaling/v1',
  'HorizontalPodAutoscaler',
);
export interface HorizontalPodAutoscalerV1 extends BuiltIn<
  models.V1HorizontalPodAutoscaler,
  'autoscaling/v1',
  'HorizontalPodAutoscaler'
> {}

/** HorizontalPodAutoscaler in `autoscaling/v2`. */
export const HorizontalPodAutoscaler = /* @__PURE__ */ builtIn<HorizontalPodAutoscaler>(
  'autoscaling/v2',
  'HorizontalPodAutoscaler',
);
export interface HorizontalPodAutoscaler extends BuiltIn<
  models.V2HorizontalPodAutoscaler,
  'autoscaling/v2',
  'HorizontalPodAutoscaler'
> {}

/** CronJob in `batch/v1`. */
export const CronJob = /* @__PURE__ */ builtIn<CronJob>('batch/v1', 'CronJob');
export interface CronJob extends BuiltIn<models.V1CronJob, 'batch/v1', 'CronJob'> {}

/** Job in `batch/v1`. */
export const Job = /* @__PURE__ */ builtIn<Job>('batch/v1', 'Job');
export interface Job extends BuiltIn<models.V1Job, 'batch/v1', 'Job'> {}

/** Lease in `coordination.k8s.io/v1`. */
export const Lease = /* @__PURE__ */ builtIn<Lease>('coordination.k8s.io/v1', 'Lease');
export interface Lease extends BuiltIn<models.V1Lease, 'coordination.k8s.io/v1', 'Lease'> {}

/** EndpointSlice in `discovery.k8s.io/v1`. */
export const EndpointSlice = /* @__PURE__ */ builtIn<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice');
export interface EndpointSlice extends BuiltIn<
  models.V1EndpointSlice,
  'discovery.k8s.io/v1',
  'EndpointSlice'
> {}

/** Event in `events.k8s.io/v1`. */
export const EventsV1Event = /* @__PURE__ */ builtIn<EventsV1Event>('events.k8s.io/v1', 'Event');
export interface EventsV1Event extends BuiltIn<models.EventsV1Event, 'events.k8s.io/v1', 'Event'> {}

/** IPAddress in `networking.k8s.io/v1`, cluster-scoped. */
export const IPAddress = /* @__PURE__ */ builtIn<IPAddress>('networking.k8s.io/v1', 'IPAddress', 'Cluster');
export interface IPAddress extends BuiltIn<models.V1IPAddress, 'networking.k8s.io/v1', 'IPAddress'> {}

/** Ingress in `networking.k8s.io/v1`. */
export const Ingress = /* @__PURE__ */ builtIn<Ingress>('networking.k8s.io/v1', 'Ingress');
export interface Ingress extends BuiltIn<models.V1Ingress, 'networking.k8s.io/v1', 'Ingress'> {}

/** IngressClass in `networking.k8s.io/v1`, cluster-scoped. */
export const IngressClass = /* @__PURE__ */ builtIn<IngressClass>(
  'networking.k8s.io/v1',
  'IngressClass',
  'Cluster',
);
export interface IngressClass extends BuiltIn<
  models.V1IngressClass,
  'networking.k8s.io/v1',
  'IngressClass'
> {}

/** NetworkPolicy in `networking.k8s.io/v1`. */
export const NetworkPolicy = /* @__PURE__ */ builtIn<NetworkPolicy>('networking.k8s.io/v1', 'NetworkPolicy');
export interface NetworkPolicy extends BuiltIn<
  models.V1NetworkPolicy,
  'networking.k8s.io/v1',
  'NetworkPolicy'
> {}

/** ServiceCIDR in `networking.k8s.io/v1`, cluster-scoped. */
export const ServiceCIDR = /* @__PURE__ */ builtIn<ServiceCIDR>(
  'networking.k8s.io/v1',
  'ServiceCIDR',
  'Cluster',
);
export interface ServiceCIDR extends BuiltIn<models.V1ServiceCIDR, 'networking.k8s.io/v1', 'ServiceCIDR'> {}

/** PodDisruptionBudget in `policy/v1`. */
export const PodDisruptionBudget = /* @__PURE__ */ builtIn<PodDisruptionBudget>(
  'policy/v1',
  'PodDisruptionBudget',
);
export interface PodDisruptionBudget extends BuiltIn<
  models.V1PodDisruptionBudget,
  'policy/v1',
  'PodDisruptionBudget'
> {}
