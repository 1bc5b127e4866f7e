import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { WireObject } from '../../client/wire/wire-object.ts';
import { compactManagedFields } from './field-owners.ts';

// All of one length, so that each object is compared with an earlier one that differs from it in some way.
const word = fc.constantFrom('aaaa', 'bbbb', 'a\\b', 'a"b');
const references = word.map((uid) => ({ [`k:${JSON.stringify({ uid })}`]: {} }));
const entry = fc.record({
  manager: word,
  time: word,
  fieldsV1: fc.record({
    'f:metadata': fc.record({ 'f:labels': word, 'f:ownerReferences': references }),
    'f:spec': fc.record({ 'f:metadata': fc.record({ 'f:ownerReferences': references }), time: word }),
  }),
  subresource: fc.constantFrom('status', 'resize'),
});

/** A copy with one value changed, or none. */
const variantOf = (base, other, pick) =>
  [
    { ...base, time: other.time },
    { ...base, manager: other.manager },
    { ...base, subresource: other.subresource },
    { ...base, fieldsV1: { ...base.fieldsV1, 'f:metadata': other.fieldsV1['f:metadata'] } },
    { ...base, fieldsV1: { ...base.fieldsV1, 'f:spec': other.fieldsV1['f:spec'] } },
  ][pick];

const textOf = (managedFields) => compactManagedFields(WireObject.of({ metadata: { managedFields } }));
const expected = (entries) =>
  entries
    .filter(({ subresource }) => subresource !== 'status')
    .map(({ fieldsV1, ...rest }) => ({
      ...rest,
      time: null,
      fieldsV1: { ...fieldsV1, 'f:metadata': { ...fieldsV1['f:metadata'], 'f:ownerReferences': null } },
    }));

test("blanks the times and the object's own owner references, and nothing else, whatever came before", () => {
  const property = fc.property(entry, entry, entry, fc.nat(4), (first, second, other, pick) => {
    const variant = variantOf(second, other, pick);
    for (const entries of [
      [first, second],
      [first, variant],
      [second, first],
      [variant, first],
    ])
      expect(JSON.parse(textOf(entries))).toEqual(expected(entries));
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test('does not take fields that stand where an earlier object had a blank for that blank', () => {
  const padded = { manager: 'm', time: 'x'.repeat(24), fieldsV1: {} };
  const forStatus = { manager: 'm', time: 'x', subresource: 'status', fieldsV1: {} };
  expect(JSON.stringify(padded)).toHaveLength(JSON.stringify(forStatus).length);
  expect(textOf([padded])).toContain('"m"');
  expect(textOf([forStatus])).toBe('[]');
});
