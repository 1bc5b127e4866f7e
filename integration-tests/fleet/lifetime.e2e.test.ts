import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import {
  FleetDependentResource,
  getCondition,
  KubernetesDependentResource,
  Operator,
  ReadOnlyDependentResource,
  type KubernetesClient,
  type ResourceType,
} from '@steersman/core';
import { ConfigMap, Namespace, Secret } from '@steersman/core/kinds';
import { OperatorProbe } from '@steersman/core/tooling';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { steersman } from '../cli/command.fixture.ts';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { captureLog } from '../support/log.fixture.ts';
import { Banner, bannerOperator } from './banner.fixture.ts';
import { kubeConfigIn, Spread } from './fleet.fixture.ts';

const env = useTestCluster({ crds: [Spread, Banner] });

const reports = (client: KubernetesClient, type: ResourceType, name: string, message: string | RegExp) =>
  eventually(async () => {
    const primary = await client.get(type, name);
    const ready = getCondition(primary, 'Ready');
    expect(ready?.message).toMatch(message);
    if (ready?.status === 'True') expect(ready.observedGeneration).toBe(primary?.metadata.generation);
  });

const cachedConfigMaps = (operator: Operator) =>
  new OperatorProbe(operator).informers
    .filter(({ spec }) => spec.type.kind === 'ConfigMap')
    .flatMap(({ store }) => [...store.values()].map((entry) => entry.read() as ConfigMap));

test('a cluster-scoped primary under shards and generated RBAC, through a pause, a restore and an uninstall', async () => {
  const hub = env.namespace;
  const log = captureLog();
  const refusals: (readonly string[])[] = [];
  const start = async () => {
    const operator = bannerOperator(hub, { kubeConfig: env.kubeConfig, logger: log.logger });
    refusals.push(await env.cluster.restrictToRbac(operator, hub));
    return env.start(operator);
  };
  const addMember = async (name: string) => {
    const namespace = await env.cluster.createNamespace();
    const kubeconfig = await env.cluster.memberKubeConfigFor(bannerOperator(hub), namespace);
    await env.client.create(Secret, { metadata: { name }, stringData: { kubeconfig } });
    const client = env.cluster.client.inNamespace(namespace);
    const texts = async () => (await client.list(ConfigMap)).map(({ data }) => data?.['text']);
    const passwords = async () => (await client.list(Secret)).map(({ data }) => data?.['password']);
    return { namespace, client, texts, passwords };
  };
  const [a, b] = await Promise.all([addMember('a'), addMember('b')]);
  // One is in each shard.
  const names = ['east', 'west'];
  const place = (name: string, members: string[], text: string) =>
    env.client.apply(Banner, { metadata: { name }, spec: { members, text } });
  const areReady = () => Promise.all(names.map((name) => reports(env.client, Banner, name, /^$/)));
  const command = (...words: string[]) =>
    steersman([...words, fileURLToPath(new URL('banner.fixture.ts', import.meta.url)), '-n', hub], {
      env: { HUB: hub },
    });

  const first = await start();
  for (const name of names) await place(name, ['a', 'b'], 'one');
  await areReady();
  const passwords = await Promise.all([a.passwords(), b.passwords()]);
  const second = await start();
  // Each replica holds the ConfigMap of its own primary in each member, and not the other's.
  await eventually(() =>
    expect([first, second].map((operator) => cachedConfigMaps(operator).length)).toEqual([2, 2]),
  );
  for (const name of names) await a.client.delete(ConfigMap, name);
  await eventually(async () => expect(await a.texts()).toEqual(['one', 'one']));

  const pause = (value: string | null) =>
    env.client.patch(Banner, 'east', { metadata: { annotations: { 'steersman.dev/paused': value } } });
  await pause('true');
  for (const name of names) await place(name, ['a'], 'two');
  await reports(env.client, Banner, 'east', /paused/i);
  await reports(env.client, Banner, 'west', /^$/);
  expect([await a.texts(), await b.texts()]).toEqual([['one', 'two'], ['one']]);
  await Promise.all([first.stop(), second.stop()]);

  await pause(null);
  const restore = await backUpAndLose(env.client, [Banner, Secret]);
  await restore();
  const plan = await command('plan');
  expect(plan.stdout).toContain(`change ConfigMap ${a.namespace}/east in the member ${hub}/a`);
  expect(plan.stdout).toContain(`delete ConfigMap ${b.namespace}/east in the member ${hub}/b`);
  expect(plan.stdout).toContain('Problems: 0');
  const third = await start();
  await areReady();
  expect([await a.texts(), await b.texts()]).toEqual([['two', 'two'], []]);
  expect(await Promise.all([a.passwords(), b.passwords()])).toEqual(passwords);

  const uninstalling = command('uninstall', '--delete-data', '--yes', '--timeout', '20');
  await eventually(async () => expect(await env.client.list(Banner)).toEqual([]), { timeout: 30_000 });
  // The command would scale a Deployment down here, and waits for the Leases to be given up.
  await third.stop();
  const uninstall = await uninstalling;
  expect(uninstall).toMatchObject({ code: 0 });
  expect(uninstall.stdout).toContain(`Banner east, with its objects in the members ${hub}/a, ${hub}/b`);
  for (const member of [a, b]) expect([await member.texts(), await member.passwords()]).toEqual([[], []]);
  expect((await env.client.list(Secret)).flatMap(({ metadata }) => metadata.finalizers ?? [])).toEqual([]);
  expect(refusals.flat()).toEqual([]);
});

