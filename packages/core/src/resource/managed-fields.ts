import { field, isJsonObject, valueAt, type Path } from '../util/json.ts';
import type { ManagedFieldsEntry } from './object.ts';

/** Whether an object's `managedFields` show that this field manager has added the finalizer. */
export function hasAddedFinalizer(
  entries: readonly ManagedFieldsEntry[],
  fieldManager: string,
  finalizer: string,
): boolean {
  return entries.some((entry) => entry.manager === fieldManager && holdsFinalizer(entry, finalizer));
}

/**
 * Whether they show that another controller has added it. A manager that has also written the object's content has only
 * brought the finalizer along, as a backup tool does.
 */
export function hasOtherAddedFinalizer(
  entries: readonly ManagedFieldsEntry[],
  fieldManager: string,
  finalizer: string,
): boolean {
  const isController = ({ fieldsV1 = {} }: ManagedFieldsEntry): boolean =>
    Object.keys(fieldsV1).every((key) => key === 'f:metadata' || key === 'f:status');
  return entries.some(
    (entry) => entry.manager !== fieldManager && holdsFinalizer(entry, finalizer) && isController(entry),
  );
}

function holdsFinalizer({ fieldsV1 }: ManagedFieldsEntry, finalizer: string): boolean {
  return valueAt(fieldsV1, ['f:metadata', 'f:finalizers', `v:${JSON.stringify(finalizer)}`]) !== undefined;
}

/**
 * Whether the `fieldsV1` of a `managedFields` entry covers a path. `fieldsV1` names the items of a list by their keys
 * or values, not by position, so `isItem` says whether such a name belongs to a step of the path.
 */
export function coversPath(
  fields: unknown,
  [step, ...rest]: Path,
  isItem: (child: string, step: string) => boolean,
): boolean {
  if (!isJsonObject(fields)) return false;
  const children = Object.keys(fields);
  if (step === undefined || children.length === 0) return true;
  return children.some(
    (child) =>
      (child === `f:${step}` || isItem(child, step)) && coversPath(field(fields, child), rest, isItem),
  );
}
