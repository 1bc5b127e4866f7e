/** The release stores all that controllers store, and today's build takes over. */
import assert from 'node:assert/strict';
import { join } from 'node:path';
import type { TestContext } from 'node:test';
import type { KubernetesClient } from '@steersman/core';
import { ConfigMap, Deployment, Namespace, Secret } from '@steersman/core/kinds';
import { Cloud } from './cloud.ts';
import { Shop } from './programs/kinds.ts';
import type { Launch } from './programs/shops.ts';
import { Replicas } from './replicas.ts';
import { terminate, until, withOperators, type Rig } from './rig.ts';
import * as shops from './shops.ts';
import { assertKept, assertStores, leases, snapshot, workloadsOf, type Snapshot } from './stored.ts';

/** How the operator is deployed. Its Leases always have their default names. */
export interface Arrangement {
  /** Today's build registers them in reverse order, which must not change the Lease that replicas meet at. */
  readonly controllers: Launch['controllers'];
  readonly shards?: number;
  /** The strategy of the operator's own Deployment: whether old and new replicas run side by side. */
  readonly strategy: 'RollingUpdate' | 'Recreate';
}

const SHOP_NAMES = Object.keys(shops.SHOPS);

function namesStoredBy({ controllers, shards }: Arrangement): string[] {
  const marks = [
    'managed-by',
    'owner',
    'dependent',
    'desired-hash',
    'inputs',
    'external-state',
    'holder-process',
  ];
  const shardMarks = ['shard.steersman.dev/', 'owner-shard.steersman.dev/', 'steersman.dev/shard-count'];
  return [
    'shops.upgrade.steersman.dev/finalizer',
    'state.json',
    ...marks.map((name) => `steersman.dev/${name}`),
    ...(controllers.includes('pages') ? ['pages.steersman.dev/finalizer'] : []),
    ...(shards ? [...shardMarks, 'steersman.dev/shard-group'] : []),
  ];
}

/** Runs one upgrade in a namespace of its own. Each promise is a subtest of `t`. */
export async function handOver(t: TestContext, rig: Rig, arrangement: Arrangement): Promise<void> {
  const { controllers, shards, strategy } = arrangement;
  // A fixed name, so that each primary is in the same shard every time.
  const namespace = t.name;
  await rig.cluster.client.create(Namespace, { metadata: { name: namespace } });
  const client = rig.cluster.client.inNamespace(namespace);
  const primaries = controllers.includes('pages') ? [...SHOP_NAMES, shops.PAGE] : SHOP_NAMES;
  const cloud = new Cloud();
  cloud.losesAnswersFor = 'lost-answers';
  // A Lease changes hands only when it is released, however busy the machine is.
  const lease = {
    leaseNamespace: namespace,
    leaseDuration: '5m',
    renewDeadline: '4m',
    retryPeriod: '1s',
  } as const;
  const launch = {
    options: {
      kubeConfig: rig.cluster.kubeConfigPath,
      namespaces: [namespace],
      ...(shards ? { sharding: { ...lease, shards } } : { leaderElection: lease }),
    },
    cloudUrl: await cloud.listen(),
    journalPath: join(rig.sandbox.folder, `${namespace}.journal`),
  };

  await withOperators(async (started) => {
    const replicas = new Replicas(rig.sandbox, launch, started);
    await shops.createPrimaries(client);
    const old = await replicas.start('old', rig.released, controllers);
    await replicas.recorded('old', 'runEnded', primaries);
    for (const name of shops.TERMINATING) await client.delete(Shop, name);
    await shops.reasonsBecome(client, shops.TROUBLED_REASONS);
    // As an autoscaler would. The field is ceded, so the count has to outlast the upgrade.
    await client.patch(Deployment, 'steady', { spec: { replicas: 3 } });
    await shops.touchShops(client, 'before');
    const [before, leasesBefore] = [await snapshot(client), await leases(client)];
    const cloudBefore = structuredClone(cloud.resources);
    assertStores({ ...before, ...leasesBefore }, namesStoredBy(arrangement));

    if (strategy === 'Recreate') {
      await terminate(old);
      const rotated = { stringData: { seats: '7' } };
      before['Secret/steady-license'] = await client.patch(Secret, 'steady-license', rotated);
    }
    await replicas.start('new', rig.today, controllers.toReversed());
    if (strategy === 'RollingUpdate') {
      await shops.touchShops(client, 'side by side');
      await terminate(old);
    }
    await replicas.recorded('new', 'runEnded', primaries);
    await shops.touchShops(client, 'after');
    const after = await snapshot(client);

    if (strategy === 'Recreate') {
      await t.test('a Secret that changed between the two operators rolls its pods', () =>
        assert.notDeepEqual(workloadsOf(after)['steady']?.template, workloadsOf(before)['steady']?.template),
      );
      // This one Deployment was meant to change.
      Object.assign(before, { 'Deployment/steady': after['Deployment/steady'] });
    }
    await t.test('nothing is lost or made twice', () => {
      assertKept(before, after);
      assert.deepEqual(cloud.resources, cloudBefore);
    });
    await t.test('no pod restarts', () => assert.deepEqual(workloadsOf(after), workloadsOf(before)));

    // A pod of the release can start late in a rollout. With shards it would rightly be given a share.
    if (strategy === 'RollingUpdate' && !shards) {
      const late = await replicas.start('late', rig.released, controllers);
      await shops.touchShops(client, 'with a late replica');
      await terminate(late);
    }
    await t.test('old and new replicas never lead at once', async () => {
      for (const name of primaries)
        assert.deepEqual({ [name]: replicas.turnsAt(name) }, { [name]: ['old', 'new'] });
      const now = await leases(client);
      for (const [key, { metadata }] of Object.entries(leasesBefore))
        assert.equal(now[key]?.metadata.uid, metadata.uid, `${key} has gone`);
    });

    await t.test('a changed input rolls the pods that use it, once', () => changeInputs(client, after));
    await t.test('what the release left unfinished is finished', () => endTroubles(client, cloud));
    await t.test('cleanup works', async () => {
      await deletePrimaries(client);
      await replicas.recorded('new', 'cleanedUp', primaries);
      assert.deepEqual([...cloud.resources.values()], []);
    });
  });
}

