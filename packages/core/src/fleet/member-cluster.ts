import { InformerPool } from '../cache/informer-pool.ts';
import type { MemberKubeConfig } from '../client/auth/member-kube-config.ts';
import { ApiError, ConnectionError, isApiError, parseBody } from '../client/errors.ts';
import type { Connection, Interceptor } from '../client/transport/connection.ts';
import type { ApiRequest, ApiResponse } from '../client/transport/exchange.ts';
import { SizeLimit, TooLargeError } from '../client/transport/size-limit.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { ConfigurationError } from '../util/errors.ts';
import { field } from '../util/json.ts';
import type { Logger } from '../util/logger.ts';
import { HOST_NOT_ALLOWED, HOST_REFUSAL } from './allowed-hosts.ts';

type Send = Parameters<Interceptor>[1];

/**
 * Every account may ask this, and one whose credentials have expired gets a 401. It is the only request that a server
 * gets until it has answered as an API server does.
 */
const PROBE: ApiRequest = Object.freeze({ method: 'GET', path: '/api', isProbe: true });
/** A member that fails again within this many milliseconds goes on with its backoff. */
const STABLE_AFTER = 60_000;

/** What a {@link MemberCluster} is made of. */
export interface MemberClusterOptions {
  readonly connection: Connection;
  readonly kubeConfig: MemberKubeConfig;
  /** The pool of the operator's own cluster, whose settings it shares. */
  readonly home: InformerPool;
  readonly log: Logger;
  /** The milliseconds within which it has to answer each request. */
  readonly timeout: number;
  /** How much of its objects and answers the operator holds at a time. */
  readonly maxBytes: number;
}

/**
 * The connection to one member with one kubeconfig, and its informers. It is a circuit breaker: once the member has
 * stopped answering, every request fails at once, and only a probe in the background goes on trying.
 */
export class MemberCluster {
  readonly pool: InformerPool;
  /** Its users, who are called when {@link outage} changes. */
  readonly listeners = new Set<() => void>();
  /** Resolves when the first probe has ended, either way. */
  readonly probed: Promise<void>;
  /** Why it cannot be reached, for as long as it cannot. */
  outage: string | undefined;
  readonly #options: MemberClusterOptions;
  /** When each request that awaits its answer was sent, oldest first. */
  readonly #unanswered = new Map<object, number>();
  #answers = 0;
  #probing: Promise<void> | undefined;
  #attempts = 0;
  #recoveredAt = 0;
  #cancelProbe: (() => void) | undefined;
  #isClosed = false;

