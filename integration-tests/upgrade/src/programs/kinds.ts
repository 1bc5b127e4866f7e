import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** Each leaves a Shop with another reason for `Ready`. */
const troubles = ['waiting', 'failing', 'invalid', 'cleanup-pending', 'cleanup-failing'] as const;

export const Shop = defineResource({
  group: 'upgrade.steersman.dev',
  version: 'v1',
  kind: 'Shop',
  spec: z
    .object({
      settings: z.record(z.string(), z.string()),
      apiKey: z.string(),
      size: z.int(),
      trouble: z.enum(troubles).optional(),
      /** No dependent reads it, so a change causes a run and nothing else. */
      note: z.string().optional(),
    })
    .refine(({ trouble }) => trouble !== 'invalid'),
  status: z.object({ observedGeneration: z.int().optional(), conditions: conditionsSchema }),
});
export type Shop = ResourceOf<typeof Shop>;

/** Selects the ConfigMaps that are primaries. */
export const PAGE_LABEL = 'upgrade.steersman.dev/page';

const pools = { group: 'upgrade.steersman.dev', kind: 'Pool' } as const;
export const PoolV1 = defineResource({ ...pools, version: 'v1', spec: z.object({ size: z.int() }) });
export const Pool = defineResource({
  ...pools,
  version: 'v2',
  storage: true,
  spec: z.object({ workers: z.int() }),
});
