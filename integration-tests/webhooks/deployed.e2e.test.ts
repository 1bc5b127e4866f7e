import { createPrivateKey, X509Certificate } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { beforeAll, expect, test } from '@jest/globals';
import { toCustomResourceDefinition } from '@steersman/core';
import {
  CustomResourceDefinition,
  Deployment,
  MutatingWebhookConfiguration,
  Secret,
  ValidatingWebhookConfiguration,
} from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import type { WebhooksOptions } from '@steersman/webhooks';
import { generate } from 'selfsigned';
import { deploy, fingerprintOf, HOST, NAME, NAMESPACE, shownAt } from './deployment.fixture.ts';
import { V1, V2 } from './operator.fixture.ts';

const env = useTestCluster({ dedicated: { garbageCollector: false } });
const SECRET = 'pools-webhooks-tls';
const CRD = `pools.${V2.group}`;
let deployed: Awaited<ReturnType<typeof deploy>>;

beforeAll(async () => {
  const { client } = env.cluster;
  await env.cluster.installCrds(V1);
  const metadata = { name: 'stored', finalizers: ['example.com/hold'] };
  await client.create(V1, { metadata, spec: { address: 'db:5432' } });
  deployed = await deploy(env.cluster);
  env.defer(deployed.close);
  const variables = process.env;
  process.env = { ...variables, OPERATOR_NAME: NAME, KUBERNETES_SERVICE_HOST: '127.0.0.1' };
  env.defer(() => (process.env = variables));
});

const start = async (options?: WebhooksOptions) => env.start(await deployed.replica(options));
const decode = (text = '') => Buffer.from(text, 'base64').toString();
const stored = async (key: string) => decode((await deployed.client.get(Secret, SECRET))?.data?.[key]);
const countIn = (bundle: string) => bundle.split('BEGIN CERTIFICATE').length - 1;
/** Goes through the mutating, the validating and the conversion webhook. */
const tryCreate = (address = 'db:1') =>
  env.client.create(V1, { metadata: { name: 'trial' }, spec: { address } }, { dryRun: true });

async function bundles(): Promise<string[]> {
  const name = `${NAME}.${NAMESPACE}`;
  return [
    (await env.client.get(MutatingWebhookConfiguration, name))!.webhooks![0]!,
    (await env.client.get(ValidatingWebhookConfiguration, name))!.webhooks![0]!,
    (await env.client.get(CustomResourceDefinition, CRD))!.spec.conversion!.webhook!,
  ].map(({ clientConfig }) => decode(clientConfig?.caBundle));
}

/** Repeats the requests, each in a loop of its own, for as long as `work` takes. Resolves to their failures. */
async function failuresDuring(requests: (() => Promise<unknown>)[], work: () => Promise<unknown>) {
  const failures: string[] = [];
  let isOver = false;
  const loops = requests.map(async (request) => {
    do await request().catch((error) => failures.push(error.message));
    while (!isOver);
  });
  await work().finally(() => (isOver = true));
  await Promise.all([...loops, ...requests.map((request) => request())]);
  return failures;
}

/** Waits until the certificate is another than `former`, and its CA alone is trusted. */
const renewalOf = (former: string) =>
  eventually(async () => {
    expect(await stored('tls.crt')).not.toBe(former);
    const authority = await stored('ca.crt');
    expect(countIn(authority)).toBe(1);
    expect(await bundles()).toEqual(Array(3).fill(authority));
  });

test('replicas that start together under the generated RBAC share one certificate, and upgrade what is stored', async () => {
  expect(deployed.warnings).toBe('');
  const { template } = (await deployed.client.get(Deployment, NAME))!.spec!;
  const { selector, ports } = deployed.service.spec!;
  expect(template.metadata?.labels).toEqual(selector);
  expect(template.spec?.containers[0]?.ports).toContainEqual(
    expect.objectContaining({ name: ports![0]!.targetPort, containerPort: ports![0]!.port }),
  );

  const replicas = await Promise.all([deployed.replica(), deployed.replica(), deployed.replica()]);
  expect(replicas.map(({ isReady }) => isReady())).toEqual([false, false, false]);
  // Their caches need the conversion webhook, which the balancer finds only in a ready replica.
  await Promise.all(replicas.map(env.start));
  const [cert, key, authority] = await Promise.all([stored('tls.crt'), stored('tls.key'), stored('ca.crt')]);
  expect(await bundles()).toEqual(Array(3).fill(authority));
  for (const { port } of replicas) expect(await shownAt(port, authority)).toBe(fingerprintOf(cert));

  const secret = (await deployed.client.get(Secret, SECRET))!;
  expect([secret.type, secret.metadata.annotations, Object.keys(secret.data!)]).toEqual([
    'kubernetes.io/tls',
    { 'webhooks.steersman.dev/format': '1' },
    ['ca.crt', 'tls.crt', 'tls.key'],
  ]);
  expect(new X509Certificate(cert).subjectAltName).toBe(`DNS:${HOST}`);
  expect(new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))).toBe(true);

  await waitFor(async () => (await env.cluster.client.get(V1, 'stored'))?.status?.seen === 'db');
  await waitFor(
    async () =>
      (await env.client.get(CustomResourceDefinition, CRD))?.status?.storedVersions?.join() === 'v2',
  );
  expect((await tryCreate()).spec).toEqual({ address: 'db:1', note: 'mutated' });
  await expect(tryCreate('db:22')).rejects.toThrow('not ssh');

  const lines = replicas.flatMap(({ log }) => log.lines);
  expect(lines.filter(({ message }) => message === 'Stored the certificates')).toHaveLength(1);
  const logged = inspect(lines, { depth: null, maxArrayLength: null });
  for (const forbidden of ['forbidden', key.split('\n')[2]!, secret.data!['tls.key']!.slice(100, 140)])
    expect(logged).not.toContain(forbidden);
});

