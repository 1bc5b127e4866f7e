import { expect, test } from '@jest/globals';
import { ExternalBulkDependentResource, ExternalDependentResource, getCondition } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useFleets } from './fleets.fixture.ts';
import { Fleet } from './service.fixture.ts';

const world = useFleets();
const { env, create, ready, notReady, gone } = world;

/** A Fleet imports the server that it lists, if any. One of size 3 retains it. */
const server = new ExternalDependentResource({
  name: 'server',
  period: 20,
  desired: ({ spec }: Fleet) => ({ fleet: 'any', name: 'a', size: spec.size }),
  fetch: async (_, { signal, recorded }) =>
    (await world.service.list(signal)).find(({ id }) => id === recorded),
  state: { in: Secret, of: ({ id }) => id },
  importId: ({ spec }) => spec.servers[0],
  deletionPolicy: ({ spec }) => (spec.size === 3 ? 'Retain' : 'Delete'),
  create: (desired, { idempotencyKey, signal }) => world.service.create(desired, idempotencyKey, signal),
  update: (actual, desired, { signal }) => world.service.update({ ...actual, ...desired }, signal),
  delete: (actual, { signal }) => world.service.remove(actual, signal),
});
const remove = async (name: string) => {
  await env.client.delete(Fleet, name);
  await gone(name);
};

test('a resource has one manager, and outlives one of two that a restore has given it', async () => {
  const { service } = world;
  await world.start(server);
  await create('maker', [], 3);
  await ready('maker');
  await Promise.all([create('typo', ['s-0']), create('heir', ['s-0'], 2)]);
  for (const name of ['typo', 'heir'])
    await notReady(name, '"s-0" is not imported, because Fleet "maker" manages it');
  await remove('typo');
  expect(service.of('any')).toEqual(['a:3']);

  await remove('maker');
  await ready('heir');
  // Its retained state leads the new primary of this name back to the same server.
  await create('maker', [], 1);
  await notReady('maker', 'Fleet "heir" manages it too');
  await remove('maker');
  await ready('heir');
  expect(service.of('any')).toEqual(['a:2']);
  await remove('heir');
  expect(service.writes.map((write) => write.split(' ')[0])).toEqual(['POST', 'PUT', 'DELETE']);
});

test('of several primaries that import one resource at once, one gets it', async () => {
  world.service.servers.set('old', { id: 'old', fleet: 'any', name: 'a', size: 1 });
  await Promise.all(['a', 'b', 'c'].map((name) => create(name, ['old'])));
  await world.start(server);
  await eventually(async () => {
    const messages = (await env.client.list(Fleet)).map((fleet) => getCondition(fleet, 'Ready')?.message);
    const refusal = expect.stringContaining('is not imported');
    expect(messages.toSorted((a = '', b = '') => a.length - b.length)).toEqual(['', refusal, refusal]);
  });
  expect(await world.states()).toHaveLength(1);
});

test('a resource that is imported under a new id is not deleted under its old one', async () => {
  const { service } = world;
  await world.start(
    new ExternalBulkDependentResource({
      name: 'servers',
      period: 20,
      desired: ({ spec }: Fleet) => spec.servers.map((name) => ({ fleet: 'any', name, size: 1 })),
      fetch: (_, { signal }) => service.list(signal),
      id: ({ name }) => name,
      state: { in: Secret, of: ({ id }) => id },
      importId: (_, { name }) => (name === 'new' ? 's-0' : undefined),
      create: (desired, { idempotencyKey, signal }) => service.create(desired, idempotencyKey, signal),
      delete: (actual, { signal }) => service.remove(actual, signal),
    }),
  );
  await create('shop', ['old']);
  await ready('shop');
  await env.client.patch(Fleet, 'shop', { spec: { servers: ['new'] } });
  await ready('shop');
  expect(service.writes).toEqual(['POST any/old']);
  await remove('shop');
  expect(service.servers.size).toBe(0);
});

test("a primary cannot import the resource of another shard's primary", async () => {
  const lease = { leaseNamespace: env.namespace, leaseName: 'imports', retryPeriod: 100, shards: 2 };
  const replicas = await Promise.all(
    ['one', 'two'].map((identity) => world.start(server, { sharding: { ...lease, identity } })),
  );
  const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
  await create('maker', []);
  await ready('maker');
  await eventually(() =>
    expect(replicas.map((replica) => replica.getRuntimeInfo().shards.length)).toEqual([1, 1]),
  );
  await Promise.all(names.map((name) => create(name, ['s-0'])));
  for (const name of names) await notReady(name, 'is not imported');
});
