import { describe, expect, test } from '@jest/globals';
import * as z from 'zod';
import { util } from 'zod/v4/core';

// The CRD generator reads these parts of zod, which zod's version range does not protect. If one of them changed,
// a CRD could lose a check without any error. Each group names the file to adapt when it fails on a newer zod.

describe('structural-schema.ts', () => {
  test.each([
    [z.enum(['a', 'b']), ['a', 'b']],
    [z.enum({ A: 1, B: 2 }), [1, 2]],
    [z.literal([1, 'a', null]), [1, 'a', null]],
    [z.null(), [null]],
    [z.undefined(), [undefined]],
    [z.literal('a').nullable(), ['a', null]],
    [z.union([z.literal('a'), z.literal('b')]), ['a', 'b']],
    [z.string(), undefined],
  ])('_zod.values lists the values of a schema that has only a few (%#)', (schema, values) => {
    expect(schema._zod.values && [...schema._zod.values]).toEqual(values);
  });

  test('_zod.optin is set exactly where an item of a tuple may be left out', () => {
    const items = [z.int(), z.int().nullable(), z.int().optional(), z.int().default(1), z.int().prefault(1)];
    expect(items.map((item) => item._zod.optin !== undefined)).toEqual([false, false, true, true, true]);
  });

  test('z.json() is a lazy union of these types, in this order', () => {
    const types = z
      .json()
      ._zod.def.getter()
      ._zod.def.options.map((option) => option._zod.def.type);
    expect(types).toEqual(['string', 'number', 'boolean', 'null', 'array', 'record']);
  });

  test('a definition tells a partial record, a loose record, a codec and a coercion', () => {
    expect(z.partialRecord(z.enum(['a']), z.int())._zod.def.partial).toBe(true);
    expect(z.looseRecord(z.string(), z.int())._zod.def.mode).toBe('loose');
    expect(z.stringbool()._zod.def.transform).toBeDefined();
    expect(z.coerce.number()._zod.def.coerce).toBe(true);
  });
});

describe('schema-checks.ts', () => {
  const checksOf = (schema) => schema._zod.def.checks.map((check) => check._zod.def);

  test('_zod.pattern matches the whole text of a template literal', () => {
    const { pattern } = z.templateLiteral([z.int(), 'px'])._zod;
    expect(['1px', 'px', '1px ', ' 1px'].filter((text) => pattern.test(text))).toEqual(['1px']);
  });

  test('checks are listed in order, under these names', () => {
    expect(checksOf(z.string().min(1).max(2).length(2).regex(/a/i).trim())).toMatchObject([
      { check: 'min_length', minimum: 1 },
      { check: 'max_length', maximum: 2 },
      { check: 'length_equals', length: 2 },
      { check: 'string_format', format: 'regex', pattern: /a/i },
      { check: 'overwrite' },
    ]);
    expect(checksOf(z.number().int().gt(1).max(9).multipleOf(2))).toMatchObject([
      { check: 'number_format', format: 'safeint' },
      { check: 'greater_than', value: 1, inclusive: false },
      { check: 'less_than', value: 9, inclusive: true },
      { check: 'multiple_of', value: 2 },
    ]);
  });

  test("a format is its schema's own definition, with its pattern", () => {
    expect(z.int32()._zod.def).toMatchObject({ check: 'number_format', format: 'int32' });
    expect(z.uuid()._zod.def).toMatchObject({ check: 'string_format', format: 'uuid' });
    expect(z.uuid()._zod.def.pattern.test('no uuid')).toBe(false);
  });
});

describe('schema-metadata.ts', () => {
  const object = z.object({ a: z.int(), b: z.int() });
  const marked = (schema) => schema.clone(util.mergeDefs(schema._zod.def, { marker: 1 }), { parent: true });

  test.each([
    marked(object).extend({ c: z.int() }),
    marked(object).pick({ a: true }),
    marked(object).omit({ a: true }),
    marked(object).partial(),
    marked(object).strict(),
    marked(object).describe('Text.'),
    marked(z.array(z.int())).max(3),
    marked(z.string()).regex(/a/),
  ])('a key that is added to a definition reaches the schemas derived from it (%#)', (derived) => {
    expect(derived._zod.def.marker).toBe(1);
  });

  test('util.mergeDefs copies a getter without calling it, so a default is still made anew each time', () => {
    const schema = marked(z.array(z.int()).default(() => []));
    expect(schema.parse(undefined)).not.toBe(schema.parse(undefined));
  });

  test('a clone with a parent keeps the description', () => {
    expect(z.globalRegistry.get(marked(object.describe('Text.')))).toEqual({ description: 'Text.' });
  });
});
