import type { ExploreProgress } from './report.ts';
import type { TrialResult } from './trial.ts';

/** Lets a limited number of trials run at a time, and counts them. After one has thrown, no other starts. */
export class TrialQueue {
  /** How many trials have started. */
  started = 0;
  readonly #onProgress: (progress: ExploreProgress) => void;
  readonly #progress = { done: 0, planned: 0, failed: 0 };
  readonly #waiting: (() => void)[] = [];
  readonly #pending = new Set<Promise<unknown>>();
  #free: number;
  #stopped: { reason: unknown } | undefined;

  constructor(concurrency: number, onProgress: (progress: ExploreProgress) => void) {
    this.#free = concurrency;
    this.#onProgress = onProgress;
  }

  /** Resolves with nothing if `isWanted` says no when the trial's turn comes. */
  run(
    trial: () => Promise<TrialResult>,
    isWanted: () => boolean = () => true,
  ): Promise<TrialResult | undefined> {
    const result = this.#run(trial, isWanted);
    this.#pending.add(result.catch(() => {}));
    return result;
  }

  /** Starts no further trial, and waits for those under way, so that none outlives the exploration. */
  async close(): Promise<void> {
    this.#stopped ??= { reason: new Error('The exploration has ended.') };
    await Promise.all(this.#pending);
  }

  async #run(trial: () => Promise<TrialResult>, isWanted: () => boolean): Promise<TrialResult | undefined> {
    this.#progress.planned++;
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      if (this.#stopped) throw this.#stopped.reason;
      if (!isWanted()) {
        this.#progress.planned--;
        return undefined;
      }
      this.started++;
      const result = await trial();
      this.#progress.done++;
      if (result.problem) this.#progress.failed++;
      this.#onProgress({ ...this.#progress });
      return result;
    } catch (reason) {
      this.#stopped ??= { reason };
      throw reason;
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    }
  }
}
