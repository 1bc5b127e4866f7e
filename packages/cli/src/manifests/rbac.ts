import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import type { Access } from '@steersman/core/tooling';

const RBAC = 'rbac.authorization.k8s.io';

/** The operator's ServiceAccount, with its roles and their bindings. */
export function rbacObjects(access: Access, target: InstallationTarget): KubernetesObject[] {
  return [accountOf(target), ...rolesOf(access, target)];
}

/** The operator's ServiceAccount. */
export function accountOf({ name, namespace, podLabels: labels }: InstallationTarget): KubernetesObject {
  return { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace, labels } };
}

/** The roles and bindings that give the operator this access. */
export function rolesOf(access: Access, target: InstallationTarget): KubernetesObject[] {
  const name = sharedRoleNameOf(target);
  return [
    ...roleObjects(target, { name }, access.cluster),
    ...roleObjects(target, { name: target.name, namespace: target.namespace }, access.current),
    ...access.namespaces.flatMap(([namespace, rules]) => roleObjects(target, { name, namespace }, rules)),
  ];
}

/** A role and its binding to the operator's account, if there are rules. Without a namespace it is a ClusterRole. */
export function roleObjects(
  { name, namespace, podLabels: labels }: InstallationTarget,
  id: { name: string; namespace?: string },
  rules: readonly unknown[],
): KubernetesObject[] {
  const apiVersion = `${RBAC}/v1`;
  const kind = id.namespace === undefined ? 'ClusterRole' : 'Role';
  const metadata = { ...id, labels };
  const role = { apiVersion, kind, metadata, rules };
  const binding = {
    apiVersion,
    kind: `${kind}Binding`,
    metadata,
    roleRef: { apiGroup: RBAC, kind, name: id.name },
    subjects: [{ kind: 'ServiceAccount', name, namespace }],
  };
  return rules.length > 0 ? [role, binding] : [];
}

/**
 * The name of a role outside the operator's namespace. It includes that namespace, so two installations never share a
 * role.
 */
export function sharedRoleNameOf({ name, namespace }: InstallationTarget): string {
  return `${namespace}:${name}`;
}
