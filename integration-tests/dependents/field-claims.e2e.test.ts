import { describe, expect, test } from '@jest/globals';
import { KubernetesDependentResource, Operator } from '@steersman/core';
import {
  ConfigMap,
  Deployment,
  Job,
  NetworkPolicy,
  PersistentVolumeClaim,
  Secret,
  Service,
  StorageClass,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { planOperator } from '@steersman/core/tooling';
import { App, foreignKind, GROUP, harnessFor, podTemplate, workload } from './harness.fixture.ts';

const { type: Gizmo, crd } = foreignKind('Gizmo');
const env = useTestCluster({ crds: [App, crd], rbac: true });
const { start, create, change, ready, get } = harnessFor(env);

/** A dependent that desires `first` until the primary is switched off, and then `second`. */
const dependent = (type, first, second = first, options = {}) =>
  new KubernetesDependentResource(type, { desired: (app) => (app.spec.on ? first : second), ...options });

async function converge(...dependents) {
  const rig = await start(dependents);
  await create();
  await ready();
  rig.proxy.clearLog();
  return rig;
}

const POD = '/spec/template/spec';
const byHand = (type, patch) => env.client.patch(type, 'app', patch, { fieldManager: 'kubectl-edit' });
const podOf = async () => (await get(Deployment)).spec.template.spec;
const requests = (rig, resource) => rig.proxy.requests({ resource }).map(({ verb }) => verb);
const withPod = (container, pod) => workload({}, { template: podTemplate(container, pod) });
const claimOf = (storage, rest = {}) => ({
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } }, ...rest },
});
const FROM_SECRET = { env: [{ name: 'TOKEN', valueFrom: { secretKeyRef: { name: 's', key: 'k' } } }] };
const SET_ENV = { op: 'replace', path: `${POD}/containers/0/env/0`, value: { name: 'TOKEN', value: 'x' } };
const SIDECAR = { name: 'proxy', image: 'proxy:1' };

