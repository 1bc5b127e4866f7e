import { isDeepStrictEqual } from 'node:util';
import { anyValue, compact, fieldOf, nodesOf, refuse, type SchemaNode } from './schema-node.ts';

// A structural schema gives each place one type. So a union becomes one node with the fields of all its
// branches, and the branches remain as an `anyOf` that may only check values.

const valueKeywords = [
  'enum',
  'pattern',
  'minLength',
  'maxLength',
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'multipleOf',
  'minItems',
  'maxItems',
  'required',
  'allOf',
  'anyOf',
] as const;

/**
 * These keywords change what the server does with a value, so a union can neither drop them nor apply them to its other
 * branches.
 */
const behaviourKeywords = [
  'x-kubernetes-validations',
  'x-kubernetes-list-type',
  'x-kubernetes-list-map-keys',
  'x-kubernetes-map-type',
  'x-kubernetes-embedded-resource',
] as const;

/** A schema that accepts and keeps each value of each branch. */
export function unionNode(branches: SchemaNode[], path: string): SchemaNode {
  const [first = {}] = branches;
  if (branches.every((branch) => isDeepStrictEqual(branch, first))) return first;
  const shared = <K extends keyof SchemaNode>(keyword: K) =>
    branches.every((branch) => isDeepStrictEqual(branch[keyword], first[keyword]))
      ? first[keyword]
      : undefined;
  const node = mergeTypes(branches, path);
  for (const keyword of behaviourKeywords) {
    if (shared(keyword) !== undefined) Object.assign(node, { [keyword]: first[keyword] });
    else if (branches.some((branch) => keyword in branch)) refuseBehaviour(path, keyword);
  }
  return compact({
    ...node,
    description: branches.find((branch) => branch.description)?.description,
    nullable: branches.some((branch) => branch.nullable) || undefined,
    default: shared('default'),
  });
}

function refuseBehaviour(path: string, keyword: string): never {
  refuse(
    path,
    `has ${keyword} in only some branches of a union`,
    'Give the field one schema in all branches, or put a rule on the union itself',
  );
}

function mergeTypes(branches: SchemaNode[], path: string): SchemaNode {
  const types = new Set(
    branches.flatMap((branch) =>
      branch['x-kubernetes-int-or-string'] ? ['integer', 'string'] : branch.type,
    ),
  );
  const only = (...allowed: string[]) => [...types].every((type) => type && allowed.includes(type));
  const type = ['string', 'boolean', 'integer'].find((each) => only(each));
  if (type || only('integer', 'number')) {
    return { type: type ?? 'number', ...eitherOf(branches) };
  }
  if (only('integer', 'string')) return intOrStringNode(branches);
  if (only('array')) {
    const items = branches.flatMap((branch) => branch.items ?? []);
    return { type: 'array', items: unionNode(items, `${path}[*]`), ...eitherOf(branches) };
  }
  if (only('object')) {
    const values = branches.flatMap((branch) => branch.additionalProperties ?? []);
    if (values.length === 0) return mergeObjects(branches, path);
    if (values.length === branches.length) {
      return { type: 'object', additionalProperties: unionNode(values, `${path}.*`) };
    }
  }
  for (const [at, node] of branches.flatMap((branch) => [...nodesOf(branch, path)].slice(1))) {
    if (node['x-kubernetes-validations']) refuseBehaviour(at, 'x-kubernetes-validations');
  }
  return { ...(only('object') && { type: 'object' }), 'x-kubernetes-preserve-unknown-fields': true };
}

/** A keyword for strings ignores numbers, and the reverse, so both sets can stand side by side. */
function intOrStringNode(branches: SchemaNode[]): SchemaNode {
  const node: SchemaNode = { 'x-kubernetes-int-or-string': true };
  if (branches.some((branch) => !branch.type)) return node;
  for (const type of ['integer', 'string']) {
    // Lists of allowed values, also within anyOf and allOf, would apply to both types.
    const {
      enum: values,
      anyOf: _any,
      allOf: _all,
      ...checks
    } = eitherOf(branches.filter((branch) => branch.type === type));
    Object.assign(node, checks);
    if (values && type === 'string') {
      node.pattern = `^(?:${values.map((value) => String(value).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|')})$`;
    }
  }
  return node;
}

function mergeObjects(branches: SchemaNode[], path: string): SchemaNode {
  const names = new Set(branches.flatMap((branch) => Object.keys(branch.properties ?? {})));
  const fields = [...names].map((name): [string, SchemaNode] => {
    // A branch that keeps unknown fields may hold any value under this name.
    const declared = branches.flatMap(
      (branch) => fieldOf(branch, name) ?? (branch['x-kubernetes-preserve-unknown-fields'] ? anyValue() : []),
    );
    const field = { ...unionNode(declared, `${path}.${name}`) };
    // The server would give the default to objects of the other branches too. zod alone applies it.
    if (declared.length < branches.length) delete field.default;
    return [name, field];
  });
  const required = [...names].filter((name) => branches.every((branch) => branch.required?.includes(name)));
  return compact({
    type: 'object',
    properties: Object.fromEntries(fields),
    required: required.length > 0 ? required : undefined,
    'x-kubernetes-preserve-unknown-fields':
      branches.some((branch) => branch['x-kubernetes-preserve-unknown-fields']) || undefined,
    anyOf: branches.map(valueChecksOf),
  });
}

/** The checks that pass for a value of any of the branches. */
function eitherOf(branches: SchemaNode[]): SchemaNode {
  const checks = branches.map(valueChecksOf);
  if (checks.some((each) => Object.keys(each).length === 0)) return {};
  if (checks.every((each) => each.enum)) return { enum: [...new Set(checks.flatMap((each) => each.enum))] };
  const [first = {}] = checks;
  return checks.every((each) => isDeepStrictEqual(each, first)) && !first.items ? first : { anyOf: checks };
}

/** The part of a schema that may stand inside `anyOf`. */
function valueChecksOf(node: SchemaNode): SchemaNode {
  const checks: SchemaNode = Object.fromEntries(valueKeywords.map((keyword) => [keyword, node[keyword]]));
  const fields = Object.entries(node.properties ?? {})
    // The server forbids a field of this name inside `anyOf`, at any depth. The merged field still has its checks.
    .filter(([name]) => name !== 'metadata')
    .map(([name, field]) => [name, valueChecksOf(field)] as const)
    .filter(([, field]) => Object.keys(field).length > 0);
  if (fields.length > 0) checks.properties = Object.fromEntries(fields);
  const items = node.items && valueChecksOf(node.items);
  if (items && Object.keys(items).length > 0) checks.items = items;
  return compact(checks);
}
