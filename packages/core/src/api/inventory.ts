/**
 * What a controller's releases have used: the kinds of its objects, or the names of its finalizer. A release that has
 * dropped a kind has mostly lost its permissions on it too, so only this record can tell it that something may be left.
 */
export interface Inventory {
  /** Absent if no release has recorded any. */
  read(): string[] | undefined;
  /** Like `remove`, this sends no request of its own. */
  add(entries: readonly string[]): void;
  remove(entries: readonly string[]): void;
}
