/** Most keys have a single value, and a Set for each would take more memory than the strings. */
type OneOrMany = string | Set<string>;

/** Finds objects by any number of index values. It remembers each object's values, so the indexer need not be pure. */
export class IndexMap {
  readonly #keysByValue = new Map<string, OneOrMany>();
  readonly #valuesByKey = new Map<string, string | readonly string[]>();

  /** Indexes the object `key` under exactly these values. */
  set(key: string, values: readonly string[]): void {
    const indexed = this.#valuesByKey.get(key);
    if (values.length === 1 ? indexed === values[0] : values.length === 0 && indexed === undefined) return;
    if (typeof indexed === 'string') this.#remove(indexed, key);
    else if (indexed) for (const value of indexed) this.#remove(value, key);
    for (const value of values) this.#add(value, key);
    if (values.length === 0) this.#valuesByKey.delete(key);
    else this.#valuesByKey.set(key, values.length === 1 ? (values[0] as string) : values);
  }

  /** The values under which the object `key` is indexed. */
  valuesOf(key: string): readonly string[] {
    const values = this.#valuesByKey.get(key) ?? [];
    return typeof values === 'string' ? [values] : values;
  }

  /** The keys of the objects indexed under a value. */
  get(value: string): string[] {
    const keys = this.#keysByValue.get(value);
    return typeof keys === 'string' ? [keys] : [...(keys ?? [])];
  }

  /** How many objects are indexed under a value. */
  count(value: string): number {
    const keys = this.#keysByValue.get(value);
    return typeof keys === 'string' ? 1 : (keys?.size ?? 0);
  }

  #add(value: string, key: string): void {
    const keys = this.#keysByValue.get(value);
    if (typeof keys === 'object') keys.add(key);
    else this.#keysByValue.set(value, keys === undefined ? key : new Set([keys, key]));
  }

  #remove(value: string, key: string): void {
    const keys = this.#keysByValue.get(value);
    if (typeof keys === 'object') keys.delete(key);
    if (typeof keys === 'object' ? keys.size === 0 : keys === key) this.#keysByValue.delete(value);
  }
}
