import { expect, jest, test } from '@jest/globals';
import {
  defineResource,
  DeleteControl,
  ExpectationManager,
  ExternalDependentResource,
  InformerEventSource,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  Mappers,
  UpdateControl,
} from '@steersman/core';
import { ConfigMap, Job, Secret, Service } from '@steersman/core/kinds';
import * as z from 'zod';
import { runCleanup, runReconcile } from './run-reconciler.ts';
import { testObject } from './test-object.ts';

const spec = z.object({ size: z.int().max(9).default(2) });
const Site = defineResource({ group: 'example.com', version: 'v1', kind: 'Site', spec });
const site = testObject(Site, { spec: {} });
const reconcile = (method, options = {}, dependents?) =>
  runReconcile({ reconcile: method }, site, {
    controller: { resource: Site, workflow: dependents && { dependents } },
    ...options,
  });
const nameOf = (object) => object.metadata.name;

test("gives the control, the Events and the run's copy, and leaves the given primary alone", async () => {
  const run = await reconcile(async (primary, context) => {
    primary.spec.size++;
    await context.addFinalizer();
    context.recordEvent({ reason: 'Grown', message: 'Larger now.' });
    return UpdateControl.patchResource(primary).rescheduleAfter('1s');
  });
  expect(run.control).toMatchObject({
    patchesResource: true,
    scheduleDelay: 1000,
    resource: { spec: { size: 3 } },
  });
  expect(run.primary.metadata.finalizers).toEqual(['sites.example.com/finalizer']);
  expect(run.events).toEqual([{ type: 'Normal', reason: 'Grown', message: 'Larger now.' }]);
  expect([site.spec.size, site.metadata.finalizers]).toEqual([2, undefined]);
});

test('reads and references find the given objects, and what a dependent intends', async () => {
  const objects = ['a', 'b', 'c'].map((name) =>
    testObject(ConfigMap, { metadata: { name, labels: { on: String(name !== 'b') } } }),
  );
  const secret = new KubernetesDependentResource(Secret, {
    desired: async (_, context) => ({
      metadata: { name: `of-${nameOf(await context.get(ConfigMap, 'b'))}` },
    }),
  });
  let seen: unknown[] = [];
  await runReconcile(
    {
      prepareEventSources: () => [
        new InformerEventSource(ConfigMap, { primaryToSecondaryMapper: () => 'c' }),
      ],
      async reconcile(_, context) {
        const listed = await context.list(ConfigMap, { labelSelector: 'on=true' });
        const named = [await context.get(Secret, 'of-b'), await context.get(Secret, 'absent')];
        seen = [...listed, ...named, context.getSecondaryResource(ConfigMap)].map(
          (each) => each && nameOf(each),
        );
      },
    },
    site,
    { objects, controller: { resource: Site, workflow: { dependents: [secret] } } },
  );
  expect(seen).toEqual(['a', 'c', 'of-b', undefined, 'c']);
});

test('the workflow decides what is intended, and a given object stands for the actual one', async () => {
  const password = new KubernetesDependentResource(Secret, {
    createOnly: true,
    desired: () => ({ data: { key: 'bmV3' } }),
  });
  const pages = new KubernetesBulkDependentResource(ConfigMap, {
    desired: (_, context) =>
      ['a', 'b'].map((name) => ({ metadata: { name }, data: context.getSecondaryResource(Secret)?.data })),
  });
  const unwanted = {
    dependent: new KubernetesDependentResource(Service, { desired: () => ({}) }),
    reconcilePrecondition: () => false,
  };
  const dependents = [password, { dependent: pages, dependsOn: [password] }, unwanted];

  const fresh = await reconcile(() => {}, {}, dependents);
  expect(fresh.intended().map(({ kind }) => kind)).toEqual(['Secret', 'ConfigMap', 'ConfigMap']);
  expect(fresh.intended(ConfigMap)[1]).toMatchObject({
    metadata: { name: 'b', namespace: 'default', ownerReferences: [{ uid: site.metadata.uid }] },
    data: { key: 'bmV3' },
  });
  const later = await reconcile(
    () => {},
    { objects: [testObject(Secret, { data: { key: 'b2xk' } })] },
    dependents,
  );
  expect(later.intended(ConfigMap)[0]?.data).toEqual({ key: 'b2xk' });
});

