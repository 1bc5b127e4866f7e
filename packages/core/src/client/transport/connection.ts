import { setMaxListeners } from 'node:events';
import type { Dispatcher, Pool } from 'undici';
import { loadUndici } from '../../util/lazy-libraries.cts';
import type { Logger } from '../../util/logger.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { sleep, type Clock } from '../../util/clock.ts';
import { Batcher } from './batcher.ts';
import { CredentialSource, type Credentials } from '../auth/credentials.ts';
import { ApiError, ConnectionError, isBlockedByBudget, wasClosedByPeer } from '../errors.ts';
import { Exchange, type ApiRequest, type ApiResponse, type Attempt } from './exchange.ts';
import { loadKubeConfig, type KubeConfigSource } from '../auth/kube-config.ts';
import { routeTo, type Route } from './route.ts';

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

/** Requests beyond this number wait in a queue. Watches have a pool of their own, so they never hold up a write. */
const MAX_REQUESTS_IN_FLIGHT = 64;
/** The API server gives up on a request after a minute, and its response says more than our timeout would. */
const REQUEST_TIMEOUT = 65_000;
/** How long an idle socket is kept: less than the 60 s after which common load balancers drop an idle connection. */
const KEEP_ALIVE = 50_000;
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

interface Sockets {
  readonly route: Route;
  readonly requests: Dispatcher;
  readonly streams: Dispatcher;
}

/** Sends HTTP requests to one API server on keep-alive sockets, with current credentials, and retries where that is safe. */
export class Connection {
  readonly clock: Clock;
  /** Set by tests of RBAC. Each request then impersonates `user`, and `onError` is called with each failure. */
  impersonation: { readonly user: string; onError(error: unknown): void } | undefined;
  /** Set by `explore()`, which counts the requests under way and injects its faults here. */
  interceptor: Interceptor | undefined;
  readonly #options: ConnectionOptions;
  readonly #dispatchers = new Set<Dispatcher>();
  readonly #batcher = new Batcher();
  readonly #warnings = new Set<string>();
  #closing = closingController();
  #loaded: Endpoint | undefined;
  #route: Route | undefined;
  #sockets: Sockets | undefined;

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
      const exchange = this.#dispatch(request, credentials);
      const sockets = this.#sockets;
      let wait: number | undefined;
      try {
        return await exchange.result;
      } catch (error) {
        if (!request.isProbe && !request.impersonate) this.impersonation?.onError(error);
        if (exchange.status === 401) this.#endpoint.credentials.invalidate(credentials);
        // What closed one idle socket, such as a load balancer's failover, has probably left the others dead too.
        if (!request.stream && sockets === this.#sockets && wasClosedByPeer(error)) this.#retireSockets();
        wait = waitBeforeRepeating(request, error, attempt);
        if (wait === undefined) throw error;
      } finally {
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
    const dispatchers = [...this.#dispatchers];
    this.#dispatchers.clear();
    this.#sockets = undefined;
    await Promise.all(dispatchers.map((dispatcher) => dispatcher.destroy()));
  }

  /** Takes requests again after {@link close}. */
  reopen(): void {
    if (this.#closing.signal.aborted) this.#closing = closingController();
  }

  #dispatch(request: ApiRequest, credentials: Credentials): Attempt {
    if (this.#closing.signal.aborted) throw new ConnectionError('The client is closed.');
    request.signal?.throwIfAborted();
    const sockets = this.#socketsFor(credentials.tls);
    const identity = this.impersonation
      ? { ...credentials.headers, 'impersonate-user': this.impersonation.user }
      : credentials.headers;
    if (request.upgrade) {
      const { origin } = this.#endpoint;
      return request.upgrade({
        origin,
        route: sockets.route,
        headers: identity,
        closing: this.#closing.signal,
      });
    }
    const headers = {
      accept: request.accept ?? 'application/json',
      'accept-encoding': request.isBulky ? 'gzip' : undefined,
      'user-agent': 'steersman',
      'content-type': request.body === undefined ? undefined : (request.contentType ?? 'application/json'),
      ...sockets.route.headers,
      ...identity,
    };
    if (request.impersonate) impersonateOnly(headers, request.impersonate);
    const exchange = new Exchange(request, this.#endpoint.origin, this.#batcher);
    (request.stream ? sockets.streams : sockets.requests).dispatch(
      {
        origin: this.#endpoint.origin,
        method: request.method,
        path: sockets.route.pathPrefix + request.path,
        headers,
        body: request.body,
        // undici would repeat a PUT or DELETE by itself; only `waitBeforeRepeating` decides that.
        idempotent: false,
        // By default undici closes the socket after a DELETE with a body, and each delete would cost a handshake.
        reset: request.stream ? undefined : false,
      },
      exchange,
    );
    return exchange;
  }

  /** A socket keeps the certificate that it was opened with, so new TLS material needs new sockets. */
  #socketsFor(tls: Credentials['tls']): Sockets {
    if (this.#sockets?.route.tls === tls) return this.#sockets;
    this.#retireSockets();
    const { server, proxyUrl } = this.#endpoint.credentials;
    // The route outlives its sockets, because building one may parse the system's whole trust store.
    const route = this.#route?.tls === tls ? this.#route : (this.#route = routeTo(server, proxyUrl, tls));
    return (this.#sockets = {
      route,
      requests: this.#open(route, { connections: MAX_REQUESTS_IN_FLIGHT, bodyTimeout: REQUEST_TIMEOUT }),
      streams: this.#open(route, { bodyTimeout: 0, pipelining: 0 }),
    });
  }

  /** Lets the requests under way finish on the present sockets, and gives later ones new sockets. */
  #retireSockets(): void {
    for (const dispatcher of this.#sockets ? [this.#sockets.requests, this.#sockets.streams] : []) {
      const forget = (): boolean => this.#dispatchers.delete(dispatcher);
      dispatcher.close().then(forget, forget);
    }
    this.#sockets = undefined;
  }

  #open(route: Route, limits: Pool.Options): Dispatcher {
    const { signal } = this.#closing;
    const { Pool } = loadUndici();
    const dispatcher = new Pool(this.#endpoint.origin, {
      ...limits,
      connect: (_, done) =>
        void route.connect(signal).then(
          (socket) => done(null, socket),
          (error: Error) => done(error, null),
        ),
      headersTimeout: REQUEST_TIMEOUT,
      keepAliveTimeout: KEEP_ALIVE,
    });
    this.#dispatchers.add(dispatcher);
    return dispatcher;
  }

  #report(warnings: string | string[]): void {
    for (const warning of [warnings].flat()) {
      if (this.#warnings.has(warning) || this.#warnings.size >= MAX_REMEMBERED_WARNINGS) continue;
      this.#warnings.add(warning);
      this.#options.log?.warn(`The API server warns: ${warning.replace(/^299 - /, '')}`);
    }
  }
}

/** The groups that a kubeconfig impersonates must not add their rights to those of the user. */
function impersonateOnly(headers: Record<string, unknown>, user: string): void {
  for (const name of Object.keys(headers)) if (name.startsWith('impersonate-')) headers[name] = undefined;
  headers['impersonate-user'] = user;
}

function closingController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** A write is repeated only when the response proves that it was not carried out. */
function waitBeforeRepeating(request: ApiRequest, error: unknown, attempt: number): number | undefined {
  const isRead = request.method === 'GET';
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
