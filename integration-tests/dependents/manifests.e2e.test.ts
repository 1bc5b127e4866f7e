import { hash } from 'node:crypto';
import { expect, test } from '@jest/globals';
import {
  anyResource,
  FleetDependentResource,
  ManifestsDependentResource,
  Operator,
  untypedResource,
} from '@steersman/core';
import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Namespace,
  PersistentVolumeClaim,
  Secret,
  Service,
} from '@steersman/core/kinds';
import { accessOf, planOperator } from '@steersman/core/tooling';
import { eventually, runReconcile, testObject } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { kubeConfigIn } from '../fleet/fleet.fixture.ts';
import { App, configMap, foreignKind, GROUP, harnessFor, workload } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App] });
const { start, create, ready, change, exists, gone, get, setFinalizers } = harnessFor(env);

const KINDS = 'steersman.dev/manifest-kinds';
const object = (type, name, rest = {}, metadata = {}) => ({
  apiVersion: type.apiVersion,
  kind: type.kind,
  metadata: { name, ...metadata },
  ...rest,
});
const claim = object(PersistentVolumeClaim, 'data', {
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});
/** The objects whose names are in the primary's spec. */
const choosing = (all, options = {}) =>
  new ManifestsDependentResource({
    name: 'objects',
    desired: (app) => app.spec.names.map((name) => all[name]),
    ...options,
  });
const whenApplied = (dependent) => ({ dependent, readyPostcondition: () => true });

async function plan(dependents) {
  const controller = { resource: App, namespaces: [env.namespace], workflow: { dependents } };
  const [{ primaries }] = await planOperator(new Operator().register({ reconcile() {} }, controller), {
    kubeConfig: env.kubeConfig,
    namespace: env.namespace,
    initContext: false,
    newDefinitions: [],
    onProgress() {},
  });
  return primaries;
}

test('objects of any kinds are applied in order, repaired, pruned across a restart, and deleted in reverse', async () => {
  const Mouse = untypedResource({
    apiVersion: `${GROUP}/v1`,
    kind: 'Mouse',
    plural: 'mice',
    scope: 'Namespaced',
  });
  const { spec } = foreignKind('Mouse').crd;
  const namespace = `${env.namespace}-addon`;
  const at = (name) => ({ name, namespace });
  const all = {
    mouse: object(Mouse, 'm', { spec: { size: 2 } }, { namespace }),
    web: object(Deployment, 'web', workload(), { namespace }),
    service: object(Service, 'web', { spec: { ports: [{ port: 80 }] } }, { namespace }),
    settings: object(ConfigMap, 'settings', { data: { a: '1' } }),
    crd: object(CustomResourceDefinition, `mice.${GROUP}`, {
      spec: {
        ...spec,
        names: { kind: 'Mouse', plural: 'mice' },
        // Without this, each run would ask for the kind's schema until the server has published it, which takes seconds.
        versions: spec.versions.map((version) => ({ ...version, subresources: { status: {} } })),
      },
    }),
    namespace: object(Namespace, namespace),
  };
  const rig = await start([choosing(all, { namespaces: 'all' })]);
  await create({ names: [...Object.keys(all), 'settings'] });
  await exists(Mouse, at('m'));
  await eventually(async () =>
    expect((await ready('WaitingForDependents')).message).toContain(`Deployment "${namespace}/web": `),
  );
  expect(rig.writes().slice(0, 5)).toEqual([
    `apply namespaces/${namespace}`,
    `apply customresourcedefinitions/mice.${GROUP}`,
    'apply services/web',
    'apply configmaps/settings',
    'apply deployments/web',
  ]);

  await env.client.patch(Mouse, at('m'), { spec: { size: 9 } });
  await env.client.delete(ConfigMap, 'settings');
  await eventually(async () => expect(await get(Mouse, at('m'))).toMatchObject({ spec: { size: 2 } }));
  await exists(ConfigMap, 'settings');
  await rig.expectSettled();

  // A whole kind goes while no operator runs, and a second one together with the record of the kinds.
  await rig.stop();
  await env.client.patch(App, 'app', { spec: { names: ['mouse', 'web', 'settings', 'crd', 'namespace'] } });
  await rig.restart();
  await gone(Service, at('web'));
  await eventually(async () => expect((await get(App)).metadata.annotations[KINDS]).not.toContain('Service'));
  await rig.stop();
  await env.client.patch(App, 'app', {
    metadata: { annotations: { [KINDS]: null } },
    spec: { names: ['mouse', 'web', 'crd', 'namespace'] },
  });
  await rig.restart();
  await gone(ConfigMap, 'settings');
  // This format is stored in clusters.
  await eventually(async () =>
    expect(JSON.parse((await get(App)).metadata.annotations[KINDS])).toEqual({
      [`objects@apps.${GROUP}`]: [
        'apiextensions.k8s.io/v1/CustomResourceDefinition',
        'apps/v1/Deployment',
        `${GROUP}/v1/Mouse`,
        'v1/Namespace',
      ],
    }),
  );

  await setFinalizers(Mouse, at('m'), ['example.com/hold']);
  rig.proxy.clearLog();
  await env.client.delete(App, 'app');
  expect((await ready('CleanupPending')).message).toContain(`Mouse "${namespace}/m" is still being deleted`);
  expect(rig.writes()).toEqual(['delete mice/m']);
  await setFinalizers(Mouse, at('m'), null);
  await gone(App);
  expect(rig.writes()).toEqual([
    'delete mice/m',
    'delete deployments/web',
    `delete customresourcedefinitions/mice.${GROUP}`,
    `delete namespaces/${namespace}`,
  ]);
  expect(await get(Namespace, namespace)).toBeUndefined();
  expect(rig.log.problems()).toEqual([]);
});

