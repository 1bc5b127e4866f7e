import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { fromPointer, valueAt } from '../util/json.ts';
import { patchBetween } from './json-patch.ts';

/** RFC 6902, as far as `patchBetween` uses it. */
function applied(document, operations) {
  const root = structuredClone(document);
  const locate = (pointer) => {
    const path = fromPointer(pointer);
    return [valueAt(root, path.slice(0, -1)), path.at(-1)];
  };
  const remove = (pointer) => {
    const [parent, key] = locate(pointer);
    expect(Object.hasOwn(parent, key)).toBe(true);
    const value = parent[key];
    if (Array.isArray(parent)) parent.splice(Number(key), 1);
    else delete parent[key];
    return value;
  };
  for (const { op, path, from, value } of operations) {
    const moved = op === 'add' ? undefined : remove(from ?? path);
    if (op === 'remove') continue;
    const [parent, key] = locate(path);
    if (Array.isArray(parent)) parent.splice(Number(key), 0, op === 'move' ? moved : value);
    else parent[key] = value;
  }
  return root;
}

const BIG = 2 ** 60;
const items = (count, extra = {}) =>
  Array.from({ length: count }, (_, id) => ({ id, name: `n${id}`, ...extra }));

test('the patch turns any document into any other', () => {
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 1, 2, 'a', BIG, BIG * 2),
      fc.array(tie('value'), { maxLength: 6 }),
      fc.dictionary(fc.constantFrom('a', 'b/c', '0'), tie('value'), { noNullPrototype: true }),
    ),
  }));
  const document = fc.array(value, { maxLength: 8 }).map((list) => ({ list }));
  fc.assert(
    fc.property(document, document, (from, to) => {
      expect(applied(from, patchBetween(from, to))).toEqual(to);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test.each([
  ['an item at the front', (list) => [{ id: -1 }, ...list], ['add']],
  ['a removal in the middle', (list) => list.toSpliced(7, 1), ['remove']],
  ['a window that slides', (list) => [...list.slice(1), { id: -1 }], ['remove', 'add']],
  ['an edit', (list) => list.with(9, { ...list[9], name: 'new' }), ['replace']],
])('%s costs as little in a long list, and sends no rounded integer', (_, change, expected) => {
  const list = items(20_000, { size: BIG });
  const patch = patchBetween({ list }, { list: change(list) });
  expect(patch.map(({ op }) => op)).toEqual(expected);
  expect(JSON.stringify(patch)).not.toContain('size');
});

test.each([
  ['a reversed list', items(20_000), items(20_000).toReversed()],
  ['a map of new keys', {}, Object.fromEntries(items(20_000).map(({ name, id }) => [name, id]))],
  ['many lists with some changes each', items(50, { list: [] }), items(50, { list: items(500) })],
])('%s is replaced as a whole', (_, from, to) => {
  expect(patchBetween({ status: from }, { status: to })).toEqual([
    { op: 'replace', path: '/status', value: to },
  ]);
});

test('a change that only rounding could make small enough is refused', () => {
  const list = items(12_000, { size: BIG });
  expect(() => patchBetween({ list }, { list: list.toReversed() })).toThrow(
    'Change fewer items in one write',
  );
});

test('edited items whose integers round to the same Number each keep their own', () => {
  const list = ['a', 'b', 'c'].map((name) => ({ name, size: BIG }));
  const edited = [list[2], list[1]].map((item) => ({ ...item, isSeen: true }));
  expect(patchBetween(list, edited)).toEqual([
    { op: 'remove', path: '/0' },
    { op: 'move', from: '/1', path: '/0' },
    { op: 'add', path: '/0/isSeen', value: true },
    { op: 'add', path: '/1/isSeen', value: true },
  ]);
});
