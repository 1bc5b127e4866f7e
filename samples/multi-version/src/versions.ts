import { defineResource, type ResourceOf } from '@steersman/core';
import { Conversion } from '@steersman/webhooks';
import { z } from 'zod';

const names = { group: 'samples.steersman.dev', kind: 'Backup' } as const;
const status = z.object({ summary: z.string().optional() });

/** The first release: one destination. */
export const BackupV1 = defineResource({
  ...names,
  version: 'v1',
  spec: z.object({ bucket: z.string(), keepDays: z.int().min(1).default(7) }),
  status,
});

/** The second release: several destinations, and a structured retention. */
export const Backup = defineResource({
  ...names,
  version: 'v2',
  storage: true,
  spec: z.object({
    buckets: z
      .array(z.string())
      .min(1)
      .refine((buckets) => new Set(buckets).size === buckets.length, 'names a bucket twice'),
    retention: z.object({ days: z.int().min(1).default(7) }).prefault({}),
  }),
  status,
});
export type Backup = ResourceOf<typeof Backup>;

/** v1 has no field for the other buckets. Without this, an edit by a v1 client would drop them. */
const MORE_BUCKETS = 'samples.steersman.dev/more-buckets';
const bucketList = z.array(z.string());

export const backupVersions = new Conversion(Backup).spoke(BackupV1, {
  toHub: ({ metadata, spec, status }) => ({
    metadata: { annotations: { [MORE_BUCKETS]: undefined } },
    spec: {
      buckets: [spec.bucket, ...bucketList.parse(JSON.parse(metadata.annotations?.[MORE_BUCKETS] ?? '[]'))],
      retention: { days: spec.keepDays },
    },
    status,
  }),
  fromHub: ({ spec, status }) => {
    const [bucket = '', ...more] = spec.buckets;
    return {
      metadata: { annotations: { [MORE_BUCKETS]: more.length > 0 ? JSON.stringify(more) : undefined } },
      spec: { bucket, keepDays: spec.retention.days },
      status,
    };
  },
});
