import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import {
  defineResource,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  Operator,
  toCustomResourceDefinition,
} from '@steersman/core';
import { ClusterRole, ConfigMap, Lease, PodDisruptionBudget, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { z } from 'zod';
import { captureLog } from '../support/log.fixture.ts';
import { App, configMap, foreignKind, GROUP, harnessFor } from './harness.fixture.ts';

const rule = foreignKind('Rule');
const poolIn = (version) =>
  defineResource({ group: GROUP, version, kind: 'Pool', storage: version === 'v2', spec: z.object({}) });
const [PoolV1, PoolV2] = [poolIn('v1'), poolIn('v2')];
const env = useTestCluster({ crds: [App, rule.crd, toCustomResourceDefinition([PoolV1, PoolV2])] });
const { start, create, change, ready, get, exists, gone, names } = harnessFor(env);

const dependent = (type, desired, options = {}) =>
  new KubernetesDependentResource(type, { desired, ...options });
const budget = dependent(PodDisruptionBudget, () => ({ spec: { maxUnavailable: 0 } }));
const password = (options = {}) =>
  dependent(Secret, () => ({ stringData: { password: randomUUID() } }), { createOnly: true, ...options });
const converge = async (dependents, options?) => {
  const rig = await start(dependents, options);
  await create();
  await ready();
  await rig.run();
  return rig;
};
const logged = (log) => JSON.stringify(log.problems());

describe('a removed dependent', () => {
  test('loses its objects, also if its kind has left the workflow, for one delete each', async () => {
    const rig = await converge([configMap('a'), configMap('b'), budget]);
    await rig.stop();
    rig.proxy.clearLog();
    await rig.restart([configMap('a')]);
    await gone(ConfigMap, 'b');
    await gone(PodDisruptionBudget);
    expect(rig.writes().toSorted()).toEqual(['delete configmaps/b', 'delete poddisruptionbudgets/app']);
    expect(rig.log.problems()).toEqual([]);
  });

  test('is searched for in silence while other kinds come and go', async () => {
    const rig = await converge([configMap('a'), configMap('b'), budget]);
    await rig.stop();
    // Discovery still shows both kinds. One goes before it is listed, and the other before its leftover is pruned.
    const faults = [
      rig.proxy.respond({ verb: 'list', resource: 'limitranges' }, { status: 404, body: 'page not found' }),
      rig.proxy.respond(
        { verb: 'get', resource: PodDisruptionBudget },
        { status: 404, body: 'page not found' },
      ),
    ];
    await rig.restart([configMap('a')]);
    await gone(ConfigMap, 'b');
    await rig.run();
    await rig.run();
    expect([faults.map(({ hits }) => hits), rig.log.problems()]).toEqual([[1, 1], []]);
  });

  test('loses them with shards too', async () => {
    const release = (dependents) =>
      env.start(
        new Operator({
          kubeConfig: env.kubeConfig,
          namespaces: [env.namespace],
          logLevel: 'silent',
          sharding: { shards: 2, leaseNamespace: env.namespace, retryPeriod: 100 },
        }).register({ reconcile() {} }, { resource: App, workflow: { dependents } }),
      );
    const settings = dependent(ConfigMap, () => ({}));
    const first = await release([settings, budget]);
    for (const name of ['a', 'b', 'c']) await create({}, name);
    await waitFor(async () => (await names(PodDisruptionBudget)).length === 3);
    await first.stop();
    const second = await release([settings]);
    await waitFor(async () => (await names(PodDisruptionBudget)).length === 0);
    expect(await names(ConfigMap)).toEqual(['a', 'b', 'c']);
    await eventually(() =>
      expect(second.explain({ name: 'a' })[0].lastWrite.writes).toMatchObject([
        { target: 'PodDisruptionBudget', operation: 'deleted' },
      ]),
    );
  });

  test('keeps its objects until the rest of the workflow is ready', async () => {
    const rig = await converge([configMap('old')]);
    await rig.restart([{ dependent: configMap('new'), readyPostcondition: (_, app) => !app.spec.on }]);
    await rig.run();
    await rig.run();
    expect(await names(ConfigMap)).toEqual(['new', 'old']);
    await change({ on: false });
    await gone(ConfigMap, 'old');
  });

  test('keeps and reports what holds data, even if it came to hold data only later', async () => {
    const rig = await converge([password(), configMap('a')]);
    await rig.restart([password(), configMap('a', { prune: false })]);
    await rig.run();
    await rig.restart([]);
    await rig.run();
    await rig.run();
    expect([await names(Secret), await names(ConfigMap)]).toEqual([['app'], ['a']]);
    expect(rig.log.problems()).toHaveLength(2);
    expect(logged(rig.log)).toContain('is kept, because it may hold data');
  });

  test('is not mistaken for one that reconcile() runs only now and then', async () => {
    const once = configMap('once');
    let isDue = true;
    const reconcile = async (app, context) => {
      if (isDue) await once.reconcile(app, context);
    };
    const rig = await converge([configMap('a')], { reconciler: { reconcile } });
    isDue = false;
    await rig.restart();
    await rig.run();
    await rig.run();
    expect(await names(ConfigMap)).toEqual(['a', 'once']);
  });

  test("is not mistaken for another controller's with the same field manager", async () => {
    const log = captureLog();
    const options = (name, dependents) => ({
      resource: App,
      finalizerName: `${GROUP}/${name}`,
      name,
      namespaces: [env.namespace],
      workflow: { dependents },
    });
    let runs = 0;
    const reconciler = {
      reconcile() {
        runs++;
      },
    };
    await env.start(
      new Operator({ kubeConfig: env.kubeConfig, logger: log.logger })
        .register(reconciler, options('first', [configMap('a')]))
        .register(reconciler, options('second', [configMap('b'), configMap('c', { prune: false })])),
    );
    await create();
    await exists(ConfigMap, 'c');
    for (const value of ['two', 'three']) await change({ value });
    expect(runs).toBeGreaterThan(3);
    expect(await names(ConfigMap)).toEqual(['a', 'b', 'c']);
    expect(log.problems()).toEqual([]);
  });

  test('loses an object with no owner reference if the primary was deleted between the releases', async () => {
    const name = env.namespace;
    const rig = await converge([dependent(ClusterRole, () => ({ metadata: { name } }))]);
    await rig.stop();
    await env.client.delete(App, 'app');
    await rig.restart([]);
    await gone(App);
    expect(await get(ClusterRole, name)).toBeUndefined();
  });

  test('is reported if the generated RBAC has lost its kind, and pruned once that is granted', async () => {
    const release = async (dependents, permissions = []) => {
      const log = captureLog();
      const operator = new Operator({
        kubeConfig: env.kubeConfig,
        logger: log.logger,
        leaderElection: { leaseNamespace: env.namespace, retryPeriod: 100 },
      }).register(
        { reconcile() {} },
        { resource: App, namespaces: [env.namespace], workflow: { dependents }, permissions },
      );
      const refusals = await env.cluster.restrictToRbac(operator, env.namespace);
      await env.start(operator);
      return { log, refusals, stop: () => operator.stop() };
    };
    const inventory = (entries) =>
      eventually(async () => {
        const [lease] = await env.client.list(Lease);
        expect(JSON.parse(lease.metadata.annotations['steersman.dev/inventory'])).toMatchObject({
          [`apps.${GROUP}`]: entries,
          [`apps.${GROUP}/selectors`]: [''],
        });
      });
    const first = await release([configMap('a'), budget]);
    await create();
    await ready();
    await inventory(['configmaps', 'poddisruptionbudgets.policy']);
    await first.stop();

    const blind = await release([configMap('a')]);
    await eventually(() =>
      expect(logged(blind.log)).toContain('poddisruptionbudgets.policy, which cannot be listed'),
    );
    await blind.stop();
    expect(blind.refusals.join()).not.toContain('poddisruptionbudgets');

    const reader = await release(
      [configMap('a')],
      [{ resource: PodDisruptionBudget, verbs: ['get', 'list'] }],
    );
    await eventually(() => expect(logged(reader.log)).toContain('the operator may not delete it'));
    await reader.stop();

    const last = await release(
      [configMap('a')],
      [{ resource: PodDisruptionBudget, verbs: ['get', 'list', 'delete'] }],
    );
    await gone(PodDisruptionBudget);
    await inventory(['configmaps']);
    await last.stop();

    // A kind that was only in another namespace needs the rights only there.
    const far = { name: 'far', namespace: await env.cluster.createNamespace() };
    const namespaces = [far.namespace];
    const wider = await release([
      configMap('a'),
      dependent(Secret, () => ({ metadata: far }), { namespaces }),
    ]);
    await inventory(['configmaps', `secrets/${far.namespace}`]);
    await wider.stop();
    const narrower = await release(
      [configMap('a')],
      [{ resource: Secret, verbs: ['get', 'list', 'delete'], namespaces }],
    );
    await inventory(['configmaps']);
    expect([await get(Secret, far), narrower.log.problems()]).toEqual([undefined, []]);
  });
});

describe('desired() sees the object that it names', () => {
  const keeping = (name, options = {}) => {
    const self = dependent(
      Secret,
      (app, context) => ({
        metadata: { name: app.spec.names[0] ?? 'app' },
        data: {
          value: btoa(app.spec.value),
          password: context.getSecondaryResource(self)?.data?.password ?? btoa(randomUUID()),
        },
      }),
      { name, ...options },
    );
    return self;
  };

  test('after its dependent is renamed', async () => {
    const rig = await converge([keeping('superuser')]);
    const { data } = await get(Secret);
    await rig.restart([keeping('credentials')]);
    await rig.run();
    expect(await get(Secret)).toMatchObject({
      data,
      metadata: { annotations: { 'steersman.dev/dependent': `credentials@${env.namespace}/app` } },
    });
  });

  test('when it is adopted', async () => {
    await env.client.create(Secret, { metadata: { name: 'app' }, stringData: { password: 'theirs' } });
    await converge([keeping('credentials', { adopt: true })]);
    expect((await get(Secret)).data).toEqual({ password: btoa('theirs'), value: btoa('one') });
  });

  test('after a restart, beside a former object that is kept', async () => {
    const rig = await converge([keeping('credentials', { prune: false })]);
    await change({ names: ['other'] });
    await rig.stop();
    await env.client.patch(Secret, 'app', { stringData: { password: 'former' } });
    await rig.restart();
    await change({ names: [], value: 'two' });
    expect((await get(Secret)).data).toEqual({ password: btoa('former'), value: btoa('two') });
    expect(rig.log.problems()).toEqual([]);
  });

  test('in a renamed bulk dependent, which asks only once more', async () => {
    let calls = 0;
    const users = (name) => {
      const self = new KubernetesBulkDependentResource(Secret, {
        name,
        desired(_, context) {
          calls++;
          const known = new Map(
            context.getSecondaryResources(self).map((one) => [one.metadata.name, one.data]),
          );
          return ['a', 'b', 'c', 'd', 'e'].map((user) => ({
            metadata: { name: user },
            data: known.get(user) ?? { password: btoa(randomUUID()) },
          }));
        },
      });
      return self;
    };
    const passwords = async () => (await env.client.list(Secret)).map(({ data }) => data);
    const rig = await converge([users('users')]);
    const before = await passwords();
    await rig.stop();
    calls = rig.runs.length = 0;
    await rig.restart([users('accounts')]);
    await rig.run();
    expect(await passwords()).toEqual(before);
    expect(calls).toBe(rig.runs.length + 1);
  });
});

test('a renamed object of a kind that has no status is pruned', async () => {
  await converge([dependent(rule.type, (app) => ({ metadata: { name: app.spec.value }, spec: {} }))]);
  await change({ value: 'two' });
  expect(await names(rule.type)).toEqual(['two']);
});

test("owner references follow the primary's version, on objects that no apply reaches too", async () => {
  const operate = (resource, dependents) =>
    env.start(
      new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent' }).register(
        { reconcile() {} },
        { resource, namespaces: [env.namespace], workflow: { dependents } },
      ),
    );
  const fixed = (name, options = {}) =>
    dependent(ConfigMap, () => ({ metadata: { name } }), { name, ...options });
  const staying = [password(), fixed('plain'), fixed('matched', { match: () => true })];
  const first = await operate(PoolV1, [...staying, fixed('removed', { prune: false })]);
  await env.client.create(PoolV1, { metadata: { name: 'app' }, spec: {} });
  await waitFor(async () => (await names(ConfigMap)).length === 3);
  const { data } = await exists(Secret);
  await first.stop();
  await operate(PoolV2, staying);
  await eventually(async () => {
    const objects = [await get(Secret), ...(await env.client.list(ConfigMap))];
    const versions = objects.flatMap(({ metadata }) => metadata.ownerReferences.map((one) => one.apiVersion));
    expect(versions).toEqual(Array(4).fill(PoolV2.apiVersion));
  });
  expect((await get(Secret)).data).toEqual(data);
});
