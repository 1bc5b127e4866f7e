import { randomBytes } from 'node:crypto';
import type { EventSource } from '../api/event-source.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { Partition } from '../api/partition.ts';
import type { KeyFilter } from '../controller/queue/event-processor.ts';
import { toError } from '../util/errors.ts';
import { Lease } from '../resource/kinds.ts';
import { SHARD_COUNT_LABEL, SHARD_GROUP_LABEL } from '../resource/stored-names.ts';
import { finishesWithin } from '../util/clock.ts';
import type { Coordinator, CoordinatorParts } from './coordinator.ts';
import type { Sighting } from './lease-board.ts';
import { LeaseClaim } from './lease-claim.ts';
import { ELECTION_VERBS } from './leader-election.ts';
import { isReplicaLease, lastShardGroup } from './lease-names.ts';
import { ShardLabeller } from './shard-labeller.ts';
import { ShardLoader } from './shard-loader.ts';
import { ShardMap } from './shard-map.ts';

/** The verbs that sharding needs on Leases. It deletes those of replicas that have gone. */
export const SHARDING_VERBS = [...ELECTION_VERBS, 'delete'];

/**
 * Divides the primaries among replicas. Each shard has a Lease, and so has each replica, by which the others count it.
 * A replica works out its fair number of shards, gives up what it has too many, and takes free ones up to that number.
 */
export class Sharding implements Coordinator {
  readonly shards: ShardMap;
  readonly #parts: CoordinatorParts;
  /** One for each shard. Like the membership, they are made once the name of the Leases is known. */
  #claims: LeaseClaim[] = [];
  #membership: LeaseClaim | undefined;
  readonly #loader: ShardLoader;
  /** The shards that are being handed over. That goes on beside the campaign, so that it delays no failover. */
  readonly #handovers = new Map<number, Promise<void>>();
  /** Those of them in which no further run may start. */
  readonly #closed = new Set<number>();
  #campaign: Promise<void> | undefined;
  #begunAt = 0;
  #lastNotice: string | undefined;

  constructor(parts: CoordinatorParts, leaseName: string, count: number) {
    this.#parts = parts;
    this.shards = new ShardMap(leaseName, count);
    const mayRun = (shard: number): boolean =>
      Boolean(this.#claims[shard]?.isHeld) && !this.#closed.has(shard);
    this.#loader = new ShardLoader(parts, this.shards, mayRun);
  }

  get failure(): Error | undefined {
    return this.#parts.board.failure ?? this.#loader.failure;
  }

  get isLeader(): boolean {
    return this.shards.active.size > 0;
  }

  get leases(): [string, boolean][] {
    const { active } = this.shards;
    return this.#claims.map(({ name }, shard) => [name, active.has(shard)]);
  }

  partitionFor(configuration: ResolvedConfiguration): Partition {
    return this.shards.partitionFor(configuration);
  }

  sourcesFor({ resource }: ResolvedConfiguration): EventSource[] {
    return [new ShardLabeller(this.shards, resource)];
  }

  assertMayWrite(primaryKey?: string): void {
    const claims = primaryKey === undefined ? this.#claims : [this.#claims[this.shards.shardOf(primaryKey)]];
    if (!claims.some((claim) => claim?.isHeld))
      throw new Error('This replica does not hold the shard, so it writes nothing.');
  }

  async prepare(): Promise<void> {
    const { board } = this.#parts;
    await board.openAll(SHARDING_VERBS);
    const leases = board.all().map(({ lease }) => lease);
    const leaseName = lastShardGroup(leases, board.leaseNames) ?? this.shards.leaseName;
    // The claims are kept across restarts, because each recognises a Lease that it has left to run out.
    if (!this.#membership || leaseName !== this.shards.leaseName) this.#claimUnder(leaseName);
  }

  begin(signal: AbortSignal): void {
    this.#begunAt = this.#parts.board.clock.now();
    this.#parts.manager.activate();
    this.#campaign = this.#runCampaign(signal);
  }

  async end(): Promise<void> {
    const { board } = this.#parts;
    await this.#campaign;
    await Promise.all(this.#handovers.values());
    this.#loader.reset();
    await Promise.all([
      this.#membership?.release(),
      ...this.#claims.map(async (claim, shard) => (this.#isBusy(shard) ? claim.abandon() : claim.release())),
    ]);
    const own = this.#membership && board.get(this.#membership.name);
    if (own) await this.#delete(own);
    await board.close();
  }

  #claimUnder(leaseName: string): void {
    const { board, manager, log } = this.#parts;
    const { count } = this.shards;
    this.shards.leaseName = leaseName;
    const labels = { [SHARD_GROUP_LABEL]: leaseName, [SHARD_COUNT_LABEL]: String(count) };
    this.#claims = Array.from({ length: count }, (_, shard) => {
      const onLost = (reason: Error): void => {
        log.error(`${reason.message} This replica has stopped working on that shard.`);
        this.#loader.invalidate();
        this.#loader.deactivate(shard);
        manager.abortRuns(reason, this.#isIn(shard));
      };
      return new LeaseClaim(board, { name: `${leaseName}-shard-${shard}`, labels, log, onLost });
    });
    const name = `${leaseName}-replica-${randomBytes(5).toString('hex')}`;
    this.#membership = new LeaseClaim(board, { name, labels, log, onLost() {} });
  }

  async #runCampaign(signal: AbortSignal): Promise<void> {
    const { board } = this.#parts;
    while (!signal.aborted) {
      const { changes } = board;
      try {
        await this.#rebalance(signal);
        if (board.changes !== changes) continue;
      } catch (error) {
        if (!signal.aborted)
          this.#notify('warn', `The shards cannot be rebalanced yet: ${toError(error).message}`);
      }
      await board.nextChange(signal);
    }
  }