describe('fields in the way', () => {
  test('an ordinary update is one request, also beside the additions of others', async () => {
    const rig = await converge(dependent(Deployment, workload(), workload({ image: 'web:2' })));
    await byHand(Deployment, [{ op: 'add', path: `${POD}/containers/-`, value: SIDECAR }]);
    await waitFor(() =>
      rig.runs.some(({ triggers }) => triggers.some(({ reason }) => reason === 'secondary')),
    );
    await change({ on: false });
    expect(requests(rig, 'deployments')).toHaveLength(1);
  });

  test('a default gives way to Recreate, in one rollout', async () => {
    const rig = await converge(
      dependent(Deployment, workload(), workload({}, { strategy: { type: 'Recreate' } })),
    );
    const { generation } = (await get(Deployment)).metadata;
    await change({ on: false });
    const { metadata, spec } = await get(Deployment);
    expect([spec.strategy, metadata.generation]).toEqual([{ type: 'Recreate' }, generation + 1]);
    await rig.expectSettled();
  });

  test('a conflicting edit is undone, and what else the editor has added stays', async () => {
    const rig = await converge(dependent(Deployment, workload(FROM_SECRET)));
    await byHand(Deployment, [
      SET_ENV,
      { op: 'add', path: `${POD}/containers/0/env/-`, value: { name: 'DEBUG', value: '1' } },
      { op: 'add', path: `${POD}/containers/-`, value: { ...SIDECAR, env: [{ name: 'TOKEN', value: 'y' }] } },
    ]);
    await waitFor(podOf, ({ containers }) => containers[0].env[0].valueFrom);
    expect((await podOf()).containers.map((container) => container.env)).toEqual([
      [...FROM_SECRET.env, { name: 'DEBUG', value: '1' }],
      [{ name: 'TOKEN', value: 'y' }],
    ]);
    await rig.expectSettled();
  });

  test('a sidecar loses only its mount of a volume that is no longer desired', async () => {
    await converge(dependent(Deployment, withPod({}, { volumes: [{ name: 'ours' }] }), workload()));
    const volumeMounts = ['ours', 'theirs'].map((name) => ({ name, mountPath: `/${name}` }));
    await byHand(Deployment, [
      { op: 'add', path: `${POD}/volumes/-`, value: { name: 'theirs' } },
      { op: 'add', path: `${POD}/containers/-`, value: { ...SIDECAR, volumeMounts } },
    ]);
    await change({ on: false });
    expect((await podOf()).containers[1]).toMatchObject({ ...SIDECAR, volumeMounts: [volumeMounts[1]] });
  });

  test('nothing is claimed for a desired state that is invalid in itself', async () => {
    await converge(dependent(Deployment, workload(), workload({ ports: [{ containerPort: 70_000 }] })));
    const edited = await byHand(Deployment, [{ op: 'add', path: `${POD}/containers/-`, value: SIDECAR }]);
    expect((await change({ on: false }, 'ReconcileFailed')).message).toContain('70000');
    expect(await get(Deployment)).toEqual(edited);
  });

  test("nobody's key is removed to make room", async () => {
    const large = 'x'.repeat(600_000);
    await converge(dependent(ConfigMap, { data: { ours: '' } }, { data: { ours: large } }));
    await byHand(ConfigMap, { data: { theirs: large } });
    await change({ on: false }, 'ReconcileFailed');
    expect((await get(ConfigMap)).data.theirs).toHaveLength(large.length);
  });

  test('an operator that stops between the claim and the apply finishes after its restart', async () => {
    const rig = await converge(dependent(Deployment, workload(FROM_SECRET)));
    await rig.stop();
    const edited = await byHand(Deployment, [SET_ENV]);
    const isClaimed = () =>
      rig.proxy.requests({ verb: 'patch', resource: 'deployments' }).some(({ query }) => !query.dryRun);
    const outage = rig.proxy.respond(
      ({ verb, resource }) => verb === 'apply' && resource === 'deployments' && isClaimed(),
      { status: 503 },
    );
    await rig.restart();
    await outage.reached();
    await rig.stop();
    const claimed = await get(Deployment);
    expect([claimed.spec, claimed.metadata.managedFields.length]).toEqual([edited.spec, 1]);
    outage.remove();
    await rig.restart();
    await eventually(async () => expect((await podOf()).containers[0].env).toEqual(FROM_SECRET.env));
  });

  test('a list goes with its last item although someone has added to that item', async () => {
    await converge(dependent(Gizmo, { spec: { parts: [{ name: 'a' }, { name: 'b' }] } }, { spec: {} }));
    await byHand(Gizmo, [{ op: 'add', path: '/spec/parts/0/value', value: 'x' }]);
    await change({ on: false });
    expect((await get(Gizmo)).spec).toEqual({ size: 1 });
  });

  test("a custom resource's object and list can become empty", async () => {
    const empty = { free: {}, parts: [] };
    const rig = await converge(
      dependent(Gizmo, { spec: { free: { a: 1 }, parts: [{ name: 'a' }] } }, { spec: empty }),
    );
    await change({ on: false });
    expect((await get(Gizmo)).spec).toEqual({ ...empty, size: 1 });
    await rig.expectSettled();
  });

  test("a list that is desired as empty keeps another's item, and returns when the server drops it with that item", async () => {
    await converge(dependent(Gizmo, { spec: { size: 2, free: { b: 'x' } } }, { spec: { parts: [] } }));
    const other = (spec) =>
      env.client.apply(Gizmo, { metadata: { name: 'app' }, spec }, { fieldManager: 'other' });
    await other({ parts: [{ name: 'a' }] });
    await change({ on: false });
    expect((await get(Gizmo)).spec).toEqual({ parts: [{ name: 'a' }], size: 1 });
    expect((await other(undefined)).spec).toBeUndefined();
    await eventually(async () => expect((await get(Gizmo)).spec).toEqual({ parts: [], size: 1 }));
  });

  test.each([
    [{ size: 1, tags: ['a'] }, []],
    [{ size: 1 }, []],
    [{ size: 2, tags: ['a'] }, [{ op: 'remove', path: '/spec/size' }]],
  ])('a spec of %j becomes empty after the edit %j, although a default is in it', async (spec, patch) => {
    const rig = await converge(dependent(Gizmo, { spec }, { spec: {} }, { onUpdateFilter: () => false }));
    await byHand(Gizmo, patch);
    await change({ on: false });
    expect((await get(Gizmo)).spec).toEqual({ size: 1 });
    await rig.expectSettled();
  });

  const edit = (op, path, value) => ({ op, path: `/spec/free${path}`, value });
  test.each([
    [[edit('replace', '/b', 'x')], { free: {} }, { b: 'x' }],
    [[edit('add', '/a', 'x')], { free: {} }, { a: 'x' }],
    [[edit('remove', '/b')], { free: {} }, {}],
    [[edit('add', '/a', 'x')], {}, { a: 'x' }],
    [[edit('add', '/a', {})], { free: {} }, { a: {} }],
  ])('a free-form object that is edited by %j and desired as %j ends as %j', async (patch, spec, free) => {
    const unwatched = { onUpdateFilter: () => false };
    await converge(dependent(Gizmo, { spec: { free: { b: 'y' } } }, { spec }, unwatched));
    await byHand(Gizmo, patch);
    await change({ on: false });
    expect((await get(Gizmo)).spec.free).toEqual(free);
  });

  test.each([[{ free: {} }], [{}]])(
    'a free-form object that someone else has made loses our last key, if desired as %j',
    async (spec) => {
      const desired = ({ spec: { value } }) => ({
        spec: { one: {}, two: { free: { b: 'y' } } }[value] ?? spec,
      });
      const rig = await converge(new KubernetesDependentResource(Gizmo, { desired }));
      await byHand(Gizmo, { spec: { free: {} } });
      await change({ value: 'two' });
      await change({ value: 'three' });
      expect((await get(Gizmo)).spec.free ?? {}).toEqual({});
      await rig.expectSettled();
    },
  );
});

