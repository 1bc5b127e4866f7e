import { JsonCursor } from '@steersman/core/extension';

const OPEN_LIST = '['.charCodeAt(0);
const CLOSE_ENVELOPE = Buffer.from(']}}');

/**
 * Takes a ConversionReview apart as its bytes arrive. The API server sends a whole list in one review, which may be
 * larger than the operator's memory, and than the longest string. It checks nothing: each piece is parsed later.
 */
export class ListSplitter {
  /** The review up to and including the bracket that opens `request.objects`, once that has been found. */
  #head: Buffer | undefined;
  /** What has arrived and has not been handed over. After the head, it begins at a bracket or a comma of the list. */
  #parts: Buffer[] = [];
  #partsSize = 0;

  /** The bytes that it holds. */
  get size(): number {
    return (this.#head?.length ?? 0) + this.#partsSize;
  }

  push(chunk: Buffer): void {
    this.#parts.push(chunk);
    this.#partsSize += chunk.length;
  }

  /** The review as if it ended with an empty list, or `undefined` while the list has not begun. */
  beginning(): Buffer[] | undefined {
    const head = this.#findHead();
    return head && [head, CLOSE_ENVELOPE];
  }

  /** The whole review with its list left empty. Call it once everything has arrived. */
  envelope(): Buffer[] {
    const head = this.#findHead();
    if (!head) return this.#parts;
    const cursor = this.#cursor();
    const hasEnded = withinBytes(() => {
      while (cursor.nextItem()) cursor.skip();
      return true;
    });
    return hasEnded ? [head, cursor.bytes.subarray(cursor.at - 1)] : [head];
  }

  /** Hands over the items that are complete. */
  *takeItems(): Generator<Buffer> {
    if (!this.#findHead()) return;
    const cursor = this.#cursor();
    while (withinBytes(() => cursor.nextItem())) {
      const start = cursor.at;
      if (!withinBytes(() => (cursor.skip(), true))) return;
      this.#keep(cursor.bytes.subarray(cursor.at));
      yield cursor.bytes.subarray(start, cursor.at);
    }
  }

  #findHead(): Buffer | undefined {
    if (this.#head) return this.#head;
    const cursor = this.#cursor();
    if (withinBytes(() => cursor.find('request') && cursor.find('objects') && cursor.peek() === OPEN_LIST)) {
      this.#head = cursor.bytes.subarray(0, cursor.at + 1);
      this.#keep(cursor.bytes.subarray(cursor.at));
    }
    return this.#head;
  }

  #cursor(): JsonCursor {
    const bytes = this.#parts.length === 1 ? (this.#parts[0] as Buffer) : Buffer.concat(this.#parts);
    this.#keep(bytes);
    return new JsonCursor(bytes);
  }

  #keep(bytes: Buffer): void {
    this.#parts = [bytes];
    this.#partsSize = bytes.length;
  }
}

/** The result of a cursor's move, or false if the bytes end first, which is the only reason why a cursor throws. */
function withinBytes(move: () => boolean): boolean {
  try {
    return move();
  } catch {
    return false;
  }
}
