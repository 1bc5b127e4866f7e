import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { ConfigurationError, type Clock, type Logger } from '@steersman/core';
import { finishesWithin, toError } from '@steersman/core/extension';
import { expiryOf, type KeyPair } from '../certificates/key-pair.ts';
import { Refusal } from './request-body.ts';
import type { WebhookMetrics } from './webhook-metrics.ts';

/**
 * Answers the POSTs to one path. It resolves to the JSON that ends the response, and may write more before that.
 * It calls `onFailure` if that answer reports a failure of the user's code.
 */
export type Route = (
  request: IncomingMessage,
  response: ServerResponse,
  onFailure?: () => void,
) => Promise<string>;

/**
 * Longer than the 90 s for which the API server keeps an idle socket. If we closed first, we could cut off a POST,
 * which the API server does not repeat.
 */
const KEEP_ALIVE = 120_000;
/** The API server waits for no webhook longer than 30 s. */
const REQUEST_TIMEOUT = 40_000;
const HEADERS_TIMEOUT = 10_000;
/** How long the requests under way may take once the port has closed. */
const LAST_REQUESTS = 3000;
/** How long a refused sender has to read its refusal. Closing on unread bytes would reset the socket and lose it. */
const LINGER = 1000;

/** HTTPS for the webhooks, with a certificate that can change while it runs. */
export class WebhookServer {
  readonly #routes = new Map<string, Route>();
  readonly #server: Server;
  readonly #log: Logger;
  readonly #clock: Clock;
  readonly #metrics: WebhookMetrics | undefined;
  #pair: KeyPair | undefined;
  #expiry = -Infinity;
  #isDraining = false;

  constructor(log: Logger, clock: Clock, metrics: WebhookMetrics | undefined) {
    this.#metrics = metrics;
    this.#log = log;
    this.#clock = clock;
    const limits = {
      keepAliveTimeout: KEEP_ALIVE,
      requestTimeout: REQUEST_TIMEOUT,
      headersTimeout: HEADERS_TIMEOUT,
      handshakeTimeout: HEADERS_TIMEOUT,
    };
    this.#server = createServer(limits, (request, response) => void this.#answer(request, response));
  }

  /** The certificate that new connections get. */
  get pair(): KeyPair | undefined {
    return this.#pair;
  }

  /** Whether it has a certificate that has not expired. */
  get hasValidCertificate(): boolean {
    return this.#clock.date().getTime() < this.#expiry;
  }

  /** Answers the calls of this path with `route`. */
  serve(path: string, route: Route): void {
    this.#routes.set(path, route);
    this.#metrics?.add(path);
  }

  /** Serves this certificate to new connections. Open connections are not affected. */
  use(pair: KeyPair): void {
    if (pair.cert === this.#pair?.cert) return;
    this.#server.setSecureContext(pair);
    this.#pair = pair;
    this.#expiry = expiryOf(pair.cert);
    this.#log.info({ expires: new Date(this.#expiry).toISOString() }, 'Loaded a certificate');
  }

  /** Resolves to the port. */
  async listen(port: number, host: string | undefined): Promise<number> {
    try {
      await once(this.#server.listen(port, host), 'listening');
    } catch (error) {
      throw new ConfigurationError(
        `The webhooks cannot listen on port ${port}: ${toError(error).message}. Check their options "port" and "host".`,
      );
    }
    return (this.#server.address() as AddressInfo).port;
  }

  /** Goes on answering, but ends each connection with its answer, so that callers move to other replicas. */
  drain(): void {
    this.#isDraining = true;
  }

  async close(): Promise<void> {
    this.drain();
    const closed = new Promise((resolve) => this.#server.close(resolve));
    if (!(await finishesWithin(this.#clock, LAST_REQUESTS, closed))) this.#server.closeAllConnections();
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = request.url?.split('?', 1)[0] ?? '';
    const route = this.#routes.get(path);
    // An unknown path gets no series, since anybody who reaches the port could invent any number of them.
    const record = route && this.#metrics?.begin(path);
    const began = this.#clock.now();
    let status = 200;
    try {
      if (!route) throw new Refusal(404, 'No webhook has this path. Apply the manifests of this version.');
      if (request.method !== 'POST') throw new Refusal(405, 'Use POST.');
      if (!request.headers['content-type']?.startsWith('application/json'))
        throw new Refusal(415, 'Send application/json.');
      response.setHeader('content-type', 'application/json');
      const rest = await route(request, response, () => this.#metrics?.countFailure(path));
      if (this.#isDraining && !response.headersSent) response.setHeader('connection', 'close');
      response.end(rest);
    } catch (error) {
      status = error instanceof Refusal ? error.status : 500;
      this.#refuse(request, response, error);
    }
    record?.(status, this.#clock.now() - began);
  }

  #refuse(request: IncomingMessage, response: ServerResponse, error: unknown): void {
    const { socket } = request;
    if (socket.destroyed) return;
    if (!(error instanceof Refusal)) this.#log.error({ err: toError(error) }, 'A webhook request failed');
    if (response.headersSent) return void socket.destroy();
    const { status, message } =
      error instanceof Refusal ? error : new Refusal(500, "The request failed. See the operator's log.");
    response.statusCode = status;
    response.setHeader('content-type', 'text/plain; charset=utf-8').end(`${message}\n`);
    if (request.complete) return;
    const cancel = this.#clock.setTimer(LINGER, () => socket.destroy());
    socket.once('close', cancel);
    request.resume().once('end', () => {
      cancel();
      socket.off('close', cancel);
    });
  }
}
