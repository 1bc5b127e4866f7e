import { expect, test } from '@jest/globals';
import { Operator, toCustomResourceDefinition, UpdateControl } from '@steersman/core';
import { ConfigMap, CustomResourceDefinition, Namespace } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { migrateStorage, Webhooks } from '@steersman/webhooks';
import { captureLog } from '../support/log.fixture.ts';
import { send, sendToApiServer } from './https.fixture.ts';
import { definePools, type PoolV2 } from './pools.fixture.ts';

const env = useTestCluster({ dedicated: { garbageCollector: false } });
const crdName = ({ plural, group }: { plural: string; group: string }) => `${plural}.${group}`;

/** A kind of its own for each test. Its first release, with `v1` alone, is installed. */
async function install(kind: string, stored: 'v1' | 'v2') {
  const pools = definePools(kind, stored);
  await env.cluster.installCrds(pools.V1);
  return { ...pools, crd: async () => (await env.client.get(CustomResourceDefinition, crdName(pools.V1)))! };
}

function operatorWith(webhooks: Webhooks) {
  const log = captureLog();
  return Object.assign(new Operator({ kubeConfig: env.kubeConfig, logger: log.logger }).use(webhooks), {
    log,
  });
}

async function inParallel(count: number, work: (index: number) => Promise<unknown>) {
  const queue = Array(count).keys();
  await Promise.all(
    Array.from({ length: 8 }, async () => {
      for (const index of queue) await work(index);
    }),
  );
}

test('every version reads and writes the same object, and admission sees its own version', async () => {
  const { V1, V2, V3, conversion } = await install('Pool', 'v1');
  const path = (version: string) => `/apis/${V1.group}/${version}/namespaces/${env.namespace}/pools`;
  const free = '"free":{"id":9223372036854775807,"text":"]}\\"\\\\"}';
  const body = `{"apiVersion":"${V1.apiVersion}","kind":"Pool","metadata":{"name":"a"},"spec":{"address":"db:5432",${free}}}`;
  await sendToApiServer(env.kubeConfig, 'POST', path('v1'), body);

  const operator = operatorWith(
    new Webhooks().convert(conversion).validate(V2, {
      handler({ spec }, { deny }) {
        if (spec.port === 22) deny('not ssh', 'spec.port');
      },
    }),
  );
  const reconcile = (pool: PoolV2) =>
    UpdateControl.patchStatus({ ...pool, status: { seen: pool.spec.host } });
  await env.start(operator.register({ reconcile }, { resource: V2 }));
  await waitFor(
    () => env.client.get(V3, 'a'),
    (pool) => pool?.status?.seen === 'db' && pool.spec.endpoint.port === 5432,
  );
  await env.client.patch(V3, 'a', { spec: { endpoint: { port: 1 } } });
  expect((await env.client.get(V1, 'a'))?.spec.address).toBe('db:1');
  expect((await sendToApiServer(env.kubeConfig, 'GET', `${path('v3')}/a`)).text).toContain(free);
  await expect(env.client.patch(V1, 'a', { spec: { address: 'db:22' } })).rejects.toThrow(
    'spec.port: not ssh',
  );

  // When an applier moves to another version, the server converts the object without its spec.
  await env.client.apply(V1, { metadata: { name: 'b' }, spec: { address: 'x:1', note: 'dropped later' } });
  await waitFor(async () => (await env.client.get(V2, 'b'))?.status?.seen);
  const applied = await env.client.apply(V2, { metadata: { name: 'b' }, spec: { host: 'y', port: 2 } });
  expect(applied.spec).toEqual({ host: 'y', port: 2 });
  expect(operator.log.problems()).toEqual([]);
});

test('a list of any length is converted, and a failure names its object', async () => {
  const { V1, V2, conversion, crd } = await install('Lake', 'v1');
  const note = 'x'.repeat(200_000);
  await inParallel(20, (index) =>
    env.client.create(V1, { metadata: { name: `l${index}` }, spec: { address: `h:${index}`, note } }),
  );
  const operator = await env.start(operatorWith(new Webhooks().convert(conversion)));
  const lakes = await env.client.list(V2);
  expect(
    lakes.filter(({ metadata, spec }) => metadata.name === `l${spec.port}` && spec.note === note),
  ).toHaveLength(20);
  expect(operator.log.problems()).toEqual([]);

  const { url, caBundle } = (await crd()).spec.conversion!.webhook!.clientConfig!;
  const post = (body: string) => send(url!, { ca: Buffer.from(caBundle!, 'base64') }, body);
  const review = (objects: string) =>
    `{"apiVersion":"apiextensions.k8s.io/v1","request":{"objects":${objects},"uid":"u","desiredAPIVersion":"${V2.apiVersion}"}}`;
  for (const body of [
    '',
    '{"request":{"objects":[{',
    review('[1]'),
    review('{}'),
    review('[{"a":"not an object"}]'),
  ])
    expect((await post(body)).status).toBe(400);
  expect(JSON.parse((await post(review('[]'))).text).response).toEqual({
    uid: 'u',
    convertedObjects: [],
    result: { status: 'Success' },
  });

  // More than the server ever holds. The API server would take too long over it.
  const objects = Array(260).fill(await env.client.get(V1, 'l3'));
  const request = { uid: 'u', desiredAPIVersion: V2.apiVersion, objects };
  const { response } = JSON.parse(
    (await post(JSON.stringify({ apiVersion: 'apiextensions.k8s.io/v1', request }))).text,
  );
  expect(response.convertedObjects.map(({ spec }: PoolV2) => spec.port)).toEqual(Array(260).fill(3));

  await env.client.patch(V1, 'l7', { spec: { address: 'poison' } });
  await expect(env.client.get(V2, 'l7')).rejects.toThrow(
    `Lake "${env.namespace}/l7" cannot be converted from v1 to v2: that is no address`,
  );
});

