import { test } from '@jest/globals';
import { Deployment, Namespace, Pod, PodDisruptionBudget } from '@steersman/core/kinds';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { MAX_UNAVAILABLE } from './budgets.ts';
import { createOperator, UPKEEP_LABEL } from './operator.ts';
import { RECYCLE_AT } from './recycling.ts';

const env = useTestCluster();

const labels = { app: 'web' };
const spec = { containers: [{ name: 'web', image: 'web:1' }] };

test('budgets follow their annotation and a due Pod is evicted, whatever the fault', async () => {
  await assertSurvives({
    cluster: env.cluster,
    operator: ({ kubeConfig, namespace }) => createOperator({ kubeConfig, namespaces: [namespace] }),
    steps: [
      {
        name: 'create a Deployment and a Pod',
        async run({ client }) {
          const { apiVersion, kind, metadata } = await client.create(Deployment, {
            metadata: { name: 'web', annotations: { [MAX_UNAVAILABLE]: '1' } },
            spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
          });
          const ownerReferences = [
            { apiVersion, kind, name: 'web', uid: metadata.uid ?? '', controller: true },
          ];
          const annotations = { [RECYCLE_AT]: '@daily' };
          await client.create(Pod, { metadata: { name: 'old', annotations, ownerReferences }, spec });
        },
      },
      {
        name: 'label the namespace',
        run: ({ client, namespace }) =>
          client.patch(Namespace, namespace, { metadata: { labels: { [UPKEEP_LABEL]: 'true' } } }),
      },
      {
        name: 'allow a quarter',
        run: ({ client }) =>
          client.patch(Deployment, 'web', { metadata: { annotations: { [MAX_UNAVAILABLE]: '25%' } } }),
      },
    ],
    invariants: [
      {
        name: 'once there is a budget, the Pod has been evicted',
        check: async ({ client }) =>
          !(await client.get(PodDisruptionBudget, 'web')) || !(await client.get(Pod, 'old')),
      },
    ],
    budget: { trials: 8 },
  });
}, 900_000);
