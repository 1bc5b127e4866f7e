import { expect, test } from '@jest/globals';
import { defineResource } from '@steersman/core';
import { Conversion, Webhooks } from '@steersman/webhooks';
import { z } from 'zod';

const shared = { group: 'example.com', kind: 'Site', status: z.object({ up: z.boolean() }) } as const;
const V1 = defineResource({ ...shared, version: 'v1', spec: z.object({ url: z.string() }) });
const V2 = defineResource({
  ...shared,
  version: 'v2',
  spec: z.object({ link: z.string(), title: z.string().optional() }),
});

test('a conversion that misspells or forgets a field does not compile', () => {
  const misspelt = new Conversion(V2).spoke(V1, {
    // @ts-expect-error an optional field is misspelt
    toHub: ({ spec, status }) => ({ spec: { link: spec.url, titel: '' }, status }),
    fromHub: ({ spec, status }) => ({ spec: { url: spec.link }, status }),
  });
  const forgetful = new Conversion(V2).spoke(V1, {
    toHub: ({ spec, status }) => ({ spec: { link: spec.url }, status }),
    // @ts-expect-error the status is left out
    fromHub: ({ spec }) => ({ spec: { url: spec.link } }),
  });
  expect(misspelt.versions).toEqual(forgetful.versions);
});

test('a conversion returns enum values and tuples as literals', () => {
  const spec = z.object({ tier: z.enum(['gold', 'tin']), range: z.tuple([z.int(), z.int()]) });
  const [Old, New] = [
    defineResource({ ...shared, version: 'v1', spec }),
    defineResource({ ...shared, version: 'v2', spec }),
  ];
  const conversion = new Conversion(New).spoke(Old, {
    toHub: ({ status }) => ({ spec: { tier: 'gold', range: [1, 2] }, status }),
    fromHub: ({ status }) => ({ spec: { tier: 'tin', range: [1, 2] }, status }),
  });
  expect(conversion.versions).toEqual([New, Old]);
});

test('a mutating handler cannot count on what the server sets after it', () => {
  const use = (_text: string): void => {};
  const webhooks = new Webhooks()
    // @ts-expect-error a new object has no uid yet
    .mutate(V2, { name: 'a', handler: ({ metadata }) => use(metadata.uid) })
    // @ts-expect-error one with a generateName has no name yet
    .mutate(V2, { name: 'c', handler: ({ metadata }) => use(metadata.name) })
    // @ts-expect-error nor has it a creation time
    .mutate(V2, { name: 'b', handler: ({ metadata }) => use(metadata.creationTimestamp) })
    .mutate(V2, {
      handler: (site, { oldObject }) => use(oldObject ? oldObject.metadata.uid : site.metadata.namespace),
    })
    .validate(V2, { handler: ({ metadata }) => use(metadata.uid) });
  expect(webhooks.name).toBe('webhooks');
});

test('a handler is typed by its resource, and returns no verdict', () => {
  const webhooks = new Webhooks()
    // @ts-expect-error the field is another version's
    .mutate(V2, { handler: (_site, { oldObject, warn }) => warn(oldObject?.spec.url) })
    // @ts-expect-error a verdict is given through deny()
    .validate(V2, { handler: (site) => site.spec.link !== '' });
  expect(webhooks.name).toBe('webhooks');
});
