import { describe, expect, test } from '@jest/globals';
import { KubernetesDependentResource, Operator, ReadOnlyDependentResource } from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { App, harnessFor, workload } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App] });
const { start, create, change, ready, get } = harnessFor(env);

const CHECK = 'steersman.dev/inputs-check';
const rolled = (...rollOnChange) =>
  new KubernetesDependentResource(Deployment, { desired: () => workload(), rollOnChange });
const stamp = async () => (await get(Deployment)).spec.template.metadata.annotations['steersman.dev/inputs'];

/** The dependents of one release of an operator. */
function release({ label = '1', password = 'a', ...options } = {}) {
  const metadata = { labels: { release: label } };
  const secret = new KubernetesDependentResource(Secret, {
    desired: () => ({ metadata, stringData: { password } }),
    ...options,
  });
  const empty = new KubernetesDependentResource(ConfigMap, { desired: () => ({ metadata }) });
  return [secret, empty, rolled(secret, empty)];
}

async function converge(dependents) {
  const rig = await start(dependents);
  await create();
  await ready();
  return rig;
}

test("someone else's Secret rolls the pods for its content alone, also while the operator is down", async () => {
  await env.client.create(Secret, { metadata: { name: 'tls' }, stringData: { key: 'a' } });
  const tls = new ReadOnlyDependentResource(Secret, { primaryToSecondaryMapper: () => 'tls' });
  const rig = await converge([tls, rolled(tls)]);
  const first = await stamp();
  const whileDown = async (patch) => {
    await rig.stop();
    await env.client.patch(Secret, 'tls', patch);
    await rig.restart();
    await rig.run();
  };
  await whileDown({ metadata: { annotations: { renewed: 'soon' } } });
  await rig.expectSettled();
  expect((await get(Deployment)).metadata.generation).toBe(1);
  await whileDown({ stringData: { key: 'b' } });
  expect(await stamp()).not.toBe(first);
  expect((await get(Deployment)).metadata.generation).toBe(2);
});

test('a workload that the cache has lost keeps its pods', async () => {
  const rig = await converge(release());
  await rig.restart(release({ label: '2' }));
  await rig.run();
  await env.client.patch(Deployment, 'app', { metadata: { labels: { 'steersman.dev/managed-by': null } } });
  await waitFor(async () => (await get(Deployment)).metadata.labels['steersman.dev/managed-by']);
  expect((await get(Deployment)).metadata.generation).toBe(1);
});

describe('a workload without a check, as release 0.1.0 left it,', () => {
  async function upgrade(before, ...releases) {
    const rig = await converge(before);
    await rig.stop();
    await env.client.patch(Deployment, 'app', { metadata: { labels: { [CHECK]: null } } });
    for (const dependents of releases) {
      await rig.restart(dependents);
      await rig.run();
    }
    const { labels, generation } = (await get(Deployment)).metadata;
    expect(labels[CHECK]).toContain(await stamp());
    return generation;
  }

  /** A release that never gets as far as the workload. */
  function blocked([secret, empty, server]) {
    const gate = { name: 'gate', reconcile: () => ({ operation: 'unchanged', waitingFor: 'the test' }) };
    return [secret, empty, gate, { dependent: server, dependsOn: [gate] }];
  }

  test('keeps its pods', async () => {
    expect(await upgrade(release(), release())).toBe(1);
  });

  test("keeps them if the inputs' metadata changes too, even with a restart before the workload's turn", async () => {
    const next = release({ label: '2' });
    expect(await upgrade(release(), blocked(next), next)).toBe(1);
  });

  test('keeps them if shards are turned on while its inputs are blocked', async () => {
    const [secret, empty, server] = release();
    const rig = await converge([secret, empty, server]);
    const before = await stamp();
    await rig.stop();
    await env.client.patch(Deployment, 'app', { metadata: { labels: { [CHECK]: null } } });
    let waitingFor = 'the test';
    const gate = { name: 'gate', reconcile: () => ({ operation: 'unchanged', waitingFor }) };
    const inputs = [secret, empty].map((dependent) => ({ dependent, dependsOn: [gate] }));
    await env.start(
      new Operator({
        kubeConfig: env.kubeConfig,
        namespaces: [env.namespace],
        logger: captureLog().logger,
        sharding: { shards: 2, leaseName: env.namespace },
      }).register({ reconcile() {} }, { resource: App, workflow: { dependents: [gate, ...inputs, server] } }),
    );
    await waitFor(
      async () => (await get(Secret)).metadata.labels[`owner-shard.steersman.dev/${env.namespace}`],
    );
    waitingFor = undefined;
    await change({ value: 'two' });
    expect((await get(Deployment)).metadata.labels[CHECK]).toContain(before);
    expect(await stamp()).toBe(before);
  });

  test('rolls them if a value changes too', async () => {
    const next = [blocked(release({ label: '2' })), release({ label: '2', password: 'b' })];
    expect(await upgrade(release(), ...next)).toBe(2);
  });
});
