// This module is imported dynamically, when the first command is run. A dynamic import of client-node itself would
// keep a bundler from dropping the parts of it that are not used.
import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { Exec, KubeConfig, type V1Status } from '@kubernetes/client-node';
import { WebSocket } from 'ws';
import type { ResourceID } from '../../resource/object.ts';
import { toError } from '../../util/errors.ts';
import { ApiError, ConnectionError, toApiError, type Status } from '../errors.ts';
import { withoutValues } from '../redaction.ts';
import type { ApiResponse, Attempt, ServerAccess } from '../transport/exchange.ts';
import { LARGEST_ANSWER } from '../transport/size-limit.ts';
import { withRoute } from '../transport/route.ts';
import type { ExecResult } from './types.ts';

/** A command, checked and ready to be sent. */
export interface ExecCall {
  readonly pod: ResourceID;
  readonly container: string | undefined;
  readonly command: readonly string[];
  readonly stdin: string | Uint8Array | undefined;
  readonly encoding: BufferEncoding;
  readonly maxBytes: number;
  /** Names the command at the start of a sentence. */
  readonly subject: string;
  /** The words of the command that no error may quote. */
  readonly hidden: readonly string[];
  readonly guard: (() => void) | undefined;
  readonly signal: AbortSignal;
}

/** Only this version of Kubernetes' streaming protocol can tell a command that its input has ended. */
const WITH_INPUT = ['v5.channel.k8s.io'];
const WITHOUT_INPUT = [...WITH_INPUT, 'v4.channel.k8s.io'];
const INPUT_CHUNK = 32 * 1024;
const HANDSHAKE_TIMEOUT = 65_000;
/** Load balancers drop a connection that is silent for a minute, as that of a long command may be. */
const PING_INTERVAL = 20_000;

/**
 * One attempt at a command. client-node's `Exec` speaks the protocol, and this class gives it the WebSocket. Its own
 * socket would ignore the route, the guard and the signal, and would drop the server's reason for a refusal.
 * The body of the result is the JSON of an {@link ExecResult}.
 */
export class ExecSession implements Attempt {
  readonly result: Promise<ApiResponse>;
  status = 0;
  readonly #call: ExecCall;
  readonly #access: ServerAccess;
  /** Aborts when the attempt is over, for whatever reason. */
  readonly #end = new AbortController();
  #resolve!: (response: ApiResponse) => void;
  #reject!: (error: Error) => void;
  #bytes = 0;

