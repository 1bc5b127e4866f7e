import type { Informer } from '../cache/informer.ts';
import { toError } from '../util/errors.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { sleep } from '../util/clock.ts';
import type { Controller } from '../controller/controller.ts';
import type { CoordinatorOptions } from './coordinator.ts';
import type { ShardMap } from './shard-map.ts';

/**
 * Makes each controller read the shards that this replica holds, and then run them. Each controller does so at its
 * own pace, so a kind that cannot be read holds up only the controllers that watch it.
 *
 * Invariant: a controller runs a shard only after it has read what the shard's last holder wrote.
 */
export class ShardLoader {
  readonly #options: CoordinatorOptions;
  readonly #shards: ShardMap;
  readonly #mayRun: (shard: number) => boolean;
  readonly #failures = new Map<Controller, Error>();
  /** Aborts the latest load. It is absent once the shards that are held have changed since that load began. */
  #current: AbortController | undefined;

  /** `mayRun` tells whether a shard is still held, and is not being handed over. */
  constructor(options: CoordinatorOptions, shards: ShardMap, mayRun: (shard: number) => boolean) {
    this.#options = options;
    this.#shards = shards;
    this.#mayRun = mayRun;
  }

  /** Why a controller cannot read its shards, if one cannot. */
  get failure(): Error | undefined {
    return this.#failures.values().next().value;
  }

  /** Whether every controller runs this shard. */
  isLoaded(shard: number): boolean {
    return this.#options.group.controllers.every(({ configuration }) =>
      this.#shards.runningIn(configuration.name).has(shard),
    );
  }

  /** Begins to load exactly these shards, unless that has been begun already. */
  load(held: readonly number[], stopping: AbortSignal): void {
    const { group } = this.#options;
    const { watched } = this.#shards;
    if (this.#current && held.length === watched.size && held.every((shard) => watched.has(shard))) return;
    this.#current?.abort();
    this.#current = new AbortController();
    const signal = AbortSignal.any([stopping, this.#current.signal]);
    this.#shards.watched = new Set(held);

    // A new selector means a fresh list. But if a shard was lost and regained, an informer for the selector may
    // still be running, and another replica may have had the shard in between.
    const selectors = group.controllers.flatMap(({ partition }) => [
      partition.primarySelector(),
      partition.dependentSelector(),
    ]);
    const isReused = ({ spec, failure }: Informer): boolean =>
      !failure && selectors.some((selector) => selector && spec.labelSelector?.endsWith(selector));
    const caughtUp = held.length > 0 ? group.catchUp(signal, isReused) : Promise.resolve();
    for (const controller of group.controllers) void caughtUp.then(() => this.#loadInto(controller, signal));
  }

  /** Starts no further run in this shard, until a later {@link load} has read it again. */
  deactivate(shard: number): void {
    const shards = this.#shards;
    const wasActive = shards.active.has(shard);
    shards.deactivate(shard);
    this.#options.group.forget((key) => shards.shardOf(key) === shard);
    if (wasActive) this.#announce();
  }

  /** Aborts the latest load, because another replica may now hold one of its shards. */
  invalidate(): void {
    this.#current?.abort();
    this.#current = undefined;
  }

  /** Goes back to having no shard. */
  reset(): void {
    this.invalidate();
    for (const shard of this.#shards.active) this.deactivate(shard);
    this.#shards.watched = new Set();
    this.#failures.clear();
  }

  async #loadInto(controller: Controller, signal: AbortSignal): Promise<void> {
    for (let attempt = 1; !signal.aborted; attempt++) {
      try {
        await controller.scope.rescope(signal);
        if (signal.aborted) return;
        this.#failures.delete(controller);
        return this.#activate(controller);
      } catch (error) {
        if (signal.aborted) return;
        const message = `Controller "${controller.configuration.name}" cannot take up its shards yet: ${toError(error).message}`;
        if (this.#failures.get(controller)?.message !== message) this.#options.log.warn(message);
        this.#failures.set(controller, new Error(message, { cause: error }));
        await sleep(this.#options.leaseCache.clock, backoffDelay(RECONNECT_BACKOFF, attempt), signal);
      }
    }
  }

  #activate(controller: Controller): void {
    const { configuration, primaries } = controller;
    const shards = this.#shards;
    const running = shards.runningIn(configuration.name);
    const gained = new Set([...shards.watched].filter((shard) => !running.has(shard) && this.#mayRun(shard)));
    if (gained.size === 0) return;
    const activeBefore = shards.active.size;
    for (const shard of gained) running.add(shard);
    primaries.replay((key) => gained.has(shards.shardOf(key)));
    controller.takeOver();
    if (shards.active.size > activeBefore)
      this.#options.log.info({ shards: this.#announce() }, 'Working on shards');
  }

  #announce(): number[] {
    const shards = [...this.#shards.active].toSorted((a, b) => a - b);
    this.#options.emit({ type: 'shardsChanged', shards });
    return shards;
  }
}
