import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { getCondition, Operator, parseManifests, untypedResource } from '@steersman/core';
import { ConfigMap, Role, RoleBinding, Secret, Service, ServiceAccount } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Addon } from './addon.ts';
import { AddonReconciler } from './reconciler.ts';

const env = useTestCluster({ crds: [Addon], rbac: true });

const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };
const reports = (reason: string, text = '') =>
  waitFor(
    () => env.client.get(Addon, 'greeter'),
    (addon) =>
      getCondition(addon, 'Ready')?.reason === reason && getCondition(addon, 'Ready')?.message.includes(text),
  );
const setFiles = (data: Record<string, string | null>) =>
  env.client.patch(ConfigMap, 'greeter-files', { data });
const greeting = async () => (await env.client.get(ConfigMap, 'greeter'))?.data?.greeting;

/** Starts the operator, and applies the file that the README applies. */
async function install() {
  const options = { kubeConfig: env.kubeConfig, logger, retry: { initialInterval: 50, maxInterval: 200 } };
  await env.start(new Operator(options).register(new AddonReconciler(), { namespaces: [env.namespace] }));
  for (const object of parseManifests(readFileSync(new URL('../greeter.yaml', import.meta.url))))
    await env.client.create(untypedResource({ apiVersion: object.apiVersion, kind: object.kind }), object);
  return reports('ReconcileSucceeded');
}

test('an add-on is installed, repaired, upgraded and removed, and a broken release harms nothing', async () => {
  expect((await install())?.status?.objects).toBe(2);
  await env.client.patch(ConfigMap, 'greeter', { data: { greeting: 'edited' } });
  await waitFor(greeting, (text) => text === 'hello');

  await setFiles({ 'greeter.yaml': 'apiVersion: v1\nkind: ConfigMap\n  metadata: {' });
  await reports('ReconcileFailed', 'greeter.yaml:2: ');
  await env.client.delete(ConfigMap, 'greeter-files');
  await reports('ReconcileFailed', '"greeter-files" does not exist');
  expect(await env.client.get(Service, 'greeter')).toBeDefined();

  const release =
    '\uFEFFapiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: greeter}\r\ndata: {greeting: hi}\r\n';
  await env.client.create(ConfigMap, {
    metadata: { name: 'greeter-files' },
    binaryData: { 'from-powershell.yaml': Buffer.from(release, 'utf16le').toString('base64') },
  });
  expect((await reports('ReconcileSucceeded'))?.status?.objects).toBe(1);
  expect([await greeting(), await env.client.get(Service, 'greeter')]).toEqual(['hi', undefined]);

  await env.client.delete(Addon, 'greeter');
  await waitFor(
    () => env.client.get(Addon, 'greeter'),
    (addon) => !addon,
  );
  expect(await greeting()).toBeUndefined();
});

test('an Addon gets no more than its account has, and can go once that account has', async () => {
  await install();
  const elsewhere = await env.cluster.createNamespace();
  await setFiles({
    'more.yaml': `
      { apiVersion: v1, kind: List, items: [
        { apiVersion: v1, kind: Secret, metadata: { name: other-kind } },
        { apiVersion: v1, kind: ConfigMap, metadata: { name: other-place, namespace: ${elsewhere} } } ] }`,
  });
  await reports('ReconcileFailed', `"${env.namespace}/installer" may not do this`);
  expect(await env.client.get(Secret, 'other-kind')).toBeUndefined();
  expect(await env.client.get(ConfigMap, { name: 'other-place', namespace: elsewhere })).toBeUndefined();

  // A deleted namespace takes these with it, in any order.
  for (const type of [RoleBinding, Role, ServiceAccount]) await env.client.delete(type, 'installer');
  await env.client.delete(Addon, 'greeter');
  await waitFor(
    () => env.client.get(Addon, 'greeter'),
    (addon) => !addon,
  );
});
