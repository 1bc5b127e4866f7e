import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import {
  FleetDependentResource,
  getCondition,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  ManifestsDependentResource,
  Operator,
  type FleetDependentOptions,
} from '@steersman/core';
import {
  ConfigMap,
  EventsV1Event,
  Job,
  Namespace,
  Role,
  Secret,
  ServiceAccount,
} from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { steersman } from '../cli/command.fixture.ts';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { captureLog } from '../support/log.fixture.ts';
import { copy, kubeConfigIn, Spread } from './fleet.fixture.ts';

const env = useTestCluster({ crds: [Spread] });

/** These names are stored in clusters. */
const MEMBERS = 'steersman.dev/members';
const ABANDON = 'steersman.dev/abandon-members';

const ENTRY = fileURLToPath(new URL('fleet.fixture.ts', import.meta.url));
const target = () => [ENTRY, '--namespace', env.namespace];
/** Other tests have primaries of this kind in the same cluster, which would count as problems. */
const PLAN_ALONE = ['plan', '--shared'];

const putKubeConfig = (name: string, kubeconfig: string) =>
  env.client.apply(Secret, { metadata: { name }, data: { kubeconfig: btoa(kubeconfig) } });

/** A member is a namespace of the shared cluster, behind a proxy of its own. */
async function addMember(name: string) {
  const [proxy, namespace] = await Promise.all([env.startProxy(), env.cluster.createNamespace()]);
  await putKubeConfig(name, kubeConfigIn(namespace, proxy.kubeConfigPath));
  const client = env.cluster.client.inNamespace(namespace);
  const names = async () => (await client.list(ConfigMap)).map(({ metadata }) => metadata.name);
  const holds = (...expected: string[]) => eventually(async () => expect(await names()).toEqual(expected));
  return { proxy, namespace, client, names, holds };
}

async function start(
  dependents: FleetDependentOptions<Spread>['dependents'],
  {
    concurrency,
    isActive,
    ...options
  }: Partial<FleetDependentOptions<Spread>> & {
    concurrency?: number;
    isActive?: (spread: Spread) => boolean;
  } = {},
) {
  const log = captureLog();
  const fleet = new FleetDependentResource({
    members: ({ spec }: Spread) => spec.members,
    dependents,
    ...options,
  });
  const operator = new Operator({
    kubeConfig: env.kubeConfig,
    namespaces: [env.namespace],
    logger: log.logger,
  });
  operator.register(
    { reconcile() {} },
    {
      resource: Spread,
      concurrency,
      workflow: { dependents: [{ dependent: fleet, activationCondition: isActive }] },
    },
  );
  return { operator: await env.start(operator), log };
}

const account = new KubernetesDependentResource(ServiceAccount, {
  namespaces: 'current',
  desired: (_: Spread, { member }) => ({ metadata: { namespace: member?.namespace } }),
});

const place = (name: string, members: string[], text?: string) =>
  env.client.apply(Spread, { metadata: { name }, spec: { members, text } });
const reports = (name: string, message: string | RegExp) =>
  eventually(async () => {
    const spread = await env.client.get(Spread, name);
    const ready = getCondition(spread, 'Ready');
    expect(ready?.observedGeneration).toBe(spread?.metadata.generation);
    expect(ready?.message).toMatch(message);
  });
const isReady = (name: string) => reports(name, /^$/);
const isGone = (name: string) =>
  eventually(async () => expect(await env.client.get(Spread, name)).toBeUndefined());
const recordOf = async (name: string) =>
  JSON.parse((await env.client.get(Spread, name))?.metadata.annotations?.[MEMBERS] ?? '{}');

