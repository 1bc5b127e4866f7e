import { randomBytes } from 'node:crypto';
import type { EventSource } from '../api/event-source.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { Partition } from '../api/partition.ts';
import type { KeyFilter } from '../controller/queue/event-processor.ts';
import { toError } from '../util/errors.ts';
import { Lease } from '../resource/kinds.ts';
import { SHARD_COUNT_LABEL, SHARD_GROUP_LABEL } from '../resource/stored-names.ts';
import { finishesWithin } from '../util/clock.ts';
import type { Coordinator, CoordinatorOptions } from './coordinator.ts';
import type { ObservedLease } from './lease-cache.ts';
import { LeaseLock } from './lease-lock.ts';
import { ELECTION_VERBS } from './leader-election.ts';
import { isReplicaLease, lastShardGroup } from './lease-names.ts';
import { ShardLabeller } from './shard-labeller.ts';
import { ShardLoader } from './shard-loader.ts';
import { ShardMap } from './shard-map.ts';

/** The verbs that sharding needs on Leases. It deletes those of replicas that have gone. */
export const SHARDING_VERBS = [...ELECTION_VERBS, 'delete'];

/**
 * Divides the primaries among replicas. Each shard has a Lease. Each replica also has a membership Lease, by which the
 * others count it. A replica works out its fair number of shards, releases any above that number, and acquires free
 * ones up to it.
 */
export class Sharding implements Coordinator {
  readonly shards: ShardMap;
  readonly #options: CoordinatorOptions;
  /** One for each shard. Like the membership, they are made once the name of the Leases is known. */
  #locks: LeaseLock[] = [];
  #membership: LeaseLock | undefined;
  readonly #loader: ShardLoader;
  /** The shards that are being handed over. That goes on beside the campaign, so that it delays no failover. */
  readonly #handovers = new Map<number, Promise<void>>();
  /** The shards among the handovers in which no further run may start. */
  readonly #closed = new Set<number>();
  #campaign: Promise<void> | undefined;
  #begunAt = 0;
  #lastNotice: string | undefined;

  constructor(options: CoordinatorOptions, leaseName: string, count: number) {
    this.#options = options;
    this.shards = new ShardMap(leaseName, count);
    const mayRun = (shard: number): boolean =>
      Boolean(this.#locks[shard]?.isHeld) && !this.#closed.has(shard);
    this.#loader = new ShardLoader(options, this.shards, mayRun);
  }

  get failure(): Error | undefined {
    return this.#options.leaseCache.failure ?? this.#loader.failure;
  }

  get isLeader(): boolean {
    return this.shards.active.size > 0;
  }

  get leases(): [string, boolean][] {
    const { active } = this.shards;
    return this.#locks.map(({ name }, shard) => [name, active.has(shard)]);
  }

  partitionFor(configuration: ResolvedConfiguration): Partition {
    return this.shards.partitionFor(configuration);
  }

  sourcesFor({ resource }: ResolvedConfiguration): EventSource[] {
    return [new ShardLabeller(this.shards, resource)];
  }

  assertMayWrite(primaryKey?: string): void {
    const locks = primaryKey === undefined ? this.#locks : [this.#locks[this.shards.shardOf(primaryKey)]];
    if (!locks.some((lock) => lock?.isHeld))
      throw new Error('This replica does not hold the shard, so it writes nothing.');
  }

  async prepare(): Promise<void> {
    const { leaseCache } = this.#options;
    await leaseCache.openAll(SHARDING_VERBS);
    const leases = leaseCache.all().map(({ lease }) => lease);
    const leaseName = lastShardGroup(leases, leaseCache.leaseNames) ?? this.shards.leaseName;
    // The locks are kept across restarts, because each recognises a Lease that it has left to expire.
    if (!this.#membership || leaseName !== this.shards.leaseName) this.#createLocks(leaseName);
  }

  begin(signal: AbortSignal): void {
    this.#begunAt = this.#options.leaseCache.clock.now();
    this.#options.group.activate();
    this.#campaign = this.#runCampaign(signal);
  }

  async end(): Promise<void> {
    const { leaseCache } = this.#options;
    await this.#campaign;
    await Promise.all(this.#handovers.values());
    this.#loader.reset();
    await Promise.all([
      this.#membership?.release(),
      ...this.#locks.map(async (lock, shard) => (this.#isBusy(shard) ? lock.abandon() : lock.release())),
    ]);
    const own = this.#membership && leaseCache.get(this.#membership.name);
    if (own) await this.#delete(own);
    await leaseCache.close();
  }

  #createLocks(leaseName: string): void {
    const { leaseCache, group, log } = this.#options;
    const { count } = this.shards;
    this.shards.leaseName = leaseName;
    const labels = { [SHARD_GROUP_LABEL]: leaseName, [SHARD_COUNT_LABEL]: String(count) };
    this.#locks = Array.from({ length: count }, (_, shard) => {
      const onLost = (reason: Error): void => {
        log.error(`${reason.message} This replica has stopped working on that shard.`);
        this.#loader.invalidate();
        this.#loader.deactivate(shard);
        group.abortRuns(reason, this.#isIn(shard));
      };
      return new LeaseLock(leaseCache, { name: `${leaseName}-shard-${shard}`, labels, log, onLost });
    });
    const name = `${leaseName}-replica-${randomBytes(5).toString('hex')}`;
    this.#membership = new LeaseLock(leaseCache, { name, labels, log, onLost() {} });
  }

  async #runCampaign(signal: AbortSignal): Promise<void> {
    const { leaseCache } = this.#options;
    while (!signal.aborted) {
      const { changes } = leaseCache;
      try {
        await this.#rebalance(signal);
        if (leaseCache.changes !== changes) continue;
      } catch (error) {
        if (!signal.aborted)
          this.#notify('warn', `The shards cannot be rebalanced yet: ${toError(error).message}`);
      }
      await leaseCache.nextChange(signal);
    }
  }