test('a rolling update and a renewal under load fail no request', async () => {
  const old = await start({ shutdownDelay: 500 });
  await eventually(() => tryCreate());
  const former = await stored('tls.crt');
  // By these settings the certificate is due, and its successor is not.
  const due = { certificate: { lifetime: '800d', renewBefore: '400d', overlap: '1500ms' } } as const;
  const replicas = await Promise.all([deployed.replica(due), deployed.replica(due)]);
  // The API server keeps its connections, so this checks what it would meet on a new one.
  const handshakes = async () => {
    const ready = replicas.filter(({ isReady }) => isReady());
    for (const bundle of await bundles()) await Promise.all(ready.map(({ port }) => shownAt(port, bundle)));
  };
  const failures = await failuresDuring([tryCreate, tryCreate, tryCreate, handshakes], async () => {
    await Promise.all(replicas.map(env.start));
    await old.stop();
    await renewalOf(former);
  });
  expect(failures).toEqual([]);
  for (const { port, log } of replicas) {
    expect(await shownAt(port, await stored('ca.crt'))).toBe(fingerprintOf(await stored('tls.crt')));
    expect(log.problems()).toEqual([]);
  }
});

test('a deleted Secret is replaced with no failed request', async () => {
  await start({ certificate: { overlap: '1s' } });
  await eventually(() => tryCreate());
  const former = await stored('tls.crt');
  const failures = await failuresDuring([tryCreate], async () => {
    await deployed.client.delete(Secret, SECRET);
    await waitFor(() => stored('next.key'));
    await renewalOf(former);
  });
  expect(failures).toEqual([]);
});

test('applying the manifests again keeps the caBundle, and after replacing them it comes back', async () => {
  const before = await bundles();
  await deployed.kubectl(['apply', '--server-side']);
  expect(await bundles()).toEqual(before);
  await start();
  await deployed.kubectl(['replace']);
  await eventually(async () => expect(await bundles()).toEqual(before));
  await eventually(() => tryCreate());
});

test('the manifests of a release without these webhooks apply over the caBundle', async () => {
  await start();
  expect(await bundles()).not.toContain('');
  const asKubectl = { fieldManager: 'kubectl', dryRun: true };
  const crd = await env.client.apply(CustomResourceDefinition, toCustomResourceDefinition(V2), asKubectl);
  expect(crd.spec.conversion).toEqual({ strategy: 'None' });
  const emptied = { metadata: { name: `${NAME}.${NAMESPACE}` } };
  expect(
    (await env.client.apply(ValidatingWebhookConfiguration, emptied, asKubectl)).webhooks,
  ).toBeUndefined();
});

test("with the operator down, its kind is refused in its own namespace too, but a finalizer's removal is not", async () => {
  // In the stored version, and with no other writer's version to track, it needs no conversion.
  const pool = { metadata: { name: 'own', finalizers: ['example.com/hold'] }, spec: { host: 'h', port: 1 } };
  await expect(env.client.create(V2, pool)).rejects.toThrow('failed calling webhook');
  await expect(deployed.client.create(V2, pool)).rejects.toThrow('failed calling webhook');

  const replica = await start();
  await eventually(() => env.client.create(V2, pool));
  await replica.stop();
  await expect(env.client.patch(V2, 'own', { spec: { port: 2 } })).rejects.toThrow('failed calling webhook');
  await env.client.delete(V2, 'own');
  await env.client.patch(V2, 'own', { metadata: { finalizers: null } });
  expect(await env.client.get(V2, 'own')).toBeUndefined();
});

test('mounted files are reloaded once their CA is trusted', async () => {
  const folder = await mkdtemp(join(tmpdir(), 'certificates-'));
  env.defer(() => rm(folder, { recursive: true }));
  const mount = async (name: string) => {
    const { cert, private: key } = await generate([{ name: 'commonName', value: name }], {
      keyType: 'ec',
      algorithm: 'sha256',
      extensions: [{ name: 'subjectAltName', altNames: [{ type: 2, value: HOST }] }],
    });
    const files = { 'ca.crt': `\uFEFF${cert.replace(/\r?\n/g, '\r\n')}`, 'tls.key': key, 'tls.crt': cert };
    for (const [file, text] of Object.entries(files)) await writeFile(join(folder, file), text);
    return fingerprintOf(cert);
  };
  const options = { certificate: { folder, overlap: '1s' } } as const;
  await expect(start(options)).rejects.toThrow(/tls\.crt.*Mount its Secret/);

  const first = await mount('first');
  const { port } = await start(options);
  await eventually(() => tryCreate());
  const shown = async () => shownAt(port, (await bundles())[0]!);
  expect(await shown()).toBe(first);
  const failures = await failuresDuring([tryCreate, shown], async () => {
    const second = await mount('second');
    await waitFor(async () => (await shown()) === second);
  });
  expect(failures).toEqual([]);
});

test("a damaged Secret is mended, and somebody else's is left alone", async () => {
  await deployed.client.patch(Secret, SECRET, { data: { 'tls.key': btoa('damaged') } });
  const replica = await start();
  await eventually(() => tryCreate());
  await replica.stop();

  const foreign = await deployed.client.patch(Secret, SECRET, { metadata: { annotations: null } });
  await expect(start()).rejects.toThrow(`The Secret ${NAMESPACE}/${SECRET} was not made by Steersman`);
  expect(await deployed.client.get(Secret, SECRET)).toEqual(foreign);
});
