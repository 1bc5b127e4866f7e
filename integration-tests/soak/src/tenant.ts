import { conditionsSchema, defineResource, type ResourceOf } from '@steersman/core';
import { z } from 'zod';

/**
 * The soak's primary. It has a volume in the external service, a ConfigMap, a Deployment, an object of a kind that
 * depends on the release, and a Secret while it is exposed.
 */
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

/** A restore gives a Tenant a new UID, and leaves the one that it was created with in this annotation. */
export const FIRST_UID = 'soak.steersman.dev/first-uid';

/** What the service knows a Tenant by, through any number of restores. */
export function firstUidOf({ metadata }: Tenant): string {
  return metadata.annotations?.[FIRST_UID] ?? metadata.uid;
}

/** The operator's two releases. They differ in their dependents' names, in one kind, and in the Deployment's strategy. */
export type Release = 'blue' | 'green';

/** What the external service keeps. It chooses the id, and cannot be searched by owner. */
export interface Volume {
  readonly id: string;
  /** The Tenant's {@link firstUidOf | first UID}. */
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
