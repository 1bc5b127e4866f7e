import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import {
  isReady,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  Operator,
} from '@steersman/core';
import { ConfigMap, Deployment, Job, Pod, Secret } from '@steersman/core/kinds';
import { planOperator } from '@steersman/core/tooling';
import { eventually, runReconcile, testObject, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { App, configMap, foreignKind, harnessFor, podTemplate, workload } from './harness.fixture.ts';

const Plain = foreignKind('Plain');
const Tracked = foreignKind('Tracked');
Object.assign(Tracked.crd.spec.versions[0].schema.openAPIV3Schema.properties, { status: { type: 'object' } });

const env = useTestCluster({ crds: [App, Plain.crd, Tracked.crd] });
const { start, create, change, ready, get, exists } = harnessFor(env);

const names = ['c', 'a', 'b'];
const podsOf = (container, options = {}) =>
  new KubernetesBulkDependentResource(Pod, {
    onImmutableChange: 'recreate',
    desired: (app) =>
      app.spec.names.map((name) => ({
        metadata: { name, labels: { on: String(app.spec.on) } },
        spec: podTemplate(container(app)).spec,
      })),
    ...options,
  });
const idOf = (name) => ({ name, namespace: env.namespace });
const markReady = (...chosen) => Promise.all(chosen.map((name) => env.cluster.markReady(Pod, idOf(name))));
const setStatus = (name, status) => env.client.patch(Pod, name, { status }, { subresource: 'status' });
const unready = { conditions: [{ type: 'Ready', status: 'False' }] };
const deletions = (rig) => rig.writes().flatMap((write) => /^delete \w+\/(.*)/.exec(write)?.[1] ?? []);
const waitsFor = (text, reason = 'WaitingForDependents') =>
  eventually(async () => expect((await ready(reason)).message).toContain(text));
const withValue = (app) => ({ env: [{ name: 'VALUE', value: app.spec.value }] });

test('Pods are recreated in their order, each after the last is ready, across restarts and a lost answer', async () => {
  const pods = podsOf(withValue);
  const rig = await start([pods]);
  await create({ names });
  await ready();
  await markReady(...names);
  await rig.expectSettled();

  await rig.stop();
  await env.client.patch(App, 'app', { spec: { value: 'two' } });
  const planned = new Operator().register(
    { reconcile() {} },
    { resource: App, namespaces: [env.namespace], workflow: { dependents: [pods] } },
  );
  const [{ primaries }] = await planOperator(planned, {
    kubeConfig: env.cluster.kubeConfig,
    namespace: env.namespace,
    initContext: false,
    newDefinitions: [],
    onProgress() {},
  });
  expect(primaries).toMatchObject([{ errors: [], notes: ['"Pod" updates one object at a time: c, a, b.'] }]);
  expect(primaries[0].effects.filter(({ after }) => !after)).toHaveLength(3);

  await rig.restart();
  await waitsFor(`2 of 3 await their update, and "${env.namespace}/c" is not ready`);
  await rig.restart();
  await rig.run();
  expect(deletions(rig)).toEqual(['c']);

  rig.proxy.cut({ verb: 'delete', resource: 'pods' }, { phase: 'response', times: 1 });
  await markReady('c');
  await waitsFor(`1 of 3 await their update, and "${env.namespace}/a" is not ready`);
  await markReady('a');
  await ready();
  expect([...new Set(deletions(rig))]).toEqual(['c', 'a', 'b']);
});

test('a cache that has missed the failure of a Pod takes no second Pod down', async () => {
  const rig = await start([podsOf(withValue)]);
  await create({ names });
  await ready();
  await markReady(...names);
  await eventually(async () =>
    expect(isReady((await rig.run()).result.dependents[0].resource).met).toBe(true),
  );
  const events = rig.proxy.hold({ verb: 'watch', resource: 'pods' }, { phase: 'events' });
  await setStatus('b', unready);
  await change({ value: 'two' }, 'WaitingForDependents');
  expect(deletions(rig)).toEqual(['b']);
  events.release();
});

test('a broken Pod goes first, a bad version stops the update, and labels wait for neither', async () => {
  const rig = await start([podsOf((app) => ({ image: `web:${app.spec.value}` }))]);
  await create({ names });
  await ready();
  await markReady('c', 'a');
  await change({ on: false });
  expect((await env.client.list(Pod, { labelSelector: 'on=false' })).length).toBe(3);

  await change({ value: 'bad' }, 'WaitingForDependents');
  const state = { waiting: { reason: 'CrashLoopBackOff' } };
  await setStatus('b', {
    containerStatuses: [{ name: 'web', image: '', imageID: '', ready: false, restartCount: 1, state }],
  });
  await waitsFor('it has failed: the container "web" keeps crashing', 'DependentFailed');
  expect(deletions(rig)).toEqual(['b']);

  await change({ value: 'one' });
  expect(deletions(rig)).toEqual(['b', 'b']);

  await setStatus('a', { phase: 'Failed', reason: 'Evicted' });
  await eventually(() => expect(deletions(rig)).toEqual(['b', 'b', 'a']));
});

test('rollOnChange replaces bare Pods, and neither a restore nor an edit of its annotation does', async () => {
  const settings = configMap('settings');
  const pods = podsOf(() => ({}), { rollOnChange: [settings], onImmutableChange: undefined });
  const rig = await start([settings, pods]);
  await create({ names: ['a', 'b'] });
  await ready();
  await rig.stop();
  await (
    await backUpAndLose(env.client, [Pod, ConfigMap, App])
  )();
  await rig.restart();
  await ready();
  await markReady('a', 'b');
  await env.client.patch(Pod, 'a', { metadata: { annotations: { 'steersman.dev/inputs': 'edited' } } });
  await waitFor(
    () => get(Pod, 'a'),
    ({ metadata }) => metadata.annotations?.['steersman.dev/inputs'] !== 'edited',
  );
  expect(deletions(rig)).toEqual([]);

  await change({ value: 'two' }, 'WaitingForDependents');
  expect(deletions(rig)).toEqual(['a']);
  await markReady('a');
  await ready();
  expect(deletions(rig)).toEqual(['a', 'b']);
});

test('rollingUpdate puts any update in turn, and beforeUpdate can hold one', async () => {
  const servers = new KubernetesBulkDependentResource(Deployment, {
    rollingUpdate: {
      beforeUpdate: ({ metadata }, app) => ({
        met: app.spec.on || metadata.name !== 'b',
        message: 'it leads',
      }),
    },
    desired: (app) => ['a', 'b'].map((name) => ({ metadata: { name }, ...workload(withValue(app)) })),
  });
  const generations = async () =>
    (await env.client.list(Deployment)).map(({ metadata }) => metadata.generation);
  await start([servers]);
  await create({ on: false });
  await ready();
  await Promise.all(['a', 'b'].map((name) => env.cluster.markReady(Deployment, idOf(name))));
  await change({ value: 'two' }, 'WaitingForDependents');
  await waitsFor('/a" is not ready');
  await env.cluster.markReady(Deployment, idOf('a'));
  await waitsFor('/b" is held: it leads');
  expect(await generations()).toEqual([2, 1]);
  await change({ on: true });
  expect(await generations()).toEqual([2, 2]);
});

test('a unit run takes the Pods that it is given as they are', async () => {
  const pods = podsOf(withValue, { rollingUpdate: true });
  const given = testObject(Pod, { metadata: { name: 'a' }, spec: podTemplate().spec });
  const states = [];
  await runReconcile(
    { reconcile: (_, { workflow }) => void states.push(workflow.resultOf(pods).state) },
    testObject(App, { metadata: { name: 'app' }, spec: { names } }),
    { controller: { resource: App, workflow: { dependents: [pods] } }, objects: [given] },
  );
  expect(states.at(-1)).toBe('ready');
});

test('options that cannot work are refused', () => {
  expect(() => podsOf(withValue, { rollingUpdate: { order: 'name' } })).toThrow('rollingUpdate');
  const fixedAtCreation = [{ field: 'data.value', token: () => 1 }];
  expect(() => configMap('once', { createOnly: true, fixedAtCreation })).toThrow('Remove "createOnly"');
  expect(() => configMap('single', { rollingUpdate: true })).toThrow('rollingUpdate');
});

test('a field is generated once for each new token, through a lost answer, a stale primary and a restore', async () => {
  const secretWith = (password) =>
    new KubernetesDependentResource(Secret, {
      fixedAtCreation: ['stringData.key', password],
      desired: () => ({ stringData: { key: randomUUID(), password: randomUUID() } }),
    });
  const rotating = [secretWith({ field: 'stringData.password', token: (app) => app.spec.names[0] })];
  const data = async () => (await exists(Secret)).data;
  const rig = await start([secretWith('stringData.password')]);
  await create({ names: ['1'] });
  const first = await data();
  await rig.restart(rotating);
  await rig.run();
  expect(await data()).toEqual(first);

  rig.proxy.clearLog();
  rig.proxy.cut({ verb: 'write', resource: 'secrets' }, { phase: 'response', times: 1 });
  await change({ names: ['2'] });
  const second = await data();
  expect(second.key).toBe(first.key);
  expect(second.password).not.toBe(first.password);
  const sent = rig.proxy.requests({ verb: 'write', resource: 'secrets' });
  expect(sent[0].body).toContain(second.password);

  await change({ names: [] });
  await change({ names: ['2'] });
  await rig.stop();
  await (
    await backUpAndLose(env.client, [Secret, App])
  )();
  await rig.restart(rotating);
  await ready();
  await rig.run();
  expect(await data()).toEqual(second);

  // Another replica has rotated the password for a primary that this one has not seen yet.
  const events = rig.proxy.hold({ verb: 'watch', resource: 'apps' }, { phase: 'events' });
  const runs = rig.runs.length;
  await env.client.patch(App, 'app', { spec: { names: ['3'] } });
  const annotations = { 'steersman.dev/field-tokens': '{"data.password":"of-the-later-primary"}' };
  await env.client.patch(Secret, 'app', { metadata: { annotations } });
  await waitFor(() => rig.runs.length > runs);
  expect(await data()).toEqual(second);
  events.release();
});

test('Ready tells a failed Job from a running one, and waits for a status only where a kind has one', async () => {
  const job = new KubernetesDependentResource(Job, {
    desired: () => ({ spec: { template: podTemplate({}, { restartPolicy: 'Never' }) } }),
  });
  const others = [Plain, Tracked].map(
    ({ type }) => new KubernetesDependentResource(type, { desired: () => ({ spec: {} }) }),
  );
  const rig = await start([job, ...others].map((dependent) => ({ dependent, readyPostcondition: isReady })));
  await create();
  // The other kind is waited for too, until the server has published the schema that shows it to have no status.
  await eventually(async () =>
    expect((await ready('WaitingForDependents')).message).toBe(
      'Job: it is not complete yet; Tracked: it has no status yet',
    ),
  );
  const conditions = [{ type: 'FailureTarget', status: 'True', reason: 'BackoffLimitExceeded' }];
  await env.client.patch(Job, 'app', { status: { conditions } }, { subresource: 'status' });
  await waitsFor('Job: it has failed: BackoffLimitExceeded', 'DependentFailed');
  await rig.expectSettled();
});
