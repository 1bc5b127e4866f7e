import { inspect } from 'node:util';
import type { ZodObject } from 'zod';
import { ConfigurationError } from '../util/errors.ts';
import type { CustomResourceDefinition } from '../resource/kinds.ts';
import type { PrinterColumn } from '../resource/resource-options.ts';
import { isResourceType, qualifiedName, type ResourceType } from '../resource/resource-type.ts';
import { parseNow } from './schema-defaults.ts';
import { compact, fieldOf, nodesOf, refuse, type SchemaNode } from './schema-node.ts';
import { toStructuralSchema } from './structural-schema.ts';

type DefinitionSpec = CustomResourceDefinition['spec'];
type DefinitionVersion = DefinitionSpec['versions'][number];

const ageColumn: PrinterColumn = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };
const readyColumns: PrinterColumn[] = [
  { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].reason' },
];

/**
 * The CRD of a kind from `defineResource`, or of several versions of one kind.
 * Versions whose fields differ need a `conversion` webhook.
 *
 * @throws ConfigurationError with the field's path, if a CRD cannot express the schema.
 *
 * @example
 * ```ts
 * import { defineResource, toCustomResourceDefinition } from '@steersman/core';
 *
 * const Site = defineResource({ group: 'example.com', version: 'v1', kind: 'Site' });
 * console.log(JSON.stringify(toCustomResourceDefinition(Site)));
 * ```
 */
export function toCustomResourceDefinition(
  resource: ResourceType | readonly ResourceType[],
  { conversion }: { conversion?: CustomResourceDefinition['spec']['conversion'] } = {},
): CustomResourceDefinition {
  const types = [resource].flat();
  types.forEach(checkIsOwn);
  const stored = storageVersionOf(types);
  const schemas = new Map(types.map((type) => [type, rootSchema(type)]));
  if (conversion?.strategy !== 'Webhook') checkSameFields(schemas);
  const { group, kind, plural, scope, definition } = stored;
  const names = (option: 'shortNames' | 'categories') =>
    unlessEmpty([...new Set(types.flatMap((type) => type.definition?.[option] ?? []))]);
  const crd: CustomResourceDefinition = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: qualifiedName(stored) },
    spec: {
      group,
      scope,
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: definition?.singular ?? kind.toLowerCase(),
        shortNames: names('shortNames'),
        categories: names('categories'),
      },
      versions: [...schemas].map(([type, schema]) => versionOf(type, schema, type === stored)),
      conversion,
    },
  };
  // The copy is plain JSON without shared objects. YAML writers refuse undefined, and turn shared objects into anchors.
  return JSON.parse(JSON.stringify(crd)) as CustomResourceDefinition;
}

function unlessEmpty<T>(list: readonly T[] = []): T[] | undefined {
  return list.length > 0 ? [...list] : undefined;
}

function checkIsOwn(type: unknown): void {
  if (!isResourceType(type)) {
    throw new ConfigurationError(
      `toCustomResourceDefinition takes what defineResource returns, not ${inspect(type, { depth: 0 })}.`,
    );
  }
  if (type.origin === 'builtIn') refuse(type.kind, 'is built into Kubernetes', 'It needs no CRD');
  if (type.origin === 'foreign') {
    refuse(
      type.kind,
      'belongs to another project, and a CRD made from a part of its schema would drop the other fields',
      "Install that project's own CRD",
    );
  }
}

function storageVersionOf(types: ResourceType[]): ResourceType {
  const [first] = types;
  if (!first) refuse('the list of versions', 'is empty', 'Pass at least one resource type');
  for (const type of types) {
    const differing = (['group', 'kind', 'plural', 'scope'] as const).find(
      (name) => type[name] !== first[name],
    );
    if (differing) {
      refuse(type.id, `and ${first.id} differ in ${differing}`, 'One CRD holds the versions of one kind');
    }
    if (types.filter(({ id }) => id === type.id).length > 1) {
      refuse(type.id, 'is given twice', 'Pass each version once');
    }
  }
  const [stored, another] = types.length === 1 ? types : types.filter((type) => type.definition?.storage);
  if (!stored || another) {
    refuse(first.kind, 'needs exactly one version that is stored', 'Set storage: true on one of them');
  }
  return stored;
}

/** With no webhook the server only swaps `apiVersion`, and drops each field that the other version lacks. */
function checkSameFields(schemas: Map<ResourceType, SchemaNode>): void {
  const shapeOf = (node: SchemaNode) => `${node.type} ${node['x-kubernetes-preserve-unknown-fields']}`;
  const versions = [...schemas].map(([{ version, kind }, schema]) => ({
    version,
    fields: new Map(nodesOf(schema, kind)),
  }));
  for (const { version, fields } of versions) {
    for (const [path, node] of fields) {
      const lacking = versions.find((other) => shapeOf(other.fields.get(path) ?? {}) !== shapeOf(node));
      if (!lacking) continue;
      refuse(
        path,
        `of ${version} is missing or has another type in ${lacking.version}, so its value would be lost`,
        'Give all versions the same fields, or pass a conversion webhook',
      );
    }
  }
}

