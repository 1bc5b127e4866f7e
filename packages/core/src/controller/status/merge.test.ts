import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import * as z from 'zod';
import { jsonCopy, jsonEqual } from '../../util/json.ts';
import { mergeChanges, type Versions } from './merge.ts';

function merge(versions: Versions) {
  const conflicts: string[] = [];
  const merged: any = mergeChanges(versions, {
    isOwnWrite: () => false,
    onConflict: (path) => conflicts.push(path.join('.')),
  });
  return { merged, conflicts };
}

describe('for any edits by the run and by another writer', () => {
  // The run sees neither `unknown` field, and sees `mode` with its default.
  const fields = { a: z.number().optional(), b: z.number().optional(), mode: z.number().default(9) };
  const schema = z.object({ ...fields, items: z.array(z.object({ name: z.string(), ...fields })) });
  const NAMES = ['p', 'q', 'r', 's'];
  const values = fc.record(
    { a: fc.nat(1), b: fc.nat(1), mode: fc.nat(1), unknown: fc.nat(99) },
    { requiredKeys: [] },
  );
  const stored = fc
    .tuple(values, fc.shuffledSubarray(NAMES), fc.array(values, { minLength: 4, maxLength: 4 }))
    .map(([top, names, items]) =>
      jsonCopy({ ...top, items: names.map((name, at) => ({ name, ...items[at] })) }),
    );
  const editsOf = (...keys: string[]) =>
    fc.array(
      fc.record({
        target: fc.constantFrom('top', ...NAMES),
        action: fc.constantFrom('set', 'set', 'unset', 'append', 'prepend', 'remove'),
        key: fc.constantFrom(...keys),
        value: fc.nat(3),
      }),
      { maxLength: 3 },
    );

  function edited(document: object, edits: { target: string; action: string; key: string; value: number }[]) {
    const copy: any = jsonCopy(document);
    for (const { target, action, key, value } of edits) {
      const object = target === 'top' ? copy : copy.items.find(({ name }: any) => name === target);
      if (!object) {
        if (action === 'append') copy.items.push({ name: target, [key]: value });
        if (action === 'prepend') copy.items.unshift({ name: target, [key]: value });
      } else if (action === 'set') object[key] = value;
      else if (action === 'unset') delete object[key];
      else if (action === 'remove') copy.items = copy.items.filter((item: unknown) => item !== object);
    }
    return copy;
  }

  /** Each value by `owner.field`, so that positions in the list do not matter. */
  const flat = ({ items, ...top }: any): Record<string, unknown> =>
    Object.fromEntries(
      [['top', top], ...items.map((item: any) => [item.name, item])].flatMap(([owner, object]) =>
        Object.entries(object).map(([key, value]) => [`${owner}.${key}`, value]),
      ),
    );
  const PLACES = ['top', ...NAMES].flatMap((owner) =>
    ['name', 'a', 'b', 'mode', 'unknown'].map((key) => ({ owner, place: `${owner}.${key}` })),
  );

  function assertForEachPlace(holds: (at: Record<string, unknown>) => boolean) {
    fc.assert(
      fc.property(
        stored,
        editsOf('a', 'b', 'mode'),
        editsOf('a', 'mode', 'unknown'),
        (rawBase, ourEdits, theirEdits) => {
          const base = schema.parse(rawBase);
          const versions = {
            base,
            ours: edited(base, ourEdits),
            rawBase,
            theirs: edited(rawBase, theirEdits),
          };
          const untouched = jsonCopy(versions);
          const { merged, conflicts } = merge(versions);
          const all = Object.entries({ ...versions, merged }).map(
            ([name, value]) => [name, flat(value)] as const,
          );
          const broken = PLACES.filter(({ owner, place }) => {
            const at = Object.fromEntries(all.map(([name, value]) => [name, value[place]]));
            const isKept =
              owner === 'top' || [base, versions.ours].every((side) => `${owner}.name` in flat(side));
            return !holds({ ...at, isKept, hasConflict: conflicts.length > 0 });
          });
          if (broken.length > 0) throw new Error(JSON.stringify({ broken, versions, merged }));
          return jsonEqual(versions, untouched);
        },
      ),
      { seed: 1, numRuns: 1500 },
    );
  }

  test("the other writer's changes are never undone", () => {
    assertForEachPlace((at) => at.theirs === at.rawBase || at.merged === at.theirs);
  });

  test('what the run left alone stays as stored: unknown fields survive, and defaults are not written', () => {
    assertForEachPlace((at) => at.base !== at.ours || !at.isKept || at.merged === at.theirs);
  });

  test("the run's changes arrive, or a conflict is reported", () => {
    assertForEachPlace((at) => at.base === at.ours || at.merged === at.ours || !!at.hasConflict);
  });

  test('a run that changed nothing gets the stored object itself, so nothing is sent', () => {
    fc.assert(
      fc.property(stored, stored, (rawBase, theirs) => {
        const base = schema.parse(rawBase);
        return merge({ base, ours: jsonCopy(base), rawBase, theirs }).merged === theirs;
      }),
      { seed: 1 },
    );
  });

  test('without another writer there is no conflict, and the order is that of the run', () => {
    fc.assert(
      fc.property(stored, editsOf('a', 'b'), (rawBase, ourEdits) => {
        const base = schema.parse(rawBase);
        const ours = edited(base, ourEdits);
        const { merged, conflicts } = merge({ base, ours, rawBase, theirs: rawBase });
        expect([schema.parse(merged), conflicts]).toEqual([schema.parse(ours), []]);
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});

describe('lists of plain values', () => {
  const mergeList = (base: string, ours: string, theirs: string) => {
    const [before, ourList, theirList] = [base, ours, theirs].map((text) => text.split(''));
    const { merged, conflicts } = merge({ base: before, ours: ourList, rawBase: before, theirs: theirList });
    return merged.join('') + (conflicts.length > 0 ? ' conflict' : '');
  };

  test.each([
    ['both append', 'a', 'ab', 'ac', 'acb'],
    ['both append the same', 'a', 'ab', 'ab', 'ab'],
    ['one removes and one appends', 'ab', 'b', 'abc', 'bc'],
    ['the run reorders alone', 'ab', 'ba', 'ab', 'ba'],
    ['the run reorders what the other extends', 'ab', 'ba', 'abc', 'abc conflict'],
    ['both replace the same item', 'a', 'b', 'c', 'c conflict'],
    ['both replace it alike', 'a', 'b', 'b', 'b'],
  ])('%s', (_, base, ours, theirs, expected) => {
    expect(mergeList(base, ours, theirs)).toBe(expected);
  });
});

test('items without a key keep their unknown fields through an edit and an insertion', () => {
  const rawBase = [
    { host: 'a', port: 1, unknown: 1 },
    { host: 'b', port: 2, unknown: 2 },
  ];
  const base = rawBase.map(({ host, port }) => ({ host, port }));
  const ours = [{ host: 'new', port: 0 }, base[0], { host: 'b', port: 3 }];
  expect(merge({ base, ours, rawBase, theirs: rawBase }).merged).toEqual([
    { host: 'new', port: 0 },
    rawBase[0],
    { host: 'b', port: 3, unknown: 2 },
  ]);
});

test('items without a key keep their unknown fields when all are edited, filtered and reordered', () => {
  fc.assert(
    fc.property(fc.shuffledSubarray([0, 1, 2, 3, 4]), (order) => {
      const rawBase = [0, 1, 2, 3, 4].map((id) => ({ host: `h${id}`, port: 80, tls: true, unknown: id }));
      const base = rawBase.map(({ host, port, tls }) => ({ host, port, tls }));
      const edited = (list: object[]) => order.map((id) => ({ ...list[id], port: 443 }));
      expect(merge({ base, ours: edited(base), rawBase, theirs: rawBase }).merged).toEqual(edited(rawBase));
    }),
    { seed: 1 },
  );
});

test('a renamed item keeps its unknown fields', () => {
  const rawBase = [{ name: 'old', image: 'nginx', unknown: 1 }];
  const [base, ours] = ['old', 'new'].map((name) => [{ name, image: 'nginx' }]);
  expect(merge({ base, ours, rawBase, theirs: rawBase }).merged).toEqual([{ ...rawBase[0], name: 'new' }]);
});

test('an edit never lands on an item that another writer put in its place', () => {
  const base = [{ type: 'Synced', status: 'True', message: '' }];
  const theirs = [{ type: 'Paused', status: 'True', message: '' }];
  const ours = [{ ...base[0], message: 'in sync' }];
  expect(merge({ base, ours, rawBase: base, theirs })).toEqual({ merged: theirs, conflicts: [''] });
});

test('a key named __proto__ is data', () => {
  const ours = JSON.parse('{"__proto__":{"polluted":true}}');
  const { merged } = merge({ base: {}, ours, rawBase: {}, theirs: {} });
  expect(JSON.stringify(merged)).toBe('{"__proto__":{"polluted":true}}');
});
