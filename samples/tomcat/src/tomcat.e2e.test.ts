import { expect, test } from '@jest/globals';
import { getCondition, Operator } from '@steersman/core';
import { Deployment } from '@steersman/core/kinds';
import { assertSettles, eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Tomcat, Webapp } from './resources.ts';
import { TomcatReconciler } from './tomcat-reconciler.ts';
import { WebappReconciler } from './webapp-reconciler.ts';

const env = useTestCluster({ crds: [Tomcat, Webapp], rbac: true });
const silent = { debug() {}, info() {}, warn() {}, error() {}, child: () => silent };

const shop = () => env.client.get(Webapp, 'shop');
const shopWaits = (reason) =>
  eventually(async () => {
    const webapp = (await shop())!;
    expect(getCondition(webapp, 'Ready')).toMatchObject({
      status: 'False',
      message: expect.stringContaining(reason),
    });
    expect(webapp.status?.url).toBeUndefined();
  });
const fetches = (tomcat, count) =>
  waitFor(
    () => env.client.get(Deployment, tomcat),
    ({ spec }) => (spec?.template.spec?.initContainers?.length ?? 0) === count,
  );

test('a Webapp waits for its Tomcat, moves to another, and notices when that goes', async () => {
  const proxy = await env.startProxy();
  const operator = new Operator({ kubeConfig: proxy.kubeConfig, logger: silent })
    .register(new TomcatReconciler(), { namespaces: [env.namespace] })
    .register(new WebappReconciler(), { namespaces: [env.namespace] });
  await env.start(operator);

  await env.client.create(Webapp, {
    metadata: { name: 'shop' },
    spec: { tomcat: 'main', archive: 'https://example.com/shop.war' },
  });
  await shopWaits('"main" does not exist');
  await env.client.create(Tomcat, { metadata: { name: 'main' }, spec: {} });
  await shopWaits('does not serve this archive yet');
  await env.cluster.markReady(Deployment, await fetches('main', 1));
  await waitFor(shop, ({ status }) => status?.url === `http://main.${env.namespace}.svc/shop`);
  await assertSettles(operator, proxy);

  env.defer(env.cluster.simulateWorkloads({ namespace: env.namespace }));
  await env.client.create(Tomcat, { metadata: { name: 'next' }, spec: { replicas: 2 } });
  await env.client.patch(Webapp, 'shop', { spec: { tomcat: 'next' } });
  await waitFor(shop, ({ status }) => status?.url === `http://next.${env.namespace}.svc/shop`);
  await Promise.all([fetches('main', 0), fetches('next', 1)]);

  await env.client.delete(Tomcat, 'next');
  await shopWaits('"next" does not exist');
});
