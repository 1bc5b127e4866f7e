import { ConfigurationError, toCustomResourceDefinition, type ResourceType } from '@steersman/core';
import { jsonEqual } from '@steersman/core/extension';
import { isJsonObject, type SchemaNode } from '@steersman/core/tooling';
import { randomFor } from './random.ts';

/** A spec, and the one property in which it differs from the first spec. */
export interface GeneratedSpec {
  readonly spec: unknown;
  readonly property: string;
}

/** Larger bounds are those of a number's type, and not limits that someone has chosen. */
const LARGEST_BOUND = 65_535;
const WORDS = ['amber', 'birch', 'cedar', 'delta', 'ember', 'fjord', 'grove', 'heron'];
const AWKWARD_TEXT = 'Two Words: "ü" #1\n';

/** Values of the usual formats and patterns. */
function textsLike(word: string, n: number, format: string | undefined): string[] {
  const formats: Record<string, string> = {
    'date-time': `2030-01-0${n}T00:00:00Z`,
    date: `2030-01-0${n}`,
    uuid: `00000000-0000-4000-8000-00000000000${n}`,
    email: `${word}@example.com`,
    uri: `https://example.com/${word}`,
    hostname: `${word}.example.com`,
    ipv4: `192.0.2.${n}`,
    ipv6: `2001:db8::${n}`,
    cidr: `192.0.${n}.0/24`,
    duration: `${n}s`,
    byte: Buffer.from(word).toString('base64'),
  };
  if (format && formats[format]) return [formats[format]];
  const versions = [`${n}`, `${n}.0`, `${n}.0.0`, `v${n}`, `v${n}.0.0`];
  const others = [
    `${n}Gi`,
    `/${word}`,
    `${word}:${n}.0`,
    `${word}/${word}`,
    `${n} * * * *`,
    word.toUpperCase(),
  ];
  return [word, ...Object.values(formats), ...versions, ...others];
}

/**
 * The first spec has only what the schema requires. Each of the others differs from it in one property, which takes
 * an ordinary value or a boundary value.
 */
export function generateSpecs(resource: ResourceType, seed: number): GeneratedSpec[] {
  const { versions } = resource.spec ? toCustomResourceDefinition(resource).spec : { versions: [] };
  const root = versions[0]?.schema?.openAPIV3Schema?.properties?.['spec'] as SchemaNode | undefined;
  if (!root)
    throw new ConfigurationError(
      `${resource.kind} has no schema to make specs from. Give "specs" or "steps".`,
    );
  const values = new Values(resource, seed);
  const first = values.ordinary(root, 'spec', 0);
  const specs: GeneratedSpec[] = [{ spec: first, property: '' }];
  for (const [property, spec] of values.alternatives(root, 'spec', first))
    if (!specs.some((known) => jsonEqual(known.spec, spec))) specs.push({ spec, property });
  return specs;
}

class Values {
  readonly #resource: ResourceType;
  readonly #seed: number;

  constructor(resource: ResourceType, seed: number) {
    this.#resource = resource;
    this.#seed = seed;
  }

