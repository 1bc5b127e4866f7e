import { randomBytes } from 'node:crypto';
import { InformerEventSource, type Context } from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import type { Feature, Stage } from './feature.ts';
import { createItems, forEach, Item, nameOf } from './items.ts';

const EDITS = 200;
const MATCHES_EACH = 10;
const USED_SECRETS = 20;

/** An operator whose one controller has only this `reconcile`. */
const reconcilingItems =
  (
    reconcile: (item: Item, context: Context<Item>, count: (what: string) => void) => Promise<void>,
  ): Feature['operate'] =>
  ({ operator, count }) =>
    void operator.register(
      { reconcile: (item, context) => reconcile(item, context, count) },
      { resource: Item },
    );

async function driveOwnObjects({ client, size, start, measure, until }: Stage): Promise<void> {
  const write = (count: number, state: string) =>
    forEach(count, (index) =>
      client.apply(ConfigMap, { metadata: { name: nameOf(index) }, data: { state } }),
    );
  await Promise.all([createItems(client, size), write(size, 'new')]);
  await measure({ name: 'start', unit: 'run' }, () => start().then(() => until('saw new', size)));
  const edits = Math.min(EDITS, size);
  await measure({ name: 'edit some ConfigMaps', unit: 'run' }, () =>
    write(edits, 'edited').then(() => until('saw edited', edits)),
  );
}

/** Each primary refers to a ConfigMap of its own, through a mapper. */
export const ownReferences: Feature = {
  name: 'own-references',
  of: 'primaries',
  sizes: [1000, 10_000],
  operate({ operator, count }) {
    const source = new InformerEventSource<ConfigMap, Item>(ConfigMap, {
      primaryToSecondaryMapper: ({ spec }) => spec.text,
    });
    operator.register(
      {
        prepareEventSources: () => [source],
        reconcile: (_, context) => count(`saw ${context.getSecondaryResource(source)?.data?.['state']}`),
      },
      { resource: Item },
    );
  },
  drive: driveOwnObjects,
};

/** The same through `context.get`. */
export const ownReads: Feature = {
  ...ownReferences,
  name: 'own-reads',
  operate: reconcilingItems(async ({ spec }, context, count) => {
    count(`saw ${(await context.get(ConfigMap, spec.text))?.data?.['state']}`);
  }),
};

/** Each primary lists its ConfigMaps with a selector of its own. */
export const selectorReads: Feature = {
  name: 'selector-reads',
  of: 'secondaries',
  sizes: [500, 5000],
  operate: reconcilingItems(async ({ metadata }, context, count) => {
    const labelSelector = { matchLabels: { role: 'part', item: metadata.name } };
    const parts = await context.list(ConfigMap, { labelSelector });
    const states = new Set(parts.map(({ data }) => data?.['state']));
    if (parts.length === MATCHES_EACH && states.size === 1) count(`all ${[...states].join()}`);
  }),
  async drive({ client, size, start, measure, until }) {
    const primaries = Math.ceil(size / MATCHES_EACH);
    const units = primaries * MATCHES_EACH;
    const write = (state: string) =>
      forEach(units, (index) =>
        client.apply(ConfigMap, {
          metadata: { name: `part-${index}`, labels: { role: 'part', item: nameOf(index % primaries) } },
          data: { state },
        }),
      );
    await Promise.all([createItems(client, primaries), write('new')]);
    await measure({ name: 'start', unit: 'object', units }, () =>
      start().then(() => until('all new', primaries)),
    );
    await measure({ name: 'update', unit: 'event', units }, () =>
      write('done').then(() => until('all done', primaries)),
    );
  },
};

/** A few primaries each read a Secret, among many of 24 kB that nobody reads. */
export const unusedSecrets: Feature = {
  name: 'unused-secrets',
  of: 'Secrets',
  sizes: [200, 2000],
  operate: reconcilingItems(async ({ spec }, context, count) => {
    if ((await context.get(Secret, spec.text))?.data?.['blob']) count('found');
  }),
  async drive({ client, size, start, measure, until }) {
    const used = Math.min(USED_SECRETS, size);
    await createItems(client, used);
    await forEach(size, (index) =>
      client.create(Secret, {
        metadata: { name: nameOf(index) },
        data: { blob: randomBytes(24_000).toString('base64') },
      }),
    );
    await measure({ name: 'start', unit: 'Secret', units: size }, () =>
      start().then(() => until('found', used)),
    );
  },
};
