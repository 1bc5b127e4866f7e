import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { ErrorStatusUpdateControl, type Clock } from '@steersman/core';
import { ConfigMap, Lease } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { systemClock } from '../../packages/core/src/util/clock.ts';
import { CONTROLLER, gate, Job, LEASE, NEVER, QUICK, useProduction } from './production.fixture.ts';

const { env, define, start, create, edit, done } = useProduction();

const lease = async () => (await env.client.get(Lease, LEASE))!;
const clockAt = (date: () => Date): Clock => ({ ...systemClock, date });
const MICRO_TIME = expect.stringMatching(/:\d\d\.\d{6}Z$/);
const jobRules = [{ apiGroups: [Job.group], resources: ['*'], verbs: ['*'] }];
const leaseRule = (verbs: string[], resourceNames?: string[]) => ({
  apiGroups: [Lease.group],
  resources: ['leases'],
  verbs,
  resourceNames,
});

it("keeps client-go's record: a renewal moves only renewTime, and a release empties the holder", async () => {
  const proxy = await env.startProxy();
  const a = await start('a', { kubeConfig: proxy.kubeConfig, leaderElection: { retryPeriod: '50ms' } });
  await waitFor(a.leads);
  const first = (await lease()).spec!;
  expect(first).toEqual({
    holderIdentity: 'a',
    leaseDurationSeconds: 15,
    leaseTransitions: 0,
    acquireTime: MICRO_TIME,
    renewTime: MICRO_TIME,
  });
  // Clusters store these.
  const { labels, annotations } = (await lease()).metadata;
  expect({ ...labels, ...annotations }).toEqual({
    'steersman.dev/shard-group': LEASE,
    'steersman.dev/holder-process': expect.any(String),
  });
  const renewed = await waitFor(lease, ({ spec }) => spec?.renewTime !== first.renewTime);
  expect(renewed.spec).toEqual({ ...first, renewTime: MICRO_TIME });
  expect(proxy.count({ resource: Lease, verb: 'get' })).toBe(0);

  await a.operator.stop();
  expect((await lease()).spec).toMatchObject({
    holderIdentity: '',
    leaseDurationSeconds: 1,
    leaseTransitions: 0,
  });
  await a.operator.start();
  await waitFor(a.leads);
  expect((await lease()).spec).toMatchObject({ holderIdentity: 'a', leaseTransitions: 1 });
  expect(a.log.problems()).toEqual([]);
});

it("waits out another program's Lease by that Lease's duration, whatever times are written in it", async () => {
  const longAgo = '2001-01-01T00:00:00.000000Z';
  await env.client.create(Lease, {
    metadata: { name: LEASE, labels: { theirs: 'kept' } },
    spec: { holderIdentity: 'go', leaseDurationSeconds: 3600, renewTime: longAgo, leaseTransitions: 4 },
  });
  const a = await start('a', { leaderElection: { ...QUICK, leaseDuration: '1600ms' } });
  await waitFor(() => a.events.some(({ type }) => type === 'newLeader'));
  expect((await lease()).spec?.holderIdentity).toBe('go');
  await env.client.patch(Lease, LEASE, {
    spec: { leaseDurationSeconds: 1, renewTime: '2999-01-01T00:00:00.000000Z' },
  });
  await waitFor(a.leads);
  expect(await lease()).toMatchObject({
    metadata: { labels: { theirs: 'kept' } },
    spec: { leaseTransitions: 5, leaseDurationSeconds: 2 },
  });
});

