import { randomUUID } from 'node:crypto';
import { describe, expect, test } from '@jest/globals';
import * as z from 'zod';
import { conditionsSchema } from './conditions-schema.ts';
import { toCustomResourceDefinition } from './crd.ts';
import { defineResource } from '../resource/define-resource.ts';
import { ConfigurationError } from '../util/errors.ts';
import { ConfigMap } from '../resource/kinds.ts';
import * as kube from './kube.ts';
import type { ResourceOptions } from '../resource/resource-options.ts';

const site = (options: Partial<ResourceOptions>) =>
  defineResource({ group: 'example.com', version: 'v1', kind: 'Site', ...options });
const versionOf = (options: Partial<ResourceOptions>) =>
  toCustomResourceDefinition(site(options)).spec.versions[0];

test.each([
  [z.int().meta({ format: 'int32' }), 'int32', -2_147_483_648, 2_147_483_647],
  [z.uint32().optional().meta({ format: 'int32' }), 'int64', 0, 4_294_967_295],
  [z.int().gt(0).max(9).meta({ format: 'int32' }), 'int32', 1, 9],
  [z.int().min(0).meta({ format: 'int64' }), 'int64', 0, Number.MAX_SAFE_INTEGER],
])("an integer's bounds lie within its format (%#)", (port, format, minimum, maximum) => {
  const schema = versionOf({ spec: z.object({ port }) })?.schema?.openAPIV3Schema;
  expect(schema?.properties?.spec?.properties?.port).toMatchObject({ format, minimum, maximum });
});

test('a small definition gives a whole CRD', () => {
  const type = site({
    shortNames: ['st'],
    spec: z.object({ html: z.string().describe('The page.'), exposed: z.boolean().default(false) }),
    status: z.object({ url: z.string() }),
  });
  const openAPIV3Schema = {
    type: 'object',
    required: ['spec'],
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: {
        type: 'object',
        required: ['html'],
        properties: {
          html: { type: 'string', description: 'The page.' },
          exposed: { type: 'boolean', default: false },
        },
      },
      status: { type: 'object', properties: { url: { type: 'string' } } },
    },
  };
  expect(toCustomResourceDefinition(type)).toStrictEqual({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'sites.example.com' },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { kind: 'Site', listKind: 'SiteList', plural: 'sites', singular: 'site', shortNames: ['st'] },
      versions: [
        {
          name: 'v1',
          served: true,
          storage: true,
          subresources: { status: {} },
          schema: { openAPIV3Schema },
        },
      ],
    },
  });
});

describe('a schema that a CRD cannot hold is refused with its path and a remedy', () => {
  const tree: z.ZodType = z.object({ children: z.array(z.lazy(() => tree)) });
  const endless = (): z.ZodType => z.object({ next: z.lazy(endless) });
  const ruled = kube.rules(z.object({ type: z.literal('a') }), 'true');

  test.each<[string, z.ZodType, RegExp]>([
    ['a date', z.array(z.object({ at: z.date() })), /field\[\*\]\.at .*z\.iso\.datetime/],
    ['a bigint', z.record(z.string(), z.bigint()), /field\.\* .*z\.int/],
    ['a Set', z.set(z.string()), /listSet/],
    ['a transform', z.string().transform(Number), /transform.*in the reconciler/],
    ['a preprocess', z.preprocess(String, z.string()), /transform/],
    ['a codec', z.stringbool(), /codec/],
    ['a coercion', z.coerce.number(), /z\.coerce/],
    ['a catch', z.string().catch('a'), /\.default\(\)/],
    ['recursion', tree, /field\.children\[\*\] is recursive.*preserveUnknownFields/],
    ['recursion through new schemas', endless(), /is recursive/],
    ['an empty object', z.object({}), /looseObject/],
    ['a lookahead', z.string().regex(/^(?!a)/), /\.refine/],
    ['nested counts', z.string().regex(/^(?:[a-z]{1,63}\.){1,126}$/), /nested counts multiply/],
    [
      'an immutable item with no key',
      z.array(z.object({ a: kube.immutable(z.int()) })),
      /field\[\*\]\.a .*listMap/,
    ],
    ['a rule on a list of any values', kube.immutable(z.array(z.unknown())), /no single type/],
    ['a set of sets', kube.listSet(z.array(kube.listSet(z.array(z.int())))), /inner list/],
    ['an atomic string', z.string().meta({ 'x-kubernetes-map-type': 'atomic' }), /is not an object/],
    ['a backreference', z.string().regex(/(a)\1/), /\.refine/],
    ['a random default', z.string().default(randomUUID), /changes from call to call/],
    [
      "today's date as default",
      z.string().default(() => new Date().toDateString()),
      /changes from call to call/,
    ],
    [
      'a default from Date.now',
      z.int().default(() => Math.floor(Date.now() / 1e6)),
      /changes from call to call/,
    ],
    ['an invalid default', z.int().min(1).default(0), /its own schema refuses/],
    [
      'a default that skips inner ones',
      z.object({ a: z.int().default(1) }).default({} as { a: number }),
      /\{"a":1\}.*prefault/,
    ],
    [
      'an async check of a default',
      z
        .string()
        .refine(async () => true)
        .default('a'),
      /async/,
    ],
    ['a rule on one branch', z.union([ruled, z.object({ type: z.literal('b') })]), /union itself/],
    [
      'a rule that a mixed union would lose',
      z.union([z.object({ ruled }), z.string()]),
      /field\.ruled .*union itself/,
    ],
    ['a rule on any value', kube.rules(z.unknown(), 'true'), /no single type/],
    [
      'an optional list key',
      kube.listMap(z.array(z.object({ a: z.string().optional() })), 'a' as never),
      /field\[\*\]\.a .*required/,
    ],
    ['a set of objects', kube.listSet(z.array(z.object({ a: z.string() }))), /listMap/],
    [
      'misspelt metadata',
      z.array(z.string()).meta({ 'x-kubernetes-listtype': 'set' }),
      /x-kubernetes-listtype/,
    ],
    [
      'a conflicting intersection',
      z.object({ a: z.string() }).and(z.object({ a: z.email() })),
      /field\.a .*\.extend/,
    ],
  ])('%s', (_, field, message) => {
    const convert = () => versionOf({ spec: z.object({ field }) });
    expect(convert).toThrow(ConfigurationError);
    expect(convert).toThrow('Site.spec.field');
    expect(convert).toThrow(message);
  });
});

