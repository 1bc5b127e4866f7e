import * as z from 'zod';

/** An optional field that may also be null. Generators write such nulls, and the API server treats them as absent. */
const optional = <S extends z.ZodType>(schema: S) =>
  schema
    .nullish()
    .transform((value) => value ?? undefined)
    .optional();
const text = optional(z.string());
const flag = optional(z.boolean());
const count = optional(z.int().min(0));
const number = optional(z.number());
const names = optional(z.array(z.string()));

const keywords = z.looseObject({
  type: optional(z.enum(['object', 'array', 'string', 'integer', 'number', 'boolean'])),
  description: text,
  title: text,
  format: text,
  pattern: text,
  nullable: flag,
  required: names,
  enum: optional(z.array(z.unknown())),
  default: z.unknown().optional(),
  example: z.unknown().optional(),
  minLength: count,
  maxLength: count,
  minItems: count,
  maxItems: count,
  minProperties: count,
  maxProperties: count,
  minimum: number,
  maximum: number,
  exclusiveMinimum: flag,
  exclusiveMaximum: flag,
  multipleOf: number,
  $ref: z.never('the API server takes no references; write the schema out').optional(),
  'x-kubernetes-int-or-string': flag,
  'x-kubernetes-preserve-unknown-fields': flag,
  'x-kubernetes-embedded-resource': flag,
  'x-kubernetes-list-type': optional(z.enum(['atomic', 'set', 'map'])),
  'x-kubernetes-list-map-keys': names,
  'x-kubernetes-map-type': optional(z.enum(['atomic', 'granular'])),
  'x-kubernetes-validations': optional(
    z.array(
      z.object({
        rule: z.string(),
        message: optional(z.string().transform((message) => message.trim() || undefined)),
        messageExpression: text,
        reason: text,
        fieldPath: text,
        optionalOldSelf: flag,
      }),
    ),
  ),
});

/** One node of a CRD's schema. */
export type SchemaNode = z.output<typeof keywords> & {
  properties?: Record<string, SchemaNode> | undefined;
  items?: SchemaNode | undefined;
  additionalProperties?: SchemaNode | boolean | undefined;
};

const node: z.ZodType<SchemaNode> = keywords
  .extend({
    // The properties are parsed as entries, since z.record() would lose one that is named __proto__.
    properties: optional(
      z
        .custom<object>(
          (value) => typeof value === 'object' && !Array.isArray(value),
          'expected a map of properties',
        )
        .transform((map) => new Map(Object.entries(map ?? {})))
        .pipe(
          z.map(
            z.string(),
            z.lazy(() => node),
          ),
        )
        .transform((map) => Object.fromEntries(map)),
    ),
    items: optional(z.lazy(() => node)),
    additionalProperties: optional(z.union([z.boolean(), z.lazy(() => node)])),
  })
  .check(({ value, issues }) => {
    const refuse = (path: PropertyKey[], message: string) =>
      issues.push({ code: 'custom', path, message, input: value });
    if (value.type === 'array' && !value.items) refuse([], 'an array needs "items"');
    const expected = value.type === 'integer' ? 'number' : value.type;
    if (expected !== 'string' && expected !== 'number' && expected !== 'boolean') return;
    const isWrong = (given: unknown): boolean => given != null && typeof given !== expected;
    const message = `expected ${expected}${expected === 'string' ? ', so put it in quotes' : ''}`;
    if (isWrong(value.default)) refuse(['default'], message);
    const wrong = value.enum?.findIndex(isWrong) ?? -1;
    if (wrong >= 0) refuse(['enum', wrong], message);
  });

const label = z.string().regex(/^[a-z][-a-z\d]*$/, 'expected lower-case letters, digits and "-"');

const version = z.object({
  name: label,
  served: z.boolean(),
  storage: z.boolean(),
  schema: z.object({ openAPIV3Schema: node }),
  subresources: optional(
    z.object({ status: optional(z.object({})), scale: optional(z.record(z.string(), z.string())) }),
  ),
  additionalPrinterColumns: optional(
    z.array(
      z.object({
        name: z.string(),
        type: z.string(),
        jsonPath: z.string(),
        description: text,
        format: text,
        priority: count,
      }),
    ),
  ),
  selectableFields: optional(z.array(z.object({ jsonPath: z.string() }))),
});

/** The part of a CRD that code is generated from. */
export const crdSchema = z.object({
  apiVersion: z
    .literal(
      'apiextensions.k8s.io/v1',
      'expected apiextensions.k8s.io/v1. Kubernetes 1.22 removed v1beta1, so get a newer file',
    )
    .optional(),
  spec: z.object({
    group: z.string().regex(/^[a-z\d][-a-z\d.]*$/, 'expected a lower-case domain name'),
    scope: z.enum(['Namespaced', 'Cluster']),
    names: z.object({
      kind: z.string().regex(/^[A-Za-z][-A-Za-z\d]*$/, 'expected letters and digits'),
      plural: label,
      singular: optional(label),
      shortNames: names,
      categories: names,
    }),
    versions: z.array(version).refine((all) => all.some(({ served }) => served), 'no version is served'),
  }),
});

/** A CRD that has been validated. */
export type Crd = z.output<typeof crdSchema>;
