// Some extension API servers, such as OpenShift's for Projects, give lists or objects no resourceVersion. kube-apiserver
// always does, so a proxy takes the versions out of its answers.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, test } from '@jest/globals';
import { createClient, InformerEventSource, Operator } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { text } from 'node:stream/consumers';
import { captureLog } from '../support/log.fixture.ts';
import { sendToApiServer } from '../webhooks/https.fixture.ts';
import { fastClock } from './rig.fixture.ts';

const env = useTestCluster();

/** Serves the test's ConfigMaps. A watch begins by repeating the existing objects, as one without a version does. */
async function serveWithoutVersions(where: 'lists' | 'objects' | 'both') {
  const strip = (object) => {
    if (object.items ? where !== 'objects' : where !== 'lists') delete object.metadata.resourceVersion;
    object.items?.forEach(strip);
    return object;
  };
  const watches = new Set<ServerResponse>();
  const serve = async (request, response) => {
    if (!request.url!.includes('watch=true')) {
      const body = await text(request);
      const answer =
        request.method === 'PATCH'
          ? await env.client.patch(ConfigMap, 'a', JSON.parse(body))
          : JSON.parse((await sendToApiServer(env.kubeConfig, 'GET', request.url!)).text);
      return void response.end(JSON.stringify(strip(answer)));
    }
    const closed = new AbortController();
    response.on('close', () => (watches.delete(response), closed.abort())).flushHeaders();
    for await (const { type, object } of env.client.watch(ConfigMap, { signal: closed.signal })) {
      if (!response.writableEnded) response.write(`${JSON.stringify({ type, object: strip(object) })}\n`);
      watches.add(response);
    }
  };
  const server = createServer(
    (request, response) => void serve(request, response).catch(() => response.destroy()),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const folder = mkdtempSync(`${tmpdir()}/versionless-`);
  env.defer(() => (server.close().closeAllConnections(), rmSync(folder, { recursive: true })));
  const cluster = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const contexts = [{ name: 'c', context: { cluster: 'c', namespace: env.namespace } }];
  const kubeConfig = `${folder}/config`;
  writeFileSync(
    kubeConfig,
    JSON.stringify({ 'current-context': 'c', contexts, clusters: [{ name: 'c', cluster }] }),
  );
  return { kubeConfig, watches };
}

const put = (name: string, n: string) => env.client.apply(ConfigMap, { metadata: { name }, data: { n } });

test.each(['lists', 'objects', 'both'] as const)(
  'a controller follows a server without versions in %s',
  async (where) => {
    const { kubeConfig, watches } = await serveWithoutVersions(where);
    await Promise.all([put('a', '1'), put('doomed', '1')]);
    const log = captureLog();
    const runs: string[] = [];
    const source = new InformerEventSource(ConfigMap);
    const operator = new Operator({
      kubeConfig,
      logger: log.logger,
      namespaces: 'current',
      clock: fastClock(5),
    }).register(
      {
        prepareEventSources: () => [source],
        reconcile: ({ metadata, data }) => void runs.push(`${metadata.name}:${data?.n}`),
      },
      { resource: ConfigMap, name: 'maps' },
    );
    await env.start(operator);
    await waitFor(() => watches.size === 1 && runs.length === 2);
    await put('a', '2');
    await waitFor(() => runs.includes('a:2'));

    // The watch misses a deletion, and there is no version to resume from.
    const [watch] = watches;
    watch!.write = () => true;
    await env.client.delete(ConfigMap, 'doomed');
    watch!.end();
    await eventually(() => expect(source.list()).toHaveLength(1));
    await put('marker', '1');
    await waitFor(() => runs.includes('marker:1'));
    expect(runs.toSorted()).toEqual(['a:1', 'a:2', 'doomed:1', 'marker:1']);

    // The cache shows neither of the first two writes yet, so it must not excuse the third.
    for (const each of watches) each.write = () => true;
    const client = source.client.inNamespace(env.namespace);
    await client.edit(ConfigMap, 'a', (map) => (map.data = { n: '3' }));
    await client.patch(ConfigMap, 'a', { data: { n: '4' } });
    await client.patch(ConfigMap, 'a', { data: { n: '2' } });
    expect((await env.client.get(ConfigMap, 'a'))?.data).toEqual({ n: '2' });
    expect(log.problems()).toEqual([]);
  },
);

test('client.watch reports each existing object once', async () => {
  const { kubeConfig, watches } = await serveWithoutVersions('both');
  await put('a', '1');
  const client = createClient({ kubeConfig });
  env.defer(() => client.close());
  const seen: string[] = [];
  for await (const { type, object } of client.watch(ConfigMap)) {
    if (seen.push(`${type} ${object.data?.n}`) === 2) break;
    await waitFor(() => watches.size === 1);
    await put('a', '2');
  }
  expect(seen).toEqual(['ADDED 1', 'MODIFIED 2']);
});
