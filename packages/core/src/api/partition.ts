import { OWNER_SHARD_LABEL_PREFIX, SHARD_LABEL_PREFIX } from '../resource/stored-names.ts';

/**
 * The part of a controller's primaries that this replica works on. It is all that the engine knows of
 * shards. The answers change as shards move between replicas.
 */
export interface Partition {
  /** The label selector for the primaries to cache. Absent if that is all of them. */
  primarySelector(): string | undefined;
  /** The same for the objects that we store on behalf of primaries. */
  dependentSelector(): string | undefined;
  /** The labels that an object stored for this primary needs, so that the right replica caches it. */
  labelsFor(primaryKey: string): Readonly<Record<string, string>> | undefined;
  /** Whether this replica runs the primary. */
  owns(primaryKey: string): boolean;
}

/** The partition of an operator without shards: every primary. */
export const UNPARTITIONED: Partition = {
  primarySelector: () => undefined,
  dependentSelector: () => undefined,
  labelsFor: () => undefined,
  owns: () => true,
};

/** @internal Whether {@link Partition.labelsFor} can return this label, under any operator's configuration. */
export function isDependentPartitionLabel(label: string): boolean {
  return label.startsWith(OWNER_SHARD_LABEL_PREFIX);
}

/** @internal Whether the label puts a primary, or an object stored for one, into a partition. */
export function isPartitionLabel(label: string): boolean {
  return label.startsWith(SHARD_LABEL_PREFIX) || isDependentPartitionLabel(label);
}
