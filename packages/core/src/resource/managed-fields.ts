import { field, isJsonObject, type Path } from '../util/json.ts';

/**
 * Whether the `fieldsV1` of a `managedFields` entry covers a path. It lists a list's items by their keys or values,
 * so `isItem` says which of those a step of the path stands for.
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
