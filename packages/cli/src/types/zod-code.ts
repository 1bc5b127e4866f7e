import { block, comment, key, literal, regex } from './code.ts';
import type { SchemaNode } from './crd-schema.ts';
import { toJsPattern } from './js-pattern.ts';

/**
 * Translates a CRD's schema to zod. The result accepts all that the server does, so a check that zod lacks is left out.
 */
export class ZodWriter {
  /** The checks that were left out, each with its place. */
  readonly omissions: string[] = [];
  /** Whether the code needs the `kube` helpers. */
  usesKube = false;
  readonly #describes: boolean;

  /** With `describes`, descriptions also go into the zod schema, so that a CRD generated from it keeps them. */
  constructor(describes: boolean) {
    this.#describes = describes;
  }

  /** Writes the schema of `spec` or `status`, which is always a `z.object()`. */
  root(node: SchemaNode, path: string): string {
    if (node.default !== undefined && literal(node.default) !== '{}')
      this.omissions.push(`${path}: its default`);
    return this.#annotated(node, this.#object(node, path, true), path);
  }

  #value(node: SchemaNode, path: string): string {
    const code = this.#annotated(node, this.#typed(node, path), path);
    return node.nullable && code !== 'z.unknown()' ? `${code}.nullable()` : code;
  }

  #typed(node: SchemaNode, path: string): string {
    const values = node.enum?.filter((value) => value !== null) ?? [];
    if (values.length > 0 && values.every((value) => typeof value !== 'object'))
      return `z.${node.type === 'string' ? 'enum' : 'literal'}(${literal(values)})`;
    if (values.length > 0) this.omissions.push(`${path}: enum`);
    if (node['x-kubernetes-int-or-string']) {
      const [number, text] = [numberCode({ ...node, type: 'integer' }), this.#string(node, path)];
      return number + text === 'z.int()z.string()'
        ? this.#kube('intOrString')
        : `z.union([${number}, ${text}])`;
    }
    switch (node.type) {
      case 'string':
        return this.#string(node, path);
      case 'integer':
      case 'number':
        if (node.multipleOf !== undefined && !hasWholeSteps(node)) this.omissions.push(`${path}: multipleOf`);
        return numberCode(node);
      case 'boolean':
        return 'z.boolean()';
      case 'array':
        return this.#array(node, path);
      case 'object':
        return this.#object(node, path, false);
      default:
        return 'z.unknown()';
    }
  }

  #string({ minLength, maxLength, pattern }: SchemaNode, path: string): string {
    const translated = pattern === undefined ? undefined : toJsPattern(pattern);
    if (pattern !== undefined && !translated) this.omissions.push(`${path}: the pattern ${pattern}`);
    return `z.string()${call('min', minLength)}${call('max', maxLength)}${translated ? `.regex(${regex(translated)})` : ''}`;
  }

  #array(node: SchemaNode, path: string): string {
    const items = this.#value(node.items ?? {}, `${path}[*]`);
    const list = `z.array(${items})${call('min', node.minItems)}${call('max', node.maxItems)}`;
    const listType = node['x-kubernetes-list-type'];
    if (listType === 'set') return this.#kube('listSet', list);
    const keys = node['x-kubernetes-list-map-keys'] ?? [];
    return listType === 'map' && keys.length > 0 ? this.#kube('listMap', list, ...keys.map(literal)) : list;
  }

  #object(node: SchemaNode, path: string, isRoot: boolean): string {
    const { additionalProperties: values, required = [] } = node;
    const isEmbedded = node['x-kubernetes-embedded-resource'];
    const declared = Object.entries<SchemaNode>({ ...(isEmbedded && EMBEDDED_FIELDS), ...node.properties });
    // A field with a name such as `constructor` is left out, since zod would read it from Object.prototype when it is
    // absent.
    const fields = declared.filter(([name]) => !(name in Object.prototype));
    for (const [name] of declared)
      if (name in Object.prototype) this.omissions.push(`${path}.${name}: its schema`);
    const shape = block(
      fields.map(([name, field]) => {
        // The server keeps an embedded object's metadata, whatever the schema says.
        const kept = isEmbedded && name === 'metadata' ? EMBEDDED_FIELDS.metadata : field;
        const code = this.#value(kept, `${path}.${name}`) + absence(field, required.includes(name));
        return `${comment(field.description)}${key(name)}: ${code}`;
      }),
    );
    if (typeof values === 'object') {
      const value = this.#value(values, `${path}.*`);
      return isRoot ? `z.object({}).catchall(${value})` : `z.record(z.string(), ${value})`;
    }
    const isLoose =
      values === true || node['x-kubernetes-preserve-unknown-fields'] || fields.length < declared.length;
    return `z.${isLoose ? 'looseObject' : fields.length > 0 || isRoot ? 'object' : 'strictObject'}(${shape})`;
  }

  #annotated(node: SchemaNode, typed: string, path: string): string {
    for (const keyword of ['allOf', 'anyOf', 'oneOf', 'not'])
      if (node[keyword] && !node['x-kubernetes-int-or-string']) this.omissions.push(`${path}: ${keyword}`);
    const { description, title, example, format, minProperties, maxProperties } = node;
    const metadata = literal({
      ...(this.#describes && { description, title, example }),
      format,
      // An enum keeps its maxLength, because the server uses that to estimate the cost of CEL rules.
      maxLength: node.enum && node.maxLength,
      minProperties,
      maxProperties,
      'x-kubernetes-embedded-resource': node['x-kubernetes-embedded-resource'],
    });
    let code = metadata === '{}' ? typed : `${typed}.meta(${metadata})`;
    if (node.type === 'object' && node['x-kubernetes-map-type'] === 'atomic')
      code = this.#kube('atomic', code);
    const rules = node['x-kubernetes-validations'] ?? [];
    if (rules.length === 0) return code;
    if (typed !== 'z.unknown()') return this.#kube('rules', code, ...rules.map(literal));
    this.omissions.push(`${path}: its CEL rules`);
    return code;
  }

  #kube(helper: string, ...parameters: string[]): string {
    this.usesKube = true;
    return `kube.${helper}(${parameters.join(', ')})`;
  }
}

const EMBEDDED_FIELDS = {
  apiVersion: { type: 'string' },
  kind: { type: 'string' },
  metadata: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
} satisfies Record<string, SchemaNode>;

function call(method: string, value: number | undefined): string {
  return value !== undefined && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? `.${method}(${value})` : '';
}

function hasWholeSteps({ type, multipleOf }: SchemaNode): boolean {
  return type === 'integer' && Number.isInteger(multipleOf);
}

function numberCode(node: SchemaNode): string {
  return (
    (node.type === 'integer' ? 'z.int()' : 'z.number()') +
    call(node.exclusiveMinimum ? 'gt' : 'min', node.minimum) +
    call(node.exclusiveMaximum ? 'lt' : 'max', node.maximum) +
    call('multipleOf', hasWholeSteps(node) ? node.multipleOf : undefined)
  );
}

/**
 * Writes how an absent field is treated. The server applies the defaults within a default, which in zod needs
 * `.prefault()`.
 */
function absence(field: SchemaNode, isRequired: boolean): string {
  if (field.default == null) return isRequired ? '' : '.optional()';
  return `.${typeof field.default === 'object' ? 'prefault' : 'default'}(${literal(field.default)})`;
}
