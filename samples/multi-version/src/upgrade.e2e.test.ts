import { expect, test } from '@jest/globals';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { createOperator } from './operator.ts';
import { Backup, BackupV1 } from './versions.ts';

// The cluster is as the first release left it. It is a dedicated one, since a conversion webhook is cluster-wide.
const env = useTestCluster({ dedicated: { crds: [BackupV1], garbageCollector: false }, rbac: true });

test('objects stored as v1 are reconciled and stored as v2, and v1 clients go on working', async () => {
  await env.client.create(BackupV1, { metadata: { name: 'old' }, spec: { bucket: 'a', keepDays: 30 } });
  await env.start(createOperator({ kubeConfig: env.kubeConfig, logLevel: 'silent' }, 0));

  const summary = async () => (await env.client.get(Backup, 'old'))?.status?.summary;
  await waitFor(summary, (text) => text === '30 days in a');
  await waitFor(
    () => env.client.get(CustomResourceDefinition, 'backups.samples.steersman.dev'),
    (crd) => crd?.status?.storedVersions?.join() === 'v2',
  );

  await env.client.patch(Backup, 'old', { spec: { buckets: ['a', 'b'] } });
  await env.client.edit(BackupV1, 'old', ({ spec }) => (spec.keepDays = 20));
  await waitFor(summary, (text) => text === '20 days in a, b');

  await expect(env.client.patch(BackupV1, 'old', { spec: { keepDays: 1 } })).rejects.toThrow(
    'lower it in steps',
  );
  await expect(env.client.patch(BackupV1, 'old', { spec: { bucket: 'b' } })).rejects.toThrow(
    'a bucket twice',
  );
  const created = await env.client.create(BackupV1, { metadata: { name: 'new' }, spec: { bucket: 'c' } });
  expect(created.metadata.annotations).toEqual({ 'samples.steersman.dev/created-by': 'admin' });
});
