import { expect, test } from '@jest/globals';
import {
  conditionsSchema,
  defineResource,
  DeleteControl,
  getCondition,
  Operator,
  ReferencedDependentResource,
  ReferrersDependentResource,
  type ControllerOptions,
  type OperatorOptions,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Lease, Namespace, Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import * as z from 'zod';
import { captureLog } from '../support/log.fixture.ts';

const Account = defineResource({
  group: 'references.test.steersman.dev',
  version: 'v1',
  kind: 'Account',
  spec: z.object({ secret: z.string() }),
  status: z.object({ conditions: conditionsSchema }),
});
type Account = ResourceOf<typeof Account>;

/** This name is stored in clusters. */
const IN_USE = 'in-use.steersman.dev/accounts.references.test.steersman.dev';

const env = useTestCluster({ crds: [Account] });
const login = new ReferencedDependentResource(Secret, {
  name: 'login',
  reference: (account: Account) => account.spec.secret,
});
const users = new ReferrersDependentResource(ConfigMap, {
  name: 'users',
  reference: ({ data }) => data?.account,
});

/** Starts an operator, and returns it with the password that each cleanup was given. */
async function start(controller: Partial<ControllerOptions<Account>> = {}, options: OperatorOptions = {}) {
  const { kubeConfig } = env;
  const cleaned: string[] = [];
  const operator = new Operator({
    kubeConfig,
    namespaces: [env.namespace],
    logger: captureLog().logger,
    ...options,
  });
  operator.register(
    {
      reconcile() {},
      cleanup({ metadata }, { workflow }) {
        cleaned.push(`${metadata.name}: ${atob(workflow.resultOf(login)?.resource?.data?.password ?? '')}`);
        return DeleteControl.defaultDelete();
      },
    },
    { resource: Account, workflow: { dependents: [login, users] }, ...controller },
  );
  await env.start(operator);
  return { operator, cleaned };
}

const createSecret = (name: string) =>
  env.client.create(Secret, { metadata: { name }, stringData: { password: `for ${name}` } });
const createAccount = (name: string, secret: string) =>
  env.client.create(Account, { metadata: { name, labels: { name } }, spec: { secret } });
/** An empty message stands for a true `Ready`, which names the selector if there is one. */
const says = (name: string, message: string) =>
  eventually(async () =>
    expect(getCondition((await env.client.get(Account, name))!, 'Ready')).toMatchObject(
      message ? { message } : { status: 'True' },
    ),
  );
const finalizersOf = async (name: string) => (await env.client.get(Secret, name))?.metadata.finalizers;
const isGone = (type: typeof Secret | typeof Account, name: string) =>
  eventually(async () => expect(await env.client.get(type as typeof Secret, name)).toBeUndefined());

test('a Secret is waited for, kept for every cleanup that needs it, and released; referrers go first', async () => {
  for (const name of ['y', 'x'])
    await env.client.create(ConfigMap, { metadata: { name }, data: { account: 'b' } });
  const { cleaned } = await start();
  await Promise.all([createAccount('a', 'old'), createAccount('b', 'shared'), createSecret('old')]);
  await says('b', `login: Secret "${env.namespace}/shared" does not exist`);
  await createSecret('shared');
  await Promise.all([says('a', ''), says('b', '')]);
  expect([await finalizersOf('old'), await finalizersOf('shared')]).toEqual([[IN_USE], [IN_USE]]);

  await env.client.patch(Account, 'a', { spec: { secret: 'shared' } });
  await eventually(async () => expect(await finalizersOf('old')).toBeUndefined());

  const { uid } = (await env.client.get(Account, 'b'))!.metadata;
  const ownerReferences = [{ apiVersion: Account.apiVersion, kind: Account.kind, name: 'b', uid }];
  await env.client.create(ConfigMap, { metadata: { name: 'own', ownerReferences }, data: { account: 'b' } });
  await env.client.delete(Secret, 'shared');
  await Promise.all([env.client.delete(Account, 'a'), env.client.delete(Account, 'b')]);
  await Promise.all([isGone(Account, 'a'), says('b', 'users: it is still in use by ConfigMap "x", "y"')]);
  expect([cleaned, await finalizersOf('shared')]).toEqual([['a: for shared'], [IN_USE]]);

  await env.client.delete(ConfigMap, 'x');
  await env.client.patch(ConfigMap, 'y', { data: { account: 'other' } });
  await isGone(Secret, 'shared');
  expect(cleaned).toEqual(['a: for shared', 'b: for shared']);
});

test('a paused primary keeps the Secret that it is changed to', async () => {
  await Promise.all([createSecret('old'), createSecret('new'), createAccount('a', 'old')]);
  const { cleaned } = await start();
  await says('a', '');
  const pause = (value: string | null) => ({ annotations: { 'steersman.dev/paused': value } });
  await env.client.patch(Account, 'a', { metadata: pause('true'), spec: { secret: 'new' } });
  await eventually(async () => expect(await finalizersOf('new')).toEqual([IN_USE]));

  await Promise.all([env.client.delete(Secret, 'new'), env.client.delete(Account, 'a')]);
  await env.client.patch(Account, 'a', { metadata: pause(null) });
  await isGone(Secret, 'new');
  expect(cleaned).toEqual(['a: for new']);
});

test('a Secret stays for a primary outside the cache, and is released after a crash', async () => {
  await Promise.all([createSecret('shared'), createSecret('own')]);
  await Promise.all([createAccount('a', 'shared'), createAccount('b', 'shared'), createAccount('c', 'own')]);
  const first = await start({ labelSelector: 'name in (a, c)' });
  await Promise.all(['a', 'c'].map((name) => says(name, 'Reconciled under the selector "name in (a, c)".')));
  await env.client.delete(Account, 'a');
  await isGone(Account, 'a');
  // Releases are made in order, so this one shows that the other has been decided.
  await env.client.delete(Account, 'c');
  await eventually(async () => expect(await finalizersOf('own')).toBeUndefined());
  expect(await finalizersOf('shared')).toEqual([IN_USE]);

  await first.operator.stop();
  await env.client.delete(Account, 'b');
  await start();
  await eventually(async () => expect(await finalizersOf('shared')).toBeUndefined());
});

/** A Secret that nothing needs. Releases are made in order, so its own shows that the earlier ones have been decided. */
async function releasesAreDecided() {
  await env.client.create(Secret, { metadata: { name: 'marker', finalizers: [IN_USE] } });
  await env.client.delete(Secret, 'marker');
  await isGone(Secret, 'marker');
}

test('a Secret stays for a primary that has only a former finalizer; a referrer counts before the watch shows it', async () => {
  const leaderElection = { leaseNamespace: env.namespace, leaseName: 'accounts', retryPeriod: 50 };
  await Promise.all([createSecret('key'), createAccount('a', 'key')]);
  const old = await start({ finalizerName: 'example.com/old' }, { leaderElection });
  await says('a', '');
  await old.operator.stop();

  const proxy = await env.startProxy();
  const lagging = proxy.hold({ verb: 'watch', resource: ConfigMap }, { phase: 'events' });
  const cleanup = proxy.hold({ verb: 'get', resource: Account });
  await Promise.all([env.client.delete(Account, 'a'), env.client.delete(Secret, 'key')]);
  const { cleaned } = await start({}, { leaderElection, kubeConfig: proxy.kubeConfig });
  await releasesAreDecided();
  await env.client.create(ConfigMap, { metadata: { name: 'late' }, data: { account: 'a' } });
  cleanup.release();
  await says('a', 'users: it is still in use by ConfigMap "late"');
  expect(await finalizersOf('key')).toEqual([IN_USE]);

  lagging.release();
  await env.client.delete(ConfigMap, 'late');
  await isGone(Secret, 'key');
  expect(cleaned).toEqual(['a: for key']);
});

test('a Secret stays for a primary whose namespace is no longer selected', async () => {
  const namespace = await env.cluster.createNamespace({ labels: { tenantOf: env.namespace } });
  const shared = new ReferencedDependentResource(Secret, {
    reference: (account: Account) => ({ name: account.spec.secret, namespace: env.namespace }),
    namespaces: [env.namespace],
  });
  await createSecret('shared');
  await env.client.create(Account, { metadata: { name: 'a', namespace }, spec: { secret: 'shared' } });
  const { operator } = await start(
    { workflow: { dependents: [shared] } },
    { namespaces: 'all', namespaceSelector: `tenantOf=${env.namespace}` },
  );
  await eventually(async () => expect(await finalizersOf('shared')).toEqual([IN_USE]));
  await env.client.patch(Namespace, namespace, { metadata: { labels: { tenantOf: null } } });
  await eventually(() => expect(operator.explain({ name: 'a', namespace })[0]?.state).toBe('unknown'));
  await releasesAreDecided();
  expect(await finalizersOf('shared')).toEqual([IN_USE]);
  await env.client.patch(Secret, 'shared', { metadata: { finalizers: [] } });
});

test.each([
  ['no reference', []],
  ['another reference', [new ReferencedDependentResource(Secret, { reference: () => undefined })]],
])(
  'a replica with %s releases nothing while one with this reference works beside it',
  async (_, dependents) => {
    const sharding = { leaseNamespace: env.namespace, leaseName: 'accounts', retryPeriod: 50, shards: 2 };
    await Promise.all([createSecret('key'), createAccount('a', 'key')]);
    const next = await start({}, { sharding });
    await says('a', '');
    const proxy = await env.startProxy();
    await start(
      { workflow: dependents.length > 0 ? { dependents } : undefined },
      { sharding, kubeConfig: proxy.kubeConfig },
    );
    // Its renewals of a shard measure a time in which it may write, and has tried to release more than once.
    const renewals = () =>
      proxy.requests({ verb: 'update', resource: Lease }).filter(({ name }) => /shard/.test(name));
    await eventually(() => expect(renewals().length).toBeGreaterThan(12));
    expect([await finalizersOf('key'), proxy.count({ verb: 'write', resource: Secret })]).toEqual([
      [IN_USE],
      0,
    ]);
    // This name and format are stored in clusters.
    const { annotations } = (await env.client.get(Lease, 'accounts-shard-0'))!.metadata;
    expect(
      JSON.parse(annotations!['steersman.dev/inventory']!)[
        'accounts.references.test.steersman.dev/references'
      ],
    ).toContain('login@secrets');

    await next.operator.stop();
    await eventually(async () => expect(await finalizersOf('key')).toBeUndefined());
  },
);

test.each(['a leader', 'shards'])(
  'with %s, a release that drops the dependent releases its objects, or says why not',
  async (mode) => {
    const lease = { leaseNamespace: env.namespace, leaseName: 'accounts', retryPeriod: 50 };
    const run = async (options: Partial<ControllerOptions<Account>>) => {
      const log = captureLog();
      const operator = new Operator({
        kubeConfig: proxy.kubeConfig,
        namespaces: [env.namespace],
        logger: log.logger,
        ...(mode === 'shards' ? { sharding: { ...lease, shards: 2 } } : { leaderElection: lease }),
      }).register({ reconcile() {} }, { resource: Account, ...options });
      return { operator: await env.start(operator), log };
    };
    // This name and format are stored in clusters.
    const recorded = async () =>
      JSON.parse(
        (await env.client.get(Lease, mode === 'shards' ? 'accounts-shard-0' : 'accounts'))!.metadata
          .annotations!['steersman.dev/inventory']!,
      )['accounts.references.test.steersman.dev/in-use'];
    const proxy = await env.startProxy();
    await Promise.all([createSecret('key'), createAccount('a', 'key')]);
    await env.client.patch(Secret, 'key', { metadata: { finalizers: ['example.com/other'] } });
    const old = await run({ workflow: { dependents: [login] } });
    await says('a', '');
    expect([await finalizersOf('key'), await recorded()]).toEqual([
      ['example.com/other', IN_USE],
      ['secrets'],
    ]);
    await old.operator.stop();

    const refusal = proxy.respond({ resource: Secret }, { status: 403 });
    const careless = await run({});
    await eventually(() => expect(careless.log.problems()[0]).toContain('Grant "get", "list" and "patch"'));
    await careless.operator.stop();
    refusal.remove();

    // No primary is left whose run could do it.
    await env.client.delete(Account, 'a');
    await run({});
    await eventually(async () =>
      expect([await finalizersOf('key'), await recorded()]).toEqual([['example.com/other'], []]),
    );
    await env.client.patch(Secret, 'key', { metadata: { finalizers: [] } });
  },
);

test('the finalizer does not follow the field manager, which controllers of two kinds may share', async () => {
  await Promise.all([createSecret('key'), createAccount('a', 'key')]);
  const operator = new Operator({
    kubeConfig: env.kubeConfig,
    namespaces: [env.namespace],
    logger: captureLog().logger,
  });
  const workflow = { dependents: [login] };
  await env.start(
    operator.register({ reconcile() {} }, { resource: Account, fieldManager: 'shared', workflow }),
  );
  await says('a', '');
  expect(await finalizersOf('key')).toEqual([IN_USE]);
});

test('without a Lease, a release that drops the dependent learns the kind from the primaries', async () => {
  const run = (options: Partial<ControllerOptions<Account>>) => {
    const operator = new Operator({
      kubeConfig: env.kubeConfig,
      namespaces: [env.namespace],
      logLevel: 'silent',
    });
    return env.start(operator.register({ reconcile() {} }, { resource: Account, ...options }));
  };
  const recorded = async () => (await env.client.get(Account, 'a'))!.metadata.annotations?.[IN_USE];
  await Promise.all([createSecret('key'), createAccount('a', 'key')]);
  const old = await run({ workflow: { dependents: [login] } });
  await says('a', '');
  expect([await finalizersOf('key'), await recorded()]).toEqual([[IN_USE], 'secrets']);
  await old.stop();
  await run({});
  await eventually(async () =>
    expect([(await finalizersOf('key')) ?? [], await recorded()]).toEqual([[], undefined]),
  );
});

test('primaries that refer to each other go once nothing else needs any of them, across controllers too', async () => {
  const cleaned: string[] = [];
  const reconciler = {
    reconcile() {},
    cleanup({ metadata }: { metadata: { name: string } }) {
      cleaned.push(metadata.name);
      return DeleteControl.defaultDelete();
    },
  };
  const accounts = new ReferrersDependentResource(Account, { reference: ({ spec }) => spec.secret });
  await env.start(
    new Operator({ kubeConfig: env.kubeConfig, namespaces: [env.namespace], logger: captureLog().logger })
      .register(reconciler, { resource: Account, workflow: { dependents: [users, accounts] } })
      .register(reconciler, { resource: ConfigMap, name: 'users', workflow: { dependents: [accounts] } }),
  );
  // a → b → map → a, and outsider → b.
  await Promise.all([createAccount('a', 'b'), createAccount('b', 'map'), createAccount('outsider', 'b')]);
  await env.client.create(ConfigMap, { metadata: { name: 'map' }, data: { account: 'a' } });
  await Promise.all(['a', 'b', 'outsider'].map((name) => says(name, '')));
  await eventually(async () =>
    expect((await env.client.get(ConfigMap, 'map'))?.metadata.finalizers).toHaveLength(1),
  );
  await env.client.delete(ConfigMap, 'map');
  for (const name of ['b', 'a']) await env.client.delete(Account, name);
  await says('a', 'users: it is still in use by ConfigMap "map"');
  await says('b', 'accounts: it is still in use by Account "a", "outsider"');
  expect(cleaned).toEqual([]);

  await env.client.delete(Account, 'outsider');
  await Promise.all(['a', 'b'].map((name) => isGone(Account, name)));
  await eventually(async () => expect(await env.client.get(ConfigMap, 'map')).toBeUndefined());
  expect([cleaned[0], cleaned.slice(1).toSorted()]).toEqual(['outsider', ['a', 'b', 'map']]);
});

test('without a Lease, a reference works although the primaries may not be written', async () => {
  const proxy = await env.startProxy();
  proxy.respond({ verb: 'write', resource: ConfigMap }, { status: 403 });
  const log = captureLog();
  const secret = new ReferencedDependentResource(Secret, { reference: () => 'shared' });
  await createSecret('shared');
  await env.client.create(ConfigMap, { metadata: { name: 'primary' } });
  await env.start(
    new Operator({ kubeConfig: proxy.kubeConfig, namespaces: [env.namespace], logger: log.logger }).register(
      { reconcile() {} },
      { resource: ConfigMap, name: 'maps', workflow: { dependents: [secret] } },
    ),
  );
  await eventually(async () => expect(await finalizersOf('shared')).toEqual(['in-use.steersman.dev/maps']));
  expect(log.problems().join()).toContain('cannot be recorded');
});
