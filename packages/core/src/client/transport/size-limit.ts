/** The most bytes in one answer or watch event. The largest object that Kubernetes stores is far smaller. */
export const LARGEST_ANSWER = 8 * 2 ** 20;

/** What an object takes in memory besides its text. Without it, a flood of empty objects would count for nothing. */
export const OBJECT_OVERHEAD = 1024;

/** The same for a Buffer, since a server can cut an answer into pieces of one byte. */
export const CHUNK_OVERHEAD = 200;

/** A server has sent more than a {@link SizeLimit} allows. */
export class TooLargeError extends Error {
  override readonly name = 'TooLargeError';
}

/** One answer or watch event exceeds {@link LARGEST_ANSWER}. */
export class AnswerTooLargeError extends TooLargeError {
  constructor() {
    super(`It has sent an answer of more than ${LARGEST_ANSWER / 2 ** 20} MiB.`);
  }
}

/** One holder's share of a {@link SizeLimit}. */
export interface SizeAccount {
  /** Counts more bytes, or fewer. */
  add(bytes: number): void;
  /** Counts more bytes, and throws beyond the limit. It is for work that could go on for long without yielding. */
  addOrThrow(bytes: number): void;
  /** Gives back all that this account has counted. */
  clear(this: void): void;
}

/**
 * Bounds the memory that a server which is not trusted can take up. Whatever keeps bytes from that server, be it an
 * answer that is arriving, a list or a cache, counts them here for as long as it keeps them.
 */
export class SizeLimit {
  readonly #maxBytes: number;
  readonly #onExceeded: (error: TooLargeError) => void;
  #bytes = 0;

  /** `onExceeded` has to make the holders let go. */
  constructor(maxBytes: number, onExceeded: (error: TooLargeError) => void) {
    this.#maxBytes = maxBytes;
    this.#onExceeded = onExceeded;
  }

  newAccount(): SizeAccount {
    let own = 0;
    const add = (bytes: number): TooLargeError | undefined => {
      own += bytes;
      this.#bytes += bytes;
      if (bytes <= 0 || this.#bytes <= this.#maxBytes) return undefined;
      const error = new TooLargeError(
        `Its objects and answers take more than the ${this.#maxBytes} bytes that the fleet's option "maxBytes" allows.`,
      );
      this.#onExceeded(error);
      return error;
    };
    const addOrThrow = (bytes: number): void => {
      const error = add(bytes);
      if (error) throw error;
    };
    return { add, addOrThrow, clear: () => add(-own) };
  }
}
