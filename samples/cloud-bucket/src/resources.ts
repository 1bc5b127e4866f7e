import { conditionsSchema, defineResource, kube, type ResourceOf } from '@steersman/core';
import * as z from 'zod';

const credentials = z
  .string()
  .min(1)
  .describe('A Secret in this namespace, whose "token" opens a cloud account.');
const status = z.object({
  id: z.string().optional(),
  observedGeneration: z.int().optional(),
  conditions: conditionsSchema,
});

/** A bucket in the cloud. */
export const Bucket = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'Bucket',
  spec: z.object({
    credentials,
    sizeGb: z.int().min(1).default(10),
    importId: z.string().min(1).optional().describe('An existing bucket to take over.'),
    observeOnly: z
      .boolean()
      .default(false)
      .describe('Reports on the bucket, and never changes or deletes it.'),
  }),
  status: status.extend({ sizeGb: z.int().optional() }),
});
export type Bucket = ResourceOf<typeof Bucket>;

/** A user of a Bucket, with a Secret of the same name that holds its key. */
export const BucketUser = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'BucketUser',
  spec: z.object({
    credentials,
    bucket: kube.immutable(z.string().min(1).max(253).describe('A Bucket in this namespace.')),
    access: z.enum(['read', 'write']).default('read'),
  }),
  status,
});
export type BucketUser = ResourceOf<typeof BucketUser>;