it('drains, releases, and hands over to a warm standby with no timer and no list', async () => {
  const calls: string[] = [];
  const leaderElection = (name: string) => ({
    ...NEVER,
    onStartedLeading: () => void calls.push(`${name} started`),
    onStoppedLeading: () => void calls.push(`${name} stopped`),
    onNewLeader: (leader: string) => void calls.push(`${name} sees ${leader}`),
  });
  const finish = gate();
  const a = await start('a', { leaderElection: leaderElection('a'), during: () => finish.opened });
  await create('job');
  await waitFor(() => a.runs.length > 0);
  const proxy = await env.startProxy();
  const seen: unknown[] = [];
  const b = await start('b', {
    kubeConfig: proxy.kubeConfig,
    leaderElection: leaderElection('b'),
    during: (job) => seen.push(job.status?.by),
  });
  expect(b.operator.explain({ name: 'job' })).toMatchObject([{ state: 'standby' }]);
  expect(await b.metrics()).toMatchObject({
    [`leader_election_master_status{name="${LEASE}"}`]: 0,
    [`workqueue_depth{controller="${CONTROLLER}",name="${CONTROLLER}"}`]: 0,
  });
  proxy.clearLog();

  const stopped = a.operator.stop();
  expect((await lease()).spec?.holderIdentity).toBe('a');
  finish.open();
  await stopped;
  await done('job', { by: 'b' });
  expect(seen).toEqual(['a']);
  expect(proxy.count({ verb: 'list', resource: Job })).toBe(0);
  expect(calls).toEqual(['a started', 'a sees a', 'b sees a', 'a stopped', 'b started', 'b sees b']);
  expect((await b.metrics())[`leader_election_master_status{name="${LEASE}"}`]).toBe(1);
});

it('leaves the Lease to run out if a run outlives the stop, and refuses that run after a restart', async () => {
  const finish = gate();
  const refusals: string[] = [];
  const a = await start('a', {
    leaderElection: { ...QUICK, leaseDuration: '1h', renewDeadline: '50m' },
    shutdownTimeout: 0,
    async during(_, { client }) {
      if (a.runs.length > 1) return;
      await finish.opened;
      await client
        .create(ConfigMap, { metadata: { name: 'late' } })
        .catch((error) => refusals.push(error.message));
    },
    reconciler: {
      updateErrorStatus: (job: Job) =>
        ErrorStatusUpdateControl.patchStatus({ ...job, status: { by: 'the old run' } }),
    },
  });
  const { metadata } = await create('job');
  await waitFor(() => a.runs.length > 0);
  await a.operator.stop();
  expect((await lease()).spec?.holderIdentity).toBe('a');

  await a.operator.start();
  await create('marker');
  await done('marker');
  expect(a.runs).toEqual(['job', 'marker']);
  const next = waitFor(() =>
    a.events.find((event) => event.type === 'runEnded' && event.result === 'failed'),
  );
  await a.operator.getRegisteredController(CONTROLLER).changeNamespaces(['default']);
  finish.open();
  await next;
  expect(refusals).toEqual(['The operator is shutting down.']);
  expect((await env.client.get(Job, 'job'))?.metadata.resourceVersion).toBe(metadata.resourceVersion);
});

it('stops writing before a successor starts when only its Lease calls hang, with clocks a day apart', async () => {
  const proxy = await env.startProxy();
  const order: string[] = [];
  const a = await start('a', {
    kubeConfig: proxy.kubeConfig,
    leaderElection: QUICK,
    clock: clockAt(() => new Date(Date.now() - 86_400_000)),
    async during(job, { client, signal }) {
      // It ignores its signal, so only the client can stop it.
      for (let turn = 0; job.spec.text === 'one'; turn++) {
        await client.patch(ConfigMap, 'page', { data: { turn: String(turn) } }).catch((error) => {
          order.push(`a is refused, aborted: ${signal.aborted}`);
          throw error;
        });
        if (order.at(-1) !== 'a writes') order.push('a writes');
        await new Promise((resolve) => setTimeout(resolve, 20));
      }
    },
  });
  await env.client.create(ConfigMap, { metadata: { name: 'page' } });
  await create('job');
  await waitFor(() => order.length > 0);
  const b = await start('b', { leaderElection: QUICK, during: () => order.push('b runs') });
  proxy.hold({ resource: Lease });
  await done('job', { by: 'b' });
  expect(order).toEqual(['a writes', expect.stringContaining('a is refused'), 'b runs']);
  expect(a.log.problems()).toContainEqual(expect.stringContaining('stopped writing, and stands by'));

  proxy.clearRules();
  await edit('job', 'two');
  await b.operator.stop();
  await done('job', { by: 'a', text: 'two' });
});

