import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { getCondition, isConditionTrue, Operator } from '@steersman/core';
import { ConfigMap, Deployment, Ingress } from '@steersman/core/kinds';
import { assertSettles, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../../../integration-tests/support/log.fixture.ts';
import { WebPageReconciler } from './reconciler.ts';
import { WebPage } from './web-page.ts';

const env = useTestCluster({ crds: [WebPage], rbac: true });

test('serves a page, follows its changes, and settles', async () => {
  const { client, namespace } = env;
  const proxy = await env.startProxy();
  const { logger, problems } = captureLog();
  const operator = new Operator({ kubeConfig: proxy.kubeConfig, logger, namespaces: [namespace] });
  await env.start(operator.register(new WebPageReconciler()));
  const rollOut = async () => {
    await waitFor(
      () => client.get(WebPage, 'hello'),
      (page) => getCondition(page, 'Ready')?.reason === 'WaitingForDependents',
    );
    await env.cluster.markReady(Deployment, { name: 'hello', namespace });
    return waitFor(
      () => client.get(WebPage, 'hello'),
      (page) => isConditionTrue(page, 'Ready'),
    );
  };

  await client.create(WebPage, { metadata: { name: 'hello' }, spec: { html: 'one', exposed: true } });
  expect((await rollOut()).status.url).toBe(`http://hello.${namespace}.svc`);
  expect(await client.get(Ingress, 'hello')).toBeDefined();

  await client.patch(WebPage, 'hello', { spec: { html: 'two', exposed: false } });
  await rollOut();
  expect((await client.get(ConfigMap, 'hello')).data).toEqual({ 'index.html': 'two' });
  expect((await client.get(Deployment, 'hello')).metadata.generation).toBe(2);
  expect(await client.get(Ingress, 'hello')).toBeUndefined();

  await assertSettles(operator, proxy);
  expect(problems()).toEqual([]);
});

test('the tour runs to its end and exits with 0', async () => {
  const tour = fileURLToPath(new URL('../dist/tour.js', import.meta.url));
  // Any other exit code rejects.
  const { stdout } = await promisify(execFile)(process.execPath, [tour], { timeout: 55_000 });
  expect(stdout).toContain('The garbage collector has removed its dependents');
  expect(stdout).toContain('Everything has stopped');
});
