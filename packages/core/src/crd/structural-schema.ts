import { isDeepStrictEqual } from 'node:util';
import type { z } from 'zod';
import { lengthsOf, numberNode, stringNode } from './schema-checks.ts';
import { absenceOf } from './schema-defaults.ts';
import { metadataOf, withMetadata } from './schema-metadata.ts';
import { anyValue, compact, fieldOf, isScalar, refuse, type SchemaNode } from './schema-node.ts';
import { unionNode } from './schema-union.ts';

type Schema = z.core.$ZodType;
type Definition = z.core.$ZodTypes['_zod']['def'];

/** The path of the schema that is being converted, and the schemas that enclose it, by which recursion is detected. */
interface Place {
  readonly path: string;
  readonly ancestors: readonly Schema[];
}

const convertInReconciler = 'Declare the stored JSON, and convert it in the reconciler';

const remedies: Record<string, string | undefined> = {
  date: 'Use z.iso.datetime(), which is a string',
  bigint: 'Use z.int(), or a string for larger numbers',
  map: 'Use z.record()',
  set: 'Use kube.listSet(z.array())',
  null: 'Use .nullable() on another type',
  catch: 'Use .default() for a value that is left out',
  custom: 'Use kube.uncheckedObject(), or z.unknown() with .refine()',
};

/**
 * The CRD schema of a zod schema. The server accepts and keeps all that zod accepts and keeps.
 * It walks zod's own tree, since JSON Schema output has already lost regex flags, transforms and the place of an error.
 */
export function toStructuralSchema(schema: Schema, path: string): SchemaNode {
  return convert(schema, { path, ancestors: [] });
}

function convert(schema: Schema, { path, ancestors }: Place): SchemaNode {
  // A getter or z.lazy() may build a new schema on each call, so depth counts as recursion too.
  if (ancestors.includes(schema) || ancestors.length > 200) {
    refuse(
      path,
      'is recursive',
      'Wrap the field in kube.preserveUnknownFields(), so that only zod checks it',
    );
  }
  const metadata = metadataOf(schema, path);
  const node = metadata['x-kubernetes-preserve-unknown-fields']
    ? preservedNode(schema)
    : convertType(schema, { path, ancestors: [...ancestors, schema] });
  return withMetadata(node, metadata, path);
}

function preservedNode(schema: Schema): SchemaNode {
  return ['object', 'record'].includes(schema._zod.def.type) ? { type: 'object' } : anyValue();
}

function below(place: Place, step: string): Place {
  return { ...place, path: place.path + step };
}

function convertType(schema: Schema, place: Place): SchemaNode {
  const def = schema._zod.def as Definition;
  const { path } = place;
  if ('coerce' in def && def.coerce && def.type !== 'date' && def.type !== 'bigint') {
    refuse(path, 'uses z.coerce, and the API server converts nothing', convertInReconciler);
  }
  switch (def.type) {
    case 'string':
    case 'template_literal':
      return stringNode(schema, path);
    case 'number':
      return numberNode(schema);
    case 'boolean':
      return { type: 'boolean' };
    case 'any':
    case 'unknown':
      return anyValue();
    case 'enum':
    case 'literal':
      return valuesNode([...(schema._zod.values ?? [])], path);
    case 'optional':
    case 'nonoptional':
    case 'readonly':
    case 'default':
    case 'prefault':
      return convert(def.innerType, place);
    case 'nullable':
      return nullable(convert(def.innerType, place));
    case 'lazy':
      return isJson(def.getter()) ? anyValue() : convert(def.getter(), place);
    case 'array': {
      const { min, max } = lengthsOf(schema);
      return compact({
        type: 'array',
        items: convert(def.element, below(place, '[*]')),
        minItems: min,
        maxItems: max,
      });
    }
    case 'tuple':
      return tupleNode(def, place);
    case 'object':
      return objectNode(def, place);
    case 'record':
      return recordNode(def, place);
    case 'union':
      return optionsNode(def.options, place);
    case 'intersection':
      return intersectionNode(convert(def.left, place), convert(def.right, place), path);
    case 'pipe':
      return pipeNode(def, place);
    case 'transform':
      return refuseTransform(path);
    default:
      return refuse(
        path,
        `uses zod's ${def.type}, which a CRD cannot hold`,
        remedies[def.type] ?? convertInReconciler,
      );
  }
}

function refuseTransform(path: string): never {
  refuse(
    path,
    'has a transform or codec, but objects are plain JSON, read and written alike',
    `${convertInReconciler}. .overwrite() can change a value within its type`,
  );
}

function pipeNode(def: z.core.$ZodPipeDef, place: Place): SchemaNode {
  if (def.transform) refuseTransform(place.path);
  const input = convert(def.in, place);
  const output = convert(def.out, place);
  if (!isScalar(output))
    refuse(place.path, 'pipes into an object or a list', 'Use one schema, with .refine()');
  const [kept, other] = isScalar(input) ? [input, output] : [output, input];
  const rules = other['x-kubernetes-validations'];
  return rules ? withMetadata(kept, { 'x-kubernetes-validations': rules }, place.path) : kept;
}

/** An `enum` on the server never matches null. The server skips `allOf` for a null, so a nullable enum goes there. */
function nullable({ enum: values, ...node }: SchemaNode): SchemaNode {
  return { ...node, nullable: true, ...(values && { allOf: [...(node.allOf ?? []), { enum: values }] }) };
}

