import { expect, it } from '@jest/globals';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { useTestCluster } from '@steersman/testing/jest';
import { scenarios } from './scenarios.ts';
import { Site } from './site.ts';

const fixture = useTestCluster({ crds: [Site] });
const { check } = scenarios.find(({ name }) => name === 'site')!;
const name = 'shop';

async function createSettledSite() {
  const { client } = fixture;
  const site = await client.create(Site, { metadata: { name }, spec: { html: '<p>', replicas: 2 } });
  const uid = site.metadata.uid!;
  const labels = { app: name };
  const owner = { apiVersion: Site.apiVersion, kind: Site.kind, name, uid, controller: true };
  const metadata = { name, labels, ownerReferences: [owner] };
  const web = {
    name: 'web',
    image: 'nginx:1.27',
    ports: [{ containerPort: 80 }],
    volumeMounts: [{ name: 'html', mountPath: '/html' }],
  };
  const template = {
    metadata: { labels },
    spec: { containers: [web], volumes: [{ name: 'html', configMap: { name } }] },
  };
  await client.create(ConfigMap, { metadata, data: { 'index.html': '<p>' } });
  await client.create(Secret, { metadata, stringData: { token: uid } });
  await client.create(Deployment, {
    metadata,
    spec: { replicas: 2, selector: { matchLabels: labels }, template },
  });
  return site;
}

it.each<[string, () => Promise<unknown>, string]>([
  ['stale HTML', () => fixture.client.patch(ConfigMap, name, { data: { 'index.html': 'stale' } }), 'stale'],
  ['a wrong token', () => fixture.client.patch(Secret, name, { stringData: { token: 'x' } }), btoa('x')],
  ['wrong replicas', () => fixture.client.patch(Deployment, name, { spec: { replicas: 7 } }), 'replicas: 7'],
  [
    'no owner',
    () => fixture.client.patch(Secret, name, { metadata: { ownerReferences: null } }),
    'owners: undefined',
  ],
  ['a missing object', () => fixture.client.delete(Deployment, name), '0 Deployments for 1 Sites'],
])('the check passes a settled Site and fails on %s', async (_, damage, complaint) => {
  const sites = [await createSettledSite()];
  await check(fixture.client, sites);
  await damage();
  await expect(check(fixture.client, sites)).rejects.toThrow(complaint);
});
