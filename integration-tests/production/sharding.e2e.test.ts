import { createHash } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { ExternalDependentResource, KubernetesDependentResource, type EventSource } from '@steersman/core';
import { ConfigMap, Lease, Secret, ServiceAccount } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { Webhooks } from '@steersman/webhooks';
import { gate, Job, LEASE, QUICK, useProduction, type ReplicaOptions } from './production.fixture.ts';

const { env, define, start, create, edit, done } = useProduction();

const LABEL = `shard.steersman.dev/${LEASE}`;
const OWNER_LABEL = `owner-shard.steersman.dev/${LEASE}`;
const shardOf = (name: string, count: number) =>
  createHash('sha256').update(`${env.namespace}/${name}`).digest().readUInt32BE() % count;
/** `each` names for every shard, in the order of the shards. */
const namesFor = (count: number, each = 1) =>
  Array.from({ length: count }, (_, shard) =>
    Array.from({ length: 400 }, (__, index) => `job-${index}`)
      .filter((name) => shardOf(name, count) === shard)
      .slice(0, each),
  ).flat();

const page = new KubernetesDependentResource(ConfigMap, {
  desired: (job: Job) => ({ data: { text: job.spec.text } }),
});
const withPage = { controller: { workflow: { dependents: [page] } } };
const sharded = (shards: number, options?: ReplicaOptions): ReplicaOptions => ({
  sharding: { shards, retryPeriod: '250ms' },
  ...options,
});

type Replica = ReturnType<typeof define>;
const divided = (replicas: Replica[], sizes: number[]) =>
  eventually(() => {
    expect(replicas.map(({ shards }) => shards().length).toSorted((a, b) => a - b)).toEqual(sizes);
    expect(new Set(replicas.flatMap(({ shards }) => shards())).size).toBe(sizes.reduce((a, b) => a + b));
  });
const holderOf = (replicas: Replica[], shard: number) =>
  replicas.find(({ shards }) => shards().includes(shard))!;
const labelOf = async (name: string) => (await env.client.get(Job, name))?.metadata.labels?.[LABEL];
const leaseNames = async () => (await env.client.list(Lease)).map(({ metadata }) => metadata.name);

it('divides primaries and dependents, rebalances, and never runs a primary twice at once', async () => {
  const names = namesFor(4, 2);
  const running = new Set<string>();
  const overlaps: string[] = [];
  const options = sharded(4, {
    ...withPage,
    maxReconciliationInterval: '20ms',
    async during({ metadata: { name } }) {
      if (running.has(name)) overlaps.push(name);
      running.add(name);
      await new Promise((resolve) => setTimeout(resolve, 300));
      running.delete(name);
    },
  });
  const settled = async (replicas: Replica[], sizes: number[]) => {
    await divided(replicas, sizes);
    for (const name of names) await done(name, { by: holderOf(replicas, shardOf(name, 4)).name });
    for (const { metrics, shards } of replicas) {
      await eventually(async () =>
        expect(await metrics()).toMatchObject({
          [`steersman_cache_objects{resource="${Job.id}"}`]: 2 * shards().length,
          [`steersman_cache_objects{resource="${ConfigMap.id}"}`]: 2 * shards().length,
        }),
      );
    }
  };
  await Promise.all(names.map((name) => create(name)));
  const a = await start('a', options);
  await settled([a], [4]);
  const pages = await env.client.list(ConfigMap);
  const [b, c] = await Promise.all([start('b', options), start('c', options)]);
  await settled([a, b, c], [1, 1, 2]);
  await a.operator.stop();
  await settled([b, c], [2, 2]);

  expect(overlaps).toEqual([]);
  expect(await env.client.list(ConfigMap)).toEqual(pages);
  expect([a, b, c].flatMap(({ log }) => log.problems())).toEqual([]);
  const name = names.at(-1)!;
  const other = holderOf([b, c], 3) === b ? c : b;
  expect(other.operator.explain({ namespace: env.namespace, name })).toMatchObject([
    { state: 'standby', shard: 3 },
  ]);

  // Clusters store all of these.
  expect(await labelOf(name)).toBe('3-of-4');
  expect((await env.client.get(ConfigMap, name))?.metadata.labels?.[OWNER_LABEL]).toBe('3-of-4');
  expect((await leaseNames()).map((lease) => lease.replace(/[\da-f]{10}$/, 'ID'))).toEqual(
    ['replica-ID', 'replica-ID', 'shard-0', 'shard-1', 'shard-2', 'shard-3'].map((end) => `${LEASE}-${end}`),
  );
  expect((await env.client.get(Lease, `${LEASE}-shard-0`))?.metadata.labels).toEqual({
    'steersman.dev/shard-group': LEASE,
    'steersman.dev/shard-count': '4',
  });
});

