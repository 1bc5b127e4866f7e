import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { JsonCursor } from './json-cursor.ts';
import { WireObject } from './wire-object.ts';

const decoys = fc.constantFrom(
  'metadata',
  'managedFields',
  'status',
  '"managedFields":[',
  '\\',
  '}',
  ']',
  ',',
  'é😀',
);
const { value: json } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(decoys, fc.string({ unit: 'grapheme' }), fc.integer(), fc.constantFrom(null, true)),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(decoys, tie('value'), { maxKeys: 3 }),
  ),
}));

/** Any of these members, in any order. */
const someOf = (members) =>
  fc
    .tuple(fc.shuffledSubarray(Object.keys(members)), fc.record(members))
    .map(([keys, values]) => Object.fromEntries(keys.map((key) => [key, values[key]])));

const objects = someOf({
  spec: json,
  metadata: someOf({ name: decoys, annotations: json, managedFields: json }),
  status: fc.oneof(json, someOf({ observedGeneration: fc.nat(), other: json })),
});

test('gives what JSON.parse would, whatever the order of members, the white space and the texts', () => {
  const property = fc.property(objects, fc.constantFrom('', ' ', '\t\r\n'), (sent, indent) => {
    const text = JSON.stringify([sent, 'next'], undefined, indent);
    const [whole] = JSON.parse(text);
    const { managedFields, ...metadata } = whole.metadata ?? {};
    const cached = whole.metadata ? { ...whole, metadata } : whole;
    const cursor = new JsonCursor(Buffer.from(text));
    cursor.nextItem();
    const object = new WireObject(cursor);
    const copy = Buffer.alloc(object.length + 1, ' ');
    object.copy(copy, 1);

    expect(object.parse()).toEqual(whole);
    expect(object.read()).toEqual(cached);
    expect(JSON.parse(copy.toString())).toEqual(cached);
    expect(object.metadata).toEqual(metadata);
    expect(object.managedFields && JSON.parse(object.managedFields.toString())).toEqual(managedFields);
    expect(object.observedGeneration).toBe(whole.status?.observedGeneration);
    expect(cursor.nextItem() && cursor.take().trim()).toBe('"next"');
  });
  fc.assert(property, { seed: 8, numRuns: 2000 });
});

test('refuses an object that is cut off anywhere, and a page that is no JSON', () => {
  const text = JSON.stringify({ metadata: { name: 'a"\\', managedFields: [{}] }, data: [1, { b: 'c' }] });
  const broken = Array.from(text, (_, length) => text.slice(0, length));
  for (const answer of [...broken, '<html>Sign in, please {}</html>'])
    expect(() => new WireObject(new JsonCursor(Buffer.from(answer)))).toThrow('not JSON');
});

test('does not quote malformed content, which may be a secret', () => {
  const object = new WireObject(new JsonCursor(Buffer.from('{"metadata":{},"data":hunter2}')));
  expect(() => object.read()).toThrow(/^(?!.*hunter2).*not JSON/s);
});
