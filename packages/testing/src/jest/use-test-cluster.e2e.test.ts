import { describe, expect, test } from '@jest/globals';
import { createClient } from '@steersman/core';
import { ConfigMap, Namespace } from '@steersman/core/kinds';
import { widgetType } from '../cluster/widget.fixture.ts';
import { useTestCluster } from './use-test-cluster.ts';

const Widget = widgetType('fixture');
const env = useTestCluster({ crds: [Widget] });

test('a client with no kubeconfig reaches the test cluster', async () => {
  const client = createClient();
  env.defer(() => client.close());
  expect(await client.get(Namespace, env.namespace)).toBeDefined();
});

describe('from one test to the next', () => {
  const calls: string[] = [];
  const namespaces: string[] = [];

  test.each([1, 2])('run %i has a new namespace, and earlier ones are cleaned up in reverse', async () => {
    expect(namespaces).not.toContain(env.namespace);
    expect(calls).toEqual(namespaces.flatMap(() => ['start', 'last', 'stop', 'first']));
    for (const namespace of namespaces) expect(await env.client.list(Widget, { namespace })).toEqual([]);
    namespaces.push(env.namespace);

    const created = await env.client.create(ConfigMap, { metadata: { name: 'same' } });
    expect(created.metadata.namespace).toBe(env.namespace);
    await env.client.create(Widget, {
      metadata: { name: 'held', finalizers: ['example.com/hold'] },
      spec: {},
    });
    const operator = { start: () => calls.push('start'), stop: () => calls.push('stop') };
    env.defer(() => calls.push('first'));
    expect(await env.start(operator)).toBe(operator);
    env.defer(() => calls.push('last'));
  });
});

describe('outside a test', () => {
  let failure: unknown;
  try {
    failure = env.namespace;
  } catch (error) {
    failure = error;
  }
  test('reading the namespace says where to read it', () => {
    expect(String(failure)).toMatch(/"namespace".*inside a test/);
  });
});

test('the shared API server cannot be restarted', async () => {
  await expect(env.cluster.restartApiServer()).rejects.toThrow('dedicated: true');
});
