import { types } from 'node:util';

/** Whether the value was written as `{ … }`, in whichever realm. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * A deep copy without `undefined` fields, so that two copies can be compared strictly. It refuses class instances:
 * `structuredClone` would drop their methods and private fields, and a change to those would go unnoticed.
 */
export function copyData<T>(value: T): T {
  if (value === null || (typeof value !== 'object' && typeof value !== 'function')) return value;
  if (Array.isArray(value)) return Array.from(value, copyData) as T;
  if (isPlainObject(value)) {
    const fields = Object.entries(value).filter(([, field]) => field !== undefined);
    return Object.fromEntries(fields.map(([key, field]) => [key, copyData(field)])) as T;
  }
  if (Buffer.isBuffer(value)) return Buffer.from(value) as T;
  if (types.isDate(value) || types.isMap(value) || types.isSet(value) || types.isTypedArray(value))
    return structuredClone(value);
  throw new TypeError(
    `An external resource must be plain data, but this one holds a ${value.constructor.name}. ` +
      `Return an object literal with the fields that you need.`,
  );
}
