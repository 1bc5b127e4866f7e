import { STATUS_CODES, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { ProxiedRequest } from './request.ts';
import type { Phase, Rule } from './rule.ts';

/** An answer that the proxy gives in the server's place. */
export interface Answer {
  status: number;
  headers?: Record<string, string>;
  /** The `reason` of the Status object. Default: the one that the API server gives with this status. */
  reason?: string;
  message?: string;
  /** Replaces the Status object. Text is sent as it is, anything else as JSON. */
  body?: unknown;
}

const NEWLINE = 0x0a;
const REASONS: Record<number, string> = {
  410: 'Expired',
  422: 'Invalid',
  500: 'InternalError',
  504: 'Timeout',
};

/** The Status object with which the API server reports a failure. */
export function statusObject({ status, reason, message }: Answer, request?: ProxiedRequest): object {
  // Clients tell a missing object from a missing kind by the details.
  const details = request?.name
    ? { name: request.name, group: request.group, kind: request.resource }
    : undefined;
  return {
    kind: 'Status',
    apiVersion: 'v1',
    metadata: {},
    status: 'Failure',
    message: message ?? `${STATUS_CODES[status]} (from the fault proxy)`,
    reason: reason ?? REASONS[status] ?? STATUS_CODES[status]?.replace(/\W/g, ''),
    details,
    code: status,
  };
}

/** Without the headers that belong to one connection. */
export function endToEnd(headers: OutgoingHttpHeaders): OutgoingHttpHeaders {
  const hopByHop = /^(connection|keep-alive|transfer-encoding|content-length|upgrade|host|expect)$/;
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !hopByHop.test(name)));
}

/** One request on its way through the proxy, and what faults can do to it. */
export class Exchange {
  readonly request: ProxiedRequest;
  /** Gives the size of each piece that is sent. */
  chunkSize: (() => number) | undefined;
  readonly #response: ServerResponse;
  readonly #rules: ReadonlySet<Rule>;
  /** Once a fault has taken over, nothing more passes in either direction. */
  #isTaken = false;
  #upstream: IncomingMessage | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  #writing: Promise<void> = Promise.resolve();

  constructor(request: ProxiedRequest, response: ServerResponse, rules: ReadonlySet<Rule>) {
    this.request = request;
    this.#response = response;
    this.#rules = rules;
    response.once('close', () => this.#upstream?.destroy());
  }

  /** Whether it is a watch that the server has accepted, and that still delivers. */
  get isLiveWatch(): boolean {
    return (
      this.request.verb === 'watch' &&
      this.request.status === 200 &&
      this.#response.headersSent &&
      !this.#isTaken
    );
  }

  /** Takes the request through the rules to the server, and the response back. */
  async run(forward: () => Promise<IncomingMessage>): Promise<void> {
    if (!(await this.#pass('request'))) return;
    // A held write reaches the server even if its sender has given up, as it can on a real network.
    const upstream = await forward();
    this.#upstream = upstream;
    this.request.status = upstream.statusCode;
    upstream.on('error', () => {});
    if (upstream.statusCode === 101) return this.#tunnel(upstream);
    if (!(await this.#pass('response')) || this.#response.destroyed) return void upstream.destroy();

    this.#response.writeHead(upstream.statusCode ?? 502, endToEnd(upstream.headers)).flushHeaders();
    const isWatch = this.isLiveWatch;
    const isJson = upstream.headers['content-type']?.includes('json') ?? false;
    try {
      for await (const piece of isWatch && isJson ? lines(upstream) : upstream) {
        // Each event meets the rules as it arrives, so that delays do not add up, and leaves in its turn.
        const passed = isWatch ? this.#pass('events') : undefined;
        passed?.catch(() => this.cut());
        this.#inTurn(async () => (await passed) !== false && this.#write(piece as Buffer));
      }
      this.#inTurn(() => this.#response.end());
    } catch {
      this.#inTurn(() => this.cut());
    }
  }

  /** Closes the client's socket. */
  cut(): void {
    this.#take();
    this.#response.destroy();
  }

  /** Goes silent for good, with the socket open. A watch gets its headers first. */
  stall(): void {
    this.#take();
    if (this.request.verb === 'watch') this.#startStream();
  }

  /** Ends a watch in good order, after one last event if there is one. */
  endWatch(event?: object): void {
    this.#take();
    this.#startStream();
    // Behind the event that is being written, which must not be torn, but not behind those that are held.
    void this.#writing.then(() => this.#response.end(event && `${JSON.stringify(event)}\n`));
  }

  /** Answers in the server's place. */
  answer(answer: Answer): void {
    this.#take();
    const { status, headers, body = statusObject(answer, this.request) } = answer;
    const isText = typeof body === 'string';
    this.request.status = status;
    this.#response.setHeader('content-type', isText ? 'text/plain' : 'application/json');
    this.#response.writeHead(status, headers).end(isText ? body : JSON.stringify(body));
  }

  /** Once the server has switched protocols, as it does for an exec, bytes pass unread in both directions. */
  async #tunnel({ socket: server, headers }: IncomingMessage): Promise<void> {
    const client = (await this.#pass('response')) ? this.#response.socket : undefined;
    if (!client || client.destroyed) return void server.destroy();
    this.#response.writeHead(101, headers).flushHeaders();
    client.once('close', () => server.destroy()).pipe(server);
    server.once('close', () => client.end()).pipe(client);
  }

  #take(): void {
    this.#isTaken = true;
    this.#upstream?.destroy();
  }

  #startStream(): void {
    if (this.#response.headersSent) return;
    this.request.status = 200;
    this.#response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  }

  async #pass(phase: Phase): Promise<boolean> {
    for (const rule of this.#rules) {
      if (this.#isTaken) break;
      await rule.strike(phase, this);
    }
    return !this.#isTaken;
  }

  #inTurn(step: () => unknown): void {
    this.#queue = this.#queue.then(() => this.#isTaken || step()).catch(() => this.cut());
  }

  #write(data: Buffer): Promise<void> {
    const writePieces = async () => {
      for (let at = 0; at < data.length && !this.#response.destroyed;) {
        const size = Math.max(1, Math.floor(this.chunkSize?.() ?? data.length) || 1);
        this.#response.write(data.subarray(at, (at += size)));
        if (this.chunkSize) await nextTurn();
      }
    };
    return this.#isTaken ? this.#writing : (this.#writing = writePieces());
  }
}

/** The lines of a stream, each with its line break. */
async function* lines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pending: Buffer[] = [];
  for await (let chunk of chunks) {
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE)) {
      yield Buffer.concat([...pending, chunk.subarray(0, end + 1)]);
      pending = [];
      chunk = chunk.subarray(end + 1);
    }
    pending.push(chunk);
  }
}
