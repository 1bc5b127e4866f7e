/**
 * An apply cannot take the last thing out of a custom resource's object or list. The server turns such an object into
 * `null` and then refuses it, and drops such a list. No claim prevents that, so a patch empties them beforehand.
 */
import { field, isEmpty, isJsonObject, jsonCopy, jsonEqual } from '../../util/json.ts';
import { childrenOf, partAt, partOf, type FieldSetPath } from './field-set.ts';

/** The lists and objects that are empty in `sent`, and in which we have applied something before. */
export function emptiedParts(sent: unknown, ours: unknown, path: FieldSetPath = []): FieldSetPath[] {
  const names = childrenOf(ours);
  if (sent === undefined || names.length === 0) return [];
  if (isEmpty(sent)) return [path];
  return names.flatMap((name) => emptiedParts(partOf(sent, name), field(ours, name), [...path, name]));
}

/** The merge patch that empties these lists and objects. */
export function patchToEmpty(stored: object, paths: readonly FieldSetPath[]): object {
  const emptied = jsonCopy(stored);
  for (const path of paths) {
    const part = partAt(emptied, path);
    if (Array.isArray(part)) part.length = 0;
    else if (isJsonObject(part)) for (const key of Object.keys(part)) delete part[key];
  }
  return removalsBetween(stored, emptied) as object;
}

function removalsBetween(before: unknown, after: unknown): unknown {
  if (!isJsonObject(before) || !isJsonObject(after)) return after ?? null;
  const changed = Object.keys(before).filter((key) => !jsonEqual(before[key], field(after, key)));
  return Object.fromEntries(changed.map((key) => [key, removalsBetween(before[key], field(after, key))]));
}
