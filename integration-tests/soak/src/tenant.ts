import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import { z } from 'zod';

/** The soak's primary. It has a volume in the external service, a ConfigMap, and a Secret while it is exposed. */
export const Tenant = defineResource({
  group: 'soak.steersman.dev',
  version: 'v1',
  kind: 'Tenant',
  spec: z.object({ size: z.int(), exposed: z.boolean() }),
  status: z.object({
    volume: z.string().optional(),
    size: z.int().optional(),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});
export type Tenant = ResourceOf<typeof Tenant>;

/** What the external service keeps. It chooses the id, and cannot be searched by owner. */
export interface Volume {
  readonly id: string;
  /** The Tenant's UID. */
  readonly owner: string;
  size: number;
}

/** Finds a Tenant's name in a path or a body. Names are unique across namespaces. */
export const TENANT_NAME = /\btenant-\d+/;

/** The shortened Lease timings, in milliseconds. */
export const LEASE = { leaseDuration: 4000, renewDeadline: 2500, retryPeriod: 500 };

/** How many replicas each mode has. */
export const REPLICAS = { leader: 2, shards: 3 };
/** How the replicas share the work. */
export type Mode = keyof typeof REPLICAS;
