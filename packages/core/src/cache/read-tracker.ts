/**
 * Tells whether a function has read one of an operator's caches. A mapper may read caches, through any source that it
 * has in scope, and its result can then change while its argument does not. Every `ResourceCache` reports its reads here.
 */
export class ReadTracker {
  /** Changes whenever earlier verdicts of {@link track} may have been wrong, so that their users start over. */
  epoch = 0;
  #reads = 0;

  noteRead(): void {
    this.#reads++;
  }

  /** Calls a synchronous function. Calls may nest. */
  track<R>(call: () => R): { result: R; hasRead: boolean } {
    const before = this.#reads;
    const result = call();
    return { result, hasRead: this.#reads !== before };
  }
}
