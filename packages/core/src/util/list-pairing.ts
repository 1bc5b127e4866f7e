import { field, isJsonObject } from './json.ts';

/** Fields that identify the items of a list, in order of preference. */
const ITEM_KEYS = ['uid', 'id', 'name', 'type', 'key'];

/** The field that tells the items apart in each of these versions of a list, if one does. */
export function itemKeyOf(versions: unknown[][]): string | undefined {
  return ITEM_KEYS.find((key) =>
    versions.every((list) => {
      const values = new Set(list.map((item) => field(item, key)));
      return values.size === list.length && !values.has(undefined);
    }),
  );
}

/** For each item of `after`, its position in `before`, or -1. */
export function pair(before: unknown[], after: unknown[], identify: (item: unknown) => string): number[] {
  const unpaired = new Map<string, number[]>();
  for (let index = before.length - 1; index >= 0; index--) addTo(unpaired, identify(before[index]), index);
  return after.map((item) => unpaired.get(identify(item))?.pop() ?? -1);
}

/**
 * Completes the result of {@link pair} with the objects that were edited: first those that keep values which
 * no other candidate has, then those that stand in the place of one that they resemble. Two objects with
 * nothing in common are a removal and an addition, and share no unknown fields.
 */
export function pairEdits(before: unknown[], after: unknown[], paired: number[]): number[] {
  const indexes = [...paired];
  const taken = new Set(indexes);
  const holders = new Map<string, number[]>();
  for (const [index, item] of before.entries())
    if (!taken.has(index)) for (const trait of traitsOf(item)) addTo(holders, trait, index);
  const take = (at: number, index: number): void => {
    if (indexes[at] === -1 && !taken.has(index)) taken.add((indexes[at] = index));
  };

  const likenesses = after.flatMap((item, at) => {
    const votes = new Map<number, number>();
    for (const trait of indexes[at] === -1 ? traitsOf(item) : []) {
      const [index, rival] = holders.get(trait) ?? [];
      if (index !== undefined && rival === undefined) votes.set(index, (votes.get(index) ?? 0) + 1);
    }
    return [...votes].map(([index, count]) => ({ at, index, count, distance: Math.abs(index - at) }));
  });
  likenesses.sort((a, b) => b.count - a.count || a.distance - b.distance);
  for (const { at, index } of likenesses) take(at, index);

  let previous = -1;
  for (const [at, item] of after.entries()) {
    if (indexes[at] === -1 && resembles(before[previous + 1], item)) take(at, previous + 1);
    if (indexes[at] !== -1) previous = indexes[at] as number;
  }
  return indexes;
}

function resembles(before: unknown, after: unknown): boolean {
  if (!isJsonObject(before) || !isJsonObject(after)) return false;
  const [had, has] = [traitsOf(before), new Set(traitsOf(after))];
  return had.length <= 1 || had.some((trait) => has.has(trait));
}

/** Each field of an object, with its value. */
function traitsOf(item: unknown): string[] {
  return isJsonObject(item) ? Object.entries(item).map((entry) => JSON.stringify(entry)) : [];
}

function addTo(map: Map<string, number[]>, key: string, index: number): void {
  const indexes = map.get(key);
  if (indexes) indexes.push(index);
  else map.set(key, [index]);
}
