/** With fewer requests in flight, someone is waiting for each answer, and it is handed on at once. */
const BUSY = 16;
/** An answer waits for at most this share of the time that the server takes, so throughput hardly changes. */
const SHARE_OF_LATENCY = 0.25;
const LONGEST_WAIT = 25;

/**
 * Hands on a busy connection's answers and watch events in batches, in the order in which they came.
 * Waking for each one finds the processor's caches cold every time, which makes the same work far dearer.
 */
export class Batcher {
  #inFlight = 0;
  /** A moving average, in milliseconds. */
  #latency = 0;
  #waiting: (() => void)[] | undefined;

  /** A request, other than a watch, has been sent. */
  noteSent(): void {
    this.#inFlight++;
  }

  /** It has ended after this many milliseconds. */
  noteEnded(milliseconds: number): void {
    this.#inFlight--;
    this.#latency += (milliseconds - this.#latency) / 16;
  }

  /** Calls `deliver`, which must not throw, now or with the next batch. */
  add(deliver: () => void): void {
    if (this.#waiting) return void this.#waiting.push(deliver);
    const wait = Math.min(LONGEST_WAIT, SHARE_OF_LATENCY * this.#latency);
    if (this.#inFlight < BUSY || wait < 1) return deliver();
    const batch = (this.#waiting = [deliver]);
    // Real time, whatever the injected clock says: this is part of the I/O.
    setTimeout(() => {
      this.#waiting = undefined;
      for (const waiting of batch) waiting();
    }, wait);
  }
}
