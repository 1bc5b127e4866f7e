/** Where retention, pauses, restores, pruning and Jobs meet. Every operator has only its generated RBAC. */
import { describe, expect, test } from '@jest/globals';
import {
  ExternalDependentResource,
  getCondition,
  isReady,
  KubernetesDependentResource,
  Operator,
} from '@steersman/core';
import { ConfigMap, Deployment, EventsV1Event, Job, Lease, Namespace, Secret } from '@steersman/core/kinds';
import { scanCluster } from '@steersman/core/tooling';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { App, configMap, FINALIZER, harnessFor, workload } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App], garbageCollector: true, rbac: true });
const { create, get, exists, gone, ready, change, start } = harnessFor(env);
const policyOf = (app) => (app.spec.on ? 'Retain' : 'Delete');
const pause = (value) =>
  env.client.patch(App, 'app', { metadata: { annotations: { 'steersman.dev/paused': value } } });
const leases = () => ({ leaseNamespace: env.namespace, retryPeriod: 100 });
const MODES = {
  'no Lease': () => ({}),
  'leader election': () => ({ leaderElection: leases() }),
  shards: () => ({ sharding: { shards: 2, ...leases() } }),
};

/** Returns a function that replaces the running operator with one that has these dependents. */
function releases(mode = 'no Lease', options = {}) {
  let operator;
  const release = async (dependents, more = {}) => {
    await operator?.stop();
    operator = await env.start(
      new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent', ...MODES[mode]() }).register(
        { reconcile() {} },
        {
          resource: App,
          namespaces: [env.namespace],
          retry: { initialInterval: 50, maxInterval: 200 },
          workflow: { dependents },
          ...options,
          ...more,
        },
      ),
    );
  };
  return Object.assign(release, { stop: () => operator.stop() });
}

function bucket(state = {}) {
  const buckets = new Set();
  let made = 0;
  const dependent = (deletionPolicy, options = {}) =>
    new ExternalDependentResource({
      name: 'bucket',
      deletionPolicy,
      desired: () => ({}),
      state: { in: Secret, of: ({ id }) => id, ...state },
      fetch: (_, { recorded }) => (buckets.has(recorded) ? { id: recorded } : undefined),
      create: () => (buckets.add(`b${++made}`), { id: `b${made}` }),
      delete: ({ id }) => buckets.delete(id),
      ...options,
    });
  return { buckets, dependent };
}

const uidOf = async (name) => (await get(ConfigMap, name))?.metadata.uid;
const stateFinalizers = async () =>
  (await env.client.list(Secret)).flatMap(({ metadata }) => metadata.finalizers ?? []);

