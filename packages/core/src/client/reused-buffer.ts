/**
 * Gathers one large answer after another in the same memory. A new buffer for each page of a list would have V8
 * run a full collection every few dozen megabytes, and hold that much garbage in between.
 */
export class ReusedBuffer {
  #memory = Buffer.alloc(0);
  #length = 0;

  /** Valid until the next {@link clear}. */
  get bytes(): Buffer {
    return this.#memory.subarray(0, this.#length);
  }

  clear(): void {
    this.#length = 0;
  }

  push(chunk: Buffer): void {
    const length = this.#length + chunk.length;
    if (length > this.#memory.length) {
      const larger = Buffer.allocUnsafeSlow(Math.ceil(length * 1.5));
      larger.set(this.bytes);
      this.#memory = larger;
    }
    this.#memory.set(chunk, this.#length);
    this.#length = length;
  }
}
