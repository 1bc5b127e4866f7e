import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { GlobalApp, MEMBER_LABEL } from './global-app.ts';
import { GlobalAppReconciler } from './reconciler.ts';

const env = useTestCluster({ crds: [GlobalApp] });

test('an app moves from one member to another, whatever the fault', async () => {
  const inRegion = (region: string) => ({ image: 'shop:1', clusterSelector: { matchLabels: { region } } });
  await assertSurvives({
    cluster: env.cluster,
    resource: GlobalApp,
    operator: ({ kubeConfig, namespace }) =>
      new Operator({ kubeConfig }).register(new GlobalAppReconciler(), { namespaces: [namespace] }),
    async setup({ client, addMember }) {
      for (const region of ['eu', 'us']) {
        await client.create(Secret, {
          metadata: { name: region, labels: { [MEMBER_LABEL]: 'true', region } },
          stringData: { kubeconfig: await addMember(region) },
        });
      }
    },
    specs: [inRegion('eu'), inRegion('us')],
    budget: { trials: 6 },
  });
}, 900_000);