it('takes over from a replica that is cut off, after its runs are aborted, and gives back when it returns', async () => {
  const proxy = await env.startProxy();
  const order: string[] = [];
  const sharding = { shards: 2, ...QUICK };
  const a = await start('a', {
    sharding,
    kubeConfig: proxy.kubeConfig,
    during: ({ spec }, { signal }) =>
      spec.text === 'one' &&
      new Promise((resolve) => signal.addEventListener('abort', () => resolve(order.push('a aborted')))),
  });
  const b = await start('b', { sharding, during: () => order.push('b runs') });
  await divided([a, b], [1, 1]);
  const name = namesFor(2)[a.shards()[0]!]!;
  await create(name);
  await waitFor(() => a.runs.length > 0);
  const outage = proxy.cut({});
  await done(name, { by: 'b' });
  expect(order).toEqual(['a aborted', 'b runs']);
  await waitFor(leaseNames, (leases) => leases.length === 3);
  await edit(name, 'two');
  outage.remove();
  await divided([a, b], [1, 1]);
});

it('keeps the old run out of a shard that is lost and regained, and reads what happened meanwhile', async () => {
  const proxy = await env.startProxy();
  const finish = gate();
  const outcomes: string[] = [];
  const a = await start('a', {
    kubeConfig: proxy.kubeConfig,
    sharding: { shards: 1, ...QUICK, renewDeadline: '1s' },
    async during({ metadata, spec }, { client }) {
      if (metadata.name !== 'job') return;
      if (a.runs.length === 1) await finish.opened;
      const write = client.create(ConfigMap, { metadata: { name: spec.text } });
      outcomes.push(
        await write.then(
          () => `wrote ${spec.text}`,
          (error) => error.message,
        ),
      );
    },
  });
  await create('job');
  await waitFor(() => a.runs.length > 0);
  const hold = proxy.hold({ resource: Lease, verb: 'write' });
  await waitFor(() => !a.leads());
  await edit('job', 'two');
  hold.release();
  await create('marker');
  await done('marker');
  expect(a.runs).toEqual(['job', 'marker']);
  finish.open();
  await done('job', { text: 'two' });
  expect(outcomes).toEqual([expect.stringContaining('is lost'), 'wrote two']);
});

it('mends a copied and a stripped label, and in all-events mode takes neither that nor a handover for a deletion', async () => {
  const deleted: string[] = [];
  const options = sharded(2, {
    controller: { triggerReconcilerOnAllEvents: true },
    during: (job, context) => context.isPrimaryResourceDeleted() && deleted.push(job.metadata.name),
  });
  const [first, second, , copy] = namesFor(2, 2) as [string, string, string, string];
  const proxy = await env.startProxy();
  const a = await start('a', { ...options, kubeConfig: proxy.kubeConfig });
  await Promise.all([create(first), create(second)]);
  await Promise.all([done(first), done(second)]);
  expect(proxy.count({ verb: 'patch', resource: Job, subresource: '' })).toBe(2);
  const replicas = [a, await start('b', options)];
  await divided(replicas, [1, 1]);

  await create(copy, 'one', { [LABEL]: '0-of-2' });
  await done(copy, { by: holderOf(replicas, 1).name });
  expect(await labelOf(copy)).toBe('1-of-2');
  expect(holderOf(replicas, 0).runs).not.toContain(copy);

  await env.client.patch(Job, copy, { metadata: { labels: { [LABEL]: null } }, spec: { text: 'two' } });
  await done(copy, { text: 'two' });
  await env.client.delete(Job, copy);
  await waitFor(() => deleted.length > 0);
  await Promise.all(replicas.map(({ operator }) => operator.idle()));
  expect(deleted).toEqual([copy]);
});