  /** One step towards our fair share. */
  async #rebalance(signal: AbortSignal): Promise<void> {
    const { leaseCache } = this.#options;
    await this.#membership?.acquire();
    const kept = this.#kept();
    const share = signal.aborted ? undefined : this.#fairShare();
    if (share && kept.length > share.length) this.#releaseSurplus(kept, kept.length - share.length, signal);
    else if (share && kept.length < share.length && !this.#isWaitingForPeers())
      await this.#take(share.length - kept.length, share);
    // Shards that leave one after another would each cost a new list, so the caches shrink after the last one.
    if (this.#handovers.size === 0 || !this.#kept().every((shard) => this.#loader.isLoaded(shard)))
      this.#loader.load(this.#held(), signal);
    const dead = leaseCache
      .all()
      .filter(
        (observed) => isReplicaLease(observed.lease) && !observed.isDeleted && !leaseCache.isLive(observed),
      );
    for (const observed of this.#membership?.isHeld ? dead : []) await this.#delete(observed);
  }

  #isIn(shard: number): KeyFilter {
    return (key) => this.shards.shardOf(key) === shard;
  }

  #isBusy(shard: number): boolean {
    return this.#options.group.isRunning(this.#isIn(shard));
  }

  /**
   * Replicas that start together wait one `retryPeriod` to see each other. Otherwise the quickest would load every
   * shard, only to hand most of them over.
   */
  #isWaitingForPeers(): boolean {
    const { leaseCache } = this.#options;
    const isAnyoneWorking = leaseCache
      .all()
      .some((observed) => !isReplicaLease(observed.lease) && leaseCache.isLive(observed));
    return !isAnyoneWorking && leaseCache.clock.now() < this.#begunAt + leaseCache.options.retryPeriod;
  }

  #held(): number[] {
    return this.#locks.flatMap((lock, shard) => (lock.isHeld ? [shard] : []));
  }

  /** The shards that are held and are to stay. */
  #kept(): number[] {
    return this.#held().filter((shard) => !this.#handovers.has(shard));
  }

  /**
   * This replica's shards if all are assigned round-robin, or `undefined` while the others may not be counting it. Only
   * their number is binding, so that few shards move. Among free shards, it tries these first.
   */
  #fairShare(): LeaseLock[] | undefined {
    const { leaseCache } = this.#options;
    const replicas = leaseCache
      .all()
      .filter(
        (observed) =>
          isReplicaLease(observed.lease) &&
          !observed.isDeleted &&
          leaseCache.isLive(observed) &&
          this.#hasOurMode(observed),
      )
      .map(({ lease }) => lease.metadata.name)
      .toSorted();
    const rank = replicas.findIndex((name) => name === this.#membership?.name);
    return rank < 0 ? undefined : this.#locks.filter((_, shard) => shard % replicas.length === rank);
  }

  async #take(wanted: number, preferred: LeaseLock[]): Promise<void> {
    const { leaseCache } = this.#options;
    const free = [...new Set([...preferred, ...this.#locks])]
      .filter((lock) => lock.isAvailable && !this.#handovers.has(this.#locks.indexOf(lock)))
      .slice(0, wanted);
    if (free.length === 0 || this.#isOtherModeInUse()) return;
    await Promise.all(free.map((lock) => lock.acquire()));
    // A replica in another mode may have acquired its Leases at the same moment.
    try {
      await leaseCache.rereadAll();
      if (!this.#isOtherModeInUse()) return;
    } catch (error) {
      this.#notify('warn', `The Leases cannot be listed: ${toError(error).message}`);
    }
    await Promise.all(free.map((lock) => lock.release()));
  }

  /**
   * A mode is leader election, or sharding with one count and Lease name. Replicas in different modes do not compete
   * for the same Leases, so only one mode may be at work at a time.
   */
  #isOtherModeInUse(): boolean {
    const { leaseCache } = this.#options;
    const other = leaseCache
      .all()
      .find(
        (observed) =>
          !isReplicaLease(observed.lease) && leaseCache.isLive(observed) && !this.#hasOurMode(observed),
      );
    const { [SHARD_COUNT_LABEL]: count, [SHARD_GROUP_LABEL]: group } = other?.lease.metadata.labels ?? {};
    const under = group === this.shards.leaseName ? '' : ` under the name "${group}"`;
    const how = count === undefined ? 'leader election' : `${count} shards${under}`;
    if (other) this.#notify('info', `Waiting for the replicas that run with ${how} to stop.`);
    return other !== undefined;
  }

  /** Begins to hand over `count` shards, idle ones first. A shard with a run that ignores its abort cannot move. */
  #releaseSurplus(kept: number[], count: number, signal: AbortSignal): void {
    const { leaseCache, group } = this.#options;
    const stuck = kept.filter((shard) => group.hasAbortedRun(this.#isIn(shard)));
    // A deleted primary that still needs its last run is known only to this replica, so its shard moves at a later
    // step.
    const owing = new Set(group.owedDeletions.map((key) => this.shards.shardOf(key)));
    const surplus = kept
      .filter((shard) => !stuck.includes(shard) && !owing.has(shard))
      .toSorted((a, b) => Number(this.#isBusy(b)) - Number(this.#isBusy(a)))
      .slice(-count);
    if (kept.length - stuck.length < count) {
      this.#notify(
        'warn',
        `Shard ${stuck.at(-1)} stays here for now, because one of its runs has not ended after its abort signal.`,
      );
    }
    for (const shard of surplus) {
      const handover = this.#handOver(shard, signal).finally(() => {
        this.#handovers.delete(shard);
        this.#closed.delete(shard);
        leaseCache.announceChange();
      });
      this.#handovers.set(shard, handover);
    }
  }

  /** A shard is released only once all of its runs have ended, even those that ignore their abort signal. */
  async #handOver(shard: number, signal: AbortSignal): Promise<void> {
    const { group } = this.#options;
    const drain = (): Promise<boolean> =>
      group.drain(new Error('The shard is moving to another replica.'), this.#isIn(shard));
    // The other primaries go on running during this first wait, so a run that turns out to hang has cost them nothing.
    if (!(await drain()) || signal.aborted || group.owedDeletions.some(this.#isIn(shard))) return;
    this.#closed.add(shard);
    this.#loader.deactivate(shard);
    const isIdle = await drain();
    this.#loader.invalidate();
    if (isIdle) await this.#locks[shard]?.release();
  }

  /**
   * Deletes a membership Lease. Safety does not depend on this: a replica whose Lease is deleted too early creates it
   * again.
   */
  async #delete({ lease }: ObservedLease): Promise<void> {
    const { leaseCache, log } = this.#options;
    const deleted = leaseCache.client.delete(Lease, lease).then(
      () => leaseCache.observe(lease, true),
      (error: unknown) => log.debug({ err: toError(error) }, "A replica's Lease was not deleted"),
    );
    await finishesWithin(leaseCache.clock, leaseCache.options.retryPeriod, deleted);
  }

  #hasOurMode({ lease }: ObservedLease): boolean {
    const { labels = {} } = lease.metadata;
    const { leaseName, count } = this.shards;
    return labels[SHARD_GROUP_LABEL] === leaseName && labels[SHARD_COUNT_LABEL] === String(count);
  }

  #notify(level: 'info' | 'warn', message: string): void {
    if (message !== this.#lastNotice) this.#options.log[level](message);
    this.#lastNotice = message;
  }
}
