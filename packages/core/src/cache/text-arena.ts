/** Large enough that a block's own cost does not count, small enough that a nearly empty cache is small. */
const BLOCK_SIZE = 32 * 1024;
/** A longer text gets a block of its own, rather than waste the rest of a shared one. */
const LONGEST_SHARED = BLOCK_SIZE / 8;
/** Below this much waste, moving texts would gain nothing. */
const TOLERATED_WASTE = 8 * BLOCK_SIZE;

/** UTF-8, as in a Buffer. */
interface Bytes {
  readonly length: number;
  copy(target: Buffer, at: number): unknown;
}

/**
 * A text outside the JavaScript heap. V8 lets its heap grow to a multiple of what is alive in it before it collects,
 * so a byte that is kept there costs several.
 */
export class StoredText {
  /** In bytes. */
  readonly size: number;
  #block: Buffer;
  #start: number;

  /** Without an arena, the text has a block of its own. */
  constructor(text: Bytes, arena?: TextArena) {
    this.size = text.length;
    const isShared = arena !== undefined && this.size <= LONGEST_SHARED;
    this.#start = isShared ? arena.reserve(this.size) : 0;
    this.#block = isShared ? arena.block : Buffer.allocUnsafeSlow(this.size);
    text.copy(this.#block, this.#start);
  }

  /** The bytes that it takes up in shared blocks. */
  get sharedSize(): number {
    return this.size <= LONGEST_SHARED ? this.size : 0;
  }

  get text(): string {
    return this.#block.toString('utf8', this.#start, this.#start + this.size);
  }

  /** Copies the text to the arena's current block, so that its old block can be freed once no other text is left in it. */
  moveTo(arena: TextArena): void {
    if (this.sharedSize === 0) return;
    const start = arena.reserve(this.size);
    this.#block.copy(arena.block, start, this.#start, this.#start + this.size);
    this.#block = arena.block;
    this.#start = start;
  }
}

/** Fills blocks with texts, one after another. Nothing is ever overwritten, so a text stays valid for whoever holds it. */
export class TextArena {
  /** The block that is being filled. */
  block = Buffer.alloc(0);
  #used = 0;
  /** The bytes reserved since the last compaction. */
  #reserved = 0;
  #inUse = 0;

  /** Returns where in `block`, which may be a new one, the bytes go. */
  reserve(size: number): number {
    if (this.#used + size > this.block.length) {
      this.block = Buffer.allocUnsafeSlow(BLOCK_SIZE);
      this.#used = 0;
    }
    this.#reserved += size;
    return (this.#used += size) - size;
  }

  /**
   * Notes that one text has taken the place of another. A few old texts can hold on to many blocks, so once half is
   * waste, the texts in use are moved together. That costs no more than writing the waste did.
   */
  replace(
    old: StoredText | undefined,
    next: StoredText | undefined,
    inUse: { values(): Iterable<StoredText> },
  ): void {
    this.#inUse += (next?.sharedSize ?? 0) - (old?.sharedSize ?? 0);
    if (!old || this.#reserved <= 2 * this.#inUse + TOLERATED_WASTE) return;
    this.#reserved = 0;
    for (const text of inUse.values()) text.moveTo(this);
  }
}
