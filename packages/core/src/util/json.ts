import { listSome } from './text.ts';

/** A JSON object. */
export type JsonObject = Record<string, unknown>;

/** The way to a value inside a JSON document. List positions are written as text. */
export type Path = readonly string[];

/** One difference between two documents. `value` is `undefined` where something was removed. */
export interface Change {
  readonly op: 'add' | 'replace' | 'remove';
  readonly path: Path;
  readonly value?: unknown;
}

/** Whether the value is a JSON object, and no list. */
export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Reads an own field only, so that keys such as `__proto__` and `constructor` are data like any other. */
export function field(container: unknown, key: string): unknown {
  if (typeof container !== 'object' || container === null || !Object.hasOwn(container, key)) return undefined;
  return (container as JsonObject)[key];
}

/** Writes an own field, whatever its key. `undefined` removes it. */
export function setField(object: JsonObject, key: string, value: unknown): void {
  if (value === undefined) delete object[key];
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

/** The value at a path, or `undefined`. */
export function valueAt(document: unknown, path: Path): unknown {
  return path.reduce(field, document);
}

/** Anything deeper is left to `JSON.stringify`, which knows a cycle when it meets one. */
const DEEPEST_WALK = 32;

/** A deep copy that holds only what would be sent. Texts are shared with the original, so their length costs nothing. */
export function jsonCopy<T>(value: T): T {
  return copyOf(value, 0) as T;
}

function copyOf(value: unknown, depth: number): unknown {
  if (value === undefined || typeof value === 'string' || typeof value === 'boolean') return value;
  if (Number.isSafeInteger(value)) return value || 0;
  if (depth < DEEPEST_WALK && typeof value === 'object' && value !== null && !('toJSON' in value)) {
    if (Array.isArray(value)) return Array.from(value, (item) => copyOf(item, depth + 1) ?? null);
    if (Object.getPrototypeOf(value) === Object.prototype && !Object.hasOwn(value, '__proto__')) {
      const copy: JsonObject = {};
      for (const key of Object.keys(value)) {
        const part = copyOf((value as JsonObject)[key], depth + 1);
        if (part !== undefined) copy[key] = part;
      }
      return copy;
    }
  }
  const json = JSON.stringify(value) as string | undefined;
  return json === undefined ? undefined : JSON.parse(json);
}

/** Deep equality, in which an `undefined` field equals an absent one. */
export function jsonEqual(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) {
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => jsonEqual(item, b[index]));
  }
  if (!isJsonObject(a) || !isJsonObject(b)) return false;
  for (const key of Object.keys(a)) if (!jsonEqual(a[key], field(b, key))) return false;
  for (const key of Object.keys(b)) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

/** The changes that turn `before` into `after`. In order, they are a JSON Patch. */
export function changesBetween(before: unknown, after: unknown): Change[] {
  const changes: Change[] = [];
  const path: string[] = [];
  const descend = (from: unknown, to: unknown, key: string): void => {
    path.push(key);
    compare(field(from, key), field(to, key));
    path.pop();
  };
  const compare = (from: unknown, to: unknown): void => {
    if (from === to) return;
    if (isJsonObject(from) && isJsonObject(to)) {
      for (const key of Object.keys(from)) descend(from, to, key);
      for (const key of Object.keys(to)) if (!Object.hasOwn(from, key)) descend(from, to, key);
    } else if (Array.isArray(from) && Array.isArray(to) && from.length <= to.length) {
      for (let index = 0; index < to.length; index++) descend(from, to, String(index));
    } else if (to === undefined) {
      changes.push({ op: 'remove', path: [...path] });
    } else {
      changes.push({ op: from === undefined ? 'add' : 'replace', path: [...path], value: to });
    }
  };
  compare(before, after);
  return changes;
}

/** The changes between two versions of an object, without the fields that the server keeps for itself. */
export function contentChangesBetween(before: unknown, after: unknown): Change[] {
  return changesBetween(before, after).filter(
    ({ path }) => path[0] !== 'metadata' || !BOOKKEEPING.has(path[1] ?? ''),
  );
}

const BOOKKEEPING = new Set(['resourceVersion', 'generation', 'managedFields']);

/** Whether the value is a list or an object with nothing in it. */
export function isEmpty(container: unknown): boolean {
  return typeof container === 'object' && container !== null && Object.keys(container).length === 0;
}

/** A path as a JSON Pointer. */
export function toPointer(path: Path): string {
  return path.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

/** A JSON Pointer as a path. */
export function fromPointer(pointer: string): Path {
  return pointer
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Paths for a person to read: a few of them, and never a value. */
export function describePaths(paths: readonly Path[]): string {
  return listSome(paths, 5, (path) => path.join('.'));
}
