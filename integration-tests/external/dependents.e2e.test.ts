import { expect, test } from '@jest/globals';
import {
  ExternalDependentResource,
  ObservableEventSource,
  Operator,
  PerResourcePollingEventSource,
  PollingEventSource,
  SimpleInboundEventSource,
  type EventSource,
  type ResourceID,
} from '@steersman/core';
import { Event, Secret } from '@steersman/core/kinds';
import { eventually, ManualClock } from '@steersman/testing';
import { Subject } from 'rxjs';
import { ShardMap } from '../../packages/core/src/coordination/shard-map.ts';
import { systemClock } from '../../packages/core/src/util/clock.ts';
import { captureLog } from '../support/log.fixture.ts';
import { useFleets } from './fleets.fixture.ts';
import { Fleet, MODES, serversOf } from './service.fixture.ts';

const world = useFleets();
const { env, create, ready, notReady, gone, states } = world;
const stateful = (period?: number) => serversOf(world.service, 'by state in a Secret', env.namespace, period);

test.each(MODES)('servers found %s follow the spec, are mended, and go with the primary', async (mode) => {
  const { service } = world;
  service.servers.set('foreign', { id: 'foreign', fleet: 'other', name: 'a', size: 1 });
  await world.start(serversOf(service, mode, env.namespace, 20));
  await create('shop');
  await ready('shop');
  await env.client.patch(Fleet, 'shop', { spec: { servers: ['b', 'c'], size: 2 } });
  await ready('shop');
  expect(service.writes).toEqual([
    'POST shop/a',
    'POST shop/b',
    'DELETE shop/a',
    'PUT shop/b',
    'POST shop/c',
  ]);

  service.servers.get('s-1')!.size = 9;
  await eventually(() => expect(service.of('shop')).toEqual(['b:2', 'c:2']));

  service.lingers = true;
  await env.client.delete(Fleet, 'shop');
  await notReady('shop', '"b" is still being deleted');
  expect(await states()).toHaveLength(mode.includes('state') ? 1 : 0);
  for (const id of ['s-1', 's-2']) service.servers.delete(id);
  await gone('shop');
  expect([[...service.servers.keys()], await states()]).toEqual([['foreign'], []]);
});

test('a settled run sends no request, and a restart fetches once and writes nothing', async () => {
  const { service } = world;
  const first = await world.start(stateful());
  await create('shop');
  await ready('shop');
  await first.stop();

  const proxy = await env.startProxy();
  const dependent = stateful();
  const seen: string[][] = [];
  service.reads = 0;
  await world.start(dependent, { kubeConfig: proxy.kubeConfig }, (_, context) => {
    seen.push(context.getSecondaryResources(dependent).map(({ id }) => id));
  });
  await eventually(() => expect(seen).toHaveLength(1));
  await env.client.patch(Fleet, 'shop', { metadata: { labels: { again: 'yes' } } });
  await eventually(() =>
    expect(seen).toEqual([
      ['s-0', 's-1'],
      ['s-0', 's-1'],
    ]),
  );
  // With no Lease to hold an inventory, a restart uses discovery to look for the objects of removed dependents.
  const paths = proxy.requests({ verb: ['get', 'write'] }).map(({ path }) => path);
  expect([service.reads, service.writes.length, paths.toSorted()]).toEqual([1, 2, ['/api', '/apis']]);
});

test('with state, a server that was deleted behind our back is created anew, under a new key', async () => {
  await world.start(stateful(20));
  await create('shop', ['a']);
  await ready('shop');
  world.service.servers.clear();
  await eventually(() => expect([...world.service.servers.keys()]).toEqual(['s-1']));
});

test('a new server that reads do not show yet is neither repeated nor left behind', async () => {
  const { service } = world;
  service.hides = () => true;
  await world.start(stateful(20));
  await create('shop', ['a']);
  await notReady('shop', 'no fetch shows it yet');
  await env.client.delete(Fleet, 'shop');
  await notReady('shop', 'no fetch shows it yet');
  service.hides = () => false;
  await gone('shop');
  expect(service.writes).toEqual(['POST shop/a', 'DELETE shop/a']);
});

