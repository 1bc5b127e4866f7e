import { expect, test } from '@jest/globals';
import { createClient } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { parseAllDocuments } from 'yaml';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { captureLog } from '../support/log.fixture.ts';
import { fixture, generate, run } from './command.fixture.ts';
import { Outside, vaultOperator, vaultType } from './vault.fixture.ts';

const GROUP = 'protected.cli.test';
const LABEL = 'steersman.dev/managed-by';
const Vault = vaultType(GROUP);
// The policy also covers the state objects that other tests strip of their label.
const env = useTestCluster({ dedicated: { crds: [Vault], garbageCollector: false } });

test("the generated manifests keep a namespace's owner from choosing what the operator deletes", async () => {
  const { client, cluster, namespace } = env;
  const target = [fixture('vault'), '--name', 'vault', '-n', namespace, '--env', `GROUP=${GROUP}`];
  const objects = parseAllDocuments(await generate(['manifests', ...target]))
    .map((document) => document.toJS())
    .filter(({ kind }) => /Role|Account|Admission/.test(kind));
  const apply = ['--kubeconfig', cluster.kubeConfigPath, 'apply', '--warnings-as-errors', '-f', '-'];
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  expect(await run(cluster.kubectlPath ?? 'kubectl', apply, { input })).toMatchObject({
    code: 0,
    stderr: '',
  });
  const everything = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
  const tenant = createClient({
    kubeConfig: await cluster.serviceAccount({ namespace, rules: everything }),
  });
  env.defer(() => tenant.close());

  const outside = new Outside();
  outside.buckets.add('theirs');
  const log = captureLog();
  // This replaces the generated roles of that name, and leaves the one for writing state.
  const kubeConfig = await cluster.serviceAccount({ namespace, name: 'vault', rules: everything });
  const options = { kubeConfig, namespaces: [namespace], logger: log.logger, retry: { maxInterval: 500 } };
  const first = await env.start(vaultOperator(GROUP, outside, options));
  const forged = { 'state.json': '{"version":1,"items":[{"id":"","state":"theirs"}]}' };
  const planted = { metadata: { name: 'gold-state-0123456789abcdef' }, data: forged };
  const refusal = { code: 403, message: expect.stringContaining(`"${namespace}:vault:state-writer"`) };
  await eventually(() =>
    expect(tenant.create(ConfigMap, planted, { dryRun: true })).rejects.toMatchObject(refusal),
  );

  await tenant.create(Vault, { metadata: { name: 'gold' } });
  const recorded = () =>
    waitFor(async () =>
      (await client.list(ConfigMap)).find(({ data }) => data?.['state.json']?.endsWith('"state":"gold"}]}')),
    );
  const { name } = (await recorded()).metadata;
  const edit = (patch: object) => tenant.patch(ConfigMap, name, patch);
  await expect(edit({ data: forged })).rejects.toMatchObject(refusal);
  await expect(edit({ data: forged, metadata: { labels: null } })).rejects.toMatchObject(refusal);
  await expect(edit({ metadata: { annotations: { 'steersman.dev/owner': 'other' } } })).rejects.toMatchObject(
    refusal,
  );
  await edit({ metadata: { labels: { team: 'a' } } });
  await tenant.create(ConfigMap, { metadata: { name: 'notes' }, data: forged });
  // The policy fails closed, so its conditions must cope with any object.
  await tenant.create(ConfigMap, { metadata: { generateName: 'bare-' } });
  await tenant.create(ConfigMap, { metadata: { name: 'empty-state-0123456789abcdef' } });
  // The garbage collector, the namespace controller and an uninstall need no right to write state.
  const released = { metadata: { ownerReferences: null, finalizers: null } };
  await tenant.patch(ConfigMap, name, released, { dryRun: true });
  await tenant.delete(ConfigMap, name, { dryRun: true });

  // The policy passes over another operator's label, so this operator must not trust what has one.
  const { data } = await recorded();
  await edit({ data: forged, metadata: { labels: { [LABEL]: 'other' } } });
  await eventually(() => expect(log.problems().join()).toContain('has the label of "other"'));
  await expect(edit({ metadata: { labels: { [LABEL]: null } } })).rejects.toMatchObject(refusal);
  await client.patch(ConfigMap, name, { data, metadata: { labels: { [LABEL]: `vaults.${GROUP}` } } });

  await first.stop();
  await (
    await backUpAndLose(client, [ConfigMap, Vault])
  )();
  await env.start(vaultOperator(GROUP, outside, options));
  await client.delete(Vault, 'gold');
  await waitFor(async () => !(await client.get(Vault, 'gold')));
  expect([...outside.buckets]).toEqual(['theirs']);
});
