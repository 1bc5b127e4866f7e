import {
  conditionsSchema,
  defineResource,
  FleetDependentResource,
  KubernetesDependentResource,
  Operator,
  type OperatorOptions,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import * as z from 'zod';

export const Banner = defineResource({
  group: 'lifetime.fleet.test.steersman.dev',
  version: 'v1',
  kind: 'Banner',
  scope: 'Cluster',
  spec: z.object({ members: z.array(z.string()), text: z.string() }),
  status: z.object({ conditions: conditionsSchema }),
});
export type Banner = ResourceOf<typeof Banner>;

/** An operator in the namespace `hub`, which has the members' Secrets too. */
export function bannerOperator(hub: string, options?: OperatorOptions) {
  const text = new KubernetesDependentResource(ConfigMap, {
    namespaces: 'current',
    desired: ({ spec }: Banner, { member }) => ({
      metadata: { namespace: member?.namespace },
      data: { text: spec.text },
    }),
  });
  const password = new KubernetesDependentResource(Secret, {
    namespaces: 'current',
    createOnly: true,
    desired: (_: Banner, { member }) => ({
      metadata: { namespace: member?.namespace },
      stringData: { password: crypto.randomUUID() },
    }),
  });
  const fleet = new FleetDependentResource({
    namespaces: [hub],
    members: ({ spec }: Banner) => spec.members.map((name) => ({ name, namespace: hub })),
    dependents: [text, password],
  });
  const lease = { leaseName: 'banners', leaseNamespace: hub, retryPeriod: '250ms' } as const;
  return new Operator({ sharding: { shards: 2, ...lease }, namespaces: [hub], ...options }).register(
    { reconcile() {} },
    { resource: Banner, workflow: { dependents: [fleet] } },
  );
}

/** The entry for the commands. */
export default bannerOperator(process.env['HUB'] ?? 'default');
