import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Clock } from '../util/clock.ts';

/** Enough for some objects of a kind to share their keys when compressed, and little to inflate in order to read one. */
export const BLOCK_SIZE = 32 * 1024;

/** How many bytes of the latest blocks stay uncompressed. An operator that caches less than this never compresses. */
const RECENT_BYTES = 64 * BLOCK_SIZE;

/** A block is read often once it has been inflated twice for each of its texts, and this many times more, ... */
const FREQUENT_INFLATIONS = 4;
/** ... within this many milliseconds. One pass over a cache, in any order, stays below that. */
const FREQUENCY_WINDOW = 10_000;

/** Deflating random data is slow and gains little. After such a block, this many of the same store are left as they are. */
const SKIPPED_AFTER_FAILURE = 15;

/** The size of zlib's output buffers. Most blocks fit in one, and a larger one would only be more garbage. */
const DEFLATED_CHUNK = BLOCK_SIZE / 8;

/** What the blocks of one store have learnt about its texts. */
export interface Compressibility {
  blocksToSkip: number;
}

/**
 * The blocks that were last written or inflated. When there are too many, the oldest is compressed. The informers of a
 * pool share one, so the bound holds however many kinds and namespaces they watch.
 */
export class RecentBlocks {
  readonly clock: Pick<Clock, 'now'>;
  readonly #limit: number;
  readonly #blocks = new Set<TextBlock>();
  /** Buffers are used again, because V8 frees one that has lived for a while only in a full collection. */
  readonly #spare: Buffer[] = [];
  #bytes = 0;

  constructor(clock: Pick<Clock, 'now'>, limit = RECENT_BYTES) {
    this.clock = clock;
    this.#limit = limit;
  }

  /** A buffer for a block of this size, with any content. */
  allocate(size: number): Buffer {
    return (size === BLOCK_SIZE && this.#spare.pop()) || Buffer.allocUnsafeSlow(size);
  }

  /** Makes room for the block by compressing others. */
  add(block: TextBlock): void {
    for (const oldest of this.#blocks) {
      if (this.#bytes + block.capacity <= this.#limit) break;
      this.remove(oldest);
      const freed = oldest.compress();
      if (freed?.length === BLOCK_SIZE) this.#spare.push(freed);
    }
    this.#blocks.add(block);
    this.#bytes += block.capacity;
  }

  /** Leaves the block uncompressed. */
  remove(block: TextBlock): void {
    if (this.#blocks.delete(block)) this.#bytes -= block.capacity;
  }
}

/**
 * Texts, one after another. Once it is sealed its content never changes, and it is compressed unless it is recent, is
 * read often, or does not shrink.
 */
export class TextBlock {
  readonly capacity: number;
  /** How many bytes have been written. */
  length = 0;
  #textCount = 0;
  #plain: Buffer | undefined;
  #deflated: Uint8Array | undefined;
  #inflations = 0;
  #countedSince = -Infinity;
  readonly #recent: RecentBlocks;
  readonly #compressibility: Compressibility;

  constructor(capacity: number, recent: RecentBlocks, compressibility: Compressibility) {
    this.capacity = capacity;
    this.#recent = recent;
    this.#compressibility = compressibility;
    this.#plain = recent.allocate(capacity);
  }

  /** Its content. Use it at once: the next read or write of any block may overwrite the buffer. */
  get bytes(): Buffer {
    return this.#plain ?? this.#inflate(this.#deflated as Uint8Array);
  }

  /** The memory that its content takes, in bytes. */
  get footprint(): number {
    return (this.#plain?.length ?? 0) + (this.#deflated?.length ?? 0);
  }

  /** Returns where the next text goes. */
  reserve(size: number): number {
    this.#textCount++;
    return (this.length += size) - size;
  }

  /** Call it after the last text has been written. */
  seal(): void {
    this.#recent.add(this);
  }

  /** Gives up its uncompressed buffer, unless that saves too little. */
  compress(): Buffer | undefined {
    const plain = this.#plain as Buffer;
    this.#deflated ??= this.#deflate(plain.subarray(0, this.length));
    if (!this.#deflated) return undefined;
    this.#plain = undefined;
    return plain;
  }

  #deflate(content: Buffer): Uint8Array | undefined {
    if (this.#compressibility.blocksToSkip-- > 0) return undefined;
    const deflated = deflateRawSync(content, { level: constants.Z_BEST_SPEED, chunkSize: DEFLATED_CHUNK });
    const isWorthwhile = deflated.length <= content.length / 2;
    this.#compressibility.blocksToSkip = isWorthwhile ? 0 : SKIPPED_AFTER_FAILURE;
    // It is copied, because zlib returns part of a larger buffer.
    return isWorthwhile ? new Uint8Array(deflated) : undefined;
  }

  #inflate(deflated: Uint8Array): Buffer {
    // With a byte to spare, zlib needs no second buffer to find the end.
    const inflated = inflateRawSync(deflated, {
      chunkSize: Math.max(this.length + 1, constants.Z_MIN_CHUNK),
    });
    if (this.#noteInflation() > 2 * this.#textCount + FREQUENT_INFLATIONS) this.#deflated = undefined;
    else this.#recent.add(this);
    if (this.capacity !== BLOCK_SIZE) return (this.#plain = inflated);
    this.#plain = this.#recent.allocate(BLOCK_SIZE);
    inflated.copy(this.#plain);
    return this.#plain;
  }

  /** Returns how many there have been in the present window. */
  #noteInflation(): number {
    const now = this.#recent.clock.now();
    if (now - this.#countedSince > FREQUENCY_WINDOW) [this.#countedSince, this.#inflations] = [now, 0];
    return ++this.#inflations;
  }
}
