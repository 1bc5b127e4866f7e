import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { createClient, Operator, toCustomResourceDefinition } from '@steersman/core';
import {
  ConfigMap,
  CustomResourceDefinition,
  DaemonSet,
  Deployment,
  Job,
  Namespace,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
  Role,
  RoleBinding,
  ReplicaSet,
  Secret,
  Service,
  StatefulSet,
} from '@steersman/core/kinds';
import { stringify } from 'yaml';
import { useTestCluster } from '../jest/use-test-cluster.ts';
import { evict } from '../nodes/nodes.fixture.ts';
import { Sandbox } from '../process/sandbox.ts';
import { eventually, waitFor } from '../wait-for.ts';
import { TestCluster } from './test-cluster.ts';
import { widgetType } from './widget.fixture.ts';

const env = useTestCluster();

async function scratchFolder() {
  const sandbox = await Sandbox.create('test');
  env.defer(() => sandbox.close());
  return sandbox.folder;
}

test('a Service gets a loopback address, so that no call to it leaves the machine', async () => {
  const service = await env.client.create(Service, {
    metadata: { name: 'app' },
    spec: { ports: [{ port: 443 }] },
  });
  expect(service.spec?.clusterIP).toMatch(/^127\./);
});

describe('CRDs', () => {
  test('can be installed by several callers at once, and again without a write', async () => {
    const Widget = widgetType('parallel');
    await Promise.all([1, 2, 3, 4].map(() => env.cluster.installCrds(Widget)));
    await env.client.create(Widget, { metadata: { name: 'w' }, spec: {} });
    const read = () => env.client.get(CustomResourceDefinition, `widgets.${Widget.group}`);
    const before = await read();
    await env.cluster.installCrds(toCustomResourceDefinition(Widget));
    expect(await read()).toEqual(before);
  });

  test('are read from a folder of files as people save them', async () => {
    const folder = await scratchFolder();
    const types = ['yaml-a', 'yaml-b', 'listed'].map(widgetType);
    const [a, b, listed] = types.map((type) => toCustomResourceDefinition(type));
    const dated = stringify(a)
      .replace('served: true', 'served: yes')
      .replace('metadata:\n', 'metadata:\n  labels: { <<: { since: 2020-01-01 } }\n');
    const text = `\uFEFF# comment\n---\n${dated}---\n---\nkind: Namespace\n---\n${stringify(b)}`;
    writeFileSync(`${folder}/crds.yaml`, text.replaceAll('\n', '\r\n'));
    writeFileSync(`${folder}/list.json`, JSON.stringify({ kind: 'List', items: [listed] }));
    writeFileSync(`${folder}/kustomization.yaml`, 'resources: [crds.yaml]');
    writeFileSync(`${folder}/README.md`, '# {');
    await env.cluster.installCrds(folder);
    for (const type of types) expect(await env.client.list(type)).toEqual([]);
    expect((await env.client.get(CustomResourceDefinition, a!))?.metadata.labels).toEqual({
      since: '2020-01-01',
    });
  });

  test('a file with none is refused by name', async () => {
    const path = `${await scratchFolder()}/empty.yaml`;
    writeFileSync(path, 'kind: ConfigMap');
    await expect(env.cluster.installCrds(path)).rejects.toThrow(`${path} holds no CustomResourceDefinition`);
  });

  test('what an object of a new kind owns is collected with it', async () => {
    const Widget = widgetType('owner');
    await env.cluster.installCrds(Widget);
    const { apiVersion, kind, metadata } = await env.client.create(Widget, {
      metadata: { name: 'w' },
      spec: {},
    });
    const ownerReferences = [{ apiVersion, kind, name: 'w', uid: metadata.uid! }];
    await env.client.create(ConfigMap, { metadata: { name: 'owned', ownerReferences } });
    await env.client.delete(Widget, 'w');
    expect(
      await waitFor(
        () => env.client.list(ConfigMap),
        (all) => all.length === 0,
      ),
    ).toEqual([]);
  });
});

