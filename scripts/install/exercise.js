// Runs inside an installed project. Each way to start its operator has to reconcile on a local control plane.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { KubeConfig } from '@kubernetes/client-node';
import { createClient, isConditionTrue } from '@steersman/core';
import { ConfigMap, Lease } from '@steersman/core/kinds';
import { TestCluster, waitFor } from '@steersman/testing';
import { Greeting } from './plain.js';

const TSX = 'node_modules/.bin/tsx';
const BUN = 'node_modules/.bin/bun';
const ON_NODE = {
  'TypeScript 7, standard decorators': ['out/7-standard/main.js'],
  'TypeScript 7, legacy decorators': ['out/7-legacy/main.js'],
  'TypeScript 5, standard decorators': ['out/5-standard/main.js'],
  'TypeScript 5, legacy decorators': ['out/5-legacy/main.js'],
  'tsx, standard decorators': [TSX, '--tsconfig', 'tsconfig.standard.json', 'src/main.ts'],
  'tsx, legacy decorators': [TSX, '--tsconfig', 'tsconfig.legacy.json', 'src/main.ts'],
  'steersman build': ['dist/operator.mjs'],
  'plain JavaScript, with a webhook': ['plain.js', 'run'],
};
const HOSTS = {
  'NestJS, as CommonJS': ['nest.cjs'],
  'Bun, from the sources': [BUN, 'src/main.ts'],
  'Bun, steersman build': [BUN, 'dist/operator.mjs'],
  'Bun, with a webhook': [BUN, 'plain.js', 'run'],
};
const WAYS = process.argv[2] === 'hosts' ? HOSTS : ON_NODE;

const own = createRequire(import.meta.url);
for (const user of ['core', 'testing', 'webhooks', 'cli']) {
  const theirs = createRequire(own.resolve(`@steersman/${user}`));
  for (const name of ['@steersman/core', 'zod']) {
    assert.equal(theirs.resolve(name), own.resolve(name), `${user} has a second copy of ${name}`);
  }
}

const cluster = await TestCluster.start({ crds: [Greeting] });
try {
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(cluster.kubeConfigPath);
  const client = createClient({ kubeConfig });
  for (const [way, args] of Object.entries(WAYS)) {
    const namespace = await cluster.createNamespace();
    const id = { name: 'hello', namespace };
    await client.create(Greeting, { metadata: id, spec: { message: way } });
    const env = {
      ...process.env,
      KUBECONFIG: cluster.kubeConfigPath,
      STEERSMAN_NAMESPACES: namespace,
      STEERSMAN_LOG_LEVEL: 'warn',
      STEERSMAN_LEADER_ELECTION_LEASE_NAME: 'shop',
      STEERSMAN_LEADER_ELECTION_LEASE_NAMESPACE: namespace,
      STEERSMAN_PORT: '0',
      STEERSMAN_EXPLAIN_PORT: '0',
    };
    const [program, ...words] = args[0] === BUN ? args : [process.execPath, ...args];
    const operator = spawn(program, words, { env, stdio: 'inherit' });
    const exit = once(operator, 'exit');
    try {
      await waitFor(
        () => client.get(Greeting, id),
        (greeting) => operator.exitCode !== null || isConditionTrue(greeting, 'Ready'),
        { timeout: '90s' },
      );
      assert.equal(operator.exitCode, null, `${way}: the operator has ended`);
      assert.equal((await client.get(ConfigMap, id))?.data.message, way);
      // Only a watch that works tells the operator of this edit.
      await client.patch(ConfigMap, id, { data: { message: 'edited' } });
      await waitFor(
        () => client.get(ConfigMap, id),
        ({ data }) => data.message === way,
      );
      if (args.includes('plain.js')) {
        const forbidden = { metadata: { generateName: 'a-', namespace }, spec: { message: 'forbidden' } };
        await waitFor(
          () => client.create(Greeting, forbidden).catch(String),
          (answer) => typeof answer === 'string' && answer.includes('is impolite'),
        );
      }
    } finally {
      operator.kill();
      await exit;
    }
    const lease = await client.get(Lease, { name: 'shop', namespace });
    assert.ok(!lease.spec.holderIdentity, `${way}: the Lease was not released`);
    console.log(`  reconciles, and stops cleanly: ${way}`);
  }
  await client.close();
} finally {
  await cluster.stop();
}
