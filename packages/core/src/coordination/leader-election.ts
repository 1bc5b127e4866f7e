import { isApiError } from '../client/errors.ts';
import { toError } from '../util/errors.ts';
import { SHARD_COUNT_LABEL, SHARD_GROUP_LABEL } from '../resource/stored-names.ts';
import { sleep } from '../util/clock.ts';
import type { Coordinator, CoordinatorParts } from './coordinator.ts';
import type { Sighting } from './lease-board.ts';
import { LeaseClaim } from './lease-claim.ts';
import { isReplicaLease } from './lease-names.ts';
import type { LeaderElectionOptions } from './options.ts';

/** The verbs that leader election needs on its Lease. The watch is what lets a standby take over at once. */
export const ELECTION_VERBS = ['get', 'list', 'watch', 'create', 'update'];

type Callbacks = Pick<LeaderElectionOptions, 'onStartedLeading' | 'onStoppedLeading' | 'onNewLeader'>;

/**
 * Lets runs start only while this process holds the Lease of each of its Lease names, which is mostly just one.
 * After losing any of them, the process is a standby again.
 */
export class LeaderElection implements Coordinator {
  readonly #parts: CoordinatorParts;
  readonly #callbacks: Callbacks;
  /** Sorted by name, so that replicas which race for several Leases meet at the same one first. */
  #claims: LeaseClaim[] = [];
  #isLeading = false;
  #knownLeader: string | undefined;
  #campaign: Promise<void> | undefined;

  constructor(parts: CoordinatorParts, callbacks: Callbacks) {
    this.#parts = parts;
    this.#callbacks = callbacks;
  }

  get failure(): Error | undefined {
    return this.#parts.board.failure;
  }

  get isLeader(): boolean {
    return this.#isLeading && this.#isHeld;
  }

  get leases(): [string, boolean][] {
    return this.#parts.board.leaseNames.map((name) => [name, this.isLeader]);
  }

  assertMayWrite(): void {
    if (!this.#isHeld) throw new Error('This replica is not the leader, so it writes nothing.');
  }

  async prepare(signal: AbortSignal): Promise<void> {
    const { board, log } = this.#parts;
    const names = await board.openEach(ELECTION_VERBS, signal);
    const denied = board.leaseNames.filter((name) => !names.includes(name));
    if (denied.length > 0) {
      log.warn(
        `The account may use the Leases ${names.join(', ')}, but not ${denied.join(', ')}. A later release without the ` +
          `controllers of the former could lead beside this one. Add the latter to the Role, or set "leaseName" to "${names[0]}".`,
      );
    }
    const onLost = (reason: Error): void => this.#onLost(reason);
    // A claim is kept across restarts, because it recognises a Lease that it has left to run out.
    this.#claims = names
      .toSorted()
      .map(
        (name) =>
          this.#claims.find((claim) => claim.name === name) ??
          new LeaseClaim(board, { name, labels: { [SHARD_GROUP_LABEL]: name }, log, onLost }),
      );
  }

  begin(signal: AbortSignal): void {
    this.#campaign = this.#runCampaign(signal);
  }

  async end(): Promise<void> {
    await this.#campaign;
    this.#stopLeading();
    await this.#giveUp(this.#claims);
    await this.#parts.board.close();
  }

  get #isHeld(): boolean {
    return this.#claims.length > 0 && this.#claims.every((claim) => claim.isHeld);
  }

  get #isAvailable(): boolean {
    return this.#claims.every((claim) => claim.isAvailable);
  }

  #onLost(reason: Error): void {
    const { manager, log } = this.#parts;
    // Two replicas that each kept some of the Leases would wait for each other for ever.
    for (const claim of this.#claims) claim.abandon();
    manager.deactivate(reason);
    log.error(`${reason.message} This replica has stopped writing, and stands by.`);
    this.#stopLeading();
  }

  /** Takes all of the Leases or none, and tells which. */
  async #acquire(): Promise<boolean> {
    if (!this.#isAvailable) return false;
    for (const claim of this.#claims) if (!(await claim.acquire())) break;
    if (this.#isHeld) return true;
    await this.#giveUp(this.#claims.filter((claim) => claim.isHeld));
    return false;
  }

  async #giveUp(claims: readonly LeaseClaim[]): Promise<void> {
    const isRunning = this.#parts.manager.isRunning();
    await Promise.all(claims.map(async (claim) => (isRunning ? claim.abandon() : claim.release())));
  }

  async #runCampaign(signal: AbortSignal): Promise<void> {
    const { board, manager, log, emit } = this.#parts;
    // The caches were filled a moment ago, unless we have had to wait.
    for (let hasWaited = false; !signal.aborted; hasWaited = true) {
      if (await this.#acquire()) {
        // The last leader's last writes must be in the caches, or its work would be done again.
        if ((await this.#awaitShards(signal)) || hasWaited) await manager.catchUp(signal);
        if (this.#isHeld && !signal.aborted) {
          this.#isLeading = true;
          manager.activate();
          log.info({ identity: board.identity }, 'Leading');
          emit({ type: 'startedLeading' });
          this.#call('onStartedLeading', () => this.#callbacks.onStartedLeading?.());
        }
      }
      this.#noteLeader();
      if (!this.#isAvailable) await board.nextChange(signal);
    }
  }

  /** While sharding is being turned on or off, a leader must not work beside a shard's holder. Tells whether it waited. */
  async #awaitShards(signal: AbortSignal): Promise<boolean> {
    const { board, log } = this.#parts;
    const isHeldShard = (sighting: Sighting): boolean =>
      sighting.lease.metadata.labels?.[SHARD_COUNT_LABEL] !== undefined &&
      !isReplicaLease(sighting.lease) &&
      board.isLive(sighting);
    let notice: string | undefined;
    while (this.#isHeld && !signal.aborted) {
      let reason = 'Waiting for the replicas that run with shards to stop.';
      try {
        await board.rereadAll();
        if (!board.all().some(isHeldShard)) break;
      } catch (error) {
        // An account that may list only its one Lease cannot run shards either.
        if (isApiError(error, 403)) break;
        reason = `The Leases cannot be listed: ${toError(error).message}`;
      }
      if (reason !== notice) log.info((notice = reason));
      await sleep(board.clock, board.options.retryPeriod, signal);
    }
    return notice !== undefined;
  }

  #noteLeader(): void {
    const { board, log, emit } = this.#parts;
    const identity = this.#claims
      .map(({ name }) => board.get(name))
      .filter((sighting) => sighting && board.isLive(sighting))
      .at(0)?.lease.spec?.holderIdentity;
    if (!identity || identity === this.#knownLeader) return;
    this.#knownLeader = identity;
    if (!this.#isHeld) log.info({ leader: identity }, 'Standing by');
    emit({ type: 'newLeader', identity });
    this.#call('onNewLeader', () => this.#callbacks.onNewLeader?.(identity));
  }

  #stopLeading(): void {
    if (!this.#isLeading) return;
    this.#isLeading = false;
    this.#parts.emit({ type: 'stoppedLeading' });
    this.#call('onStoppedLeading', () => this.#callbacks.onStoppedLeading?.());
  }

  #call(name: string, callback: () => unknown): void {
    const call = async (): Promise<unknown> => callback();
    call().catch((error: unknown) => this.#parts.log.error({ err: toError(error) }, `${name} failed`));
  }
}
