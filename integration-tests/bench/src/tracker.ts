import type { KubernetesClient, KubernetesObject, ResourceType } from '@steersman/core';

/** Waiting fails when no further object has passed for this long. */
const LONGEST_SILENCE = 120_000;

/** Follows one kind by a watch, so that waiting puts no load on the API server and adds no polling delay. */
export class Tracker<T extends KubernetesObject> {
  readonly #objects = new Map<string, T>();
  readonly #kind: string;
  #waiter: { changed: (object: T) => void; fail: (error: unknown) => void } | undefined;
  #failure: unknown;

  constructor(client: KubernetesClient, type: ResourceType<T>, signal: AbortSignal) {
    this.#kind = type.kind;
    this.#follow(client, type, signal).catch((error: unknown) => {
      this.#failure = error;
      this.#waiter?.fail(error);
    });
  }

  /** Resolves to the `performance.now()` at which each named object has passed `test`. One wait at a time. */
  until(names: readonly string[], test: (object: T) => boolean): Promise<number> {
    const passes = (object: T | undefined): boolean => object !== undefined && test(object);
    const pending = new Set(names.filter((name) => !passes(this.#objects.get(name))));
    if (pending.size === 0) return Promise.resolve(performance.now());
    let silence: NodeJS.Timeout;
    return new Promise<number>((resolve, fail) => {
      if (this.#failure) throw this.#failure;
      silence = setTimeout(() => {
        fail(new Error(`Gave up waiting for ${pending.size} ${this.#kind}s, such as ${[...pending][0]}.`));
      }, LONGEST_SILENCE).unref();
      const changed = (object: T): void => {
        if (!test(object) || !pending.delete(object.metadata.name)) return;
        silence.refresh();
        if (pending.size === 0) resolve(performance.now());
      };
      this.#waiter = { changed, fail };
    }).finally(() => {
      clearTimeout(silence);
      this.#waiter = undefined;
    });
  }

  async #follow(client: KubernetesClient, type: ResourceType<T>, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      for await (const { object } of client.watch(type, { signal, allNamespaces: true })) {
        this.#objects.set(object.metadata.name, object);
        this.#waiter?.changed(object);
      }
    }
  }
}
