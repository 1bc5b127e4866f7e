import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import type { CustomResourceDefinition, Deployment } from '@steersman/core/kinds';
import type { Loaded } from '../entry.ts';
import { deploymentOf, leaseNameOf, type PodOptions } from './deployment.ts';
import { metricsRoles } from './metrics.ts';
import { rbacObjects } from './rbac.ts';
import { stateProtectionOf } from './state-protection.ts';

/** The objects that install an operator, in the order in which they are applied. */
export interface Objects {
  readonly crds: readonly CustomResourceDefinition[];
  readonly rbac: readonly KubernetesObject[];
  /** Keeps tenants from writing the state objects of external dependents. */
  readonly admission: readonly KubernetesObject[];
  readonly deployment: Deployment;
  /** The objects that the operator's extensions add. */
  readonly extensions: readonly KubernetesObject[];
}

/** Deleting a CRD deletes every object of its kind, so Argo CD and Flux are told to leave the CRDs in place. */
const NEVER_PRUNED = {
  'argocd.argoproj.io/sync-options': 'Delete=false,Prune=false',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

/** The objects that install an operator as `target`. */
export function objectsOf(
  { operator, core }: Loaded,
  target: InstallationTarget,
  options: PodOptions,
): Objects {
  const description = core.describeOperator(operator, target);
  return {
    crds: description.customResourceDefinitions.map((crd) => annotated(crd, NEVER_PRUNED)),
    rbac: [
      ...rbacObjects(core.accessOf(operator, target, leaseNameOf(description, target)), target),
      ...(description.secureMetricsPort === undefined ? [] : metricsRoles(target)),
    ],
    admission: stateProtectionOf(description, target),
    deployment: deploymentOf(description, target, options),
    extensions: description.objects,
  };
}

/** A namespace for the operator alone. */
export function namespaceOf({ namespace, podLabels }: InstallationTarget): KubernetesObject {
  const labels = { ...podLabels, 'pod-security.kubernetes.io/enforce': 'restricted' };
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } };
}

/** Adds the annotations to a copy of the object. An annotation that it already has keeps its value. */
export function annotated<T extends KubernetesObject>(object: T, added: Record<string, string>): T {
  const annotations = { ...added, ...object.metadata.annotations };
  return { ...object, metadata: { ...object.metadata, annotations } };
}
