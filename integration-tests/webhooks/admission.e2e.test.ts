import { expect, test } from '@jest/globals';
import { defineResource, kube, Operator, toCustomResourceDefinition } from '@steersman/core';
import { ConfigMap, ValidatingWebhookConfiguration } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Webhooks } from '@steersman/webhooks';
import { z } from 'zod';
import { captureLog } from '../support/log.fixture.ts';
import { send, sendToApiServer } from './https.fixture.ts';

const names = { group: 'webhooks.test.steersman.dev', version: 'v1', kind: 'Fleet' } as const;
const spec = z.object({
  size: z.int(),
  max: z.int().default(10),
  tier: z.string().nullable().default(null),
  ports: z
    .array(z.object({ name: z.string(), port: z.int().refine((port) => port !== 22, 'not ssh') }))
    .optional(),
  free: z.looseObject({}).optional(),
});
const Fleet = defineResource({
  ...names,
  spec: spec.refine(({ size, max }) => size <= max, { path: ['size'], message: 'exceeds max' }),
  status: z.object({ size: z.int(), url: z.url() }),
  scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' },
});
// The cluster's CRD is that of a later release, and stores fields which `Fleet` does not know.
const crd = toCustomResourceDefinition(Fleet);
const later = defineResource({ ...names, spec: kube.preserveUnknownFields(z.looseObject({})) });
const fieldsOf = ({ spec }: typeof crd) => spec.versions[0]!.schema!.openAPIV3Schema!.properties!;
fieldsOf(crd).spec = fieldsOf(toCustomResourceDefinition(later)).spec;

const env = useTestCluster({ crds: [crd] });
const here = () => ({ namespaces: [env.namespace] });
const path = () => `/apis/${Fleet.apiVersion}/namespaces/${env.namespace}/fleets`;
const create = (name: string, content: any = { size: 1 }, metadata = {}) =>
  env.client.create(Fleet, { metadata: { name, ...metadata }, spec: content });

async function serve(webhooks: Webhooks) {
  const log = captureLog();
  const operator = await env.start(
    new Operator({ kubeConfig: env.kubeConfig, logger: log.logger }).use(webhooks),
  );
  return { operator, log };
}

const ourConfigurations = async () =>
  (await env.client.list(ValidatingWebhookConfiguration)).filter((configuration) =>
    JSON.stringify(configuration.webhooks).includes(`"${env.namespace}"`),
  );

test('a handler sees the objects, the operation, the user and the dry-run flag', async () => {
  const seen: unknown[] = [];
  await serve(
    new Webhooks().validate(Fleet, {
      ...here(),
      operations: ['CREATE', 'UPDATE', 'DELETE'],
      handler(fleet, { operation, oldObject, user, dryRun }) {
        seen.push([operation, fleet.spec.size, fleet.spec.max, oldObject?.spec.size, user.username, dryRun]);
      },
    }),
  );
  await create('a');
  await env.client.patch(Fleet, 'a', { spec: { size: 2 } }, { dryRun: true });
  await env.client.delete(Fleet, 'a');
  expect(seen).toEqual([
    ['CREATE', 1, 10, undefined, 'admin', false],
    ['UPDATE', 2, 10, 1, 'admin', true],
    ['DELETE', 1, 10, 1, 'admin', false],
  ]);
});

test('a denial names its fields, and warnings arrive either way', async () => {
  await env.client.create(ConfigMap, { metadata: { name: 'quota' }, data: { limit: '3' } });
  await serve(
    new Webhooks().validate(Fleet, {
      ...here(),
      async handler(fleet, { client, deny, warn }) {
        warn('fleets are\ncostly');
        const limit = Number((await client.get(ConfigMap, 'quota'))?.data?.limit);
        if (fleet.spec.size > limit) deny(`at most ${limit}`, 'spec.size');
        if (fleet.spec.tier) deny('no tiers', 'spec.tier');
        if (fleet.metadata.name === 'closed') deny('we are closed');
      },
    }),
  );
  await expect(create('a', { size: 4, tier: 'gold' })).rejects.toMatchObject({
    code: 422,
    message: expect.stringContaining('spec.size: at most 3; spec.tier: no tiers'),
    causes: [{ field: 'spec.size', message: 'at most 3' }, { field: 'spec.tier' }],
  });
  for (const [name, status] of Object.entries({ open: 201, closed: 403 })) {
    const body = JSON.stringify({
      apiVersion: Fleet.apiVersion,
      kind: 'Fleet',
      metadata: { name },
      spec: { size: 1 },
    });
    expect(await sendToApiServer(env.kubeConfig, 'POST', path(), body)).toMatchObject({
      status,
      warnings: '299 - "fleets are costly"',
    });
  }
});