test('while a kind cannot be searched, a lost record is not replaced, and the deletion waits', async () => {
  const all = { settings: object(ConfigMap, 'settings'), login: object(Secret, 'login') };
  const rig = await start([choosing(all, { prune: true })]);
  await create({ names: ['settings', 'login'] });
  await ready();
  await rig.stop();
  await env.client.patch(App, 'app', {
    metadata: { annotations: { [KINDS]: null } },
    spec: { names: ['settings'] },
  });
  const outage = rig.proxy.respond({ resource: Secret }, { status: 500 });
  await rig.restart();
  await ready();
  expect((await get(App)).metadata.annotations?.[KINDS]).toBeUndefined();
  await env.client.delete(App, 'app');
  await gone(ConfigMap, 'settings');
  await eventually(async () =>
    expect((await ready('CleanupPending')).message).toMatch(
      /secrets cannot be listed.*manifest-kinds='{"objects@/,
    ),
  );

  outage.remove();
  await gone(App);
  expect(await get(Secret, 'login')).toBeUndefined();
});

test('a shared Namespace has the labels of all its primaries, and stays until the last has gone', async () => {
  const namespace = `${env.namespace}-shared`;
  const dependent = new ManifestsDependentResource({
    name: 'objects',
    namespaces: 'all',
    desired: ({ metadata: { name } }) => [
      object(Namespace, namespace, {}, { labels: { first: name, [name]: 'yes' } }),
      object(ConfigMap, name, {}, { namespace }),
    ],
  });
  const hasLabels = (labels) =>
    eventually(async () => {
      const { metadata } = await get(Namespace, namespace);
      const own = Object.entries(metadata.labels).filter(([key]) => !key.includes('/'));
      expect([Object.fromEntries(own), metadata.deletionTimestamp]).toEqual([labels, undefined]);
    });
  const rig = await start([dependent]);
  for (const name of ['owner', 'app', 'third']) {
    await create({}, name);
    await ready('ReconcileSucceeded', name);
  }
  await hasLabels({ first: 'owner', owner: 'yes', app: 'yes', third: 'yes' });
  // This name and format are stored in clusters.
  const id = hash('sha256', `${env.namespace}/app`, 'hex').slice(0, 20);
  expect((await get(Namespace, namespace)).metadata.annotations[`shared-with.steersman.dev/${id}`]).toMatch(
    new RegExp(`^${env.namespace}/app@${(await get(App)).metadata.uid} \\S+$`),
  );
  await env.client.patch(Namespace, namespace, { metadata: { labels: { app: 'edited' } } });
  await hasLabels({ first: 'owner', owner: 'yes', app: 'yes', third: 'yes' });
  await rig.expectSettled();

  await env.client.delete(App, 'third');
  await gone(App, 'third');
  await hasLabels({ first: 'owner', owner: 'yes', app: 'yes' });
  await env.client.delete(App, 'owner');
  await gone(App, 'owner');
  await hasLabels({ first: 'app', app: 'yes' });
  await exists(ConfigMap, { name: 'app', namespace });
  await rig.expectSettled();

  await create({}, 'late');
  await ready('ReconcileSucceeded', 'late');
  await Promise.all(['app', 'late'].map((name) => env.client.delete(App, name)));
  for (const name of ['app', 'late']) await gone(App, name);
  expect(await get(Namespace, namespace)).toBeUndefined();
  expect(rig.log.problems()).toEqual([]);
});

