import * as z from 'zod';
import { callback, positiveDuration } from '../api/option-schemas.ts';
import { DNS_NAME, NAMESPACE_NAME } from '../resource/object.ts';
import type { Duration } from '../util/duration.ts';

/** Where the Leases are, and how they are kept. The timings are client-go's. */
export interface LeaseOptions {
  /**
   * All replicas must agree on it. By default each controller's field manager gives a name, and replicas that have a
   * controller in common never work on it at once.
   */
  leaseName?: string;
  /** By default the namespace that the operator runs in. */
  leaseNamespace?: string;
  /** By default the host's name and a random suffix. */
  identity?: string;
  /** How long others wait for a holder that has fallen silent. 15 seconds by default. */
  leaseDuration?: Duration;
  /** How long a holder goes on without a renewal before it stops writing. 10 seconds by default. */
  renewDeadline?: Duration;
  /** The time between renewals. 2 seconds by default. */
  retryPeriod?: Duration;
}

/** One replica works; the others keep their caches warm. */
export interface LeaderElectionOptions extends LeaseOptions {
  onStartedLeading?(): void;
  /** Called after a lost Lease, and on shutdown. Writes have stopped by then. */
  onStoppedLeading?(): void;
  onNewLeader?(identity: string): void;
}

/** The replicas divide the primaries among themselves. */
export interface ShardingOptions extends LeaseOptions {
  /** How many shards there are, and so how many replicas can have work. From 1 to 256. */
  shards: number;
}

/** The Lease's name also goes into label keys and values, which hold no more than 63 characters. */
const leaseShape = {
  leaseName: z
    .string()
    .regex(
      new RegExp(`^(?=.{1,63}$)${DNS_NAME}$`),
      'must be at most 63 lower-case letters, digits, "-" and "."',
    )
    .optional(),
  leaseNamespace: z.string().regex(NAMESPACE_NAME, "must be a namespace's name").optional(),
  identity: z.string().min(1).max(253).optional(),
  leaseDuration: positiveDuration.prefault('15s'),
  renewDeadline: positiveDuration.prefault('10s'),
  retryPeriod: positiveDuration.prefault('2s'),
};

/** {@link LeaseOptions}, checked. Times are in milliseconds. */
export type ResolvedLeaseOptions = z.output<z.ZodObject<typeof leaseShape>>;

const isOrdered = (options: ResolvedLeaseOptions): boolean =>
  options.leaseDuration > options.renewDeadline && options.renewDeadline > 1.2 * options.retryPeriod;
const ORDER =
  'leaseDuration must be longer than renewDeadline, and renewDeadline longer than 1.2 times retryPeriod, or two replicas could write at once';

/** The `leaderElection` option. */
export const leaderElectionSchema = z
  .strictObject({
    ...leaseShape,
    onStartedLeading: callback.optional(),
    onStoppedLeading: callback.optional(),
    onNewLeader: callback.optional(),
  })
  .refine(isOrdered, ORDER);

/** The `sharding` option. */
export const shardingSchema = z
  .strictObject({ ...leaseShape, shards: z.int().min(1).max(256) })
  .refine(isOrdered, ORDER);