/** Recognises z.json(). */
function isJson(schema: Schema): boolean {
  const def = schema._zod.def as Definition;
  const types = def.type === 'union' ? def.options.map((option) => option._zod.def.type) : [];
  return types.join() === 'string,number,boolean,null,array,record';
}

function valuesNode(values: unknown[], path: string): SchemaNode {
  const branches = values
    .filter((value) => value !== null && value !== undefined)
    .map((value) => {
      if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) {
        refuse(path, `allows ${value}, which is not a JSON value`, 'Use a string or a finite number');
      }
      return { type: Number.isSafeInteger(value) ? 'integer' : typeof value, enum: [value] };
    });
  return eitherNode(branches, values.includes(null), path);
}

function optionsNode(options: readonly Schema[], place: Place): SchemaNode {
  const isEmpty = (value: unknown) => value === null || value === undefined;
  const holdsNothing = ({ _zod: { values } }: Schema) => values && [...values].every(isEmpty);
  const branches = options.filter((option) => !holdsNothing(option)).map((option) => convert(option, place));
  return eitherNode(
    branches,
    options.some((option) => option._zod.values?.has(null)),
    place.path,
  );
}

function eitherNode(branches: SchemaNode[], orNull: boolean, path: string): SchemaNode {
  if (branches.length === 0) refuse(path, 'allows no value', 'Give it a type or a value other than null');
  const node = unionNode(branches, path);
  return orNull ? nullable(node) : node;
}

/** A CRD has one schema for all items, so only zod checks which item is where. */
function tupleNode({ items, rest }: z.core.$ZodTupleDef, place: Place): SchemaNode {
  return compact({
    type: 'array',
    items: optionsNode(rest ? [...items, rest] : items, below(place, '[*]')),
    minItems: items.findLastIndex((item) => item._zod.optin === undefined) + 1,
    maxItems: rest ? undefined : items.length,
  });
}

function objectNode({ shape, catchall }: z.core.$ZodObjectDef, place: Place): SchemaNode {
  const fields = Object.entries(shape).filter(([, field]) => !isForbidden(field));
  const isRoot = place.ancestors.length === 1;
  if (fields.length === 0 && !catchall && !isRoot) {
    refuse(
      place.path,
      'is z.object({}), so the server would drop all that is put in it',
      'Use z.looseObject({}) to keep any field, or z.strictObject({}) for an object that stays empty',
    );
  }
  if (!catchall || catchall._zod.def.type === 'never') return fieldsNode(fields, place);
  const map = mapNode(catchall, place);
  // The server takes either named fields or a schema for all values, never both.
  return fields.length === 0
    ? map
    : { ...fieldsNode(fields, place), 'x-kubernetes-preserve-unknown-fields': true };
}

/** `z.never().optional()` keeps the field of one branch of a union out of another. */
function isForbidden(field: Schema): boolean {
  const def = field._zod.def as Definition;
  return def.type === 'optional' && ['never', 'undefined'].includes(def.innerType._zod.def.type);
}

function fieldsNode(fields: [string, Schema][], place: Place): SchemaNode {
  const required: string[] = [];
  const properties = fields.map(([name, schema]): [string, SchemaNode] => {
    const at = below(place, `.${name}`);
    const node = convert(schema, at);
    const absence = absenceOf(schema, at.path);
    if (absence.required) required.push(name);
    // A CRD cannot hold a null default. zod alone applies it.
    else if (absence.default !== undefined && absence.default !== null)
      return [name, { ...node, default: absence.default }];
    return [name, node];
  });
  return compact({
    type: 'object',
    properties: properties.length > 0 ? Object.fromEntries(properties) : undefined,
    required: required.length > 0 ? required : undefined,
  });
}

function mapNode(values: Schema, place: Place): SchemaNode {
  const node = convert(values, below(place, '.*'));
  return isDeepStrictEqual(node, anyValue())
    ? { type: 'object', 'x-kubernetes-preserve-unknown-fields': true }
    : { type: 'object', additionalProperties: node };
}

function recordNode(def: z.core.$ZodRecordDef, place: Place): SchemaNode {
  const { keyType, valueType } = def;
  const map = mapNode(valueType, place);
  // A loose record passes other keys through, whatever their values.
  if (def.mode === 'loose') return { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  if (!keyType._zod.values || def.partial) return map;
  return fieldsNode(
    [...keyType._zod.values].map((key) => [String(key), valueType]),
    place,
  );
}

function intersectionNode(left: SchemaNode, right: SchemaNode, path: string): SchemaNode {
  const remedy = 'Write it as one schema, such as with .extend()';
  if ([left, right].some((side) => !side.properties || side.anyOf || side.nullable)) {
    refuse(path, 'is an intersection of schemas that are not all plain objects', remedy);
  }
  for (const [name, field] of Object.entries(left.properties ?? {})) {
    if (!isDeepStrictEqual(fieldOf(right, name) ?? field, field)) {
      refuse(`${path}.${name}`, 'differs between the sides of an intersection', remedy);
    }
  }
  const required = [...new Set([...(left.required ?? []), ...(right.required ?? [])])];
  const rules = [left, right].flatMap((side) => side['x-kubernetes-validations'] ?? []);
  return compact({
    ...left,
    ...right,
    properties: { ...left.properties, ...right.properties },
    required: required.length > 0 ? required : undefined,
    'x-kubernetes-validations': rules.length > 0 ? rules : undefined,
  });
}
