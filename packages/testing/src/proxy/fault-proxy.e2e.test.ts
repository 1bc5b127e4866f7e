import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { performance } from 'node:perf_hooks';
import { inspect, promisify } from 'node:util';
import { beforeEach, expect, test } from '@jest/globals';
import { createClient, type KubernetesClient } from '@steersman/core';
import { ConfigMap, Deployment, Namespace, Secret } from '@steersman/core/kinds';
import { Agent, request } from 'undici';
import { useTestCluster } from '../jest/use-test-cluster.ts';
import { eventually, waitFor } from '../wait-for.ts';
import type { FaultProxy } from './fault-proxy.ts';

const env = useTestCluster();
let proxy: FaultProxy;
let client: KubernetesClient;
let dispatcher: Agent;

beforeEach(async () => {
  proxy = await env.startProxy();
  const standalone = createClient({ kubeConfig: proxy.kubeConfig, namespace: env.namespace });
  dispatcher = new Agent({ connect: { ca: Buffer.from(proxy.kubeConfig.clusters[0]!.caData!, 'base64') } });
  env.defer(() => Promise.all([standalone.close(), dispatcher.destroy()]));
  client = standalone;
});

const named = (name: string) => ({ metadata: { name } });

/** Plain HTTP, since the client would repeat a request that fails. */
function send(suffix = '', { body = '', token = proxy.kubeConfig.users[0]!.token } = {}) {
  const url = `${proxy.kubeConfig.clusters[0]!.server}/api/v1/namespaces/${env.namespace}/configmaps${suffix}`;
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
  return request(url, { dispatcher, headers, ...(body && { method: 'POST', body }) });
}

const post = (name: string) => send('', { body: JSON.stringify(named(name)) });

async function watch() {
  const { body } = await send('?watch=true');
  const seen = { chunks: [] as Buffer[], end: '', events: () => [] as string[] };
  seen.events = () =>
    Buffer.concat(seen.chunks)
      .toString()
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
      .map(({ type, object }) => `${type} ${object.metadata.name ?? object.code}`);
  body.on('data', (chunk) => seen.chunks.push(chunk));
  body.on('end', () => (seen.end = 'ended')).on('error', () => (seen.end = 'cut'));
  return seen;
}

test('logs requests in the terms of Kubernetes', async () => {
  const created = await client.create(ConfigMap, named('a'));
  await client.update(ConfigMap, created);
  await client.apply(ConfigMap, { ...named('a'), data: { k: 'v' } });
  await client.patch(ConfigMap, 'a', { data: null });
  await client.list(ConfigMap);
  await client.delete(ConfigMap, 'a');
  await client.getSubresource(Deployment, 'b', 'scale');
  await client.getSubresource(Namespace, env.namespace, 'status');

  expect(proxy.requests().map((r) => [r.verb, r.group, r.resource, r.name, r.subresource, r.status])).toEqual(
    [
      ['create', '', 'configmaps', 'a', '', 201],
      ['update', '', 'configmaps', 'a', '', 200],
      ['apply', '', 'configmaps', 'a', '', 200],
      ['patch', '', 'configmaps', 'a', '', 200],
      ['list', '', 'configmaps', '', '', 200],
      ['delete', '', 'configmaps', 'a', '', 200],
      ['get', 'apps', 'deployments', 'b', 'scale', 404],
      ['get', '', 'namespaces', env.namespace, 'status', 200],
    ],
  );
  expect(proxy.count({ verb: 'write', resource: ConfigMap, namespace: env.namespace })).toBe(5);
  expect(proxy.count({ verb: ['get', 'list'], subresource: '' })).toBe(1);
  proxy.clearLog();
  expect(proxy.count()).toBe(0);
});

test('a printed log shows neither a Secret nor the token', async () => {
  await client.create(Secret, { ...named('s'), stringData: { password: 'hunter2' } });
  const [logged] = proxy.requests();
  expect(logged!.body).toContain('password');
  expect(inspect(logged) + JSON.stringify(logged)).not.toMatch(/hunter2|password/);
  expect(logged!.headers).not.toHaveProperty('authorization');
});

test('refuses a filter or a rule that could never match', () => {
  expect(() => proxy.count({ resource: 'ConfigMap' })).toThrow("like 'configmaps'");
  expect(() => proxy.count(JSON.parse('{"kind":"x"}'))).toThrow('no "kind"');
  expect(() => proxy.count(JSON.parse('{"verb":"POST"}'))).toThrow('is not a verb');
  expect(() => proxy.cut({}, { times: 0 })).toThrow('times');
  expect(() => proxy.hold({}, JSON.parse('{"phase":"event"}'))).toThrow('phase');
  expect(() => proxy.respond({}, { status: 5 })).toThrow('status');
});

test.each(['', 'wrong'])('forwards nothing for the token "%s"', async (token) => {
  expect((await send('', { token, body: JSON.stringify(named('a')) })).statusCode).toBe(401);
  expect(await env.client.list(ConfigMap)).toEqual([]);
});

test('acts as the identity that it was given', async () => {
  const kubeConfig = await env.cluster.serviceAccount({ namespace: env.namespace });
  proxy = await env.startProxy({ kubeConfig });
  const restricted = createClient({ kubeConfig: proxy.kubeConfigPath });
  env.defer(() => restricted.close());
  await expect(restricted.list(ConfigMap)).rejects.toMatchObject({ code: 403 });
  expect(proxy.count({ namespace: env.namespace, status: 403 })).toBe(1);
});