it('waits for the old replicas when sharding is turned on, changes its count, and is turned off', async () => {
  const names = namesFor(3);
  await Promise.all(names.map((name) => create(name)));
  const pages = () => env.client.list(ConfigMap, { labelSelector: 'steersman.dev/managed-by' });
  let previous = await start('leader', { ...withPage, leaderElection: {} });
  for (const name of names) await done(name);
  const uids = (await pages()).map(({ metadata }) => metadata.uid);

  for (const [count, waitsFor] of [
    [2, 'leader election'],
    [3, '2 shards'],
  ] as const) {
    const proxy = await env.startProxy();
    const next = await start(`of-${count}`, sharded(count, { ...withPage, kubeConfig: proxy.kubeConfig }));
    await waitFor(() =>
      next.log.lines.some(
        ({ message }) => message === `Waiting for the replicas that run with ${waitsFor} to stop.`,
      ),
    );
    expect(next.runs).toEqual([]);
    await previous.operator.stop();
    for (const name of names) await done(name, { by: next.name });
    expect((await pages()).map(({ metadata }) => [metadata.uid, metadata.labels?.[OWNER_LABEL]])).toEqual(
      names.toSorted().map((name, index) => [uids[index], `${shardOf(name, count)}-of-${count}`]),
    );
    // The old objects were in view from the start: none was taken for missing.
    expect(proxy.count({ resource: ConfigMap, status: 409 })).toBe(0);
    expect(next.log.problems()).toEqual([]);
    previous = next;
  }

  const leader = await start('leader', { ...withPage, leaderElection: { retryPeriod: '100ms' } });
  await waitFor(() => leader.log.lines.some(({ message }) => message.includes('run with shards to stop')));
  expect(leader.runs).toEqual([]);
  await previous.operator.stop();
  for (const name of names) await done(name, { by: 'leader' });
});

it('gives away idle shards first, and keeps one whose run hangs until that run ends', async () => {
  const [finish, names] = [gate(), namesFor(3)];
  env.defer(finish.open);
  const sharding = { shards: 3, retryPeriod: '200ms' } as const;
  const a = await start('a', { sharding, shutdownTimeout: 0, during: () => finish.opened });
  await create(names[2]!);
  await waitFor(() => a.runs.length === 1);
  const b = await start('b', { sharding });
  await divided([a, b], [1, 2]);
  expect(a.shards()).toContain(2);

  await b.operator.stop();
  await Promise.all([create(names[0]!), create(names[1]!)]);
  await waitFor(() => a.runs.length === 3);
  const eventsBefore = a.events.length;
  await b.operator.start();
  await waitFor(() => a.log.problems().some((problem) => problem.includes('stays here for now')));
  // The shard never stopped working meanwhile.
  expect(a.events.slice(eventsBefore).filter(({ type }) => type === 'shardsChanged')).toEqual([]);
  expect(a.shards()).toEqual([0, 1, 2]);
  expect(b.runs).toEqual([]);
  finish.open();
  await divided([a, b], [1, 2]);
});

it('lets other controllers work while one starts late, and gives that one the shards of the moment', async () => {
  const late = gate();
  const slow: EventSource<Job> = { name: 'slow', startsFirst: true, start: () => late.opened };
  const a = define('a', sharded(2, { stopOnInformerErrorDuringStartup: false, cacheSyncTimeout: '300ms' }));
  const lateRuns: string[] = [];
  a.operator.register(
    { prepareEventSources: () => [slow], reconcile: (job) => void lateRuns.push(job.metadata.name) },
    { resource: Job, name: 'late', workflow: { dependents: [page] } },
  );
  await env.start(a.operator);
  env.defer(late.open);
  await create('job');
  await done('job');
  expect(lateRuns).toEqual([]);
  late.open();
  await waitFor(() => env.client.get(ConfigMap, 'job'));
});

it('gives a source that starts on demand the shards that come later', async () => {
  const options = sharded(2, {
    controller: { workflow: { dependents: [{ dependent: page, activationCondition: () => true }] } },
  });
  const replicas = [await start('a', options), await start('b', options)];
  await divided(replicas, [1, 1]);
  const names = namesFor(2);
  await Promise.all(names.map((name) => create(name).then(() => done(name))));
  await holderOf(replicas, 1).operator.stop();
  await done(names[1]!, { by: holderOf(replicas, 0).name });
  await env.client.patch(ConfigMap, names[1]!, { data: { text: 'defaced' } });
  await eventually(async () =>
    expect((await env.client.get(ConfigMap, names[1]!))?.data).toEqual({ text: 'one' }),
  );
});

it('is unready while it cannot read its shards, and takes them up once it can', async () => {
  const proxy = await env.startProxy();
  const refusal = proxy.respond(({ query }) => query['labelSelector'] === `${LABEL} in (0-of-1)`, {
    status: 403,
  });
  const a = await start('a', sharded(1, { kubeConfig: proxy.kubeConfig }));
  await eventually(() =>
    expect(a.operator.getRuntimeInfo().unhealthyEventSources).toContainEqual({
      source: 'leases',
      message: expect.stringContaining('jobs'),
    }),
  );
  refusal.remove();
  await create('job');
  await done('job');
  expect(a.operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);
});

