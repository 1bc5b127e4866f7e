import { beforeEach, expect, test } from '@jest/globals';
import { getCondition, Operator } from '@steersman/core';
import { Namespace, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { SecretReplicationReconciler } from './reconciler.ts';
import { CONSENT_LABEL, SecretReplication } from './secret-replication.ts';

const env = useTestCluster({ crds: [SecretReplication], rbac: true });

const logger = { debug() {}, info() {}, warn() {}, error() {}, child: () => logger };
const name = 'registry';
const labels = { [CONSENT_LABEL]: 'true' };
const team = () => ({ team: env.namespace });
const addNamespace = (prefix: string) => env.cluster.createNamespace({ prefix, labels: team() });
const secretIn = (namespace: string) => env.client.get(Secret, { name, namespace });
const addSource = (rest: Partial<Secret> = {}) =>
  env.client.create(Secret, { metadata: { name, labels }, stringData: { token: 'one' }, ...rest });
const replicate = (matchLabels: Record<string, string> = team()) =>
  env.client.create(SecretReplication, {
    metadata: { name: env.namespace },
    spec: { source: { namespace: env.namespace, name }, namespaceSelector: { matchLabels } },
  });
const holds = (namespace: string, token: string | undefined) =>
  waitFor(
    () => secretIn(namespace),
    (secret) => (token === undefined ? !secret : secret?.data?.token === btoa(token)),
  );
const reports = (reason: string, copies: number) =>
  waitFor(
    () => env.client.get(SecretReplication, env.namespace),
    (found) => getCondition(found, 'Ready')?.reason === reason && found.status?.copies === copies,
  );

beforeEach(async () => {
  const options = { kubeConfig: env.kubeConfig, logger, retry: { initialInterval: 50, maxInterval: 200 } };
  await env.start(new Operator(options).register(new SecretReplicationReconciler()));
  env.defer(() => env.client.delete(SecretReplication, env.namespace));
});

test('copies follow the source and the labels, and go with the replication', async () => {
  const first = await addNamespace('first');
  await env.client.patch(Namespace, env.namespace, { metadata: { labels: team() } });
  await addSource();
  await replicate();
  expect((await holds(first, 'one'))?.metadata.labels?.[CONSENT_LABEL]).toBeUndefined();
  const later = await addNamespace('later');
  await reports('ReconcileSucceeded', 2);
  expect(await secretIn('default')).toBeUndefined();

  await env.client.patch(Secret, name, { stringData: { token: 'two' } });
  await holds(later, 'two');
  await env.client.patch(Namespace, first, { metadata: { labels: { team: null } } });
  await holds(first, undefined);

  await env.client.delete(SecretReplication, env.namespace);
  await holds(later, undefined);
  await holds(env.namespace, 'two');
});

test('a Secret is copied only while it consents', async () => {
  const target = await addNamespace('target');
  await addSource({ metadata: { name } });
  await replicate();
  await reports('SourceUnavailable', 0);
  expect(await secretIn(target)).toBeUndefined();
  await env.client.patch(Secret, name, { metadata: { labels } });
  await reports('ReconcileSucceeded', 1);
  await env.client.patch(Secret, name, { metadata: { labels: { [CONSENT_LABEL]: null } } });
  await holds(target, undefined);
});

test('a service account token is never copied', async () => {
  const target = await addNamespace('target');
  const annotations = { 'kubernetes.io/service-account.name': 'default' };
  await addSource({ metadata: { name, labels, annotations }, type: 'kubernetes.io/service-account-token' });
  await replicate();
  await reports('SourceUnavailable', 0);
  expect(await secretIn(target)).toBeUndefined();
});

test("someone else's Secret is neither changed nor deleted, and holds up no other namespace", async () => {
  const [before, taken, after] = [await addNamespace('a'), await addNamespace('b'), await addNamespace('c')];
  const theirs = await env.client.create(Secret, {
    metadata: { name, namespace: taken },
    stringData: { token: 'theirs' },
  });
  await addSource();
  await replicate();
  expect(getCondition(await reports('ReconcileFailed', 2), 'Ready')?.message).toContain(`${taken}/${name}`);
  await env.client.patch(Secret, name, { stringData: { token: 'two' } });
  await holds(before, 'two');
  await holds(after, 'two');

  await env.client.delete(Secret, name);
  await reports('SourceUnavailable', 0);
  await eventually(async () => expect(await secretIn(after)).toBeUndefined());
  expect(await secretIn(taken)).toEqual(theirs);
});

test('the server refuses a selector that would select every namespace', async () => {
  await expect(replicate({})).rejects.toThrow('must have matchLabels or matchExpressions');
});
