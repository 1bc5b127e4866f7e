import type { KubernetesClient } from '@steersman/core';
import { ClusterRole } from '@steersman/core/kinds';

/** Each is a part of the next. */
const AGGREGATED = ['view', 'edit', 'admin'];

/**
 * Gives the roles `view`, `edit` and `admin` their rules. While they are empty, anybody may bind them, and a binding
 * grants nothing. Kubernetes' own controller would fill them only some time after the first test has begun.
 */
export async function aggregateBuiltInRoles(client: KubernetesClient): Promise<void> {
  for (const name of AGGREGATED) {
    const labelSelector = `rbac.authorization.k8s.io/aggregate-to-${name}=true`;
    const parts = await client.list(ClusterRole, { labelSelector });
    await client.patch(ClusterRole, name, { rules: parts.flatMap(({ rules }) => rules ?? []) });
  }
}
