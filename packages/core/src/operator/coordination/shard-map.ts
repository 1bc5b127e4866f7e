import { hash } from 'node:crypto';
import type { OwnerShards } from '../../api/event-source.ts';
import { OWNER_SHARD_LABEL_PREFIX, SHARD_LABEL_PREFIX } from '../../resource/stamp.ts';

/**
 * Which shard each primary is in, and which shards this replica has.
 *
 * A primary's shard follows from its namespace and name alone, so a successor is in its predecessor's shard, and
 * a wrong label can hide a primary for a moment but never give it to two replicas.
 */
export class ShardMap {
  readonly count: number;
  /** The label on primaries. */
  readonly label: string;
  /** The shards whose objects are cached. */
  watched: ReadonlySet<number> = new Set();
  /** Those of them whose primaries may run. */
  readonly active = new Set<number>();
  readonly forDependents: OwnerShards;

  constructor(leaseName: string, count: number) {
    this.count = count;
    this.label = SHARD_LABEL_PREFIX + leaseName;
    const ownerLabel = OWNER_SHARD_LABEL_PREFIX + leaseName;
    this.forDependents = {
      // Those from before sharding, or from another count, are seen by all until a run labels them. Unseen, a
      // surplus one would never be deleted.
      selector: () =>
        `${ownerLabel} notin (${this.#values(this.#all().filter((shard) => !this.watched.has(shard)))})`,
      labelsFor: (key) => ({ [ownerLabel]: this.valueFor(key) }),
    };
  }

  /** Selects the primaries of the watched shards. */
  get selector(): string {
    return `${this.label} in (${this.#values(this.watched)})`;
  }

  /** Selects the primaries that are in no shard: new ones, and those labelled for another number of shards. */
  get unassignedSelector(): string {
    return `${this.label} notin (${this.#values(this.#all())})`;
  }

  /** Labels in clusters depend on this staying as it is. */
  shardOf(key: string): number {
    return Number.parseInt(hash('sha256', key, 'hex').slice(0, 8), 16) % this.count;
  }

  /** The value of a primary's label. */
  valueFor(key: string): string {
    return this.#values([this.shardOf(key)]);
  }

  #all(): number[] {
    return Array.from({ length: this.count }, (_, shard) => shard);
  }

  #values(shards: Iterable<number>): string {
    const sorted = [...shards].toSorted((a, b) => a - b);
    return sorted.map((shard) => `${shard}-of-${this.count}`).join(',') || 'none';
  }
}
