import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { lineDiff } from './line-diff.ts';

const diff = (from: string[], to: string[]) => lineDiff(`${from.join('\n')}\n`, `${to.join('\n')}\n`);
const numbered = (name: string, length: number) => Array.from({ length }, (_, index) => `${name} ${index}`);
const side = (lines: string[], without: string) =>
  lines.filter((line) => !line.startsWith(without)).map((line) => line.slice(2));

test('shows each change with three lines around it', () => {
  expect(diff('abcdefghijklm'.split(''), 'aBcdefghijkm'.split('')).join('|')).toBe(
    '  a|- b|+ B|  c|  d|  e|  …|  i|  j|  k|- l|  m',
  );
  expect(diff(['a'], ['a'])).toEqual([]);
});

test('both texts can be read from the diff', () => {
  // Texts this short are shown whole, since each begins and ends with a change.
  const text = (mark: string) =>
    fc.array(fc.constantFrom('a', 'b', '', mark), { maxLength: 6 }).map((lines) => [mark, ...lines, mark]);
  const isFaithful = fc.property(text('old'), text('new'), (from, to) => {
    const lines = diff(from, to);
    expect([side(lines, '+'), side(lines, '-')]).toEqual([from, to]);
  });
  fc.assert(isFaithful, { seed: 1, numRuns: 300 });
});

test('a large text with many changed lines shows those lines alone as changed', () => {
  const from = numbered('old', 50_000);
  const to = from.map((line, index) => (index % 2 === 0 ? line : `new ${index}`));
  expect(diff(from, to).filter((line) => !line.startsWith(' '))).toHaveLength(50_000);
});

test('a large text whose lines have all moved is replaced between its equal ends', () => {
  const middle = numbered('line', 50_000);
  const [from, to] = [middle, middle.toReversed()].map((lines) => ['first', ...lines, 'last']);
  const lines = diff(from, to);
  expect([lines[0], lines.at(-1)]).toEqual(['  first', '  last']);
  expect([side(lines, '+').join(), side(lines, '-').join()]).toEqual([from.join(), to.join()]);
});
