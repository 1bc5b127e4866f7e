import { expect, test } from '@jest/globals';
import { defineResource, kube } from '@steersman/core';
import { useTestCluster } from '@steersman/testing/jest';
import fc from 'fast-check';
import { z } from 'zod';

/** A schema, and values that it accepts. */
interface Shape {
  schema: z.ZodType;
  values: fc.Arbitrary<unknown>;
}

const seed = 20_300_107;
const shape = (schema: z.ZodType, values: fc.Arbitrary<unknown>): Shape => ({ schema, values });
const key = fc.constantFrom('a', 'b', 'metadata', 'x.y');

const leaf = fc.constantFrom(
  shape(z.string().max(4), fc.string({ unit: 'grapheme-composite', maxLength: 2 })),
  shape(z.string().regex(/^[a-c]+$/i), fc.constantFrom('a', 'Bc')),
  shape(z.int().min(-3), fc.integer({ min: -3 })),
  shape(z.number().lt(2.5), fc.constantFrom(2, -1.25, 0)),
  shape(z.boolean(), fc.boolean()),
  shape(z.enum(['on', 'off']), fc.constantFrom('on', 'off')),
  shape(z.literal([7, 'seven', null]), fc.constantFrom(7, 'seven', null)),
  shape(z.iso.date(), fc.constant('2030-01-07')),
  shape(kube.quantity(), fc.constantFrom(1, '2Gi')),
  shape(z.json(), fc.constantFrom(null, 'a', [null, 1], { a: { b: null } })),
);

type Presence = 'required' | 'optional' | 'defaulted';

function objectOf(fields: Record<string, [Shape, Presence]>, tag?: string): Shape {
  const schemas: Record<string, z.ZodType> = tag ? { type: z.literal(tag) } : {};
  const values: Record<string, fc.Arbitrary<unknown>> = tag ? { type: fc.constant(tag) } : {};
  for (const [name, [field, presence]] of Object.entries(fields)) {
    const [sample] = fc.sample(field.values, { seed, numRuns: 1 });
    const { schema } = field;
    schemas[name] = { required: schema, optional: schema.optional(), defaulted: schema.prefault(sample) }[
      presence
    ];
    values[name] = field.values;
  }
  const requiredKeys = Object.keys(values).filter((name) => (fields[name]?.[1] ?? 'required') === 'required');
  return shape(z.strictObject(schemas), fc.record(values, { requiredKeys, noNullPrototype: true }));
}

function unionOf(...branches: Shape[]): Shape {
  return shape(
    z.union(branches.map(({ schema }) => schema)),
    fc.oneof(...branches.map(({ values }) => values)),
  );
}

function shapes(depth: number): fc.Arbitrary<Shape> {
  if (depth === 0) return leaf;
  const inner = shapes(depth - 1);
  const presence = fc.constantFrom<Presence>('required', 'optional', 'defaulted');
  const fields = fc.dictionary(key, fc.tuple(inner, presence), { maxKeys: 3 });
  return fc.oneof(
    leaf,
    inner.map(({ schema, values }) => shape(schema.nullable(), fc.option(values))),
    inner.map(({ schema, values }) => shape(z.array(schema).max(2), fc.array(values, { maxLength: 2 }))),
    inner.map(({ schema, values }) =>
      shape(z.record(z.string(), schema), fc.dictionary(key, values, { noNullPrototype: true })),
    ),
    fields.map((each) => objectOf(each)),
    fc
      .tuple(inner, inner)
      .map(([a, b]) => shape(z.tuple([a.schema, b.schema]), fc.tuple(a.values, b.values))),
    fc.tuple(inner, inner).map(([a, b]) => unionOf(a, b)),
    fc.tuple(fields, fields).map(([a, b]) => unionOf(objectOf(a, 'first'), objectOf(b, 'second'))),
  );
}

/** Whether each part of `value` is still in `stored`, which may have gained defaults. */
function isKept(value: unknown, stored: unknown): boolean {
  if (typeof value !== 'object' || value === null) return value === stored;
  return Object.entries(value).every(([name, part]) =>
    isKept(part, (stored as Record<string, unknown> | null)?.[name]),
  );
}

const env = useTestCluster();

test('what zod accepts, the server keeps, and it parses to the same afterwards', async () => {
  const samples = fc.sample(shapes(3), { seed, numRuns: 150 });
  const spec = z.object(Object.fromEntries(samples.map(({ schema }, index) => [`f${index}`, schema])));
  const Random = defineResource({ group: 'schemas.steersman.dev', version: 'v1', kind: 'Random', spec });
  await env.cluster.installCrds(Random);

  const specs = fc.record(Object.fromEntries(samples.map(({ values }, index) => [`f${index}`, values])));
  const agrees = fc.asyncProperty(specs, async (written) => {
    const parsed = spec.parse(written);
    const stored = await env.client.create(
      Random,
      { metadata: { name: 'a' }, spec: written },
      { dryRun: true },
    );
    const damaged = Object.keys(written).filter((name) => !isKept(written[name], stored.spec[name]));
    expect(damaged.map((name) => ({ name, written: written[name], stored: stored.spec[name] }))).toEqual([]);
    expect(spec.parse(stored.spec)).toEqual(parsed);
  });
  await fc.assert(agrees, { seed, numRuns: 20, endOnFailure: true });
});
