import { randomUUID } from 'node:crypto';
import { isApiError } from '../client/errors.ts';
import { toError } from '../util/errors.ts';
import { Lease } from '../resource/kinds.ts';
import type { Logger } from '../util/logger.ts';
import { HOLDER_ANNOTATION, LEASE_NAMES_ANNOTATION } from '../resource/stored-names.ts';
import { microTime, finishesWithin, sleep } from '../util/clock.ts';
import type { LeaseCache, ObservedLease } from './lease-cache.ts';

/** What a {@link LeaseLock} is for. */
export interface LeaseLockOptions {
  readonly name: string;
  readonly labels: Record<string, string>;
  readonly log: Logger;
  /** The Lease was held and is lost. Called synchronously, before anything else can run. */
  readonly onLost: (reason: Error) => void;
}

/**
 * A lock on one Lease, by client-go's leader election protocol.
 *
 * Invariant: the lock counts as held only until `renewDeadline` after a successful write was *sent*. Other processes
 * wait for `leaseDuration` after they *saw* that write, which starts later and lasts longer.
 */
export class LeaseLock {
  readonly name: string;
  readonly #leaseCache: LeaseCache;
  readonly #options: LeaseLockOptions;
  /** Present while it is held. */
  #term: { validUntil: number; readonly end: AbortController; cancelExpiry(): void } | undefined;
  /** Tells our record from that of another process with the same identity. */
  readonly #token = randomUUID();
  /** Aborting it brings the next renewal forward. */
  #pause: AbortController | undefined;
  #nextAttemptAt = 0;
  #lastProblem: string | undefined;

  constructor(leaseCache: LeaseCache, options: LeaseLockOptions) {
    this.name = options.name;
    this.#leaseCache = leaseCache;
    this.#options = options;
  }

  /** This reads the clock instead of relying on a timer, so it is right even just after the event loop was blocked. */
  get isHeld(): boolean {
    return this.#term !== undefined && this.#leaseCache.clock.now() < this.#term.validUntil;
  }

  /** Whether an attempt to acquire it is worth making now. */
  get isAvailable(): boolean {
    const observed = this.#leaseCache.get(this.name);
    const isFree = !observed || !this.#leaseCache.isLive(observed) || this.#isOurs(observed);
    return !this.#term && isFree && this.#leaseCache.clock.now() >= this.#nextAttemptAt;
  }

