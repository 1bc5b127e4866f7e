import { expect, test } from '@jest/globals';
import { defineResource } from '@steersman/core';
import * as z from 'zod';
import { generateSpecs } from './generated-specs.ts';

const kindWith = (spec: z.ZodObject) =>
  defineResource({ group: 'example.com', version: 'v1', kind: 'Thing', spec });

const spec = z.object({
  replicas: z.int().min(1).max(9),
  mode: z.enum(['a', 'b', 'c']),
  image: z.string().regex(/^\w+:[\d.]+$/),
  title: z.string().max(20).optional(),
  home: z.url(),
  tls: z.object({ enabled: z.boolean().default(true), ratio: z.number().gt(0).lt(1) }).optional(),
  ports: z.array(z.object({ name: z.string().min(1), port: z.int().min(1).max(65_535) })).max(2),
  labels: z.record(z.string(), z.string()).optional(),
});

test.each([1, 2, 3])(
  'with the seed %i, each spec is valid and differs from the first in one property',
  (seed) => {
    const [first, ...others] = generateSpecs(kindWith(spec), seed).map(
      (each) => each.spec as Record<string, unknown>,
    );
    expect(Object.keys(spec.parse(first))).toEqual(['replicas', 'mode', 'image', 'home', 'ports']);
    for (const other of others) {
      expect(spec.safeParse(other).error).toBeUndefined();
      expect(
        Object.keys(other).filter((key) => JSON.stringify(other[key]) !== JSON.stringify(first![key])),
      ).toHaveLength(1);
    }
  },
);

test('the boundary values are among them', () => {
  const specs = generateSpecs(kindWith(spec), 1).map((each) => spec.parse(each.spec));
  const valuesOf = (read: (each: z.output<typeof spec>) => unknown) => [...new Set(specs.map(read))];
  expect(valuesOf(({ replicas }) => replicas)).toEqual(expect.arrayContaining([1, 9]));
  expect(valuesOf(({ mode }) => mode)).toEqual(['a', 'b', 'c']);
  expect(valuesOf(({ title }) => title?.length)).toEqual(expect.arrayContaining([undefined, 0, 20]));
  expect(valuesOf(({ tls }) => tls?.enabled)).toEqual([undefined, true, false]);
  expect(valuesOf(({ ports }) => ports.length)).toEqual([1, 0, 2]);
  expect(valuesOf(({ ports }) => ports[0]?.port)).toContain(65_535);
});

test('the seed alone chooses the values', () => {
  expect(generateSpecs(kindWith(spec), 1)).toEqual(generateSpecs(kindWith(spec), 1));
  expect(generateSpecs(kindWith(spec), 1)).not.toEqual(generateSpecs(kindWith(spec), 2));
});

test('an unusual pattern takes an example', () => {
  const region = z.string().regex(/^[a-z]{2}-[a-z]+-\d$/);
  expect(() => generateSpecs(kindWith(z.object({ region })), 1)).toThrow(/spec.region.*meta\(\{ example/);
  const [first] = generateSpecs(kindWith(z.object({ region: region.meta({ example: 'eu-west-1' }) })), 1);
  expect(first?.spec).toEqual({ region: 'eu-west-1' });
});
