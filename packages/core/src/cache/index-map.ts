/** Most keys have a single value, and a Set for each would take more memory than the strings. */
type OneOrMany = string | Set<string>;

/** Finds objects by any number of index values. It remembers what it filed, so the indexer need not be pure. */
export class IndexMap {
  readonly #keysByValue = new Map<string, OneOrMany>();
  readonly #valuesByKey = new Map<string, string | readonly string[]>();

  /** Files the object `key` under exactly these values. */
  set(key: string, values: readonly string[]): void {
    const filed = this.#valuesByKey.get(key);
    if (values.length === 1 ? filed === values[0] : values.length === 0 && filed === undefined) return;
    if (typeof filed === 'string') this.#remove(filed, key);
    else if (filed) for (const value of filed) this.#remove(value, key);
    for (const value of values) this.#add(value, key);
    if (values.length === 0) this.#valuesByKey.delete(key);
    else this.#valuesByKey.set(key, values.length === 1 ? (values[0] as string) : values);
  }

  /** The keys of the objects filed under a value. */
  get(value: string): string[] {
    const keys = this.#keysByValue.get(value);
    return typeof keys === 'string' ? [keys] : [...(keys ?? [])];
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
