import { expect, test } from '@jest/globals';
import { Deployment } from '@steersman/core/kinds';
import { runReconcile, testObject } from '@steersman/testing';
import { Tomcat, Webapp } from './resources.ts';
import { TomcatReconciler } from './tomcat-reconciler.ts';
import { WebappReconciler } from './webapp-reconciler.ts';

const archive = 'https://example.com/app.war';
const webapp = (name, spec = {}) =>
  testObject(Webapp, { metadata: { name }, spec: { tomcat: 'main', archive, ...spec } });
const tomcat = (status?) => testObject(Tomcat, { metadata: { name: 'main' }, spec: {}, status });

test('a Tomcat fetches the Webapps that name it, in a fixed order and with their URLs as text', async () => {
  const objects = [
    webapp('shop'),
    webapp('blog', { archive: 'https://example.com/$(HOME).war' }),
    webapp('wiki', { tomcat: 'other' }),
  ];
  const run = await runReconcile(new TomcatReconciler(), tomcat(), { objects });
  expect(run.intended().map(({ kind }) => kind)).toEqual(['Deployment', 'Service']);
  const pod = run.intended(Deployment)[0]?.spec?.template.spec;
  expect(pod?.containers[0]?.image).toBe('tomcat:11.0');
  expect(pod?.initContainers?.map(({ args }) => args?.slice(-3))).toEqual([
    ['blog.war', '--url', 'https://example.com/$$(HOME).war'],
    ['shop.war', '--url', archive],
  ]);
  expect(run.control.patchesStatus).toBe(false);
});

test('a Tomcat says what it serves once its Deployment is ready', async () => {
  const status = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1 };
  const objects = [webapp('shop'), testObject(Deployment, { metadata: { name: 'main' }, status })];
  const run = await runReconcile(new TomcatReconciler(), tomcat(), { objects });
  expect(run.control.resource?.status?.serving).toEqual({ shop: archive });
});

test.each([
  ['does not exist', []],
  ['does not serve this archive yet', [tomcat({ serving: { shop: 'https://example.com/old.war' } })]],
])('a Webapp waits while its Tomcat %s', async (message, objects) => {
  const run = await runReconcile(new WebappReconciler(), webapp('shop'), { objects });
  expect(run.workflow.result?.dependents).toMatchObject([
    { state: 'waiting', message: expect.stringContaining(message) },
  ]);
  expect([run.primary.status?.url, run.events]).toEqual([undefined, []]);
});

test('a Webapp that is served gets its address, and one Event', async () => {
  const objects = [tomcat({ serving: { shop: archive } })];
  const first = await runReconcile(new WebappReconciler(), webapp('shop'), { objects });
  expect(first.control.resource?.status?.url).toBe('http://main.default.svc/shop');
  expect(first.events).toMatchObject([{ reason: 'Deployed' }]);
  expect((await runReconcile(new WebappReconciler(), first.primary, { objects })).events).toEqual([]);
});
