import assert from 'node:assert/strict';
import {
  conditionsSchema,
  defineResource,
  KubernetesDependentResource,
  type KubernetesClient,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import * as z from 'zod';
import type { Stage } from './feature.ts';

const kind = { group: 'features.bench.steersman.dev', version: 'v1' } as const;
const spec = z.object({ text: z.string() });

/** A primary without a status, so that the framework has nothing to write to it. */
export const Item = defineResource({ ...kind, kind: 'Item', spec });
export type Item = ResourceOf<typeof Item>;

/** A primary whose `Ready` condition the framework keeps. */
export const Task = defineResource({
  ...kind,
  kind: 'Task',
  spec,
  status: z.object({ observedGeneration: z.number().optional(), conditions: conditionsSchema.optional() }),
});

const PARALLEL_REQUESTS = 32;

/** The numbers from 0 up to `length`, exclusive. */
export const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** The name, and by default the text, of the Item with this number. */
export const nameOf = (index: number): string => `item-${index}`;

/** Calls `send` for each number below `count`, several at a time. */
export async function forEach(count: number, send: (index: number) => Promise<unknown>): Promise<void> {
  const queue = range(count).values();
  await Promise.all(
    range(PARALLEL_REQUESTS).map(async () => {
      for (const index of queue) await send(index);
    }),
  );
}

/** Creates Items in the client's namespace. */
export function createItems(client: KubernetesClient, count: number, textOf = nameOf): Promise<void> {
  return forEach(count, (index) =>
    client.create(Item, { metadata: { name: nameOf(index) }, spec: { text: textOf(index) } }),
  );
}

/** A dependent that copies an Item's text to a ConfigMap, named after both. */
export const copyOfText = (name = 'copy') =>
  new KubernetesDependentResource(ConfigMap, {
    name,
    desired: ({ metadata, spec: { text } }: Item) => ({
      metadata: { name: `${metadata.name}-${name}` },
      data: { text },
    }),
  });

/** Throws unless the client's namespace has `count` Items, each of which owns `each` ConfigMaps with its text. */
export async function checkCopies(client: KubernetesClient, count: number, each = 1): Promise<void> {
  const texts = new Map((await client.list(Item)).map(({ metadata, spec }) => [metadata.uid, spec.text]));
  const right = (await client.list(ConfigMap)).filter(
    ({ metadata, data }) => data && texts.get(metadata.ownerReferences?.[0]?.uid ?? '') === data['text'],
  );
  assert.deepEqual({ items: texts.size, copies: right.length }, { items: count, copies: count * each });
}

/** Measures settled runs of the one Item, which has `size` objects, and then the run that prunes them all. */
export async function measureSettledAndPruning(
  { client, size, measure, rerun, until }: Stage,
  rounds: number,
): Promise<void> {
  await measure({ name: 'settled', unit: 'object', units: size * rounds, isSilent: true }, () =>
    rerun(rounds),
  );
  const runs = await until('run', rounds + 1);
  await measure({ name: 'prune', unit: 'object', units: size }, async () => {
    await client.patch(Item, nameOf(0), { spec: { text: '' } });
    await until('run', runs + 1);
  });
}