test('a mutation keeps unknown fields and exact integers, and writes no default', async () => {
  await serve(
    new Webhooks().mutate(Fleet, {
      ...here(),
      handler({ metadata, spec }) {
        metadata.labels = { ...metadata.labels, 'example.com/max': String(spec.max) };
        spec.ports!.unshift({ name: 'admin', port: 9000 });
      },
    }),
  );
  const ports = '[{"id":9007199254740993,"name":"a","port":1},{"id":9007199254740992,"name":"b","port":2}]';
  const body = `{"apiVersion":"${Fleet.apiVersion}","kind":"Fleet","metadata":{"name":"a"},"spec":{"size":1,"later":"kept","ports":${ports}}}`;
  const { text } = await sendToApiServer(env.kubeConfig, 'POST', path(), body);
  expect(text).toContain(
    `"spec":{"later":"kept","ports":[{"name":"admin","port":9000},${ports.slice(1)},"size":1}`,
  );
  expect(JSON.parse(text).metadata.labels).toEqual({ 'example.com/max': '10' });
});

test('a built-in kind is mutated and then validated', async () => {
  const objectSelector = { matchLabels: { checked: 'yes' } };
  await serve(
    new Webhooks()
      .mutate(ConfigMap, { ...here(), objectSelector, handler: (map) => void (map.data!.stamp = 'ü\u2028') })
      .validate(ConfigMap, {
        ...here(),
        handler(map, { deny }) {
          if (!map.data?.stamp) deny('unstamped');
        },
      }),
  );
  const data = { page: 'é'.repeat(100_000) };
  await env.client.create(ConfigMap, { metadata: { name: 'a', labels: { checked: 'yes' } }, data });
  const updated = await env.client.patch(ConfigMap, 'a', { data: { more: '1', stamp: null } });
  expect(updated.data?.stamp).toBe('ü\u2028');
  await expect(env.client.create(ConfigMap, { metadata: { name: 'b' } })).rejects.toThrow('unstamped');
});

test('enforceSchema applies refinements to what changes, through /scale and /status too', async () => {
  await create('old', { size: 50 });
  await serve(new Webhooks().validate(Fleet, { ...here(), enforceSchema: true, includeStatus: true }));
  await expect(create('a', { size: 1, ports: [{ name: 'ssh', port: 22 }] })).rejects.toThrow(
    'spec.ports[0].port: not ssh',
  );
  await expect(create('a', { size: 11 })).rejects.toThrow('spec.size: exceeds max');
  await create('a');
  const scale = (replicas: number) =>
    env.client.patch(Fleet, 'a', { spec: { replicas } } as never, { subresource: 'scale' });
  await expect(scale(11)).rejects.toThrow('spec.size: exceeds max');
  await scale(10);

  const setUrl = (url: string) =>
    env.client.patch(Fleet, 'a', { status: { url } }, { subresource: 'status' });
  await expect(setUrl('nonsense')).rejects.toThrow('status.url');
  await setUrl('https://example.com');

  await env.client.patch(Fleet, 'old', { metadata: { labels: { still: 'editable' } } });
  await expect(env.client.patch(Fleet, 'old', { spec: { size: 49 } })).rejects.toThrow('exceeds max');
});

test('a handler that throws, times out or returns its verdict denies, even with the policy Ignore', async () => {
  let signal: AbortSignal | undefined;
  const options = { ...here(), failurePolicy: 'Ignore', timeout: 500 } as const;
  const { log } = await serve(
    new Webhooks()
      .mutate(Fleet, {
        ...options,
        handler: (fleet): any => fleet.metadata.name === 'copies' && { ...fleet },
      })
      .validate(Fleet, {
        ...options,
        handler({ metadata: { name } }, request): any {
          if (name === 'throws') throw new Error('password=hunter2');
          if (name === 'returns') return false;
          if (name !== 'hangs') return;
          signal = request.signal;
          return new Promise(() => {});
        },
      }),
  );
  await expect(create('throws')).rejects.toThrow(
    /denied the request: its handler failed; see the operator's log$/,
  );
  await expect(create('returns')).rejects.toThrow('its handler failed');
  await expect(create('copies')).rejects.toThrow('its handler failed');
  await expect(create('hangs')).rejects.toThrow('took longer than 500 ms');
  expect(signal?.aborted).toBe(true);
  expect(log.problems()).toEqual([
    expect.stringContaining('password=hunter2'),
    expect.stringContaining('call request.deny()'),
    expect.stringContaining('Change the object that it is given'),
    expect.stringContaining('took longer'),
  ]);
  await create('fine');
});

