import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import {
  ConfigMap,
  MutatingWebhookConfiguration,
  Role,
  Service,
  ValidatingWebhookConfiguration,
} from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { fixture, generate, output, steersman, useFolder } from './command.fixture.ts';
import { release } from './retiring.fixture.ts';

const env = useTestCluster();
const folder = useFolder();

test('a release that drops a finalizer, a kind and its webhooks can remove what the earlier ones have left', async () => {
  const home = await env.cluster.createNamespace();
  const out = join(folder.path, 'deploy');
  const entry = (number: number) => [
    fixture('retiring'),
    '--name=notes',
    `--namespace=${home}`,
    `--env=RELEASE=${number}`,
    `--env=WATCHED=${env.namespace}`,
  ];
  const manifests = (number: number, ...more: string[]) =>
    generate(['manifests', ...entry(number), '-o', out, ...more]);
  const apply = () =>
    output(env.cluster.kubectlPath ?? 'kubectl', [
      '--kubeconfig',
      env.cluster.kubeConfigPath,
      'apply',
      '-k',
      out,
    ]);
  const configurations = [MutatingWebhookConfiguration, ValidatingWebhookConfiguration];
  env.defer(() => Promise.all(configurations.map((type) => env.client.delete(type, `notes.${home}`))));
  const hooks = () =>
    Promise.all(
      configurations.map(async (type) => (await env.client.get(type, `notes.${home}`)).webhooks?.length ?? 0),
    );

  await env.client.create(Service, {
    metadata: { name: 'web' },
    spec: { type: 'ExternalName', externalName: 'example.com' },
  });
  const first = await env.start(
    release(1, env.namespace, { kubeConfig: env.kubeConfig, logLevel: 'silent' }),
  );
  await waitFor(() => env.client.get(ConfigMap, 'web'));
  await first.stop();
  await manifests(1);
  await apply();
  expect(await hooks()).toEqual([1, 1]);
  await manifests(2);
  await apply();
  expect(await hooks()).toEqual([1, 0]);

  const planned = await steersman(['plan', ...entry(3)], { env: { KUBECONFIG: env.cluster.kubeConfigPath } });
  expect(planned).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(`MutatingWebhookConfiguration notes.${home}`),
  });
  await manifests(3);
  await apply();
  expect(await hooks()).toEqual([0, 0]);
  const { rules } = await env.client.get(Role, `${home}:notes`);
  const kubeConfig = await env.cluster.serviceAccount({ namespace: env.namespace, rules });
  await env.start(release(3, env.namespace, { kubeConfig, logLevel: 'silent' }));
  await eventually(async () => {
    expect((await env.client.get(Service, 'web')).metadata.finalizers).toBeUndefined();
    expect(await env.client.get(ConfigMap, 'web')).toBeUndefined();
  });

  // Release 0.1.0 wrote no record.
  rmSync(join(out, 'earlier-releases.yaml'));
  const rbac = () => readFileSync(join(out, 'rbac.yaml'), 'utf8');
  const kept = rbac();
  await manifests(3);
  expect(rbac()).toBe(kept);
  await manifests(3, '--forget-earlier');
  expect(rbac()).not.toMatch(/configmaps|delete/);
});