  constructor(options: MemberClusterOptions) {
    const { connection, home, log } = (this.#options = options);
    // The excess shows in the middle of a change to a cache, which has to end before that cache is closed.
    connection.sizeLimit = new SizeLimit(options.maxBytes, ({ message }) =>
      queueMicrotask(() => this.outage === undefined && this.#setOutage(message)),
    );
    const environment = { ...home.environment, connection, log, toleratesUnreadNamespaces: false };
    this.pool = new InformerPool(environment, home.reads);
    const { interceptor: inner } = connection;
    connection.interceptor = (request, send) =>
      this.#send(request, inner ? (passed) => inner(passed, send) : send);
    this.probed = this.#probe();
  }

  /** For how many milliseconds its oldest request has been waiting. */
  get longestWait(): number {
    const now = this.pool.connection.clock.now();
    const [sentAt = now] = this.#unanswered.values();
    return now - sentAt;
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelProbe?.();
    void this.pool.connection.close();
  }

  async #send(request: ApiRequest, send: Send): Promise<ApiResponse> {
    if (request.isProbe && request.path === PROBE.path) return this.#sendInTime(request, send);
    if (this.outage !== undefined) throw new ConnectionError(`The member cannot be reached: ${this.outage}`);
    const answers = this.#answers;
    try {
      // A command in a Pod has a time limit of its own.
      return await (request.upgrade ? send(request) : this.#sendInTime(request, send));
    } catch (error) {
      if (this.outage === undefined && !request.signal?.aborted) {
        // One slow request among others that are answered, as behind an admission webhook, is no outage.
        if (error instanceof NoAnswerInTime && this.#answers === answers) this.#setOutage(error.message);
        // A watch would be opened again for ever, and no primary would learn that its cache is behind.
        else if (error instanceof TooLargeError && request.stream) this.#setOutage(error.message);
        else if (outageIn(error) !== undefined) await this.#probe();
      }
      throw withoutKubeConfig(error, this.#options.kubeConfig);
    }
  }

  /** A watch only has to open in time. */
  async #sendInTime(request: ApiRequest, send: Send): Promise<ApiResponse> {
    const { clock } = this.pool.connection;
    const { timeout } = this.#options;
    const { signal, stream } = request;
    signal?.throwIfAborted();
    const end = new AbortController();
    const abort = (): void => end.abort(signal?.reason);
    const cancel = clock.setTimer(timeout, () =>
      end.abort(new NoAnswerInTime(`It has not answered within ${timeout} ms.`)),
    );
    const stopWaiting = (isAnswered: boolean): void => {
      cancel();
      if (this.#unanswered.delete(end) && isAnswered) this.#answers++;
    };
    const opened = (): void => {
      stopWaiting(true);
      stream?.opened();
    };
    this.#unanswered.set(end, clock.now());
    signal?.addEventListener('abort', abort);
    try {
      const response = await send({
        ...request,
        signal: end.signal,
        stream: stream && { opened, received: (chunk) => stream.received(chunk) },
      });
      stopWaiting(true);
      return response;
    } catch (error) {
      stopWaiting(isApiError(error));
      throw error;
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  #probe(): Promise<void> {
    if (this.#isClosed) return Promise.resolve();
    const { connection } = this.pool;
    connection.reopen();
    return (this.#probing ??= connection
      .send(PROBE)
      .then(
        ({ body }) => (isApiVersions(body) ? undefined : NO_API_SERVER),
        (error: unknown) => {
          if (error instanceof TooLargeError) return error.message;
          return outageIn(error) ?? (isStatus(error) ? undefined : NO_API_SERVER);
        },
      )
      .then((outage) => {
        this.#probing = undefined;
        this.#setOutage(outage);
      }));
  }

  #setOutage(outage: string | undefined): void {
    if (this.#isClosed) return;
    const { connection, log } = this.#options;
    const { clock } = connection;
    const before = this.outage;
    this.outage = outage;
    this.#cancelProbe?.();
    if (outage !== undefined) {
      if (before === undefined && clock.now() - this.#recoveredAt > STABLE_AFTER) this.#attempts = 0;
      const delay = backoffDelay(RECONNECT_BACKOFF, ++this.#attempts);
      this.#cancelProbe = clock.setTimer(delay, () => void this.#probe());
    } else if (before !== undefined) this.#recoveredAt = clock.now();
    // The first reason stands, because each new one would be written to the status of every primary.
    if (before !== undefined && outage !== undefined && !this.#isNews(before, outage)) this.outage = before;
    if (this.outage !== before) {
      if (outage === undefined) log.info('The member can be reached again');
      else log.warn(`The member cannot be reached: ${outage}`);
      for (const listener of this.listeners) listener();
    }
    // This ends the requests that are still waiting, and drops sockets that may be half dead.
    if (outage !== undefined) void connection.close();
  }

  /** A member that is back but refuses the credentials needs another remedy than one that is silent. */
  #isNews(before: string, outage: string): boolean {
    return (before === UNAUTHORIZED) !== (outage === UNAUTHORIZED);
  }
}

class NoAnswerInTime extends ConnectionError {}

const UNAUTHORIZED = 'It does not accept the credentials. Put new ones into its Secret.';
const NO_API_SERVER =
  'It does not answer as a Kubernetes API server does. Check the server in its kubeconfig.';

function isApiVersions(body: ApiResponse['body']): boolean {
  try {
    return field(parseBody(body), 'kind') === 'APIVersions';
  } catch {
    return false;
  }
}

/** Whether it is a refusal with the body that an API server gives one. */
function isStatus(error: unknown): boolean {
  return isApiError(error) && !error.message.startsWith(`The API server answered ${error.code}`);
}

/** What the error says about the member as a whole, if anything. It quotes neither the kubeconfig nor the server. */
function outageIn(error: unknown): string | undefined {
  if (error instanceof NoAnswerInTime || error instanceof ConfigurationError) return error.message;
  if (error instanceof ConnectionError)
    return error.cause === HOST_NOT_ALLOWED ? HOST_REFUSAL : `It does not answer${codeOf(error)}.`;
  if (isApiError(error, 401)) return UNAUTHORIZED;
  return isApiError(error) && error.code > 501 ? `It answers with the status ${error.code}.` : undefined;
}

function codeOf({ cause }: Error): string {
  return typeof cause === 'string' && /^[A-Z\d_]+$/.test(cause) ? ` (${cause})` : '';
}

/**
 * The error as statuses, Events and logs may show it. A tenant chooses the address, so an answer that does not come from
 * an API server is not passed on either: it could be that of any service which only the operator can reach.
 */
function withoutKubeConfig(error: unknown, { confidential }: MemberKubeConfig): unknown {
  if (error instanceof ConnectionError) {
    const message = error instanceof NoAnswerInTime ? ' in time' : codeOf(error);
    return new ConnectionError(`No answer from the member${message}`, { cause: error.cause });
  }
  if (!isApiError(error)) return error;
  const hide = (text: string | undefined): string | undefined =>
    text && confidential.reduce((rest, value) => rest.replaceAll(value, '(hidden)'), String(text));
  const { code, reason, objectName: name, retryAfter } = error;
  // The dispatcher takes the end of a namespace that has the name of the primary's own for the end of the primary.
  const causes = error.causes.map((cause) => ({
    ...cause,
    message:
      cause.reason === 'NamespaceTerminating' ? `in the member, ${hide(cause.message)}` : hide(cause.message),
  }));
  return new ApiError({
    code,
    reason,
    message: isStatus(error) ? hide(error.message) : undefined,
    details: { name, causes, retryAfterSeconds: retryAfter && retryAfter / 1000 },
  });
}
