import type { RunHooks } from '../../api/event-source.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { untilAborted } from '../../util/until-aborted.ts';
import type { Run } from '../queue/run.ts';

/** Each round follows one more hop of mappers that read each other, or one more change of the primary. */
const MAX_ROUNDS = 10;

/** Calls the {@link RunHooks} of a controller's sources, and knows which primaries are running. */
export class RunHookSet<P extends KubernetesObject> {
  readonly hooks = new Set<RunHooks<P>>();
  readonly running = new Set<string>();

  /** Begins a run. If it returns a promise, the run has to wait for that. `primary` gives the version that it would see. */
  begin(run: Run<unknown>, primary: () => CacheEntry<P> | undefined): Promise<void> | undefined {
    this.running.add(run.key);
    return this.hooks.size === 0 ? undefined : this.#prepare(run, primary, 1);
  }

  end(key: string, hasSucceeded: boolean): void {
    this.running.delete(key);
    for (const hook of this.hooks) hook.afterRun(key, hasSucceeded);
  }

  forget(key: string): void {
    for (const hook of this.hooks) hook.forget(key);
  }

  #prepare(
    run: Run<unknown>,
    primary: () => CacheEntry<P> | undefined,
    round: number,
  ): Promise<void> | undefined {
    const entry = primary();
    if (!entry || round > MAX_ROUNDS) return undefined;
    const waits = [...this.hooks].flatMap((hook) => hook.beforeRun?.(entry, round > 1) ?? []);
    if (waits.length === 0) return undefined;
    return untilAborted(Promise.all(waits), run.signal).then(() => this.#prepare(run, primary, round + 1));
  }
}
