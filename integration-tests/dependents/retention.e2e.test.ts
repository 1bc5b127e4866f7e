import { describe, expect, test } from '@jest/globals';
import {
  ExternalDependentResource,
  isReady,
  KubernetesDependentResource,
  ManifestsDependentResource,
} from '@steersman/core';
import { ConfigMap, EventsV1Event, Job, Pod, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { App, configMap, foreignKind, GROUP, harnessFor, LABEL } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App], garbageCollector: true });
const { start, create, get, exists, gone, ready, change, names } = harnessFor(env);
const policyOf = (app) => (app.spec.on ? 'Delete' : 'Retain');

function bucket(options = {}) {
  const buckets = new Set();
  let made = 0;
  const dependent = (more = {}) =>
    new ExternalDependentResource({
      name: 'bucket',
      desired: () => ({}),
      state: { in: Secret, of: ({ id }) => id },
      fetch: (_, { recorded }) => (buckets.has(recorded) ? { id: recorded } : undefined),
      create: () => (buckets.add(`b${++made}`), { id: `b${made}` }),
      delete: ({ id }) => buckets.delete(id),
      ...options,
      ...more,
    });
  return { buckets, dependent };
}

describe('deletionPolicy', () => {
  test.each(['Background', 'Foreground'])(
    'retains through a %s deletion, for the next primary',
    async (propagation) => {
      const { buckets, dependent } = bucket({ deletionPolicy: policyOf });
      await start([
        configMap('fixed', { deletionPolicy: 'Retain' }),
        configMap('chosen', { deletionPolicy: policyOf }),
        configMap('plain'),
        dependent(),
      ]);
      await create();
      await ready();
      const { uid } = (await get(ConfigMap, 'chosen')).metadata;
      // The policy changes too late for any run to act on it.
      await env.client.patch(App, 'app', { spec: { on: false } });
      await env.client.delete(App, 'app', { propagation });
      await gone(App);
      await gone(ConfigMap, 'plain');
      expect((await get(ConfigMap, 'fixed')).metadata.ownerReferences).toBeUndefined();
      expect((await env.client.list(Secret)).map(({ metadata }) => metadata.finalizers)).toEqual([undefined]);

      await create();
      await ready();
      expect((await get(ConfigMap, 'chosen')).metadata.uid).toBe(uid);
      expect([...buckets]).toEqual(['b1']);
      await env.client.delete(App, 'app');
      await gone(App);
      expect(await get(ConfigMap, 'chosen')).toBeUndefined();
      expect(await get(ConfigMap, 'fixed')).toBeDefined();
      expect([...buckets]).toEqual([]);
    },
  );

  test('takes the owner reference off what an earlier release made, and needs no finalizer', async () => {
    const release = (options) => [
      configMap('plain', options),
      configMap('once', { createOnly: true, ...options }),
    ];
    const rig = await start(release({ garbageCollected: true }));
    await create();
    await ready();
    await rig.restart(release({ deletionPolicy: 'Retain' }));
    await eventually(async () => {
      for (const name of ['plain', 'once'])
        expect((await get(ConfigMap, name)).metadata.ownerReferences ?? []).toEqual([]);
    });
    expect((await get(App)).metadata.finalizers).toBeUndefined();
    await rig.restart(release({ deletionPolicy: 'Retain' }));
    await rig.run();
    rig.proxy.clearLog();
    await rig.run();
    await rig.run();
    expect(rig.writes()).toEqual([]);
  });

  test('keeps an object from being recreated, for as long as it retains it', async () => {
    const desired = ({ spec }) => ({ immutable: true, data: { value: spec.value } });
    await start([configMap('data', { desired, deletionPolicy: policyOf, onImmutableChange: 'recreate' })]);
    await create({ on: false });
    await ready();
    expect((await change({ value: 'two' }, 'ReconcileFailed')).message).toContain('holds data');
    expect((await get(ConfigMap)).data).toEqual({ value: 'one' });
    await change({ on: true });
    expect((await get(ConfigMap)).data).toEqual({ value: 'two' });
  });

  test('keeps manifests and a Pod with changed inputs from being recreated too', async () => {
    const input = configMap('input');
    const chart = new ManifestsDependentResource({
      name: 'chart',
      deletionPolicy: policyOf,
      onImmutableChange: 'recreate',
      desired: ({ spec }) => [
        {
          apiVersion: 'v1',
          kind: 'ConfigMap',
          metadata: { name: 'chart' },
          immutable: true,
          data: { value: spec.value },
        },
      ],
    });
    const pod = new KubernetesDependentResource(Pod, {
      deletionPolicy: policyOf,
      rollOnChange: [input],
      desired: () => ({ spec: { containers: [{ name: 'web', image: 'web:1' }] } }),
    });
    const uids = async () =>
      [await get(ConfigMap, 'chart'), await get(Pod)].map(({ metadata }) => metadata.uid);
    await start([input, chart, pod]);
    await create({ on: false });
    await ready();
    const before = await uids();
    const { message } = await change({ value: 'two' }, 'ReconcileFailed');
    expect(message).toContain('holds data');
    expect(message).toContain('retains it, so it is not replaced');
    expect(await uids()).toEqual(before);
    await change({ on: true });
    expect((await uids()).filter((uid) => before.includes(uid))).toEqual([]);
  });

  test('takes the owner reference off the objects of a dependent that is active for no primary', async () => {
    const release = (options) => [
      { dependent: configMap('data', options), activationCondition: (app) => app.spec.on },
      {
        dependent: new KubernetesDependentResource(foreignKind('Unserved').type, {
          desired: () => ({}),
          ...options,
        }),
        activationCondition: () => false,
      },
    ];
    const rig = await start(release({}));
    await create();
    await ready();
    await change({ on: false });
    await rig.restart(release({ deletionPolicy: 'Retain' }));
    await rig.run();
    const { metadata } = await get(ConfigMap, 'data');
    expect([metadata.ownerReferences, metadata.annotations['steersman.dev/prunable']]).toEqual([
      undefined,
      undefined,
    ]);
    await rig.run();
    rig.proxy.clearLog();
    await rig.run();
    expect([rig.proxy.requests(), rig.log.problems()]).toEqual([[], []]);
  });

  test('holds in a release that also renames the dependent, for a primary that is being deleted', async () => {
    const rig = await start([
      configMap('owned'),
      configMap('explicit', { garbageCollected: false }),
      configMap('dropped'),
    ]);
    await create();
    await ready();
    await rig.stop();
    await env.client.delete(App, 'app');
    await rig.restart(
      ['owned', 'explicit'].map((name) => configMap(name, { name: `new-${name}`, deletionPolicy: 'Retain' })),
    );
    await gone(App);
    await gone(ConfigMap, 'dropped');
    expect(
      (await env.client.list(ConfigMap)).map(({ metadata }) => [metadata.name, metadata.ownerReferences]),
    ).toEqual([
      ['explicit', undefined],
      ['owned', undefined],
    ]);
  });

  test('deletes nothing if the function gives no valid answer', async () => {
    await start([configMap('data', { deletionPolicy: () => 'retain' })]);
    await create();
    await ready();
    await env.client.delete(App, 'app');
    expect((await ready('CleanupFailed')).message).toContain(`must return 'Delete' or 'Retain'`);
    expect(await get(ConfigMap, 'data')).toBeDefined();
  });
});

