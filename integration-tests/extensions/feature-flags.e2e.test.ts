import { randomUUID } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { beforeAll, expect, test } from '@jest/globals';
import { ConfigurationError, Operator } from '@steersman/core';
import { connect } from '@steersman/core/extension';
import { ConfigMap } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { build } from 'esbuild';

const env = useTestCluster();
const pathOf = (relative: string) => fileURLToPath(new URL(`../../${relative}`, import.meta.url));

/** The class of the manual's example. */
let FeatureFlags: any;

beforeAll(async () => {
  const contents = /```ts\n(.*?)```/s.exec(readFileSync(pathOf('docs/extensions.md'), 'utf8'))![1]!;
  const outfile = pathOf(`node_modules/.cache/steersman/${randomUUID()}.mjs`);
  await build({ stdin: { contents, loader: 'ts' }, format: 'esm', outfile });
  ({ FeatureFlags } = await import(outfile).finally(() => rmSync(outfile)));
});

test("the manual's extension follows its ConfigMap, with only the permissions that it declares", async () => {
  const flags = new FeatureFlags({ configMap: 'flags', refreshInterval: '1h' });
  await env.client.create(ConfigMap, { metadata: { name: 'flags' }, data: { dark: 'true' } });
  const kubeConfig = await env.cluster.serviceAccountFor(new Operator().use(flags), env.namespace);
  await env.start(new Operator({ kubeConfig, logLevel: 'silent' }).use(flags));
  expect(flags.isOn('dark')).toBe(true);

  await env.client.patch(ConfigMap, 'flags', { data: { beta: 'true' } });
  await waitFor(() => flags.isOn('beta'));
  await env.client.delete(ConfigMap, 'flags');
  await waitFor(() => !flags.isOn('dark'));
  expect(flags.failure).toBeUndefined();
});

test("the manual's extension refuses a misspelt option", () => {
  expect(() => new FeatureFlags({ configMap: 'flags', refresh: '1s' })).toThrow(ConfigurationError);
});

test('a watch outlives a listener that throws, and ends when the connection closes', async () => {
  const proxy = await env.startProxy();
  const cluster = connect('test', { kubeConfig: proxy.kubeConfig });
  env.defer(() => cluster.close());
  const id = { namespace: env.namespace, name: 'watched' };
  let calls = 0;
  cluster.onChange(ConfigMap, id, () => {
    calls++;
    throw new Error('The listener fails.');
  });
  await waitFor(() => calls === 1 && proxy.openWatches() === 1);
  await env.client.create(ConfigMap, { metadata: id });
  await waitFor(() => calls > 1);
  expect(await cluster.listIds(ConfigMap)).toContainEqual(id);
  expect(proxy.count({ verb: 'watch' })).toBe(1);

  await cluster.close();
  await waitFor(() => proxy.openWatches() === 0);
});
