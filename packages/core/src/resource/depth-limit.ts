import { PARTIAL_MARK } from './partial-copy.ts';

/**
 * How many levels of objects and lists an object may have. The API server accepts 10,000, which overflows the stack
 * in `JSON.stringify`, in zod and in any other recursive code. So deeper values are cut off where objects come in.
 */
export const MAX_DEPTH = 256;

/** Why an object was cut, and the remedy. */
export const TOO_DEEP = `it is nested more than ${MAX_DEPTH} levels deep. Flatten it, or store the deep part as text.`;

/** Stands in for a value that was cut off. A write that holds it is refused. */
export const CUT_VALUE = `${PARTIAL_MARK} (nested too deeply)`;

/** Whether the value has more levels of objects and lists than this. */
export function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (levels === 0) return true;
  for (const part of Object.values(value)) if (isDeeperThan(part, levels - 1)) return true;
  return false;
}

/** The value itself if it is within the limit, and otherwise a copy with `CUT_VALUE` for what lies beyond. */
export function withinDepthLimit<T>(value: T): T {
  return isDeeperThan(value, MAX_DEPTH) ? (cut(value, MAX_DEPTH) as T) : value;
}

function cut(value: unknown, levels: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (levels === 0) return CUT_VALUE;
  if (Array.isArray(value)) return value.map((item) => cut(item, levels - 1));
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, cut(part, levels - 1)]));
}
