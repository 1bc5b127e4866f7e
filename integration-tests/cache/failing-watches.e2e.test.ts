import { describe, expect, test } from '@jest/globals';
import { InformerEventSource, KubernetesDependentResource, Mappers, UpdateControl } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { fastClock, Item, rig } from './rig.fixture.ts';

const env = useTestCluster({ crds: [Item] });

const data = { a: 'right' };
const dependent = (options = {}) =>
  new KubernetesDependentResource(ConfigMap, { name: 'settings', desired: () => ({ data }), ...options });

describe('a cache whose watch is failing', () => {
  const source = () => new InformerEventSource(ConfigMap);
  const cached = (context) =>
    context.eventSources.get('ConfigMap#1').get({ name: 'a', namespace: env.namespace });
  const ways = {
    apply: ({ client }) => client.apply(ConfigMap, { metadata: { name: 'a' }, data }),
    patch: ({ client }) => client.patch(ConfigMap, 'a', { data }),
    edit: (context) => context.client.edit(ConfigMap, cached(context), (map) => (map.data = data)),
    dependent: () => {},
  };

  test.each(Object.keys(ways))('is not used to skip a write by %s', async (way) => {
    const { add, create, edit, start, proxy, unhealthy } = await rig(env);
    await env.client.create(ConfigMap, { metadata: { name: 'a' }, data });
    const options =
      way === 'dependent'
        ? { workflow: { dependents: [dependent({ adopt: true })] } }
        : { sources: [source()] };
    const { ran } = add((_, context) => ways[way](context), options);
    await start();
    await create('a').then(() => ran('a:'));
    proxy.respond({ verb: 'watch', resource: ConfigMap }, { status: 403 });
    proxy.closeSockets();
    await waitFor(() => unhealthy().some(({ source: name }) => name !== 'primary'));
    await env.client.patch(ConfigMap, 'a', { data: { a: 'defaced' } });
    await edit('a', 'again').then(() => ran('a:again'));
    expect((await env.client.get(ConfigMap, 'a'))?.data).toEqual(data);
  });

  test("a status that another writer changed meanwhile is put right when the primary's watch is back", async () => {
    const { create, start, proxy, unhealthy, operator } = await rig(env);
    let runs = 0;
    const reconcile = (item: Item) => {
      runs++;
      return UpdateControl.patchStatus({ ...item, status: { ...item.status, note: 'right' } });
    };
    operator.register({ reconcile }, { resource: Item });
    const hasRightNote = async () => (await env.client.get(Item, 'a'))?.status?.note === 'right';
    await start();
    await create('a');
    await waitFor(hasRightNote);
    // The server has the status before the run has its response, which closing the sockets would lose.
    const controller = operator.getRegisteredControllers()[0]!;
    await controller.reconcileAll();

    const refusal = proxy.respond({ verb: 'watch', resource: Item }, { status: 403 });
    proxy.closeSockets();
    await waitFor(() => unhealthy().length > 0);
    await env.client.patch(Item, 'a', { status: { note: 'defaced' } }, { subresource: 'status' });
    const runsBefore = runs;
    await controller.reconcileAll();
    expect(runs).toBeGreaterThan(runsBefore);
    expect(await hasRightNote()).toBe(false);
    refusal.remove();
    await waitFor(hasRightNote);
  });
});

describe('without stopOnInformerErrorDuringStartup', () => {
  async function setUp(resource, controller = {}) {
    const other = await env.cluster.createNamespace();
    const parts = await rig(env, {
      namespaces: [other, env.namespace],
      stopOnInformerErrorDuringStartup: false,
      clock: fastClock(5),
    });
    const refusal = parts.proxy.respond({ resource, namespace: other }, { status: 403 });
    const runs = parts.add(undefined, { workflow: { dependents: [dependent()] }, ...controller });
    await env.client.create(Item, { metadata: { name: 'there', namespace: other }, spec: {} });
    await parts.start();
    return { ...parts, ...runs, other, refusal };
  }

  test.each([
    ['primary', Item],
    ['settings', ConfigMap],
  ])('a namespace that "%s" may not read holds back only itself', async (source, resource) => {
    const { create, ran, runs, other, refusal, unhealthy, log, operator } = await setUp(resource);
    await create('here').then(() => ran('here:'));
    expect(runs).toEqual(['here:']);
    expect(unhealthy()).toMatchObject([{ source, message: expect.stringContaining(other) }]);

    const third = await env.cluster.createNamespace();
    await operator.getRegisteredControllers()[0]!.changeNamespaces([other, env.namespace, third]);
    refusal.remove();
    await ran('there:');
    expect(await env.client.get(ConfigMap, { name: 'there', namespace: other })).toBeDefined();
    expect(unhealthy()).toEqual([]);
    expect(log.problems()).toEqual([expect.stringContaining('The other namespaces go on')]);
  });

  test('an unread namespace can be dropped, and none can be added', async () => {
    const { operator, other, unhealthy, proxy } = await setUp(ConfigMap);
    const controller = operator.getRegisteredControllers()[0]!;
    await controller.changeNamespaces([env.namespace]);
    expect(unhealthy()).toEqual([]);
    await expect(controller.changeNamespaces([env.namespace, other])).rejects.toThrow('configmaps');
    await eventually(() => expect(proxy.openWatches({ namespace: other })).toBe(0));
  });

  test('a source that keeps the whole controller from starting is named', async () => {
    const { add, start, proxy, unhealthy } = await rig(env, { stopOnInformerErrorDuringStartup: false });
    proxy.respond({ resource: ConfigMap }, { status: 403 });
    add(undefined, {
      sources: [
        new InformerEventSource(ConfigMap, {
          name: 'shared',
          secondaryToPrimaryMapper: Mappers.toAllPrimaries(),
        }),
      ],
    });
    await start();
    expect(unhealthy()).toMatchObject([{ source: 'shared' }]);
  });
});