test('a cleanup deletes what inactive dependents have made, and reports the data that it leaves', async () => {
  const { buckets, dependent } = bucket();
  const whileOn = [
    dependent(),
    configMap('explicit', { garbageCollected: false }),
    configMap('precious', { garbageCollected: false, prune: false }),
    dependent({ name: 'scratch', prune: true }),
    new ManifestsDependentResource({
      name: 'chart',
      desired: () => [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'chart' } }],
    }),
    configMap('collected'),
    configMap('retained', { deletionPolicy: 'Retain' }),
  ];
  const unserved = new KubernetesDependentResource(foreignKind('Unserved').type, { desired: () => ({}) });
  const never = [unserved, dependent({ name: 'unused' }), dependent({ name: 'stateless', state: undefined })];
  await start([
    ...whileOn.map((one) => ({ dependent: one, activationCondition: (app) => app.spec.on })),
    ...never.map((one) => ({ dependent: one, activationCondition: () => false })),
  ]);
  await create();
  await ready();
  await change({ on: false });
  await env.client.delete(App, 'app');
  await gone(App);
  await eventually(async () => {
    const events = (await env.client.list(EventsV1Event)).filter(({ reason }) => reason === 'CleanupSkipped');
    expect(events.map(({ type, note }) => `${type} ${note}`).toSorted()).toEqual([
      expect.stringMatching(/^Normal .*"chart"/),
      expect.stringMatching(/^Normal .*"stateless"/),
      expect.stringMatching(/^Warning .*"bucket".* recorded in Secret/),
      expect.stringMatching(/^Warning .*"precious".* ConfigMap ".*\/precious"/),
    ]);
  });
  expect(buckets.size).toBe(1);
  await eventually(async () => expect(await names(ConfigMap)).toEqual(['precious', 'retained']));
});

