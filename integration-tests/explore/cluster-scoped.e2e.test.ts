/** A cluster-scoped primary that makes a namespace of its own, and runs a Job there once. */
import { expect, test } from '@jest/globals';
import {
  conditionsSchema,
  defineResource,
  isConditionTrue,
  isReady,
  KubernetesDependentResource,
  Operator,
  type KubeConfig,
  type ResourceOf,
} from '@steersman/core';
import { Job, Namespace } from '@steersman/core/kinds';
import { assertSurvives, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';

const Preview = defineResource({
  group: 'explore.steersman.dev',
  version: 'v1',
  kind: 'Preview',
  scope: 'Cluster',
  spec: z.object({ image: z.string() }),
  status: z.object({ conditions: conditionsSchema }),
});
type Preview = ResourceOf<typeof Preview>;

const env = useTestCluster({ crds: [Preview], dedicated: true, simulateWorkloads: true });

const namespaceOf = ({ metadata }: Preview) => `preview-${metadata.name}`;
const namespace = new KubernetesDependentResource(Namespace, {
  desired: (preview: Preview) => ({ metadata: { name: namespaceOf(preview) } }),
});
const seed = new KubernetesDependentResource(Job, {
  createOnly: true,
  desired: (preview: Preview) => ({
    metadata: { name: 'seed', namespace: namespaceOf(preview) },
    spec: {
      ttlSecondsAfterFinished: 600,
      template: {
        spec: { restartPolicy: 'Never', containers: [{ name: 'seed', image: preview.spec.image }] },
      },
    },
  }),
});
const operator = ({ kubeConfig }: { kubeConfig: KubeConfig }) =>
  new Operator({ kubeConfig, logLevel: 'silent' }).register(
    { reconcile() {} },
    {
      resource: Preview,
      workflow: {
        dependents: [namespace, { dependent: seed, dependsOn: [namespace], readyPostcondition: isReady }],
      },
    },
  );

test('survives faults', async () => {
  const { faults } = await assertSurvives({
    cluster: env.cluster,
    resource: Preview,
    operator,
    specs: [{ image: 'a' }, { image: 'b' }],
    faults: ['recreatedPrimary'],
  });
  expect(faults.recreatedPrimary).toEqual({ planned: 2, tried: 2 });
}, 120_000);

test('on a dedicated cluster, workloads become ready in any namespace', async () => {
  await env.start(operator(env));
  await env.client.create(Preview, { metadata: { name: 'one' }, spec: { image: 'a' } });
  await waitFor(
    () => env.client.get(Preview, 'one'),
    (preview) => isConditionTrue(preview, 'Ready'),
  );
});