test('a new server that never shows is taken for gone after five minutes, by a run and by a cleanup', async () => {
  const LIMIT = 300_000;
  const { service } = world;
  const manual = new ManualClock();
  service.hides = () => true;
  const operator = await world.start(stateful(), {
    clock: {
      ...systemClock,
      date: () => manual.date(),
      setTimer: (delay, call) => (delay === LIMIT ? manual : systemClock).setTimer(delay, call),
    },
  });
  await create('shop', ['a']);
  await notReady('shop', 'no fetch shows it yet');
  await operator.idle();
  await manual.advance(LIMIT - 1);
  await env.client.patch(Fleet, 'shop', { spec: { size: 2 } });
  await notReady('shop', 'no fetch shows it yet');
  await operator.idle();
  expect(service.of('shop')).toEqual(['a:1']);
  await manual.advance(1);
  await eventually(() => expect(service.of('shop')).toEqual(['a:1', 'a:2']));

  await env.client.delete(Fleet, 'shop');
  await notReady('shop', 'no fetch shows it yet');
  await operator.idle();
  expect(await states()).toHaveLength(1);
  await manual.advance(LIMIT);
  await gone('shop');
  expect([await states(), service.writes]).toEqual([[], ['POST shop/a', 'POST shop/a']]);
});

test.each(MODES.filter((mode) => mode.includes('state')))(
  'servers found %s are neither repeated nor lost when sharding begins, or a shard moves',
  async (mode) => {
    const { service } = world;
    const dependent = serversOf(service, mode, env.namespace, 50);
    const sharding = { shards: 2, leaseNamespace: env.namespace, retryPeriod: '100ms' } as const;
    const nameIn = (shard: number, prefix: string) =>
      Array.from({ length: 50 }, (_, index) => `${prefix}-${index}`).find(
        (name) => new ShardMap('any', 2).shardOf(`${env.namespace}/${name}`) === shard,
      )!;
    const [older, newer] = ['older', 'newer'].map((prefix) => [nameIn(0, prefix), nameIn(1, prefix)]);
    const names = [...older!, ...newer!];
    const expectMended = async () => {
      for (const server of service.servers.values()) server.size = 9;
      await eventually(() => expect(names.map(service.of)).toEqual(names.map(() => ['a:1'])));
    };

    const unsharded = await world.start(dependent);
    await Promise.all(older!.map((name) => create(name, ['a']).then(() => ready(name))));
    await unsharded.stop();
    const replicas = await Promise.all([1, 2].map(() => world.start(dependent, { sharding })));
    await eventually(() =>
      expect(replicas.map((each) => each.getRuntimeInfo().shards.length)).toEqual([1, 1]),
    );
    await Promise.all(newer!.map((name) => create(name, ['a']).then(() => ready(name))));
    await expectMended();
    await replicas[0]!.stop();
    await expectMended();

    await Promise.all(names.map((name) => env.client.delete(Fleet, name).then(() => gone(name))));
    expect([service.servers.size, await states()]).toEqual([0, []]);
    expect(service.writes.filter((write) => write.startsWith('POST'))).toHaveLength(names.length);
  },
);

test('a create that the service refuses is not repeated, and blocks no deletion', async () => {
  const calls: string[] = [];
  world.service.hang = (fleet) => void calls.push(fleet);
  await world.start(stateful());
  await create('shop', ['a'], -1);
  await notReady('shop', 'answered 400');
  await create('marker', ['a']);
  await ready('marker');
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect([calls, (await states()).length]).toEqual([['shop', 'marker'], 1]);
});

test('stripped marks are put back on the state, and state of a later version stops all writes', async () => {
  const { service } = world;
  await world.start(stateful());
  await create('shop');
  await ready('shop');
  const state = (await env.client.list(Secret))[0]!;
  const { labels, annotations, finalizers } = state.metadata;
  for (const metadata of [{ labels: null }, { annotations: null }, { finalizers: null }]) {
    await env.client.patch(Secret, state, { metadata });
    await eventually(async () =>
      expect((await states())[0]?.metadata).toMatchObject({ labels, annotations, finalizers }),
    );
  }
  await env.client.patch(Secret, state, { stringData: { 'state.json': '{"version":2}' } });
  await env.client.delete(Fleet, 'shop');
  await notReady('shop', 'a later release wrote it');
  expect(service.writes).toHaveLength(2);
  await env.client.patch(Secret, state, { data: state.data });
  await gone('shop');
  expect(service.servers.size).toBe(0);
});

