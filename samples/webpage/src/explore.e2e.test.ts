import { test } from '@jest/globals';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { scenario } from './scenario.ts';

const env = useTestCluster({ crds: [scenario.resource] });

test('survives crashes, failed writes, stale views and hand edits', async () => {
  await assertSurvives({ cluster: env.cluster, ...scenario, budget: { trials: 26 } });
}, 900_000);
