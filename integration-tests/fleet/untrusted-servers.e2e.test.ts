import type { ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import {
  FleetDependentResource,
  getCondition,
  Operator,
  ReadOnlyBulkDependentResource,
  type FleetDependentOptions,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { certificate, useNetwork } from '../client/network.fixture.ts';
import { captureLog } from '../support/log.fixture.ts';
import { copy, kubeConfigIn, Spread } from './fleet.fixture.ts';

const env = useTestCluster({ crds: [Spread] });
const network = useNetwork();
const MIB = 2 ** 20;

async function start(limits: Partial<FleetDependentOptions<Spread>>) {
  const members = ({ spec }: Spread) => spec.members;
  const dependents = [new FleetDependentResource({ members, dependents: [copy('text')], ...limits })];
  const options = { kubeConfig: env.kubeConfig, namespaces: [env.namespace], logger: captureLog().logger };
  return env.start(
    new Operator(options).register({ reconcile() {} }, { resource: Spread, workflow: { dependents } }),
  );
}

/** A member, and a primary of the same name that chooses it. */
async function place(name: string, kubeconfig: string) {
  await env.client.create(Secret, { metadata: { name }, stringData: { kubeconfig } });
  await env.client.create(Spread, { metadata: { name }, spec: { members: [name] } });
}
const kubeConfigOf = (name: string, cluster: object) =>
  JSON.stringify({
    clusters: [{ name, cluster }],
    users: [{ name, user: { token: `token-${name}` } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
  });
const realMember = async () => kubeConfigIn(await env.cluster.createNamespace(), env.cluster.kubeConfigPath);
const reports = (name: string, message: string | RegExp) =>
  eventually(async () =>
    expect(getCondition(await env.client.get(Spread, name), 'Ready')?.message).toMatch(message),
  );

function sendForEver(response: ServerResponse, piece: (index: number) => string) {
  function* pieces() {
    for (let index = 0; ; index++) yield piece(index);
  }
  const source = Readable.from(pieces());
  source.pipe(response).on('close', () => source.destroy());
}

test('a member that sends without end is given up, and the others go on', async () => {
  const filler = ' '.repeat(MIB / 4);
  const zipped = gzipSync(' '.repeat(9 * MIB));
  const event = (index: number) => {
    const metadata = { name: `n${index}`, namespace: 'default', resourceVersion: `${index + 2}` };
    return `${JSON.stringify({ type: 'ADDED', object: { metadata, data: { filler } } })}\n`;
  };
  const [oneAnswer, inAll] = ['an answer of more than 8 MiB', `more than the ${12 * MIB} bytes`];
  const cases: Record<string, ['probe' | 'list' | 'watch', (response: ServerResponse) => void, string]> = {
    body: ['probe', (response) => sendForEver(response, () => filler), oneAnswer],
    gzip: ['list', (response) => response.setHeader('content-encoding', 'gzip').end(zipped), oneAnswer],
    pages: ['list', (response) => response.end(`{"metadata":{"continue":"x"},"items":[${filler}]}`), inAll],
    items: ['list', (response) => response.end(`{"items":[${'{},'.repeat(20_000)}{}]}`), inAll],
    line: ['watch', (response) => sendForEver(response, () => filler), oneAnswer],
    events: ['watch', (response) => sendForEver(response, event), inAll],
  };
  const tls = await certificate('member', undefined, ['127.0.0.1']);
  const port = await network.listen(
    createServer(tls, ({ url = '', headers, method }, response) => {
      const [when, answer] = cases[headers.authorization!.replace('Bearer token-', '')]!;
      const asked = url === '/api' ? 'probe' : url.includes('watch=') ? 'watch' : 'list';
      // The requests of a run stay unanswered, so that only the limit can end it.
      if (method !== 'GET' || url.includes('/configmaps/')) return;
      if (asked === when) answer(response);
      else if (asked === 'probe') response.end('{"kind":"APIVersions"}');
      else response.end('{"metadata":{"resourceVersion":"1"},"items":[]}');
    }),
  );
  const cluster = { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': btoa(tls.cert) };
  await Promise.all(Object.keys(cases).map((name) => place(name, kubeConfigOf(name, cluster))));
  await place('good', await realMember());

  const operator = await start({ maxBytes: 12 * MIB });
  for (const [name, [, , message]] of Object.entries(cases)) await reports(name, message);
  await reports('good', /^$/);
  expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);
});

test('a host that is not allowed gets no connection, and one that is no API server only the probe', async () => {
  const tls = await certificate('member', undefined, ['127.0.0.1']);
  const asked = new Set<string>();
  let connections = 0;
  const server = createServer(tls, ({ method, url = '' }, response) => {
    asked.add(`${method} ${url}`);
    response.writeHead(url.startsWith('/page') ? 200 : 404).end('{"private":"hush"}');
  }).on('connection', () => connections++);
  const port = await network.listen(server);
  const trust = { 'certificate-authority-data': btoa(tls.cert), 'tls-server-name': '127.0.0.1' };
  await place('address', kubeConfigOf('address', { server: `https://127.0.0.1:${port}/page`, ...trust }));
  await place('name', kubeConfigOf('name', { server: `https://localhost:${port}/missing`, ...trust }));

  const restricted = await start({ allowedHosts: ['member.invalid'] });
  for (const name of ['address', 'name']) await reports(name, `outside the fleet's option "allowedHosts"`);
  await restricted.stop();
  expect(connections).toBe(0);

  await start({ allowedHosts: ['127.0.0.1'] });
  for (const name of ['address', 'name']) await reports(name, 'does not answer as a Kubernetes API server');
  expect([...asked].toSorted()).toEqual(['GET /missing/api', 'GET /page/api']);
  expect(JSON.stringify(await env.client.list(Spread))).not.toContain('hush');
});

test('only the objects that a primary refers to count towards the limit', async () => {
  const namespace = await env.cluster.createNamespace();
  const data = { filler: ' '.repeat(MIB / 2) };
  for (const name of ['one', 'two', 'three', 'four', 'five'])
    await env.cluster.client.create(ConfigMap, { metadata: { name, namespace }, data });
  const read = new ReadOnlyBulkDependentResource<ConfigMap, Spread>(ConfigMap, {
    namespaces: 'current',
    primaryToSecondaryMapper: ({ spec }) => spec.text.split(',').map((name) => ({ name, namespace })),
  });
  await place('large', kubeConfigIn(namespace, env.cluster.kubeConfigPath));
  await start({ dependents: [read], maxBytes: 1900 * 1024 });
  // Each step fetches one more, so that no answer is too large by itself.
  for (const text of ['two', 'three', 'four', 'one', 'one,two', 'one,two,three']) {
    const { metadata } = await env.client.patch(Spread, 'large', { spec: { text } });
    await eventually(async () =>
      expect(getCondition(await env.client.get(Spread, 'large'), 'Ready')).toMatchObject({
        status: 'True',
        observedGeneration: metadata.generation,
      }),
    );
  }
  await env.client.patch(Spread, 'large', { spec: { text: 'one,two,three,four' } });
  await reports('large', 'the fleet\'s option "maxBytes"');
});
