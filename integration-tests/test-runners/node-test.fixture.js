import assert from 'node:assert/strict';
import { afterEach, before, describe, test } from 'node:test';
import { useTestCluster } from '@steersman/testing/node-test';
import { defineTests, Thing } from './scenario.fixture.js';

const env = await useTestCluster({ crds: [Thing] });
const namespaces = defineTests(env, { test, describe, beforeAll: before, afterEach });

void test('skips itself', (t) => {
  namespaces.push(env.namespace);
  t.skip();
});

void test('subtests share the namespace of their parent', async (t) => {
  const { namespace } = env;
  assert.ok(!namespaces.includes(namespace));
  namespaces.push(namespace);
  await t.test('inside', () => assert.equal(env.namespace, namespace));
  assert.equal(env.namespace, namespace);
});
