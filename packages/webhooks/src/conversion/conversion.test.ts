import { expect, test } from '@jest/globals';
import { defineResource } from '@steersman/core';
import fc from 'fast-check';
import { z } from 'zod';
import { ExactJson } from '../server/exact-json.ts';
import { Conversion } from './conversion.ts';
import { ListSplitter } from './list-splitter.ts';
import { assertRoundTrip } from './round-trip.ts';

const names = { group: 'example.com', kind: 'Site' };
const V1 = defineResource({ ...names, version: 'v1', spec: z.object({ url: z.string() }) });
const V2 = defineResource({
  ...names,
  version: 'v2',
  spec: z.object({ link: z.string().max(20), title: z.string().optional() }),
});
const conversionWith = (toHub: any = ({ spec }: any) => ({ spec: { link: spec.url } })) =>
  new Conversion(V2).spoke(V1, { toHub, fromHub: ({ spec }) => ({ spec: { url: spec.link } }) });

test('a round trip names what is lost, what is invalid on the way, and a function that needs its fields', () => {
  assertRoundTrip(conversionWith(), V2, [{ spec: { link: 'a' } }]);
  expect(() => assertRoundTrip(conversionWith(), V2, [{ spec: { link: 'a', title: 't' } }])).toThrow(
    'from v2 to v1 and back:\n  spec.title: "t" became undefined',
  );
  expect(() => assertRoundTrip(conversionWith(), V1, [{ spec: { url: 'x'.repeat(21) } }])).toThrow(
    'is invalid in v2: spec.link',
  );
  const parsing = conversionWith(({ spec }: any) => ({ spec: { link: new URL(spec.url).href } }));
  expect(() => assertRoundTrip(parsing, V1, [{ spec: { url: 'http://a/' } }])).toThrow('server-side apply');
  expect(() => assertRoundTrip(conversionWith(), V1, [])).toThrow('needs a sample');
});

test('a conversion changes only labels and annotations in the metadata, and leaves its argument alone', () => {
  const metadata = { name: 'a', uid: 'u', labels: { kept: '1', gone: '2' } };
  const object = { apiVersion: V1.apiVersion, kind: 'Site', metadata, spec: { url: 'u' } };
  const before = JSON.stringify(object);
  const converted = conversionWith((site: any) => {
    site.spec.url = site.metadata.uid = 'changed';
    return { metadata: { name: 'b', labels: { gone: undefined, added: '3' } }, spec: { link: 'l' } };
  }).convert(object, V2);
  expect(converted.metadata).toStrictEqual({ name: 'a', uid: 'u', labels: { kept: '1', added: '3' } });
  expect(JSON.stringify(object)).toBe(before);
  expect(() => conversionWith(() => Promise.reject(new Error())).convert(object, V2)).toThrow(
    'must not be async',
  );
});

test('a review is split into the same items wherever its chunks end', () => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\[]{},é'.split('')) });
  const items = fc.array(fc.record({ text, value: fc.jsonValue() }), { maxLength: 4 });
  fc.assert(
    fc.property(items, text, fc.integer({ min: 1, max: 40 }), (objects, uid, size) => {
      const bytes = Buffer.from(JSON.stringify({ request: { uid, objects, after: 1 } }));
      const splitter = new ListSplitter();
      const found: string[] = [];
      for (let at = 0; at < bytes.length; at += size) {
        splitter.push(bytes.subarray(at, at + size));
        found.push(...Array.from(splitter.takeItems(), String));
      }
      expect(found).toEqual(objects.map((object) => JSON.stringify(object)));
      expect(JSON.parse(Buffer.concat(splitter.envelope()).toString()).request).toEqual({
        uid,
        objects: [],
        after: 1,
      });
    }),
    { seed: 1 },
  );
});

test('64-bit integers keep their digits, neighbours too, and text that looks like one stays text', () => {
  fc.assert(
    fc.property(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 4n }), (n) => {
      const text = `{"a":[${n},${n + 1n},${n + 2n},${n},0.12345678901234566],"b":"\\":${n + 3n}"}`;
      const json = new ExactJson();
      expect(json.stringify(json.parse(text))).toBe(text);
    }),
    { seed: 1 },
  );
});

test('integers and deep values survive among white space and text beyond ASCII', () => {
  const deep = `${'[ '.repeat(300)}9007199254740993${' ]'.repeat(300)}`;
  const json = new ExactJson();
  const value = json.parse(`{ "é😀" : [ { } , [ ] , 9007199254740995 , null ] , "deep" : ${deep} }`);
  expect(json.stringify(value).replaceAll(' ', '')).toBe(
    `{"é😀":[{},[],9007199254740995,null],"deep":${deep.replaceAll(' ', '')}}`,
  );
});
