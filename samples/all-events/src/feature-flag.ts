import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** A switch that the operator keeps in memory. */
export const FeatureFlag = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'FeatureFlag',
  spec: z.object({
    enabled: z.boolean(),
    audited: z.boolean().default(false).describe('Whether its removal must reach the audit log.'),
  }),
  status: z.object({ observedGeneration: z.int().optional(), conditions: conditionsSchema }),
});
export type FeatureFlag = ResourceOf<typeof FeatureFlag>;