describe('Retain', () => {
  test('saves the objects of a primary whose deletion was already waiting', async () => {
    const release = releases();
    const held = configMap('held', { garbageCollected: false });
    await release([held, configMap('data'), configMap('plain')]);
    await create();
    await ready();
    const uid = await uidOf('data');
    await pause('true');
    await ready('Paused');
    await env.client.delete(App, 'app');
    await release([held, configMap('data', { deletionPolicy: 'Retain' }), configMap('plain')]);
    await pause(null);
    await gone(App);
    await gone(ConfigMap, 'plain');
    const { metadata } = await get(ConfigMap, 'data');
    expect([metadata.uid, metadata.ownerReferences ?? []]).toEqual([uid, []]);
  });

  test('reaches the objects of a paused primary, and changes nothing else in them', async () => {
    const release = releases();
    await release([configMap('data'), configMap('precious'), configMap('plain')]);
    await create();
    await ready();
    await pause('true');
    await ready('Paused');
    await env.client.patch(App, 'app', { spec: { value: 'two' } });
    await release([
      configMap('data', { deletionPolicy: 'Retain' }),
      configMap('precious', { prune: false }),
      configMap('plain'),
    ]);
    await eventually(async () => {
      for (const name of ['data', 'precious'])
        expect((await get(ConfigMap, name)).metadata.annotations['steersman.dev/prunable']).toBeUndefined();
    });
    await env.client.delete(App, 'app');
    await gone(ConfigMap, 'plain');
    await gone(ConfigMap, 'precious');
    const { data, metadata } = await get(ConfigMap, 'data');
    expect([data, metadata.ownerReferences ?? []]).toEqual([{ value: 'one' }, []]);
  });

  test('outlasts a false precondition, until the policy says Delete', async () => {
    const { buckets, dependent } = bucket();
    const reconcilePrecondition = (app) => app.spec.value === 'one';
    await releases()(
      [configMap('data', { deletionPolicy: policyOf }), dependent(policyOf)].map((one) => ({
        dependent: one,
        reconcilePrecondition,
      })),
    );
    await create();
    await ready();
    const uid = await uidOf('data');
    await change({ value: 'two' });
    expect([await uidOf('data'), [...buckets]]).toEqual([uid, ['b1']]);
    await change({ on: false });
    expect([await uidOf('data'), [...buckets]]).toEqual([undefined, []]);
  });

  test('saves the objects of a primary whose runs fail', async () => {
    const workflow = (first, options) => [
      first,
      { dependent: configMap('data', options), dependsOn: [first] },
    ];
    const release = releases();
    await release(workflow(configMap('first'), {}));
    await create();
    await ready();
    const broken = configMap('first', { desired: () => Promise.reject(new Error('Broken')) });
    await release(workflow(broken, { deletionPolicy: 'Retain' }));
    await ready('ReconcileFailed');
    await env.client.delete(App, 'app', { propagation: 'Foreground' });
    await gone(App);
    expect(await uidOf('data')).toBeDefined();
  });

  test('releases the state of a restored primary that is deleted before its first run', async () => {
    const { buckets, dependent } = bucket();
    const release = releases();
    await release([dependent(policyOf)]);
    await create();
    await ready();
    await release.stop();
    await (
      await backUpAndLose(env.client, [Secret, App])
    )();
    await env.client.delete(App, 'app');
    await release([dependent(policyOf)]);
    await gone(App);
    expect(await stateFinalizers()).toEqual([]);
    await create();
    await ready();
    expect([...buckets]).toEqual(['b1']);
  });

  test('keeps external resources and objects elsewhere through every kind of deletion', async () => {
    const namespace = `${env.namespace}-tenant`;
    await env.client.create(Namespace, { metadata: { name: namespace } });
    const { buckets, dependent } = bucket({ namespace: env.namespace });
    const elsewhere = (name, deletionPolicy) =>
      configMap(name, { deletionPolicy, desired: () => ({ metadata: { name, namespace: env.namespace } }) });
    await releases('shards', { namespaces: 'all' })([
      elsewhere('fixed', 'Retain'),
      elsewhere('chosen', policyOf),
      dependent(policyOf),
    ]);
    const id = { name: 'app', namespace };
    const uids = new Set();
    for (const remove of [
      () => env.client.delete(App, id, { propagation: 'Foreground' }),
      () => env.client.delete(App, id, { propagation: 'Orphan' }),
      () => env.client.delete(Namespace, namespace),
    ]) {
      await env.client.create(App, { metadata: id, spec: {} });
      await waitFor(async () => getCondition(await get(App, id), 'Ready')?.status === 'True');
      await remove();
      await gone(App, id);
      uids.add((await exists(ConfigMap, 'fixed')).metadata.uid);
      uids.add((await exists(ConfigMap, 'chosen')).metadata.uid);
      expect([uids.size, [...buckets], await stateFinalizers()]).toEqual([2, ['b1'], []]);
    }
  });

  test('outlasts a precondition that the deletion of the namespace makes false', async () => {
    const namespace = `${env.namespace}-tenant`;
    await env.client.create(Namespace, { metadata: { name: namespace } });
    const { buckets, dependent } = bucket({ namespace: env.namespace });
    const elsewhere = configMap('data', {
      deletionPolicy: 'Retain',
      prune: true,
      desired: () => ({ metadata: { name: 'data', namespace: env.namespace } }),
    });
    // Kubernetes empties a namespace in no fixed order, so what a precondition looks for may go before the primary.
    let isWanted = true;
    const reconcilePrecondition = () => isWanted;
    const release = releases('no Lease', { namespaces: 'all' });
    const workflow = [elsewhere, dependent('Retain', { prune: true })].map((one) => ({
      dependent: one,
      reconcilePrecondition,
    }));
    await release(workflow);
    const id = { name: 'app', namespace };
    await env.client.create(App, { metadata: id, spec: {} });
    await waitFor(() => buckets.size === 1);
    const setWanted = (value, tick) => {
      isWanted = value;
      return env.client.patch(App, id, { spec: { value: tick } });
    };
    // In a namespace that stays, the precondition does delete, because of `prune`.
    await setWanted(false, 'two');
    await gone(ConfigMap, 'data');
    await waitFor(() => buckets.size === 0);
    await setWanted(true, 'three');
    const { uid } = (await exists(ConfigMap, 'data')).metadata;
    await waitFor(() => buckets.size === 1);

    await env.client.delete(Namespace, namespace);
    await eventually(() =>
      expect(env.client.create(ConfigMap, { metadata: id }, { dryRun: true })).rejects.toThrow('terminated'),
    );
    await setWanted(false, 'four');
    await gone(App, id);
    expect([await uidOf('data'), [...buckets]]).toEqual([uid, ['b2']]);
  });

  test("covers a predecessor's object, a former name and a removed dependent", async () => {
    const { apiVersion, kind, metadata } = await create();
    const ownerReferences = [{ apiVersion, kind, name: 'app', uid: metadata.uid }];
    await env.client.create(ConfigMap, { metadata: { name: 'one', ownerReferences } });
    const named = configMap('named', {
      deletionPolicy: 'Retain',
      desired: ({ spec }) => ({ metadata: { name: spec.value } }),
    });
    const release = releases();
    await release([named, configMap('removed'), configMap('plain')]);
    await ready();
    await release([named, configMap('removed', { deletionPolicy: 'Retain' }), configMap('plain')]);
    await change({ value: 'two' });
    await release([named, configMap('plain')]);
    await change({ value: 'three' });
    await env.client.delete(App, 'app', { propagation: 'Foreground' });
    await gone(App);
    await gone(ConfigMap, 'plain');
    for (const name of ['one', 'two', 'three', 'removed']) expect(await uidOf(name)).toBeDefined();
  });

  test('covers an object that prune: true has let be recreated', async () => {
    const desired = ({ spec }) => ({
      metadata: { name: 'data' },
      immutable: true,
      data: { value: spec.value },
    });
    await releases()([
      configMap('data', { desired, deletionPolicy: policyOf, onImmutableChange: 'recreate', prune: true }),
    ]);
    await create();
    await ready();
    await change({ value: 'two' });
    await env.client.delete(App, 'app', { propagation: 'Foreground' });
    await gone(App);
    expect((await get(ConfigMap, 'data')).data).toEqual({ value: 'two' });
  });

  test('ends with the release that drops it', async () => {
    const all = (options) => [
      configMap('plain', options),
      configMap('once', { createOnly: true, ...options }),
    ];
    const release = releases();
    await release(all({ deletionPolicy: 'Retain' }));
    await create();
    await ready();
    await release(all({}));
    await change({ value: 'two' });
    await env.client.delete(App, 'app');
    await gone(ConfigMap, 'plain');
    await eventually(async () => expect(await get(ConfigMap, 'once')).toBeUndefined());
  });
});

