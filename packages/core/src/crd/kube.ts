import * as z from 'zod';
import type { LabelSelector } from '../resource/kind-parts.ts';
import type { UntypedObject } from '../resource/object.ts';
import { parseOptions } from '../util/parse-options.ts';
import { rulesSchema, type ValidationRule } from '../resource/resource-options.ts';
import { markersOf, withMarkers } from './schema-metadata.ts';

/** The fields of a list's items that can identify an item. */
type ScalarKey<Item> = {
  [K in keyof Item & string]: Item[K] extends string | number | boolean ? K : never;
}[keyof Item & string];

/** Adds CEL rules, which the API server checks on each write. A string is a rule with no message. */
export function rules<S extends z.ZodType>(schema: S, ...added: (ValidationRule | string)[]): S {
  const earlier = markersOf(schema)['x-kubernetes-validations'] ?? [];
  const all = [...earlier, ...added.map((rule) => (typeof rule === 'string' ? { rule } : rule))];
  parseOptions(rulesSchema, all, 'kube.rules');
  return withMarkers(schema, { 'x-kubernetes-validations': all });
}

/** The server refuses a change of the value. An optional field can still be added and removed. */
export function immutable<S extends z.ZodType>(schema: S): S {
  return rules(schema, { rule: 'self == oldSelf', message: 'is immutable' });
}

/** A list whose items are identified by `keys`. They are unique, and different writers can own different items. */
export function listMap<S extends z.ZodArray>(
  list: S,
  ...keys: [ScalarKey<z.output<S>[number]>, ...ScalarKey<z.output<S>[number]>[]]
): S {
  return withMarkers(list, {
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': [...new Set(keys)],
  });
}

/** A list of unique values, which different writers can add to. */
export function listSet<S extends z.ZodArray>(list: S): S {
  return withMarkers(list, { 'x-kubernetes-list-type': 'set' });
}

/** An object or record that an apply replaces as a whole. Lists are atomic by default. */
export function atomic<S extends z.ZodType & (z.ZodObject | z.ZodRecord)>(schema: S): S {
  return withMarkers(schema, { 'x-kubernetes-map-type': 'atomic' });
}

/** The server stores the value as it is, and only zod checks it. For what a CRD cannot express, such as recursion. */
export function preserveUnknownFields<S extends z.ZodType>(schema: S): S {
  return withMarkers(schema, { 'x-kubernetes-preserve-unknown-fields': true });
}

/** A whole number or a string, such as a port's number or name. */
export function intOrString(): z.ZodUnion<readonly [z.ZodInt, z.ZodString]> {
  return z.union([z.int(), z.string()]);
}

/** An amount such as `2`, `500m` or `1.5Gi`. */
export function quantity(): z.ZodUnion<readonly [z.ZodInt, z.ZodString]> {
  const text = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$/;
  return z.union([z.int(), z.string().regex(text, 'must be a quantity, such as 500m or 1.5Gi')]);
}

/** The `matchLabels` and `matchExpressions` by which Kubernetes selects objects. See `matchesLabelSelector`. */
export function labelSelector(): z.ZodType<LabelSelector, LabelSelector> {
  const requirement = z
    .object({
      key: z.string().min(1),
      operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
      values: z.array(z.string()).optional(),
    })
    .refine(({ operator, values = [] }) => operator.endsWith('In') === values.length > 0, {
      path: ['values'],
      error: 'must have a value for In and NotIn, and none for Exists and DoesNotExist',
    });
  return atomic(
    z.object({
      matchLabels: z.record(z.string(), z.string()).optional(),
      matchExpressions: z.array(requirement).optional(),
    }),
  );
}

/** An object that is typed as `T`, such as a `PodTemplateSpec`, and stored as it is. Nothing checks its fields. */
export function uncheckedObject<T extends object>(): z.ZodType<T, T> {
  return z.looseObject({}) as z.ZodType as z.ZodType<T, T>;
}

/** A whole Kubernetes object. The server checks its `apiVersion`, `kind` and `metadata`, and keeps the rest. */
export function embeddedResource<T extends object = UntypedObject>(): z.ZodType<T, T> {
  const object = z.looseObject({ apiVersion: z.string(), kind: z.string() });
  return withMarkers(object, { 'x-kubernetes-embedded-resource': true }) as z.ZodType as z.ZodType<T, T>;
}
