import { field, isJsonObject, jsonEqual, setField, type JsonObject, type Path } from '../../util/json.ts';
import { itemKeyOf, pair, pairEdits } from '../../util/list-pairing.ts';

/** Four versions of one value. */
export interface Versions<V = unknown> {
  /** The parsed copy that the run was given. */
  readonly given: V;
  /** That copy, as the run returned it. */
  readonly returned: V;
  /** What the copy was parsed from. */
  readonly original: V;
  /** What is stored now. */
  readonly latest: V;
}

/** What a merge needs to know, and what it reports. */
export interface MergeHooks {
  /** Whether the run itself stored this value, through its client. */
  isOwnWrite(path: Path, value: unknown): boolean;
  /** Another writer has changed what the run changed too. Theirs is kept. */
  onConflict(path: Path): void;
}

/**
 * Applies what a run changed, `given` to `returned`, to `latest`. What the run left alone stays as it is stored:
 * other writers' changes, fields that the schema does not know, and the absence of those that it defaults.
 */
export function mergeChanges(versions: Versions, hooks: MergeHooks, path: Path = []): unknown {
  const { given, returned, original, latest } = versions;
  if (jsonEqual(given, returned)) return latest;
  const fits = (isKind: (value: unknown) => boolean): boolean =>
    isKind(returned) &&
    isKind(given ?? returned) &&
    (isKind(latest) || (latest === undefined && original === undefined));
  if (fits(isJsonObject)) return mergeObjects(versions, hooks, path);

  const isUncontested = jsonEqual(latest, original) || hooks.isOwnWrite(path, latest);
  if (fits(Array.isArray) && latest !== undefined) {
    const lists = { given: given ?? [], returned, original: original ?? [], latest } as Versions<unknown[]>;
    const merged = mergeLists(lists, hooks, path);
    if (merged) return merged;
  }
  if (isUncontested || jsonEqual(latest, returned)) return returned;
  hooks.onConflict(path);
  return latest;
}

function mergeObjects(
  { given, returned, original, latest }: Versions,
  hooks: MergeHooks,
  path: Path,
): JsonObject {
  const merged = { ...(latest as JsonObject | undefined) };
  for (const key of new Set([...Object.keys(given ?? {}), ...Object.keys(returned as JsonObject)])) {
    const versions = {
      given: field(given, key),
      returned: field(returned, key),
      original: field(original, key),
      latest: field(latest, key),
    };
    setField(merged, key, mergeChanges(versions, hooks, [...path, key]));
  }
  return merged;
}

/** Merges item by item, or returns `undefined` if the run's changes and another writer's cannot be told apart. */
function mergeLists(lists: Versions<unknown[]>, hooks: MergeHooks, path: Path): unknown[] | undefined {
  const { given, returned, latest } = lists;
  // A status list that failed its schema was withheld from the run, which therefore only adds to it.
  const original = given.length === 0 ? [] : lists.original;
  if (given.length !== original.length) return undefined;
  const key = itemKeyOf([given, returned, latest]);
  const identify = (item: unknown): string => JSON.stringify(key === undefined ? item : field(item, key));
  const givenIndexes = pairEdits(given, returned, pair(given, returned, identify));
  const mergeItem = (givenIndex: number, returnedItem: unknown, latestIndex: number): unknown =>
    mergeChanges(
      {
        given: given[givenIndex],
        returned: returnedItem,
        original: original[givenIndex],
        latest: latest[latestIndex],
      },
      hooks,
      [...path, String(latestIndex)],
    );
  if (jsonEqual(original, latest)) {
    return givenIndexes.map((index, at) =>
      index < 0 ? returned[at] : mergeItem(index, returned[at], index),
    );
  }

  // Both sides changed the list. Theirs is the frame, so the run may only have edited, removed and appended.
  const kept = givenIndexes.filter((index) => index >= 0);
  const isMoved = (index: number, at: number): boolean =>
    givenIndexes[at] !== index || index < (kept[at - 1] ?? 0);
  const isRenamed = (index: number, at: number): boolean =>
    key !== undefined && identify(given[index]) !== identify(returned[at]);
  if (kept.some(isMoved) || kept.some(isRenamed)) return undefined;
  const returnedByGiven = new Map(kept.map((index, at) => [index, returned[at]]));
  const appended = new Map(returned.slice(kept.length).map((item) => [identify(item), item]));
  if (appended.size !== returned.length - kept.length) return undefined;

  // An item with another key is another item: the run's edit must not land on it.
  const twins = pair(original, latest, identify);
  const originalIndexes = key === undefined ? pairEdits(original, latest, twins) : twins;
  const survivors = new Set(originalIndexes);
  const lost = [...given.keys()].filter((index) => !survivors.has(index));
  if (
    lost.some((index) => returnedByGiven.has(index) && !jsonEqual(returnedByGiven.get(index), given[index]))
  )
    return undefined;
  const merged = originalIndexes.map((index, at) => {
    if (index >= 0) return mergeItem(index, returnedByGiven.get(index), at);
    const twin = appended.get(identify(latest[at]));
    if (!appended.delete(identify(latest[at]))) return latest[at];
    const withheld = lists.original.find((item) => identify(item) === identify(twin));
    const versions = { given: undefined, returned: twin, original: withheld, latest: latest[at] };
    return mergeChanges(versions, hooks, [...path, String(at)]);
  });
  // What the run adds may stand for an item that both sides have taken out, each with its own replacement.
  if (appended.size > 0 && lost.some((index) => !returnedByGiven.has(index))) return undefined;
  return [...merged.filter((item) => item !== undefined), ...appended.values()];
}