  /** Tries once, and tells whether the Lease is now held. It is then renewed until it is released or lost. */
  async acquire(): Promise<boolean> {
    if (!this.isAvailable) return false;
    const { clock, options } = this.#leaseCache;
    const sentAt = clock.now();
    this.#nextAttemptAt = sentAt + options.retryPeriod;
    const observed = this.#leaseCache.get(this.name);
    const leaseTransitions = observed ? (observed.lease.spec?.leaseTransitions ?? 0) + 1 : 0;
    const transition = { leaseTransitions, acquireTime: microTime(clock.date()) };
    if (!(await this.#write(observed, observed && this.#isOurs(observed) ? {} : transition))) {
      // If another process wrote first, the next attempt need not wait for `retryPeriod`.
      if (this.#leaseCache.get(this.name) !== observed) this.#nextAttemptAt = 0;
      return false;
    }

    const term = (this.#term = { validUntil: 0, end: new AbortController(), cancelExpiry() {} });
    this.#extend(sentAt);
    this.#leaseCache.listeners.add(this.#checkHolder);
    void this.#keepRenewing(term.end.signal);
    this.#checkHolder();
    return this.isHeld;
  }

  /** Stops renewing without releasing, so that the others wait until the Lease has expired. */
  abandon(): void {
    this.#term?.end.abort();
    this.#pause?.abort();
    this.#term?.cancelExpiry();
    this.#term = undefined;
    this.#leaseCache.listeners.delete(this.#checkHolder);
  }

  /** Stops renewing, and tells the others that they need not wait. Never rejects. */
  async release(): Promise<void> {
    this.abandon();
    // The first attempt may conflict with a renewal that was still in flight.
    for (let attempt = 1; attempt <= 2; attempt++) {
      const observed = this.#leaseCache.get(this.name);
      if (!observed || observed.isDeleted || !this.#isOurs(observed)) return;
      if (await this.#write(observed, { holderIdentity: '', leaseDurationSeconds: 1 })) return;
    }
  }

  async #keepRenewing(signal: AbortSignal): Promise<void> {
    const { clock, options } = this.#leaseCache;
    for (let sentAt = clock.now(); !signal.aborted;) {
      this.#pause = new AbortController();
      await sleep(clock, sentAt + options.retryPeriod - clock.now(), this.#pause.signal);
      if (signal.aborted) return;
      sentAt = clock.now();
      const isRenewed = await this.#write(this.#leaseCache.get(this.name), {});
      // A renewal that succeeds after the deadline does not extend the term. Writes may have been refused meanwhile,
      // and only a new term starts those runs again.
      if (isRenewed && !signal.aborted && this.isHeld) this.#extend(sentAt);
    }
  }

  #extend(sentAt: number): void {
    const { clock, options } = this.#leaseCache;
    const term = this.#term;
    if (!term) return;
    term.validUntil = sentAt + options.renewDeadline;
    term.cancelExpiry();
    term.cancelExpiry = clock.setTimer(term.validUntil - clock.now(), () =>
      this.#lose(`it could not be renewed within ${options.renewDeadline} ms`),
    );
  }

  readonly #checkHolder = (): void => {
    const observed = this.#leaseCache.get(this.name);
    if (observed && !this.#isOurs(observed))
      this.#lose(`it now names "${observed.lease.spec?.holderIdentity ?? ''}"`);
    // A deleted Lease is created again at once, or a replica that starts now would find none and take it.
    else if (observed?.isDeleted) this.#pause?.abort();
  };

  #lose(why: string): void {
    if (!this.#term) return;
    this.abandon();
    this.#options.onLost(new Error(`The Lease "${this.name}" is lost: ${why}.`));
  }

  #isOurs({ lease: { metadata, spec } }: ObservedLease): boolean {
    return (
      spec?.holderIdentity === this.#leaseCache.identity &&
      metadata.annotations?.[HOLDER_ANNOTATION] === this.#token
    );
  }

  /** Writes with the observed resourceVersion as an optimistic lock, so that of two candidates only one succeeds. */
  async #write(observed: ObservedLease | undefined, change: NonNullable<Lease['spec']>): Promise<boolean> {
    const leaseCache = this.#leaseCache;
    const { clock, options } = leaseCache;
    const attempt = new AbortController();
    const client = leaseCache.clientUntil(attempt.signal);
    const spec = {
      ...observed?.lease.spec,
      holderIdentity: leaseCache.identity,
      leaseDurationSeconds: Math.ceil(options.leaseDuration / 1000),
      renewTime: microTime(clock.date()),
      ...change,
    };
    const send = async (): Promise<void> => {
      const stored = observed && !observed.isDeleted ? observed.lease : undefined;
      const annotations: Record<string, string> = {
        ...stored?.metadata.annotations,
        [HOLDER_ANNOTATION]: this.#token,
      };
      if (leaseCache.leaseNames.length > 1)
        annotations[LEASE_NAMES_ANNOTATION] = leaseCache.leaseNames.join();
      else delete annotations[LEASE_NAMES_ANNOTATION];
      for (const annotate of leaseCache.annotators) annotate(annotations);
      const metadata = {
        ...stored?.metadata,
        name: this.name,
        labels: { ...stored?.metadata.labels, ...this.#options.labels },
        annotations,
      };
      try {
        leaseCache.observe(
          await (stored
            ? client.update(Lease, { ...stored, metadata, spec })
            : client.create(Lease, { metadata, spec })),
        );
      } catch (error) {
        if (isApiError(error, 409) || isApiError(error, 404)) await leaseCache.reread(this.name);
        throw error;
      }
    };
    try {
      // Half of the deadline, so that a request that hangs leaves time for another.
      const limit = options.renewDeadline / 2;
      if (!(await finishesWithin(clock, limit, send()))) throw new Error(`No answer within ${limit} ms`);
      this.#lastProblem = undefined;
      return true;
    } catch (thrown) {
      const { message } = toError(thrown);
      const isRoutine = isApiError(thrown, 409) || message === this.#lastProblem;
      this.#options.log[isRoutine ? 'debug' : 'warn'](`Cannot write the Lease "${this.name}": ${message}`);
      this.#lastProblem = message;
      return false;
    } finally {
      // Requests that hang would otherwise use up the sockets that the next ones need.
      attempt.abort();
    }
  }
}