describe('workloads', () => {
  const metadata = { name: 'app' };
  const podSpec = { containers: [{ name: 'main', image: 'nginx' }] };
  const labels = { app: 'app' };
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec } };

  test('become ready, follow changes, and are then left alone', async () => {
    const { client } = env;
    const stop = env.cluster.simulateWorkloads({ namespace: env.namespace });
    const template = { spec: { ...podSpec, restartPolicy: 'Never' } };
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await client.create(Deployment, { metadata, spec: { ...spec, replicas: 2 } });
    await client.create(ReplicaSet, { metadata, spec });
    await client.create(StatefulSet, { metadata, spec: { ...spec, replicas: 3 } });
    await client.create(DaemonSet, { metadata, spec });
    await client.create(Job, { metadata, spec: { template, completions: 3, completionMode: 'Indexed' } });
    await client.create(Pod, { metadata, spec: podSpec });
    await client.create(PersistentVolumeClaim, { metadata, spec: claim });

    const condition = (type: string) =>
      expect.arrayContaining([expect.objectContaining({ type, status: 'True' })]);
    for (const [type, status] of [
      [Deployment, { observedGeneration: 1, readyReplicas: 2, conditions: condition('Available') }],
      [ReplicaSet, { readyReplicas: 1 }],
      [StatefulSet, { readyReplicas: 3, updatedReplicas: 3 }],
      [DaemonSet, { numberReady: 1, desiredNumberScheduled: 1 }],
      [Job, { succeeded: 3, conditions: condition('Complete') }],
      [Pod, { phase: 'Running', conditions: condition('Ready') }],
      [PersistentVolumeClaim, { phase: 'Bound', capacity: { storage: '1Gi' } }],
    ] as const) {
      const ready = await eventually(async () => {
        const found = await client.get(type, 'app');
        expect(found).toMatchObject({ status });
        return found!;
      });
      expect(await env.cluster.markReady(type, ready)).toEqual(ready);
    }

    await client.patch(Deployment, 'app', { spec: { replicas: 0 } });
    const scaled = await waitFor(
      () => client.get(Deployment, 'app'),
      (d) => d.status?.observedGeneration === 2,
    );
    expect(scaled.status?.readyReplicas).toBeUndefined();
    await stop();
    expect(await client.delete(PersistentVolumeClaim, 'app')).toBe('gone');
  });

  test('evictions obey a budget, and a Pod that names a node finishes deleting', async () => {
    const { client } = env;
    env.defer(env.cluster.simulateWorkloads({ namespace: env.namespace }));
    const owner = await client.create(StatefulSet, { metadata, spec: { ...spec, replicas: 3 } });
    const { apiVersion, kind } = owner;
    const ownerReferences = [{ apiVersion, kind, name: 'app', uid: owner.metadata.uid!, controller: true }];
    const createPod = (name: string) =>
      client.create(Pod, {
        metadata: { name, labels, ownerReferences },
        spec: { ...podSpec, nodeName: 'n' },
      });
    const reports = (status: object) =>
      eventually(async () => expect(await client.get(PodDisruptionBudget, 'app')).toMatchObject({ status }));
    await Promise.all(['a', 'b', 'c'].map(createPod));
    await client.create(PodDisruptionBudget, {
      metadata,
      spec: { maxUnavailable: 1, selector: spec.selector },
    });
    await reports({ disruptionsAllowed: 1 });

    await evict(client, 'a');
    await eventually(async () => expect(await client.get(Pod, 'a')).toBeUndefined());
    await reports({ expectedPods: 3, currentHealthy: 2, disruptionsAllowed: 0 });
    await expect(evict(client, 'b')).rejects.toMatchObject({ code: 429 });
    await createPod('a');
    await reports({ currentHealthy: 3, disruptionsAllowed: 1 });

    await client.patch(PodDisruptionBudget, 'app', { spec: { maxUnavailable: null, minAvailable: '30%' } });
    await reports({ observedGeneration: 2, desiredHealthy: 1, disruptionsAllowed: 2 });
  });

  test('markReady readies one, and refuses other kinds', async () => {
    const created = await env.client.create(Deployment, { metadata, spec });
    expect((await env.cluster.markReady(Deployment, created)).status?.readyReplicas).toBe(1);
    await expect(env.cluster.markReady(ConfigMap, created)).rejects.toThrow('not ConfigMap');
  });
});

