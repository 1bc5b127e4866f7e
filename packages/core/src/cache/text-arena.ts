import { BLOCK_SIZE, TextBlock, type Compressibility, type RecentBlocks } from './text-block.ts';

/** A longer text gets a block of its own, rather than waste the rest of a shared one. */
const LONGEST_SHARED = BLOCK_SIZE / 2;

/** UTF-8, as in a Buffer. */
interface Bytes {
  readonly length: number;
  copy(target: Buffer, at: number): unknown;
}

/** A block that knows which of its texts the store still holds. */
class ArenaBlock extends TextBlock {
  inUse: StoredText[] = [];
  bytesInUse = 0;
}

/**
 * A text outside the JavaScript heap. V8 lets its heap grow to a multiple of what is alive in it before it collects,
 * so a byte that is kept there costs several.
 */
export class StoredText {
  /** In bytes. */
  readonly size: number;
  /** @internal Where it is. Only the arena changes these two. */
  block: ArenaBlock | Buffer;
  /** @internal */
  start = 0;

  /** Without an arena, the text has a buffer of its own, and is never compressed. */
  constructor(text: Bytes, arena?: TextArena) {
    this.size = text.length;
    this.block = arena ? arena.blockFor(this.size) : Buffer.allocUnsafeSlow(this.size);
    if (this.block instanceof ArenaBlock) this.start = this.block.reserve(this.size);
    text.copy(bytesOf(this.block), this.start);
  }

  get text(): string {
    return bytesOf(this.block).toString('utf8', this.start, this.start + this.size);
  }

  /** Use them at once: the next read or write of any text may overwrite them. */
  protected get bytes(): Buffer {
    return bytesOf(this.block).subarray(this.start, this.start + this.size);
  }
}

const bytesOf = (block: ArenaBlock | Buffer): Buffer => (block instanceof ArenaBlock ? block.bytes : block);

/**
 * Fills blocks with the texts of one store. A replaced text stays valid for whoever holds it, and its block is freed once
 * nobody holds any. So that a few lasting texts cannot keep many blocks, they leave a block that is more than half waste.
 * That costs no more than writing the waste did.
 */
export class TextArena {
  readonly #recent: RecentBlocks;
  readonly #compressibility: Compressibility = { blocksToSkip: 0 };
  /** The shared block that is being filled. */
  #open: ArenaBlock | undefined;

  constructor(recent: RecentBlocks) {
    this.#recent = recent;
  }

  /** A block with room for a new text, which has to be written at once. */
  blockFor(size: number): ArenaBlock {
    if (size > LONGEST_SHARED) {
      const own = new ArenaBlock(size, this.#recent, this.#compressibility);
      own.seal();
      return own;
    }
    const full = this.#open;
    if (full && full.length + size <= BLOCK_SIZE) return full;
    full?.seal();
    const open = (this.#open = new ArenaBlock(BLOCK_SIZE, this.#recent, this.#compressibility));
    // Less than half a block is moved, so the new text still fits.
    if (full) this.#vacateIfSparse(full);
    return open;
  }

  /** Notes that one text has taken the place of another in the store. */
  replace(old: StoredText | undefined, next: StoredText | undefined): void {
    if (next) use(next);
    if (!(old?.block instanceof ArenaBlock)) return;
    const { block } = old;
    block.inUse.splice(block.inUse.indexOf(old), 1);
    block.bytesInUse -= old.size;
    // A block of its own is garbage now, and not worth compressing.
    if (old.size > LONGEST_SHARED) this.#recent.remove(block);
    else if (block !== this.#open) this.#vacateIfSparse(block);
  }

  #vacateIfSparse(block: ArenaBlock): void {
    if (2 * block.bytesInUse >= block.length) return;
    const texts = block.inUse;
    [block.inUse, block.bytesInUse] = [[], 0];
    for (const text of texts) {
      // Making room may compress the block, so it is read afterwards.
      const target = this.blockFor(text.size);
      const start = target.reserve(text.size);
      block.bytes.copy(target.bytes, start, text.start, text.start + text.size);
      [text.block, text.start] = [target, start];
      use(text);
    }
  }
}

function use(text: StoredText): void {
  if (!(text.block instanceof ArenaBlock)) return;
  text.block.inUse.push(text);
  text.block.bytesInUse += text.size;
}
