import { field, isJsonObject, setField, type Path } from '../../util/json.ts';
import { coversPath } from '../../resource/managed-fields.ts';

/**
 * Names a field: `'spec.replicas'`, or its keys one by one if any holds a dot. In a list, a key picks the item of
 * that name: `'spec.template.spec.containers.web.resources'`.
 */
export type FieldPath = string | readonly string[];

/** The keys of a {@link FieldPath}. What is given as a Secret's `stringData` is stored as `data`. */
export function keysOf(path: FieldPath): Path {
  const keys = typeof path === 'string' ? path.split('.') : path;
  return keys[0] === 'stringData' ? keys.with(0, 'data') : keys;
}

function step(container: unknown, key: string): unknown {
  return Array.isArray(container)
    ? container.find((item) => field(item, 'name') === key)
    : field(container, key);
}

/** The value of a field, or `undefined`. */
export function readField(object: unknown, path: Path): unknown {
  return path.reduce(step, object);
}

/** A copy with the field set, or removed if `value` is `undefined`. Only what lies on the path is copied. */
export function withField<T>(object: T, [key, ...rest]: Path, value: unknown): T {
  if (key === undefined) return value as T;
  if (Array.isArray(object)) {
    const items = object.map((item: unknown) =>
      field(item, 'name') === key ? withField(item, rest, value) : item,
    );
    return items.filter((item) => item !== undefined) as T;
  }
  if (value === undefined && field(object, key) === undefined) return object;
  const copy = isJsonObject(object) ? { ...object } : {};
  setField(copy, key, withField(field(object, key), rest, value));
  return copy as T;
}

/** Whether a `managedFields` entry covers the field. */
export function ownsField(fields: unknown, path: Path): boolean {
  return coversPath(fields, path, isItemNamed);
}

function isItemNamed(child: string, name: string): boolean {
  return child.startsWith('k:') && field(JSON.parse(child.slice(2)), 'name') === name;
}
