import {
  defineResource,
  ExternalDependentResource,
  KubernetesDependentResource,
  Operator,
  type OperatorOptions,
} from '@steersman/core';
import { ConfigMap, Secret, ServiceAccount } from '@steersman/core/kinds';

export const vaultType = (group: string) => defineResource({ group, version: 'v1', kind: 'Vault' });

/** What the operator has done outside the cluster. */
export class Outside {
  readonly buckets = new Set<string>();
  readonly cleanedUp: string[] = [];
  isFailing = false;
}

/** Serves a kind of its own, which has an external resource with state, and also a built-in kind. */
export function vaultOperator(group: string, outside = new Outside(), options: OperatorOptions = {}) {
  const bucket = new ExternalDependentResource({
    name: 'bucket',
    desired: ({ metadata }) => ({ id: metadata.name }),
    fetch: (_, { recorded }) => (recorded && outside.buckets.has(recorded) ? { id: recorded } : undefined),
    state: { in: ConfigMap, of: ({ id }) => id },
    create: ({ id }) => (outside.buckets.add(id), { id }),
    delete({ id }) {
      if (outside.isFailing) throw new Error('The service is down.');
      outside.buckets.delete(id);
    },
  });
  const keys = new KubernetesDependentResource(Secret, {
    desired: () => ({ stringData: { key: 'sesame' } }),
  });
  const audit = new KubernetesDependentResource(Secret, {
    name: 'audit',
    deletionPolicy: 'Retain',
    desired: ({ metadata }) => ({ metadata: { name: `${metadata.name}-audit` } }),
  });
  return new Operator(options)
    .register(
      { reconcile() {} },
      { resource: vaultType(group), workflow: { dependents: [bucket, keys, audit] } },
    )
    .register(
      { reconcile() {}, cleanup: ({ metadata }) => void outside.cleanedUp.push(metadata.name) },
      { resource: ServiceAccount, name: group, labelSelector: 'vault' },
    );
}

export default vaultOperator(process.env.GROUP ?? 'uninstall.cli.test');
