import { hash } from 'node:crypto';
import type { ResolvedConfiguration } from '../api/options.ts';
import { UNPARTITIONED, type Partition } from '../api/partition.ts';
import { OWNER_SHARD_LABEL_PREFIX, SHARD_LABEL_PREFIX } from '../resource/stored-names.ts';

/**
 * Which shard each primary is in, and which shards this replica has.
 *
 * A primary's shard follows from its namespace and name alone. So a primary that is deleted and created again stays in
 * its shard, and a wrong label can hide a primary for a moment, but never give it to two replicas.
 */
export class ShardMap {
  readonly count: number;
  /** The name in the keys of the labels. It is settled before anything is watched. */
  leaseName: string;
  /** The shards whose objects the controllers cache, or are about to. */
  watched: ReadonlySet<number> = new Set();
  /** By the name of a controller, the shards that it has read and may run. */
  readonly #running = new Map<string, Set<number>>();

  constructor(leaseName: string, count: number) {
    this.count = count;
    this.leaseName = leaseName;
  }

  /** The label on primaries. */
  get label(): string {
    return SHARD_LABEL_PREFIX + this.leaseName;
  }

  /** The shards that at least one controller runs. */
  get active(): ReadonlySet<number> {
    return new Set([...this.#running.values()].flatMap((shards) => [...shards]));
  }

  /** Selects the primaries that are in no shard: new ones, and those labelled for another number of shards. */
  get unassignedSelector(): string {
    return `${this.label} notin (${this.#values(this.#all())})`;
  }

  /** Every primary, whatever label it has today, with the labels that its dependents would get. */
  get whole(): Partition {
    return { ...UNPARTITIONED, labelsFor: (key) => this.#labelsForDependents(key) };
  }

  /** The primaries of one controller that this replica works on. */
  partitionFor({
    name,
    triggerReconcilerOnAllEvents,
  }: Pick<ResolvedConfiguration, 'name' | 'triggerReconcilerOnAllEvents'>): Partition {
    const running = this.runningIn(name);
    return {
      // A primary can be deleted before it gets its label. A controller that is owed every deletion therefore
      // watches the unlabelled ones too, in the same watch, so that it sees each name's events once and in order.
      primarySelector: () =>
        triggerReconcilerOnAllEvents && this.watched.size > 0
          ? this.#notInOtherShards(this.label)
          : `${this.label} in (${this.#values(this.watched)})`,
      // Dependents without a current shard label, from before sharding or from another count, are cached by every
      // replica until a run labels them. Otherwise a surplus one would never be deleted.
      dependentSelector: () => this.#notInOtherShards(OWNER_SHARD_LABEL_PREFIX + this.leaseName),
      labelsFor: (key) => this.#labelsForDependents(key),
      owns: (key) => running.has(this.shardOf(key)),
    };
  }

  /** The shards that a controller may run. The caller changes this set. */
  runningIn(controller: string): Set<number> {
    const shards = this.#running.get(controller) ?? new Set();
    this.#running.set(controller, shards);
    return shards;
  }

  /** Takes a shard from every controller. */
  deactivate(shard: number): void {
    for (const shards of this.#running.values()) shards.delete(shard);
  }

  /** A primary's shard. Labels in clusters depend on this formula, so it must not change. */
  shardOf(key: string): number {
    return Number.parseInt(hash('sha256', key, 'hex').slice(0, 8), 16) % this.count;
  }

  /** The value of a primary's label. */
  valueFor(key: string): string {
    return this.#values([this.shardOf(key)]);
  }

  /** Whether this value of the label names a shard that this replica watches. */
  isWatched(value: string | undefined): boolean {
    return [...this.watched].some((shard) => this.#values([shard]) === value);
  }

  #labelsForDependents(key: string): Record<string, string> {
    return { [OWNER_SHARD_LABEL_PREFIX + this.leaseName]: this.valueFor(key) };
  }

  #notInOtherShards(label: string): string {
    return `${label} notin (${this.#values(this.#all().filter((shard) => !this.watched.has(shard)))})`;
  }

  #all(): number[] {
    return Array.from({ length: this.count }, (_, shard) => shard);
  }

  #values(shards: Iterable<number>): string {
    const sorted = [...shards].toSorted((a, b) => a - b);
    return sorted.map((shard) => `${shard}-of-${this.count}`).join(',') || 'none';
  }
}
