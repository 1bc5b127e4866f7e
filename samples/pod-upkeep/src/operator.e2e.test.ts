import { expect, test } from '@jest/globals';
import { isReady } from '@steersman/core';
import { Deployment, EventsV1Event, Namespace, Pod, PodDisruptionBudget } from '@steersman/core/kinds';
import { ManualClock, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { MAX_UNAVAILABLE } from './budgets.ts';
import { createOperator, UPKEEP_LABEL } from './operator.ts';
import { RECYCLE_AT } from './recycling.ts';

const env = useTestCluster({ nodes: 1, rbac: true });

const HOUR = 3_600_000;
const budget = () => env.client.get(PodDisruptionBudget, 'web');
const allow = (allowance: string | null) =>
  env.client.patch(Deployment, 'web', { metadata: { annotations: { [MAX_UNAVAILABLE]: allowance } } });

test('a labelled namespace gets budgets, and its Pods are replaced one at a time', async () => {
  const { client, kubeConfig, namespace } = env;
  // The clock stands a second before the Pods' time, which is at least an hour after their creation.
  const time = new Date((Math.ceil(Date.now() / HOUR) + 1) * HOUR);
  const clock = new ManualClock(new Date(time.getTime() - 1000));
  const labels = { app: 'web' };
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: 'web', image: 'web:1' }] },
  };
  await client.create(Deployment, {
    metadata: { name: 'web', annotations: { [MAX_UNAVAILABLE]: '25%' } },
    spec: { replicas: 2, selector: { matchLabels: labels }, template },
  });
  const operator = createOperator({ kubeConfig, clock, namespaces: [namespace], logLevel: 'silent' });
  await env.start(operator);
  await waitFor(async () => isReady(await client.get(Deployment, 'web')).met);
  expect(await budget()).toBeUndefined();

  await client.patch(Namespace, namespace, { metadata: { labels: { [UPKEEP_LABEL]: 'true' } } });
  const { spec } = await waitFor(budget, (found) => found?.status?.disruptionsAllowed === 1);
  expect(spec).toEqual({ selector: { matchLabels: labels }, maxUnavailable: '25%' });

  const old = (await client.list(Pod)).map(({ metadata }) => metadata.name);
  const survivors = async () =>
    (await client.list(Pod)).filter(({ metadata }) => old.includes(metadata.name));
  const recover = env.simulatePods(({ metadata }) => !old.includes(metadata.name), { state: 'NotReady' });
  // The cluster keeps real time, so a replacement that had the annotation would be older than that time too.
  const annotations = { [RECYCLE_AT]: `0 ${time.getUTCHours()} * * *` };
  for (const name of old) await client.patch(Pod, name, { metadata: { annotations } });
  await clock.advance('1s');
  await waitFor(survivors, ({ length }) => length === 1);
  await operator.getRegisteredController('pod-recycling').reconcileAll();
  expect(await survivors()).toHaveLength(1);
  recover();
  await waitFor(budget, (found) => found?.status?.disruptionsAllowed === 1);
  await clock.advance('10s');
  await waitFor(survivors, ({ length }) => length === 0);
});

test('a wrong annotation is reported, and the budget goes with the annotation', async () => {
  const { client, kubeConfig, namespace } = env;
  await client.patch(Namespace, namespace, { metadata: { labels: { [UPKEEP_LABEL]: 'true' } } });
  await env.start(createOperator({ kubeConfig, namespaces: [namespace], logLevel: 'silent' }));
  const labels = { app: 'web' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web:1' }] } };
  await client.create(Deployment, {
    metadata: { name: 'web', annotations: { [MAX_UNAVAILABLE]: '1' } },
    spec: { replicas: 0, selector: { matchLabels: labels }, template },
  });
  await waitFor(budget);
  await allow('0');
  await waitFor(async () => (await client.list(EventsV1Event)).some(({ note }) => note?.includes('above 0')));
  expect((await budget())?.spec?.maxUnavailable).toBe(1);
  await allow(null);
  await waitFor(async () => !(await budget()));
});
