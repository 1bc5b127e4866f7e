import assert from 'node:assert/strict';
import { defineResource, toCustomResourceDefinition, type KubernetesClient } from '@steersman/core';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import * as z from 'zod';
import type { Feature, Setting } from './feature.ts';
import { forEach, nameOf } from './items.ts';

/** A CRD is cluster-wide, so each trial has a group of its own. */
function versionsFor({ namespace }: Setting) {
  const names = { group: `${namespace}.bench.steersman.dev`, kind: 'Pool' } as const;
  const spec = z.object({ workers: z.object({ count: z.int() }) });
  return {
    Old: defineResource({ ...names, version: 'v1', spec: z.object({ size: z.int() }) }),
    New: defineResource({ ...names, version: 'v2', storage: true, spec }),
  };
}

async function untilDefinition(
  client: KubernetesClient,
  name: string,
  passes: (status: CustomResourceDefinition['status']) => boolean | undefined,
): Promise<void> {
  const fieldSelector = `metadata.name=${name}`;
  // The server ends the watch now and then.
  for (;;) {
    for await (const { object } of client.watch(CustomResourceDefinition, { fieldSelector }))
      if (passes(object.status)) return;
  }
}

/** Objects that are stored in an old version are migrated, and then others are created through it. */
export const conversion: Feature = {
  name: 'conversion',
  of: 'objects',
  sizes: [300, 3000],
  async operate(workshop) {
    // The other features' figures would carry it too.
    const { Conversion, Webhooks } = await import('@steersman/webhooks');
    const { Old, New } = versionsFor(workshop);
    const versions = new Conversion(New).spoke(Old, {
      toHub: ({ spec }) => ({ spec: { workers: { count: spec.size } } }),
      fromHub: ({ spec }) => ({ spec: { size: spec.workers.count } }),
    });
    workshop.operator.use(new Webhooks().convert(versions, { migrateStorage: { settleTime: 0 } }));
  },
  async drive(stage) {
    const { client, size, start, measure } = stage;
    const { Old, New } = versionsFor(stage);
    const createOld = (first: number): Promise<void> =>
      forEach(size, (index) =>
        client.create(Old, { metadata: { name: nameOf(first + index) }, spec: { size: first + index } }),
      );
    const { name } = (await client.create(CustomResourceDefinition, toCustomResourceDefinition(Old)))
      .metadata;
    await untilDefinition(client, name, (status) =>
      status?.conditions?.some(({ type, status: isMet }) => type === 'Established' && isMet === 'True'),
    );
    await createOld(0);
    await measure({ name: 'start and migrate', unit: 'object', units: size }, async () => {
      await start();
      await untilDefinition(client, name, (status) => status?.storedVersions?.join() === 'v2');
    });
    await measure({ name: 'create in the old version', unit: 'object', units: size }, () => createOld(size));
    const right = (await client.list(New)).filter(
      ({ metadata, spec }) => metadata.name === nameOf(spec.workers.count),
    );
    assert.equal(right.length, 2 * size, 'An object was converted wrongly.');
  },
};
