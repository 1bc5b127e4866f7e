import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import { KubernetesDependentResource, Operator } from '@steersman/core';
import { ClusterRole, ConfigMap, Deployment, PersistentVolumeClaim, Secret } from '@steersman/core/kinds';
import { eventually, ManualClock, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { App, configMap, harnessFor, workload } from './harness.fixture.ts';

const env = useTestCluster({ crds: [App] });
const { start, create, change, ready, get, exists, gone, names } = harnessFor(env);

const dependent = (type, desired, options = {}) =>
  new KubernetesDependentResource(type, { desired, ...options });
const secret = (name, options = {}) => {
  const self = dependent(
    Secret,
    (app, context) => ({
      metadata: { name },
      data: {
        value: btoa(app.spec.value),
        password:
          (!Object.keys(options).length && context.getSecondaryResource(self)?.data.password) ||
          btoa(randomUUID()),
      },
    }),
    { name, ...options },
  );
  return self;
};
const secrets = [
  secret('read'),
  secret('fixed', { fixedAtCreation: ['data.password'] }),
  secret('once', { createOnly: true }),
];
const empty = dependent(ConfigMap, () => ({}));
const claim = dependent(PersistentVolumeClaim, (app) => ({
  metadata: { name: app.spec.names[0] ?? 'first' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
}));
const server = dependent(Deployment, () => workload(), { rollOnChange: [...secrets, empty] });
const KINDS = [Secret, ConfigMap, PersistentVolumeClaim, Deployment];

const objects = async () => (await Promise.all(KINDS.map((type) => env.client.list(type)))).flat();
const contents = async () =>
  (await objects()).map(({ metadata, data, spec }) => ({ name: metadata.name, data, spec }));
const expectOwned = () =>
  eventually(async () => {
    const { uid } = (await get(App)).metadata;
    for (const { metadata } of await objects()) expect(metadata.ownerReferences).toMatchObject([{ uid }]);
  });

describe('a primary with a new UID takes back its objects, with the same content and the same pods', () => {
  /** It has a second claim, which is no longer desired. */
  const converge = async () => {
    const rig = await start([...secrets, empty, claim, server]);
    await create();
    await ready();
    await change({ names: ['second'] });
    return rig;
  };

  test('after a restore from a backup', async () => {
    const rig = await converge();
    await rig.stop();
    const before = await contents();
    const restore = await backUpAndLose(env.client, [...KINDS, App]);
    await restore();
    await rig.restart();
    await ready();
    await expectOwned();
    expect(await contents()).toEqual(before);
    expect((await get(Deployment)).metadata.generation).toBeLessThanOrEqual(2);
    expect(rig.log.problems()).toEqual([]);

    await change({ value: 'two' });
    expect((await get(Deployment)).spec.template).not.toEqual(before.at(-1).spec.template);
  });

  test.each(['created', 'taken back'])(
    'after a restore that brings the primary first, with data that it had %s',
    async (origin) => {
      const rig = await start([...secrets.slice(1), claim]);
      await create();
      await ready();
      if (origin === 'taken back') {
        await env.client.delete(App, 'app', { propagation: 'Orphan' });
        await gone(App);
        await create();
        await ready();
      }
      await rig.stop();
      const before = await contents();
      const restore = await backUpAndLose(env.client, [...KINDS, App]);
      await rig.restart();
      await restore([App]);
      expect((await ready('WaitingForDependents')).message).toContain('comes from a backup');
      await restore(KINDS);
      await ready();
      await expectOwned();
      expect(await contents()).toEqual(before);
    },
  );

  test('after an orphaning deletion, while the operator runs', async () => {
    const rig = await converge();
    const before = await contents();
    await env.client.delete(App, 'app', { propagation: 'Orphan' });
    await gone(App);
    await create({ names: ['second'] });
    await ready();
    await expectOwned();
    expect(await contents()).toEqual(before);
    await rig.run();
    await rig.run();
    rig.proxy.clearLog();
    await rig.restart();
    await rig.run();
    expect(rig.writes()).toEqual([]);
  });

  test('if its Secrets became inputs only after they were created', async () => {
    const rig = await start([...secrets, empty]);
    await create();
    await ready();
    await rig.restart([...secrets, empty, server]);
    const { template } = (await exists(Deployment)).spec;
    await rig.run();
    await rig.run();
    await rig.stop();
    const restore = await backUpAndLose(env.client, [...KINDS, App]);
    await restore();
    await rig.restart([...secrets, empty, server]);
    await expectOwned();
    expect((await get(Deployment)).spec.template).toEqual(template);
  });
});

test('pods roll if the spec changes their Secret between the restore and the first run', async () => {
  const rig = await start([...secrets, empty, server]);
  await create();
  await ready();
  await rig.stop();
  const { template } = (await get(Deployment)).spec;
  const restore = await backUpAndLose(env.client, [...KINDS, App]);
  await restore();
  await env.client.patch(App, 'app', { spec: { value: 'two' } });
  await rig.restart();
  await ready();
  expect((await get(Deployment)).spec.template).not.toEqual(template);
});

test('an orphan that the new primary does not want is deleted', async () => {
  await start([{ dependent: configMap('a'), reconcilePrecondition: (app) => app.spec.on }]);
  await create();
  await ready();
  await env.client.delete(App, 'app', { propagation: 'Orphan' });
  await gone(App);
  await create({ on: false });
  await ready();
  expect(await names(ConfigMap)).toEqual([]);
});

test('a primary that only a stale cache still shows takes nothing from its successor', async () => {
  const name = env.namespace;
  const role = dependent(ClusterRole, (app) => ({ metadata: { name, labels: { value: app.spec.value } } }));
  env.defer(() => env.client.delete(ClusterRole, name));
  const rig = await start([role]);
  await create();
  await ready();
  rig.proxy.hold({ verb: 'watch', resource: App }, { phase: 'events' });
  await env.client.patch(App, 'app', { metadata: { finalizers: null } });
  await env.client.delete(App, 'app');
  const { uid } = (await create({ value: 'two' })).metadata;
  const earlierRuns = rig.runs.length;
  const theirs = await env.client.patch(ClusterRole, name, {
    metadata: {
      labels: { value: 'two' },
      annotations: { 'steersman.dev/owner': `${env.namespace}/app@${uid}` },
    },
  });
  await eventually(() => expect(rig.runs.length).toBeGreaterThan(earlierRuns));
  expect(await get(ClusterRole, name)).toEqual(theirs);
});

test('a primary that Velero has restored waits ten minutes for its data, and then creates it', async () => {
  const labels = { 'velero.io/restore-name': 'monday' };
  const { metadata } = await env.client.create(App, { metadata: { name: 'app', labels }, spec: {} });
  const clock = new ManualClock(new Date(metadata.creationTimestamp));
  const options = { resource: App, namespaces: [env.namespace], workflow: { dependents: [claim, empty] } };
  const operator = new Operator({ kubeConfig: env.kubeConfig, logLevel: 'silent', clock });
  await env.start(operator.register({ reconcile() {} }, options));
  expect((await ready('WaitingForDependents')).message).toContain('label velero.io/restore-name');
  expect([await names(PersistentVolumeClaim), await names(ConfigMap)]).toEqual([[], ['app']]);
  await clock.advance('10m');
  // The jump may have timed out a run that was just ending, and its retry needs the clock to go on.
  await waitFor(() => clock.advance('1s').then(() => get(PersistentVolumeClaim, 'first')));
  expect((await get(App)).metadata.annotations).toEqual({
    'steersman.dev/has-data': `${env.namespace}/app@${metadata.uid}`,
  });
});