  /** One step towards our fair share. */
  async #rebalance(signal: AbortSignal): Promise<void> {
    const { board } = this.#parts;
    await this.#membership?.acquire();
    const kept = this.#kept();
    const share = signal.aborted ? undefined : this.#fairShare();
    if (share && kept.length > share.length) this.#giveAway(kept, kept.length - share.length, signal);
    else if (share && kept.length < share.length && !this.#isGathering())
      await this.#take(share.length - kept.length, share);
    // Shards that leave one after another would each cost a new list, so the caches shrink after the last one.
    if (this.#handovers.size === 0 || !this.#kept().every((shard) => this.#loader.isLoaded(shard)))
      this.#loader.load(this.#held(), signal);
    const dead = board
      .all()
      .filter((sighting) => isReplicaLease(sighting.lease) && !sighting.isDeleted && !board.isLive(sighting));
    for (const sighting of this.#membership?.isHeld ? dead : []) await this.#delete(sighting);
  }

  #isIn(shard: number): KeyFilter {
    return (key) => this.shards.shardOf(key) === shard;
  }

  #isBusy(shard: number): boolean {
    return this.#parts.manager.isRunning(this.#isIn(shard));
  }

  /** Replicas that start together first count each other, or the quickest would load every shard only to hand most on. */
  #isGathering(): boolean {
    const { board } = this.#parts;
    const isAnyoneWorking = board
      .all()
      .some((sighting) => !isReplicaLease(sighting.lease) && board.isLive(sighting));
    return !isAnyoneWorking && board.clock.now() < this.#begunAt + board.options.retryPeriod;
  }

  #held(): number[] {
    return this.#claims.flatMap((claim, shard) => (claim.isHeld ? [shard] : []));
  }

  /** The shards that are held and are to stay. */
  #kept(): number[] {
    return this.#held().filter((shard) => !this.#handovers.has(shard));
  }

  /**
   * The shards that fall to this replica if all are dealt out in turn, or `undefined` while the others may not be
   * counting it. Only their number binds, so that few shards move. Among free ones, it tries these first.
   */
  #fairShare(): LeaseClaim[] | undefined {
    const { board } = this.#parts;
    const replicas = board
      .all()
      .filter(
        (sighting) =>
          isReplicaLease(sighting.lease) &&
          !sighting.isDeleted &&
          board.isLive(sighting) &&
          this.#hasOurArrangement(sighting),
      )
      .map(({ lease }) => lease.metadata.name)
      .toSorted();
    const rank = replicas.findIndex((name) => name === this.#membership?.name);
    return rank < 0 ? undefined : this.#claims.filter((_, shard) => shard % replicas.length === rank);
  }

  async #take(wanted: number, preferred: LeaseClaim[]): Promise<void> {
    const { board } = this.#parts;
    const free = [...new Set([...preferred, ...this.#claims])]
      .filter((claim) => claim.isAvailable && !this.#handovers.has(this.#claims.indexOf(claim)))
      .slice(0, wanted);
    if (free.length === 0 || this.#isOtherArrangementInUse()) return;
    await Promise.all(free.map((claim) => claim.acquire()));
    // A replica with another arrangement may have taken its Leases at the same moment.
    try {
      await board.rereadAll();
      if (!this.#isOtherArrangementInUse()) return;
    } catch (error) {
      this.#notify('warn', `The Leases cannot be listed: ${toError(error).message}`);
    }
    await Promise.all(free.map((claim) => claim.release()));
  }

  /** Replicas with another count or Lease name, and a leader, do not compete for our Leases. So only one arrangement may be at work. */
  #isOtherArrangementInUse(): boolean {
    const { board } = this.#parts;
    const other = board
      .all()
      .find(
        (sighting) =>
          !isReplicaLease(sighting.lease) && board.isLive(sighting) && !this.#hasOurArrangement(sighting),
      );
    const { [SHARD_COUNT_LABEL]: count, [SHARD_GROUP_LABEL]: group } = other?.lease.metadata.labels ?? {};
    const under = group === this.shards.leaseName ? '' : ` under the name "${group}"`;
    const how = count === undefined ? 'leader election' : `${count} shards${under}`;
    if (other) this.#notify('info', `Waiting for the replicas that run with ${how} to stop.`);
    return other !== undefined;
  }

  /** Begins to hand over `count` shards, idle ones first. A shard with a run that ignores its abort cannot move. */
  #giveAway(kept: number[], count: number, signal: AbortSignal): void {
    const { board, manager } = this.#parts;
    const stuck = kept.filter((shard) => manager.hasAbortedRun(this.#isIn(shard)));
    // Only this replica knows of those deletions. Their shards move at a later step.
    const owing = new Set(manager.owedDeletions.map((key) => this.shards.shardOf(key)));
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
        board.announceChange();
      });
      this.#handovers.set(shard, handover);
    }
  }

  /** A shard changes hands only once none of its runs is left, however they take the abort. */
  async #handOver(shard: number, signal: AbortSignal): Promise<void> {
    const { manager } = this.#parts;
    const drain = (): Promise<boolean> =>
      manager.drain(new Error('The shard is moving to another replica.'), this.#isIn(shard));
    // The other primaries go on running during this first wait, so a run that turns out to hang has cost them nothing.
    if (!(await drain()) || signal.aborted || manager.owedDeletions.some(this.#isIn(shard))) return;
    this.#closed.add(shard);
    this.#loader.deactivate(shard);
    const isIdle = await drain();
    this.#loader.invalidate();
    if (isIdle) await this.#claims[shard]?.release();
  }

  /** Only tidiness depends on it: a replica whose Lease is deleted too early creates it again. */
  async #delete({ lease }: Sighting): Promise<void> {
    const { board, log } = this.#parts;
    const deleted = board.client.delete(Lease, lease).then(
      () => board.note(lease, true),
      (error: unknown) => log.debug({ err: toError(error) }, "A replica's Lease was not deleted"),
    );
    await finishesWithin(board.clock, board.options.retryPeriod, deleted);
  }

  #hasOurArrangement({ lease }: Sighting): boolean {
    const { labels = {} } = lease.metadata;
    const { leaseName, count } = this.shards;
    return labels[SHARD_GROUP_LABEL] === leaseName && labels[SHARD_COUNT_LABEL] === String(count);
  }

  #notify(level: 'info' | 'warn', message: string): void {
    if (message !== this.#lastNotice) this.#parts.log[level](message);
    this.#lastNotice = message;
  }
}
