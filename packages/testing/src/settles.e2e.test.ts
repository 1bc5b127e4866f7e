import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { defineResource, KubernetesDependentResource, Operator, UpdateControl } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import * as z from 'zod';
import { useTestCluster } from './jest/use-test-cluster.ts';
import { assertSettles } from './settles.ts';
import { waitFor } from './wait-for.ts';

const status = z.object({ stamp: z.string().optional() });
const Probe = defineResource({ group: 'settling.steersman.dev', version: 'v1', kind: 'Probe', status });
const env = useTestCluster({ crds: [Probe] });
const silent = { debug() {}, info() {}, warn() {}, error() {}, child: () => silent };

async function settle(
  reconcile,
  { dependents = [], isEmpty = false, operatorOptions = {}, ...options }: Record<string, any> = {},
) {
  const proxy = await env.startProxy();
  if (!isEmpty) await env.client.create(Probe, { metadata: { name: 'p' } });
  const operator = new Operator({ kubeConfig: proxy.kubeConfig, logger: silent, ...operatorOptions });
  operator.register(
    { reconcile },
    { resource: Probe, namespaces: [env.namespace], workflow: { dependents } },
  );
  let hasRun = false;
  operator.events$.subscribe(({ type }) => (hasRun ||= type === 'runStarted'));
  await env.start(operator);
  await waitFor(() => hasRun || isEmpty);
  return assertSettles(operator, proxy, options).then(
    () => 'settles',
    (error) => error.message,
  );
}
const secret = (token) =>
  new KubernetesDependentResource(Secret, {
    desired: () => ({ stringData: { user: 'app', token: token() } }),
  });
const stamping = (probe) => UpdateControl.patchStatus({ ...probe, status: { stamp: randomUUID() } });

test('passes after ten forced runs and a restart without a write', async () => {
  const reasons: string[] = [];
  expect(
    await settle((_, { triggers }) => void reasons.push(triggers[0].reason), {
      dependents: [secret(() => 'fixed')],
    }),
  ).toBe('settles');
  expect(reasons).toEqual(['startup', ...Array(10).fill('reschedule'), 'startup']);
});

test('names the writes and their fields, and shows no value', async () => {
  const message = await settle(stamping, { dependents: [secret(() => `hunter2${randomUUID()}`)] });
  expect(message.split('\n  ')).toEqual([
    'The operator does not settle: in 10 forced runs it wrote.',
    `10 × apply secrets ${env.namespace}/p: data.token`,
    `10 × patch probes/status ${env.namespace}/p: status.stamp`,
  ]);
});

test('notices a value that lives only in memory, at the restart', async () => {
  const desired = (_, { memory }) => {
    if (!memory.has('token')) memory.set('token', randomUUID());
    return { stringData: { token: memory.get('token') } };
  };
  const message = await settle(() => {}, {
    dependents: [new KubernetesDependentResource(Secret, { desired })],
  });
  expect(message).toMatch(/after a restart it wrote.\n.*1 × apply secrets .*: data.token$/);
});

test('an Event on every run is a write', async () => {
  expect(await settle((_, context) => context.recordEvent({ reason: 'Ran', message: 'Again.' }))).toMatch(
    /× \w+ events/,
  );
});

test('passes over what it is told to ignore, and over leader election', async () => {
  const operatorOptions = { leaderElection: { leaseName: 'settling', leaseNamespace: env.namespace } };
  expect(await settle(stamping, { ignore: { subresource: 'status' }, operatorOptions })).toBe('settles');
});

test('an operator that fails in silence does not settle', async () => {
  expect(await settle(() => Promise.reject(new Error('broken')), { ignore: { resource: 'events' } })).toMatch(
    /failed runs.*broken/s,
  );
});

test('nor does one whose run hangs', async () => {
  let finish;
  const hanging = new Promise((resolve) => (finish = resolve));
  const message = await settle(() => hanging, { timeout: 200 }).finally(finish);
  expect(message).toContain('still busy after 200 ms');
});

test('refuses to pass on no evidence', async () => {
  expect(await settle(() => {}, { isEmpty: true })).toContain('ran no primary');
  expect(
    await settle(() => {}, { isEmpty: true, operatorOptions: { kubeConfig: env.kubeConfig } }),
  ).toContain('does not use this proxy');
});