it('lets replicas that start together take only their own share', async () => {
  const sharding = { shards: 4, retryPeriod: '800ms' } as const;
  const replicas = [await start('a', { sharding }), await start('b', { sharding })];
  await divided(replicas, [2, 2]);
  const sizes = replicas.flatMap(({ events }) =>
    events.map((event) => (event.type === 'shardsChanged' ? event.shards.length : 0)),
  );
  expect(Math.max(...sizes)).toBe(2);
});

it('hands over another shard in place of one whose run has outlived its timeout', async () => {
  const [finish, [slow, hung]] = [gate(), namesFor(2) as [string, string]];
  env.defer(finish.open);
  const a = await start(
    'a',
    sharded(2, {
      timeout: '300ms',
      shutdownTimeout: '1h',
      during: (job) => job.metadata.name === hung && finish.opened,
    }),
  );
  await Promise.all([create(slow), create(hung)]);
  await waitFor(() => a.log.problems().some((problem) => problem.includes('timeout of')));
  const b = await start('b', sharded(2));
  await done(slow, { by: 'b' });
  expect([a.shards(), b.shards()]).toEqual([[1], [0]]);
  // Nor does a stop wait out the shutdownTimeout for that run.
  await a.operator.stop();
});

it.each([404, 500])('fails over for one controller while the lists of another answer %i', async (status) => {
  const proxy = await env.startProxy();
  const accounts: string[] = [];
  const replicas = ['a', 'b'].map((name) => define(name, sharded(2, { kubeConfig: proxy.kubeConfig })));
  for (const { operator } of replicas) {
    operator.register(
      { reconcile: ({ metadata }) => void accounts.push(metadata.name) },
      { resource: ServiceAccount, name: 'accounts' },
    );
    await env.start(operator);
  }
  await divided(replicas, [1, 1]);
  const [leaving, survivor] = [holderOf(replicas, 0), holderOf(replicas, 1)];
  const refusal = proxy.respond({ verb: 'list', resource: ServiceAccount }, { status });
  await leaving.operator.stop();
  const names = namesFor(2);
  for (const name of names) await create(name).then(() => done(name, { by: survivor.name }));
  await waitFor(() => survivor.operator.getRuntimeInfo().unhealthyEventSources.length > 0);

  await env.client.create(ServiceAccount, { metadata: { name: names[0]! } });
  refusal.remove();
  await waitFor(() => accounts.includes(names[0]!));
  await eventually(() => expect(survivor.operator.getRuntimeInfo().unhealthyEventSources).toEqual([]));
});

it('reports, in all-events mode, the deletion of a primary that never got its label', async () => {
  const proxy = await env.startProxy();
  const deleted: string[] = [];
  const options = (replica: string) =>
    sharded(2, {
      kubeConfig: proxy.kubeConfig,
      controller: { triggerReconcilerOnAllEvents: true },
      during: (job, context) =>
        context.isPrimaryResourceDeleted() && deleted.push(`${replica} ${job.metadata.name}`),
    });
  const replicas = [await start('a', options('a')), await start('b', options('b'))];
  await divided(replicas, [1, 1]);
  proxy.respond({ verb: 'patch', resource: Job, subresource: '' }, { status: 503 });
  const names = namesFor(2, 3);
  for (const name of names) await create(name).then(() => env.client.delete(Job, name));
  await waitFor(() => deleted.length >= names.length);
  await Promise.all(replicas.map(({ operator }) => operator.idle()));
  expect(deleted.toSorted()).toEqual(
    names.map((name) => `${holderOf(replicas, shardOf(name, 2)).name} ${name}`).toSorted(),
  );
});

it('labels a stored primary that its own webhooks would now refuse, and still checks other changes', async () => {
  await create('job', 'old');
  const a = define('a', sharded(1));
  const namespaces = [env.namespace];
  a.operator.use(
    new Webhooks()
      .mutate(Job, { namespaces, handler: ({ metadata }) => void (metadata.annotations = { seen: 'yes' }) })
      .validate(Job, { namespaces, handler: (_, { deny }) => deny('no longer allowed') }),
  );
  await env.start(a.operator);
  await done('job', { text: 'old' });
  const relabel = (labels: object, more = {}) =>
    env.client.patch(Job, 'job', { metadata: { labels: { [LABEL]: '1-of-9', ...labels } }, ...more });
  await expect(relabel({ team: 'a' })).rejects.toThrow('no longer allowed');
  await expect(relabel({}, { spec: { text: 'new' } })).rejects.toThrow('no longer allowed');
});

