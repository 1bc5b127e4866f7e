import { once } from 'node:events';
import { connect, constants, type ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import { REFUSED_STREAM } from '../errors.ts';
import type { Exchange } from './exchange.ts';

/** A connection that is silent for this long is pinged, and is given up if it stays silent for as long again. */
const HEALTH_CHECK_INTERVAL = 15_000;
/** The bytes that the server may send ahead, for each response and in all. The default of 64 KiB slows down lists. */
const STREAM_WINDOW = 4 * 2 ** 20;
const CONNECTION_WINDOW = 64 * 2 ** 20;
/** In megabytes. Node counts unsent bodies towards it, and beyond its default of 10 it would reset streams. */
const MAX_SESSION_MEMORY = 1000;

const EVENTS = ['response', 'data', 'end', 'error', 'close'];

/** The same code as an HTTP/1.1 socket gives when it closes under a request. */
const lost = (message: string): Error => Object.assign(new Error(message), { code: 'ECONNRESET' });

/** One socket that carries many requests and watches at once. */
export class Http2Connection {
  readonly #session: ClientHttp2Session;
  readonly #pathPrefix: string;
  #streams = 0;
  #maxStreams = 0;

  constructor(origin: URL, socket: Socket, pathPrefix: string) {
    this.#pathPrefix = pathPrefix;
    const session = (this.#session = connect(origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW },
      maxSessionMemory: MAX_SESSION_MEMORY,
    }));
    // The streams are told too, and they report it.
    session.on('error', () => {});
    session.once('connect', () => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW));
    session.on('remoteSettings', ({ maxConcurrentStreams = Infinity }) => {
      this.#maxStreams = Math.max(1, maxConcurrentStreams);
    });
    this.#checkHealth(socket);
  }

  get isClosed(): boolean {
    return this.#session.destroyed;
  }

  /** A server that is shutting down sends GOAWAY. The session is then `closed`: it only finishes what it has begun. */
  get hasRoom(): boolean {
    return this.#streams < this.#maxStreams && !this.#session.closed && !this.#session.destroyed;
  }

  /** Waits until the server has said how many streams it takes. */
  async opened(): Promise<void> {
    await Promise.race([once(this.#session, 'remoteSettings'), once(this.#session, 'close')]);
    if (!this.hasRoom) throw lost('The server closed the connection.');
    this.#session.unref();
  }

  send(exchange: Exchange): void {
    if (!exchange.maySend()) return;
    const { method, path, body } = exchange.request;
    const stream = this.#session.request(
      { ':method': method, ':path': this.#pathPrefix + path, ...exchange.requestHeaders },
      { endStream: body === undefined },
    );
    // An idle connection must not keep a script from ending.
    if (this.#streams++ === 0) this.#session.ref();
    let failure: Error | undefined;
    exchange.cancelWith(() => stream.close(constants.NGHTTP2_CANCEL));
    stream.on('response', (headers) => exchange.receiveHeaders(headers[':status'] ?? 0, headers));
    stream.on('data', (chunk: Buffer) => exchange.receiveData(chunk));
    // Node also ends a stream whose connection is lost. Only the code tells that the body is not whole.
    stream.on('end', () => !stream.rstCode && exchange.status !== 0 && exchange.receiveEnd());
    stream.on('error', (error: Error) => (failure = error));
    stream.on('close', () => {
      if (--this.#streams === 0) this.#session.unref();
      // A stream has a native half, so only a full collection frees it. Until then it must hold on to nothing.
      for (const event of EVENTS) stream.removeAllListeners(event);
      if (exchange.hasEnded) return;
      const error = lost(failure?.message ?? 'The connection was closed.');
      const isRefused = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM;
      exchange.fail(isRefused ? Object.assign(error, { code: REFUSED_STREAM }) : error);
    });
    if (body !== undefined) stream.end(body);
  }

  destroy(reason = 'The client is closed.'): void {
    this.#session.destroy(new Error(reason), constants.NGHTTP2_NO_ERROR);
  }

  /**
   * A load balancer or a node can vanish without closing the socket, and every request would then time out on it.
   * The timer is a real one, whatever the injected clock says, because it is part of the I/O.
   */
  #checkHealth(socket: Socket): void {
    let bytesRead = socket.bytesRead;
    let wasSilent = false;
    const check = (): void => {
      if (this.isClosed) return;
      const isSilent = socket.bytesRead === bytesRead;
      if (isSilent && (wasSilent || this.#streams === 0)) return this.destroy('The server answers no ping.');
      if (isSilent) this.#session.ping(() => {});
      [bytesRead, wasSilent] = [socket.bytesRead, isSilent];
    };
    // After a pause of this process, the answer may be waiting unread. `setImmediate` lets it be read first.
    const timer = setInterval(() => setImmediate(check), HEALTH_CHECK_INTERVAL).unref();
    this.#session.once('close', () => {
      clearInterval(timer);
      // Node would wait for the peer to close its side, which a dead one never does.
      socket.destroy();
    });
  }
}
