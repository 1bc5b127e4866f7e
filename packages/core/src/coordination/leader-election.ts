import { isApiError } from '../client/errors.ts';
import { toError } from '../util/errors.ts';
import { SHARD_COUNT_LABEL, SHARD_GROUP_LABEL } from '../resource/stored-names.ts';
import { sleep } from '../util/clock.ts';
import type { Coordinator, CoordinatorOptions } from './coordinator.ts';
import type { ObservedLease } from './lease-cache.ts';
import { LeaseLock } from './lease-lock.ts';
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
  readonly #options: CoordinatorOptions;
  readonly #callbacks: Callbacks;
  /** Sorted by name, so that replicas which race for several Leases meet at the same one first. */
  #locks: LeaseLock[] = [];
  #isLeading = false;
  #knownLeader: string | undefined;
  #campaign: Promise<void> | undefined;

  constructor(options: CoordinatorOptions, callbacks: Callbacks) {
    this.#options = options;
    this.#callbacks = callbacks;
  }

  get failure(): Error | undefined {
    return this.#options.leaseCache.failure;
  }

  get isLeader(): boolean {
    return this.#isLeading && this.#isHeld;
  }

  get leases(): [string, boolean][] {
    return this.#options.leaseCache.leaseNames.map((name) => [name, this.isLeader]);
  }

  assertMayWrite(): void {
    if (!this.#isHeld) throw new Error('This replica is not the leader, so it writes nothing.');
  }

  async prepare(signal: AbortSignal): Promise<void> {
    const { leaseCache, log } = this.#options;
    const names = await leaseCache.openEach(ELECTION_VERBS, signal);
    const denied = leaseCache.leaseNames.filter((name) => !names.includes(name));
    if (denied.length > 0) {
      log.warn(
        `The account may use the Leases ${names.join(', ')}, but not ${denied.join(', ')}. If a later release drops the ` +
          `controllers of the allowed Leases, two replicas could lead at once. Add the denied Leases to the Role, or set "leaseName" to "${names[0]}".`,
      );
    }
    const onLost = (reason: Error): void => this.#onLost(reason);
    // The locks are kept across restarts, because each recognises a Lease that it has left to expire.
    this.#locks = names
      .toSorted()
      .map(
        (name) =>
          this.#locks.find((lock) => lock.name === name) ??
          new LeaseLock(leaseCache, { name, labels: { [SHARD_GROUP_LABEL]: name }, log, onLost }),
      );
  }

  begin(signal: AbortSignal): void {
    this.#campaign = this.#runCampaign(signal);
  }

  async end(): Promise<void> {
    await this.#campaign;
    this.#stopLeading();
    await this.#giveUp(this.#locks);
    await this.#options.leaseCache.close();
  }

  get #isHeld(): boolean {
    return this.#locks.length > 0 && this.#locks.every((lock) => lock.isHeld);
  }

  get #isAvailable(): boolean {
    return this.#locks.every((lock) => lock.isAvailable);
  }

  #onLost(reason: Error): void {
    const { group, log } = this.#options;
    // Two replicas that each kept some of the Leases would wait for each other for ever.
    for (const lock of this.#locks) lock.abandon();
    group.deactivate(reason);
    log.error(`${reason.message} This replica has stopped writing, and stands by.`);
    this.#stopLeading();
  }

  /** Acquires all of the Leases or none, and resolves to whether it holds them. */
  async #acquire(): Promise<boolean> {
    if (!this.#isAvailable) return false;
    for (const lock of this.#locks) if (!(await lock.acquire())) break;
    if (this.#isHeld) return true;
    await this.#giveUp(this.#locks.filter((lock) => lock.isHeld));
    return false;
  }

  async #giveUp(locks: readonly LeaseLock[]): Promise<void> {
    const isRunning = this.#options.group.isRunning();
    await Promise.all(locks.map(async (lock) => (isRunning ? lock.abandon() : lock.release())));
  }

  async #runCampaign(signal: AbortSignal): Promise<void> {
    const { leaseCache, group, log, emit } = this.#options;
    // On the first attempt the caches have only just been filled. After any wait, they have to catch up.
    for (let hasWaited = false; !signal.aborted; hasWaited = true) {
      if (await this.#acquire()) {
        // The last leader's last writes must be in the caches, or its work would be done again.
        if ((await this.#awaitShards(signal)) || hasWaited) await group.catchUp(signal);
        if (this.#isHeld && !signal.aborted) {
          this.#isLeading = true;
          group.activate();
          log.info({ identity: leaseCache.identity }, 'Leading');
          emit({ type: 'startedLeading' });
          this.#call('onStartedLeading', () => this.#callbacks.onStartedLeading?.());
        }
      }
      this.#noteLeader();
      if (!this.#isAvailable) await leaseCache.nextChange(signal);
    }
  }

  /** While sharding is being turned on or off, a leader must not work beside a shard's holder. Tells whether it waited. */
  async #awaitShards(signal: AbortSignal): Promise<boolean> {
    const { leaseCache, log } = this.#options;
    const isHeldShard = (observed: ObservedLease): boolean =>
      observed.lease.metadata.labels?.[SHARD_COUNT_LABEL] !== undefined &&
      !isReplicaLease(observed.lease) &&
      leaseCache.isLive(observed);
    let notice: string | undefined;
    while (this.#isHeld && !signal.aborted) {
      let reason = 'Waiting for the replicas that run with shards to stop.';
      try {
        await leaseCache.rereadAll();
        if (!leaseCache.all().some(isHeldShard)) break;
      } catch (error) {
        // An account that may list only its one Lease cannot run shards either.
        if (isApiError(error, 403)) break;
        reason = `The Leases cannot be listed: ${toError(error).message}`;
      }
      if (reason !== notice) log.info((notice = reason));
      await sleep(leaseCache.clock, leaseCache.options.retryPeriod, signal);
    }
    return notice !== undefined;
  }

  #noteLeader(): void {
    const { leaseCache, log, emit } = this.#options;
    const identity = this.#locks
      .map(({ name }) => leaseCache.get(name))
      .filter((observed) => observed && leaseCache.isLive(observed))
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
    this.#options.emit({ type: 'stoppedLeading' });
    this.#call('onStoppedLeading', () => this.#callbacks.onStoppedLeading?.());
  }

  #call(name: string, callback: () => unknown): void {
    const call = async (): Promise<unknown> => callback();
    call().catch((error: unknown) => this.#options.log.error({ err: toError(error) }, `${name} failed`));
  }
}
