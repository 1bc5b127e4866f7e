import { gunzipSync } from 'node:zlib';
import type { Dispatcher } from 'undici';
import { toError } from '../../util/errors.ts';
import type { Batcher } from './batcher.ts';
import { ConnectionError, notJson, toApiError } from '../errors.ts';
import type { Route } from './route.ts';

type Headers = Parameters<NonNullable<Dispatcher.DispatchHandler['onResponseStart']>>[2];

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
  readonly headers?: Headers | undefined;
}

/** A successful response. */
export interface ApiResponse {
  readonly status: number;
  readonly body: Buffer;
}

/**
 * One attempt at a request, as an undici handler.
 * Handling the bytes directly saves the stream object that `request()` would create for each response.
 */
export class Exchange implements Attempt, Dispatcher.DispatchHandler {
  readonly result: Promise<ApiResponse>;
  /** 0 until the server answers. */
  status = 0;
  headers: Headers | undefined;
  readonly #request: ApiRequest;
  readonly #server: string;
  readonly #batcher: Batcher;
  readonly #sentAt = performance.now();
  readonly #chunks: Buffer[] = [];
  #resolve!: (response: ApiResponse) => void;
  #reject!: (error: Error) => void;
  #controller: Dispatcher.DispatchController | undefined;
  /** Why this side aborted the request, if it did. It is reported in place of undici's error. */
  #ownReason: Error | undefined;
  readonly #onAbort: (() => void) | undefined;

  constructor(request: ApiRequest, server: string, batcher: Batcher) {
    this.#batcher = batcher;
    if (!request.stream) batcher.noteSent();
    this.#request = request;
    this.#server = server;
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    const { signal } = request;
    if (signal) signal.addEventListener('abort', (this.#onAbort = () => this.#abort(signal.reason)));
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    try {
      this.#request.signal?.throwIfAborted();
      this.#request.guard?.();
    } catch (reason) {
      this.#abort(reason);
    }
  }

  onResponseStart(_: Dispatcher.DispatchController, status: number, headers: Headers): void {
    this.status = status;
    this.headers = headers;
    if (this.#succeeded) this.#request.stream?.opened();
  }

  onResponseData(_: Dispatcher.DispatchController, chunk: Buffer): void {
    const { stream } = this.#request;
    if (!stream || !this.#succeeded) return void this.#chunks.push(chunk);
    this.#batcher.add(() => {
      if (this.#ownReason) return;
      try {
        stream.received(chunk);
      } catch (reason) {
        this.#reject((this.#ownReason = toError(reason)));
        // An abort from inside undici's parser fails an assertion there. That is slow in a bundle, because Node parses
        // the source file to build the assertion's message. So the abort waits until the parser has returned.
        queueMicrotask(() => this.#abort(reason));
      }
    });
  }

  onResponseEnd(): void {
    this.#end(() => {
      const chunks = this.#chunks;
      let body = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      try {
        if (this.headers?.['content-encoding'] === 'gzip')
          body = gunzipSync(body, { chunkSize: UNZIPPED_CHUNK });
      } catch {
        return this.#reject(notJson());
      }
      if (this.#succeeded) this.#resolve({ status: this.status, body });
      else this.#reject(toApiError(this.status, body.toString(), this.headers?.['retry-after']));
    });
  }

  onResponseError(_: Dispatcher.DispatchController, cause: NodeJS.ErrnoException): void {
    this.#end(() => {
      const message = `No answer from the API server at ${this.#server}: ${cause.message || cause.code}`;
      this.#reject(this.#ownReason ?? new ConnectionError(message, { cause: cause.code }));
    });
  }

  get #succeeded(): boolean {
    return this.status >= 200 && this.status < 300;
  }

  #abort(reason: unknown): void {
    this.#ownReason = toError(reason);
    this.#reject(this.#ownReason);
    this.#controller?.abort(this.#ownReason);
  }

  #end(settle: () => void): void {
    if (!this.#request.stream) this.#batcher.noteEnded(performance.now() - this.#sentAt);
    this.#batcher.add(settle);
    if (this.#onAbort) this.#request.signal?.removeEventListener('abort', this.#onAbort);
  }
}
