/** Finds the fewest fields of others that have to go before the server accepts an apply. */
import type { KubernetesObject, ManagedFieldsEntry } from '../../resource/object.ts';
import { field, isEmpty, isJsonObject } from '../../util/json.ts';
import {
  childrenOf,
  fieldNamesOf,
  isItemName,
  membersOf,
  nodeAt,
  partAt,
  partOf,
  setOf,
  type FieldSetPath,
} from './field-set.ts';
import { invalidFieldsOf } from './refusals.ts';

/** Tries the apply, in a dry run, without these parts. Gives the refusal, or nothing if it would succeed. */
export type Trial = (removed: readonly FieldSetPath[]) => Promise<Error | undefined>;

/** An apply that the server has called invalid. */
export interface Conflict {
  readonly body: KubernetesObject;
  /** What the apply would have made of the object. */
  readonly preview: KubernetesObject;
  readonly entries: readonly ManagedFieldsEntry[];
  readonly refusal: unknown;
  readonly mayRemove: (path: FieldSetPath) => boolean;
}

/**
 * The parts to remove, or none if the refusal is the fault of the body itself.
 *
 * A refusal often names our own field, and not the one that it clashes with. So the search starts with the parts
 * closest to the named fields, and widens until a trial succeeds. It then puts back all that was not in the way.
 */
export async function findConflictingParts(conflict: Conflict, trial: Trial): Promise<FieldSetPath[]> {
  const { body, preview, entries, refusal, mayRemove } = conflict;
  const known = setOf(entries.flatMap(({ fieldsV1 }) => membersOf(fieldsV1)));
  const candidates = extraPartsOf(preview, body, known, []).filter(
    (path) => path[0] !== 'f:metadata' && path[0] !== 'f:status' && mayRemove(path),
  );
  const invalid = invalidFieldsOf(refusal);
  const closeness = (path: FieldSetPath): number =>
    Math.max(...invalid.map((names) => sharedLength(names, fieldNamesOf(path))));
  const succeeds = async (removed: readonly FieldSetPath[]): Promise<boolean> => !(await trial(removed));

  // An apply turns a list or an object that it has emptied into `null`, which no trial shows. Nothing is lost with it.
  const emptied = candidates.filter(
    (path) => isEmpty(partAt(preview, path)) && closeness(path) === fieldNamesOf(path).length,
  );
  if (emptied.length > 0) return emptied;

  let removed: FieldSetPath[] = [];
  for (let rest = candidates; rest.length > 0; rest = rest.filter((path) => !removed.includes(path))) {
    const closest = Math.max(...rest.map(closeness));
    removed = [...removed, ...rest.filter((path) => closeness(path) === closest)];
    const next = await trial(removed);
    if (next) {
      // Removing one part can make another invalid, as a mount is without its volume.
      invalid.push(...invalidFieldsOf(next));
      continue;
    }
    // The refusal may have had a passing cause, and then no part is to blame.
    if (await succeeds([])) return [];
    removed = await minimise(removed, succeeds);
    // Of a sidecar that mounts a volume which we have dropped, only that mount has to go.
    for (const part of removed) {
      const items = membersOf(nodeAt(known, part), part).filter(
        (path) =>
          path.length > part.length &&
          isItemName(path.at(-1) ?? '') &&
          invalid.some((names) => sharedLength(names, fieldNamesOf(path)) >= Math.max(names.length - 1, 1)),
      );
      const narrowed = [...removed.filter((path) => path !== part), ...items];
      if (items.length > 0 && (await succeeds(narrowed))) removed = await minimise(narrowed, succeeds);
    }
    return removed;
  }
  return [];
}

/** As many of the items as the test accepts together. Halving takes few tests where few items are at fault. */
export async function largestAccepted<T>(
  items: readonly T[],
  isAccepted: (chosen: readonly T[]) => Promise<boolean>,
  chosen: readonly T[] = [],
): Promise<readonly T[]> {
  if (items.length === 0) return chosen;
  if (await isAccepted([...chosen, ...items])) return [...chosen, ...items];
  if (items.length === 1) return chosen;
  const half = Math.ceil(items.length / 2);
  const withFirstHalf = await largestAccepted(items.slice(0, half), isAccepted, chosen);
  return largestAccepted(items.slice(half), isAccepted, withFirstHalf);
}

/** Puts back every part that need not go. One may only be able to return after another, so this repeats. */
async function minimise(
  removed: FieldSetPath[],
  succeeds: (removed: readonly FieldSetPath[]) => Promise<boolean>,
): Promise<FieldSetPath[]> {
  if (removed.length === 1) return removed;
  const without = (kept: readonly FieldSetPath[]): FieldSetPath[] =>
    removed.filter((path) => !kept.includes(path));
  const kept = await largestAccepted(
    removed,
    async (chosen) => chosen.length < removed.length && (await succeeds(without(chosen))),
  );
  return kept.length === 0 ? removed : minimise(without(kept), succeeds);
}

/** The outermost parts of `value` that `sent` does not have. `known` tells the names of list items. */
function extraPartsOf(value: unknown, sent: unknown, known: unknown, path: FieldSetPath): FieldSetPath[] {
  if (value === undefined) return [];
  if (sent === undefined) return [path];
  const names = isJsonObject(value) ? Object.keys(value).map((key) => `f:${key}`) : childrenOf(known);
  return names.flatMap((name) =>
    extraPartsOf(partOf(value, name), partOf(sent, name), field(known, name), [...path, name]),
  );
}

function sharedLength(a: readonly string[], b: readonly string[]): number {
  const index = a.findIndex((name, at) => name !== b[at]);
  return index < 0 ? a.length : index;
}