describe('the finalizer of a state object', () => {
  test.each([
    ['has lost its delete()', (dependent) => [dependent({ delete: undefined })]],
    ['was removed', () => [configMap('other')]],
    ['was removed with the whole workflow', () => null],
  ])('is released once its dependent %s', async (_, next) => {
    const { dependent } = bucket();
    const rig = await start([dependent()]);
    await create();
    await ready();
    await rig.restart(next(dependent));
    await eventually(async () => {
      expect((await env.client.list(Secret)).map(({ metadata }) => metadata.finalizers)).toEqual([undefined]);
      expect((await get(App)).metadata.finalizers).toBeUndefined();
    });
  });
});

test('the copy of a state object from another namespace loses its finalizer', async () => {
  const { buckets, dependent } = bucket();
  buckets.add('original');
  const name = 'app-state';
  const annotations = { 'steersman.dev/owner': 'old/app@1', 'steersman.dev/dependent': `bucket@old/${name}` };
  const labels = { [LABEL]: `apps.${GROUP}` };
  await env.client.create(Secret, {
    metadata: { name, labels, annotations, finalizers: ['steersman.dev/external-state'] },
  });
  await start([dependent()]);
  await create();
  await eventually(async () => expect((await get(Secret, name)).metadata.finalizers).toBeUndefined());
  expect([...buckets]).toEqual(['original', 'b1']);
});

