import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Namespace, Secret } from '@steersman/core/kinds';
import { SecretReplicationReconciler } from './reconciler.ts';
import { CONSENT_LABEL, SecretReplication } from './secret-replication.ts';

// The primaries are cluster-scoped, so the operators of other test files would meet them.
const env = useTestCluster({ crds: [SecretReplication], dedicated: true });

test('the copies follow the source and the selector, whatever the fault', async () => {
  const name = 'registry';
  const selecting =
    (team: string) =>
    ({ namespace }: { namespace: string }) => ({
      source: { namespace, name },
      namespaceSelector: { matchLabels: { team: `${namespace}-${team}` } },
    });
  await assertSurvives({
    cluster: env.cluster,
    resource: SecretReplication,
    operator: ({ kubeConfig }) => new Operator({ kubeConfig }).register(new SecretReplicationReconciler()),
    async setup({ client, namespace }) {
      await client.create(Secret, {
        metadata: { name, labels: { [CONSENT_LABEL]: 'true' } },
        stringData: { token: 'one' },
      });
      for (const team of [`${namespace}-a`, `${namespace}-b`])
        await client.create(Namespace, { metadata: { name: team, labels: { team } } });
    },
    specs: [selecting('a'), selecting('b')],
    budget: { trials: 10 },
  });
}, 900_000);
