import { expect, test } from '@jest/globals';
import { defineResource, kube } from '@steersman/core';
import { useTestCluster } from '@steersman/testing/jest';
import { z } from 'zod';

const tree: z.ZodType = z.object({ children: z.array(z.lazy(() => tree)) });
const source = z.discriminatedUnion('type', [
  z.object({ type: z.literal('git'), url: z.string().min(3), depth: z.int().default(1) }),
  z.strictObject({ type: z.literal('inline'), text: z.string().nullable(), url: z.never().optional() }),
  z.object({ type: z.literal('oci'), url: z.object({ host: z.string() }), depth: z.int().default(2) }),
]);

/** Each schema, values that both sides keep, and values that both sides refuse. */
const cases: Record<string, [schema: z.ZodType, kept: unknown[], refused: unknown[]]> = {
  length: [z.string().min(2).max(3), ['ab', '😀😀😀'], ['a', 'abcd', 1]],
  caseInsensitive: [z.string().regex(/^abc$/i), ['aBC'], ['abd']],
  dotAll: [z.string().regex(/^a.b$/s), ['a\nb'], ['ab']],
  spaces: [z.string().regex(/^\s[\s-x]\S$/), ['\u00a0\ufeffa', '\v-a'], ['aaa']],
  escapes: [z.string().regex(/^(?<a>\u00e9)[^][[\]/]\ud83d\ude00$/), ['é\n[😀'], ['e\n[😀']],
  hyphens: [z.string().regex(/^[.-\w][+-\s][\d-x][a-c-e]$/), ['----', 'a x-', '.+1e'], ['/---', '---d']],
  counts: [z.string().regex(/^(?:a{1,50}b){1,20}c{02}d{999,}?$|^$/), [''], ['abc{02}']],
  leadingZero: [z.string().regex(/^c{02}$/), ['cc'], ['c{02}']],
  oddLengths: [z.string().min(0.5).max(2.5).max(Number.MAX_VALUE), ['a', 'ab'], ['', 'abc']],
  metadataInUnion: [
    z.discriminatedUnion('type', [
      z.object({ type: z.literal('a'), metadata: z.object({ name: z.string() }) }),
      z.object({ type: z.literal('b') }),
    ]),
    [{ type: 'a', metadata: { name: 'x' } }, { type: 'b' }],
    [{ type: 'a' }, { type: 'a', metadata: {} }],
  ],
  ruleOfTwoLines: [
    kube.rules(
      z.int().refine((value) => value < 10),
      'self > 0 &&\n  self < 10',
    ),
    [1],
    [10],
  ],
  oldSelfAsText: [z.array(kube.rules(z.string().max(9), "self != 'oldSelf'")).max(3), [['a']], [[1]]],
  keyTwice: [kube.listMap(z.array(z.object({ a: z.int() })), 'a', 'a'), [[{ a: 1 }]], [[{}]]],
  extensionOff: [z.string().meta({ 'x-kubernetes-preserve-unknown-fields': false }), ['a'], [1]],
  properties: [z.string().regex(/^\p{Lu}\p{Script=Greek}\u{1F600}$/u), ['Éα😀'], ['éα😀']],
  patterns: [z.string().startsWith('a.').endsWith('/z').includes('-'), ['a.\n-/z'], ['ab-/z', 'a./z']],
  template: [z.templateLiteral([z.int(), 'px']), ['12px'], ['px']],
  normalised: [
    z
      .string()
      .trim()
      .toLowerCase()
      .max(2)
      .regex(/^[a-z]+$/),
    [' AB '],
    [1],
  ],
  piped: [z.string().max(9).pipe(z.email()), ['a@b.de'], ['aaaaaa@b.de']],
  hostname: [z.hostname(), ['a.example.com', 'localhost'], [1]],
  email: [z.email(), ["o'neil+x@example.com"], [1]],
  url: [z.url(), ['https://example.com/a b', 'mailto:a@b.de'], [1]],
  uuid: [z.uuid(), ['9f2c1a34-5b6d-4e7f-8a9b-0c1d2e3f4a5b'], ['9f2c']],
  ipv4: [z.ipv4(), ['10.0.0.1'], ['10.0.0.256']],
  ipv6: [z.ipv6(), ['::1', '::ffff:10.0.0.1'], [1]],
  cidr: [z.cidrv4(), ['10.0.0.0/8'], ['10.0.0.0']],
  base64: [z.base64(), ['', 'YQ=='], ['!']],
  emoji: [z.emoji(), ['😀'], [1]],
  time: [z.iso.datetime({ offset: true }), ['2030-01-01T10:00:00.123456+02:00'], ['2030-01-01']],
  localTime: [z.iso.datetime({ local: true }), ['2030-01-01T10:00'], ['10:00']],
  minutes: [z.iso.datetime({ precision: -1 }), ['2030-01-01T10:00Z'], ['10:00']],
  date: [z.iso.date(), ['2028-02-29'], ['2030-02-29']],
  duration: [z.iso.duration(), ['P1Y2M', 'PT0.5S'], [1]],
  integer: [z.int(), [0, Number.MAX_SAFE_INTEGER, Number.MIN_SAFE_INTEGER], [1.5, '1', 2 ** 53 + 2]],
  bounded: [z.int32().gt(0.5).lt(10).multipleOf(3), [3, 9], [0, 4, 12]],
  positive: [z.number().positive(), [0.001, 1e30], [0]],
  fractions: [z.number().gt(-0.5).lt(0.5).multipleOf(0.1), [0, 0.3], [1, -0.6]],
  float: [z.float64(), [1, -1, 1e300], ['1']],
  nullableEnum: [z.enum(['a', 'b']).nullable(), ['a', null], ['c']],
  literals: [z.literal([1, 2.5, null]), [1, 2.5, null], [3]],
  onlyTrue: [z.literal(true), [true], [false]],
  autoOrCount: [z.union([z.literal('auto'), z.int().min(1)]), ['auto', 1], ['other', 0, true]],
  nullableEnumOrCount: [z.union([z.enum(['a']).nullable(), z.int()]), ['a', null, 1], [true]],
  eitherString: [z.union([z.literal(''), z.ipv4(), z.null()]), ['', '10.0.0.1', null], ['a']],
  mixed: [z.union([z.string(), z.array(z.string()), z.object({ a: z.int() })]), ['a', ['a'], { a: 1 }], []],
  intOrString: [kube.intOrString(), [80, 'http'], [1.5, true]],
  quantity: [kube.quantity(), [2, '500m', '1.5Gi', '1e3'], ['1GB']],
  source: [
    z.array(source),
    [
      [
        { type: 'git', url: 'abc' },
        { type: 'inline', text: null },
        { type: 'oci', url: { host: 'a' } },
      ],
    ],
    [[{ type: 'git' }], [{ type: 'git', url: 'a' }], [{ type: 'svn', url: 'abc' }]],
  ],
  looseBranch: [
    z.union([z.looseObject({ a: z.int() }), z.object({ b: z.object({ c: z.string().min(1) }) })]),
    [{ a: 1, b: null }, { a: 1, b: { d: 1 } }, { b: { c: 'c' } }],
    [{ b: { c: '' } }],
  ],
  tuple: [
    z.tuple([z.string(), z.int(), z.boolean().optional()]),
    [
      ['a', 1],
      ['a', 1, true],
    ],
    [['a'], ['a', 1, true, 1]],
  ],
  record: [z.record(z.string(), z.int().nullable()), [{ 'a.b/c': 1, d: null }], [{ a: 'b' }]],
  enumRecord: [z.record(z.enum(['a', 'b']), z.int()), [{ a: 1, b: 2 }], [{ a: 1 }]],
  partialRecord: [z.partialRecord(z.enum(['a', 'b']), z.int()), [{ a: 1 }], [{ a: 'b' }]],
  anyRecord: [z.record(z.string(), z.unknown()), [{ a: { b: [null] }, c: null }], [1]],
  loose: [z.looseObject({ a: z.int() }), [{ a: 1, b: { c: null } }], [{ b: 1 }]],
  catchall: [z.object({ a: z.int() }).catchall(z.string()), [{ a: 1, b: 'c' }], [{ a: 'b' }]],
  marker: [z.strictObject({}), [{}], [1]],
  intersection: [z.object({ a: z.int() }).and(z.object({ b: z.string() })), [{ a: 1, b: 'c' }], [{ a: 1 }]],
  unknown: [z.unknown(), [null, 1, { a: [{ b: null }] }], []],
  json: [z.json(), [null, [{ a: 1 }]], []],
  tree: [kube.preserveUnknownFields(tree), [{ children: [{ children: [] }] }], [1]],
  unchecked: [kube.uncheckedObject(), [{ metadata: { labels: { a: 'b' } } }], ['a']],
  embedded: [
    kube.embeddedResource(),
    [{ apiVersion: 'v1', kind: 'A', metadata: { name: 'a' }, b: 1 }],
    [{ b: 1 }],
  ],
  wrapped: [
    z
      .array(z.string().brand('Name').meta({ id: 'Name' }))
      .nonempty()
      .readonly(),
    [['a']],
    [[]],
  ],
};

const spec = z.object(
  Object.fromEntries(Object.entries(cases).map(([name, [schema]]) => [name, schema.optional()])),
);
const Sample = defineResource({ group: 'schemas.steersman.dev', version: 'v1', kind: 'Sample', spec });
const env = useTestCluster({ crds: [Sample] });

test.each(Object.entries(cases))('zod and the server agree on %s', async (name, [schema, kept, refused]) => {
  const store = (value: unknown) =>
    env.client.create(Sample, { metadata: { name: 'a' }, spec: { [name]: value } }, { dryRun: true });
  for (const value of kept) {
    expect(schema.safeParse(value).error).toBeUndefined();
    expect((await store(value)).spec).toEqual({ [name]: value });
  }
  for (const value of refused) {
    expect(schema.safeParse(value).success).toBe(false);
    await expect(store(value)).rejects.toMatchObject({ code: 422 });
  }
});
