import { isApiError } from '../../client/errors.ts';
import { toError } from '../../resource/errors.ts';
import { sleep } from '../../time/clock.ts';
import type { Coordinator, CoordinatorParts } from './coordinator.ts';
import type { Sighting } from './lease-board.ts';
import { LeaseClaim } from './lease-claim.ts';
import type { LeaderElectionOptions } from './options.ts';

/** The verbs that leader election needs on its Lease. The watch is what lets a standby take over at once. */
export const ELECTION_VERBS = ['get', 'list', 'watch', 'create', 'update'];

type Callbacks = Pick<LeaderElectionOptions, 'onStartedLeading' | 'onStoppedLeading' | 'onNewLeader'>;

/** Lets runs start only while this process holds the Lease. After losing it, the process is a standby again. */
export class LeaderElection implements Coordinator {
  readonly #parts: CoordinatorParts;
  readonly #callbacks: Callbacks;
  readonly #claim: LeaseClaim;
  #isLeading = false;
  #knownLeader: string | undefined;
  #campaign: Promise<void> | undefined;

  constructor(parts: CoordinatorParts, callbacks: Callbacks) {
    this.#parts = parts;
    this.#callbacks = callbacks;
    this.#claim = new LeaseClaim(parts.board, {
      name: parts.board.leaseName,
      log: parts.log,
      onLost: (reason) => {
        parts.fleet.deactivate(reason);
        parts.log.error(`${reason.message} This replica has stopped writing, and stands by.`);
        this.#stopLeading();
      },
    });
  }

  get failure(): Error | undefined {
    return this.#parts.board.failure;
  }

  get isLeader(): boolean {
    return this.#isLeading && this.#claim.isHeld;
  }

  get leases(): [string, boolean][] {
    return [[this.#claim.name, this.isLeader]];
  }

  assertMayWrite(): void {
    if (!this.#claim.isHeld) throw new Error('This replica is not the leader, so it writes nothing.');
  }

  prepare(): Promise<void> {
    const { board } = this.#parts;
    return board.open(ELECTION_VERBS, { fieldSelector: `metadata.name=${board.leaseName}` });
  }

  begin(signal: AbortSignal): void {
    this.#campaign = this.#runCampaign(signal);
  }

  async end(): Promise<void> {
    await this.#campaign;
    this.#stopLeading();
    if (this.#parts.fleet.isRunning()) this.#claim.abandon();
    else await this.#claim.release();
    await this.#parts.board.close();
  }

  async #runCampaign(signal: AbortSignal): Promise<void> {
    const { board, fleet, log, emit } = this.#parts;
    // The caches were filled a moment ago, unless we have had to wait.
    for (let hasWaited = false; !signal.aborted; hasWaited = true) {
      if (await this.#claim.acquire()) {
        // The last leader's last writes must be in the caches, or its work would be done again.
        if ((await this.#awaitShards(signal)) || hasWaited) await fleet.catchUp(signal);
        if (this.#claim.isHeld && !signal.aborted) {
          this.#isLeading = true;
          fleet.activate();
          log.info({ identity: board.identity }, 'Leading');
          emit({ type: 'startedLeading' });
          this.#call('onStartedLeading', () => this.#callbacks.onStartedLeading?.());
        }
      }
      this.#noteLeader();
      if (!this.#claim.isAvailable) await board.nextChange(signal);
    }
  }

  /** While sharding is being turned on or off, a leader must not work beside a shard's holder. Tells whether it waited. */
  async #awaitShards(signal: AbortSignal): Promise<boolean> {
    const { board, log } = this.#parts;
    const isHeldShard = (sighting: Sighting): boolean =>
      sighting.lease.metadata.name.startsWith(`${board.leaseName}-shard-`) && board.isLive(sighting);
    let notice: string | undefined;
    while (this.#claim.isHeld && !signal.aborted) {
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
    const identity = board.get(board.leaseName)?.lease.spec?.holderIdentity;
    if (!identity || identity === this.#knownLeader) return;
    this.#knownLeader = identity;
    if (!this.#claim.isHeld) log.info({ leader: identity }, 'Standing by');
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
