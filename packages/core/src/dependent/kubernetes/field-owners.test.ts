import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { WireObject } from '../../client/wire/wire-object.ts';
import { compactManagedFields, parseFieldOwners } from './field-owners.ts';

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

const textOf = (managedFields) => compactManagedFields(WireObject.of({ metadata: { managedFields } }));
const expected = (entries) =>
  entries
    .filter(({ subresource }) => subresource !== 'status')
    .map(({ fieldsV1, ...rest }) => ({
      ...rest,
      time: null,
      fieldsV1: { ...fieldsV1, 'f:metadata': { ...fieldsV1['f:metadata'], 'f:ownerReferences': null } },
    }));

test("blanks the times and the object's own owner references, and nothing else", () => {
  const property = fc.property(fc.array(entry, { maxLength: 3 }), (entries) => {
    expect(JSON.parse(textOf(entries))).toEqual(expected(entries));
  });
  fc.assert(property, { seed: 3, numRuns: 500 });
});

test('each field manager reads the same text from its own side', () => {
  const text = textOf([{ manager: 'a', operation: 'Apply', fieldsV1: { 'f:spec': {} } }]);
  const ownsSpec = (manager) => parseFieldOwners(text, manager).ofField('spec').isWhollyOurs;
  expect(['a', 'b', 'a'].map(ownsSpec)).toEqual([true, false, true]);
});