test('removing a finalizer passes, unless the same update changes more', async () => {
  await create('a', { size: 1 }, { finalizers: ['example.com/a', 'example.com/b', 'example.com/c'] });
  const refuse = { ...here(), handler: (_: unknown, request: any) => request.deny('never') };
  await serve(new Webhooks().validate(Fleet, refuse).mutate(Fleet, refuse));
  const keep = (letters: string[], more = {}, metadata = {}) =>
    env.client.patch(Fleet, 'a', {
      ...more,
      metadata: { ...metadata, finalizers: letters.map((letter) => `example.com/${letter}`) },
    });
  await keep(['a', 'b']);
  await expect(keep(['a', 'x'])).rejects.toThrow('never');
  await env.client.delete(Fleet, 'a');
  await expect(keep(['a'], { spec: { size: 2 } })).rejects.toThrow('never');
  await expect(keep(['a'], {}, { labels: { smuggled: 'in' } })).rejects.toThrow('never');
  await keep(['a']);
  await keep([], {}, { labels: { never: 'stored' } });
  expect(await env.client.get(Fleet, 'a')).toBeUndefined();
});

test('bad requests get a clear refusal, and the server carries on', async () => {
  const { log } = await serve(new Webhooks().validate(Fleet, { ...here(), enforceSchema: true }));
  const { url, caBundle } = (await ourConfigurations())[0]!.webhooks!.at(-1)!.clientConfig;
  const ca = Buffer.from(caBundle!, 'base64');
  const review = (request: unknown) => JSON.stringify({ apiVersion: 'admission.k8s.io/v1', request });
  const huge = Buffer.alloc(49 * 2 ** 20, ' ');
  const keepAlive = { connection: 'keep-alive' };
  const cases: [string, object, string | Buffer, number, string][] = [
    [url!, {}, '{"token": hunter2', 400, 'The body is not JSON.\n'],
    [url!, {}, '', 400, 'not JSON'],
    [url!, {}, 'null', 400, 'Expected an AdmissionReview'],
    [url!, {}, review({ uid: 'u', operation: 'CREATE', userInfo: {}, object: 1 }), 400, '"request.object"'],
    [url!, { method: 'PUT' }, '{}', 405, 'Use POST'],
    [url!, { headers: { 'content-type': 'text/plain' } }, '{}', 415, 'application/json'],
    [`${url}x`, {}, '{}', 404, 'No webhook has this path'],
    [url!, { headers: { ...keepAlive, 'content-length': 2 ** 30 } }, '{', 413, 'larger than 48 MiB'],
    [url!, { headers: { ...keepAlive, 'transfer-encoding': 'chunked' } }, huge, 413, 'larger than 48 MiB'],
  ];
  for (const [target, options, body, status, text] of cases)
    expect(await send(target, { ca, ...options }, body)).toMatchObject({
      status,
      text: expect.stringContaining(text),
    });
  await expect(create('a', { size: 11 })).rejects.toThrow('exceeds max');
  expect(log.problems()).toEqual([]);
});

test('replicas call a handler once, take over from each other, and leave nothing behind', async () => {
  const calls: string[] = [];
  const replica = (name: string) =>
    serve(new Webhooks().validate(Fleet, { ...here(), handler: () => void calls.push(name) }));
  const first = await replica('first');
  const second = await replica('second');
  await create('a');
  expect(calls).toEqual(['second']);
  await second.operator.stop();
  await eventually(async () => {
    await env.client.create(Fleet, { metadata: { name: 'b' }, spec: { size: 1 } }, { dryRun: true });
    expect(calls).toContain('first');
  });
  await first.operator.stop();
  await create('c');
  expect(await ourConfigurations()).toEqual([]);
  expect([...first.log.problems(), ...second.log.problems()]).toEqual([]);
});

test('the configuration of a killed process is removed', async () => {
  const metadata = {
    name: `left-by-${env.namespace}`,
    labels: { 'webhooks.steersman.dev/process': '2147483647' },
  };
  await env.client.create(ValidatingWebhookConfiguration, { metadata });
  await serve(new Webhooks().validate(Fleet, { ...here(), enforceSchema: true }));
  await waitFor(
    () => env.client.get(ValidatingWebhookConfiguration, metadata.name),
    (left) => left === undefined,
  );
});