it('has exactly one leader after an outage of three lease periods', async () => {
  const proxy = await env.startProxy();
  // Lease periods pass four times as fast.
  const clock: Clock = {
    ...systemClock,
    now: () => 4 * performance.now(),
    setTimer: (delay, call) => systemClock.setTimer(delay / 4, call),
  };
  const leaderElection = { leaseDuration: '4s', renewDeadline: '3500ms', retryPeriod: '500ms' } as const;
  const all = await Promise.all(
    ['a', 'b', 'c'].map((name) => start(name, { kubeConfig: proxy.kubeConfig, leaderElection, clock })),
  );
  const leaders = () => all.filter(({ leads }) => leads()).map(({ name }) => name);
  let most = 0;
  for (const { operator } of all) operator.events$.subscribe(() => (most = Math.max(most, leaders().length)));
  await waitFor(() => leaders().length > 0);
  const outage = proxy.cut({});
  const began = clock.now();
  await waitFor(() => clock.now() - began > 12_000);
  expect(leaders()).toEqual([]);
  outage.remove();
  await create('job');
  await eventually(async () => {
    expect(leaders()).toEqual([(await lease()).spec?.holderIdentity]);
    expect((await env.client.get(Job, 'job'))?.status?.by).toBe(leaders()[0]);
  });
  expect(most).toBe(1);
});

it('writes nothing as a standby, also when it changes namespaces and stops', async () => {
  await waitFor((await start('a', { leaderElection: NEVER })).leads);
  const proxy = await env.startProxy();
  const b = await start('b', {
    kubeConfig: proxy.kubeConfig,
    leaderElection: NEVER,
    namespaces: ['default'],
    reconciler: { cleanup() {} },
  });
  await create('job');
  await create('bad', 'invalid');
  await b.operator.getRegisteredController(CONTROLLER).changeNamespaces([env.namespace]);
  await done('job', { by: 'a' });
  await b.operator.stop();
  expect(b.runs).toEqual([]);
  expect(proxy.count({ verb: 'write', namespace: env.namespace })).toBe(0);
  expect((await lease()).spec?.holderIdentity).toBe('a');
});

it('reconciles the namespaces that it was given as a standby, but only once it leads', async () => {
  const other = await env.cluster.createNamespace();
  await Promise.all([
    create('dropped'),
    env.client.create(Job, { metadata: { name: 'added', namespace: other }, spec: { text: 'one' } }),
  ]);
  const a = await start('a', { leaderElection: NEVER });
  await done('dropped');
  const b = await start('b', { leaderElection: NEVER });
  await b.operator.getRegisteredController(CONTROLLER).changeNamespaces([other]);
  await b.operator.idle();
  expect(b.runs).toEqual([]);
  await a.operator.stop();
  await waitFor(() => b.runs.length > 0);
  await b.operator.idle();
  expect(b.runs).toEqual(['added']);
});

it('lets one of two processes with one identity lead, even if both claim in the same instant', async () => {
  const proxy = await env.startProxy();
  const hold = proxy.hold({ resource: Lease, verb: 'create' });
  const options = {
    kubeConfig: proxy.kubeConfig,
    leaderElection: { ...NEVER, identity: 'twin' },
    clock: clockAt(() => new Date(1e12)),
  };
  const twins = await Promise.all([start('a', options), start('b', options)]);
  await hold.reached(2);
  hold.release();
  await waitFor(() => twins.every(({ events }) => events.some(({ type }) => type === 'newLeader')));
  expect(twins.filter(({ log }) => log.lines.some(({ message }) => message === 'Standing by'))).toHaveLength(
    1,
  );
  const [leader, standby] = twins[0].leads() ? twins : [twins[1], twins[0]];
  expect([leader.leads(), standby.leads(), proxy.count({ resource: Lease, verb: 'update' })]).toEqual([
    true,
    false,
    0,
  ]);
  // The lost race costs the standby no time in the next one.
  await leader.operator.stop();
  await waitFor(standby.leads);
});

it('puts a deleted Lease back at once, and the standby does not take the chance', async () => {
  const a = await start('a', { leaderElection: NEVER });
  await waitFor(a.leads);
  const b = await start('b', { leaderElection: NEVER });
  const { metadata } = await lease();
  await env.client.delete(Lease, LEASE);
  const again = await waitFor(lease, (found) => found.metadata.uid !== metadata.uid);
  expect([again.spec?.holderIdentity, a.leads(), b.leads()]).toEqual(['a', true, false]);
});

