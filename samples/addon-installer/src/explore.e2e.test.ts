import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { ConfigMap, Role, RoleBinding, ServiceAccount } from '@steersman/core/kinds';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Addon } from './addon.ts';
import { AddonReconciler } from './reconciler.ts';

const env = useTestCluster({ crds: [Addon] });

const RELEASES = {
  first: `
{ apiVersion: v1, kind: ConfigMap, metadata: { name: settings }, data: { level: one } }
---
{ apiVersion: v1, kind: Service, metadata: { name: web }, spec: { ports: [{ port: 80 }] } }`,
  // One object changes, one kind goes, and another comes.
  second: `
{ apiVersion: v1, kind: ConfigMap, metadata: { name: settings }, data: { level: two } }
---
{ apiVersion: v1, kind: ServiceAccount, metadata: { name: web } }`,
};

test('the installed objects follow the release, whatever the fault', async () => {
  const metadata = { name: 'installer' };
  await assertSurvives({
    cluster: env.cluster,
    resource: Addon,
    operator: ({ kubeConfig, namespace }) =>
      new Operator({ kubeConfig }).register(new AddonReconciler(), { namespaces: [namespace] }),
    async setup({ client }) {
      await client.create(ServiceAccount, { metadata });
      await client.create(Role, { metadata, rules: [{ apiGroups: [''], resources: ['*'], verbs: ['*'] }] });
      await client.create(RoleBinding, {
        metadata,
        roleRef: { apiGroup: Role.group, kind: 'Role', ...metadata },
        subjects: [{ kind: 'ServiceAccount', ...metadata }],
      });
      for (const [name, text] of Object.entries(RELEASES))
        await client.create(ConfigMap, { metadata: { name }, data: { 'all.yaml': text } });
    },
    specs: Object.keys(RELEASES).map((configMap) => ({ configMap, serviceAccount: metadata.name })),
    budget: { trials: 6 },
  });
}, 900_000);
