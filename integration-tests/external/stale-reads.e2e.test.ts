import { expect, test } from '@jest/globals';
import {
  ExternalBulkDependentResource,
  ExternalDependentResource,
  KubernetesDependentResource,
  Operator,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { systemClock } from '../../packages/core/src/util/clock.ts';
import { captureLog } from '../support/log.fixture.ts';
import { useFleets } from './fleets.fixture.ts';
import { Fleet, serversOf } from './service.fixture.ts';

const world = useFleets();
const { env, create, ready, notReady, gone, states } = world;
const STALE = 'may be a stale read';

/** Timers run as usual, but no time passes for the records until a test says so. */
function stoppedDate() {
  let now = Date.now();
  return { clock: { ...systemClock, date: () => new Date(now) }, skip: (time) => (now += time) };
}
const resize = (size) => env.client.patch(Fleet, 'shop', { spec: { size } });
const start = (dependents) =>
  env.start(
    new Operator({
      kubeConfig: env.kubeConfig,
      namespaces: [env.namespace],
      logger: captureLog().logger,
    }).register({ reconcile() {} }, { resource: Fleet, workflow: { dependents } }),
  );

test.each(['by owner', 'by state in a Secret', 'all at once by state in a ConfigMap'])(
  'stale reads of a server found %s neither repeat it nor leave it behind',
  async (mode) => {
    const { service } = world;
    await world.start(serversOf(service, mode, env.namespace, 20), { clock: stoppedDate().clock });
    await create('shop', ['a']);
    await ready('shop');
    service.hides = () => true;
    await notReady('shop', STALE);
    service.hides = () => false;
    await ready('shop');

    service.hides = () => true;
    await env.client.delete(Fleet, 'shop');
    await notReady('shop', STALE);
    service.hides = () => false;
    await gone('shop');
    expect(service.writes).toEqual(['POST shop/a', 'DELETE shop/a']);
  },
);

test('without state, a stale read just after a restart neither repeats a server nor leaves it behind', async () => {
  const { service } = world;
  const dependent = serversOf(service, 'by owner', env.namespace, 20);
  const first = await world.start(dependent);
  const names = ['kept', 'deleted'];
  for (const name of names) await create(name, ['a']);
  await Promise.all(names.map(ready));
  await first.stop();
  await env.client.delete(Fleet, 'deleted');

  service.hides = () => true;
  await world.start(dependent);
  await Promise.all(names.map((name) => notReady(name, STALE)));
  service.hides = () => false;
  await Promise.all([ready('kept'), gone('deleted')]);
  expect(service.writes.toSorted()).toEqual(['DELETE deleted/a', 'POST deleted/a', 'POST kept/a']);
});

const single = (options = {}) => {
  const { service } = world;
  return new ExternalDependentResource({
    name: 'server',
    period: 20,
    desired: ({ metadata }) => ({ fleet: metadata.name, name: 'a', size: 1 }),
    fetch: async (_, { recorded, signal }) => (await service.list(signal)).find(({ id }) => id === recorded),
    state: { in: Secret, of: ({ id }) => id },
    create: async (desired, { idempotencyKey, signal }) => ({
      ...(await service.create(desired, idempotencyKey, signal)),
      login: { key: 'shown once' },
    }),
    delete: (actual, { signal }) => service.remove(actual, signal),
    ...options,
  });
};

test('a server that was given up for lost, and exists after all, goes with its primary', async () => {
  const { service } = world;
  const { clock, skip } = stoppedDate();
  await world.start(single(), { clock });
  await create('shop');
  await ready('shop');
  service.hides = ({ id }) => id === 's-0';
  await notReady('shop', STALE);
  skip(3000);
  await resize(2);
  await ready('shop');
  expect([...service.servers.keys()]).toEqual(['s-0', 's-1']);
  service.hides = () => false;
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect([service.servers.size, await states()]).toEqual([0, []]);
});

test.each([
  ['a Secret, through a restart', Secret],
  ['a ConfigMap, which never holds it', ConfigMap],
])('what only create returned reaches a dependent many runs later, with state in %s', async (_, kind) => {
  const { service } = world;
  const server = single({ state: { in: kind, of: ({ id }) => id } });
  const login = new KubernetesDependentResource(Secret, {
    fixedAtCreation: ['stringData.key'],
    desired: (_fleet, { workflow }) => ({
      metadata: { name: 'login' },
      stringData: { key: workflow.resultOf(server).resource.login?.key ?? 'lost' },
    }),
  });
  const dependents = [
    { dependent: server, readyPostcondition: ({ size }) => size > 1 },
    { dependent: login, dependsOn: [server] },
  ];
  const state = async () => {
    const text = (await env.client.list(kind)).find(({ data }) => data['state.json']).data['state.json'];
    return kind === Secret ? atob(text) : text;
  };
  service.hides = () => true;
  const operator = await start(dependents);
  await create('shop');
  await notReady('shop', 'no fetch shows it yet');
  service.hides = () => false;
  await notReady('shop', 'not ready yet');
  expect((await state()).includes('shown once')).toBe(kind === Secret);
  if (kind === Secret) {
    await operator.stop();
    await start(dependents);
  }
  service.servers.get('s-0').size = 2;
  await ready('shop');
  expect(atob((await env.client.get(Secret, 'login')).data.key)).toBe('shown once');
  expect(JSON.parse(await state()).items).toEqual([{ id: '', state: 's-0' }]);
});

test.each([
  [undefined, ['a:1']],
  [true, []],
])('below an ancestor that is not wanted, with prune: %s, the servers are %j', async (prune, left) => {
  const gate = { name: 'gate', reconcile: () => ({ operation: 'unchanged' }) };
  await start([
    { dependent: gate, reconcilePrecondition: ({ spec }) => spec.size === 1 },
    { dependent: single({ prune }), dependsOn: [gate] },
  ]);
  await create('shop');
  await ready('shop');
  await resize(2);
  await ready('shop');
  expect(world.service.of('shop')).toEqual(left);
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect(world.service.of('shop')).toEqual([]);
});

test('with prune: false, servers that are no longer desired stay until the primary goes', async () => {
  const { service } = world;
  await world.start(
    new ExternalBulkDependentResource({
      name: 'servers',
      prune: false,
      desired: ({ metadata, spec }) => spec.servers.map((name) => ({ fleet: metadata.name, name, size: 1 })),
      fetch: (_, { signal }) => service.list(signal),
      id: ({ name }) => name,
      create: (desired, { idempotencyKey, signal }) => service.create(desired, idempotencyKey, signal),
      delete: (actual, { signal }) => service.remove(actual, signal),
    }),
  );
  await create('shop');
  await ready('shop');
  await env.client.patch(Fleet, 'shop', { spec: { servers: ['c'] } });
  await ready('shop');
  expect(service.of('shop')).toEqual(['a:1', 'b:1', 'c:1']);
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect(service.of('shop')).toEqual([]);
});

test('filters decide which changes cause a run, but keep no cleanup waiting', async () => {
  const { service } = world;
  const [asked, sizes] = [[], []];
  const server = single({
    onUpdateFilter: ({ size }) => (asked.push(size), size === 3),
    onDeleteFilter: () => false,
  });
  const operator = await world.start(
    server,
    {},
    (_, { workflow }) => void sizes.push(workflow.resultOf(server).resource?.size),
  );
  await create('shop');
  await ready('shop');
  await operator.idle();
  for (const size of [2, 3]) {
    service.servers.get('s-0').size = size;
    await waitFor(() => asked.includes(size));
    await operator.idle();
  }
  await eventually(() => expect(new Set(sizes)).toEqual(new Set([1, 3])));

  service.lingers = true;
  await env.client.delete(Fleet, 'shop');
  await notReady('shop', 'still being deleted');
  service.servers.clear();
  await gone('shop');
});