test('a renamed dependent goes on sharing a Namespace that its owner no longer desires', async () => {
  const all = { shared: object(Namespace, `${env.namespace}-shared`) };
  const rig = await start([choosing(all)]);
  for (const name of ['app', 'sharer']) {
    await create({ names: ['shared'] }, name);
    await ready('ReconcileSucceeded', name);
  }
  await change({ names: [] });
  await rig.stop();

  await env.client.patch(App, 'sharer', { spec: { value: 'two' } });
  await start([choosing(all, { name: 'renamed' })]);
  await create({ names: ['shared'] }, 'late');
  for (const name of ['sharer', 'late']) await ready('ReconcileSucceeded', name);
  await env.client.delete(App, 'late');
  await gone(App, 'late');
  const { annotations } = (await get(Namespace, all.shared.metadata.name)).metadata;
  expect(Object.keys(annotations).filter((key) => key.startsWith('shared-with.'))).toHaveLength(1);
});

test.each([
  ['goes with the last of them', 'plain'],
  ['stays around an object that a chart keeps', 'kept'],
])('if primaries are deleted before a renamed dependent has run, their Namespace %s', async (_, content) => {
  const namespace = `${env.namespace}-shared`;
  const all = {
    shared: object(Namespace, namespace),
    plain: object(ConfigMap, 'plain', {}, { namespace }),
    kept: object(ConfigMap, 'kept', {}, { namespace, annotations: { 'helm.sh/resource-policy': 'keep' } }),
  };
  const rig = await start([choosing(all, { namespaces: 'all' })]);
  for (const [name, ...names] of [['app'], ['heir'], ['sharer', content]]) {
    await create({ names: ['shared', ...names] }, name);
    await ready('ReconcileSucceeded', name);
  }
  await rig.stop();

  for (const name of ['app', 'sharer']) await env.client.delete(App, name);
  const { log } = await start([choosing(all, { name: 'renamed', namespaces: 'all' })]);
  for (const name of ['app', 'sharer']) await gone(App, name);
  expect((await get(Namespace, namespace)).metadata.deletionTimestamp).toBeUndefined();
  await env.client.delete(App, 'heir');
  await gone(App, 'heir');
  const phase = (await get(Namespace, namespace))?.status.phase;
  expect(phase).toBe(content === 'kept' ? 'Active' : undefined);
  expect(log.problems().join()).not.toContain('Cleanup failed');
});

test('what holds data stays, a bad release prunes nothing, and a removed dependent leaves only data', async () => {
  const all = {
    claim,
    plain: object(ConfigMap, 'plain'),
    secret: object(Secret, 'secret'),
    kept: object(ConfigMap, 'kept', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }),
    hook: object(ConfigMap, 'hook', {}, { annotations: { 'helm.sh/hook': 'pre-delete' } }),
    unknown: { apiVersion: 'nowhere.example.com/v1', kind: 'Thing', metadata: { name: 'x' } },
    rival: object(ConfigMap, 'plain', { data: { a: 'b' } }),
    taken: object(ConfigMap, 'taken'),
  };
  await env.client.create(ConfigMap, { metadata: { name: 'taken' } });
  const parent = configMap('parent');
  const rig = await start([
    { dependent: parent, reconcilePrecondition: (app) => app.spec.on },
    { ...whenApplied(choosing(all)), dependsOn: [parent] },
  ]);
  await create({ names: ['claim', 'plain', 'kept', 'hook'] });
  await ready();
  expect(await get(ConfigMap, 'hook')).toBeUndefined();

  const { message } = await change({ names: ['unknown', 'taken', 'secret'] }, 'ReconcileFailed');
  expect(message).toMatch(/does not serve Thing in nowhere.example.com\/v1.*taken" already exists/);
  await exists(Secret, 'secret');
  expect((await change({ names: ['plain', 'rival'] }, 'ReconcileFailed')).message).toContain('plain" twice');
  expect(rig.writes().filter((write) => write.startsWith('delete'))).toEqual([]);

  await change({ names: ['secret'] });
  await change({ on: false });
  await rig.expectSettled();
  await change({ on: true });
  await exists(Secret, 'secret');
  await rig.restart([parent]);
  await gone(Secret, 'secret');
  expect((await get(PersistentVolumeClaim, 'data')).metadata.deletionTimestamp).toBeUndefined();
  expect(await env.client.list(ConfigMap).then((list) => list.map(({ metadata }) => metadata.name))).toEqual(
    expect.arrayContaining(['kept', 'taken']),
  );
  expect(await get(ConfigMap, 'plain')).toBeUndefined();
});