test('a single dependent heeds its match and its precondition, and keeps its state where it is told', async () => {
  const { service } = world;
  const namespace = await env.cluster.createNamespace();
  const dependent = new ExternalDependentResource({
    name: 'server',
    desired: ({ metadata, spec }: Fleet) => ({ fleet: metadata.name, name: 'only', size: spec.size }),
    fetch: async (_, { recorded, signal }) => (await service.list(signal)).find(({ id }) => id === recorded),
    state: { in: Secret, of: ({ id }) => id, namespace },
    match: (actual, desired) => actual.size >= desired.size,
    create: (desired, { idempotencyKey, signal }) => service.create(desired, idempotencyKey, signal),
    update: (actual, desired, { signal }) => service.update({ ...actual, ...desired }, signal).then(() => {}),
    delete: (actual, { signal }) => service.remove(actual, signal),
  });
  const results: string[] = [];
  await world.start(
    { dependent, reconcilePrecondition: ({ spec }) => spec.size > 0 },
    {},
    (_, { workflow }) => {
      const { operation, resource } = workflow.resultOf(dependent)!;
      results.push(`${operation} ${resource?.size}`);
    },
  );
  await create('shop', [], 2);
  for (const size of [1, 3, 0]) {
    await ready('shop');
    expect(await env.client.list(Secret, { namespace })).toHaveLength(1);
    await env.client.patch(Fleet, 'shop', { spec: { size } });
  }
  await ready('shop');
  expect(results.slice(0, 4)).toEqual(['created 2', 'unchanged 2', 'updated 3', 'deleted undefined']);
  expect([service.servers.size, await env.client.list(Secret, { namespace })]).toEqual([0, []]);
});

test('without delete there is no finalizer, and the resource stays', async () => {
  const { service } = world;
  await world.start(
    new ExternalDependentResource({
      name: 'server',
      desired: ({ metadata, spec }: Fleet) => ({ fleet: metadata.name, name: 'only', size: spec.size }),
      fetch: async (_, { signal }) => (await service.list(signal))[0],
      create: (desired, { idempotencyKey, signal }) => service.create(desired, idempotencyKey, signal),
    }),
  );
  await create('shop');
  await ready('shop');
  await env.client.patch(Fleet, 'shop', { spec: { size: 2 } });
  await ready('shop');
  expect([await env.client.delete(Fleet, 'shop'), service.writes]).toEqual(['gone', ['POST shop/only']]);
});

test('each kind of source triggers a run, and failing polls show on the primary, in the health, or fail the start', async () => {
  const { service } = world;
  const seen: string[] = [];
  const polled = new PerResourcePollingEventSource({
    name: 'polled',
    period: 20,
    fetch: (_: Fleet, { signal }) => service.list(signal),
  });
  const inbound = new SimpleInboundEventSource<Fleet>({ name: 'inbound' });
  const stream = new Subject<ResourceID>();
  const operatorWith = (...sources: EventSource<Fleet>[]) =>
    new Operator({
      kubeConfig: env.kubeConfig,
      namespaces: [env.namespace],
      logger: captureLog().logger,
    }).register(
      {
        prepareEventSources: () => sources,
        async reconcile(fleet, { triggers }) {
          seen.push(`${triggers[0]?.source} ${(await polled.load(fleet)).length}`);
        },
      },
      { resource: Fleet },
    );
  const operator = await env.start(
    operatorWith(polled, inbound, new ObservableEventSource(stream, { name: 'stream' })),
  );
  const fleet = await create('shop');
  await ready('shop');
  service.servers.set('x', { id: 'x', fleet: 'shop', name: 'x', size: 1 });
  await eventually(() => expect(seen).toContain('polled 1'));
  inbound.propagateEvent(fleet);
  await eventually(() => expect(seen).toContain('inbound 1'));
  stream.next(fleet.metadata);
  await eventually(() => expect(seen).toEqual(['undefined 0', 'polled 1', 'inbound 1', 'stream 1']));

  service.isDown = true;
  await eventually(async () =>
    expect(await env.client.list(Event, { fieldSelector: 'reason=PollFailed' })).toMatchObject([
      { message: 'A poll of "polled" failed: The service answered 503', involvedObject: { name: 'shop' } },
    ]),
  );
  expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);
  await create('blog');
  await eventually(() =>
    expect(operator.getRuntimeInfo().unhealthyEventSources).toMatchObject([{ source: 'polled' }]),
  );
  const all = new PollingEventSource({
    name: 'all',
    fetchAll: ({ signal }) => service.list(signal).then(() => []),
  });
  await expect(env.start(operatorWith(all))).rejects.toThrow(
    'The first poll of "all" failed: The service answered 503',
  );
  service.isDown = false;
  await eventually(() => expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]));
});