test('objects follow the choice through a restart and a new release, and data stays until the deletion', async () => {
  const [a, b] = await Promise.all([addMember('a'), addMember('b')]);
  const bulk = new KubernetesBulkDependentResource(ConfigMap, {
    name: 'bulk',
    namespaces: 'current',
    desired: ({ spec }: Spread, { member }) => [
      { metadata: { name: `bulk-${spec.text}`, namespace: member?.namespace } },
    ],
  });
  const kept = [copy('data', { createOnly: true }), copy('kept', { deletionPolicy: 'Retain' }), bulk];
  const first = await start([...kept, copy('old'), account]);
  await place('x', ['a', 'b']);
  await isReady('x');
  await b.holds('bulk-one', 'x-data', 'x-kept', 'x-old');
  expect((await a.client.get(ConfigMap, 'x-old'))?.metadata).toMatchObject({
    annotations: { 'steersman.dev/dependent': `member:${env.namespace}/a:members:old@${a.namespace}/x-old` },
  });
  expect((await a.client.list(ConfigMap)).flatMap(({ metadata }) => metadata.ownerReferences ?? [])).toEqual(
    [],
  );
  const digest = expect.stringMatching(/^[\da-f]{8}$/);
  const record = (await recordOf('x'))['members@spreads.fleet.test.steersman.dev'];
  expect(await recordOf('x')).toEqual({
    'members@spreads.fleet.test.steersman.dev': { a: digest, b: digest },
    kinds: { [record.a]: 'configmaps,serviceaccounts' },
  });
  await a.client.delete(ConfigMap, 'x-old');
  await a.holds('bulk-one', 'x-data', 'x-kept', 'x-old');
  await eventually(() =>
    expect(first.operator.explain({ name: 'x' })[0]?.lastWrite?.writes).toContainEqual(
      expect.objectContaining({ target: 'a/old', operation: 'created' }),
    ),
  );
  await first.operator.stop();
  await eventually(() => expect([a.proxy.openSockets, b.proxy.openSockets]).toEqual([0, 0]));

  await place('x', ['a'], 'two');
  const second = await start(kept);
  await a.holds('bulk-two', 'x-data', 'x-kept');
  await b.holds('x-data', 'x-kept');
  for (const { client } of [a, b])
    await eventually(async () => expect(await client.get(ServiceAccount, 'x')).toBeUndefined());
  await isReady('x');

  await env.client.delete(Secret, 'b');
  await env.client.delete(Spread, 'x');
  await isGone('x');
  expect([await a.names(), await b.names()]).toEqual([['x-kept'], ['x-kept']]);
  await eventually(async () => expect(await env.client.get(Secret, 'b')).toBeUndefined());
  await eventually(() => expect([a.proxy.openSockets, b.proxy.openSockets]).toEqual([0, 0]));
  expect(second.log.problems()).toEqual([]);
});

test('a hanging member takes no worker from other primaries, and holds up only its own part of a deletion', async () => {
  const [good, bad] = await Promise.all([addMember('good'), addMember('bad')]);
  // The timeout cannot be what frees the one worker.
  const first = await start([copy('text')], { concurrency: 1, timeout: '1h' });
  for (const name of ['x', 'y']) await place(name, ['bad', 'good']);
  for (const name of ['x', 'y']) await isReady(name);
  expect(bad.proxy.openWatches()).toBe(1);
  const held = bad.proxy.hold({ verb: 'write' });
  for (const name of ['x', 'y']) await place(name, ['bad', 'good'], 'two');
  await eventually(() => expect(bad.proxy.count({ verb: 'write' })).toBe(4));
  await place('z', ['good']);
  await isReady('z');
  held.release();
  for (const name of ['x', 'y']) await isReady(name);

  const outage = bad.proxy.cut({});
  await reports('x', /^members: "bad" cannot be reached: It does not answer/);
  await isReady('z');
  expect(first.operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);
  await bad.client.delete(ConfigMap, 'x-text');
  outage.remove();
  await isReady('x');
  await bad.holds('x-text', 'y-text');
  await first.operator.stop();

  bad.proxy.stall({});
  await start([copy('text')], { timeout: '2s' });
  for (const name of ['x', 'y']) await env.client.delete(Spread, name);
  await reports('x', `"bad" cannot be reached: It has not answered within 2000 ms. If it is gone for good`);
  await good.holds('z-text');
  await env.client.patch(Spread, 'x', { metadata: { annotations: { [ABANDON]: 'other, bad' } } });
  await isGone('x');
  bad.proxy.clearRules();
  await isGone('y');
  expect(await bad.names()).toEqual(['x-text']);
});

