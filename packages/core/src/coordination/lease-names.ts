import { managedByValue } from '../dependent/kubernetes/owner.ts';
import type { Lease } from '../resource/kinds.ts';
import { LEASE_NAMES_ANNOTATION, SHARD_COUNT_LABEL, SHARD_GROUP_LABEL } from '../resource/stored-names.ts';

// Without a `leaseName`, an operator has no name of its own. It is known by its controllers instead: each gives one
// Lease name, and two processes that have a name in common never work at once. That holds in whatever order the
// controllers are registered, while they come and go, and beside a release that uses only its first controller's name.

/** The Lease name that a controller gives. Leases and labels in clusters depend on this staying as it is. */
export function defaultLeaseName(fieldManager: string): string {
  return managedByValue(fieldManager)
    .toLowerCase()
    .replace(/[^a-z\d]{2,}|_/g, '-');
}

/** Whether the process that last held this Lease has one of these Lease names. */
export function sharesLeaseName({ metadata }: Lease, names: readonly string[]): boolean {
  const listed = metadata.annotations?.[LEASE_NAMES_ANNOTATION]?.split(',') ?? [];
  return [metadata.name, metadata.labels?.[SHARD_GROUP_LABEL], ...listed].some(
    (name) => name !== undefined && names.includes(name),
  );
}

/**
 * Of these names, the one under which shards were held last. Keeping it keeps the label on every sharded object.
 * Safety does not depend on the choice, so the times in the Leases are good enough.
 */
export function lastShardGroup(leases: readonly Lease[], names: readonly string[]): string | undefined {
  const renewed = ({ spec }: Lease): number => Date.parse(spec?.renewTime ?? '') || 0;
  return leases
    .filter(({ metadata }) => metadata.labels?.[SHARD_COUNT_LABEL] !== undefined)
    .toSorted((a, b) => renewed(b) - renewed(a))
    .map(({ metadata }) => metadata.labels?.[SHARD_GROUP_LABEL])
    .find((group) => group !== undefined && names.includes(group));
}

/** Whether this is the Lease by which a sharded replica is counted. Holding it gives no right to work. */
export function isReplicaLease({ metadata }: Lease): boolean {
  return metadata.name.startsWith(`${metadata.labels?.[SHARD_GROUP_LABEL]}-replica-`);
}