  constructor(call: ExecCall, access: ServerAccess) {
    this.#call = call;
    this.#access = access;
    this.result = new Promise<ApiResponse>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    }).finally(() => this.#end.abort());
    const listening = { signal: this.#end.signal };
    call.signal.addEventListener('abort', () => this.#fail(call.signal.reason), listening);
    const onClosing = (): void => this.#fail(new ConnectionError('The client is closed.'));
    access.closing.addEventListener('abort', onClosing, listening);
    this.#run().catch((error: unknown) => this.#fail(error));
  }

  async #run(): Promise<void> {
    const { pod, container = '', command, stdin, encoding } = this.#call;
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    const onStatus = (status: V1Status): void => {
      const result: ExecResult = {
        exitCode: this.#exitCodeIn(status),
        stdout: Buffer.concat(stdout).toString(encoding),
        stderr: Buffer.concat(stderr).toString(),
      };
      this.#resolve({ status: 200, body: Buffer.from(JSON.stringify(result)) });
    };
    await new Exec(new KubeConfig(), { connect: (path, _, onData) => this.#connect(path, onData) }).exec(
      encodeURIComponent(pod.namespace ?? ''),
      encodeURIComponent(pod.name),
      container,
      [...command],
      this.#collectInto(stdout),
      this.#collectInto(stderr),
      stdin === undefined ? null : Readable.from(chunksOf(Buffer.from(stdin))),
      false,
      onStatus,
    );
  }

  #connect(path: string, onData: ((channel: number, data: Buffer) => boolean) | null): Promise<WebSocket> {
    const { origin, route, headers } = this.#access;
    const { signal } = this.#end;
    const { stdin, subject } = this.#call;
    const socket = new WebSocket(origin + path, stdin === undefined ? WITHOUT_INPUT : WITH_INPUT, {
      agent: withRoute(new (origin.startsWith('https:') ? https : http).Agent(), route, signal),
      headers: { 'user-agent': 'steersman', ...route.headers },
      handshakeTimeout: HANDSHAKE_TIMEOUT,
      perMessageDeflate: false,
      maxPayload: LARGEST_ANSWER,
      finishRequest: (request) => {
        request.path = route.pathPrefix + request.path;
        for (const [name, value] of Object.entries(headers)) request.setHeader(name, value);
        request.once('socket', () => this.#sendIfAllowed(request));
      },
    });
    const pings = setInterval(() => socket.readyState === socket.OPEN && socket.ping(), PING_INTERVAL);
    signal.addEventListener('abort', () => {
      clearInterval(pings);
      socket.terminate();
    });
    const lost = (reason: string): void =>
      this.#fail(new ConnectionError(`${subject} may or may not have run: ${reason}`));
    socket.on('error', (error: NodeJS.ErrnoException) => lost(error.message || String(error.code)));
    socket.on('close', () => lost('the connection closed before its exit code came.'));
    socket.on('unexpected-response', (_, response) => void this.#reportRefusal(response));
    socket.on('message', (data: Buffer) => {
      try {
        onData?.(data.readUint8(0), data.subarray(1));
      } catch (error) {
        this.#fail(error);
      }
    });
    return new Promise((resolve) =>
      socket.on('open', () => {
        this.status = 101;
        resolve(socket);
      }),
    );
  }

  /** Connecting takes time, so the guard is asked once the socket is open. */
  #sendIfAllowed(request: ClientRequest): void {
    try {
      this.#call.signal.throwIfAborted();
      this.#call.guard?.();
      request.end();
    } catch (error) {
      this.#fail(error);
    }
  }

  async #reportRefusal(response: IncomingMessage): Promise<void> {
    this.status = response.statusCode ?? 0;
    let length = 0;
    const reading = text(response);
    response.on('data', (chunk: Buffer) => (length += chunk.length) > LARGEST_ANSWER && response.destroy());
    const body = await reading.catch(() => '');
    this.#fail(toApiError(this.status, body, response.headers['retry-after']));
  }

  #collectInto(chunks: Buffer[]): Writable {
    const { maxBytes, subject } = this.#call;
    return new Writable({
      write: (chunk: Buffer, _, done) => {
        this.#bytes += chunk.length;
        if (this.#bytes <= maxBytes) chunks.push(chunk);
        else {
          const remedy = 'Have it print less, or raise "maxBytes".';
          this.#fail(new Error(`${subject} printed more than ${maxBytes} bytes. ${remedy}`));
        }
        done();
      },
    });
  }

  /** Throws if the command has no exit code, as when the container has no such program. */
  #exitCodeIn(status: V1Status): number {
    if (status.status === 'Success') return 0;
    const exitCode = Number(status.details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message);
    if (Number.isInteger(exitCode)) return exitCode;
    const message = `${this.#call.subject} failed: ${status.message}`;
    // The command may have started, so the code must not be one after which a request is repeated.
    throw new ApiError({ ...(status as Status), code: 500, message });
  }

  #fail(reason: unknown): void {
    const { hidden } = this.#call;
    this.#reject(reason instanceof ApiError ? withoutValues(reason, hidden) : toError(reason));
  }
}

function* chunksOf(input: Buffer): Generator<Buffer> {
  for (let start = 0; start < input.length; start += INPUT_CHUNK)
    yield input.subarray(start, start + INPUT_CHUNK);
}