test('credentials rotate, a bad kubeconfig is refused without a trace, and a renamed Secret loses nothing', async () => {
  const a = await addMember('a');
  const { log } = await start([copy('text')]);
  await place('x', ['a', 'typo']);
  await reports('x', `"typo" cannot be reached: Secret "${env.namespace}/typo" does not exist`);
  await place('x', ['default/a']);
  await reports('x', 'Member 1 is not the name of a Secret, so nothing was changed');
  await place('x', ['a']);
  await isReady('x');
  const edited = JSON.stringify({ 'members@spreads.fleet.test.steersman.dev': { 'default/a': '0' } });
  await env.client.patch(Spread, 'x', { metadata: { annotations: { [MEMBERS]: edited } } });
  await reports('x', /^members: "default\/a" cannot be reached: Its Secret is missing, or does not confirm/);
  await env.client.patch(Spread, 'x', {
    metadata: { annotations: { [MEMBERS]: null, [ABANDON]: 'default/a' } },
  });
  await isReady('x');
  const uid = (await a.client.get(ConfigMap, 'x-text'))?.metadata.uid;

  const withUser = (user: object) =>
    putKubeConfig('a', kubeConfigIn(a.namespace, a.proxy.kubeConfigPath, user));
  await withUser({ token: 'hush-expired' });
  await reports('x', 'does not accept the credentials');
  await withUser({ exec: { command: 'hush-command' } });
  await reports('x', 'has a user with "exec"');
  const rotated = await env.startProxy();
  const kubeConfig = kubeConfigIn(a.namespace, rotated.kubeConfigPath);
  await putKubeConfig('a', kubeConfig);
  await isReady('x');
  await eventually(() => expect(a.proxy.openSockets).toBe(0));

  const { token } = JSON.parse(kubeConfig).users[0].user;
  const refusal = rotated.respond({ verb: 'write' }, { status: 418, body: 'hush: no API server' });
  await place('x', ['a'], 'two');
  await reports('x', '"a" has failed: text: The API server answered 418');
  refusal.remove();
  await isReady('x');
  const shown = JSON.stringify([log.lines, log.problems(), await env.client.list(EventsV1Event)]);
  for (const text of ['hush', token, '127.0.0.1']) expect(shown).not.toContain(text);

  await putKubeConfig('b', kubeConfig);
  await place('x', ['a', 'b'], 'two');
  await reports('x', 'has been written through the member "a", which is the same cluster');
  await place('x', ['b'], 'two');
  await isReady('x');
  expect(Object.keys(Object.values(await recordOf('x'))[0] as object)).toEqual(['b']);
  expect((await a.client.get(ConfigMap, 'x-text'))?.metadata.uid).toBe(uid);

  await env.client.delete(Spread, 'x', { propagation: 'Orphan' });
  await isGone('x');
  expect(await a.names()).toEqual(['x-text']);
});

test('an orphaning while the operator is down keeps all, and the cleanup of an inactive fleet keeps only data', async () => {
  const a = await addMember('a');
  const dependents = [copy('text'), copy('data', { createOnly: true })];
  const options = { isActive: ({ spec }: Spread) => spec.text !== 'off' };
  const { operator } = await start(dependents, options);
  for (const name of ['x', 'y']) {
    await place(name, ['a']);
    await isReady(name);
  }
  await operator.stop();
  await place('y', ['a'], 'off');
  await env.client.delete(Spread, 'y');
  await env.client.delete(Spread, 'x', { propagation: 'Orphan' });
  await eventually(async () =>
    expect((await env.client.get(Spread, 'x'))?.metadata.finalizers).not.toContain('orphan'),
  );
  await start(dependents, options);
  await Promise.all([isGone('x'), isGone('y')]);
  expect(await a.names()).toEqual(['x-data', 'x-text', 'y-data']);
});

