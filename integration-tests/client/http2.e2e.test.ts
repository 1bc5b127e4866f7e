// What a gateway can do to an HTTP/2 connection. It passes requests on to the real API server unless a test steps in.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { constants, createSecureServer } from 'node:http2';
import { request } from 'node:https';
import { promisify } from 'node:util';
import { afterEach, expect, test } from '@jest/globals';
import { KubeConfig } from '@kubernetes/client-node';
import { ConnectionError, createClient } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { useTestCluster } from '@steersman/testing/jest';
import { certificate, useNetwork } from './network.fixture.ts';

const env = useTestCluster();
const network = useNetwork();
const clients = [];
afterEach(() => Promise.all(clients.splice(0).map((client) => client.close())));

async function throughGateway(settings = {}) {
  const { server: upstream, caData } = env.cluster.kubeConfig.getCurrentCluster();
  const tls = await certificate('gateway', undefined, ['127.0.0.1']);
  const gateway = { sessions: [], next: [] };
  const server = createSecureServer({ ...tls, settings });
  server.on('session', (session) => gateway.sessions.push(session));
  server.on('stream', (stream, { ':method': method, ':path': path, authorization, 'content-type': type }) => {
    stream.on('error', () => {});
    const fault = gateway.next.shift();
    if (fault) return fault(stream);
    const headers = { authorization, ...(type && { 'content-type': type }) };
    stream.pipe(request(upstream, { method, path, headers, ca: atob(caData) })).on('response', (answer) => {
      stream.respond({ ':status': answer.statusCode });
      answer.pipe(stream);
    });
  });
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromOptions({
    clusters: [
      { name: 'c', server: `https://127.0.0.1:${await network.listen(server)}`, caData: btoa(tls.cert) },
    ],
    users: [{ name: 'u', token: env.cluster.kubeConfig.getCurrentUser().token }],
    contexts: [{ name: 'c', cluster: 'c', user: 'u', namespace: env.namespace }],
    currentContext: 'c',
  });
  const client = createClient({ kubeConfig });
  clients.push(client);
  return { gateway, client };
}

const named = (name) => ({ metadata: { name } });
const names = async (client) => (await client.list(ConfigMap)).map(({ metadata }) => metadata.name);

test('requests share one connection, and wait for no stream beyond the limit of the server', async () => {
  const many = Array.from({ length: 20 }, (_, index) => `n${index + 10}`);
  const shared = await throughGateway();
  await Promise.all(many.map((name) => shared.client.create(ConfigMap, named(name))));
  expect(shared.gateway.sessions).toHaveLength(1);

  const { gateway, client } = await throughGateway({ maxConcurrentStreams: 2 });
  const held = [];
  gateway.next.push(...Array(2).fill((stream) => held.push(stream)));
  for (const name of ['n10', 'n11']) client.get(ConfigMap, name).catch(() => {});
  expect(await names(client)).toEqual(expect.arrayContaining(many));
  expect(held).toHaveLength(2);
  expect(gateway.sessions).toHaveLength(2);
});

test('a write is repeated if the server has turned it away, and not if it may have been carried out', async () => {
  const { gateway, client } = await throughGateway();
  gateway.next.push((stream) => stream.close(constants.NGHTTP2_REFUSED_STREAM));
  await client.create(ConfigMap, named('refused'));
  gateway.next.push((stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR));
  await expect(client.create(ConfigMap, named('reset'))).rejects.toThrow(ConnectionError);

  // A server that shuts down says GOAWAY, and later requests take a new connection.
  await names(client);
  const closed = once(gateway.sessions.at(-1), 'close');
  const before = gateway.sessions.length;
  gateway.sessions.at(-1).close();
  await closed;
  await client.create(ConfigMap, named('later'));
  expect(gateway.sessions.length).toBeGreaterThan(before);
  expect((await names(client)).filter((name) => !name.startsWith('kube-'))).toEqual(['later', 'refused']);
});

test.each([
  ['its stream is reset', (stream) => stream.destroy(new Error('reset'))],
  ['its connection is ended', (stream) => stream.session.destroy()],
  ['its connection fails', (stream) => stream.session.destroy(new Error('failed'))],
])('half an answer is no answer when %s', async (_, breakOff) => {
  const { gateway, client } = await throughGateway();
  gateway.next.push((stream) => {
    stream.respond({ ':status': 201 });
    stream.write('{"metadata":{"name":"a"}}', () => setImmediate(() => breakOff(stream)));
  });
  await expect(client.create(ConfigMap, named('a'))).rejects.toThrow(ConnectionError);
});

test('an idle connection does not keep a script from ending', async () => {
  const script = `
    import { createClient } from '@steersman/core';
    import { Namespace } from '@steersman/core/kinds';
    console.log((await createClient().get(Namespace, 'default')).metadata.name);`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], {
    env: { ...process.env, KUBECONFIG: env.cluster.kubeConfigPath },
  });
  expect(stdout).toBe('default\n');
});
