import { isApiError, type InstallationTarget, type KubernetesClient } from '@steersman/core';
import { ClusterRole, Role } from '@steersman/core/kinds';
import type { Access, Rule, ScannedObject } from '@steersman/core/tooling';
import { sharedRoleNameOf } from '../manifests/rbac.ts';
import { NAME_LABEL } from '../target.ts';

/** Whether the generated RBAC lets the operator use all these verbs on the object. */
export function isAllowed(
  access: Access,
  target: InstallationTarget,
  { type, metadata }: ScannedObject,
  needed: readonly string[],
): boolean {
  const rules = [
    ...access.cluster,
    ...(metadata.namespace === target.namespace ? access.current : []),
    ...(access.namespaces.find(([namespace]) => namespace === metadata.namespace)?.[1] ?? []),
  ].filter(
    ({ apiGroups, resources, resourceNames }) =>
      holds(apiGroups, type.group) && holds(resources, type.plural) && !resourceNames,
  );
  return needed.every((verb) => rules.some(({ verbs }) => holds(verbs, verb)));
}

function holds(list: readonly string[], value: string): boolean {
  return list.includes(value) || list.includes('*');
}

/**
 * The kinds that the installed release has a controller for and this one has not, each as `<plural>.<group>`. The new
 * code has no trace of them, but the installed roles do. `ownGroups` are the API groups that the operator defines.
 */
export async function findRetiredKinds(
  client: KubernetesClient,
  target: InstallationTarget,
  access: Access,
  ownGroups: readonly string[],
): Promise<string[]> {
  const options = { allNamespaces: true, labelSelector: `${NAME_LABEL}=${target.name}` };
  const lists = await Promise.all(
    [client.list(ClusterRole, options), client.list(Role, options)].map((listing) =>
      listing.catch((error: unknown) => {
        if (!isApiError(error, 403)) throw error;
        return [];
      }),
    ),
  );
  const installed = lists
    .flat()
    .filter(
      ({ metadata }) => metadata.name === sharedRoleNameOf(target) || metadata.namespace === target.namespace,
    )
    .flatMap(({ rules = [] }) => rules);
  const planned = [...access.cluster, ...access.current, ...access.namespaces.flatMap(([, rules]) => rules)];
  const current = controlledKindsIn(planned, ownGroups);
  return [...new Set(controlledKindsIn(installed, ownGroups))].filter((kind) => !current.includes(kind));
}

/**
 * The own kinds that these rules show to be primaries. No other is patched without being created, or has rights on
 * `finalizers`.
 */
function controlledKindsIn(rules: readonly Partial<Rule>[], ownGroups: readonly string[]): string[] {
  return rules.flatMap(({ apiGroups = [], resources = [], verbs = [] }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((resource) => {
        const [plural, subresource] = resource.split('/');
        const isOnlyPatched = verbs.includes('patch') && !verbs.includes('create');
        const isControlled = ownGroups.includes(group) && (subresource === 'finalizers' || isOnlyPatched);
        return isControlled ? [`${plural}.${group}`] : [];
      }),
    ),
  );
}