test.each(Object.keys(MODES))('a pause holds back a restore and a new release, with %s', async (mode) => {
  const job = new KubernetesDependentResource(Job, {
    desired: () => ({
      spec: {
        ttlSecondsAfterFinished: 600,
        template: { spec: { restartPolicy: 'Never', containers: [{ name: 'migrate', image: 'migrate:1' }] } },
      },
    }),
  });
  const staying = [
    { dependent: job, readyPostcondition: isReady },
    configMap('data', { deletionPolicy: 'Retain' }),
  ];
  const release = releases(mode);
  await release([...staying, configMap('removed', { garbageCollected: false })]);
  await create();
  await exists(Job);
  await env.cluster.markReady(Job, { name: 'app', namespace: env.namespace });
  await ready();
  await env.client.delete(Job, 'app', { propagation: 'Background' });
  await pause('true');
  await ready('Paused');
  await release.stop();
  await (
    await backUpAndLose(env.client, [ConfigMap, App])
  )();
  const restored = await env.client.list(ConfigMap);

  await release(staying);
  await ready('Paused');
  expect(await env.client.list(ConfigMap)).toEqual(restored);
  expect((await get(App)).metadata.finalizers).toEqual([FINALIZER]);
  await pause(null);
  await ready();
  await gone(ConfigMap, 'removed');
  await eventually(async () => expect((await get(App)).metadata.finalizers).toBeUndefined());
  expect(await get(Job)).toBeUndefined();
  expect(await uidOf('data')).toBe(restored.find(({ metadata }) => metadata.name === 'data').metadata.uid);
});

