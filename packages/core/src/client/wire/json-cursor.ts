import { notJson } from '../errors.ts';

/** The byte of `,`. */
export const COMMA = 0x2c;
/** The byte of `{`. */
export const OPEN_OBJECT = 0x7b;
const OPEN_LIST = 0x5b;
const QUOTE = 0x22;
const SPACE = 0x20;
const BACKSLASH = 0x5c;
const CLOSE_LIST = 0x5d;
const CLOSE_OBJECT = 0x7d;

/**
 * Finds where values begin and end in JSON, and builds none of them. It checks only that quotes and brackets
 * close: whatever is cut out with it still goes through `JSON.parse` before it is used.
 */
export class JsonCursor {
  readonly bytes: Buffer;
  /** The next byte to be read. */
  at: number;
  /** @internal The most levels of objects and lists in any value that it has skipped since this was reset. */
  deepest = 0;
  readonly #words: DataView;
  #keyStart = 0;
  #keyEnd = 0;

  constructor(bytes: Buffer, at = 0) {
    this.bytes = bytes;
    this.#words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.at = at;
  }

  /**
   * From the start of an object, or from the end of a member's value, moves to the next member's value.
   * If there is none, or the value is no object, it moves past it and returns false.
   */
  nextMember(): boolean {
    if (!this.#next(OPEN_OBJECT, CLOSE_OBJECT)) return false;
    this.#keyStart = this.at + 1;
    this.#keyEnd = this.#closingQuote(this.at);
    this.at = this.#keyEnd + 1;
    this.peek();
    this.at++;
    this.peek();
    return true;
  }

  /** Like `nextMember`, but passes the members that have another key. */
  find(key: string): boolean {
    while (this.nextMember()) {
      if (this.isAt(key)) return true;
      this.skip();
    }
    return false;
  }

  /** Like `nextMember`, for the items of a list. */
  nextItem(): boolean {
    return this.#next(OPEN_LIST, CLOSE_LIST);
  }

  /** Whether the member that it has just reached has this key, which has to be ASCII. */
  isAt(key: string): boolean {
    if (key.length !== this.#keyEnd - this.#keyStart) return false;
    for (let index = 0; index < key.length; index++)
      if (this.bytes[this.#keyStart + index] !== key.charCodeAt(index)) return false;
    return true;
  }

  /** Moves past the value at which it stands. */
  skip(): void {
    const { bytes } = this;
    let depth = 0;
    for (let at = this.at; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) at = this.#closingQuote(at);
      else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
        if (++depth > this.deepest) this.deepest = depth;
      } else if (
        byte === CLOSE_OBJECT || byte === CLOSE_LIST ? depth-- === 0 : byte === COMMA && depth === 0
      ) {
        this.at = at;
        return;
      }
    }
    throw notJson();
  }

  /** Moves past the value, and returns its JSON. */
  take(): string {
    const start = this.at;
    this.skip();
    return this.bytes.toString('utf8', start, this.at);
  }

  /** Moves past white space, and returns the byte that follows it. */
  peek(): number {
    for (; this.at < this.bytes.length; this.at++) {
      const byte = this.bytes[this.at] as number;
      if (byte > SPACE) return byte;
    }
    throw notJson();
  }

  /** Most bytes are inside strings, so these are read four at a time. */
  #closingQuote(opening: number): number {
    const { bytes } = this;
    const { length } = bytes;
    for (let at = opening + 1; at < length; at++) {
      for (; at + 4 <= length; at += 4) {
        const word = this.#words.getInt32(at, true);
        const found = marks(word, QUOTE) | marks(word, BACKSLASH);
        if (found === 0) continue;
        at += (31 - Math.clz32(found & -found)) >> 3;
        break;
      }
      if (bytes[at] === QUOTE) return at;
      if (bytes[at] === BACKSLASH) at++;
    }
    throw notJson();
  }

  #next(open: number, close: number): boolean {
    const byte = this.peek();
    if (byte === open || byte === COMMA) {
      this.at++;
      if (this.peek() !== close) return true;
    } else if (byte !== close) {
      this.skip();
      return false;
    }
    this.at++;
    return false;
  }
}

/** Of four bytes in a word, marks the first that equals `byte` with its top bit. Later ones may be marked wrongly. */
function marks(word: number, byte: number): number {
  const difference = word ^ (byte * 0x01010101);
  return (difference - 0x01010101) & ~difference & 0x80808080;
}
