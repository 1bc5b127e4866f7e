import type { InformerPool } from '../cache/informer-pool.ts';
import { ResourceCache, type NamespaceSet } from '../cache/resource-cache.ts';
import { Namespace } from '../resource/kinds.ts';
import type { Clock } from '../util/clock.ts';

/** How often, in milliseconds, a deleted namespace is checked while it still has primaries. */
const LINGERING_CHECK = 1000;

/** What a {@link NamespaceSelection} tells, and what it asks. */
export interface NamespaceSelectionListener {
  /** A namespace has come or gone. */
  onChange(): void;
  /** Whether a primary in this namespace has yet to be seen to its end. */
  isInUse(namespace: string): boolean;
}

/** The namespaces that match a controller's `namespaceSelector`, kept current by a watch. */
export class NamespaceSelection {
  readonly #cache: ResourceCache<Namespace>;
  readonly #clock: Clock;
  readonly #listener: NamespaceSelectionListener;
  /**
   * The deletion of a namespace can arrive before those of its primaries, which come on another watch. So a namespace
   * that leaves while it is being deleted stays selected until they have had their last runs.
   */
  readonly #lingering = new Set<string>();
  #cancelCheck: (() => void) | undefined;

  constructor(pool: InformerPool, labelSelector: string, listener: NamespaceSelectionListener) {
    this.#clock = pool.connection.clock;
    this.#listener = listener;
    this.#cache = new ResourceCache(
      pool,
      { type: Namespace, labelSelector, metadataOnly: true },
      {
        onEvent: ({ action, entry }) => {
          if (action === 'deleted' && entry.marked) {
            this.#lingering.add(entry.key);
            this.#releaseUnused();
          } else if (action !== 'updated') {
            listener.onChange();
          }
        },
      },
    );
  }

  /** Why the selection may be out of date, if it may be. */
  get failure(): Error | undefined {
    return this.#cache.failure;
  }

  /** Those of the given namespaces that are selected now. */
  among(namespaces: NamespaceSet): string[] {
    const selected = new Set(this.#lingering);
    for (const { key } of this.#cache.values()) selected.add(key);
    return namespaces === 'all' ? [...selected] : namespaces.filter((name) => selected.has(name));
  }

  open(): Promise<void> {
    return this.#cache.watch('all');
  }

  close(): void {
    this.#cache.close();
    this.#lingering.clear();
    this.#cancelCheck?.();
  }

  #releaseUnused(): void {
    this.#cancelCheck?.();
    const unused = [...this.#lingering].filter((name) => !this.#listener.isInUse(name));
    for (const name of unused) this.#lingering.delete(name);
    if (unused.length > 0) this.#listener.onChange();
    if (this.#lingering.size > 0)
      this.#cancelCheck = this.#clock.setTimer(LINGERING_CHECK, () => this.#releaseUnused());
  }
}
