import { createHash } from 'node:crypto';
import { directClient } from '../client/create-client.ts';
import type { Connection } from '../client/transport/connection.ts';
import { SubjectAccessReview, TokenReview } from '../resource/kinds.ts';
import type { Clock } from '../util/clock.ts';
import { toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';

/** What becomes of a scrape. `unchecked` means that the API server could not be asked. */
export type Verdict = 'allowed' | 'unauthenticated' | 'forbidden' | 'unchecked';

/** Finds out whether the holder of a token may read the metrics. */
export type Review = (token: string, signal: AbortSignal) => Promise<Verdict>;

/** How long verdicts are kept, in milliseconds. The first is how long a revoked right goes on working. */
const [ALLOWED_FOR, REFUSED_FOR] = [60_000, 10_000];
const REVIEW_TIMEOUT = 10_000;
/** Anybody who reaches the port can send tokens. These limits bound what that costs us and the API server. */
const [MAX_REVIEWS, MAX_VERDICTS] = [8, 1000];

/** Asks the API server who holds a token, and then whether they may `get` the URL `/metrics`. */
export function reviewBy(connection: Connection): Review {
  return async (token, signal) => {
    const client = directClient(connection, { namespace: undefined, fieldManager: 'steersman', signal });
    const { status } = await client.create(TokenReview, { spec: { token } });
    if (!status?.authenticated || !status.user) return 'unauthenticated';
    const { username: user, uid, groups, extra } = status.user;
    const spec = { user, uid, groups, extra, nonResourceAttributes: { path: '/metrics', verb: 'get' } };
    return (await client.create(SubjectAccessReview, { spec })).status?.allowed ? 'allowed' : 'forbidden';
  };
}

/** Decides who may scrape, and remembers its verdicts so that most scrapes cost no request. */
export class ScrapeAuthorizer {
  readonly #review: Review;
  readonly #clock: Clock;
  readonly #log: Logger;
  /** Both maps are keyed by a token's hash, so that no token is kept. */
  readonly #verdicts = new Map<string, { verdict: Verdict; until: number }>();
  readonly #reviews = new Map<string, Promise<Verdict>>();

  constructor(review: Review, clock: Clock, log: Logger) {
    this.#review = review;
    this.#clock = clock;
    this.#log = log;
  }

  /** The verdict on a request with this `Authorization` header. */
  async decide(authorization = ''): Promise<Verdict> {
    const token = /^bearer +(\S+)$/i.exec(authorization)?.[1];
    if (!token) return 'unauthenticated';
    const key = createHash('sha256').update(token).digest('base64');
    const known = this.#verdicts.get(key);
    if (known && this.#clock.now() < known.until) return known.verdict;
    // A scraper that was allowed before always gets its review, so a flood of other tokens cannot lock it out.
    if (!this.#reviews.has(key) && (this.#reviews.size < MAX_REVIEWS || known?.verdict === 'allowed')) {
      this.#reviews.set(
        key,
        this.#ask(token).then((verdict) => {
          this.#reviews.delete(key);
          this.#remember(key, verdict);
          return verdict;
        }),
      );
    }
    return this.#reviews.get(key) ?? 'unchecked';
  }

  async #ask(token: string): Promise<Verdict> {
    const timeout = new AbortController();
    const cancel = this.#clock.setTimer(REVIEW_TIMEOUT, () =>
      timeout.abort(new Error('The API server did not answer in time.')),
    );
    try {
      return await this.#review(token, timeout.signal);
    } catch (error) {
      this.#log.warn(
        { err: toError(error) },
        'A scrape was refused, because its token could not be checked. "secureMetrics" needs the right to create ' +
          'tokenreviews and subjectaccessreviews.',
      );
      return 'unchecked';
    } finally {
      cancel();
    }
  }

  #remember(key: string, verdict: Verdict): void {
    const verdicts = this.#verdicts;
    verdicts.delete(key);
    verdicts.set(key, {
      verdict,
      until: this.#clock.now() + (verdict === 'allowed' ? ALLOWED_FOR : REFUSED_FOR),
    });
    if (verdicts.size <= MAX_VERDICTS) return;
    // The oldest verdict makes room, but a refusal displaces only refusals.
    const oldest = [...verdicts].find(([, other]) => verdict === 'allowed' || other.verdict !== 'allowed');
    verdicts.delete(oldest?.[0] ?? key);
  }
}