it('gives every sort of stored object its label when shards are turned on, change, and are turned off', async () => {
  const config = (name: string, options = {}) =>
    new KubernetesDependentResource(ConfigMap, {
      name,
      desired: (job: Job) => ({ metadata: { name: `${name}-${job.spec.text}` }, data: { text: 'same' } }),
      ...options,
    });
  const first = config('first');
  const servers = new Set<string>();
  const server = new ExternalDependentResource<{ id: string }, object, Job>({
    name: 'server',
    state: { in: Secret, of: ({ id }) => id },
    desired: () => ({}),
    match: () => true,
    fetch: () => (servers.has('s-1') ? { id: 's-1' } : undefined),
    create: () => (servers.add('s-1'), { id: 's-1' }),
  });
  let isFirstReady = true;
  const dependents = [
    { dependent: first, readyPostcondition: () => isFirstReady },
    { dependent: config('blocked'), dependsOn: [first] },
    config('once', { createOnly: true }),
    config('kept', { prune: false }),
    config('matched', { match: () => true }),
    server,
  ];
  const stored = async () =>
    [...(await env.client.list(ConfigMap)), ...(await env.client.list(Secret))].map(
      ({ metadata }) => metadata,
    );
  const run = async (options: ReplicaOptions) => {
    const proxy = await env.startProxy();
    const controller = { workflow: { dependents } };
    return { proxy, ...(await start('a', { ...options, kubeConfig: proxy.kubeConfig, controller })) };
  };
  await create('job');
  const unsharded = await run({});
  await done('job');
  await edit('job', 'two');
  await done('job', { text: 'two' });
  await unsharded.operator.stop();
  const before = await stored();
  expect(before.map(({ name }) => name)).toEqual(
    expect.arrayContaining(['kept-one', 'once-one', 'blocked-two']),
  );
  expect(before).toHaveLength(8);
  isFirstReady = false;

  for (const count of [2, 3, undefined]) {
    const options = count ? sharded(count) : {};
    const label = count && `${shardOf('job', count)}-of-${count}`;
    const replica = await run(options);
    await eventually(async () =>
      expect((await stored()).map(({ name, uid, labels }) => [name, uid, labels?.[OWNER_LABEL]])).toEqual(
        before.map(({ name, uid }) => [name, uid, label]),
      ),
    );
    await replica.operator.stop();
    expect(replica.log.problems()).toEqual([]);

    const restarted = await run(options);
    await waitFor(() => restarted.runs.length > 0);
    await restarted.operator.stop();
    for (const resource of [ConfigMap, Secret])
      expect(restarted.proxy.count({ verb: 'write', resource })).toBe(0);
  }
});

it('keeps a shard until its deleted primaries have had their last run', async () => {
  const finish = gate();
  env.defer(finish.open);
  const deleted: string[] = [];
  const options = sharded(2, {
    controller: { triggerReconcilerOnAllEvents: true, concurrency: 1 },
    async during(job, context) {
      if (context.isPrimaryResourceDeleted()) deleted.push(job.metadata.name);
      else if (job.spec.text === 'slow') await finish.opened;
    },
  });
  const [slow, marker, ...doomed] = namesFor(2, 2) as [string, string, string, string];
  const a = await start('a', options);
  for (const name of doomed) await create(name).then(() => done(name));
  await create(slow, 'slow');
  await waitFor(() => a.runs.includes(slow));
  for (const name of doomed) await env.client.delete(Job, name);
  await create(marker);
  await waitFor(() => a.operator.explain({ namespace: env.namespace, name: marker })[0]?.state === 'queued');

  // Shard 1 has no run under way, so it would be the one to go.
  const b = await start('b', options);
  const renewals = new Set<string | undefined>();
  await waitFor(async () => {
    const leases = await env.client.list(Lease);
    const own = leases.find(
      ({ metadata, spec }) => metadata.name.includes('-replica-') && spec?.holderIdentity === 'b',
    );
    return renewals.add(own?.spec?.renewTime).size > 3;
  });
  finish.open();
  await divided([a, b], [1, 1]);
  await eventually(() => expect(deleted.toSorted()).toEqual(doomed.toSorted()));
});
