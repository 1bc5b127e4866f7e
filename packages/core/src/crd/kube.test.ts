import { expect, test } from '@jest/globals';
import * as z from 'zod';
import * as kube from './kube.ts';
import { toStructuralSchema } from './structural-schema.ts';

const plain = z.object({ min: z.int(), max: z.int(), note: z.string() });
const range = kube.atomic(kube.rules(plain, 'self.min <= self.max'));
const rulesOf = (schema) =>
  toStructuralSchema(schema, 'Site.spec')['x-kubernetes-validations']?.map(({ rule }) => rule);

test.each([
  ['extend', range.extend({ step: z.int() })],
  ['safeExtend', range.safeExtend({ step: z.int() })],
  ['pick', range.pick({ min: true, max: true })],
  ['omit', range.omit({ note: true })],
  ['partial', range.partial({ note: true })],
  ['required', range.required()],
  ['strict', range.strict()],
  ['catchall', range.catchall(z.string())],
  ['refine', range.refine(() => true)],
  ['describe', range.describe('A range.')],
  ['a chain of them', range.omit({ note: true }).extend({ step: z.int() }).loose().optional()],
])('rules and markers survive %s', (_, derived) => {
  expect(toStructuralSchema(derived, 'Site.spec')).toMatchObject({
    'x-kubernetes-validations': [{ rule: 'self.min <= self.max' }],
    'x-kubernetes-map-type': 'atomic',
  });
});

test('a helper leaves its argument alone, and keeps its description and earlier rules', () => {
  const stricter = kube.rules(range.extend({}).describe('A range.'), 'self.min > 0');
  expect([plain, range, stricter].map(rulesOf)).toEqual([
    undefined,
    ['self.min <= self.max'],
    ['self.min <= self.max', 'self.min > 0'],
  ]);
  expect(toStructuralSchema(stricter, 'Site.spec').description).toBe('A range.');
});

test('rules in metadata add to those of a helper', () => {
  const schema = range.meta({ 'x-kubernetes-validations': [{ rule: 'self.min > 0' }] });
  expect(rulesOf(schema)).toEqual(['self.min > 0', 'self.min <= self.max']);
});

test('rules on both sides of a pipe are kept', () => {
  const piped = kube.rules(z.string(), "self != ''").pipe(kube.immutable(z.string()));
  expect(rulesOf(piped)).toEqual(["self != ''", 'self == oldSelf']);
});
