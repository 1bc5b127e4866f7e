// Stand-ins for plain JavaScript that V8 handles badly. Only code that runs for every object needs them.

const NOTHING: object | undefined = undefined;

/**
 * `{ ...base, ...extra }`. When a literal begins with a spread object and then adds fields,
 * V8 makes a new hidden class on every call, which takes twenty times as long and fills the old generation.
 */
export function extended<A extends object, B extends object>(
  base: A | undefined,
  extra: B | undefined,
): Omit<A, keyof B> & B {
  return { ...NOTHING, ...base, ...extra } as Omit<A, keyof B> & B;
}