test('a plan shows what the claims lead to, and stores none of them', async () => {
  const rig = await converge(
    dependent(Deployment, withPod({}, { serviceAccountName: 'admin' })),
    dependent(Gizmo, { spec: { free: { a: 1 } } }),
  );
  await rig.stop();
  const stored = () => Promise.all([get(Deployment), get(Gizmo)]);
  const before = await stored();
  const dependents = [
    dependent(Deployment, workload({}, { strategy: { type: 'Recreate' } })),
    dependent(Gizmo, { spec: { free: {} } }),
  ];
  const next = new Operator({ logLevel: 'silent' }).register(
    { reconcile() {} },
    { resource: App, namespaces: [env.namespace], workflow: { dependents } },
  );
  const { kubeConfig, namespace } = env;
  const [{ primaries }] = await planOperator(next, {
    kubeConfig,
    namespace,
    newDefinitions: [],
    onProgress() {},
  });
  const [{ effects, errors }] = primaries;
  expect([errors, await stored()]).toEqual([[], before]);

  await rig.restart(dependents);
  await rig.run();
  const specs = (objects) => Object.fromEntries(objects.map(({ kind, spec }) => [kind, spec]));
  const planned = effects.map(({ after }) => after).filter(({ kind }) => kind !== 'App');
  expect(planned).toHaveLength(2);
  expect(specs(planned)).toEqual(specs(await stored()));
});

describe('derived defaults', () => {
  test('follow the fields that they come from', async () => {
    const rig = await converge(
      dependent(Deployment, withPod({}, { serviceAccountName: 'admin' }), workload({ image: 'web:latest' })),
      dependent(NetworkPolicy, { spec: { podSelector: {} } }, { spec: { podSelector: {}, egress: [{}] } }),
    );
    await change({ on: false });
    const { serviceAccountName, containers } = await podOf();
    expect([serviceAccountName, containers[0].imagePullPolicy]).toEqual([undefined, 'Always']);
    expect((await get(NetworkPolicy)).spec.policyTypes).toEqual(['Ingress', 'Egress']);
    await rig.expectSettled();
  });

  test('egress rules are enforced again after an edit of policyTypes', async () => {
    await converge(dependent(NetworkPolicy, { spec: { podSelector: {}, egress: [{}] } }));
    await byHand(NetworkPolicy, { spec: { policyTypes: ['Ingress'] } });
    await eventually(async () => expect((await get(NetworkPolicy)).spec.policyTypes).toContain('Egress'));
  });
});

