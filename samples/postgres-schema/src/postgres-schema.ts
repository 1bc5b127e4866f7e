import { conditionsSchema, defineResource, kube, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** A database in PostgreSQL, with a role that owns it and a Secret that holds the role's password. */
export const PostgresSchema = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'PostgresSchema',
  spec: z.object({
    // PostgreSQL silently cuts a name off after 63 bytes.
    database: kube.immutable(
      z
        .string()
        .regex(/^[ -~]{1,63}$/)
        .describe('Its name, in printable ASCII.'),
    ),
  }),
  status: z.object({ observedGeneration: z.int().optional(), conditions: conditionsSchema }),
});
export type PostgresSchema = ResourceOf<typeof PostgresSchema>;
