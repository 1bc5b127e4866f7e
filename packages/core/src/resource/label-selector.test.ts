import { expect, test } from '@jest/globals';
import { labelSelector } from '../crd/kube.ts';
import { matchesLabelSelector } from './label-selector.ts';

const object = { metadata: { labels: { tier: 'web', blank: '' } } };
const where = (key: string, operator: string, values?: string[]) => ({
  matchExpressions: [{ key, operator, values }],
});

test.each([
  [undefined, false],
  [{}, true],
  [{ matchLabels: { tier: 'web', blank: '' } }, true],
  [{ matchLabels: { tier: 'web', absent: '' } }, false],
  [where('tier', 'In', ['db', 'web']), true],
  [where('tier', 'In', ['db,web']), false],
  [where('absent', 'In', ['']), false],
  [where('tier', 'NotIn', ['web']), false],
  [where('absent', 'NotIn', ['web']), true],
  [where('blank', 'Exists'), true],
  [where('constructor', 'Exists'), false],
  [where('blank', 'DoesNotExist'), false],
  [where('absent', 'DoesNotExist'), true],
  [{ matchLabels: { tier: 'web' }, ...where('absent', 'Exists') }, false],
])('%j selects the object: %s', (selector, expected) => {
  expect(matchesLabelSelector(selector, object)).toBe(expected);
});

test('an unknown operator is an error, not an answer', () => {
  expect(() => matchesLabelSelector(where('tier', 'in', ['web']), object)).toThrow('Use In, NotIn');
});

test.each([
  [where('tier', 'In', ['web']), true],
  [where('tier', 'Exists'), true],
  [where('tier', 'NotIn', []), false],
  [where('tier', 'Exists', ['web']), false],
  [where('tier', 'in', ['web']), false],
])('the schema accepts %j: %s', (selector, expected) => {
  expect(labelSelector().safeParse(selector).success).toBe(expected);
});
