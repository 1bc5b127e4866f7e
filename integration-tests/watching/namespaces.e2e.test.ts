import { expect, test } from '@jest/globals';
import { defineResource, InformerEventSource, KubernetesDependentResource, Mappers } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { TestCluster, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { App, nameOf, watcher, writers } from './watching.fixture.ts';

// Some of these operators watch all namespaces, so their kind is one that no other file uses.
const Roamer = defineResource({ group: App.group, version: 'v1', kind: 'Roamer', spec: App.spec });
const env = useTestCluster({ crds: [Roamer] });
const { map, change } = writers(env);

const roamer = async (name, namespace = env.namespace, refs: { name: string; namespace?: string }[] = []) => {
  const created = await env.client.create(Roamer, { metadata: { name, namespace }, spec: { refs } });
  env.defer(() => env.client.delete(Roamer, created));
};
const maps = (options = {}) =>
  new InformerEventSource(ConfigMap, {
    labelSelector: 'roamer',
    secondaryToPrimaryMapper: Mappers.fromLabel('roamer'),
    ...options,
  });
const of = (name, namespace = env.namespace) => ({ namespace, labels: { roamer: name } });

async function setUp(sources, options = {}) {
  const proxy = await env.startProxy();
  const other = await env.cluster.createNamespace();
  const w = watcher(env, () => sources, { resource: Roamer, kubeConfig: proxy.kubeConfig, ...options });
  const watched = () =>
    [env.namespace, other, ''].map((namespace) => proxy.openWatches({ namespace })).join();
  return {
    proxy,
    other,
    w: await env.start(w),
    watches: (counts) => waitFor(watched, (now) => now === counts),
  };
}

test('added namespaces are reconciled with their secondaries, and dropped ones are no deletion', async () => {
  const pinned = maps({ namespaces: [env.namespace], metadataOnly: true });
  const { other, w, watches } = await setUp([maps(), pinned], { triggerReconcilerOnAllEvents: true });
  await Promise.all([roamer('here'), roamer('there', other), map('far', of('there', other))]);
  await w.expectToSee('here', []);

  await w.controller.changeNamespaces([other]);
  await w.expectToSee('there', ['far']);
  expect(w.runsOf('there')[0]?.saw).toEqual(['far']);
  await watches('1,2,0');
  await map('near', of('here'));
  await waitFor(() => pinned.list().length);
  await map('marker', of('there', other));
  await w.expectToSee('there', ['far', 'marker']);
  expect([w.runsOf('here').length, w.controller.namespaces]).toEqual([1, [other]]);
});

test('goes from some namespaces to all and back', async () => {
  const { other, w, watches } = await setUp([maps()]);
  await Promise.all([roamer('some'), roamer('all', other), map('m', of('some'))]);
  await w.expectToSee('some', ['m']);
  await w.controller.changeNamespaces('all');
  await watches('0,0,2');
  await map('n', of('all', other));
  await w.expectToSee('all', ['n']);

  await w.controller.changeNamespaces([env.namespace]);
  await watches('2,0,0');
  await map('unseen', of('all', other));
  await map('o', of('some'));
  await w.expectToSee('some', ['m', 'o']);
  await w.expectToSee('all', ['n']);
});

test('a change that the old watch has not delivered yet is not lost in the switch', async () => {
  const dependent = new KubernetesDependentResource(ConfigMap, { desired: () => ({ data: { n: 'right' } }) });
  const options = { namespaces: 'all', workflow: { dependents: [dependent] }, look: () => 'ran' };
  await roamer('a');
  const { proxy, w } = await setUp([], options);
  await w.expectToSee('a', 'ran');

  const listing = proxy.hold({ verb: 'list', resource: ConfigMap });
  const runsBefore = w.runs.length;
  const changed = w.controller.changeNamespaces([env.namespace]);
  await listing.reached();
  await waitFor(() => w.runs.length > runsBefore);
  proxy.hold({ resource: ConfigMap, namespace: '' }, { phase: 'events' });
  await change('a', { data: { n: 'defaced' } });
  listing.release();
  await changed;
  await waitFor(
    () => env.client.get(ConfigMap, 'a'),
    ({ data }) => data?.n === 'right',
    { timeout: '5s' },
  );
});

test('a run that ends during a change does not leave its primary busy', async () => {
  let finish;
  const look = async (_, context) => {
    if (!finish) await new Promise((resolve) => (finish = resolve));
    return context.getSecondaryResources(ConfigMap).map(nameOf);
  };
  const { proxy, other, w } = await setUp([maps()], { look });
  await roamer('a');
  await waitFor(() => finish);
  const hold = proxy.hold({ verb: 'list', namespace: other });
  const changed = w.controller.changeNamespaces([env.namespace, other]);
  await hold.reached();
  finish();
  await w.expectToSee('a', []);
  await map('during', of('a'));
  await w.expectToSee('a', ['during']);
  hold.release();
  await changed;
  await map('later', of('a'));
  await w.expectToSee('a', ['during', 'later']);
});

test('a run that outlasts its namespace is not told that its objects are gone', async () => {
  let finish;
  const look = async (_, context) => {
    await new Promise((resolve) => (finish = resolve));
    return context.getSecondaryResources(ConfigMap);
  };
  await Promise.all([roamer('a'), map('m', of('a'))]);
  const { other, w } = await setUp([maps()], { look });
  await waitFor(() => finish);
  await w.controller.changeNamespaces([other]);
  finish();
  await w.expectToSee('a', expect.stringContaining('does not watch the namespace'));
});

test('a primary hears when what it refers to comes into sight, and when it goes', async () => {
  const { other, w } = await setUp([
    new InformerEventSource(ConfigMap, { primaryToSecondaryMapper: (p: any) => p.spec.refs }),
  ]);
  await Promise.all([
    map('far', { namespace: other }),
    roamer('a', env.namespace, [{ name: 'far', namespace: other }]),
  ]);
  await w.expectToSee('a', expect.stringContaining('does not watch'));
  await w.controller.changeNamespaces([env.namespace, other]);
  await w.expectToSee('a', ['far']);
  await w.controller.changeNamespaces([env.namespace]);
  await w.expectToSee('a', expect.stringContaining('does not watch'));
});

test.each(['configmaps', 'roamers'])(
  'a change that may not list %s leaves all as it was',
  async (resource) => {
    const { proxy, other, w, watches } = await setUp([maps()]);
    await Promise.all([roamer('here'), roamer('there', other)]);
    const refusal = proxy.respond({ verb: 'list', resource, namespace: other }, { status: 403 });
    await expect(w.controller.changeNamespaces([other])).rejects.toThrow(resource);
    await watches('2,0,0');
    await map('m', of('here'));
    await w.expectToSee('here', ['m']);
    expect([w.controller.namespaces, w.runsOf('there')]).toEqual([[env.namespace], []]);

    refusal.remove();
    await w.controller.changeNamespaces([other]);
    await w.expectToSee('there', []);
  },
);

test('a change before the start opens no watch, and malformed ones are refused', async () => {
  const [proxy, other] = [await env.startProxy(), await env.cluster.createNamespace()];
  const w = watcher(env, () => [maps()], { resource: Roamer, kubeConfig: proxy.kubeConfig });
  for (const wrong of ['current', [], ['*', other], other])
    await expect(w.controller.changeNamespaces(wrong as never)).rejects.toThrow('changeNamespaces');
  await w.controller.changeNamespaces([other]);
  expect(proxy.count()).toBe(0);
  await roamer('there', other);
  await (await env.start(w)).expectToSee('there', []);
});

test("'current' is the namespace of the kubeconfig's context", async () => {
  const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
  const kubeConfig = await env.cluster.serviceAccount({ namespace: env.namespace, name: 'local', rules });
  await Promise.all([roamer('a'), map('m', of('a'))]);
  const w = watcher(env, () => [maps()], { resource: Roamer, kubeConfig, namespaces: 'current' });
  await (await env.start(w)).expectToSee('a', ['m']);
});

test('a source watches and writes a second cluster, and lets go of it at the stop', async () => {
  const second = await TestCluster.start({ garbageCollector: false });
  env.defer(() => second.stop());
  const proxy = await second.startProxy();
  const { kubeConfig } = proxy;
  expect(() => new InformerEventSource(ConfigMap, { kubeConfig })).toThrow(
    'do not reach into another cluster',
  );

  const id = { name: 'mirror', namespace: 'default' };
  const remote = new InformerEventSource(ConfigMap, {
    kubeConfig,
    namespaces: ['default'],
    primaryToSecondaryMapper: () => id,
  });
  const look = async (_, context) => {
    if (!context.getSecondaryResource(remote))
      await remote.client.create(ConfigMap, { metadata: id, data: { by: 'us' } });
    return context.getSecondaryResource(remote).data;
  };
  const { w } = await setUp([remote], { look });
  await roamer('a');
  await w.expectToSee('a', { by: 'us' });
  expect(w.runs[0]?.saw).toEqual({ by: 'us' });
  expect(await env.client.get(ConfigMap, id)).toBeUndefined();
  await second.client.patch(ConfigMap, id, { data: { by: 'them' } });
  await w.expectToSee('a', { by: 'them' });
  await w.stop();
  await waitFor(() => proxy.openSockets === 0);
});