test('tenants in selected namespaces share a member, and cannot record one that they were not given', async () => {
  const hub = env.namespace;
  const [proxy, remote] = await Promise.all([env.startProxy(), env.cluster.createNamespace()]);
  const kubeconfig = kubeConfigIn(remote, proxy.kubeConfigPath);
  await env.client.create(Secret, { metadata: { name: 'shared' }, stringData: { kubeconfig } });
  const member = env.cluster.client.inNamespace(remote);
  for (const name of ['site', 'unrelated'])
    await member.create(ConfigMap, { metadata: { name }, data: { text: name } });
  const select = (name: string, value: string | null) =>
    env.cluster.client.patch(Namespace, name, { metadata: { labels: { tenants: value } } });
  const addTenant = async () => {
    const namespace = await env.cluster.createNamespace();
    await select(namespace, hub);
    return { namespace, client: env.cluster.client.inNamespace(namespace) };
  };
  const [paying, other] = await Promise.all([addTenant(), addTenant()]);

  const site = new ReadOnlyDependentResource<ConfigMap, Spread>(ConfigMap, {
    name: 'site',
    namespaces: 'current',
    primaryToSecondaryMapper: () => ({ name: 'site', namespace: remote }),
  });
  const text = new KubernetesDependentResource(ConfigMap, {
    desired: (_: Spread, context) => ({
      metadata: { namespace: remote },
      data: context.getSecondaryResource(site)?.data,
    }),
  });
  const deletedFor: unknown[] = [];
  const custom = {
    name: 'custom',
    reconcile: () => ({ operation: 'unchanged' as const }),
    delete({ metadata }: Spread) {
      deletedFor.push(metadata.namespace);
      return { operation: 'unchanged' as const };
    },
  };
  const fleet = new FleetDependentResource({
    namespaces: [hub],
    members: ({ metadata, spec }: Spread) =>
      metadata.namespace === paying.namespace ? spec.members.map((name) => ({ name, namespace: hub })) : [],
    dependents: [site, { dependent: text, dependsOn: [site] }, custom],
  });
  const start = () =>
    env.start(
      new Operator({
        kubeConfig: env.kubeConfig,
        namespaceSelector: `tenants=${hub}`,
        logger: captureLog().logger,
      }).register({ reconcile() {} }, { resource: Spread, workflow: { dependents: [fleet] } }),
    );
  const first = await start();
  for (const { client } of [paying, other]) {
    await client.create(Spread, { metadata: { name: 'x' }, spec: { members: ['shared'] } });
    await reports(client, Spread, 'x', /^$/);
  }
  await member.patch(ConfigMap, 'site', { data: { text: 'moved' } });
  await eventually(async () => expect((await member.get(ConfigMap, 'x'))?.data).toEqual({ text: 'moved' }));
  expect(cachedConfigMaps(first).find(({ metadata }) => metadata.name === 'unrelated')).not.toHaveProperty(
    'data',
  );

  // A Secret that is replaced loses its key, and gets another.
  const KEY = 'steersman.dev/member-key';
  const recordOf = async () => (await paying.client.get(Spread, 'x'))!.metadata.annotations;
  const signed = await recordOf();
  await env.client.patch(Secret, 'shared', { metadata: { annotations: { [KEY]: null } } });
  await eventually(async () => expect(await recordOf()).not.toEqual(signed));

  // The other tenant copies the whole record, with its proof.
  const annotations = await recordOf();
  await other.client.patch(Spread, 'x', { metadata: { annotations } });
  await reports(other.client, Spread, 'x', 'does not confirm that members() has ever chosen it');
  await first.stop();

  // The real record still counts in a new process. The forged one does not even keep the Secret.
  await paying.client.patch(Spread, 'x', { spec: { members: [] } });
  await start();
  await eventually(async () => expect(await member.get(ConfigMap, 'x')).toBeUndefined());
  const finalizers = async () => (await env.client.get(Secret, 'shared'))?.metadata.finalizers ?? [];
  await eventually(async () => expect(await finalizers()).toEqual([]));
  await other.client.delete(Spread, 'x');
  await reports(other.client, Spread, 'x', 'steersman.dev/abandon-members');
  expect(new Set(deletedFor)).toEqual(new Set([paying.namespace]));

  // A tenant that is let go has not left its member, so the Secret has to stay for it.
  await paying.client.patch(Spread, 'x', { spec: { members: ['shared'] } });
  await reports(paying.client, Spread, 'x', /^$/);
  await select(paying.namespace, null);
  await eventually(() => expect(proxy.openSockets).toBe(0));
  await env.client.delete(Secret, 'shared');
  await paying.client.delete(Spread, 'x');
  await select(paying.namespace, hub);
  await eventually(async () => expect(await paying.client.get(Spread, 'x')).toBeUndefined());
  expect(await member.get(ConfigMap, 'x')).toBeUndefined();
  await eventually(async () => expect(await env.client.get(Secret, 'shared')).toBeUndefined());

  const requests = JSON.stringify(proxy.requests());
  for (const { namespace } of [paying, other]) expect(requests).not.toContain(`namespaces/${namespace}`);
});
