/** The order in which kinds are applied. They are deleted in reverse, and each stage waits until the last has gone. */
import type { KubernetesObject } from '../../resource/object.ts';
import { splitApiVersion } from '../../resource/resource-type.ts';
import { valueAt } from '../../util/json.ts';

/** A kind in one version, as a manifest names it. */
export interface KindName {
  readonly apiVersion: string;
  readonly kind: string;
}

/** `<kind>.<group>`, which is the same in each version. */
export function groupKindOf({ apiVersion, kind }: KindName): string {
  return `${kind}.${splitApiVersion(apiVersion).group}`;
}

/** `<apiVersion>/<kind>`. */
export function versionedKindOf({ apiVersion, kind }: KindName): string {
  return `${apiVersion}/${kind}`;
}

/** The group and kind of a Namespace. */
export const NAMESPACE = 'Namespace.';
/** The group and kind of a CRD. */
export const DEFINITION = 'CustomResourceDefinition.apiextensions.k8s.io';

const OTHER_BUILT_IN = 'other built-in kinds';
const CUSTOM = 'custom resources';

const STAGES = [
  [NAMESPACE],
  [DEFINITION],
  [OTHER_BUILT_IN],
  // Only who may use a role may bind it, and the server cannot tell that of a role that does not exist yet.
  ['RoleBinding.rbac.authorization.k8s.io', 'ClusterRoleBinding.rbac.authorization.k8s.io'],
  // A pod reads its configuration, its account and the addresses of Services when it starts.
  [
    'Pod.',
    'ReplicationController.',
    'DaemonSet.apps',
    'Deployment.apps',
    'ReplicaSet.apps',
    'StatefulSet.apps',
    'CronJob.batch',
    'Job.batch',
  ],
  // Their controller may be among the workloads, and has to outlive them to remove its finalizers.
  [CUSTOM],
  // While the pods behind one of these are missing, it makes other requests fail.
  [
    'APIService.apiregistration.k8s.io',
    'MutatingWebhookConfiguration.admissionregistration.k8s.io',
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
    'MutatingAdmissionPolicyBinding.admissionregistration.k8s.io',
    'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io',
  ],
];

/** The position of a kind's stage. */
export function stageOf(name: KindName, isBuiltIn: boolean): number {
  const indexOf = (entry: string): number => STAGES.findIndex((stage) => stage.includes(entry));
  const own = indexOf(groupKindOf(name));
  return own >= 0 ? own : indexOf(isBuiltIn ? OTHER_BUILT_IN : CUSTOM);
}

/** Whether other objects live in objects of this kind. These are applied first, and primaries can share them. */
export function isContainerKind(name: KindName): boolean {
  return [NAMESPACE, DEFINITION].includes(groupKindOf(name));
}

/** The group and kind that a CRD defines. */
export function kindDefinedBy(crd: Partial<KubernetesObject>): string {
  return `${String(valueAt(crd, ['spec', 'names', 'kind']))}.${String(valueAt(crd, ['spec', 'group']))}`;
}

/** Whether the object is in this Namespace, or of the kind of this CRD. */
export function livesIn(object: KubernetesObject, container: Partial<KubernetesObject>): boolean {
  return container.kind === 'Namespace'
    ? object.metadata.namespace === container.metadata?.name
    : groupKindOf(object) === kindDefinedBy(container);
}