test.each(['leader election', 'shards'])('a finalizer follows its new name, with %s', async (mode) => {
  const renamed = 'example.com/renamed';
  const finalizersOf = async (name) => (await get(App, name)).metadata.finalizers;
  const dependents = [
    configMap('held', {
      garbageCollected: false,
      desired: (app) => ({ metadata: { name: app.metadata.name } }),
    }),
  ];
  const release = releases(mode);
  await release(dependents);
  for (const name of ['app', 'marked']) {
    await create({}, name);
    await ready('ReconcileSucceeded', name);
  }
  await release.stop();
  await env.client.delete(App, 'marked');
  // Somebody else has added this one, so the name alone must not count.
  await create({}, 'foreign');
  const held = { metadata: { finalizers: [FINALIZER] } };
  await env.client.patch(App, 'foreign', held, { fieldManager: 'other-controller' });
  await env.client.create(App, { metadata: { ...held.metadata, name: 'restored' }, spec: {} });

  // A plan must know the old name too, or it would report the finalizer as stranded.
  const planned = new Operator(MODES[mode]()).register(
    { reconcile() {} },
    { resource: App, finalizerName: renamed },
  );
  const { items } = await scanCluster(planned, { kubeConfig: env.kubeConfig, namespace: env.namespace });
  expect(items.flatMap(({ roles }) => roles)[0].finalizerNames).toContain(FINALIZER);

  await release(dependents, { finalizerName: renamed });
  await gone(App, 'marked');
  expect(await get(ConfigMap, 'marked')).toBeUndefined();
  await eventually(async () => expect(await finalizersOf('app')).toEqual([renamed]));
  await eventually(async () => expect(await finalizersOf('foreign')).toEqual([FINALIZER, renamed]));
  await eventually(async () => expect(await finalizersOf('restored')).toEqual([renamed]));
  // The rollback needs no finalizer at all.
  await release([configMap('held', { desired: () => ({}) })]);
  await eventually(async () => expect(await finalizersOf('app')).toBeUndefined());
});

test('without any record, a finalizer follows from its default name, and from those in the options', async () => {
  const [oldest, own, renamed] = ['oldest', 'own', 'renamed'].map((name) => `example.com/${name}`);
  const apps = { app: [FINALIZER, own], both: [renamed, oldest], marked: [oldest] };
  for (const [name, finalizers] of Object.entries(apps))
    await env.client.create(App, { metadata: { name, finalizers }, spec: {} });
  await env.client.delete(App, 'marked');
  const cleaned = [];
  const reconciler = { cleanup: ({ metadata }) => void cleaned.push(metadata.name) };
  await start(undefined, { reconciler, finalizerName: renamed, formerFinalizerNames: [oldest] });
  await gone(App, 'marked');
  expect(cleaned).toEqual(['marked']);
  await eventually(async () =>
    expect((await env.client.list(App)).map(({ metadata }) => metadata.finalizers)).toEqual([
      [own, renamed],
      [renamed],
    ]),
  );
  await env.client.patch(App, 'app', { metadata: { finalizers: [renamed] } });
});

test('fields are claimed with shards too, in one rollout and for good', async () => {
  const web = new KubernetesDependentResource(Deployment, {
    desired: (app) => workload({}, app.spec.on ? {} : { strategy: { type: 'Recreate' } }),
  });
  const { apiVersion, kind, metadata } = await create();
  const ownerReferences = [{ apiVersion, kind, name: 'app', uid: metadata.uid }];
  const earlier = { metadata: { name: 'app', ownerReferences }, ...workload({ args: ['old'] }) };
  await env.client.create(Deployment, earlier, { fieldManager: 'predecessor' });
  const release = releases('shards');
  await release([web]);
  await ready();
  const taken = await get(Deployment);
  expect(taken.spec.template.spec.containers[0].args).toBeUndefined();
  await change({ on: false });
  const changed = await get(Deployment);
  expect([changed.spec.strategy, changed.metadata.labels]).toEqual([
    { type: 'Recreate' },
    taken.metadata.labels,
  ]);
  expect(changed.metadata.generation).toBe(taken.metadata.generation + 1);
  await release([web]);
  await change({ value: 'two' });
  expect(await get(Deployment)).toEqual(changed);
});