test('serves kubectl', async () => {
  await env.client.create(ConfigMap, named('a'));
  const path = `/api/v1/namespaces/${env.namespace}/configmaps/a`;
  const args = ['--kubeconfig', proxy.kubeConfigPath, 'get', '--raw', path];
  const { stdout } = await promisify(execFile)(env.cluster.kubectlPath!, args);
  expect(JSON.parse(stdout).metadata.name).toBe('a');
});

test.each([
  ['request', false],
  ['response', true],
] as const)('holds a %s until it is released', async (phase, isStored) => {
  const rule = proxy.hold({ verb: 'create' }, { phase, times: 1 });
  let isAnswered = false;
  const answer = post('a').finally(() => (isAnswered = true));
  expect((await rule.reached()).name).toBe('a');
  expect((await post('b')).statusCode).toBe(201);
  expect([isAnswered, (await env.client.get(ConfigMap, 'a')) !== undefined]).toEqual([false, isStored]);
  rule.release();
  expect((await answer).statusCode).toBe(201);
});

test('holds the events of an open watch, and releases them in order', async () => {
  const seen = await watch();
  const rule = proxy.hold({ resource: ConfigMap }, { phase: 'events' });
  for (const name of 'abc') await client.create(ConfigMap, named(name));
  await rule.reached();
  expect(seen.events()).toEqual([]);
  rule.release();
  await client.delete(ConfigMap, 'a');
  await eventually(() => expect(seen.events()).toEqual(['ADDED a', 'ADDED b', 'ADDED c', 'DELETED a']));
});

test('delays a request by at least the duration, or until the rule is removed', async () => {
  proxy.delay({ name: 'a' }, 100);
  const before = performance.now();
  await post('a');
  expect(performance.now() - before).toBeGreaterThan(95);

  const rule = proxy.delay({ name: 'b' }, '1h');
  const answer = post('b');
  await rule.reached();
  rule.remove();
  expect((await answer).statusCode).toBe(201);
});

test('stalls an open watch, and spares the next', async () => {
  const stalled = await watch();
  proxy.stall({ verb: 'watch' }, { times: 1 });
  const next = await watch();
  await post('a');
  await waitFor(() => next.events().length);
  expect([stalled.events(), stalled.end, proxy.openWatches()]).toEqual([[], '', 2]);
});

test('cuts watches, requests and responses', async () => {
  const seen = await watch();
  proxy.cut({ verb: 'watch' }).remove();
  expect(await waitFor(() => seen.end)).toBe('cut');

  proxy.cut({ name: 'lost-request' });
  proxy.cut({ name: 'lost-response' }, { phase: 'response' });
  await expect(post('lost-request')).rejects.toThrow();
  await expect(post('lost-response')).rejects.toThrow();
  expect((await env.client.list(ConfigMap)).map(({ metadata }) => metadata.name)).toEqual(['lost-response']);
});

test('expires a watch by an event, even one whose events are held', async () => {
  const seen = await watch();
  const hold = proxy.hold({}, { phase: 'events' });
  await post('missed');
  await hold.reached();
  proxy.expire({ resource: ConfigMap }, { times: 1 });
  expect([await waitFor(() => seen.end), seen.events()]).toEqual(['ended', ['ERROR 410']]);
});

test('expires the next watch, and a later page, by HTTP status', async () => {
  const seen = await watch();
  proxy.expire({ resource: ConfigMap }, { as: 'http' });
  expect(await waitFor(() => seen.end)).toBe('ended');
  const statuses = await Promise.all(['?watch=true', '?limit=1', '?continue=x'].map((query) => send(query)));
  expect(statuses.map(({ statusCode }) => statusCode)).toEqual([410, 200, 410]);
});

test('answers with a status and headers, as many times as asked', async () => {
  const rule = proxy.respond(
    { verb: 'create' },
    { status: 429, headers: { 'Retry-After': '7' } },
    { times: 2 },
  );
  const first = await post('a');
  expect(first.headers['retry-after']).toBe('7');
  expect(await first.body.json()).toMatchObject({ kind: 'Status', code: 429, reason: 'TooManyRequests' });
  expect([(await post('a')).statusCode, (await post('a')).statusCode, rule.hits]).toEqual([429, 201, 2]);
});

test('re-chunks without changing a byte', async () => {
  const seen = await watch();
  proxy.rechunk({}, 3);
  const data = { text: 'größer 🙂' };
  expect((await client.create(ConfigMap, { ...named('a'), data })).data).toEqual(data);
  await waitFor(() => seen.events().length);
  expect(JSON.parse(Buffer.concat(seen.chunks).toString()).object.data).toEqual(data);
  expect(seen.chunks.length).toBeGreaterThan(20);
});

test('counts sockets and watches until they close', async () => {
  await Promise.all([watch(), watch()]);
  expect([proxy.openSockets, proxy.openWatches(), proxy.openWatches({ resource: Secret })]).toEqual([
    2, 2, 0,
  ]);
  await dispatcher.destroy();
  await waitFor(() => proxy.openSockets + proxy.openWatches() === 0);
});

test('stop ends watches, drops held requests and removes its kubeconfig', async () => {
  const seen = await watch();
  const rule = proxy.hold({ verb: 'create' });
  const outcome = post('a').catch(() => 'failed');
  await rule.reached();
  await proxy.stop();
  expect([await outcome, await waitFor(() => seen.end)]).toEqual(['failed', 'cut']);
  expect([await env.client.list(ConfigMap), existsSync(proxy.kubeConfigPath)]).toEqual([[], false]);
});
