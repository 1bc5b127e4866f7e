/** Flags for the runs that have read an item. An item with neither was read only by the last run, which failed. */
const [THIS_RUN, LAST_SUCCESS] = [1, 2];

/**
 * What each primary's runs have read. An item stays until a run succeeds without it. A run that fails may not have got
 * as far as its reads, so it ends none of the last successful run's, but only those of the failed run before it.
 */
export class ReadSets<Item> {
  readonly #byPrimary = new Map<string, Map<Item, number>>();
  readonly #onEnd: (primaryKey: string, item: Item) => void;

  /** `onEnd` is called when a primary no longer depends on an item. */
  constructor(onEnd: (primaryKey: string, item: Item) => void) {
    this.#onEnd = onEnd;
  }

  /** Notes a read, and tells whether the primary did not depend on the item before. */
  add(primaryKey: string, item: Item): boolean {
    let items = this.#byPrimary.get(primaryKey);
    if (!items) this.#byPrimary.set(primaryKey, (items = new Map()));
    const before = items.get(item);
    items.set(item, (before ?? 0) | THIS_RUN);
    return before === undefined;
  }

  of(primaryKey: string): Item[] {
    return [...(this.#byPrimary.get(primaryKey)?.keys() ?? [])];
  }

  endRun(primaryKey: string, hasSucceeded: boolean): void {
    const items = this.#byPrimary.get(primaryKey);
    if (!items) return;
    for (const [item, when] of items) {
      if (when & (hasSucceeded ? THIS_RUN : THIS_RUN | LAST_SUCCESS)) {
        items.set(item, hasSucceeded ? LAST_SUCCESS : when & LAST_SUCCESS);
      } else {
        items.delete(item);
        this.#onEnd(primaryKey, item);
      }
    }
    if (items.size === 0) this.#byPrimary.delete(primaryKey);
  }

  forget(primaryKey: string): void {
    const items = this.of(primaryKey);
    this.#byPrimary.delete(primaryKey);
    for (const item of items) this.#onEnd(primaryKey, item);
  }
}
