import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Tomcat, Webapp } from './resources.ts';
import { TomcatReconciler } from './tomcat-reconciler.ts';
import { WebappReconciler } from './webapp-reconciler.ts';

const env = useTestCluster({ crds: [Tomcat, Webapp] });

test('the two controllers survive faults together', async () => {
  const archive = (version: number) => `https://example.com/shop-${version}.war`;
  await assertSurvives({
    cluster: env.cluster,
    operator: ({ kubeConfig, namespace }) =>
      new Operator({ kubeConfig, namespaces: [namespace] })
        .register(new TomcatReconciler())
        .register(new WebappReconciler()),
    steps: [
      {
        name: 'create a Webapp',
        run: ({ client }) =>
          client.create(Webapp, {
            metadata: { name: 'shop' },
            spec: { tomcat: 'main', archive: archive(1) },
          }),
      },
      {
        name: 'create its Tomcat',
        run: ({ client }) => client.create(Tomcat, { metadata: { name: 'main' }, spec: {} }),
      },
      {
        name: 'release a new archive',
        run: ({ client }) => client.patch(Webapp, 'shop', { spec: { archive: archive(2) } }),
      },
      {
        name: 'move the Webapp away',
        run: ({ client }) => client.patch(Webapp, 'shop', { spec: { tomcat: 'other' } }),
      },
    ],
    budget: { trials: 13 },
  });
}, 900_000);
