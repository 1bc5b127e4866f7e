import { test } from '@jest/globals';
import { Operator } from '@steersman/core';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Logbook } from './logbook.ts';
import { signAs } from './reconciler.ts';

const env = useTestCluster({ crds: [Logbook] });

test('a replica signs once, whatever the fault', async () => {
  await assertSurvives({
    cluster: env.cluster,
    resource: Logbook,
    operator: ({ kubeConfig, namespace }) =>
      new Operator({ kubeConfig, leaderElection: true }).register(signAs('a'), {
        resource: Logbook,
        namespaces: [namespace],
      }),
    budget: { trials: 12 },
  });
}, 900_000);
