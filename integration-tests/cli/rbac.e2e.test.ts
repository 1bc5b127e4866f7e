import { expect, test } from '@jest/globals';
import {
  createClient,
  defineResource,
  ExternalDependentResource,
  KubernetesDependentResource,
  Operator,
  type Context,
  type Permission,
} from '@steersman/core';
import { ConfigMap, Event, Namespace, Secret } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';

const Tenant = defineResource({ group: 'rbac.cli.test', version: 'v1', kind: 'Tenant', scope: 'Cluster' });
const env = useTestCluster({ crds: [Tenant], rbac: true });

test('a cluster-scoped primary with shards, state and Events needs no more than is generated', async () => {
  const { namespace } = env;
  const accounts = new Set<string>();
  const home = new KubernetesDependentResource(Namespace, { desired: () => ({}) });
  const account = new ExternalDependentResource({
    name: 'account',
    state: { in: Secret, namespace, of: (made: { id: string }) => made.id },
    desired: () => ({}),
    fetch: (_, { recorded }) => (accounts.has(recorded) ? { id: recorded } : undefined),
    create: () => (accounts.add('one'), { id: 'one' }),
    delete: ({ id }) => accounts.delete(id),
  });
  const operator = new Operator({ logger: captureLog().logger, sharding: { shards: 2 } }).register(
    { reconcile: (_, context) => context.recordEvent({ reason: 'Seen', message: 'Seen' }) },
    { resource: Tenant, workflow: { dependents: [home, account] } },
  );
  await env.start(operator);

  await env.client.create(Tenant, { metadata: { name: 'acme' } });
  await waitFor(
    () => env.client.list(Event, { namespace: 'default' }),
    (events) => events.some(({ reason }) => reason === 'Seen'),
  );
  expect(await env.client.get(Namespace, 'acme')).toBeDefined();
  expect(accounts.size).toBe(1);
  await env.client.delete(Tenant, 'acme');
  await waitFor(
    () => env.client.get(Tenant, 'acme'),
    (tenant) => !tenant,
  );
  expect(accounts.size).toBe(0);
});

test('what reconcile does is refused until it is declared, also behind a proxy', async () => {
  const { kubeConfig } = await env.startProxy();
  await env.client.create(ConfigMap, { metadata: { name: 'one' } });
  const refusalsWith = async (permissions: Permission[]) => {
    let hasRun = false;
    const reconcile = async (_: ConfigMap, { client }: Context<ConfigMap>) => {
      await client.get(Secret, 'key').catch(() => {});
      hasRun = true;
    };
    const operator = new Operator({ kubeConfig, logger: captureLog().logger, namespaces: [env.namespace] });
    operator.register({ reconcile }, { resource: ConfigMap, name: 'reader', permissions });
    const refusals = await env.cluster.restrictToRbac(operator, env.namespace);
    env.defer(() => operator.stop());
    await operator.start();
    await waitFor(() => hasRun);
    return refusals;
  };
  expect(await refusalsWith([])).toEqual([
    expect.stringMatching(/system:serviceaccount:.* cannot get resource "secrets"/),
  ]);
  expect(await refusalsWith([{ resource: Secret, verbs: ['get'], names: ['key'] }])).toEqual([]);
});

test('the cluster enforces the permissions of owner references', async () => {
  const tenant = await env.client.create(Tenant, { metadata: { name: 'owner' } });
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['create'] }];
  const client = createClient({
    kubeConfig: await env.cluster.serviceAccount({ namespace: env.namespace, rules }),
  });
  env.defer(() => client.close());
  const { apiVersion, kind, metadata } = tenant;
  const ownerReferences = [{ apiVersion, kind, name: 'owner', uid: metadata.uid!, blockOwnerDeletion: true }];
  await expect(client.create(ConfigMap, { metadata: { name: 'owned', ownerReferences } })).rejects.toThrow(
    "can't set finalizers on",
  );
});

test('a verb of the client that RBAC does not know is refused at registration', () => {
  const permissions = [{ resource: Secret, verbs: ['apply'] }];
  expect(() => new Operator().register({ reconcile() {} }, { resource: Tenant, permissions })).toThrow(
    "grant 'create' and 'patch'",
  );
});
