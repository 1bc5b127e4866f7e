import { types } from 'node:util';
import type { Indexer } from '../api/event-source.ts';
import type { Filters } from '../api/options.ts';
import type { EntryIndexer } from '../cache/resource-cache.ts';
import type { CacheEvent } from '../cache/store.ts';
import { toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject } from '../resource/object.ts';

/** Calls a user's function on the event path, where a throw must not end the watch. It is logged instead. */
export function callOrLog<R>(log: Logger, what: string, key: string, fallback: R, call: () => R): R {
  try {
    return requireSync(call());
  } catch (error) {
    log.error({ err: toError(error), object: key }, `${what} failed`);
    return fallback;
  }
}

/** Returns a user function's result, or throws if it is a promise. A rejection of that promise is ignored. */
export function requireSync<R>(result: R): R {
  if (!types.isPromise(result)) return result;
  result.catch(() => {});
  throw new TypeError(
    'This function must be synchronous, but it returned a promise. Read from a cache, or move the work into reconcile().',
  );
}

/** One value or several, without the absent ones. */
export function present<T>(values: T | undefined | null | readonly (T | undefined | null)[]): T[] {
  return ((Array.isArray(values) ? values : [values]) as (T | undefined | null)[]).filter(
    (value) => value != null,
  );
}

/** A user's indexer as a cache takes it. */
export function entryIndexer<T extends KubernetesObject>(
  log: Logger,
  what: string,
  indexer: Indexer<T>,
): EntryIndexer<T, unknown> {
  return (entry) =>
    callOrLog(log, what, entry.key, [], () => {
      const values = present(requireSync(indexer(entry.read())));
      if (values.every((value) => typeof value === 'string')) return values;
      throw new TypeError('An indexer must return a string, an array of strings, or undefined.');
    });
}

/** What filters are asked about. Each reader returns a new copy. */
export interface FilteredEvent<T> {
  readonly action: CacheEvent['action'];
  readonly entry: { readonly key: string; read(): T };
  readonly previous?: { read(): T } | undefined;
  readonly inferred: boolean;
}

/** Whether the filters let an event through. One that throws does: a needless run is better than a lost one. */
export function passesFilters<T>(filters: Filters<T>, event: FilteredEvent<T>, log: Logger): boolean {
  if (!(filters.genericFilter ?? filters.onAddFilter ?? filters.onUpdateFilter ?? filters.onDeleteFilter))
    return true;
  const { action, entry, previous = entry, inferred } = event;
  const ask = (name: keyof Filters<T>, call: () => boolean | undefined): boolean =>
    !filters[name] || Boolean(callOrLog(log, name, entry.key, true, call));
  if (!ask('genericFilter', () => filters.genericFilter?.(entry.read()))) return false;
  if (action === 'added') return ask('onAddFilter', () => filters.onAddFilter?.(entry.read()));
  if (action === 'deleted')
    return ask('onDeleteFilter', () => filters.onDeleteFilter?.(entry.read(), inferred));
  return ask('onUpdateFilter', () => filters.onUpdateFilter?.(entry.read(), previous.read()));
}
