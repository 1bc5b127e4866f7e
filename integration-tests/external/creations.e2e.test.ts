import { expect, test } from '@jest/globals';
import { ExternalBulkDependentResource, PendingOperation, TerminalError } from '@steersman/core';
import { Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { useFleets } from './fleets.fixture.ts';
import { Fleet, type Server } from './service.fixture.ts';

const world = useFleets();
const { env, create, ready, notReady, gone, states } = world;

type Options = ConstructorParameters<
  typeof ExternalBulkDependentResource<Server & { key?: string }, Omit<Server, 'id'>, Fleet>
>[0];

const serversWith = (options: Partial<Options>) =>
  new ExternalBulkDependentResource<Server & { key?: string }, Omit<Server, 'id'>, Fleet>({
    name: 'servers',
    period: 20,
    desired: ({ metadata, spec }) =>
      spec.servers.map((name) => ({ fleet: metadata.name, name, size: spec.size })),
    fetch: async (_, { signal, recorded }) =>
      (await world.service.list(signal)).filter(({ id }) => recorded.includes(id)),
    id: ({ name }) => name,
    state: { in: Secret, of: ({ id }) => id },
    create: (desired, { idempotencyKey, signal }) => world.service.create(desired, idempotencyKey, signal),
    delete: (actual, { signal }) => world.service.remove(actual, signal),
    ...options,
  });
const storedItems = async () =>
  JSON.parse(atob((await env.client.list(Secret))[0]!.data!['state.json']!)).items;

test('operations run side by side; a failed one gets a new key, and a forgotten one keeps its key', async () => {
  const { service } = world;
  const keys: Record<string, string[]> = { failing: [], forgotten: [] };
  let isRunning = true;
  await world.start(
    serversWith({
      async create(desired, { idempotencyKey, signal }) {
        if (keys[desired.name]!.push(idempotencyKey) === 1 && desired.name === 'failing')
          return new PendingOperation('doomed');
        return new PendingOperation((await service.create(desired, idempotencyKey, signal)).id);
      },
      fetchOperation(id) {
        if (isRunning) return { state: 'running' };
        if (id === 'doomed') return { state: 'failed', message: 'no capacity' };
        return keys['forgotten']!.length > 1
          ? { state: 'succeeded', resource: service.servers.get(id)! }
          : undefined;
      },
    }),
  );
  await create('shop', ['failing', 'forgotten']);
  await notReady('shop', '"failing" is still being created');
  // This format is stored in clusters.
  expect(await storedItems()).toEqual([
    {
      id: 'failing',
      key: keys['failing']![0],
      attempts: [{ fleet: 'shop', name: 'failing', size: 1 }],
      operation: 'doomed',
    },
    expect.objectContaining({ operation: 's-0' }),
  ]);
  isRunning = false;
  await ready('shop');
  expect(service.of('shop')).toEqual(['failing:1', 'forgotten:1']);
  expect(Object.values(keys).map((sent) => [sent.length, new Set(sent).size])).toEqual([
    [2, 2],
    [2, 1],
  ]);
});

test('a correction gets a new key if the service holds the failure of an unanswered call against the old one', async () => {
  const refused = new Set<string>();
  await world.start(
    serversWith({
      create(desired, { idempotencyKey, signal }) {
        if (desired.size === 1 && refused.size === 0)
          throw new Error(`no answer ${refused.add(idempotencyKey).size}`);
        if (desired.size === 1 || refused.has(idempotencyKey)) throw new TerminalError('refused');
        return world.service.create(desired, idempotencyKey, signal);
      },
    }),
    { retry: { initialInterval: '1h', maxInterval: '1h' } },
  );
  await create('shop', ['a']);
  await notReady('shop', 'no answer');
  await env.client.patch(Fleet, 'shop', { spec: { size: 2 } });
  await ready('shop');
  expect(world.service.of('shop')).toEqual(['a:2']);
});

test('a resource whose key was lost and cannot be reissued is replaced, and an imported one is left alone', async () => {
  const { service } = world;
  service.servers.set('old', { id: 'old', fleet: 'shop', name: 'b', size: 1 });
  let mayReissue = false;
  const dependent = serversWith({
    async create(desired, { idempotencyKey, signal, isRepeat }) {
      const server = await service.create(desired, idempotencyKey, signal);
      if (server.id === 's-0' && !isRepeat) throw new Error('The answer was lost.');
      return isRepeat ? server : { ...server, key: `key of ${server.id}` };
    },
    secret: {
      fields: ['key'],
      reissue: (actual) => (actual.id === 'old' && mayReissue ? { ...actual, key: 'reissued' } : undefined),
    },
    importId: (_, { name }) => (name === 'b' ? 'old' : undefined),
  });
  let keys: unknown[] = [];
  await world.start(dependent, {}, (_, context) => {
    keys = context.getSecondaryResources(dependent).map(({ key }) => key);
  });
  await create('shop');
  await notReady(
    'shop',
    '"b" has no "key" on record, and secret.reissue() has returned none. It is not replaced',
  );
  mayReissue = true;
  await env.client.patch(Fleet, 'shop', { metadata: { labels: { again: 'yes' } } });
  await eventually(() => expect(new Set(keys)).toEqual(new Set(['key of s-1', 'reissued'])));
  await ready('shop');
  expect(service.writes).toEqual(['POST shop/a', 'DELETE shop/a', 'POST shop/a']);
  expect(await storedItems()).toEqual([
    { id: 'b', state: 'old', imported: true, secret: { key: 'reissued' } },
    { id: 'a', state: 's-1', secret: { key: 'key of s-1' } },
  ]);
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect([service.servers.size, await states()]).toEqual([0, []]);
});

test('resources that were managed and are now only observed are neither changed nor deleted', async () => {
  const { service } = world;
  await world.start(
    serversWith({
      observeOnly: ({ spec }) => spec.size > 1,
      update: (actual, desired, { signal }) => service.update({ ...actual, ...desired }, signal),
    }),
  );
  await create('shop');
  await ready('shop');
  await env.client.patch(Fleet, 'shop', { spec: { servers: ['b', 'c'], size: 2 } });
  await notReady('shop', '"c" does not exist, and is only observed');
  service.isDown = true;
  await notReady('shop', 'answered 503');
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect(service.writes).toEqual(['POST shop/a', 'POST shop/b']);
  expect(await states()).toMatchObject([
    { metadata: expect.not.objectContaining({ finalizers: expect.anything() }) },
  ]);
});