test('a migration resumes where it stopped, loses no edit, and leaves nothing in the old version', async () => {
  const { V1, V2, conversion, crd } = await install('Pond', 'v2');
  const nameOf = (index: number) => `p${String(index).padStart(3, '0')}`;
  await inParallel(230, (index) =>
    env.client.create(V1, { metadata: { name: nameOf(index) }, spec: { address: `h:${index}` } }),
  );
  await expect(migrateStorage(V2, { kubeConfig: env.kubeConfig })).rejects.toThrow(
    'stores v1. Apply one that stores v2',
  );
  const operator = await env.start(operatorWith(new Webhooks().convert(conversion)));
  expect((await crd()).status?.storedVersions).toEqual(['v1', 'v2']);

  const proxy = await env.startProxy();
  const options = { kubeConfig: proxy.kubeConfig, settleTime: 0 };
  proxy.respond({ verb: 'patch', name: 'p210' }, { status: 403 });
  const edited = proxy.hold({ verb: 'patch', name: 'p005' });
  const first = migrateStorage(V2, options);
  await edited.reached();
  await env.client.patch(V1, 'p005', { spec: { address: 'edited:5' } });
  await env.client.delete(V1, 'p220');
  edited.release();
  await expect(first).rejects.toThrow(
    `1 of the ${crdName(V2)} cannot be rewritten. Fix or delete them. "${env.namespace}/p210"`,
  );
  expect((await crd()).status?.storedVersions).toEqual(['v1', 'v2']);
  // Clusters store this.
  const { generation, annotations } = (await crd()).metadata;
  expect(annotations).toEqual({
    'webhooks.steersman.dev/migrated-up-to': `${generation}/${env.namespace}/p199`,
  });

  proxy.clearRules();
  expect(await migrateStorage(V2, options)).toBe(29);
  expect((await crd()).status?.storedVersions).toEqual(['v2']);
  expect((await crd()).metadata.annotations).toBeUndefined();
  expect(await migrateStorage(V2, options)).toBe(0);

  // With neither v1 nor a webhook, only what is truly stored as v2 can be read.
  await operator.stop();
  await env.client.edit(CustomResourceDefinition, crdName(V2), (live) => {
    live.spec = toCustomResourceDefinition(V2).spec;
  });
  await waitFor(() =>
    env.client.list(V1).then(
      () => false,
      (error) => error.code === 404,
    ),
  );
  const ponds = await env.client.list(V2);
  expect(ponds.filter(({ metadata, spec }) => metadata.name === nameOf(spec.port))).toHaveLength(229);
  expect(ponds.filter(({ metadata }) => metadata.generation !== 1).map(({ spec }) => spec.host)).toEqual([
    'edited',
  ]);
});

test('a cluster on loopback that is no TestCluster is left alone', async () => {
  const { conversion, crd } = await install('Sea', 'v2');
  const { annotations } = (await env.client.get(Namespace, 'default'))!.metadata;
  env.defer(() => env.client.patch(Namespace, 'default', { metadata: { annotations } }));
  // As after a restore of a test cluster's objects into a real one.
  const copied = { 'testing.steersman.dev/local-cluster': 'the-uid-of-another-namespace' };
  await env.client.patch(Namespace, 'default', { metadata: { annotations: copied } });
  const proxy = await env.startProxy();
  const log = captureLog();
  const webhooks = new Webhooks()
    .convert(conversion, { migrateStorage: true })
    .validate(ConfigMap, { handler() {} });
  const operator = new Operator({ kubeConfig: proxy.kubeConfig, logger: log.logger }).use(webhooks);
  const variables = process.env;
  process.env = { ...variables };
  env.defer(() => (process.env = variables));

  process.env.KUBERNETES_SERVICE_HOST = '127.0.0.1';
  await expect(operator.start()).rejects.toThrow('Set the variable OPERATOR_NAME');
  delete process.env.KUBERNETES_SERVICE_HOST;
  process.env.OPERATOR_NAME = 'set-on-a-laptop';
  await env.start(operator);
  await operator.stop();
  expect(log.problems()).toEqual([expect.stringContaining('The webhooks are not served')]);
  expect(proxy.count({ verb: 'write' })).toBe(0);
  expect((await crd()).spec.versions).toHaveLength(1);
});
