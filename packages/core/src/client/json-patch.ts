import { changesBetween, field, isJsonObject, jsonEqual, toPointer, type Path } from '../resource/json.ts';
import type { JsonPatchOperation } from './write.ts';

/** The integers in a value that are too large for a Number, and so may have been rounded when it was read. */
export function roundedIntegersIn(value: unknown): number[] {
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(roundedIntegersIn);
  const size = typeof value === 'number' ? Math.abs(value) : 0;
  // Beyond an int64, the server keeps a float too.
  return size > Number.MAX_SAFE_INTEGER && size <= 2 ** 63 ? [value as number] : [];
}

/** The JSON Patch that turns `from` into `to`. It never sends a rounded integer that `to` has merely kept. */
export function patchBetween(from: unknown, to: unknown, path: Path = []): JsonPatchOperation[] {
  const changes = changesBetween(from, to);
  if (changes.some(({ value }) => roundedIntegersIn(value).length > 0)) {
    if (Array.isArray(from) && Array.isArray(to)) return rebuildList(from, to, path);
    if (isJsonObject(from) && isJsonObject(to)) {
      return Object.keys({ ...from, ...to }).flatMap((key) =>
        patchBetween(field(from, key), field(to, key), [...path, key]),
      );
    }
  }
  return changes.map(({ op, path: rest, value }) => ({ op, path: toPointer([...path, ...rest]), value }));
}

/** Has the server copy the items that stay, with their exact numbers, to the list's end, and then drop the old ones. */
function rebuildList(from: unknown[], to: unknown[], path: Path): JsonPatchOperation[] {
  const at = (index: number | '-'): Path => [...path, String(index)];
  const unused = new Set(from.keys());
  const take = (fits: (old: unknown) => boolean): number | undefined => {
    const index = [...unused].find((candidate) => fits(from[candidate]));
    if (index !== undefined) unused.delete(index);
    return index;
  };
  const unchanged = to.map((item) => take((old) => jsonEqual(old, item)));
  const appended = to.flatMap((item, index): JsonPatchOperation[] => {
    const integers = roundedIntegersIn(item);
    const source =
      unchanged[index] ?? take((old) => roundedIntegersIn(old).some((integer) => integers.includes(integer)));
    if (source === undefined) return [{ op: 'add', path: toPointer(at('-')), value: item }];
    return [
      { op: 'copy', from: toPointer(at(source)), path: toPointer(at('-')) },
      ...patchBetween(from[source], item, at(from.length + index)),
    ];
  });
  return [...appended, ...from.map(() => ({ op: 'remove', path: toPointer(at(0)) }) as const)];
}