test('manifests are pruned from a member that was left during a restart', async () => {
  const [a, b] = await Promise.all([addMember('a'), addMember('b')]);
  const manifests = new ManifestsDependentResource({
    name: 'manifests',
    namespaces: 'current',
    desired: ({ spec }: Spread, { member }) =>
      (spec.text === 'one' ? ['ConfigMap', 'ServiceAccount'] : ['ConfigMap']).map((kind) => ({
        apiVersion: 'v1',
        kind,
        metadata: { name: 'part', namespace: member?.namespace },
      })),
  });
  const { operator } = await start([manifests]);
  await place('x', ['a', 'b']);
  await isReady('x');
  expect(await b.client.get(ServiceAccount, 'part')).toBeDefined();
  await operator.stop();
  await place('x', ['a'], 'two');
  await start([manifests]);
  await isReady('x');
  expect([await a.names(), await b.names()]).toEqual([['part'], []]);
  for (const { client } of [a, b]) expect(await client.get(ServiceAccount, 'part')).toBeUndefined();
  await env.client.delete(Spread, 'x');
  await isGone('x');
  expect(await a.names()).toEqual([]);
});

test('primaries share a Namespace in a member that they reach through different Secrets', async () => {
  for (const member of ['a', 'b', 'c'])
    await putKubeConfig(member, kubeConfigIn(env.namespace, env.cluster.kubeConfigPath));
  const name = `${env.namespace}-shared`;
  const manifests = new ManifestsDependentResource({
    name: 'manifests',
    desired: () => [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }],
  });
  await start([manifests]);
  await place('x', ['a']);
  await isReady('x');
  await place('y', ['b']);
  await isReady('y');
  await place('y', ['b', 'c']);
  await reports('y', 'Choose only one of the two');
  await place('y', ['c']);
  await isReady('y');
  await eventually(async () => expect(JSON.stringify(await recordOf('y'))).not.toContain('"b"'));

  const isStaying = async () => {
    const namespace = await env.client.get(Namespace, name);
    return namespace !== undefined && !namespace.metadata.deletionTimestamp;
  };
  await env.client.delete(Spread, 'x');
  await isGone('x');
  expect(await isStaying()).toBe(true);
  await env.client.delete(Spread, 'y');
  await eventually(async () => expect(await isStaying()).toBe(false));
});

test('a Job with a TTL runs once in each member', async () => {
  const [a, b] = await Promise.all([addMember('a'), addMember('b')]);
  // Both members are one cluster, so the two Jobs can have one key only in turn.
  await putKubeConfig('b', kubeConfigIn(a.namespace, b.proxy.kubeConfigPath));
  const job = new KubernetesDependentResource(Job, {
    namespaces: 'current',
    desired: (_: Spread, { member }) => ({
      metadata: { namespace: member?.namespace },
      spec: {
        ttlSecondsAfterFinished: 60,
        template: { spec: { restartPolicy: 'Never', containers: [{ name: 'once', image: 'once' }] } },
      },
    }),
  });
  await start([job]);
  await place('x', ['a']);
  await isReady('x');
  await env.cluster.markReady(Job, { name: 'x', namespace: a.namespace });
  await eventually(async () =>
    expect((await a.client.get(Job, 'x'))?.spec?.ttlSecondsAfterFinished).toBe(60),
  );
  await a.client.delete(Job, 'x');
  await place('x', ['a', 'b']);
  await eventually(() =>
    expect([a, b].map(({ proxy }) => proxy.count({ verb: 'apply', status: 201 }))).toEqual([1, 1]),
  );
});

