import { Agent, request as http1Request } from 'node:http';
import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Exchange } from './exchange.ts';
import { Http2Connection } from './http2-connection.ts';
import { withRoute, type Route } from './route.ts';

/** Requests beyond this number wait in a queue. Watches do not count, so they never hold up a write. */
const MAX_REQUESTS_IN_FLIGHT = 64;
/** How long an idle HTTP/1.1 socket is kept: less than the 60 s after which common load balancers drop it. */
const KEEP_ALIVE = 50_000;

/**
 * The sockets of one route. The API server speaks HTTP/2, where all requests and watches share a socket until it
 * carries as many as the server allows. What stands in front of it, such as `kubectl proxy` or a gateway, may speak
 * only HTTP/1.1, where each takes a socket of its own. The first handshake tells which it is.
 */
export class Pool {
  readonly route: Route;
  readonly #origin: URL;
  readonly #destroyed = new AbortController();
  readonly #queue: Exchange[] = [];
  /** Those that have left the queue, and wait for a connection. */
  readonly #unconnected: Exchange[] = [];
  #inFlight = 0;
  #streams = 0;
  #http2: Http2Connection[] = [];
  #http1: Agent | undefined;
  #onDrained: (() => void) | undefined;

  constructor(route: Route, origin: string) {
    this.route = route;
    this.#origin = new URL(origin);
  }

  /** Sends the request when its turn comes. The exchange is told the outcome. */
  send(exchange: Exchange): void {
    if (exchange.isStream || this.#inFlight < MAX_REQUESTS_IN_FLIGHT) this.#admit(exchange);
    else this.#queue.push(exchange);
  }

  /** Closes the sockets once the requests under way have ended, and then calls `done`. */
  drain(done: () => void): void {
    this.#onDrained = done;
    this.#closeIfDrained();
  }

  /** Fails every request, and closes every socket. */
  destroy(): void {
    this.#destroyed.abort();
    for (const exchange of [...this.#queue.splice(0), ...this.#unconnected.splice(0)])
      exchange.fail(new Error('The client is closed.'));
    for (const connection of this.#http2) connection.destroy();
    this.#http1?.destroy();
  }

  #admit(exchange: Exchange): void {
    if (exchange.isStream) this.#streams++;
    else this.#inFlight++;
    exchange.admit(this.#release);
    this.#start(exchange);
  }

  readonly #release = (exchange: Exchange): void => {
    if (exchange.isStream) this.#streams--;
    else this.#inFlight--;
    // Not from here, or a long queue whose guards all refuse would overflow the stack.
    if (this.#queue.length > 0) queueMicrotask(() => this.#admitQueued());
    else this.#closeIfDrained();
  };

  #admitQueued(): void {
    while (this.#inFlight < MAX_REQUESTS_IN_FLIGHT) {
      const next = this.#queue.shift();
      if (!next) return this.#closeIfDrained();
      if (!next.hasEnded) this.#admit(next);
    }
  }

  #closeIfDrained(): void {
    if (!this.#onDrained || this.#inFlight + this.#streams + this.#queue.length > 0) return;
    this.destroy();
    this.#onDrained();
  }

  #start(exchange: Exchange): void {
    if (exchange.hasEnded) return;
    try {
      if (this.#http1) return this.#sendOverHttp1(this.#http1, exchange);
      const connection = this.#http2.find(({ hasRoom }) => hasRoom);
      if (connection) return connection.send(exchange);
    } catch (error) {
      return exchange.fail(error);
    }
    if (this.#unconnected.push(exchange) > 1) return;
    this.#connect().then(
      () => this.#unconnected.splice(0).forEach((waiting) => this.#start(waiting)),
      (error: unknown) => this.#unconnected.splice(0).forEach((waiting) => waiting.fail(error)),
    );
  }

  async #connect(): Promise<void> {
    const { signal } = this.#destroyed;
    const socket = await this.route.connect(signal, ['h2', 'http/1.1']);
    if (signal.aborted) return void socket.destroy();
    if ((socket as Partial<TLSSocket>).alpnProtocol !== 'h2') return this.#useHttp1(socket);
    const connection = new Http2Connection(this.#origin, socket, this.route.pathPrefix);
    this.#http2 = [...this.#http2.filter(({ isClosed }) => !isClosed), connection];
    await connection.opened();
  }

  /** The socket that told us so serves the first request, or is closed if that request has been given up. */
  #useHttp1(first: Socket): void {
    const spare = [first];
    setImmediate(() => spare.pop()?.destroy());
    const connect: Route['connect'] = async (signal) => spare.pop() ?? this.route.connect(signal);
    const agent = new Agent({ keepAlive: true, timeout: KEEP_ALIVE, maxFreeSockets: MAX_REQUESTS_IN_FLIGHT });
    this.#http1 = withRoute(agent, { ...this.route, connect }, this.#destroyed.signal);
  }

  #sendOverHttp1(agent: Agent, exchange: Exchange): void {
    const { method, path, body } = exchange.request;
    const headers = { ...exchange.requestHeaders, host: this.#origin.host };
    const request = http1Request({ agent, method, path: this.route.pathPrefix + path, headers });
    const fail = (error: Error): void => exchange.fail(error);
    exchange.cancelWith(() => request.destroy());
    request.on('error', fail);
    request.on('socket', () => exchange.maySend() && request.end(body));
    request.on('response', (response) => {
      exchange.receiveHeaders(response.statusCode ?? 0, response.headers);
      response.on('data', (chunk: Buffer) => exchange.receiveData(chunk));
      response.on('end', () => exchange.receiveEnd()).on('error', fail);
    });
  }
}
