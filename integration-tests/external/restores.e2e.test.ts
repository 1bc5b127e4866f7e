import { expect, test } from '@jest/globals';
import { ExternalDependentResource } from '@steersman/core';
import { ConfigMap, Event, Namespace, Secret } from '@steersman/core/kinds';
import { eventually } from '@steersman/testing';
import { backUpAndLose } from '../support/backup.fixture.ts';
import { useFleets } from './fleets.fixture.ts';
import { Fleet, MODES, serversOf, type Mode } from './service.fixture.ts';

const world = useFleets();
const { env, create, ready, gone, states } = world;

/** A fleet with two servers, whose cluster is then lost. */
async function lostFleet(mode: Mode = 'by state in a Secret') {
  const servers = serversOf(world.service, mode, env.namespace);
  const first = await world.start(servers);
  await create('shop');
  await ready('shop');
  await first.stop();
  return { servers, restore: await backUpAndLose(env.client, [Secret, ConfigMap, Fleet]) };
}

test.each(MODES.filter((mode) => mode.includes('state')))(
  'a restored primary takes back the servers found %s',
  async (mode) => {
    const { servers, restore } = await lostFleet(mode);
    await restore();
    await world.start(servers);
    await ready('shop');
    expect(world.service.writes).toEqual(['POST shop/a', 'POST shop/b']);
    const { uid } = (await env.client.get(Fleet, 'shop')).metadata;
    expect(await states()).toMatchObject([{ metadata: { ownerReferences: [{ uid }] } }]);

    await env.client.delete(Fleet, 'shop');
    await gone('shop');
    expect([world.service.of('shop'), await states()]).toEqual([[], []]);
  },
);

test('a primary that has taken its state back is marked as having data, for the next restore', async () => {
  const { servers, restore } = await lostFleet();
  await restore([Secret]);
  const { metadata } = await create('shop');
  await world.start(servers);
  await ready('shop');
  expect((await env.client.get(Fleet, 'shop')).metadata.annotations).toEqual({
    'steersman.dev/has-data': `${env.namespace}/shop@${metadata.uid}`,
  });
});

test('a failure between copying the state and removing the earlier object loses and repeats nothing', async () => {
  const { servers, restore } = await lostFleet();
  await restore();
  const proxy = await env.startProxy();
  proxy.respond({ verb: 'delete', resource: 'secrets' }, { status: 500 }, { times: 1 });
  await world.start(servers, { kubeConfig: proxy.kubeConfig });
  await ready('shop');
  expect(proxy.requests({ verb: 'delete', resource: 'secrets' })).toHaveLength(2);
  expect([world.service.of('shop'), (await states()).length]).toEqual([['a:1', 'b:1'], 1]);
});

test('a restored namespace that is deleted before the operator starts is cleaned up', async () => {
  const { servers, restore } = await lostFleet();
  await restore();
  await env.client.delete(Namespace, env.namespace);
  await env.client.delete(Fleet, 'shop');
  await world.start(servers);
  await gone('shop');
  expect([world.service.of('shop'), await states()]).toEqual([[], []]);
});

test('state that is restored only after the wait for it has been ended is reported, and its servers go with the primary', async () => {
  const { servers, restore } = await lostFleet();
  await world.start(servers);
  await restore([Fleet]);
  await eventually(async () =>
    expect(JSON.stringify((await env.client.get(Fleet, 'shop')).status)).toContain('comes from a backup'),
  );
  expect(world.service.of('shop')).toHaveLength(2);
  await env.client.patch(Fleet, 'shop', { metadata: { annotations: { 'steersman.dev/has-data': null } } });
  await ready('shop');
  await restore([Secret]);
  await eventually(async () =>
    expect((await env.client.list(Event)).map(({ reason }) => reason)).toContain(
      'ExternalResourceDuplicated',
    ),
  );
  await eventually(async () => expect(await states()).toHaveLength(1));
  expect(world.service.of('shop')).toHaveLength(4);
  await env.client.delete(Fleet, 'shop');
  await gone('shop');
  expect([world.service.of('shop'), await states()]).toEqual([[], []]);
});

test.each([
  ['the resource', (server) => server],
  ['nothing', () => undefined],
])(
  'a create that replays its key for an older spec, and returns %s, is followed by an update',
  async (_, answer) => {
    // An earlier call made this server, and the first fetch is too stale to show it.
    const server = { size: 1 };
    let isVisible = false;
    await world.start(
      new ExternalDependentResource({
        name: 'server',
        period: '1h',
        desired: (fleet: Fleet) => ({ size: fleet.spec.size }),
        fetch: () => (isVisible ? { ...server } : undefined),
        create() {
          isVisible = true;
          return answer({ ...server });
        },
        update: (_actual, desired) => ({ ...Object.assign(server, desired) }),
      }),
    );
    await create('shop', [], 2);
    await ready('shop');
    expect(server).toEqual({ size: 2 });
  },
);
