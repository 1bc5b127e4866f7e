import { describe, expect, it } from '@jest/globals';
import { Operator, type OperatorOptions } from '@steersman/core';
import { Lease } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { captureLog } from '../support/log.fixture.ts';
import { Job, QUICK, useProduction } from './production.fixture.ts';

const { env, create } = useProduction();

type Mode = 'leaderElection' | 'sharding';
interface Release extends Pick<OperatorOptions, 'kubeConfig'> {
  leaseName?: string;
}

/** A replica with a controller for each letter of `controllers`. Each has its letter for its field manager. */
async function start(
  mode: Mode,
  controllers: string,
  { kubeConfig = env.kubeConfig, leaseName }: Release = {},
) {
  const log = captureLog();
  const lease = { ...QUICK, leaseName, leaseNamespace: env.namespace, identity: controllers };
  const operator = new Operator({
    kubeConfig,
    logger: log.logger,
    namespaces: [env.namespace],
    [mode]: mode === 'sharding' ? { ...lease, shards: 1 } : lease,
  });
  const runs: string[] = [];
  for (const name of controllers.split('')) {
    const options = { resource: Job, name, fieldManager: name, finalizerName: `example.com/${name}` };
    operator.register({ reconcile: () => void runs.push(name) }, options);
  }
  await env.start(operator);
  const works = () =>
    eventually(() => expect([...new Set(runs)].toSorted()).toEqual(controllers.split('').toSorted()));
  return { operator, log, runs, works };
}

const leases = () => env.client.list(Lease);
const holders = async () =>
  Object.fromEntries((await leases()).map(({ metadata, spec }) => [metadata.name, spec?.holderIdentity]));
const shardLabels = async () => Object.keys((await env.client.get(Job, 'job'))?.metadata.labels ?? {});

/** Each renewal wakes the standbys, so after a few of them a standby has had its chance to take over. */
async function renewals(identity: string) {
  const renewed = async () =>
    (await leases()).find(({ spec }) => spec?.holderIdentity === identity)?.spec?.renewTime;
  for (let count = 0; count < 3; count++) {
    const before = await renewed();
    await waitFor(renewed, (now) => now !== before);
  }
}

/** The old release works, the new one waits for it, and then takes over. */
async function rollOut(old: Awaited<ReturnType<typeof start>>, from: string, mode: Mode, to: string) {
  await old.works();
  const next = await start(mode, to);
  await renewals(from);
  // With one shard, the old replica may hand it over, but never keeps it too.
  expect([old, next].filter(({ operator }) => operator.getRuntimeInfo().isLeader).length).toBeLessThan(2);
  await old.operator.stop();
  await next.works();
  return next;
}

describe.each(['leaderElection', 'sharding'] as const)('%s with no leaseName', (mode) => {
  it('has one worker while controllers are reordered, added and removed', async () => {
    await create('job');
    // Release 0.1.0 used the name of its first controller alone.
    let [running, controllers] = [await start(mode, 'bc', { leaseName: 'b' }), 'bc'];
    for (const next of ['cb', 'acb'])
      [running, controllers] = [await rollOut(running, controllers, mode, next), next];
    expect(await shardLabels()).toEqual(mode === 'sharding' ? ['shard.steersman.dev/b'] : []);
    await rollOut(running, controllers, mode, 'dc');
  });

  it('keeps two operators apart, also the two halves of one that was split', async () => {
    await create('job');
    const whole = await start(mode, 'ab');
    const first = await rollOut(whole, 'ab', mode, 'a');
    const second = await start(mode, 'b');
    await second.works();
    expect(first.operator.getRuntimeInfo().isLeader).toBe(true);
  });

  it('has one worker if releases with different orders start together', async () => {
    await create('job');
    const replicas = await Promise.all([start(mode, 'ab'), start(mode, 'ba')]);
    const working = () => replicas.filter(({ operator }) => operator.getRuntimeInfo().isLeader);
    await waitFor(() => working().length > 0);
    await renewals(working()[0] === replicas[0] ? 'ab' : 'ba');
    expect(working().length).toBeLessThan(2);
  });
});

it('waits across a change between a leader and shards that also removes the first controller', async () => {
  await create('job');
  const sharded = await rollOut(await start('leaderElection', 'ab'), 'ab', 'sharding', 'cb');
  await rollOut(sharded, 'cb', 'leaderElection', 'db');
  expect(await holders()).toEqual({ a: '', b: 'db', 'c-shard-0': '', d: 'db' });
});

it('stops leading when one of its Leases is lost, and lets the others run out', async () => {
  await create('job');
  const leader = await start('leaderElection', 'ba');
  await leader.works();
  // Clusters store this.
  expect((await env.client.get(Lease, 'a'))?.metadata.annotations?.['steersman.dev/lease-names']).toBe('b,a');
  await env.client.patch(Lease, 'a', { spec: { holderIdentity: 'other', leaseDurationSeconds: 3600 } });
  await waitFor(() => !leader.operator.getRuntimeInfo().isLeader);
  await (await start('leaderElection', 'b')).works();
  expect(await holders()).toEqual({ a: 'other', b: 'b' });
});

it("leads with a Role that names only one controller's Lease, and says what is missing", async () => {
  const rule = { apiGroups: [Lease.group], resources: ['leases'] };
  const kubeConfig = await env.cluster.serviceAccount({
    namespace: env.namespace,
    rules: [
      { apiGroups: [Job.group], resources: ['*'], verbs: ['*'] },
      { ...rule, verbs: ['create'] },
      { ...rule, verbs: ['get', 'list', 'watch', 'update'], resourceNames: ['b'] },
    ],
  });
  await create('job');
  const leader = await start('leaderElection', 'ab', { kubeConfig });
  await leader.works();
  expect(await holders()).toEqual({ b: 'ab' });
  expect(leader.log.problems()).toEqual([expect.stringContaining('may use the Leases b, but not a')]);
});

it.each(['leaderElection', 'sharding'] as const)(
  'with %s, starts to work once Leases that it started without can be read',
  async (mode) => {
    const proxy = await env.startProxy();
    const outage = proxy.respond({ resource: Lease, verb: 'list' }, { status: 500 });
    const lease = { ...QUICK, leaseNamespace: env.namespace };
    const operator = new Operator({
      kubeConfig: proxy.kubeConfig,
      logger: captureLog().logger,
      namespaces: [env.namespace],
      stopOnInformerErrorDuringStartup: false,
      cacheSyncTimeout: '200ms',
      [mode]: mode === 'sharding' ? { ...lease, shards: 1 } : lease,
    });
    const runs: string[] = [];
    await create('job');
    await env.start(
      operator.register({ reconcile: (job) => void runs.push(job.metadata.name) }, { resource: Job }),
    );
    expect(operator.getRuntimeInfo().isLeader).toBe(false);
    outage.remove();
    await waitFor(() => runs.length > 0);
  },
);
