import { setMaxListeners } from 'node:events';
import { validateHeaderValue, type OutgoingHttpHeaders } from 'node:http';
import type { LookupFunction } from 'node:net';
import type { Logger } from '../../util/logger.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { sleep, type Clock } from '../../util/clock.ts';
import { Batcher } from './batcher.ts';
import { CredentialSource, type Credentials } from '../auth/credentials.ts';
import { ApiError, ConnectionError, isBlockedByBudget, REFUSED_STREAM, wasClosedByPeer } from '../errors.ts';
import { Exchange, type ApiRequest, type ApiResponse, type Attempt } from './exchange.ts';
import { loadKubeConfig, type KubeConfigSource } from '../auth/kube-config.ts';
import { Pool } from './pool.ts';
import { routeTo, type Route } from './route.ts';
import type { SizeAccount, SizeLimit } from './size-limit.ts';

/** How a {@link Connection} is set up. */
export interface ConnectionOptions {
  readonly kubeConfig?: KubeConfigSource | undefined;
  readonly clock: Clock;
  /** Receives the server's warnings, each text once. */
  readonly log?: Logger | undefined;
  /** Called after each attempt at a request. `status` is 0 if the server did not answer. */
  readonly onRequest?: ((request: ApiRequest, status: number, milliseconds: number) => void) | undefined;
}

/** Takes each request of a {@link Connection}. `send` passes it on to the server. */
export type Interceptor = (
  request: ApiRequest,
  send: (request: ApiRequest) => Promise<ApiResponse>,
) => Promise<ApiResponse>;

const MAX_ATTEMPTS = 10;
/** If `Retry-After` asks for more, the request fails. The caller's own retry occupies no worker while it waits. */
const LONGEST_INLINE_WAIT = 10_000;
const MAX_REMEMBERED_WARNINGS = 1000;
/** A read whose socket closes is repeated at once, then after pauses, up to this many attempts in all. */
const MAX_ATTEMPTS_ON_CLOSED_SOCKETS = 4;

interface Endpoint {
  readonly kubeConfig: ReturnType<typeof loadKubeConfig>;
  readonly credentials: CredentialSource;
  readonly origin: string;
}

/** Sends HTTP requests to one API server on keep-alive sockets, with current credentials, and retries where that is safe. */
export class Connection {
  readonly clock: Clock;
  /** Set by tests of RBAC. Each request then impersonates `user`, and `onError` is called with each failure. */
  impersonation: { readonly user: string; onError(error: unknown): void } | undefined;
  /** Set by `explore()`, which counts the requests under way and injects its faults here. */
  interceptor: Interceptor | undefined;
  /** Set for a member of a fleet, whose server is a tenant's. */
  sizeLimit: SizeLimit | undefined;
  /** Set for a member too. It resolves the name of the server or proxy to the addresses that may be reached. */
  lookup: LookupFunction | undefined;
  readonly #options: ConnectionOptions;
  /** The present pool, and earlier ones that still carry requests. */
  readonly #pools = new Set<Pool>();
  readonly #batcher = new Batcher();
  readonly #warnings = new Set<string>();
  #closing = closingController();
  #loaded: Endpoint | undefined;
  #route: Route | undefined;
  #pool: Pool | undefined;

