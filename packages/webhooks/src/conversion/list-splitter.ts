const [QUOTE, BACKSLASH, COMMA] = [0x22, 0x5c, 0x2c];
const [OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = [0x7b, 0x7d, 0x5b, 0x5d];
/** Within the review, its `request` and that one's `objects`, which is the only list there. */
const ITEM_DEPTH = 3;

/**
 * Takes a ConversionReview apart as its bytes arrive. The API server sends a whole list in one review, which may be
 * larger than the operator's memory, and than the longest string. It checks nothing: each piece is parsed later.
 */
export class ListSplitter {
  /** The review with its list left empty, as far as it has arrived. */
  readonly envelope: Buffer[] = [];
  #items: Buffer[][] = [];
  #current: Buffer[] = [];
  #envelopeSize = 0;
  #currentSize = 0;
  #itemsSize = 0;
  #depth = 0;
  #inList = false;
  #inString = false;
  #isEscaped = false;

  /** Whether the bytes so far end within the list. */
  get isInList(): boolean {
    return this.#inList;
  }

  /** The bytes that it holds. */
  get size(): number {
    return this.#envelopeSize + this.#currentSize + this.#itemsSize;
  }

  /** The bytes of the whole items that it holds. */
  get itemsSize(): number {
    return this.#itemsSize;
  }

  get itemCount(): number {
    return this.#items.length;
  }

  push(chunk: Buffer): void {
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#inString) {
        if (this.#isEscaped) this.#isEscaped = false;
        else if (byte === BACKSLASH) this.#isEscaped = true;
        else if (byte === QUOTE) this.#inString = false;
      } else if (byte === QUOTE) {
        this.#inString = true;
      } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
        if (++this.#depth !== ITEM_DEPTH || byte !== OPEN_LIST) continue;
        this.#keep(chunk.subarray(start, at + 1));
        start = at + 1;
        this.#inList = true;
      } else if (this.#inList && this.#depth === ITEM_DEPTH && (byte === COMMA || byte === CLOSE_LIST)) {
        this.#keep(chunk.subarray(start, at));
        this.#endItem();
        start = byte === COMMA ? at + 1 : at;
        this.#inList = byte === COMMA;
        if (!this.#inList) this.#depth--;
      } else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
        this.#depth--;
      }
    }
    this.#keep(chunk.subarray(start));
  }

  /** Hands over the items that are complete, each in parts. */
  takeItems(): Buffer[][] {
    this.#itemsSize = 0;
    return this.#items.splice(0);
  }

  #keep(part: Buffer): void {
    if (part.length === 0) return;
    (this.#inList ? this.#current : this.envelope).push(part);
    if (this.#inList) this.#currentSize += part.length;
    else this.#envelopeSize += part.length;
  }

  #endItem(): void {
    if (this.#currentSize > 0) this.#items.push(this.#current);
    this.#itemsSize += this.#currentSize;
    this.#current = [];
    this.#currentSize = 0;
  }
}
