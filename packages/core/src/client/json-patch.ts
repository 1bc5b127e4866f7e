import { TerminalError } from '../util/errors.ts';
import { field, isJsonObject, jsonEqual, toPointer, type Path } from '../util/json.ts';
import { pair, pairEdits } from '../util/list-pairing.ts';
import type { JsonPatchOperation } from './write.ts';

/** The API server refuses a JSON Patch with more operations than this. */
const MAX_OPERATIONS = 10_000;
/** A value whose changes take more operations than this is replaced as a whole. */
const MAX_OPERATIONS_PER_VALUE = 1000;

/** The integers in a value that are too large for a Number, and so may have been rounded when it was read. */
export function roundedIntegersIn(value: unknown): number[] {
  if (typeof value === 'object' && value !== null) return Object.values(value).flatMap(roundedIntegersIn);
  const size = typeof value === 'number' ? Math.abs(value) : 0;
  // Beyond an int64, the server keeps a float too.
  return size > Number.MAX_SAFE_INTEGER && size <= 2 ** 63 ? [value as number] : [];
}

/**
 * The JSON Patch that turns `from` into `to`. Its size follows the size of the change: one new list item is one
 * operation, wherever it stands. The patch never sends a rounded integer that `to` has merely kept.
 */
export function patchBetween(from: unknown, to: unknown, path: Path = []): JsonPatchOperation[] {
  if (jsonEqual(from, to)) return [];
  if (to === undefined) return [{ op: 'remove', path: toPointer(path) }];
  if (from === undefined) return [{ op: 'add', path: toPointer(path), value: to }];
  const replacement: JsonPatchOperation[] = [{ op: 'replace', path: toPointer(path), value: to }];
  const steps =
    Array.isArray(from) && Array.isArray(to)
      ? patchList(from, to, path)
      : isJsonObject(from) && isJsonObject(to)
        ? patchObject(from, to, path)
        : replacement;
  const operations: JsonPatchOperation[] = [];
  for (const operation of steps) {
    const count = operations.push(operation);
    if (count === MAX_OPERATIONS_PER_VALUE && path.length > 0 && roundedIntegersIn(to).length === 0)
      return replacement;
    if (count === MAX_OPERATIONS) {
      throw new TerminalError(
        `The change to "${path.join('.')}" takes more than the API server's ${MAX_OPERATIONS} patch operations, and ` +
          `replacing the whole value would round its integers beyond 2^53. Change fewer items in one write.`,
      );
    }
  }
  return operations;
}

function* patchObject(from: object, to: object, path: Path): Iterable<JsonPatchOperation> {
  for (const key of new Set([...Object.keys(from), ...Object.keys(to)]))
    yield* patchBetween(field(from, key), field(to, key), [...path, key]);
}

/** Removes the items that are gone, and then builds the new list from the front, by adding, moving and editing. */
function* patchList(from: unknown[], to: unknown[], path: Path): Iterable<JsonPatchOperation> {
  const pointerTo = (index: number): string => toPointer([...path, String(index)]);
  const sources = sourcesOf(from, to);
  const kept = new Set(sources);
  for (let index = from.length - 1; index >= 0; index--)
    if (!kept.has(index)) yield { op: 'remove', path: pointerTo(index) };

  // The old items that follow the finished part of the list, last first, so that taking the next one is cheap.
  const remaining = [...from.keys()].filter((index) => kept.has(index)).toReversed();
  for (const [index, source] of sources.entries()) {
    if (source < 0) {
      yield { op: 'add', path: pointerTo(index), value: to[index] };
      continue;
    }
    const position = remaining.lastIndexOf(source);
    const distance = remaining.length - 1 - position;
    remaining.splice(position, 1);
    if (distance > 0) yield { op: 'move', from: pointerTo(index + distance), path: pointerTo(index) };
    yield* patchBetween(from[source], to[index], [...path, String(index)]);
  }
}

/**
 * For each item of `to`, the position of the item of `from` that it is made from, or -1. That is an equal item,
 * or else one with the same rounded integer, whose exact value only the server has, or else the one in its place.
 */
function sourcesOf(from: unknown[], to: unknown[]): number[] {
  const sources = pair(from, to, (item) => JSON.stringify(item));
  const taken = new Set(sources);
  const take = (index: number, source: number | undefined): void => {
    if (sources[index] === -1 && source !== undefined && source < from.length && !taken.has(source))
      taken.add((sources[index] = source));
  };

  const holders = new Map<number, number[]>();
  for (let source = from.length - 1; source >= 0; source--) {
    for (const integer of taken.has(source) ? [] : roundedIntegersIn(from[source])) {
      if (!holders.get(integer)?.push(source)) holders.set(integer, [source]);
    }
  }
  // Neighbouring integers round to the same Number, so an item's other fields choose among the holders first.
  for (const [index, source] of holders.size > 0 ? pairEdits(from, to, sources).entries() : []) {
    const held = new Set(roundedIntegersIn(from[source]));
    if (roundedIntegersIn(to[index]).some((integer) => held.has(integer))) take(index, source);
  }
  for (const [index, item] of holders.size > 0 ? to.entries() : []) {
    for (const integer of roundedIntegersIn(item)) {
      const candidates = holders.get(integer) ?? [];
      while (sources[index] === -1 && candidates.length > 0) take(index, candidates.pop());
    }
  }

  let previous = -1;
  for (const index of to.keys()) {
    take(index, previous + 1);
    if (sources[index] !== -1) previous = sources[index] as number;
  }
  return sources;
}
