import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import type { Deployment } from '@steersman/core/kinds';
import type { Loaded } from '../entry.ts';
import { deploymentOf, leaseNameOf, type PodOptions } from './deployment.ts';
import { rbacObjects } from './rbac.ts';

/** All that installs an operator, in the order in which it is applied. */
export interface Objects {
  readonly crds: readonly KubernetesObject[];
  readonly rbac: readonly KubernetesObject[];
  readonly deployment: Deployment;
  /** Those of its extensions. */
  readonly extensions: readonly KubernetesObject[];
}

/** The objects that install an operator as `target`. */
export function objectsOf(
  { operator, core }: Loaded,
  target: InstallationTarget,
  options: PodOptions,
): Objects {
  const description = core.describeOperator(operator, target);
  return {
    crds: description.customResourceDefinitions,
    rbac: rbacObjects(core.accessOf(operator, target, leaseNameOf(description, target)), target),
    deployment: deploymentOf(description, target, options),
    extensions: description.objects,
  };
}

/** A namespace for the operator alone. */
export function namespaceOf({ namespace, podLabels }: InstallationTarget): KubernetesObject {
  const labels = { ...podLabels, 'pod-security.kubernetes.io/enforce': 'restricted' };
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace, labels } };
}
