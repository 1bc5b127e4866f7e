import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { jsonCopy } from './json.ts';

const partsOf = (value) =>
  typeof value === 'object' && value ? [value, ...Object.values(value).flatMap(partsOf)] : [];

test('a copy is what a trip through JSON gives, and shares no object with the original', () => {
  const anything = fc.anything({
    key: fc.constantFrom('a', 'b', '1', '__proto__', 'constructor', 'toJSON'),
    values: [
      fc.string(),
      fc.double(),
      fc.integer(),
      fc.constantFrom(-0, true, null, undefined, Symbol('a'), { f() {} }),
    ],
    withBoxedValues: true,
    withDate: true,
    withMap: true,
    withNullPrototype: true,
    withSparseArray: true,
    withTypedArray: true,
  });
  const property = fc.property(anything, fc.nat(40), (value, depth) => {
    const nested = Array.from({ length: depth + 1 }).reduce((inner) => ({ inner }), value);
    const copy = jsonCopy(nested);
    // As text too, since equality does not look at the order of keys.
    expect(JSON.stringify(copy)).toBe(JSON.stringify(nested));
    expect(copy).toEqual(JSON.parse(JSON.stringify(nested)));
    expect(partsOf(copy).filter((part) => partsOf(nested).includes(part))).toEqual([]);
  });
  fc.assert(property, { seed: 4, numRuns: 500 });
});

test('a cycle and a bigint are refused as JSON refuses them', () => {
  const cycle = {};
  Object.assign(cycle, { left: cycle, right: cycle });
  expect(() => jsonCopy(cycle)).toThrow('circular');
  expect(() => jsonCopy({ size: 1n })).toThrow('BigInt');
});
