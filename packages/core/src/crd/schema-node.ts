import { ConfigurationError } from '../util/errors.ts';
import type { JSONSchemaProps } from '../resource/kind-parts.ts';

/** One node of a structural schema, the subset of OpenAPI that a CRD may use. */
export interface SchemaNode extends JSONSchemaProps {
  properties?: Record<string, SchemaNode>;
  items?: SchemaNode;
  additionalProperties?: SchemaNode;
  allOf?: SchemaNode[];
  anyOf?: SchemaNode[];
}

/** Stops the making of a CRD. `path` is like `WebPage.spec.ports[*].name`. */
export function refuse(path: string, problem: string, remedy: string): never {
  throw new ConfigurationError(`Cannot make a CRD: ${path} ${problem}. ${remedy}.`);
}

/** The schema of any JSON value. Without `nullable`, the server would drop a null. */
export function anyValue(): SchemaNode {
  return { 'x-kubernetes-preserve-unknown-fields': true, nullable: true };
}

/** The schema of a field of an object, if it is declared. */
export function fieldOf(node: SchemaNode, name: string): SchemaNode | undefined {
  return node.properties && Object.hasOwn(node.properties, name) ? node.properties[name] : undefined;
}

/** Whether the node holds a string, a number or a boolean. */
export function isScalar(node: SchemaNode): boolean {
  return node.type ? node.type !== 'object' && node.type !== 'array' : !!node['x-kubernetes-int-or-string'];
}

/** The node and all nodes below it, each with its path. */
export function* nodesOf(node: SchemaNode, path: string): Generator<[string, SchemaNode]> {
  yield [path, node];
  for (const [name, field] of Object.entries(node.properties ?? {})) yield* nodesOf(field, `${path}.${name}`);
  if (node.items) yield* nodesOf(node.items, `${path}[*]`);
  if (node.additionalProperties) yield* nodesOf(node.additionalProperties, `${path}.*`);
}

/** Leaves out the fields that are undefined, so that the result is plain JSON. */
export function compact<T extends object>(object: T): T {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined)) as T;
}
