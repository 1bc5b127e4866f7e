import { expect, test } from '@jest/globals';
import { InformerEventSource, KubernetesDependentResource, UpdateControl } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { Item, rig } from './rig.fixture.ts';

const env = useTestCluster({ crds: [Item] });

const data = { kept: 'in the cache', dropped: 'on the server alone' };
const REDUCTIONS = {
  metadataOnly: { metadataOnly: true },
  transform: { transform: (map: ConfigMap) => ({ data: { kept: map.data?.kept ?? '' } }) },
};
const COPIES = [
  (map) => ({ ...map, metadata: { ...map.metadata, labels: { seen: 'yes' } } }),
  (map) => ({ ...map, metadata: { name: 'whole', resourceVersion: map.metadata.resourceVersion } }),
  (map) => structuredClone(map),
  (map) => JSON.parse(JSON.stringify(map)),
];

/** A running source with its reduced copy of the ConfigMap "whole", which its own client's manager has applied. */
async function reduced(by: string) {
  const parts = await rig(env);
  const source = new InformerEventSource<ConfigMap>(ConfigMap, REDUCTIONS[by]);
  parts.add(undefined, { sources: [source] });
  await parts.start();
  const client = source.client.inNamespace(env.namespace);
  await client.apply(ConfigMap, { metadata: { name: 'whole' }, data });
  const partial = source.get({ name: 'whole', namespace: env.namespace })!;
  return { ...parts, client, partial, stored: async () => (await env.client.get(ConfigMap, 'whole'))!.data };
}

test.each(Object.keys(REDUCTIONS))('no copy of a %s object can erase the rest', async (by) => {
  const { client, partial, stored } = await reduced(by);
  const refusal = new RegExp(`ConfigMap ".*/whole" holds only some of its fields, because.*"${by}"`);
  for (const copy of COPIES.map((each) => each(partial))) {
    await expect(client.update(ConfigMap, copy)).rejects.toThrow(refusal);
    await expect(client.apply(ConfigMap, copy)).rejects.toThrow(refusal);
    await expect(client.patch(ConfigMap, copy, [{ op: 'replace', path: '', value: copy }])).rejects.toThrow(
      refusal,
    );
    await client.edit(ConfigMap, copy, (map) => (map.data = { ...map.data, more: 'x' }));
  }
  const { apiVersion, kind, metadata } = partial;
  await expect(client.update(ConfigMap, { apiVersion, kind, metadata })).rejects.toThrow(refusal);
  expect(await stored()).toEqual({ ...data, more: 'x' });
});

test('what a transform has left is not merged over the original', async () => {
  const { client, partial, stored } = await reduced('transform');
  await expect(client.patch(ConfigMap, partial, partial)).rejects.toThrow('patch() could erase');
  await expect(client.edit(ConfigMap, partial, (map) => Object.assign(map, partial))).rejects.toThrow(
    'edit() could erase',
  );
  expect(await stored()).toEqual(data);
});

test('harmless writes go through, and the mark is never sent', async () => {
  const { client, partial, stored, proxy } = await reduced('metadataOnly');
  await client.edit(ConfigMap, 'whole', (map) => void Object.assign(map, partial));
  await client.patch(ConfigMap, 'whole', { ...partial, metadata: { labels: { a: '1' } } });
  await client.create(ConfigMap, { ...partial, metadata: { name: 'created' } });
  await client.apply(ConfigMap, { ...partial, metadata: { name: 'applied' } });
  const spec: object = { nested: [partial] };
  await client.create(Item, { metadata: { name: 'holder' }, spec });
  expect(await stored()).toEqual(data);
  const bodies = proxy.requests({ verb: 'write' }).map(({ body }) => body);
  expect(bodies.length).toBeGreaterThanOrEqual(5);
  expect(bodies.filter((body) => body.includes('steersman:partial'))).toEqual([]);
});

test('a dependent that mirrors a reduced object is written once', async () => {
  const { add, create, edit, start, proxy, log } = await rig(env);
  await env.client.create(ConfigMap, { metadata: { name: 'whole' }, data });
  const source = new InformerEventSource<ConfigMap>(ConfigMap, REDUCTIONS.transform);
  const mirror = new KubernetesDependentResource(ConfigMap, {
    desired: () => ({
      ...source.get({ name: 'whole', namespace: env.namespace }),
      metadata: { name: 'mirror' },
    }),
  });
  const { ran } = add(undefined, { sources: [source], workflow: { dependents: [mirror] } });
  await start();
  await create('a').then(() => ran('a:'));
  await env.client.patch(ConfigMap, 'mirror', { metadata: { labels: { foreign: 'yes' } } });
  await edit('a', 'again').then(() => ran('a:again'));
  expect((await env.client.get(ConfigMap, 'mirror'))?.data).toEqual({ kept: data.kept });
  expect([proxy.count({ verb: 'apply', resource: ConfigMap }), log.problems()]).toEqual([1, []]);
});

test.each(['patchResource', 'patchStatus'])('%s refuses a reduced copy of the primary', async (control) => {
  const { operator, create, start, log } = await rig(env);
  await create('a', 'precious');
  const items = new InformerEventSource(Item, { metadataOnly: true });
  operator.register(
    {
      prepareEventSources: () => [items],
      reconcile: ({ metadata }) => UpdateControl[control]({ ...items.get(metadata) }),
    },
    { resource: Item },
  );
  await start();
  await waitFor(log.problems, (problems) => problems.join().includes('holds only some of its fields'));
  expect((await env.client.get(Item, 'a'))?.spec.text).toBe('precious');
});