  /** Reads nothing yet, so that an operator can be defined where there is no kubeconfig. */
  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.clock = options.clock;
  }

  get kubeConfig(): Endpoint['kubeConfig'] {
    return this.#endpoint.kubeConfig;
  }

  /** The namespace of the kubeconfig's context; in a cluster, the pod's own. */
  get namespace(): string {
    return this.#endpoint.credentials.namespace;
  }

  get #endpoint(): Endpoint {
    if (this.#loaded) return this.#loaded;
    const kubeConfig = loadKubeConfig(this.#options.kubeConfig);
    const credentials = new CredentialSource(kubeConfig, this.clock);
    return (this.#loaded = { kubeConfig, credentials, origin: new URL(credentials.server).origin });
  }

  /** Sends a request. Rejects with an `ApiError` unless the response is a success. */
  send(request: ApiRequest): Promise<ApiResponse> {
    return this.interceptor ? this.interceptor(request, (passed) => this.#send(passed)) : this.#send(request);
  }

  async #send(request: ApiRequest): Promise<ApiResponse> {
    for (let attempt = 1; ; attempt++) {
      const current = this.#endpoint.credentials.current();
      const credentials = 'headers' in current ? current : await current;
      const started = this.clock.now();
      const account = this.sizeLimit?.newAccount();
      const exchange = this.#dispatch(request, credentials, account);
      const pool = this.#pool;
      let wait: number | undefined;
      try {
        return await exchange.result;
      } catch (error) {
        if (!request.isProbe && !request.impersonate) this.impersonation?.onError(error);
        if (exchange.status === 401) this.#endpoint.credentials.invalidate(credentials);
        // What closed one idle socket, such as a load balancer's failover, has probably left the others dead too.
        if (!request.stream && pool === this.#pool && wasClosedByPeer(error)) this.#retirePool();
        wait = waitBeforeRepeating(request, error, attempt);
        if (wait === undefined) throw error;
      } finally {
        account?.clear();
        this.#options.onRequest?.(request, exchange.status, this.clock.now() - started);
        if (exchange.headers?.warning && !request.isProbe) this.#report(exchange.headers.warning);
      }
      const { signal } = this.#closing;
      if (wait > 0)
        await sleep(this.clock, wait, request.signal ? AbortSignal.any([signal, request.signal]) : signal);
    }
  }

  /** Ends every request and closes every socket. */
  async close(): Promise<void> {
    this.#closing.abort();
    for (const pool of this.#pools) pool.destroy();
    this.#pools.clear();
    this.#pool = undefined;
  }

  /** Takes requests again after {@link close}. */
  reopen(): void {
    if (this.#closing.signal.aborted) this.#closing = closingController();
  }

  #dispatch(request: ApiRequest, credentials: Credentials, account: SizeAccount | undefined): Attempt {
    if (this.#closing.signal.aborted) throw new ConnectionError('The client is closed.');
    request.signal?.throwIfAborted();
    const pool = this.#poolFor(credentials.tls);
    const { origin } = this.#endpoint;
    const identity = this.#identityFor(request, credentials);
    if (request.upgrade)
      return request.upgrade({ origin, route: pool.route, headers: identity, closing: this.#closing.signal });
    const { body } = request;
    const headers = checkedHeaders({
      accept: request.accept ?? 'application/json',
      'accept-encoding': request.isBulky && !pool.route.isNearby ? 'gzip' : undefined,
      'user-agent': 'steersman',
      'content-type': body === undefined ? undefined : (request.contentType ?? 'application/json'),
      'content-length': body === undefined ? undefined : Buffer.byteLength(body),
      ...pool.route.headers,
      ...identity,
    });
    const exchange = new Exchange(request, headers, origin, this.#batcher, account);
    pool.send(exchange);
    return exchange;
  }

  /** The headers that say who is asking. */
  #identityFor({ impersonate }: ApiRequest, { headers }: Credentials): Credentials['headers'] {
    if (!impersonate)
      return this.impersonation ? { ...headers, 'impersonate-user': this.impersonation.user } : headers;
    // The groups that a kubeconfig impersonates must not add their rights to those of this user.
    const own = Object.entries(headers).filter(([name]) => !name.startsWith('impersonate-'));
    return { ...Object.fromEntries(own), 'impersonate-user': impersonate };
  }

  /** A socket keeps the certificate that it was opened with, so new TLS material needs new sockets. */
  #poolFor(tls: Credentials['tls']): Pool {
    if (this.#pool?.route.tls === tls) return this.#pool;
    this.#retirePool();
    const { server, proxyUrl } = this.#endpoint.credentials;
    // The route outlives its sockets, because building one may parse the system's whole trust store.
    const route =
      this.#route?.tls === tls ? this.#route : (this.#route = routeTo(server, proxyUrl, tls, this.lookup));
    this.#pool = new Pool(route, this.#endpoint.origin);
    this.#pools.add(this.#pool);
    return this.#pool;
  }

  /** Lets the requests under way finish on the present sockets, and gives later ones new sockets. */
  #retirePool(): void {
    const pool = this.#pool;
    this.#pool = undefined;
    pool?.drain(() => this.#pools.delete(pool));
  }

  #report(warnings: string | string[]): void {
    for (const warning of [warnings].flat()) {
      if (this.#warnings.has(warning) || this.#warnings.size >= MAX_REMEMBERED_WARNINGS) continue;
      this.#warnings.add(warning);
      this.#options.log?.warn(`The API server warns: ${warning.replace(/^299 - /, '')}`);
    }
  }
}

/** Leaves out the absent ones. `node:http2` checks no values, and a NUL in one would begin another header. */
function checkedHeaders(given: OutgoingHttpHeaders): OutgoingHttpHeaders {
  const headers: OutgoingHttpHeaders = {};
  for (const name in given) {
    const value = given[name];
    if (value === undefined) continue;
    validateHeaderValue(name, String(value));
    headers[name] = value;
  }
  return headers;
}

function closingController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** A write is repeated only when the response proves that it was not carried out. */
function waitBeforeRepeating(request: ApiRequest, error: unknown, attempt: number): number | undefined {
  const isRead = request.method === 'GET';
  if (
    error instanceof ConnectionError &&
    error.cause === REFUSED_STREAM &&
    attempt < MAX_ATTEMPTS_ON_CLOSED_SOCKETS
  )
    return 0;
  if (wasClosedByPeer(error) && isRead && !request.stream && attempt < MAX_ATTEMPTS_ON_CLOSED_SOCKETS)
    return attempt === 1 ? 0 : backoffDelay(RECONNECT_BACKOFF, attempt - 1);
  if (!(error instanceof ApiError) || attempt >= MAX_ATTEMPTS) return undefined;
  // A disruption budget may refuse for hours, and no worker should wait for that.
  if (isBlockedByBudget(error)) return undefined;
  if (error.code === 401) return attempt === 1 ? 0 : undefined;
  const mayRepeat = error.code === 429 || (isRead && error.code >= 500);
  const wait = mayRepeat ? error.retryAfter : undefined;
  return wait !== undefined && wait <= LONGEST_INLINE_WAIT ? wait : undefined;
}
