import { expect, test } from '@jest/globals';
import { toJsPattern } from './js-pattern.ts';

test.each([
  [String.raw`^a\-\_\/\.$`, 'a-_/.', 'a-_/x'],
  ['^[[:digit:]x]+$', '1x', ':'],
  ['^[]a]$', ']', 'b'],
  ['^[a[]b]$', '[b]', 'ab'],
  ['^a{,2}}$', 'a{,2}}', 'aa'],
  ['(?i)^(?P<word>abc)$', 'ABC', 'abd'],
  [String.raw`\A\S.\z`, '\u00a0\r', ' a'],
  [String.raw`^[^\s]\pL\x{1F600}$`, '\u00a0é😀', '\té😀'],
])('%s matches as in Go', (pattern, match, mismatch) => {
  expect([match, mismatch].map((text) => toJsPattern(pattern)?.test(text))).toEqual([true, false]);
});

test.each(['a(?i)b', String.raw`\Qa\E`, String.raw`\p{Greek}`, '[[:^alpha:]]', '('])(
  '%s is left to the server',
  (pattern) => {
    expect(toJsPattern(pattern)).toBeUndefined();
  },
);