test('a service account has just its rights, and naming it again replaces them', async () => {
  const { namespace } = env;
  const list = (resource: string) => [{ apiGroups: [''], resources: [resource], verbs: ['list'] }];
  const account = {
    namespace,
    name: 'operator',
    rules: list('configmaps'),
    clusterRules: list('namespaces'),
  };
  const client = createClient({ kubeConfig: await env.cluster.serviceAccount(account) });
  env.defer(() => client.close());
  expect(await client.list(ConfigMap)).toEqual([]);
  expect(await client.list(Namespace)).not.toEqual([]);
  await expect(client.list(ConfigMap, { allNamespaces: true })).rejects.toMatchObject({ code: 403 });
  await expect(client.list(Secret)).rejects.toMatchObject({ code: 403 });

  await env.cluster.serviceAccount({ ...account, rules: list('secrets') });
  expect(await client.list(Secret)).toEqual([]);
  await expect(client.list(ConfigMap)).rejects.toMatchObject({ code: 403 });
});

test('binding the built-in role "edit" takes its rights, as in a full cluster', async () => {
  const apiGroup = 'rbac.authorization.k8s.io';
  const rules = [{ apiGroups: [apiGroup], resources: ['rolebindings'], verbs: ['create'] }];
  const account = await env.cluster.serviceAccount({ namespace: env.namespace, name: 'binder', rules });
  const client = createClient({ kubeConfig: account });
  env.defer(() => client.close());
  const binding = { metadata: { name: 'team' }, roleRef: { apiGroup, kind: 'ClusterRole', name: 'edit' } };
  await expect(client.create(RoleBinding, binding)).rejects.toThrow(/attempting to grant[^]*"secrets"/);
});

test("restrictToRbac collects the refusals that a right would prevent, and not an admission plugin's", async () => {
  const namespace = await env.cluster.createNamespace({
    labels: { 'pod-security.kubernetes.io/enforce': 'restricted' },
  });
  const metadata = { name: 'app' };
  let codes: unknown[] | undefined;
  const operator = new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent' }).register(
    {
      async reconcile(_, { client }) {
        const rules = [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }];
        const results = await Promise.allSettled([
          client.create(Pod, { metadata, spec: { containers: [{ name: 'main', image: 'nginx' }] } }),
          client.create(Role, { metadata, rules }),
          client.list(Secret),
        ]);
        codes = results.map((result) => result.status === 'rejected' && result.reason.code);
      },
    },
    {
      resource: ConfigMap,
      name: 'refusals',
      namespaces: [namespace],
      permissions: [Pod, Role].map((resource) => ({ resource, verbs: ['create'] })),
    },
  );
  const refusals = await env.cluster.restrictToRbac(operator, namespace);
  await env.start(operator);
  await env.client.create(ConfigMap, { metadata: { ...metadata, namespace } });
  expect(await waitFor(() => codes)).toEqual([403, 403, 403]);
  expect(refusals.toSorted()).toEqual([
    expect.stringContaining('attempting to grant'),
    expect.stringContaining('cannot list resource "secrets"'),
  ]);
});

describe('an existing cluster', () => {
  async function kubeConfigFile() {
    const folder = await scratchFolder();
    const account = await env.cluster.serviceAccount({
      namespace: env.namespace,
      clusterRules: [{ apiGroups: [''], resources: ['namespaces'], verbs: ['*'] }],
    });
    const config = JSON.parse(readFileSync(account.path, 'utf8'));
    writeFileSync(`${folder}/token`, config.users[0].user.token);
    config.users[0].user = { tokenFile: 'token' };
    config.contexts = [
      { name: 'production', context: { cluster: 'must-not-be-used' } },
      { ...config.contexts[0], name: 'kind' },
    ];
    writeFileSync(`${folder}/config`, stringify({ ...config, 'current-context': 'production' }));
    return `${folder}/config`;
  }

  test('is reached by the named context alone, and stop removes the namespaces made there', async () => {
    const cluster = await TestCluster.connect({ context: 'kind', kubeConfigPath: await kubeConfigFile() });
    env.defer(() => cluster.stop());
    expect(readFileSync(cluster.kubeConfigPath, 'utf8')).not.toContain('production');
    const name = await cluster.createNamespace();
    await cluster.stop();
    expect((await env.client.get(Namespace, name))?.status?.phase).toBe('Terminating');
  });

  test('an unknown context is refused with the known ones', async () => {
    const connecting = TestCluster.connect({ context: 'knid', kubeConfigPath: await kubeConfigFile() });
    await expect(connecting).rejects.toThrow(/no context "knid".*"production", "kind"/);
  });
});