test('plan shows the changes in each member and makes none, and manifests gives a member its RBAC', async () => {
  const [a, b, down] = await Promise.all([addMember('a'), addMember('b'), addMember('down')]);
  const { operator } = await start([copy('text')]);
  await place('x', ['a', 'b', 'down']);
  await isReady('x');
  await operator.stop();
  const added = await addMember('new');
  await place('x', ['a', 'down', 'new']);
  down.proxy.cut({});
  const [plan, rbac] = await Promise.all([
    steersman([...PLAN_ALONE, ...target()], { env: { TEXT: 'planned' } }),
    steersman(['manifests', ENTRY, '--member', '--namespace', 'apps']),
  ]);
  expect(plan.stdout).toContain(`change ConfigMap ${a.namespace}/x-text in the member ${env.namespace}/a`);
  expect(plan.stdout).toContain(`create ConfigMap ${added.namespace}/x-text in the member`);
  expect(plan.stdout).toContain('Problems: 0');
  expect(plan.stdout).toContain(`delete ConfigMap ${b.namespace}/x-text in the member ${env.namespace}/b`);
  expect(plan.stdout).toContain('"members" is not planned in "down", which cannot be reached');
  for (const { client } of [a, b])
    expect((await client.get(ConfigMap, 'x-text'))?.data).toEqual({ text: 'one' });
  expect(rbac.stdout.match(/^kind: \w+/gm)).toEqual([
    'kind: ServiceAccount',
    'kind: Role',
    'kind: RoleBinding',
  ]);
  expect(rbac.stdout).toContain('configmaps');
  expect(rbac.stdout).not.toContain('secrets');
});

test('the data of an inactive dependent is looked for in the member, and reported', async () => {
  const a = await addMember('a');
  const dependent = copy('data', { createOnly: true });
  await start([{ dependent, activationCondition: ({ spec }: Spread) => spec.text !== 'off' }]);
  await place('x', ['a']);
  await isReady('x');
  await place('x', ['a'], 'off');
  await isReady('x');
  await env.client.delete(Spread, 'x');
  await isGone('x');
  await eventually(async () =>
    expect(await env.client.list(EventsV1Event)).toContainEqual(
      expect.objectContaining({
        reason: 'CleanupSkipped',
        note: expect.stringContaining(`${a.namespace}/x-data" in the member "a"`),
      }),
    ),
  );
  expect(await a.names()).toEqual(['x-data']);
});

test('a renamed fleet keeps its objects, and the last one to be removed is reported until an empty one prunes', async () => {
  const [a, b] = await Promise.all([addMember('a'), addMember('b')]);
  const first = await start([copy('text'), copy('old')], { name: 'former' });
  await place('x', ['a', 'b']);
  await isReady('x');
  await first.operator.stop();
  const uid = (await a.client.get(ConfigMap, 'x-text'))?.metadata.uid;
  await place('x', ['a']);
  const renamed = await start([copy('text')]);
  await eventually(async () =>
    expect(Object.keys(await recordOf('x'))).toEqual(['members@spreads.fleet.test.steersman.dev', 'kinds']),
  );
  await renamed.operator.stop();
  expect(renamed.log.problems()).toEqual([]);
  expect([await a.names(), await b.names()]).toEqual([['x-text'], []]);
  expect((await a.client.get(ConfigMap, 'x-text'))?.metadata.uid).toBe(uid);

  const [plan, uninstall] = await Promise.all([
    steersman(['plan', ...target()], { env: { NO_FLEET: '1' } }),
    steersman(['uninstall', ...target()]),
  ]);
  const stranded =
    'Its objects in the members "a" of the removed fleet "members" are neither updated nor deleted, because only a ' +
    'fleet may reach a member. To prune them, keep that fleet for one release with "members: () => [], dependents: []".';
  expect(plan.code).toBe(1);
  expect(plan.stdout).toContain(`Spread ${env.namespace}/x: ${stranded}`);
  expect(plan.stdout).toContain(
    `Secret ${env.namespace}/a: its deletion would hang on the finalizer in-use.`,
  );
  // The primary records that it has referred to Secrets, so only the right is missing.
  expect(plan.stdout).toContain('on secrets to "permissions" for one release');
  const [keeping, deleting] = uninstall.stdout.split('With --delete-data');
  expect(keeping).toContain(`Spread ${env.namespace}/x in the members a`);
  expect(deleting).toContain(`Spread ${env.namespace}/x, with its objects in the members a`);

  const options = { kubeConfig: env.kubeConfig, namespaces: [env.namespace], logger: captureLog().logger };
  const without = await env.start(new Operator(options).register({ reconcile() {} }, { resource: Spread }));
  await eventually(async () =>
    expect(await env.client.list(EventsV1Event)).toContainEqual(
      expect.objectContaining({ reason: 'LeftoverKept', note: expect.stringContaining(stranded) }),
    ),
  );
  await a.holds('x-text');
  await eventually(async () =>
    expect((await env.client.get(Secret, 'a'))?.metadata.finalizers).toBeUndefined(),
  );
  await without.stop();

  await start([], { members: () => [] });
  await a.holds();
  await eventually(async () => expect(await recordOf('x')).toEqual({}));
});