test('desired sees the given object of its name, whatever that name is', async () => {
  const password = new KubernetesDependentResource(Secret, {
    desired: (_, context) => ({
      metadata: { name: 'login' },
      data: { key: context.getSecondaryResource(password)?.data?.key ?? btoa('generated') },
    }),
  });
  const secret = (name) => testObject(Secret, { metadata: { name }, data: { key: btoa(name) } });
  const keys = async (...objects) =>
    (await reconcile(() => {}, { objects }, [password])).intended(Secret).map(({ data }) => atob(data.key));
  expect(await keys(secret('other'), secret('login'))).toEqual(['login']);
  expect(await keys(secret('other'))).toEqual(['generated']);
});

test('a dependent with no given object runs once, also beside one that has one', async () => {
  const desired = jest.fn(() => ({}));
  const dependents = [Secret, ConfigMap].map(
    (type) => new KubernetesDependentResource(type, { desired: type === Secret ? () => ({}) : desired }),
  );
  await reconcile(() => {}, { objects: [testObject(Secret, {})] }, dependents);
  expect(desired).toHaveBeenCalledTimes(1);
});

test('a given object keeps its own labels and content', async () => {
  const revision = (value) => ({ metadata: { labels: { value }, annotations: { value } }, data: { value } });
  const map = new KubernetesDependentResource(ConfigMap, {
    createOnly: true,
    desired: () => revision('new'),
  });
  const run = await reconcile(() => {}, { objects: [testObject(ConfigMap, revision('old'))] }, [map]);
  expect(run.workflow.resultOf(map)).toMatchObject({ operation: 'created', resource: revision('old') });
  expect(run.intended()).toMatchObject([revision('new')]);
});

test("the context is the operator's, whose methods need their object", async () => {
  await expect(reconcile((_, { getRetryInfo }) => void getRetryInfo())).rejects.toThrow(TypeError);
});

test.each([undefined, 'not=selected'])('finalizers come and go (selector %s)', async (labelSelector) => {
  const change = async (_, context) => {
    for (const name of ['a', 'b', 'c']) await context.addFinalizer(`example.com/${name}`);
    await context.removeFinalizer('example.com/b');
  };
  const run = await reconcile(change, { controller: { resource: Site, labelSelector } });
  expect(run.primary.metadata.finalizers).toEqual(['example.com/a', 'example.com/c']);
});

test("a source finds given objects by its selectors and mapper, even if it is another cluster's", async () => {
  const source = new InformerEventSource(ConfigMap, {
    kubeConfig: '/no/such/kubeconfig',
    labelSelector: 'tier=gold',
    secondaryToPrimaryMapper: Mappers.fromLabel('site'),
  });
  const map = (name, labels, namespace?) => testObject(ConfigMap, { metadata: { name, labels, namespace } });
  const gold = { tier: 'gold', site: 'test' };
  const objects = [
    map('ours', gold),
    map('far', gold, 'far'),
    map('plain', { site: 'test' }),
    map('theirs', { ...gold, site: 'x' }),
  ];
  const seen: string[] = [];
  const reconciler = {
    prepareEventSources: () => [source],
    reconcile: (_, context) => void seen.push(...context.getSecondaryResources(ConfigMap).map(nameOf)),
  };
  await runReconcile(reconciler, site, { controller: { resource: Site }, objects });
  await runReconcile(reconciler, site, { controller: { resource: Site } });
  expect(seen).toEqual(['ours']);
});

test('a call of the client goes to its stub', async () => {
  const get = jest.fn(() => ({ data: { size: '7' } }));
  const run = await reconcile(
    async (primary, { client }) =>
      void (primary.spec.size = Number((await client.get(ConfigMap, 'sizes')).data.size)),
    { client: { get } },
  );
  expect([run.primary.spec.size, get.mock.calls]).toEqual([7, [[ConfigMap, 'sizes']]]);
});

test("a Secret's stringData is read as data, as from a server", () => {
  const secret = testObject(Secret, { data: { user: btoa('ada') }, stringData: { token: 'abc' } });
  expect(secret.data).toEqual({ user: btoa('ada'), token: btoa('abc') });
  expect(secret).not.toHaveProperty('stringData');
});

