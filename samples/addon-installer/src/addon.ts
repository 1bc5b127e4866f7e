import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** Both names are in the Addon's own namespace. So its author can use no more than the author of a Pod there could. */
export const Addon = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'Addon',
  spec: z.object({
    configMap: z.string().min(1).describe('Each of its keys holds a YAML file with any number of objects.'),
    serviceAccount: z.string().min(1).describe('The objects are written with the rights of this account.'),
  }),
  status: z.object({
    objects: z.int().describe('How many objects are installed.'),
    observedGeneration: z.int(),
    conditions: conditionsSchema,
  }),
});
export type Addon = ResourceOf<typeof Addon>;