test.each(['owner', 'app'])(
  'a Namespace stays for an object that the chart of "%s" keeps',
  async (keeper) => {
    const namespace = `${env.namespace}-kept`;
    const annotations = { 'helm.sh/resource-policy': 'keep' };
    const dependent = new ManifestsDependentResource({
      name: 'objects',
      namespaces: 'all',
      desired: ({ metadata: { name } }) => [
        object(Namespace, namespace),
        object(ConfigMap, name, {}, { namespace, ...(name === keeper && { annotations }) }),
      ],
    });
    env.defer(() => env.client.delete(Namespace, namespace));
    await start([dependent]);
    for (const name of ['owner', 'app']) {
      await create({}, name);
      await ready('ReconcileSucceeded', name);
    }
    for (const name of [keeper, keeper === 'app' ? 'owner' : 'app']) {
      await env.client.delete(App, name);
      await gone(App, name);
    }
    expect((await get(Namespace, namespace)).metadata.deletionTimestamp).toBeUndefined();
    expect(await get(ConfigMap, { name: keeper, namespace })).toBeDefined();
  },
);

test('a restored primary takes back what was retained, and desired sees it before anything is written', async () => {
  let generated = 0;
  const dependent = new ManifestsDependentResource({
    name: 'objects',
    deletionPolicy: (app) => (app.spec.on ? 'Retain' : 'Delete'),
    desired(_, context) {
      const password = context.getSecondaryResources(dependent)[0]?.data.password ?? btoa(`p${++generated}`);
      return [object(Secret, 'login', { data: { password } })];
    },
  });
  const rig = await start([dependent]);
  await create();
  await ready();
  const { data, metadata } = await get(Secret, 'login');
  await env.client.delete(App, 'app');
  await gone(App);
  await rig.restart();
  const { uid } = (await create()).metadata;
  await ready();
  expect(await get(Secret, 'login')).toMatchObject({
    data,
    metadata: { uid: metadata.uid, annotations: { 'steersman.dev/owner': `${env.namespace}/app@${uid}` } },
  });
  await change({ on: false });
  await env.client.delete(App, 'app');
  await gone(App);
  expect(await get(Secret, 'login')).toBeUndefined();
});

test('a plan and a unit run go past a CRD that is not installed yet', async () => {
  const { type: Planned, crd } = foreignKind('Planned');
  const dependents = [choosing({ instance: object(Planned, 'one', { spec: { size: 2 } }), crd })];
  const controller = { resource: App, namespaces: [env.namespace], workflow: { dependents } };
  const spec = { names: ['instance', 'crd'] };
  const run = await runReconcile(
    { reconcile() {} },
    testObject(App, { metadata: { namespace: env.namespace }, spec }),
    { controller },
  );
  expect(run.intended(Planned)).toMatchObject([{ spec: { size: 2 } }]);

  await create(spec);
  const primaries = await plan(dependents);
  const created = primaries[0].effects.filter(({ before }) => !before).map(({ after }) => after.kind);
  expect([primaries[0].errors, created]).toEqual([[], ['CustomResourceDefinition', 'Planned']]);
  expect(await get(CustomResourceDefinition, crd.metadata.name)).toBeUndefined();
});

