import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { ServerResponse, validateHeaderName, validateHeaderValue, type IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeConfig } from '@kubernetes/client-node';
import type { Duration, KubeConfigSource } from '@steersman/core';
import {
  createLoopbackCertificate,
  createToken,
  loopbackAccess,
  writeKubeConfig,
  type Certificate,
} from '../cluster/credentials.ts';
import { toMilliseconds } from '@steersman/core/tooling';
import { Exchange, statusObject, type Answer } from './exchange.ts';
import { describeRequest, toPredicate, type ProxiedRequest, type RequestFilter } from './request.ts';
import { Rule, type Effects, type FaultRule, type Phase, type RuleOptions } from './rule.ts';
import { Upstream } from './upstream.ts';

/** Options of a fault that can strike in several phases. */
export interface PhaseOptions<P extends Phase = Phase> extends RuleOptions {
  /** Default: `'request'`. */
  phase?: P;
}

const PHASES: readonly Phase[] = ['request', 'response', 'events'];
const EXPIRED: Answer = { status: 410, message: 'too old resource version (from the fault proxy)' };

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

function phaseOf({ phase = 'request' }: PhaseOptions, allowed = PHASES): Phase {
  if (allowed.includes(phase)) return phase;
  throw new TypeError(`phase: "${phase}" is none of ${allowed.join(', ')}.`);
}

/**
 * Stands between a client and the API server, records the requests, and injects faults. It listens on loopback
 * and serves only those who have its kubeconfig. Rules strike in the order in which they were added.
 */
export class FaultProxy {
  /** Give this to the operator under test. */
  readonly kubeConfig: KubeConfig;
  /** The same as a file. */
  readonly kubeConfigPath: string;
  readonly #server: Server;
  readonly #upstream: Upstream;
  readonly #authorization: Buffer;
  readonly #rules = new Set<Rule>();
  readonly #sockets = new Set<Socket>();
  readonly #exchanges = new Set<Exchange>();
  #log: ProxiedRequest[] = [];
  #stopped: Promise<unknown> | undefined;

