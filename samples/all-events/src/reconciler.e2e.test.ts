import { expect, test } from '@jest/globals';
import { getCondition, Operator } from '@steersman/core';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { FeatureFlag } from './feature-flag.ts';
import { FeatureFlagReconciler, type Audit } from './reconciler.ts';

const env = useTestCluster({ crds: [FeatureFlag], rbac: true });

const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };
const get = (name: string) => env.client.get(FeatureFlag, name);
const create = (name: string, spec: { enabled: boolean; audited?: boolean }) =>
  env.client.create(FeatureFlag, { metadata: { name }, spec });

async function start(audit: Audit = async () => {}) {
  const reconciler = new FeatureFlagReconciler(audit);
  const options = { namespaces: [env.namespace], retry: { initialInterval: 10 } };
  const operator = await env.start(
    new Operator({ kubeConfig: env.kubeConfig, logger }).register(reconciler, options),
  );
  return { operator, flag: (name: string) => reconciler.flags.get(`${env.namespace}/${name}`) };
}

test('a plain flag has no finalizer, follows a re-creation, and leaves the memory when deleted', async () => {
  const { flag } = await start();
  await create('dark-mode', { enabled: true });
  await waitFor(() => flag('dark-mode'));
  expect(await env.client.delete(FeatureFlag, 'dark-mode')).toBe('gone');
  await create('dark-mode', { enabled: false });
  await waitFor(() => flag('dark-mode') === false);
  await env.client.delete(FeatureFlag, 'dark-mode');
  await waitFor(() => flag('dark-mode') === undefined);
});

test('an audited flag stays until its removal is recorded, through downtime and a failure', async () => {
  const first = await start();
  await create('payments', { enabled: true, audited: true });
  await waitFor(() => first.flag('payments'));
  await first.operator.stop();
  expect(await env.client.delete(FeatureFlag, 'payments')).toBe('terminating');

  const attempts: string[] = [];
  await start(async ({ metadata }) => {
    if (attempts.push(metadata.name) === 1) throw new Error('The audit log is unreachable.');
  });
  await waitFor(async () => (await get('payments')) === undefined);
  expect(attempts).toEqual(['payments', 'payments']);
});

test('a flag that is no longer audited loses its finalizer', async () => {
  const { flag } = await start();
  await create('payments', { enabled: true, audited: true });
  await waitFor(() => flag('payments'));
  await env.client.patch(FeatureFlag, 'payments', { spec: { audited: false } });
  await waitFor(async () => getCondition(await get('payments'), 'Ready')?.observedGeneration === 2);
  expect(await env.client.delete(FeatureFlag, 'payments')).toBe('gone');
});