test('a plan shows the objects that need a new field or a new version of their CRD', async () => {
  const { type: Grown, crd } = foreignKind('Grown');
  const [v1] = crd.spec.versions;
  const release = (versions, ...instances) => [
    new ManifestsDependentResource({
      name: 'objects',
      desired: () => [{ ...crd, spec: { ...crd.spec, versions } }, ...instances],
    }),
  ];
  const grown = (name, spec, version = 'v1') => ({
    ...object(Grown, name, { spec }),
    apiVersion: `${GROUP}/${version}`,
  });
  const rig = await start(
    release([v1], grown('kept', { tags: ['a'] }), grown('dropped', {})).map(whenApplied),
  );
  await create();
  await ready();
  await rig.stop();
  const planned = async (...parameters) => {
    const [{ errors, effects }] = await plan(release(...parameters));
    const changes = effects
      .filter(({ before, after }) => (before ?? after).kind === 'Grown')
      .map(({ before, after }) => [(before ?? after).metadata.name, before?.spec, after?.spec]);
    return [errors, changes];
  };
  const changes = [
    ['kept', { size: 1, tags: ['a'] }, { size: 1, colour: 'red' }],
    ['added', undefined, { colour: 'red' }],
    ['dropped', { size: 1 }, undefined],
  ];

  const wider = structuredClone(v1);
  wider.schema.openAPIV3Schema.properties.spec.properties.colour = { type: 'string' };
  const coloured = (version?) => ['kept', 'added'].map((name) => grown(name, { colour: 'red' }, version));
  expect(await planned([wider], ...coloured())).toEqual([[], changes]);
  expect(await planned([v1, { ...wider, name: 'v2', storage: false }], ...coloured('v2'))).toEqual([
    [],
    changes,
  ]);
  // With the same CRD, the server's refusal stands.
  expect((await planned([v1], ...coloured()))[0].join()).toContain('field not declared in schema');
});

test('kinds limit the manifests and the RBAC, and recreate spares what holds data or is kept', async () => {
  const keep = { annotations: { 'helm.sh/resource-policy': 'keep' } };
  const dependent = new ManifestsDependentResource({
    name: 'objects',
    kinds: [anyResource('')],
    onImmutableChange: 'recreate',
    desired: ({ spec: { value, on } }) => [
      object(ConfigMap, 'plain', { immutable: true, data: { value } }),
      object(ConfigMap, 'kept', { immutable: true, data: { value } }, keep),
      { ...claim, spec: { ...claim.spec, storageClassName: value } },
      ...(on ? [] : [object(Deployment, 'web', workload())]),
    ],
  });
  const operator = new Operator().register(
    { reconcile() {} },
    { resource: App, workflow: { dependents: [dependent] } },
  );
  expect(
    accessOf(operator, { name: 'x', namespace: 'x' }).cluster.filter(({ resources }) =>
      resources.includes('*'),
    ),
  ).toEqual([
    { apiGroups: [''], resources: ['*'], verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
  ]);

  const rig = await start([whenApplied(dependent)]);
  await create();
  await ready();
  const { message } = await change({ value: 'two', on: false }, 'ReconcileFailed');
  expect(message).toContain('deployments.apps are not among the "kinds"');
  expect(rig.writes().filter((write) => write.startsWith('delete'))).toEqual(['delete configmaps/plain']);
  expect([(await get(ConfigMap, 'plain')).data.value, await get(Deployment, 'web')]).toEqual([
    'two',
    undefined,
  ]);
});

test('in a member of a fleet, a kind is pruned across a restart, and the rest goes with the primary', async () => {
  const namespace = await env.cluster.createNamespace();
  const kubeconfig = kubeConfigIn(namespace, env.cluster.kubeConfigPath);
  await env.client.create(Secret, { metadata: { name: 'member' }, stringData: { kubeconfig } });
  const all = {
    map: object(ConfigMap, 'there', {}, { namespace }),
    secret: object(Secret, 'there', {}, { namespace }),
  };
  const rig = await start([
    new FleetDependentResource({
      members: () => ['member'],
      dependents: [choosing(all, { namespaces: 'current' })],
    }),
  ]);
  await create({ names: ['map', 'secret'] });
  await ready();
  await exists(Secret, { name: 'there', namespace });
  await rig.stop();
  await env.client.patch(App, 'app', { spec: { names: ['map'] } });
  await rig.restart();
  await gone(Secret, { name: 'there', namespace });
  await exists(ConfigMap, { name: 'there', namespace });
  await rig.expectSettled();
  await env.client.delete(App, 'app');
  await gone(App);
  expect(await get(ConfigMap, { name: 'there', namespace })).toBeUndefined();
});
