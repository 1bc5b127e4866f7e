import { writeSync } from 'node:fs';
import { pino, type DestinationStream, type Level } from 'pino';
import type { Logger } from '../util/logger.ts';

/** The logger of an operator that was given none: JSON lines, or text for people on a terminal. */
export function createDefaultLogger(level: Level | 'silent'): Logger {
  const options = {
    level,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  if (process.stdout.isTTY) return pino(options, readableDestination());
  // A test or a process manager that has replaced `write` expects the lines to pass through it.
  return pino(options, Object.hasOwn(process.stdout, 'write') ? process.stdout : standardOutput);
}

/** Loaded only here, so that an operator in a pod does not pay for it. */
function readableDestination(): DestinationStream {
  let format: ((line: string) => string) | undefined;
  const loaded = import('pino-pretty').then(
    ({ prettyFactory }) => (format = prettyFactory({ singleLine: true })),
  );
  const print = (line: string): void => void process.stdout.write(format?.(line) ?? line);
  return { write: (line) => (format ? print(line) : void loaded.finally(() => print(line))) };
}

/** How much may wait for a reader that is behind. Further lines are dropped and counted. */
const MAX_WAITING_BYTES = 4 * 2 ** 20;
const RETRY_MILLISECONDS = 20;
/** How long a process that is exiting waits for the reader to take the last lines. */
const EXIT_MILLISECONDS = 2000;

/**
 * Writes log lines to standard output. A reader that stalls, such as a log collector with a full disk, costs a bounded
 * amount of memory and cannot keep the process from exiting. Neither `process.stdout` nor pino's own destination
 * allows that: both keep the process alive until all that they were given is written.
 */
class LogOutput implements DestinationStream {
  /** Oldest first. The first may be the rest of a line that is partly written. */
  #waiting: Buffer[] = [];
  #waitingBytes = 0;
  #dropped = 0;
  /** Present while lines wait. */
  #retries: NodeJS.Timeout | undefined;

  write(line: string): void {
    // Once lines are dropped, all are until the reader has caught up, so that the log has one gap and not many.
    if (this.#dropped > 0 || this.#waitingBytes > MAX_WAITING_BYTES) {
      this.#dropped++;
      return;
    }
    this.#enqueue(line);
    this.#flush();
  }

  #enqueue(line: string): void {
    const bytes = Buffer.from(line);
    this.#waiting.push(bytes);
    this.#waitingBytes += bytes.length;
  }

  /** Writes as much as the reader takes now, and arranges to try the rest later. */
  readonly #flush = (): void => {
    let done = 0;
    for (const bytes of this.#waiting) {
      const written = writeSome(bytes);
      this.#waitingBytes -= written;
      if (written < bytes.length) {
        this.#waiting[done] = bytes.subarray(written);
        break;
      }
      done++;
    }
    if (done > 0) this.#waiting = this.#waiting.slice(done);
    if (this.#waiting.length > 0) this.#startRetrying();
    else if (this.#dropped > 0) this.#reportDropped();
    else this.#stopRetrying();
  };

  #reportDropped(): void {
    const dropped = this.#dropped;
    this.#dropped = 0;
    const msg = `${dropped} log lines were dropped, because standard output was not read fast enough`;
    this.write(`${JSON.stringify({ level: 'warn', time: new Date().toISOString(), dropped, msg })}\n`);
  }

  #startRetrying(): void {
    if (this.#retries) return;
    this.#retries = setInterval(this.#flush, RETRY_MILLISECONDS).unref();
    process.on('exit', this.#flushBeforeExit);
  }

  #stopRetrying(): void {
    if (!this.#retries) return;
    clearInterval(this.#retries);
    this.#retries = undefined;
    process.off('exit', this.#flushBeforeExit);
  }

  /** The event loop has ended by now, so this waits by blocking. */
  readonly #flushBeforeExit = (): void => {
    const deadline = performance.now() + EXIT_MILLISECONDS;
    const neverSignalled = new Int32Array(new SharedArrayBuffer(4));
    while (this.#waiting.length > 0 && performance.now() < deadline) {
      Atomics.wait(neverSignalled, 0, 0, 1);
      this.#flush();
    }
  };
}

/** Returns how many of the bytes need no further attempt. */
function writeSome(bytes: Buffer): number {
  try {
    // Node puts a pipe into non-blocking mode when `process.stdout` is first read. A worker thread has no `fd`.
    return writeSync(process.stdout.fd ?? 1, bytes);
  } catch (error) {
    // Any other error, such as a closed pipe or a full disk, loses the line but must not stop the operator.
    return (error as NodeJS.ErrnoException).code === 'EAGAIN' ? 0 : bytes.length;
  }
}

/** Shared by all operators of a process, so that none writes into the middle of another's line. */
const standardOutput: DestinationStream = new LogOutput();
