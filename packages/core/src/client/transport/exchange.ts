import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { gunzipSync } from 'node:zlib';
import { toError } from '../../util/errors.ts';
import type { Batcher } from './batcher.ts';
import { ConnectionError, notJson, toApiError } from '../errors.ts';
import type { Route } from './route.ts';
import { AnswerTooLargeError, CHUNK_OVERHEAD, LARGEST_ANSWER, type SizeAccount } from './size-limit.ts';

/** The API server gives up on a request after a minute, and its response says more than our timeout would. */
const REQUEST_TIMEOUT = 65_000;
/** The size of zlib's output buffer. A page of a list that fits in one buffer does not have to be joined from pieces. */
const UNZIPPED_CHUNK = 1_200_000;

/** One request to the API server. */
export interface ApiRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly body?: string | undefined;
  readonly contentType?: string | undefined;
  readonly accept?: string | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Called just before the request is written to a socket, after any time in the queue. If it throws, nothing is sent. */
  readonly guard?: (() => void) | undefined;
  /** The user as whom it is sent, in place of any that the kubeconfig impersonates. */
  readonly impersonate?: string | undefined;
  /** The response may be large, so the server may compress it. */
  readonly isBulky?: boolean | undefined;
  /** Joins the pieces of the response's body, in place of `Buffer.concat`. */
  readonly join?: ((pieces: readonly Buffer[]) => Buffer) | undefined;
  /** No user has asked for this kind, so neither a refusal nor a warning of its deprecation is worth reporting. */
  readonly isProbe?: boolean | undefined;
  /** Receives the body of a successful response piece by piece. Such a request, like a watch, may stay open for any time. */
  readonly stream?: { opened(): void; received(chunk: Buffer): void } | undefined;
  /** Makes each attempt on a socket of its own, for a request that switches to another protocol. */
  readonly upgrade?: ((access: ServerAccess) => Attempt) | undefined;
}

/** What it takes to reach the API server on a socket of one's own. */
export interface ServerAccess {
  readonly origin: string;
  readonly route: Route;
  /** The headers that say who is asking. */
  readonly headers: Readonly<Record<string, string | string[]>>;
  /** Aborts when the connection is closed. */
  readonly closing: AbortSignal;
}

/** One attempt at a request. */
export interface Attempt {
  readonly result: Promise<ApiResponse>;
  /** 0 until the server answers. */
  readonly status: number;
  readonly headers?: IncomingHttpHeaders | undefined;
}

/** A successful response. */
export interface ApiResponse {
  readonly status: number;
  readonly body: Buffer;
}

/** One attempt at a request. The `Pool` sends it, and tells it what comes back. */
export class Exchange implements Attempt {
  readonly request: ApiRequest;
  readonly requestHeaders: OutgoingHttpHeaders;
  readonly result: Promise<ApiResponse>;
  /** 0 until the server answers. */
  status = 0;
  headers: IncomingHttpHeaders | undefined;
  hasEnded = false;
  readonly #server: string;
  readonly #batcher: Batcher;
  readonly #sentAt = performance.now();
  readonly #chunks: Buffer[] = [];
  /** Present if the size of the answer is limited. */
  readonly #account: SizeAccount | undefined;
  #received = 0;
  #resolve!: (response: ApiResponse) => void;
  #reject!: (error: Error) => void;
  #cancel: (() => void) | undefined;
  #onEnd: ((exchange: Exchange) => void) | undefined;
  #timeout: NodeJS.Timeout | undefined;
  /** Whether this side has given the request up. What is still waiting in the batcher is then dropped. */
  #isAborted = false;
  readonly #onAbort: (() => void) | undefined;