test('a Job with a TTL is intended as it is desired', async () => {
  const job = new KubernetesDependentResource(Job, {
    desired: () => ({ spec: { ttlSecondsAfterFinished: 60, template: {} } }),
  });
  const run = await reconcile(() => {}, {}, [job]);
  expect(run.intended(Job)).toMatchObject([{ spec: { ttlSecondsAfterFinished: 60 } }]);
});

test.each([undefined, ConfigMap, Secret])('an external dependent needs no stub (%#)', async (stateIn) => {
  const servers = new Map();
  const server = new ExternalDependentResource({
    name: 'server',
    desired: ({ spec }) => ({ size: spec.size }),
    fetch: () => servers.get('s-1'),
    state: stateIn && { in: stateIn, of: ({ id }) => id },
    create: (desired) => servers.set('s-1', { id: 's-1', ...desired }).get('s-1'),
    delete: ({ id }) => servers.delete(id),
  });
  await reconcile(() => {}, {}, [{ dependent: server, reconcilePrecondition: () => false }]);
  expect(servers.size).toBe(0);

  const get = jest.fn();
  const run = await reconcile(() => {}, { client: { get } }, [server]);
  expect(run.workflow.resultOf(server)).toMatchObject({ state: 'ready', resource: { id: 's-1', size: 2 } });
  expect(run.intended()).toEqual([]);
  expect(get).not.toHaveBeenCalled();
});

test('a call with no stub fails the test, even if the reconciler catches it', async () => {
  const swallowing = (_, { client }) => client.delete(Secret, 'old').catch(() => {});
  await expect(reconcile(swallowing)).rejects.toThrow(
    'client.delete(Secret) was called, and this run has no cluster',
  );
});

test('so does a mapper that throws, and a desired function', async () => {
  const broken = () => {
    throw new Error('broken');
  };
  const reconciler = {
    prepareEventSources: () => [new InformerEventSource(ConfigMap, { secondaryToPrimaryMapper: broken })],
    reconcile: (_, context) => void context.getSecondaryResources(ConfigMap),
  };
  const options = { controller: { resource: Site }, objects: [testObject(ConfigMap, {})] };
  await expect(runReconcile(reconciler, site, options)).rejects.toThrow(
    'secondaryToPrimaryMapper failed: broken',
  );
  await expect(
    reconcile(() => {}, {}, [new KubernetesDependentResource(Secret, { desired: broken })]),
  ).rejects.toThrow('broken');
});

test('cleanup gets a marked primary, and no dependent is intended', async () => {
  const workflow = { dependents: [new KubernetesDependentResource(Secret, { desired: () => ({}) })] };
  const cleanup = ({ metadata }) =>
    metadata.deletionTimestamp ? DeleteControl.noFinalizerRemoval() : undefined;
  const run = await runCleanup({ reconcile() {}, cleanup }, site, {
    controller: { resource: Site, workflow },
  });
  expect([run.control.removesFinalizer, run.intended()]).toEqual([false, []]);
});

test('refuses what an operator would never pass or accept', async () => {
  const plain = (primary) => runReconcile({ reconcile() {} }, primary, { controller: { resource: Site } });
  expect(() => testObject(Site, { spec: { size: 10 } })).toThrow('spec.size');
  await expect(plain({ ...site, spec: { size: 10 } })).rejects.toThrow('would skip this primary: spec.size');
  await expect(plain(testObject(Secret, {}))).rejects.toThrow('is for sites');
  await expect(plain({ spec: {} })).rejects.toThrow('testObject');
  await expect(reconcile((primary) => primary)).rejects.toThrow('must return an UpdateControl');
  await expect(reconcile(() => {}, { client: { read() {} } })).rejects.toThrow('no "read" to stub');
});

test("one memory links the expectations of runs, which the reconciler's own use of it cannot harm", async () => {
  const expectations = new ExpectationManager();
  const memory = new Map();
  const seen = [];
  const method = (_, context) => {
    seen.push([expectations.isExpectationPresent(context), context.memory.size]);
    expectations.setExpectation(context, { name: 'pods', isFulfilled: () => false }, '1m');
    context.memory.clear();
  };
  await reconcile(method, { memory });
  await reconcile(method, { memory });
  expect(seen).toEqual([
    [false, 0],
    [true, 0],
  ]);
});