test('a function default with a fixed value is kept, and Date is left as it was', () => {
  const realDate = Date;
  const spec = z.object({ since: z.string().default(() => new Date(0).toISOString()) });
  expect(versionOf({ spec })?.schema?.openAPIV3Schema?.properties?.spec?.properties?.since?.default).toBe(
    '1970-01-01T00:00:00.000Z',
  );
  expect(Date).toBe(realDate);
});

test('only own kinds have a CRD', () => {
  expect(() => toCustomResourceDefinition(ConfigMap)).toThrow('built into Kubernetes');
  expect(() => toCustomResourceDefinition(site({ foreign: true }))).toThrow("that project's own CRD");
});

describe('paths in options', () => {
  const spec = z.object({ size: z.int(), name: z.string(), tags: z.record(z.string(), z.string()) });
  const column = (jsonPath: string) => ({ name: 'A', type: 'string' as const, jsonPath });

  test.each<[Partial<ResourceOptions>, string]>([
    [{ printerColumns: [column('.spec.sise')] }, 'no "sise" there. The fields there are: size, name, tags'],
    [{ printerColumns: [{ ...column('.spec.name'), type: 'integer' }] }, 'of type string'],
    [{ selectableFields: ['.spec.tags'] }, 'of type object'],
    [
      { scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } },
      'scale.statusReplicasPath',
    ],
  ])('the wrong path %# is refused', (options, message) => {
    expect(() => versionOf({ spec, ...options })).toThrow(message);
  });

  test('own columns replace the default ones, and keep Age', () => {
    const printerColumns = [
      '.metadata.labels.app',
      String.raw`.spec.tags.a\.b`,
      '.status.conditions[0].type',
    ].map(column);
    const status = z.object({ conditions: conditionsSchema });
    expect(versionOf({ spec, status, printerColumns })?.additionalPrinterColumns).toEqual([
      ...printerColumns,
      expect.objectContaining({ name: 'Age' }),
    ]);
  });
});

describe('several versions', () => {
  const spec = z.object({ a: z.string() });
  const v1 = site({ spec, storage: true });

  test('need one stored version, each version once, and one kind', () => {
    expect(() => toCustomResourceDefinition([site({ spec }), site({ spec, version: 'v2' })])).toThrow(
      'storage: true',
    );
    expect(() => toCustomResourceDefinition([v1, v1])).toThrow('given twice');
    expect(() => toCustomResourceDefinition([v1, site({ kind: 'Shop' })])).toThrow('differ in kind');
  });

  test('need a webhook if a field would be lost', () => {
    const versions = [v1, site({ version: 'v2', spec: spec.extend({ b: z.string() }) })];
    expect(() => toCustomResourceDefinition(versions)).toThrow('Site.spec.b of v2 is missing');
    const conversion = { strategy: 'Webhook', webhook: { conversionReviewVersions: ['v1'] } };
    expect(toCustomResourceDefinition(versions, { conversion }).spec).toMatchObject({
      conversion,
      versions: [
        { name: 'v1', storage: true },
        { name: 'v2', storage: false },
      ],
    });
  });
});
