import type { InstallationTarget, KubernetesObject } from '@steersman/core';
import type { Access, Rule } from '@steersman/core/tooling';

const RBAC = 'rbac.authorization.k8s.io';

/** The operator's ServiceAccount, with its roles and their bindings. */
export function rbacObjects(access: Access, target: InstallationTarget): KubernetesObject[] {
  const { name, namespace, podLabels: labels } = target;
  const grant = (kind: string, rules: Rule[], roleName: string, place?: string): KubernetesObject[] => {
    const apiVersion = `${RBAC}/v1`;
    const metadata = { name: roleName, namespace: place, labels };
    const role = { apiVersion, kind, metadata, rules };
    const binding = {
      apiVersion,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: RBAC, kind, name: roleName },
      subjects: [{ kind: 'ServiceAccount', name, namespace }],
    };
    return rules.length > 0 ? [role, binding] : [];
  };
  const sharedName = sharedRoleNameOf(target);
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace, labels } },
    ...grant('ClusterRole', access.cluster, sharedName),
    ...grant('Role', access.current, name, namespace),
    ...access.namespaces.flatMap(([place, rules]) => grant('Role', rules, sharedName, place)),
  ];
}

/**
 * The name of a role outside the operator's namespace. It includes that namespace, so two installations never share a
 * role.
 */
export function sharedRoleNameOf({ name, namespace }: InstallationTarget): string {
  return `${namespace}:${name}`;
}