it('aborts its runs as soon as the Lease names someone else, and survives callbacks that fail', async () => {
  let signal: AbortSignal | undefined;
  const a = await start('a', {
    leaderElection: {
      ...NEVER,
      onStartedLeading: () => void JSON.parse('{'),
      onStoppedLeading: (() => Promise.reject(new Error('late'))) as () => void,
    },
    during: (_, context) =>
      new Promise((resolve) => (signal = context.signal).addEventListener('abort', resolve)),
  });
  await create('job');
  await waitFor(() => signal);
  await env.client.patch(Lease, LEASE, { spec: { holderIdentity: 'someone' } });
  await waitFor(() => signal?.aborted);
  await a.operator.idle();
  expect(signal?.reason.message).toBe(`The Lease "${LEASE}" is lost: it now names "someone".`);
  expect((await env.client.get(Job, 'job'))?.status).toBeUndefined();
  expect(a.log.problems()).toEqual(
    expect.arrayContaining([
      expect.stringContaining('onStartedLeading failed'),
      'onStoppedLeading failed: late',
    ]),
  );
});

it('goes on leading when versions go back, as after a restore from backup', async () => {
  const proxy = await env.startProxy();
  const a = await start('a', { kubeConfig: proxy.kubeConfig, leaderElection: { retryPeriod: '50ms' } });
  await waitFor(a.leads);
  const stored = await lease();
  const body = JSON.stringify({
    ...stored,
    metadata: { ...stored.metadata, resourceVersion: '999999999999' },
  });
  await proxy.respond({ resource: Lease, verb: 'update' }, { status: 200, body }, { times: 1 }).reached();
  await waitFor(() => proxy.count({ resource: Lease, status: 409 }) > 0);
  proxy.clearLog();
  await waitFor(() => proxy.count({ resource: Lease, verb: 'update', status: 200 }) > 1);
  expect(a.leads()).toBe(true);
});

it('names the missing Lease verbs, and is content with rights on that one Lease', async () => {
  const account = (...rules: ReturnType<typeof leaseRule>[]) =>
    env.cluster.serviceAccount({ namespace: env.namespace, rules: [...jobRules, ...rules] });
  const denied = define('a', {
    kubeConfig: await account(leaseRule(['get', 'list'])),
    leaderElection: NEVER,
  });
  await expect(denied.operator.start()).rejects.toThrow(
    `Cannot watch, create, update leases.coordination.k8s.io in namespace "${env.namespace}"`,
  );

  const kubeConfig = await account(
    leaseRule(['create']),
    leaseRule(['get', 'list', 'watch', 'update'], [LEASE]),
  );
  const a = await start('a', {
    kubeConfig,
    leaderElection: { leaseNamespace: undefined, identity: undefined },
  });
  await waitFor(a.leads);
  expect((await lease()).spec?.holderIdentity).toMatch(/^.+_[\da-f]{8}$/);
});

it('keeps its Lease when its token file rotates', async () => {
  const rules = [...jobRules, leaseRule(['*'])];
  const account = async (name: string, granted = rules) =>
    (await env.cluster.serviceAccount({ namespace: env.namespace, name, rules: granted })).getCurrentUser()!
      .token!;
  const folder = mkdtempSync(join(tmpdir(), 'rotation-'));
  env.defer(() => rmSync(folder, { recursive: true }));
  const [tokenFile, kubeConfig] = [join(folder, 'token'), join(folder, 'config')];
  const { server, caData } = env.kubeConfig.getCurrentCluster()!;
  const [first, second] = await Promise.all([account('first'), account('second')]);
  writeFileSync(tokenFile, first);
  writeFileSync(
    kubeConfig,
    JSON.stringify({
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': caData } }],
      users: [{ name: 'test', user: { tokenFile } }],
    }),
  );
  let skipped = 0;
  const clock = { ...systemClock, now: () => performance.now() + skipped };
  const a = await start('a', { kubeConfig, clock, leaderElection: { ...NEVER, retryPeriod: '50ms' } });
  await waitFor(a.leads);

  writeFileSync(tokenFile, second);
  // The file is read again once a minute.
  skipped = 120_000;
  await account('first', []);
  await create('job');
  await done('job');
  const { spec } = await lease();
  await waitFor(lease, (later) => later.spec?.renewTime !== spec?.renewTime);
  expect(a.events.filter(({ type }) => type === 'stoppedLeading')).toEqual([]);
});
