import { defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** The primary resource of every scenario. */
export const Site = defineResource({
  group: 'bench.example.com',
  version: 'v1',
  kind: 'Site',
  spec: z.object({ html: z.string(), replicas: z.int32() }),
  status: z.object({ observedGeneration: z.int().optional() }),
});
export type Site = ResourceOf<typeof Site>;