  private constructor(server: Server, certificate: Certificate, target: KubeConfigSource, folder: string) {
    const token = createToken();
    const access = loopbackAccess((server.address() as AddressInfo).port, certificate, token);
    this.#upstream = new Upstream(target);
    ({ kubeConfig: this.kubeConfig, path: this.kubeConfigPath } = writeKubeConfig(folder, {
      ...access,
      namespace: this.#upstream.namespace,
    }));
    this.#authorization = digest(`Bearer ${token}`);
    this.#server = server;
    server.on('connection', (socket: Socket) => {
      this.#sockets.add(socket);
      socket.once('close', () => this.#sockets.delete(socket));
    });
    server.on('request', (request, response) => {
      this.#serve(request, response).catch(() => response.destroy());
    });
    server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
      socket.on('error', () => {}).unshift(head);
      // Node hands over the bare socket. With a response on it, the request meets the rules like any other.
      const response = new ServerResponse(request).once('finish', () => socket.end());
      response.shouldKeepAlive = false;
      response.assignSocket(socket);
      this.#serve(request, response).catch(() => response.destroy());
    });
  }

  /** Use `cluster.startProxy()`. */
  static async start(target: KubeConfigSource, folder: string): Promise<FaultProxy> {
    const certificate = await createLoopbackCertificate();
    // Like the API server, it leaves idle connections open.
    const server = createServer({ ...certificate, keepAliveTimeout: 0 }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    try {
      return new FaultProxy(server, certificate, target, folder);
    } catch (error) {
      server.close();
      throw error;
    }
  }

  /** The requests so far, in order of arrival. */
  requests(filter: RequestFilter = {}): ProxiedRequest[] {
    return this.#log.filter(toPredicate(filter));
  }

  /** How many requests have arrived. */
  count(filter: RequestFilter = {}): number {
    return this.requests(filter).length;
  }

  /** Forgets the requests so far. */
  clearLog(): void {
    this.#log = [];
  }

  /** How many connections clients hold open. */
  get openSockets(): number {
    return this.#sockets.size;
  }

  /** How many watches clients hold open, stalled ones included. */
  openWatches(filter: RequestFilter = {}): number {
    const open = [...this.#exchanges].map(({ request }) => request);
    return open.filter(toPredicate({ verb: 'watch', status: 200 })).filter(toPredicate(filter)).length;
  }

  /** Makes requests, responses or watch events late by `duration`. */
  delay(filter: RequestFilter, duration: Duration, options: PhaseOptions = {}): FaultRule {
    const time = toMilliseconds(duration, 'duration');
    const pause: Effects[Phase] = (_, removed) =>
      Promise.race([sleep(time, undefined, { ref: false }), removed]);
    return this.#add(filter, { [phaseOf(options)]: pause }, options);
  }

  /** Keeps requests, responses or watch events back until `release()`. */
  hold(filter: RequestFilter, options: PhaseOptions = {}): FaultRule {
    const pause: Effects[Phase] = (_, removed) => removed;
    return this.#add(filter, { [phaseOf(options)]: pause }, options);
  }

  /** Makes open watches and new requests go silent for good, with their sockets open. */
  stall(filter: RequestFilter, options: RuleOptions = {}): FaultRule {
    const stall = (exchange: Exchange) => exchange.stall();
    return this.#add(filter, { open: stall, request: stall }, options);
  }

  /**
   * Closes the sockets of open watches and new requests. In the phase `'response'` the server has acted and its
   * answer is lost; in `'events'` a watch is cut in place of its next event.
   */
  cut(filter: RequestFilter, options: PhaseOptions = {}): FaultRule {
    const cut = (exchange: Exchange) => exchange.cut();
    const phase = phaseOf(options);
    return this.#add(filter, phase === 'request' ? { open: cut, request: cut } : { [phase]: cut }, options);
  }

  /**
   * Tells watches, open ones too, that their version is too old: by an ERROR event, or with `as: 'http'` by
   * ending them and answering their next attempt with a 410. Lists get the 410 only for a page after the first.
   */
  expire(filter: RequestFilter, options: RuleOptions & { as?: 'event' | 'http' } = {}): FaultRule {
    const matches = toPredicate(filter);
    const canExpire = (request: ProxiedRequest) =>
      (request.verb === 'watch' || Boolean(request.query['continue'])) && matches(request);
    const isEvent = options.as !== 'http';
    const expire = (exchange: Exchange) =>
      isEvent && exchange.request.verb === 'watch'
        ? exchange.endWatch({ type: 'ERROR', object: statusObject(EXPIRED) })
        : exchange.answer(EXPIRED);
    const rule = this.#add(
      canExpire,
      isEvent ? { open: expire, request: expire } : { request: expire },
      options,
    );
    if (!isEvent) this.endWatches(filter);
    return rule;
  }

  /** Answers with a status, by default with a Status object. In the phase `'response'` the server has acted. */
  respond(
    filter: RequestFilter,
    answer: Answer,
    options: PhaseOptions<'request' | 'response'> = {},
  ): FaultRule {
    if (!Number.isInteger(answer.status) || answer.status < 200 || answer.status > 599) {
      throw new TypeError(`status: ${answer.status} is not an HTTP status; pass one as in { status: 503 }.`);
    }
    for (const [name, value] of Object.entries(answer.headers ?? {})) {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    }
    const respond = (exchange: Exchange) => exchange.answer(answer);
    return this.#add(filter, { [phaseOf(options, ['request', 'response'])]: respond }, options);
  }

  /** Sends responses and events, of open watches too, in pieces of `size` bytes. A function gives each size. */
  rechunk(filter: RequestFilter, size: number | (() => number), options: RuleOptions = {}): FaultRule {
    const rechunk: Effects[Phase] = (exchange, removed) => {
      exchange.chunkSize = typeof size === 'function' ? size : () => size;
      void removed.then(() => (exchange.chunkSize = undefined));
    };
    return this.#add(filter, { open: rechunk, response: rechunk }, options);
  }

  /** Ends the open watches in good order, as the server does when their time is up. */
  endWatches(filter: RequestFilter = {}): void {
    const matches = toPredicate(filter);
    for (const exchange of this.#liveWatches()) if (matches(exchange.request)) exchange.endWatch();
  }

  /** Closes every connection, idle ones too, as a load balancer does when it fails over. */
  closeSockets(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Removes every rule. */
  clearRules(): void {
    for (const rule of this.#rules) rule.remove();
    this.#rules.clear();
  }

  /** Closes the port and every connection. Requests that are held never reach the server. */
  async stop(): Promise<void> {
    this.#stopped ??= new Promise((resolve) => this.#server.close(resolve));
    this.#upstream.close();
    this.closeSockets();
    this.clearRules();
    rmSync(this.kubeConfigPath, { force: true });
    await this.#stopped;
  }

  #liveWatches(): Exchange[] {
    return [...this.#exchanges].filter((exchange) => exchange.isLiveWatch);
  }

  #add(filter: RequestFilter, effects: Effects, options: RuleOptions): FaultRule {
    const rule = new Rule(filter, effects, options);
    this.#rules.add(rule);
    for (const exchange of this.#liveWatches()) rule.strike('open', exchange);
    return rule;
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url = '', headers } = incoming;
    const isAuthorized = timingSafeEqual(digest(headers.authorization ?? ''), this.#authorization);
    const body = isAuthorized ? await buffer(incoming) : Buffer.alloc(0);
    const exchange = new Exchange(
      describeRequest(method, url, headers, body.toString()),
      response,
      this.#rules,
    );
    this.#log.push(exchange.request);
    if (!isAuthorized) return exchange.answer({ status: 401 });
    if (!url.startsWith('/')) return exchange.answer({ status: 400 });
    if (response.destroyed) return;
    this.#exchanges.add(exchange);
    response.once('close', () => this.#exchanges.delete(exchange));
    await exchange.run(() => this.#upstream.forward(incoming, body));
  }
}
