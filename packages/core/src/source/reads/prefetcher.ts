import { isWorthListing } from '../../cache/object-fetcher.ts';
import type { OnDemandCache } from '../../cache/on-demand-cache.ts';

/** The share of a cache's objects that runs must have asked for before a prefetch is considered. */
const SAMPLE = 1 / 20;

/**
 * At a start, thousands of runs may each read an object of their own, a few at a time. Once that shows, and the queued
 * runs can be expected to need most other objects too, one list takes the place of their requests. What no run has read
 * by the time that they have all had their turn is dropped again.
 */
export class Prefetcher {
  readonly #runCounts: () => { queued: number; running: number };
  /** How many runs have ended. */
  #runs = 0;
  /** For each cache that runs have waited for since the queue was last empty, where things stood at the first wait. */
  readonly #samples = new Map<
    OnDemandCache,
    { readonly size: number; readonly runs: number; held?: string[] }
  >();
  /** What is held is released once this many runs have ended, even if the queue never empties. */
  #lastRun = Infinity;

  constructor(runCounts: () => { queued: number; running: number }) {
    this.#runCounts = runCounts;
  }

  /** A run has to wait for this cache. */
  noteMiss(cache: OnDemandCache): void {
    const sample = this.#samples.get(cache);
    if (!sample) return void this.#samples.set(cache, { size: cache.size, runs: this.#runs });
    const { queued, running } = this.#runCounts();
    const [asked, runs] = [cache.size - sample.size, this.#runs - sample.runs];
    const total = cache.catalog.countIn(undefined);
    if (sample.held || runs < running || asked < total * SAMPLE) return;
    const expected = (asked / (runs + running)) * queued;
    // If the runs would need more objects than there are, they must be sharing some, and may need few.
    if (expected > total || !isWorthListing(expected, () => total)) return;
    sample.held = Array.from(cache.catalog.values(), ({ key }) => key);
    for (const key of sample.held) cache.hold(key);
    this.#lastRun = Math.min(this.#lastRun, this.#runs + running + 2 * queued);
  }

  noteRunEnded(): void {
    this.#runs++;
    if (this.#samples.size === 0) return;
    const { queued, running } = this.#runCounts();
    // The run that has ended still counts as running.
    if (queued + running > 1 && this.#runs < this.#lastRun) return;
    for (const [cache, { held = [] }] of this.#samples) for (const key of held) cache.release(key);
    this.#samples.clear();
    this.#lastRun = Infinity;
  }
}