test('a removed fleet is pruned but for its data, and says what it may not list or cannot reach', async () => {
  const [a, b] = await Promise.all([addMember('a'), addMember('b')]);
  const first = await start([copy('old'), copy('data', { createOnly: true }), account], { name: 'former' });
  await place('x', ['a', 'b']);
  await isReady('x');
  await first.operator.stop();
  await place('x', []);

  const outage = b.proxy.cut({});
  const refusal = a.proxy.respond({ resource: ServiceAccount }, { status: 403 });
  const plan = await steersman([...PLAN_ALONE, ...target()]);
  expect(plan.code).toBe(1);
  expect(plan.stdout).toContain(`delete ConfigMap ${a.namespace}/x-old in the member`);
  expect(plan.stdout).toContain(
    `/x-data" of the removed dependent "member:${env.namespace}/a:former:data" is kept`,
  );
  expect(plan.stdout).toContain('An earlier release wrote serviceaccounts');
  expect(plan.stdout).toContain('"b" cannot be reached');
  const second = await start([copy('text')]);
  for (const note of [
    `ConfigMap "${a.namespace}/x-data" of the removed dependent`,
    'An earlier release wrote serviceaccounts in the member "a", which cannot be listed',
    'The objects of the removed fleet "former" are not all pruned: "b" cannot be reached',
  ])
    await eventually(async () =>
      expect(JSON.stringify(await env.client.list(EventsV1Event))).toContain(
        JSON.stringify(note).slice(1, -1),
      ),
    );
  expect(await a.names()).toEqual(['x-data']);
  await second.operator.stop();

  refusal.remove();
  await env.client.delete(Spread, 'x');
  await start([copy('text')]);
  await reports('x', 'set the annotation steersman.dev/abandon-members=b');
  outage.remove();
  await isGone('x');
  for (const { names, client } of [a, b])
    expect([await names(), await client.get(ServiceAccount, 'x')]).toEqual([['x-data'], undefined]);
});

test('a restored primary that is deleted before it has reached a member says what stays there', async () => {
  const a = await addMember('a');
  const { operator } = await start([copy('text')]);
  await place('x', ['a']);
  await isReady('x');
  await operator.stop();
  const restore = await backUpAndLose(env.client, [Spread]);
  await restore();
  await env.client.delete(Spread, 'x');
  const { log } = await start([copy('text')]);
  await isGone('x');
  expect(JSON.stringify(log.problems())).toContain('written for an earlier primary of this name');
  expect(await a.names()).toEqual(['x-text']);
});

test('a dependent writes as a service account, with no more rights than that has', async () => {
  const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'create', 'patch', 'delete'] }];
  await env.cluster.serviceAccount({ namespace: env.namespace, name: 'tenant', rules });
  const options = { serviceAccount: 'tenant', garbageCollected: false };
  const allowed = new KubernetesDependentResource(ConfigMap, { ...options, desired: () => ({}) });
  const refused = new KubernetesDependentResource(Role, { ...options, desired: () => ({ rules }) });
  const operator = new Operator({
    kubeConfig: env.kubeConfig,
    namespaces: [env.namespace],
    logger: captureLog().logger,
  });
  operator.register({ reconcile() {} }, { resource: Spread, workflow: { dependents: [allowed, refused] } });
  const refusals = await env.cluster.restrictToRbac(operator, env.namespace);
  await env.start(operator);
  await place('x', []);
  await reports('x', `Role: The service account "${env.namespace}/tenant" may not do this`);
  expect(await env.client.get(ConfigMap, 'x')).toBeDefined();
  expect(await env.client.get(Role, 'x')).toBeUndefined();
  await env.client.delete(Spread, 'x');
  await isGone('x');
  expect([await env.client.get(ConfigMap, 'x'), refusals]).toEqual([undefined, []]);
});