async function changeInputs(client: KubernetesClient, before: Snapshot): Promise<void> {
  // The release's annotation follows a Secret's version. Today's build must see that the content is the same.
  for (const name of ['steady', 'steady-license'])
    await client.patch(Secret, name, { metadata: { labels: { team: 'sales' } } });
  await client.patch(Shop, 'new-settings', { spec: { settings: { theme: null } } });
  await client.patch(Shop, 'new-api-key', { spec: { apiKey: 'second' } });
  await client.patch(Secret, 'new-license-license', { stringData: { seats: '6' } });
  const templates = async () => workloadsOf(await snapshot(client, [Deployment]));
  const old = workloadsOf(before);
  const changed = ['new-api-key', 'new-license', 'new-settings'];
  const rolled = await until('the pods to roll', async () => {
    const now = await templates();
    for (const name of changed) assert.notDeepEqual(now[name]?.template, old[name]?.template, name);
    return now;
  });
  await shops.touchShops(client, 'rolled');
  for (const [name, { template }] of Object.entries(await templates()))
    assert.deepEqual(template, (changed.includes(name) ? rolled : old)[name]?.template);
  // Only the field manager that applied a key can drop it.
  assert.equal((await client.get(ConfigMap, 'new-settings'))?.data?.['theme'], undefined);
  const password = (await client.get(Secret, 'new-api-key'))?.data?.['password'];
  assert.equal(password, before['Secret/new-api-key']?.data?.['password']);
}

async function endTroubles(client: KubernetesClient, cloud: Cloud): Promise<void> {
  cloud.losesAnswersFor = undefined;
  const remaining = SHOP_NAMES.filter((name) => !shops.TERMINATING.includes(name));
  const reasons = Object.fromEntries(remaining.map((name) => [name, 'ReconcileSucceeded']));
  for (const name of SHOP_NAMES) await client.patch(Shop, name, { spec: { trouble: null } });
  await shops.reasonsBecome(client, reasons);
  for (const name of remaining) await client.patch(Shop, name, { spec: { size: 2 } });
  await shops.reasonsBecome(client, reasons);
  const kinds = ['bucket', 'data-disk', 'log-disk', 'server'];
  const expected = (names: string[]) =>
    names.flatMap((name) => kinds.map((kind) => `${name} ${kind}`)).toSorted();
  assert.deepEqual(cloud.created.map(({ shop, kind }) => `${shop} ${kind}`).toSorted(), expected(SHOP_NAMES));
  const resized = [...cloud.resources.values()].filter(({ size }) => size === 2);
  assert.deepEqual(resized.map(({ shop, kind }) => `${shop} ${kind}`).toSorted(), expected(remaining));
}

async function deletePrimaries(client: KubernetesClient): Promise<void> {
  for (const name of SHOP_NAMES)
    await client.delete(Shop, name, { propagation: name === 'steady' ? 'Foreground' : 'Background' });
  await client.delete(ConfigMap, shops.PAGE);
  const usersOwn = SHOP_NAMES.map((name) => `Secret/${name}-license`).toSorted();
  await until("all but the user's own Secrets to go", async () =>
    assert.deepEqual(Object.keys(await snapshot(client)).toSorted(), usersOwn),
  );
}
