import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, test } from '@jest/globals';
import { ConfigMap, Pod, Service } from '@steersman/core/kinds';
import { useTestCluster } from '../jest/use-test-cluster.ts';
import { descendantsOf, startOwner, survivors } from '../process/owner.fixture.ts';
import { eventually, waitFor } from '../wait-for.ts';
import { TestCluster } from './test-cluster.ts';

const env = useTestCluster({
  simulateWorkloads: true,
  dedicated: {
    apiServerFlags: ['--service-cluster-ip-range=10.7.0.0/24'],
    admissionPlugins: ['AlwaysPullImages'],
  },
});

const pod = { metadata: { name: 'app' }, spec: { containers: [{ name: 'main', image: 'nginx:1' }] } };

test('takes flags and admission plugins, and KUBECONFIG points at it', async () => {
  const service = await env.client.create(Service, {
    metadata: { name: 'app' },
    spec: { ports: [{ port: 80 }] },
  });
  expect(service.spec?.clusterIP).toMatch(/^10\.7\.0\./);
  expect((await env.client.create(Pod, pod)).spec?.containers[0]?.imagePullPolicy).toBe('Always');
  expect(process.env['KUBECONFIG']).toBe(env.cluster.kubeConfigPath);
});

test('after a restart the data is there, and garbage collection and workloads go on', async () => {
  const { apiVersion, kind, metadata } = await env.client.create(ConfigMap, { metadata: { name: 'owner' } });
  await env.cluster.restartApiServer(() => expect(env.client.create(Pod, pod)).rejects.toThrow());

  const ownerReferences = [{ apiVersion, kind, name: 'owner', uid: metadata.uid! }];
  await env.client.create(Pod, { ...pod, metadata: { name: 'app', ownerReferences } });
  await waitFor(
    () => env.client.get(Pod, 'app'),
    ({ status }) => status?.phase === 'Running',
  );
  expect(await env.client.delete(ConfigMap, 'owner')).toBe('gone');
  await waitFor(
    () => env.client.get(Pod, 'app'),
    (found) => found === undefined,
  );
});

test("a bad flag fails the start with the server's message", async () => {
  await expect(TestCluster.start({ apiServerFlags: ['--no-such=1'] })).rejects.toThrow(
    'unknown flag: --no-such',
  );
  await expect(TestCluster.start({ apiServerFlags: ['--v', '2'] })).rejects.toThrow('--name=value');
});

test('no process or folder outlives a killed owner', async () => {
  const owner = await startOwner(
    'console.log(JSON.stringify((await testing.TestCluster.start()).kubeConfigPath));',
  );
  // The supervisor, etcd, the API server and the controller manager.
  const family = await waitFor(
    () => descendantsOf(owner.pid),
    (pids) => pids.length === 4,
  ).finally(() => process.kill(owner.pid, 'SIGKILL'));
  await eventually(() =>
    expect([survivors(family), existsSync(dirname(owner.printed))]).toEqual([[], false]),
  );
});
