import assert from 'node:assert/strict';
import { createClient, defineResource, Operator } from '@steersman/core';
import { ConfigMap, Namespace } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';

export const Thing = defineResource({ group: 'runners.test', version: 'v1', kind: 'Thing' });

/** Tests that hold under every runner, given that runner's functions. They print the cluster that they used. */
export function defineTests(env, { test, describe, beforeAll, afterEach }) {
  const namespaces = [];
  const calls = [];

  beforeAll(() => {
    console.log(`cluster: ${env.cluster.kubeConfigPath}`);
    env.defer(() => console.log(`after the file: ${calls.join()}`));
  });
  afterEach(() => void calls.push(env.namespace === namespaces.at(-1) ? 'own hook' : 'another namespace'));

  test('an operator runs, with the cluster that KUBECONFIG names', async () => {
    namespaces.push(env.namespace);
    const operator = new Operator({ logLevel: 'silent' }).register(
      {
        async reconcile(thing, { client }) {
          await client.apply(ConfigMap, { metadata: { name: thing.metadata.name } });
        },
      },
      { resource: Thing, namespaces: [env.namespace] },
    );
    env.defer(() => calls.push('first'));
    await env.start(operator);
    env.defer(() => calls.push('last'));
    await env.client.create(Thing, { metadata: { name: 'one', finalizers: ['example.com/hold'] } });
    await waitFor(() => env.client.get(ConfigMap, 'one'));
  });

  describe('a later test', () => {
    test('has a new namespace, and the earlier one was cleaned up', async () => {
      assert.ok(!namespaces.includes(env.namespace));
      namespaces.push(env.namespace);
      assert.deepEqual(await env.client.list(Thing, { namespace: namespaces[0] }), []);
      const client = createClient({ kubeConfig: (await env.startProxy()).kubeConfig });
      env.defer(() => client.close());
      assert.ok(await client.get(Namespace, env.namespace));
    });
  });

  test('fails on purpose, in a cleanup', () => {
    namespaces.push(env.namespace);
    env.defer(() => assert.fail('the cleanup has failed'));
  });
  return namespaces;
}