  /** A plain value for the node. Each `index` gives another, as far as the node allows. */
  ordinary(node: SchemaNode, path: string, index: number): unknown {
    const given = node.default ?? node.example;
    if (given !== undefined && index === 0) return given;
    if (node.enum) return node.enum[index % node.enum.length];
    if (node.type === 'boolean') return index % 2 === 1;
    if (node.type === 'integer' || node.type === 'number' || node['x-kubernetes-int-or-string']) {
      const [least, most, step] = rangeOf(node);
      const start =
        typeof given === 'number' ? given : Math.max(least, step * (1 + (this.#random(path) % 2)));
      const value = Math.min(most, start) + index * step;
      return value <= most ? value : Math.max(least, most - index * step);
    }
    if (node.type === 'array') return this.#items(node, path, Math.max(1, node.minItems ?? 0), index);
    if (node.type === 'string') return this.#text(node, path, index) ?? given ?? cannotGenerate(path);
    if (node.additionalProperties) return this.#entries(node, path, Math.max(1, node.minProperties ?? 0));
    const required = Object.entries(node.properties ?? {}).filter(([name]) => node.required?.includes(name));
    return Object.fromEntries(
      required.map(([name, field]) => [name, this.ordinary(field, `${path}.${name}`, index)]),
    );
  }

  /** Values that differ from `value` in one property, each with the path of that property. */
  *alternatives(node: SchemaNode, path: string, value: unknown): Generator<[string, unknown]> {
    for (const boundary of this.#boundaries(node, path)) yield [path, boundary];
    if (node.items && Array.isArray(value) && value.length > 0) {
      for (const [property, item] of this.alternatives(node.items, `${path}[]`, value[0]))
        yield [property, value.with(0, item)];
    }
    if (!isJsonObject(value)) return;
    for (const [name, field] of Object.entries(node.properties ?? {})) {
      const at = `${path}.${name}`;
      const current = value[name] ?? this.ordinary(field, at, 0);
      if (field.default === undefined) yield [at, { ...value, [name]: current }];
      for (const [property, other] of this.alternatives(field, at, current))
        if (!jsonEqual(other, current)) yield [property, { ...value, [name]: other }];
    }
  }

  #boundaries(node: SchemaNode, path: string): unknown[] {
    if (node.enum) return node.enum;
    if (node.type === 'boolean') return [false, true];
    if (node.type === 'integer' || node.type === 'number') {
      const [least, most] = rangeOf(node);
      const bounds = [least, 0, most].filter((n) => n >= least && n <= most && Math.abs(n) <= LARGEST_BOUND);
      return [this.ordinary(node, path, 1), ...bounds];
    }
    if (node.type === 'string') {
      const lengths = [node.minLength ?? 0, node.maxLength ?? Infinity].filter((n) => n <= LARGEST_BOUND);
      const edges = node.format ? [] : [...lengths.map((length) => 'x'.repeat(length)), AWKWARD_TEXT];
      return [
        this.#text(node, path, 1) ?? [],
        ...edges.filter((text) => this.#accepts(node, path, text)),
      ].flat();
    }
    if (node.type === 'array') {
      const { minItems = 0, maxItems = Infinity } = node;
      const sizes = [minItems, Math.min(maxItems, Math.max(1, minItems) + 1)];
      return sizes.map((size) => this.#items(node, path, size, 0));
    }
    if (node.additionalProperties)
      return [node.minProperties ?? 0, 2].map((n) => this.#entries(node, path, n));
    return node['x-kubernetes-int-or-string'] ? [this.ordinary(node, path, 1)] : [];
  }

  #items(node: SchemaNode, path: string, length: number, first: number): unknown[] {
    return Array.from({ length }, (_, index) => this.ordinary(node.items ?? {}, `${path}[]`, first + index));
  }

  #entries(node: SchemaNode, path: string, length: number): object {
    const entry = (_: unknown, index: number): [string, unknown] => [
      this.#word(path, index),
      this.ordinary(node.additionalProperties ?? {}, `${path}.*`, index),
    ];
    return Object.fromEntries(Array.from({ length }, entry));
  }

  #text(node: SchemaNode, path: string, index: number): string | undefined {
    const word = this.#word(path, index)
      .padEnd(node.minLength ?? 0, 'x')
      .slice(0, node.maxLength);
    return textsLike(word, 1 + (index % 9), node.format).find((text) => this.#accepts(node, path, text));
  }

  /** A CRD cannot express all that zod checks, so the text is also parsed, at its place in an otherwise empty spec. */
  #accepts(node: SchemaNode, path: string, text: string): boolean {
    const keys = path.replaceAll('[]', '.[]').split('.').slice(1);
    const spec = keys.reduceRight<unknown>((inner, key) => (key === '[]' ? [inner] : { [key]: inner }), text);
    const place = keys.map((key) => (key === '[]' ? 0 : key)).join();
    const issues = this.#resource.spec?.safeParse(spec).error?.issues ?? [];
    return accepts(node, text) && !issues.some((issue) => issue.path.join() === place);
  }

  #word(path: string, index: number): string {
    return WORDS[(this.#random(path) + index) % WORDS.length] as string;
  }

  #random(path: string): number {
    return randomFor(this.#seed, path);
  }
}

function rangeOf(node: SchemaNode): [least: number, most: number, step: number] {
  const { minimum = -Infinity, maximum = Infinity, multipleOf } = node;
  const step = multipleOf ?? (node.type === 'number' ? Math.min(1, (maximum - minimum) / 4) : 1);
  return [minimum + (node.exclusiveMinimum ? step : 0), maximum - (node.exclusiveMaximum ? step : 0), step];
}

function accepts(
  { minLength = 0, maxLength = Infinity, pattern = '', allOf = [] }: SchemaNode,
  text: string,
): boolean {
  const fits = text.length >= minLength && text.length <= maxLength && matches(pattern, text);
  return fits && allOf.every((part) => accepts(part, text));
}

/** A CRD's pattern is in Go's syntax. If JavaScript cannot read it, the API server will be the judge. */
function matches(pattern: string, text: string): boolean {
  try {
    return new RegExp(pattern, pattern.includes('\\p{') ? 'u' : '').test(text);
  } catch {
    return true;
  }
}

function cannotGenerate(path: string): never {
  throw new ConfigurationError(
    `explore() cannot generate a string that ${path} accepts. Add .meta({ example: '…' }) to its schema, or give "specs".`,
  );
}
