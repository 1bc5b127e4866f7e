// Runs inside an installed project. Each way to start its operator has to reconcile on a local control plane.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { KubeConfig } from '@kubernetes/client-node';
import { createClient, isConditionTrue } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { TestCluster, waitFor } from '@steersman/testing';
import { Greeting } from './plain.js';

const TSX = 'node_modules/.bin/tsx';
const WAYS = {
  'TypeScript 7, standard decorators': ['out/7-standard/main.js'],
  'TypeScript 7, legacy decorators': ['out/7-legacy/main.js'],
  'TypeScript 5, standard decorators': ['out/5-standard/main.js'],
  'TypeScript 5, legacy decorators': ['out/5-legacy/main.js'],
  'tsx, standard decorators': [TSX, '--tsconfig', 'tsconfig.standard.json', 'src/main.ts'],
  'tsx, legacy decorators': [TSX, '--tsconfig', 'tsconfig.legacy.json', 'src/main.ts'],
  'steersman build': ['dist/operator.mjs'],
  'plain JavaScript, with a webhook': ['plain.js', 'run'],
};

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
      STEERSMAN_PORT: '0',
      STEERSMAN_EXPLAIN_PORT: '0',
    };
    const operator = spawn(process.execPath, args, { env, stdio: 'inherit' });
    const exit = once(operator, 'exit');
    try {
      await waitFor(
        () => client.get(Greeting, id),
        (greeting) => operator.exitCode !== null || isConditionTrue(greeting, 'Ready'),
        { timeout: '90s' },
      );
      assert.equal(operator.exitCode, null, `${way}: the operator has ended`);
      assert.equal((await client.get(ConfigMap, id))?.data.message, way);
      if (args[0] === 'plain.js') {
        const forbidden = { metadata: { generateName: 'a-', namespace }, spec: { message: 'forbidden' } };
        await waitFor(
          () => client.create(Greeting, forbidden).catch(String),
          (answer) => typeof answer === 'string' && answer.includes('is impolite'),
        );
      }
      console.log(`  reconciles: ${way}`);
    } finally {
      operator.kill();
      await exit;
    }
  }
  await client.close();
} finally {
  await cluster.stop();
}
