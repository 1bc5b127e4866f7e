import { expect, test } from '@jest/globals';
import { getCondition, isReady, Operator } from '@steersman/core';
import { Job, PersistentVolumeClaim, Pod, Secret, Service } from '@steersman/core/kinds';
import { assertSurvives, eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Database, DATABASE_LABEL, MEMBER_LABEL } from './database.ts';
import { DatabaseReconciler } from './reconciler.ts';
import { SimulatedServers } from './valkey.fixture.ts';

// The two tests share this file because each cluster with nodes takes seconds to start.
const env = useTestCluster({
  dedicated: { crds: [Database], nodes: 3, apiServerFlags: ['--default-unreachable-toleration-seconds=300'] },
  rbac: true,
});
const silent = { debug() {}, info() {}, warn() {}, error() {}, child: () => silent };
const DAY = 86_400_000;

const clockAhead = (milliseconds) => ({
  now: () => performance.now(),
  date: () => new Date(Date.now() + milliseconds),
  setTimer(delay: number, callback: () => void) {
    const timer = setTimeout(callback, delay);
    return () => clearTimeout(timer);
  },
});
const members = (client) => client.list(Pod, { labelSelector: DATABASE_LABEL });
const selected = async (client, name) => (await client.get(Service, name))?.spec.selector[MEMBER_LABEL];

test('a Database fails over, upgrades, grows, rotates its password and is backed up', async () => {
  const servers = new SimulatedServers();
  env.simulatePods({}, { exec: servers.exec });
  const proxy = await env.startProxy();
  const start = (ahead = 0) => {
    const clock = clockAhead(ahead);
    const operator = new Operator({ kubeConfig: proxy.kubeConfig, logger: silent, clock });
    return env.start(operator.register(new DatabaseReconciler(), { namespaces: [env.namespace] }));
  };
  const change = (spec) => env.client.patch(Database, 'db', { spec });
  const reaches = (reason, message = '') =>
    eventually(async () => {
      const database = (await env.client.get(Database, 'db'))!;
      expect(getCondition(database, 'Ready')).toMatchObject({
        reason,
        message: expect.stringContaining(message),
        observedGeneration: database.metadata.generation,
      });
    });
  const deletions = () => proxy.requests({ verb: 'delete', resource: 'pods' }).map(({ name }) => name);
  const expectLeader = (name) =>
    eventually(async () => {
      expect(servers.leadersAmong(await members(env.client))).toEqual([name]);
      expect(await selected(env.client, 'db')).toBe(name);
    });

  let operator = await start();
  await env.client.create(Database, { metadata: { name: 'db' }, spec: {} });
  // They lead in this order.
  const [first, second, third] = ['db-0', 'db-2', 'db-1'];
  await expectLeader(first);
  await reaches('ReconcileSucceeded');

  // The leader's node is cut off. The replica with the most writes takes over, and the old leader follows it later.
  servers.offsets.set(second, 7);
  const node = (await env.client.get(Pod, first))!.spec!.nodeName!;
  await env.cluster.loseNode(node);
  await waitFor(async () => (await selected(env.client, 'db')) === second);
  await env.cluster.restoreNode(node);
  await expectLeader(second);
  await reaches('ReconcileSucceeded');

  // A bad version takes down one replica.
  env.simulatePods({ image: 'valkey/valkey:typo' }, { state: 'ImagePullBackOff' });
  await change({ version: 'typo' });
  await reaches('DependentFailed', 'cannot pull its image');
  expect(deletions()).toEqual([first]);

  // A good one repairs it, and reaches the leader last: after a restart, and once a replica has all its writes.
  await change({ version: '9.0' });
  await reaches('ReconcileFailed', `No replica has caught up with ${second}`);
  await operator.stop();
  expect(deletions()).toEqual([first, first, third]);
  servers.offsets.set(third, 7);
  operator = await start();
  await reaches('ReconcileSucceeded');
  expect(deletions()).toEqual([first, first, third, second]);
  expect(servers.commands.slice(-2)).toEqual([
    `${second}: CLIENT PAUSE 30000 WRITE`,
    `${third}: REPLICAOF NO ONE`,
  ]);
  await expectLeader(third);

  proxy.clearLog();
  const grow = env.holdVolumes({});
  await change({ storage: '2Gi' });
  await reaches('WaitingForDependents', 'it is still growing from 1Gi to 2Gi');
  grow();
  await reaches('ReconcileSucceeded');
  expect(deletions()).toEqual([]);

  const before = (await env.client.get(Secret, 'db'))!.data!;
  await change({ passwordVersion: 2 });
  await reaches('ReconcileSucceeded');
  const after = (await env.client.get(Secret, 'db'))!.data!;
  expect(after.operator).toBe(before.operator);
  expect(after.password).not.toBe(before.password);
  expect(deletions()).toEqual([first, second, third]);

  // Each day has one backup, however often the operator starts, and it replaces the Job of the day before.
  proxy.clearLog();
  await env.client.create(PersistentVolumeClaim, {
    metadata: { name: 'backups' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
  });
  const { creationTimestamp } = (await env.client.get(Database, 'db'))!.metadata;
  const hour = (new Date(creationTimestamp).getUTCHours() + 12) % 24;
  await change({ backup: { schedule: `0 ${hour} * * *`, claimName: 'backups' } });
  for (const [days, total] of [
    [1, 1],
    [1, 1],
    [2, 2],
  ]) {
    await operator.stop();
    operator = await start(days * DAY);
    await eventually(async () => {
      expect(proxy.count({ verb: 'apply', resource: 'jobs' })).toBe(total);
      expect((await env.client.list(Job)).map((job) => isReady(job).met)).toEqual([true]);
    });
  }
  expect(deletions()).toEqual([]);
}, 120_000);

test('one member leads, and the Service selects it, whatever the fault', async () => {
  const servers = new SimulatedServers();
  env.defer(env.cluster.simulatePods({}, { exec: servers.exec }));
  await assertSurvives({
    cluster: env.cluster,
    resource: Database,
    operator: ({ kubeConfig, namespace }) =>
      new Operator({ kubeConfig }).register(new DatabaseReconciler(), { namespaces: [namespace] }),
    setup: ({ client }) =>
      client.create(PersistentVolumeClaim, {
        metadata: { name: 'backups' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
      }),
    specs: [
      { replicas: 2 },
      {
        replicas: 2,
        version: '9.0',
        storage: '2Gi',
        passwordVersion: 2,
        backup: { schedule: '@daily', claimName: 'backups' },
      },
    ],
    invariants: [
      {
        name: 'the Service selects the one leader',
        async check({ client }) {
          const pods = await members(client);
          if (pods.length > 0)
            expect(servers.leadersAmong(pods)).toEqual([await selected(client, 'example')]);
        },
      },
    ],
    // Which member leads depends on the history.
    mask: ['Database/*.status.leader', 'Service/*.spec.selector'],
    budget: { trials: 5 },
  });
}, 3_600_000);
