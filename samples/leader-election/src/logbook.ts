import { defineResource, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** Each replica that works on a Logbook signs it. It keeps the last `keep` names. */
export const Logbook = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'Logbook',
  spec: z.object({ keep: z.int().min(1).default(10) }),
  status: z.object({ reconciledBy: z.array(z.string()).optional() }),
});
export type Logbook = ResourceOf<typeof Logbook>;