describe('what cannot change', () => {
  test('a headless Service is reported when it should have an address', async () => {
    const ports = [{ port: 80 }];
    await converge(dependent(Service, { spec: { ports, clusterIP: 'None' } }, { spec: { ports } }));
    const { message } = await change({ on: false }, 'ReconcileFailed');
    expect(message).toMatch(/^Service: spec.clusterIP of Service "\S+" is immutable/);
    await change({ on: true });
  });

  test('the field and the remedy come before the pod template that the server quotes', async () => {
    const job = (image) => ({ spec: { template: podTemplate({ image }, { restartPolicy: 'Never' }) } });
    await converge(dependent(Job, job('web:1'), job('web:2')));
    const { message } = await change({ on: false }, 'ReconcileFailed');
    expect(message.slice(0, 250)).toMatch(/^Job: spec.template of Job "\S+" is immutable.*onImmutableChange/);
  });

  test("an admission policy's 403 leads to a replacement", async () => {
    const metadata = { name: env.namespace };
    await env.cluster.client.create(ValidatingAdmissionPolicy, {
      metadata,
      spec: {
        matchConstraints: {
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': env.namespace } },
          resourceRules: [
            { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['configmaps'] },
          ],
        },
        validations: [
          { expression: 'object.data == oldObject.data', message: 'data is immutable', reason: 'Forbidden' },
        ],
      },
    });
    await env.cluster.client.create(ValidatingAdmissionPolicyBinding, {
      metadata,
      spec: { policyName: metadata.name, validationActions: ['Deny'] },
    });
    const [first, second] = [{ data: { target: 'a' } }, { data: { target: 'b' } }];
    await converge(dependent(ConfigMap, first, second, { onImmutableChange: 'recreate' }));
    await eventually(() =>
      expect(env.client.patch(ConfigMap, 'app', second, { dryRun: true })).rejects.toMatchObject({
        code: 403,
      }),
    );
    await change({ on: false });
    expect(await get(ConfigMap)).toMatchObject(second);
  });

  test('a claim that someone has grown is accepted, until a larger size is desired', async () => {
    const storageClassName = env.namespace;
    await env.cluster.client.create(StorageClass, {
      metadata: { name: storageClassName },
      provisioner: 'example.com/none',
      allowVolumeExpansion: true,
    });
    const sized = (storage) => claimOf(storage, { storageClassName });
    const rig = await converge(dependent(PersistentVolumeClaim, sized('900Mi'), sized('3Gi')));
    const sizeOf = async () => (await get(PersistentVolumeClaim)).spec.resources.requests.storage;
    const status = { phase: 'Bound', capacity: { storage: '900Mi' } };
    await env.client.patch(PersistentVolumeClaim, 'app', { status }, { subresource: 'status' });
    await eventually(() => byHand(PersistentVolumeClaim, sized('2G')));
    await rig.expectSettled();
    expect(await sizeOf()).toBe('2G');
    await change({ on: false });
    expect(await sizeOf()).toBe('3Gi');
  });
});

