import { expect, test } from '@jest/globals';
import { getCondition, Operator } from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { eventually, TestCluster } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { GlobalApp, MEMBER_LABEL } from './global-app.ts';
import { GlobalAppReconciler } from './reconciler.ts';

const env = useTestCluster({ crds: [GlobalApp], rbac: true });
const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };

test('an app follows its selector as members come, fail and go', async () => {
  // The hub is a member too. The other is a control plane of its own.
  const remote = await TestCluster.start({ garbageCollector: false });
  env.defer(() => remote.stop());
  const operator = new Operator({ kubeConfig: env.kubeConfig, logger }).register(new GlobalAppReconciler());
  const join = async (name: string, cluster: TestCluster) => {
    const namespace = await cluster.createNamespace();
    env.defer(cluster.simulateWorkloads({ namespace }));
    await env.client.create(Secret, {
      metadata: { name, labels: { [MEMBER_LABEL]: 'true', region: 'eu' } },
      stringData: { kubeconfig: await cluster.memberKubeConfigFor(operator, namespace) },
    });
    return cluster.client.inNamespace(namespace);
  };
  const shop = () => env.client.get(GlobalApp, 'shop');
  const reports = (members: object[]) =>
    eventually(async () => expect((await shop())?.status?.members).toEqual(members));
  const ready = (name: string) => ({ name, state: 'ready', readyReplicas: 2 });

  const paris = await join('paris', remote);
  await env.start(operator);
  await env.client.create(GlobalApp, {
    metadata: { name: 'shop' },
    spec: { image: 'shop:1', replicas: 2, clusterSelector: { matchLabels: { region: 'eu' } } },
  });
  await reports([ready('paris')]);
  expect((await paris.get(ConfigMap, 'shop'))?.data).toEqual({ CLUSTER: 'paris' });
  expect((await paris.get(Deployment, 'shop'))?.metadata.ownerReferences).toBeUndefined();

  const berlin = await join('berlin', env.cluster);
  await reports([ready('berlin'), ready('paris')]);
  await paris.patch(ConfigMap, 'shop', { data: { CLUSTER: 'edited' } });
  await eventually(async () => expect((await paris.get(ConfigMap, 'shop'))?.data?.CLUSTER).toBe('paris'));

  await env.client.delete(Secret, 'berlin');
  await reports([ready('paris')]);
  expect([await berlin.list(Deployment), await berlin.get(ConfigMap, 'shop')]).toEqual([[], undefined]);
  await eventually(async () => expect(await env.client.get(Secret, 'berlin')).toBeUndefined());

  const rome = await join('rome', env.cluster);
  await reports([ready('paris'), ready('rome')]);
  await remote.stop();
  await reports([{ name: 'paris', state: 'unreachable' }, ready('rome')]);
  expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);

  await env.client.delete(GlobalApp, 'shop');
  await eventually(async () =>
    expect(getCondition(await shop(), 'Ready')?.message).toContain('steersman.dev/abandon-members=paris'),
  );
  expect(await rome.list(Deployment)).toEqual([]);
  const annotations = { 'steersman.dev/abandon-members': 'paris' };
  await env.client.patch(GlobalApp, 'shop', { metadata: { annotations } });
  await eventually(async () => expect(await shop()).toBeUndefined());
}, 180_000);
