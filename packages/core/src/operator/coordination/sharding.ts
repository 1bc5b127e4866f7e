import { randomBytes } from 'node:crypto';
import { toError } from '../../resource/errors.ts';
import { Lease } from '../../resource/kinds.ts';
import { SHARD_COUNT_LABEL, SHARD_GROUP_LABEL } from '../../resource/stamp.ts';
import { finishesWithin } from '../../time/clock.ts';
import type { Coordinator, CoordinatorParts } from './coordinator.ts';
import type { Sighting } from './lease-board.ts';
import { LeaseClaim } from './lease-claim.ts';
import { ELECTION_VERBS } from './leader-election.ts';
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
  readonly #claims: LeaseClaim[];
  readonly #membership: LeaseClaim;
  #campaign: Promise<void> | undefined;
  /** Why the caches do not match `shards.watched`. */
  #rescopeFailure: Error | undefined;
  #nextHandoverAt = 0;
  #begunAt = 0;
  #lastNotice: string | undefined;

  constructor(parts: CoordinatorParts, count: number) {
    const { board, log } = parts;
    this.#parts = parts;
    this.shards = new ShardMap(board.leaseName, count);
    const labels = { [SHARD_COUNT_LABEL]: String(count) };
    this.#claims = Array.from({ length: count }, (_, shard) => {
      const onLost = (reason: Error): void => {
        log.error(`${reason.message} This replica has stopped working on that shard.`);
        parts.fleet.abortRuns(reason, this.#deactivate([shard]));
      };
      return new LeaseClaim(board, { name: `${board.leaseName}-shard-${shard}`, labels, log, onLost });
    });
    const name = `${board.leaseName}-replica-${randomBytes(5).toString('hex')}`;
    this.#membership = new LeaseClaim(board, { name, labels, log, onLost() {} });
  }

  get failure(): Error | undefined {
    return this.#parts.board.failure ?? this.#rescopeFailure;
  }

  get isLeader(): boolean {
    return this.shards.active.size > 0;
  }

  get leases(): [string, boolean][] {
    return this.#claims.map(({ name }, shard) => [name, this.shards.active.has(shard)]);
  }

  assertMayWrite(primaryKey?: string): void {
    const claims = primaryKey === undefined ? this.#claims : [this.#claims[this.shards.shardOf(primaryKey)]];
    if (!claims.some((claim) => claim?.isHeld))
      throw new Error('This replica does not hold the shard, so it writes nothing.');
  }

  prepare(): Promise<void> {
    const { board } = this.#parts;
    return board.open(SHARDING_VERBS, { labelSelector: `${SHARD_GROUP_LABEL}=${board.leaseName}` });
  }

  begin(signal: AbortSignal): void {
    this.#begunAt = this.#parts.board.clock.now();
    this.#parts.fleet.activate();
    this.#campaign = this.#runCampaign(signal);
  }

  async end(): Promise<void> {
    const { board } = this.#parts;
    await this.#campaign;
    this.#deactivate([...this.shards.active]);
    this.shards.watched = new Set();
    this.#rescopeFailure = undefined;
    await Promise.all([
      this.#membership.release(),
      ...this.#claims.map(async (claim, shard) => (this.#isBusy(shard) ? claim.abandon() : claim.release())),
    ]);
    const own = board.get(this.#membership.name);
    if (own) await this.#delete(own);
    await board.close();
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
    await this.#membership.acquire();
    const held = this.#held();
    const share = this.#fairShare();
    if (share !== undefined && held.length > share.length) {
      const busyFirst = held.toSorted((a, b) => Number(this.#isBusy(b)) - Number(this.#isBusy(a)));
      const mayAbort = board.clock.now() >= this.#nextHandoverAt;
      const surplus = busyFirst.slice(share.length).filter((shard) => mayAbort || !this.#isBusy(shard));
      await Promise.all(surplus.map((shard) => this.#handOver(shard, signal)));
    } else if (share !== undefined && held.length < share.length && !signal.aborted && !this.#isGathering()) {
      await this.#take(share.length - held.length, share);
    }
    await this.#watchHeld(signal);
    const dead = board
      .all()
      .filter((sighting) => this.#isReplica(sighting) && !sighting.isDeleted && !board.isLive(sighting));
    for (const sighting of this.#membership.isHeld ? dead : []) await this.#delete(sighting);
  }

  #isBusy(shard: number): boolean {
    return this.#parts.fleet.isRunning((key) => this.shards.shardOf(key) === shard);
  }

  /** Replicas that start together first count each other, or the quickest would load every shard only to hand most on. */
  #isGathering(): boolean {
    const { board } = this.#parts;
    const isAnyoneWorking = board
      .all()
      .some((sighting) => !this.#isReplica(sighting) && board.isLive(sighting));
    return !isAnyoneWorking && board.clock.now() < this.#begunAt + board.options.retryPeriod;
  }

  #held(): number[] {
    return this.#claims.flatMap((claim, shard) => (claim.isHeld ? [shard] : []));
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
          this.#isReplica(sighting) &&
          !sighting.isDeleted &&
          board.isLive(sighting) &&
          this.#hasOurCount(sighting),
      )
      .map(({ lease }) => lease.metadata.name)
      .toSorted();
    const rank = replicas.indexOf(this.#membership.name);
    return rank < 0 ? undefined : this.#claims.filter((_, shard) => shard % replicas.length === rank);
  }

  async #take(wanted: number, preferred: LeaseClaim[]): Promise<void> {
    const { board } = this.#parts;
    const free = [...new Set([...preferred, ...this.#claims])]
      .filter((claim) => claim.isAvailable)
      .slice(0, wanted);
    if (free.length === 0 || this.#isOtherCountInUse()) return;
    await Promise.all(free.map((claim) => claim.acquire()));
    // A replica with another count may have taken its Leases at the same moment.
    try {
      await board.rereadAll();
      if (!this.#isOtherCountInUse()) return;
    } catch (error) {
      this.#notify('warn', `The Leases cannot be listed: ${toError(error).message}`);
    }
    await Promise.all(free.map((claim) => claim.release()));
  }

  /** Replicas with different counts put one primary into different shards, so only one count may be at work. A leader has none. */
  #isOtherCountInUse(): boolean {
    const { board } = this.#parts;
    const other = board
      .all()
      .find(
        (sighting) => !this.#isReplica(sighting) && board.isLive(sighting) && !this.#hasOurCount(sighting),
      );
    const count = other?.lease.metadata.labels?.[SHARD_COUNT_LABEL];
    const how = count === undefined ? 'leader election' : `${count} shards`;
    if (other) this.#notify('info', `Waiting for the replicas that run with ${how} to stop.`);
    return other !== undefined;
  }

  /** A shard changes hands only once none of its runs is left, however they take the abort. */
  async #handOver(shard: number, signal: AbortSignal): Promise<void> {
    const { board, fleet } = this.#parts;
    const isInShard = this.#deactivate([shard]);
    if (await fleet.drain(new Error('The shard is moving to another replica.'), isInShard)) {
      await this.#claims[shard]?.release();
    } else if (!signal.aborted) {
      this.#notify(
        'warn',
        `Shard ${shard} stays here for now, because one of its runs has not ended after its abort signal.`,
      );
      this.#nextHandoverAt = board.clock.now() + 4 * board.options.leaseDuration;
    }
  }

  /** Makes the caches hold exactly the held shards, and then lets those run. A new shard is listed afresh, after its last holder's last write. */
  async #watchHeld(signal: AbortSignal): Promise<void> {
    const { fleet, log, emit } = this.#parts;
    const { shards } = this;
    const held = this.#held();
    if (signal.aborted) return;
    const before = shards.watched;
    if (this.#rescopeFailure || held.length !== before.size || held.some((shard) => !before.has(shard))) {
      shards.watched = new Set(held);
      try {
        await fleet.rescope();
        this.#rescopeFailure = undefined;
      } catch (error) {
        throw (this.#rescopeFailure = toError(error));
      }
    } else if (held.some((shard) => !shards.active.has(shard))) {
      // It was lost and regained with no new list, and another replica may have had it in between.
      await fleet.catchUp(signal);
    }
    const gained = new Set(held.filter((shard) => !shards.active.has(shard) && this.#claims[shard]?.isHeld));
    if (gained.size === 0 || signal.aborted) return;
    for (const shard of gained) shards.active.add(shard);
    fleet.replay((key) => gained.has(shards.shardOf(key)));
    log.info({ shards: this.#activeShards() }, 'Working on shards');
    emit({ type: 'shardsChanged', shards: this.#activeShards() });
  }

  /** Starts no further run in these shards. Returns the test for their primaries. */
  #deactivate(lost: number[]): (key: string) => boolean {
    const isLost = (key: string): boolean => lost.includes(this.shards.shardOf(key));
    const wereActive = lost.filter((shard) => this.shards.active.delete(shard));
    this.#parts.fleet.forget(isLost);
    if (wereActive.length > 0) this.#parts.emit({ type: 'shardsChanged', shards: this.#activeShards() });
    return isLost;
  }

  #activeShards(): number[] {
    return [...this.shards.active].toSorted((a, b) => a - b);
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

  #isReplica({ lease }: Sighting): boolean {
    return lease.metadata.name.startsWith(`${this.#parts.board.leaseName}-replica-`);
  }

  #hasOurCount({ lease }: Sighting): boolean {
    return lease.metadata.labels?.[SHARD_COUNT_LABEL] === String(this.shards.count);
  }

  #notify(level: 'info' | 'warn', message: string): void {
    if (message !== this.#lastNotice) this.#parts.log[level](message);
    this.#lastNotice = message;
  }
}