describe('takeover', () => {
  /** Creates the primary, and an object that refers to it without the controller flag. */
  async function leftBy(fieldManager, verb, type, object) {
    const { apiVersion, kind, metadata } = await create();
    const ownerReferences = [{ apiVersion, kind, name: 'app', uid: metadata.uid }];
    return env.client[verb](
      type,
      { ...object, metadata: { name: 'app', ownerReferences } },
      { fieldManager },
    );
  }
  const [KEPT, DEBUG] = [
    { name: 'KEPT', value: '1' },
    { name: 'DEBUG', value: '1' },
  ];

  test.each(['create', 'apply'])(
    "drops the fields of a predecessor's %s, and keeps those of others",
    async (verb) => {
      const old = workload(
        { env: [KEPT, DEBUG], readinessProbe: { tcpSocket: { port: 80 } } },
        { replicas: 5 },
      );
      await leftBy('old-operator', verb, Deployment, old);
      const { metadata } = await byHand(Deployment, [
        { op: 'add', path: `${POD}/containers/-`, value: SIDECAR },
      ]);
      const readinessProbe = { httpGet: { port: 80 } };
      const first = workload({ env: [KEPT], readinessProbe }, { replicas: 1 });
      const rig = await start([dependent(Deployment, first, workload(), { cede: ['spec.replicas'] })]);
      await ready();
      expect(await get(Deployment)).toMatchObject({
        metadata: { generation: metadata.generation + 1, ownerReferences: [{ controller: true }] },
        spec: { replicas: 5, template: { spec: { containers: [{ env: [KEPT], readinessProbe }, SIDECAR] } } },
      });
      await change({ on: false });
      expect((await podOf()).containers[0].env).toBeUndefined();
      await rig.expectSettled();
    },
  );

  test('removes a default of the predecessor that conflicts with the desired state', async () => {
    await leftBy('old-operator', 'apply', Deployment, withPod({}, { volumes: [{ name: 'v' }] }));
    const volumes = [{ name: 'v', configMap: { name: 'c', defaultMode: 256 } }];
    await start([dependent(Deployment, withPod({}, { volumes }))]);
    await ready();
    expect((await podOf()).volumes).toEqual(volumes);
  });

  test('leaves the pod template as it is if it is the desired one', async () => {
    const { spec } = await leftBy('old-operator', 'create', Deployment, workload(FROM_SECRET));
    await start([dependent(Deployment, workload(FROM_SECRET))]);
    await ready();
    expect((await get(Deployment)).spec).toEqual(spec);
  });

  test.each([
    ['old-operator', 'create'],
    [`apps.${GROUP}`, 'apply'],
  ])('never replaces an object over an immutable field that only %s has set', async (manager, verb) => {
    const old = claimOf('1Gi', { storageClassName: 'fast' });
    const { metadata, spec } = await leftBy(manager, verb, PersistentVolumeClaim, old);
    await start([
      dependent(PersistentVolumeClaim, claimOf('1Gi'), undefined, { onImmutableChange: 'recreate' }),
    ]);
    await ready();
    expect(await get(PersistentVolumeClaim)).toMatchObject({ metadata: { uid: metadata.uid }, spec });
  });

  test('keeps every key of a Secret that holds data', async () => {
    const { data } = await leftBy('old-operator', 'create', Secret, {
      stringData: { password: 'a', key: 'b' },
    });
    const options = { fixedAtCreation: ['stringData.password'] };
    await start([dependent(Secret, { stringData: { password: 'new' } }, undefined, options)]);
    await ready();
    expect((await get(Secret)).data).toEqual(data);
  });

  test.each(['helm', 'kubectl-client-side-apply'])('adopt takes the place of %s', async (fieldManager) => {
    const annotations = { 'helm.sh/resource-policy': 'keep', release: 'web' };
    const object = { metadata: { name: 'app', annotations }, data: { ours: '1', old: '1' } };
    await env.client.create(ConfigMap, object, { fieldManager });
    await byHand(ConfigMap, { data: { added: '1' } });
    await converge(dependent(ConfigMap, { data: { ours: '2' } }, undefined, { adopt: true }));
    const { data, metadata } = await get(ConfigMap);
    expect(data).toEqual({ ours: '2', added: '1' });
    expect(Object.keys(annotations).filter((key) => key in metadata.annotations)).toEqual([
      'helm.sh/resource-policy',
    ]);
  });

  test('a field that is dropped after a restore goes, and the restored keys of others stay', async () => {
    const rig = await converge(dependent(ConfigMap, { data: { a: '1', b: '1' } }, { data: { a: '2' } }));
    const { data, metadata } = await byHand(ConfigMap, { data: { added: '1' } });
    await rig.stop();
    await env.client.delete(ConfigMap, 'app');
    const copy = { data, metadata: { ...metadata, uid: undefined, resourceVersion: undefined } };
    await env.client.create(ConfigMap, copy, { fieldManager: 'kubectl-create' });
    await rig.restart();
    await change({ value: 'two', on: false });
    expect((await get(ConfigMap)).data).toEqual({ a: '2', added: '1' });
  });
});
