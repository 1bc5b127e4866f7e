// Stand-ins for plain JavaScript that V8 handles badly. Only code that runs for every object needs them.

/**
 * `items.map(convert)`. Once V8 has optimised a call of `map`, it returns another kind of
 * array than before, and all the code that receives it has to be compiled again.
 */
export function mapped<A, B>(items: readonly A[], convert: (item: A) => B): B[] {
  const converted: B[] = [];
  for (const item of items) converted.push(convert(item));
  return converted;
}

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