function rootSchema({ kind, spec, isSpecOptional, status, definition }: ResourceType): SchemaNode {
  const path = `${kind}.spec`;
  const specSchema = spec && (isSpecOptional ? toStructuralSchema(spec, path) : specNode(spec, path));
  const root: SchemaNode = {
    type: 'object',
    description: definition?.description,
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      ...(specSchema && { spec: specSchema }),
      // The operator may write `observedGeneration` and `conditions` before any other field exists.
      ...(status && {
        status: compact({ ...toStructuralSchema(status, `${kind}.status`), required: undefined }),
      }),
    },
    required: specSchema && !specSchema.default && !isSpecOptional ? ['spec'] : undefined,
    'x-kubernetes-validations': unlessEmpty(definition?.rules),
  };
  for (const [at, node] of nodesOf(root, kind)) {
    node['x-kubernetes-validations'] &&= node['x-kubernetes-validations'].map(withMessage);
    if (node.items && node['x-kubernetes-list-type'] !== 'map') checkNoTransitionRules(node.items, at);
  }
  return root;
}

/** The server demands a message for a rule of several lines. This adds the default message of a one-line rule. */
function withMessage<Rule extends { rule: string; message?: string }>(rule: Rule): Rule {
  const text = rule.rule.trim();
  if (rule.message || !/[\n\r]/.test(text)) return rule;
  return { ...rule, message: `failed rule: ${text.replace(/\s+/g, ' ')}` };
}

/** Only the keys of a list map tell the server which earlier item to compare an item with. */
function checkNoTransitionRules(items: SchemaNode, list: string): void {
  const textsAndComments = /"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\/\/.*/g;
  const readsOldSelf = (rule: string) => /(?<![\w.])oldSelf\b/.test(rule.replace(textsAndComments, ''));
  for (const [path, node] of nodesOf(items, `${list}[*]`)) {
    if (!node['x-kubernetes-validations']?.some(({ rule }) => readsOldSelf(rule))) continue;
    refuse(
      path,
      `is immutable or has a rule on oldSelf, but the items of ${list} have no keys to find their earlier values by`,
      'Wrap that list in kube.listMap(), or put the rule on the list itself',
    );
  }
}

/**
 * The server applies the defaults within `spec` only if `spec` is there, so it is either defaulted or required.
 * With CEL rules it is required: if they refused the default, the server would refuse the whole CRD.
 */
function specNode(spec: ZodObject, path: string): SchemaNode {
  const node = toStructuralSchema(spec, path);
  const mayBeEmpty =
    !node['x-kubernetes-validations'] && !node.minProperties && parseNow(spec, {}, path).success;
  return mayBeEmpty ? { ...node, default: {} } : node;
}

function versionOf(type: ResourceType, schema: SchemaNode, storage: boolean): DefinitionVersion {
  const { printerColumns, scale, selectableFields } = type.definition ?? {};
  const check = (option: string, jsonPath: string | undefined, types?: string[]) =>
    jsonPath && checkPath(schema, jsonPath, `${option} of ${type.kind}`, types);
  for (const column of printerColumns ?? []) {
    check(`the printer column ${column.name}`, column.jsonPath, columnTypes[column.type]);
  }
  for (const field of selectableFields ?? [])
    check('a selectable field', field, ['string', 'integer', 'boolean']);
  check('scale.specReplicasPath', scale?.specReplicasPath, ['integer', 'number']);
  check('scale.statusReplicasPath', scale?.statusReplicasPath, ['integer', 'number']);
  check('scale.labelSelectorPath', scale?.labelSelectorPath, ['string']);

  const columns = printerColumns ?? (type.status?.shape.conditions ? readyColumns : []);
  const needsAge = columns.length > 0 && !columns.some(({ name }) => name.toLowerCase() === 'age');
  return {
    name: type.version,
    served: true,
    storage,
    schema: { openAPIV3Schema: schema },
    subresources: type.status && { status: {}, scale },
    additionalPrinterColumns: unlessEmpty(needsAge ? [...columns, ageColumn] : columns),
    selectableFields: unlessEmpty(selectableFields?.map((jsonPath) => ({ jsonPath }))),
  };
}

/** The field types that a column can show. A string column shows any. */
const columnTypes: Record<PrinterColumn['type'], string[] | undefined> = {
  string: undefined,
  integer: ['integer', 'number'],
  number: ['integer', 'number'],
  boolean: ['boolean'],
  date: ['string'],
};

/** Checks a JSONPath up to its first index or filter. The server would accept a misspelt one, and then find nothing. */
function checkPath(root: SchemaNode, jsonPath: string, option: string, types: string[] | undefined): void {
  const [plain = ''] = /^(?:\.[\w-]+(?=$|[.[]))*/.exec(jsonPath) ?? [];
  let node = root;
  for (const name of plain.split('.').slice(1)) {
    if (node === root && name === 'metadata') return;
    const field = fieldOf(node, name) ?? node.additionalProperties;
    if (!field && node['x-kubernetes-preserve-unknown-fields']) return;
    if (!field) {
      const known = Object.keys(node.properties ?? {}).join(', ') || 'none';
      refuse(
        option,
        `points to ${jsonPath}, but the schema has no "${name}" there`,
        `The fields there are: ${known}`,
      );
    }
    node = field;
  }
  if (plain === jsonPath && types && node.type && !types.includes(node.type)) {
    refuse(option, `points to ${jsonPath}, of type ${node.type}`, `It needs the type ${types.join(' or ')}`);
  }
}