test('a primary that moves between shards is not reported as NotSelected', async () => {
  const startReplica = () => releases('shards', { labelSelector: 'team' })([configMap('plain')]);
  await startReplica();
  const labelled = (labels) => env.client.patch(App, 'app', { metadata: { labels } });
  await env.client.create(App, { metadata: { name: 'app', labels: { team: 'a' } }, spec: {} });
  await ready();
  await startReplica();
  await eventually(async () => {
    const shards = (await env.client.list(Lease)).filter(({ metadata }) =>
      /-of-2$|-[01]$/.test(metadata.name),
    );
    expect(new Set(shards.map(({ spec }) => spec.holderIdentity).filter(Boolean)).size).toBe(2);
  });
  const { labels } = (await get(App)).metadata;
  const key = Object.keys(labels).find((one) => one.startsWith('shard.'));
  for (const wrong of [null, '0-of-7', labels[key] === '0-of-2' ? '1-of-2' : '0-of-2']) {
    await labelled({ [key]: wrong });
    await waitFor(async () => (await get(App)).metadata.labels[key] === labels[key]);
    await change({ value: String(wrong) });
  }
  const reports = async () =>
    (await env.client.list(EventsV1Event)).filter(({ reason }) => reason === 'NotSelected');
  expect(await reports()).toEqual([]);
  await labelled({ team: null });
  await ready('NotSelected');
  await eventually(async () => expect(await reports()).toHaveLength(1));
});

test('a restored primary leaves alone what a live one has made under the same name', async () => {
  const shared = configMap('shared', { deletionPolicy: policyOf, adopt: true });
  const release = releases();
  await release([shared]);
  await create({ on: false });
  await ready();
  await release.stop();
  const restore = await backUpAndLose(env.client, [App]);
  await env.client.delete(ConfigMap, 'shared');
  await release([shared]);
  await create({ value: 'live' }, 'other');
  await ready(undefined, 'other');
  const live = await get(ConfigMap, 'shared');
  await restore();
  expect((await ready('ReconcileFailed')).message).toContain('belongs to App');
  await env.client.delete(App, 'app');
  await gone(App);
  expect(await get(ConfigMap, 'shared')).toEqual(live);
});

test.each([true, false])(
  'on a built-in kind, only the objects that want an external resource have the finalizer (state: %s)',
  async (hasState) => {
    const records = new Set();
    const ran = new Set();
    const record = new ExternalDependentResource({
      name: 'record',
      desired: () => ({}),
      state: hasState ? { in: Secret, of: ({ id }) => id } : undefined,
      fetch: ({ metadata: { name } }) => (records.has(name) ? { id: name } : undefined),
      create(_, { primary: { metadata } }) {
        records.add(metadata.name);
        // No cache knows of this one, so only the service can tell that it has to be deleted.
        if (metadata.name === 'lost' && !hasState) throw new Error('The answer was lost.');
        return { id: metadata.name };
      },
      delete: ({ id }) => records.delete(id),
    });
    const release = releases('no Lease', { resource: ConfigMap, name: 'dns', retry: { maxAttempts: 0 } });
    const reconcilePrecondition = ({ metadata }) => (ran.add(metadata.name), !!metadata.annotations?.host);
    const dependents = [{ dependent: record, reconcilePrecondition }];
    const finalizersOf = async (name) => (await get(ConfigMap, name)).metadata.finalizers;
    const plain = await env.client.create(ConfigMap, { metadata: { name: 'plain' } });
    await release(dependents);
    for (const name of ['lost', 'deleted'])
      await env.client.create(ConfigMap, { metadata: { name, annotations: { host: name } } });
    await waitFor(() => records.size === 2 && ran.has('plain'));
    expect(await finalizersOf('deleted')).toEqual(['dns.steersman.dev/finalizer']);

    await env.client.patch(ConfigMap, 'lost', { metadata: { annotations: { host: null } } });
    await eventually(async () => expect(await finalizersOf('lost')).toBeUndefined());
    expect([...records]).toEqual(['deleted']);

    await release.stop();
    expect(await get(ConfigMap, 'plain')).toEqual(plain);
    await env.client.delete(ConfigMap, 'deleted');
    await release(dependents);
    await gone(ConfigMap, 'deleted');
    expect([[...records], await stateFinalizers()]).toEqual([[], []]);
  },
);
