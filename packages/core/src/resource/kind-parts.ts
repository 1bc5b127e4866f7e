import type * as models from '@kubernetes/client-node';
import type { BuiltIn, Wire } from './wire.ts';

export type { Wire };

/** The body of the `scale` subresource. */
export interface Scale extends BuiltIn<models.V1Scale, 'autoscaling/v1', 'Scale'> {}
/** The body of a Pod's `eviction` subresource. */
export interface Eviction extends BuiltIn<models.V1Eviction, 'policy/v1', 'Eviction'> {}
/** The body of a ServiceAccount's `token` subresource. */
export interface TokenRequest extends BuiltIn<
  models.AuthenticationV1TokenRequest,
  'authentication.k8s.io/v1',
  'TokenRequest'
> {}

/** A pod's scheduling constraints. */
export type Affinity = Wire<models.V1Affinity>;
/** One container of a pod. */
export type Container = Wire<models.V1Container>;
/** A port that a container listens on. */
export type ContainerPort = Wire<models.V1ContainerPort>;
/** The state of one container. */
export type ContainerStatus = Wire<models.V1ContainerStatus>;
/** The `spec` of a CronJob. */
export type CronJobSpec = Wire<models.V1CronJobSpec>;
/** The `spec` of a DaemonSet. */
export type DaemonSetSpec = Wire<models.V1DaemonSetSpec>;
/** The `spec` of a Deployment. */
export type DeploymentSpec = Wire<models.V1DeploymentSpec>;
/** The `status` of a Deployment. */
export type DeploymentStatus = Wire<models.V1DeploymentStatus>;
/** A ConfigMap or Secret that fills an environment. */
export type EnvFromSource = Wire<models.V1EnvFromSource>;
/** One environment variable. */
export type EnvVar = Wire<models.V1EnvVar>;
/** The paths of one host of an Ingress. */
export type IngressRule = Wire<models.V1IngressRule>;
/** The `spec` of an Ingress. */
export type IngressSpec = Wire<models.V1IngressSpec>;
/** The `spec` of a Job. */
export type JobSpec = Wire<models.V1JobSpec>;
/** The `status` of a Job. */
export type JobStatus = Wire<models.V1JobStatus>;
/** One node of the schema of a CRD. */
export type JSONSchemaProps = Wire<models.V1JSONSchemaProps>;
/** Selects objects by their labels. */
export type LabelSelector = Wire<models.V1LabelSelector>;
/** Names an object in the same namespace. */
export type LocalObjectReference = Wire<models.V1LocalObjectReference>;
/** The `spec` of a NetworkPolicy. */
export type NetworkPolicySpec = Wire<models.V1NetworkPolicySpec>;
/** Points to an object of any kind. */
export type ObjectReference = Wire<models.V1ObjectReference>;
/** The `spec` of a PersistentVolumeClaim. */
export type PersistentVolumeClaimSpec = Wire<models.V1PersistentVolumeClaimSpec>;
/** The security settings of a pod. */
export type PodSecurityContext = Wire<models.V1PodSecurityContext>;
/** The `spec` of a Pod. */
export type PodSpec = Wire<models.V1PodSpec>;
/** The `status` of a Pod. */
export type PodStatus = Wire<models.V1PodStatus>;
/** The pods that a workload makes. */
export type PodTemplateSpec = Wire<models.V1PodTemplateSpec>;
/** One rule of a Role or ClusterRole. */
export type PolicyRule = Wire<models.V1PolicyRule>;
/** A health check of a container. */
export type Probe = Wire<models.V1Probe>;
/** The requests and limits of a container. */
export type ResourceRequirements = Wire<models.V1ResourceRequirements>;
/** Names one key of a Secret. */
export type SecretKeySelector = Wire<models.V1SecretKeySelector>;
/** The security settings of a container. */
export type SecurityContext = Wire<models.V1SecurityContext>;
/** One port of a Service. */
export type ServicePort = Wire<models.V1ServicePort>;
/** The `spec` of a Service. */
export type ServiceSpec = Wire<models.V1ServiceSpec>;
/** The `spec` of a StatefulSet. */
export type StatefulSetSpec = Wire<models.V1StatefulSetSpec>;
/** The `status` of a StatefulSet. */
export type StatefulSetStatus = Wire<models.V1StatefulSetStatus>;
/** Whom a binding gives a role to. */
export type Subject = Wire<models.RbacV1Subject>;
/** Lets a pod run on tainted nodes. */
export type Toleration = Wire<models.V1Toleration>;
/** Spreads pods over zones or nodes. */
export type TopologySpreadConstraint = Wire<models.V1TopologySpreadConstraint>;
/** A volume of a pod. */
export type Volume = Wire<models.V1Volume>;
/** Where a container sees a volume. */
export type VolumeMount = Wire<models.V1VolumeMount>;
