import * as z from 'zod';
import { util } from 'zod/v4/core';
import { withConsistentFormat } from './schema-checks.ts';
import { fieldOf, isScalar, refuse, type SchemaNode } from './schema-node.ts';

/** The keys of zod's `.meta()` that go into the CRD as they are. */
const keywords = new Set([
  'description',
  'title',
  'example',
  'format',
  'maxLength',
  'minProperties',
  'maxProperties',
  'x-kubernetes-embedded-resource',
  'x-kubernetes-list-map-keys',
  'x-kubernetes-list-type',
  'x-kubernetes-map-type',
  'x-kubernetes-preserve-unknown-fields',
  'x-kubernetes-validations',
]);

/** What the helpers of `kube` have put on a schema. */
export function markersOf(schema: z.core.$ZodType): SchemaNode {
  return (schema._zod.def as { kubernetes?: SchemaNode }).kubernetes ?? {};
}

/**
 * A copy of the schema with more markers. They go into its definition, which zod hands on to every schema that it
 * derives from this one. Its metadata is dropped by `.extend()`, `.pick()`, `.strict()` and the like.
 */
export function withMarkers<S extends z.ZodType>(schema: S, markers: SchemaNode): S {
  const kubernetes = { ...markersOf(schema), ...markers };
  return schema.clone(util.mergeDefs(schema._zod.def, { kubernetes }) as S['def'], { parent: true });
}

/** The schema's markers and metadata, as far as they are meant for the CRD. */
export function metadataOf(schema: z.core.$ZodType, path: string): SchemaNode {
  const entries = Object.entries(z.globalRegistry.get(schema) ?? {}).filter(
    // The server refuses an extension that is written out as false.
    ([key, value]) => value !== undefined && !(value === false && key.startsWith('x-kubernetes-')),
  );
  for (const [key] of entries) {
    if (key.startsWith('x-kubernetes-') && !keywords.has(key)) {
      refuse(path, `has the unknown metadata ${key}`, 'Use the helpers of `kube`, such as kube.listMap()');
    }
  }
  const metadata: SchemaNode = Object.fromEntries(entries.filter(([key]) => keywords.has(key)));
  const markers = markersOf(schema);
  const rules = [metadata, markers].flatMap((each) => each['x-kubernetes-validations'] ?? []);
  return { ...metadata, ...markers, ...(rules.length > 0 && { 'x-kubernetes-validations': rules }) };
}

/** Adds metadata to a node. Rules add up, since a field can have some inside `.optional()` and some outside. */
export function withMetadata(node: SchemaNode, metadata: SchemaNode, path: string): SchemaNode {
  const result = withConsistentFormat({ ...node, ...metadata });
  const added = metadata['x-kubernetes-validations'];
  if (added) {
    if (!hasCelType(node)) {
      refuse(path, 'has CEL rules but no single type', 'Give it one type, or check it with .refine()');
    }
    result['x-kubernetes-validations'] = [...(node['x-kubernetes-validations'] ?? []), ...added];
  }
  if (metadata['x-kubernetes-list-type']) checkList(result, path);
  for (const keyword of ['x-kubernetes-map-type', 'x-kubernetes-embedded-resource'] as const) {
    if (metadata[keyword] && result.type !== 'object')
      refuse(path, `has ${keyword} but is not an object`, 'Put it on a z.object()');
  }
  return result;
}

/** A list or a map has a type in CEL only if its values have one. */
function hasCelType(node: SchemaNode): boolean {
  const values = node.items ?? node.additionalProperties;
  return values ? hasCelType(values) : Boolean(node.type ?? node['x-kubernetes-int-or-string']);
}

function checkList(list: SchemaNode, path: string): void {
  const { items, 'x-kubernetes-list-type': listType } = list;
  if (!items) refuse(path, 'has a list type but is not a list', 'Put it on a z.array()');
  if (listType === 'atomic') return;
  if (items.nullable) refuse(`${path}[*]`, `may be null in a list of type ${listType}`, 'Remove .nullable()');
  if (listType === 'set' && items.type === 'object' && items['x-kubernetes-map-type'] !== 'atomic') {
    refuse(path, 'is a set of objects', 'Use kube.listMap(), or wrap the items in kube.atomic()');
  }
  if (listType === 'set' && (items['x-kubernetes-list-type'] ?? 'atomic') !== 'atomic') {
    refuse(path, 'is a set of sets or of list maps', 'Make the inner list a plain z.array()');
  }
  if (listType !== 'map') return;
  const keys = list['x-kubernetes-list-map-keys'] ?? [];
  if (keys.length === 0) refuse(path, 'is a list map without keys', 'Name the fields that identify an item');
  for (const key of keys) {
    const field = fieldOf(items, key);
    if (
      !field ||
      !isScalar(field) ||
      field.nullable ||
      !(items.required?.includes(key) || 'default' in field)
    ) {
      refuse(
        `${path}[*].${key}`,
        'cannot be a key of the list',
        'A key is a string, number or boolean that is required or has a default',
      );
    }
  }
}
