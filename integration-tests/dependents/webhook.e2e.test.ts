import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeAll, expect, test } from '@jest/globals';
import { KubernetesDependentResource } from '@steersman/core';
import { Deployment, MutatingWebhookConfiguration, Secret } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { generate } from 'selfsigned';
import { App, harnessFor, workload } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App], dedicated: { garbageCollector: false } });
const { start, create, change, ready, get } = harnessFor(env);

/** Does what service meshes, registry mirrors, policy engines and secret injectors do. */
function mutationOf({ kind, spec }) {
  if (kind === 'Secret') return [{ op: 'add', path: '/data', value: { password: btoa('injected') } }];
  const web = spec.template.spec.containers.find(({ name }) => name === 'web');
  const mutated = {
    ...web,
    image: web.image.replace(/^(mirror\/)?/, 'mirror/'),
    env: [{ name: 'INJECTED', value: 'yes' }],
    ports: web.ports.filter(({ containerPort }) => containerPort !== 22),
  };
  const value = [{ name: 'sidecar', image: 'sidecar' }, mutated];
  return [{ op: 'replace', path: '/spec/template/spec/containers', value }];
}

beforeAll(async () => {
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'webhook' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming);
    const patch = btoa(JSON.stringify(mutationOf(request.object)));
    const response = { uid: request.uid, allowed: true, patchType: 'JSONPatch', patch };
    outgoing
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ apiVersion, kind, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  env.defer(() => server.close().closeAllConnections());

  const { client } = env.cluster;
  const resources = ['deployments', 'secrets'];
  await client.create(MutatingWebhookConfiguration, {
    metadata: { name: 'mutate' },
    webhooks: [
      {
        name: 'mutate.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(cert) },
        rules: [
          { apiGroups: ['', 'apps'], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources },
        ],
      },
    ],
  });
  await waitFor(
    async () => (await client.create(Secret, { metadata: { name: 'probe' } }, { dryRun: true })).data,
  );
});

test('settles on an object in which a webhook changes, adds, fills and drops things', async () => {
  const ports = [{ containerPort: 22 }, { containerPort: 80 }];
  const desired = (app) => workload({ image: app.spec.value, env: [], ports }, { replicas: 2 });
  const rig = await start([new KubernetesDependentResource(Deployment, { desired })]);
  await create();
  await ready();
  await change({ value: 'two' });
  expect((await get(Deployment)).spec.template.spec.containers).toMatchObject([
    { name: 'sidecar' },
    { image: 'mirror/two', env: [{ name: 'INJECTED' }], ports: [{ containerPort: 80 }] },
  ]);
  await rig.expectSettled();

  await env.client.patch(Deployment, 'app', { spec: { replicas: 9 } });
  await waitFor(async () => (await get(Deployment)).spec.replicas === 2);
});

test('does not loop on a Secret whose values a webhook replaces, though no hash can vouch for them', async () => {
  const desired = () => ({ stringData: { password: 'placeholder' } });
  const rig = await start([new KubernetesDependentResource(Secret, { desired })]);
  await create();
  await ready();
  for (const label of ['a', 'b', 'c']) {
    await env.client.patch(Secret, 'app', { metadata: { labels: { label } } });
    await waitFor(() => rig.runs.at(-1).result.dependents[0].resource.metadata.labels.label === label);
  }
  expect(rig.writes()).toEqual(['apply secrets/app', 'apply secrets/app']);
  expect((await get(Secret)).data).toEqual({ password: btoa('injected') });
});