  constructor(
    request: ApiRequest,
    headers: OutgoingHttpHeaders,
    server: string,
    batcher: Batcher,
    account?: SizeAccount,
  ) {
    this.#account = account;
    this.#batcher = batcher;
    if (!request.stream) batcher.noteSent();
    this.request = request;
    this.requestHeaders = headers;
    this.#server = server;
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    const { signal } = request;
    if (signal) signal.addEventListener('abort', (this.#onAbort = () => this.#abort(signal.reason)));
  }

  get isStream(): boolean {
    return this.request.stream !== undefined;
  }

  /** Its time in the queue is over, and that for an answer begins. `onEnd` is called once, however it ends. */
  admit(onEnd: (exchange: Exchange) => void): void {
    this.#onEnd = onEnd;
    this.#timeout = setTimeout(giveUp, REQUEST_TIMEOUT, this).unref();
  }

  /** Asks the guard, at the last moment before the request is written. */
  maySend(): boolean {
    try {
      if (!this.hasEnded) this.request.guard?.();
    } catch (reason) {
      this.#abort(reason);
    }
    return !this.hasEnded;
  }

  /** Says how to stop the request on the wire. */
  cancelWith(cancel: () => void): void {
    this.#cancel = cancel;
  }

  receiveHeaders(status: number, headers: IncomingHttpHeaders): void {
    if (this.hasEnded) return;
    this.status = status;
    this.headers = headers;
    if (!this.request.stream || !this.#succeeded) return;
    clearTimeout(this.#timeout);
    this.request.stream.opened();
  }

  receiveData(chunk: Buffer): void {
    if (this.hasEnded) return;
    const { stream } = this.request;
    if (!stream || !this.#succeeded) {
      if (this.#account && (this.#received += chunk.length) > LARGEST_ANSWER)
        return this.#abort(new AnswerTooLargeError());
      this.#account?.add(chunk.length + CHUNK_OVERHEAD);
      if (this.#chunks.push(chunk) > 1) this.#timeout?.refresh();
      return;
    }
    this.#batcher.add(() => {
      try {
        if (!this.#isAborted) stream.received(chunk);
      } catch (reason) {
        this.#abort(reason);
      }
    });
  }

  receiveEnd(): void {
    if (!this.#end()) return;
    this.#batcher.add(() => {
      const chunks = this.#chunks.splice(0);
      let body =
        chunks.length === 1 ? (chunks[0] as Buffer) : (this.request.join?.(chunks) ?? Buffer.concat(chunks));
      try {
        if (this.headers?.['content-encoding'] === 'gzip') body = this.#unzip(body);
      } catch (error) {
        return this.#reject(toError(error));
      }
      if (this.#succeeded) this.#resolve({ status: this.status, body });
      else this.#reject(toApiError(this.status, body.toString(), this.headers?.['retry-after']));
    });
  }

  /** No answer has come, or not all of it. */
  fail(error: unknown): void {
    if (!this.#end()) return;
    this.#cancel?.();
    const { message, code } = toError(error) as NodeJS.ErrnoException;
    const text = `No answer from the API server at ${this.#server}: ${message || code}`;
    this.#batcher.add(() => this.#reject(new ConnectionError(text, { cause: code })));
  }

  #unzip(zipped: Buffer): Buffer {
    let body: Buffer;
    try {
      const maxOutputLength = this.#account && LARGEST_ANSWER;
      body = gunzipSync(zipped, { chunkSize: UNZIPPED_CHUNK, maxOutputLength });
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
        ? new AnswerTooLargeError()
        : notJson();
    }
    this.#account?.addOrThrow(body.length);
    return body;
  }

  get #succeeded(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  #abort(reason: unknown): void {
    this.#isAborted = true;
    this.#reject(toError(reason));
    if (this.#end()) this.#cancel?.();
  }

  /** Returns false if it has ended before. */
  #end(): boolean {
    if (this.hasEnded) return false;
    this.hasEnded = true;
    clearTimeout(this.#timeout);
    if (!this.request.stream) this.#batcher.noteEnded(performance.now() - this.#sentAt);
    if (this.#onAbort) this.request.signal?.removeEventListener('abort', this.#onAbort);
    this.#onEnd?.(this);
    return true;
  }
}

function giveUp(exchange: Exchange): void {
  exchange.fail(new Error(`It was silent for ${REQUEST_TIMEOUT / 1000} s.`));
}
