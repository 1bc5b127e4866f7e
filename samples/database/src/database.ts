import { conditionsSchema, defineResource, kube, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

/** A Valkey server with its replicas. */
export const Database = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'Database',
  spec: z.object({
    version: z
      .string()
      .regex(/^\w[\w.-]*$/)
      .default('8.1')
      .describe('A tag of the valkey/valkey image.'),
    replicas: kube
      .rules(z.int().min(1).max(9), { rule: 'self >= oldSelf', message: 'can only grow' })
      .default(3)
      .describe('The number of members, the leader included.'),
    storage: kube.quantity().default('1Gi').describe("The size of each member's volume."),
    passwordVersion: z.int().default(1).describe('Change it to get a new password.'),
    backup: z
      .object({
        schedule: z.string().describe('A cron expression.'),
        timeZone: z.string().optional(),
        claimName: z.string().min(1).describe('The PersistentVolumeClaim that takes the backups.'),
      })
      .optional(),
  }),
  status: z.object({
    leader: z.string().optional().describe('The Pod that takes writes.'),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});
export type Database = ResourceOf<typeof Database>;

/** The label that names a Pod's Database. */
export const DATABASE_LABEL = 'samples.steersman.dev/database';
/** The label that holds a Pod's own name, since a Service can select only by labels. */
export const MEMBER_LABEL = 'samples.steersman.dev/member';

/** The name of each member's Pod, and of its claim. */
export const membersOf = ({ metadata, spec }: Database): string[] =>
  Array.from({ length: spec.replicas }, (_, index) => `${metadata.name}-${index}`);