describe('a Job with a TTL', () => {
  const migration = (options = {}) =>
    new KubernetesDependentResource(Job, {
      desired: ({ metadata, spec }) => ({
        spec: {
          ttlSecondsAfterFinished: 5,
          template: {
            // The harness changes `tick` to force runs.
            metadata: { annotations: { ...metadata.annotations, tick: undefined } },
            spec: { restartPolicy: 'Never', containers: [{ name: 'migrate', image: spec.value }] },
          },
        },
      }),
      ...options,
    });
  const finish = () => env.cluster.markReady(Job, { name: 'app', namespace: env.namespace });
  /** Plays Kubernetes' TTL controller. */
  const expire = async () => {
    await waitFor(
      () => get(Job),
      (job) => job?.spec.ttlSecondsAfterFinished === 5,
    );
    await env.client.delete(Job, 'app', { propagation: 'Background' });
  };

  test.each([false, true])(
    'runs once for each spec, or once in all if it is create-only, across restarts (createOnly: %s)',
    async (createOnly) => {
      const rig = await start([{ dependent: migration({ createOnly }), readyPostcondition: isReady }]);
      await create();
      expect((await exists(Job)).spec.ttlSecondsAfterFinished).toBe(2147483647);
      await rig.stop();
      await finish();
      await rig.restart();
      await expire();
      await rig.expectSettled();
      await ready();
      expect(await get(Job)).toBeUndefined();
      expect(JSON.parse((await get(App)).metadata.annotations['steersman.dev/finished-jobs'])).toEqual({
        [`${env.namespace}/app`]: {
          by: 'Job@apps.dependents.steersman.dev',
          managed: true,
          spec: expect.stringMatching(/^[\w-]{22}$/),
          outcome: 'Complete',
          succeeded: 1,
        },
      });

      if (createOnly) {
        await change({ value: 'two' });
        expect(await get(Job)).toBeUndefined();
        await env.client.patch(App, 'app', {
          metadata: { annotations: { 'steersman.dev/finished-jobs': null } },
        });
      } else await change({ value: 'two' }, 'WaitingForDependents');
      const { uid } = (await exists(Job)).metadata;
      // A Job that is deleted before it has finished runs again.
      await env.client.delete(Job, 'app', { propagation: 'Background' });
      await waitFor(
        () => get(Job),
        (job) => job && job.metadata.uid !== uid,
      );
    },
  );

  test('keeps its record through a rename, and loses it with its TTL or its dependent', async () => {
    const records = async () => (await get(App)).metadata.annotations?.['steersman.dev/finished-jobs'];
    const rig = await start([migration()]);
    await create();
    await exists(Job);
    await finish();
    await expire();
    await rig.restart([migration({ name: 'renamed' })]);
    await rig.run();
    await rig.run();
    expect(await records()).toContain('"by":"renamed@');
    expect(await get(Job)).toBeUndefined();

    const recorded = await records();
    await rig.restart([configMap('other')]);
    await eventually(async () => expect(await records()).toBeUndefined());

    await rig.stop();
    await env.client.patch(App, 'app', {
      metadata: { annotations: { 'steersman.dev/finished-jobs': recorded } },
    });
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'migrate', image: 'one' }] } };
    await rig.restart([migration({ name: 'renamed', desired: () => ({ spec: { template } }) })]);
    await eventually(async () => expect(await records()).toBeUndefined());
  });

  test('stays failed after its removal, until its record is removed', async () => {
    const rig = await start([{ dependent: migration(), readyPostcondition: isReady }]);
    await create();
    await exists(Job);
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({
      type,
      status: 'True',
      reason: 'BackoffLimitExceeded',
    }));
    const status = { startTime: new Date().toISOString(), failed: 1, conditions };
    await env.client.patch(Job, 'app', { status }, { subresource: 'status' });
    await expire();
    await eventually(async () =>
      expect((await ready('DependentFailed')).message).toContain('it has failed: the Job has been removed'),
    );
    await rig.run();
    expect(await get(Job)).toBeUndefined();
    await env.client.patch(App, 'app', {
      metadata: { annotations: { 'steersman.dev/finished-jobs': null } },
    });
    await exists(Job);
  });
});

test("a deployment tool's tracking marks are not copied from the primary", async () => {
  const desired = ({ metadata: { labels, annotations } }) => ({
    metadata: { labels, annotations: { ...annotations, 'meta.helm.sh/release-name': 'meant' } },
  });
  await start([configMap('copy', { desired })]);
  const labels = {
    team: 'a',
    'kustomize.toolkit.fluxcd.io/name': 'shop',
    'helm.toolkit.fluxcd.io/namespace': 'shop',
    'resourceset.fluxcd.controlplane.io/name': 'shop',
    'argocd.argoproj.io/instance': 'shop',
  };
  const annotations = {
    'argocd.argoproj.io/tracking-id': 'x',
    'argocd.argoproj.io/sync-options': 'Prune=false',
  };
  await env.client.create(App, { metadata: { name: 'app', labels, annotations }, spec: {} });
  const { metadata } = await exists(ConfigMap);
  const keys = Object.keys({ ...metadata.labels, ...metadata.annotations });
  expect(keys.filter((key) => !key.startsWith('steersman.dev/')).toSorted()).toEqual([
    'argocd.argoproj.io/sync-options',
    'meta.helm.sh/release-name',
    'team',
  ]);
});
