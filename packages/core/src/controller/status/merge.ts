// A three-way merge, which carries a run's changes over to the object as it is stored by now. A worked case:
//
//   rawBase  { size: 1, tier: 'gold' }              stored when the run began; our schema does not know `tier`
//   base     { size: 1, port: 80 }                  what the run got: `tier` is dropped, and `port` is a default
//   ours     { size: 2, port: 80 }                  the run changed `size`
//   theirs   { size: 1, tier: 'gold', note: 'x' }   meanwhile another writer added `note`
//   result   { size: 2, tier: 'gold', note: 'x' }
//
// Comparing `base` with `ours` shows what the run changed, so neither the dropped `tier` nor the default is written.
// Comparing `rawBase` with `theirs` shows what others changed. Had they set `size` to 3, that would be a conflict:
// their value stays, and the primary runs again.
import { field, isJsonObject, jsonEqual, setField, type JsonObject, type Path } from '../../util/json.ts';
import { itemKeyOf, pair, pairEdits } from '../../util/list-pairing.ts';

/** Four versions of one value. */
export interface Versions<V = unknown> {
  /** The parsed copy that the run started from. */
  readonly base: V;
  /** That copy, as the run returned it. */
  readonly ours: V;
  /** The stored value that `base` was parsed from. */
  readonly rawBase: V;
  /** What is stored now. */
  readonly theirs: V;
}

/** What a merge needs to know, and what it reports. */
export interface MergeHooks {
  /** Whether the run itself stored this value, through its client. */
  isOwnWrite(path: Path, value: unknown): boolean;
  /** Whether `rawBase` is only a part of what was stored, so that an item without a key cannot be found again. */
  readonly isReduced?: boolean;
  /** Another writer has changed what the run changed too. Theirs is kept. */
  onConflict(path: Path): void;
}

/**
 * Applies what a run changed, from `base` to `ours`, to `theirs`. What the run left alone stays as it is stored:
 * other writers' changes, fields that the schema does not know, and the absence of fields that the schema defaults.
 */
export function mergeChanges(versions: Versions, hooks: MergeHooks, path: Path = []): unknown {
  const { base, ours, rawBase, theirs } = versions;
  if (jsonEqual(base, ours)) return theirs;
  const fits = (isKind: (value: unknown) => boolean): boolean =>
    isKind(ours) &&
    isKind(base ?? ours) &&
    (isKind(theirs) || (theirs === undefined && rawBase === undefined));
  if (fits(isJsonObject)) return mergeObjects(versions, hooks, path);

  const isUncontested = jsonEqual(theirs, rawBase) || hooks.isOwnWrite(path, theirs);
  if (fits(Array.isArray) && theirs !== undefined) {
    const lists = { base: base ?? [], ours, rawBase: rawBase ?? [], theirs } as Versions<unknown[]>;
    const merged = mergeLists(lists, hooks, path);
    if (merged) return merged;
  }
  if (isUncontested || jsonEqual(theirs, ours)) return ours;
  hooks.onConflict(path);
  return theirs;
}

function mergeObjects({ base, ours, rawBase, theirs }: Versions, hooks: MergeHooks, path: Path): JsonObject {
  const merged = { ...(theirs as JsonObject | undefined) };
  for (const key of new Set([...Object.keys(base ?? {}), ...Object.keys(ours as JsonObject)])) {
    const versions = {
      base: field(base, key),
      ours: field(ours, key),
      rawBase: field(rawBase, key),
      theirs: field(theirs, key),
    };
    setField(merged, key, mergeChanges(versions, hooks, [...path, key]));
  }
  return merged;
}

/** Merges item by item, or returns `undefined` if the run's changes and another writer's cannot be told apart. */
function mergeLists(lists: Versions<unknown[]>, hooks: MergeHooks, path: Path): unknown[] | undefined {
  const { base, ours, theirs } = lists;
  // A status list that failed its schema was withheld from the run, which therefore only adds to it.
  const rawBase = base.length === 0 ? [] : lists.rawBase;
  if (base.length !== rawBase.length) return undefined;
  const key = itemKeyOf([base, ours, theirs]);
  const identify = (item: unknown): string => JSON.stringify(key === undefined ? item : field(item, key));
  const baseIndexes = pairEdits(base, ours, pair(base, ours, identify));
  const mergeItem = (baseIndex: number, ourItem: unknown, theirIndex: number): unknown =>
    mergeChanges(
      {
        base: base[baseIndex],
        ours: ourItem,
        rawBase: rawBase[baseIndex],
        theirs: theirs[theirIndex],
      },
      hooks,
      [...path, String(theirIndex)],
    );
  if (jsonEqual(rawBase, theirs)) {
    return baseIndexes.map((index, at) => (index < 0 ? ours[at] : mergeItem(index, ours[at], index)));
  }

  // Both sides changed the list. The result keeps their order, so our side may only have edited, removed and appended.
  if (hooks.isReduced && key === undefined && !jsonEqual(base, ours.slice(0, base.length))) return undefined;
  const kept = baseIndexes.filter((index) => index >= 0);
  const isMoved = (index: number, at: number): boolean =>
    baseIndexes[at] !== index || index < (kept[at - 1] ?? 0);
  const isRenamed = (index: number, at: number): boolean =>
    key !== undefined && identify(base[index]) !== identify(ours[at]);
  if (kept.some(isMoved) || kept.some(isRenamed)) return undefined;
  const oursByBaseIndex = new Map(kept.map((index, at) => [index, ours[at]]));
  const appended = new Map(ours.slice(kept.length).map((item) => [identify(item), item]));
  if (appended.size !== ours.length - kept.length) return undefined;

  // An item with another key is another item: the run's edit must not land on it.
  const sameKeyIndexes = pair(rawBase, theirs, identify);
  const rawBaseIndexes = key === undefined ? pairEdits(rawBase, theirs, sameKeyIndexes) : sameKeyIndexes;
  const survivors = new Set(rawBaseIndexes);
  const lost = [...base.keys()].filter((index) => !survivors.has(index));
  if (lost.some((index) => oursByBaseIndex.has(index) && !jsonEqual(oursByBaseIndex.get(index), base[index])))
    return undefined;
  const merged = rawBaseIndexes.map((index, at) => {
    if (index >= 0) return mergeItem(index, oursByBaseIndex.get(index), at);
    const ourItem = appended.get(identify(theirs[at]));
    if (!appended.delete(identify(theirs[at]))) return theirs[at];
    const withheld = lists.rawBase.find((item) => identify(item) === identify(ourItem));
    const versions = { base: undefined, ours: ourItem, rawBase: withheld, theirs: theirs[at] };
    return mergeChanges(versions, hooks, [...path, String(at)]);
  });
  // If both sides removed an item and the run appended one, each side may have replaced that item. That is a conflict.
  if (appended.size > 0 && lost.some((index) => !oursByBaseIndex.has(index))) return undefined;
  return [...merged.filter((item) => item !== undefined), ...appended.values()];
}
