import { test } from '@jest/globals';
import { assertSurvives } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { createOperator } from './operator.ts';
import { Backup, BackupV1 } from './versions.ts';

// A conversion webhook is cluster-wide.
const env = useTestCluster({ dedicated: { crds: [BackupV1], garbageCollector: false } });

test('the operator survives faults with its webhooks in the path of each write', async () => {
  await assertSurvives({
    cluster: env.cluster,
    resource: Backup,
    operator: ({ kubeConfig, namespace }) => createOperator({ kubeConfig, namespaces: [namespace] }),
    specs: [{ buckets: ['a'] }, { buckets: ['a', 'b'], retention: { days: 30 } }],
    budget: { trials: 6 },
  });
}, 900_000);
