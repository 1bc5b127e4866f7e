import { randomUUID } from 'node:crypto';
import { isApiError } from '../client/errors.ts';
import { toError } from '../util/errors.ts';
import { Lease } from '../resource/kinds.ts';
import type { Logger } from '../util/logger.ts';
import { HOLDER_ANNOTATION, LEASE_NAMES_ANNOTATION } from '../resource/stored-names.ts';
import { finishesWithin, sleep } from '../util/clock.ts';
import { microTime } from '../util/micro-time.ts';
import type { LeaseBoard, Sighting } from './lease-board.ts';

/** What a {@link LeaseClaim} is for. */
export interface LeaseClaimOptions {
  readonly name: string;
  readonly labels: Record<string, string>;
  readonly log: Logger;
  /** The Lease was held and is lost. Called synchronously, before anything else can run. */
  readonly onLost: (reason: Error) => void;
}

/**
 * This process's claim on one Lease, by client-go's protocol.
 *
 * Invariant: it counts as held only until `renewDeadline` after a successful write was *sent*. Others wait for
 * `leaseDuration` after they *saw* that write, which is later and longer.
 */
export class LeaseClaim {
  readonly name: string;
  readonly #board: LeaseBoard;
  readonly #options: LeaseClaimOptions;
  /** Present while it is held. */
  #term: { validUntil: number; readonly end: AbortController; cancelExpiry(): void } | undefined;
  /** Tells our record from that of another process with the same identity. */
  readonly #token = randomUUID();
  /** Aborting it brings the next renewal forward. */
  #pause: AbortController | undefined;
  #nextAttemptAt = 0;
  #lastProblem: string | undefined;

  constructor(board: LeaseBoard, options: LeaseClaimOptions) {
    this.name = options.name;
    this.#board = board;
    this.#options = options;
  }

  /** It asks the clock, not a timer, so it is right even just after the event loop was blocked. */
  get isHeld(): boolean {
    return this.#term !== undefined && this.#board.clock.now() < this.#term.validUntil;
  }

  /** Whether an attempt to acquire it is worth making now. */
  get isAvailable(): boolean {
    const sighting = this.#board.get(this.name);
    const isFree = !sighting || !this.#board.isLive(sighting) || this.#isOurs(sighting);
    return !this.#term && isFree && this.#board.clock.now() >= this.#nextAttemptAt;
  }

  /** Tries once, and tells whether the Lease is now held. It is then renewed until it is released or lost. */
  async acquire(): Promise<boolean> {
    if (!this.isAvailable) return false;
    const { clock, options } = this.#board;
    const sentAt = clock.now();
    this.#nextAttemptAt = sentAt + options.retryPeriod;
    const sighting = this.#board.get(this.name);
    const leaseTransitions = sighting ? (sighting.lease.spec?.leaseTransitions ?? 0) + 1 : 0;
    const transition = { leaseTransitions, acquireTime: microTime(clock.date()) };
    if (!(await this.#write(sighting, sighting && this.#isOurs(sighting) ? {} : transition))) {
      // Losing a race is no reason to be late for the next one.
      if (this.#board.get(this.name) !== sighting) this.#nextAttemptAt = 0;
      return false;
    }

    const term = (this.#term = { validUntil: 0, end: new AbortController(), cancelExpiry() {} });
    this.#extend(sentAt);
    this.#board.listeners.add(this.#checkHolder);
    void this.#keepRenewing(term.end.signal);
    this.#checkHolder();
    return this.isHeld;
  }

  /** Stops renewing, so that the others wait until the Lease has run out. */
  abandon(): void {
    this.#term?.end.abort();
    this.#pause?.abort();
    this.#term?.cancelExpiry();
    this.#term = undefined;
    this.#board.listeners.delete(this.#checkHolder);
  }

  /** Stops renewing, and tells the others that they need not wait. Never rejects. */
  async release(): Promise<void> {
    this.abandon();
    // The second attempt is for a renewal that was on its way.
    for (let attempt = 1; attempt <= 2; attempt++) {
      const sighting = this.#board.get(this.name);
      if (!sighting || sighting.isDeleted || !this.#isOurs(sighting)) return;
      if (await this.#write(sighting, { holderIdentity: '', leaseDurationSeconds: 1 })) return;
    }
  }

  async #keepRenewing(signal: AbortSignal): Promise<void> {
    const { clock, options } = this.#board;
    for (let sentAt = clock.now(); !signal.aborted;) {
      this.#pause = new AbortController();
      await sleep(clock, sentAt + options.retryPeriod - clock.now(), this.#pause.signal);
      if (signal.aborted) return;
      sentAt = clock.now();
      const isRenewed = await this.#write(this.#board.get(this.name), {});
      // Once a term has run out, runs may have been refused, and only a new term starts them again.
      if (isRenewed && !signal.aborted && this.isHeld) this.#extend(sentAt);
    }
  }

  #extend(sentAt: number): void {
    const { clock, options } = this.#board;
    const term = this.#term;
    if (!term) return;
    term.validUntil = sentAt + options.renewDeadline;
    term.cancelExpiry();
    term.cancelExpiry = clock.setTimer(term.validUntil - clock.now(), () =>
      this.#lose(`it could not be renewed within ${options.renewDeadline} ms`),
    );
  }

  readonly #checkHolder = (): void => {
    const sighting = this.#board.get(this.name);
    if (sighting && !this.#isOurs(sighting))
      this.#lose(`it now names "${sighting.lease.spec?.holderIdentity ?? ''}"`);
    // A replica that starts now would find no Lease, and take it.
    else if (sighting?.isDeleted) this.#pause?.abort();
  };

  #lose(why: string): void {
    if (!this.#term) return;
    this.abandon();
    this.#options.onLost(new Error(`The Lease "${this.name}" is lost: ${why}.`));
  }

  #isOurs({ lease: { metadata, spec } }: Sighting): boolean {
    return (
      spec?.holderIdentity === this.#board.identity &&
      metadata.annotations?.[HOLDER_ANNOTATION] === this.#token
    );
  }

  /** Writes over exactly the version that was seen, so that of two claimants only one succeeds. */
  async #write(sighting: Sighting | undefined, change: NonNullable<Lease['spec']>): Promise<boolean> {
    const board = this.#board;
    const { clock, options } = board;
    const attempt = new AbortController();
    const client = board.clientUntil(attempt.signal);
    const spec = {
      ...sighting?.lease.spec,
      holderIdentity: board.identity,
      leaseDurationSeconds: Math.ceil(options.leaseDuration / 1000),
      renewTime: microTime(clock.date()),
      ...change,
    };
    const send = async (): Promise<void> => {
      const stored = sighting && !sighting.isDeleted ? sighting.lease : undefined;
      const annotations: Record<string, string> = {
        ...stored?.metadata.annotations,
        [HOLDER_ANNOTATION]: this.#token,
      };
      if (board.leaseNames.length > 1) annotations[LEASE_NAMES_ANNOTATION] = board.leaseNames.join();
      else delete annotations[LEASE_NAMES_ANNOTATION];
      const metadata = {
        ...stored?.metadata,
        name: this.name,
        labels: { ...stored?.metadata.labels, ...this.#options.labels },
        annotations,
      };
      try {
        board.note(
          await (stored
            ? client.update(Lease, { ...stored, metadata, spec })
            : client.create(Lease, { metadata, spec })),
        );
      } catch (error) {
        if (isApiError(error, 409) || isApiError(error, 404)) await board.reread(this.name);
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
