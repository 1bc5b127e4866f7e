import { isNode, LineCounter, parseAllDocuments, type Document, type ScalarTag } from 'yaml';
import * as z from 'zod';
import { CommandError } from '../errors.ts';
import { crdSchema, type Crd } from './crd-schema.ts';

/** The largest input, and the most that its aliases may expand to. The API server takes 3 MiB for one CRD. */
export const MAX_BYTES = 16 * 2 ** 20;
const MAX_NODES = 1_000_000;
const MAX_DEPTH = 200;

/** Where kubectl's YAML differs from YAML 1.2. */
const KUBECTL_TAGS: ScalarTag[] = [
  {
    tag: 'tag:yaml.org,2002:bool',
    default: true,
    test: /^(?:[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$/,
    resolve: (text) => /^(?:y|on)/i.test(text),
  },
  {
    tag: 'tag:yaml.org,2002:int',
    default: true,
    test: /^[-+]?0[0-7]+$/,
    resolve: (text) => parseInt(text, 8),
  },
  {
    tag: 'tag:yaml.org,2002:int',
    default: true,
    test: /^[-+]?[1-9]\d*(?:_\d+)+$/,
    resolve: (text) => Number(text.replaceAll('_', '')),
  },
];

type Path = readonly PropertyKey[];

/** The CRDs in YAML or JSON, with those in Lists. Objects of other kinds are passed over. */
export function readCrds(bytes: Uint8Array, file: string): Crd[] {
  const lineCounter = new LineCounter();
  const fail = (offset: number, problem: string): never => {
    throw new CommandError(`${file}:${lineCounter.linePos(offset).line}: ${problem}`);
  };
  const documents = parseAllDocuments(decode(bytes, file), {
    lineCounter,
    prettyErrors: false,
    merge: true,
    stringKeys: true,
    customTags: (tags) => [...KUBECTL_TAGS, ...tags],
  });
  const otherKinds = new Set<string>();
  const crds = documents.flatMap((document) => {
    const [syntaxError] = document.errors;
    if (syntaxError) fail(syntaxError.pos[0], `this is no valid YAML or JSON. ${syntaxError.message}.`);
    const failAt = (path: Path, problem: string): never => fail(offsetOf(document, path), problem);
    const collect = (value: unknown, path: Path): Crd[] => {
      if (value === null) return [];
      if (Array.isArray(value)) return value.flatMap((item, index) => collect(item, [...path, index]));
      const { kind, items, spec } = value as Record<string, unknown>;
      if (Array.isArray(items)) return collect(items, [...path, 'items']);
      // The items of the server's own lists have no kind.
      if (kind === 'CustomResourceDefinition' || (!kind && spec && path.length > 0))
        return [checkCrd(value, (at, problem) => failAt([...path, ...at], problem))];
      if (typeof kind !== 'string') failAt(path, 'this is no Kubernetes object, as it has no "kind".');
      otherKinds.add(kind as string);
      return [];
    };
    return collect(
      toValue(document, (problem) => failAt([], problem)),
      [],
    );
  });
  if (crds.length > 0) return crds;
  const found = otherKinds.size > 0 ? `only ${[...otherKinds].join(', ')}` : 'it is empty';
  throw new CommandError(
    `${file} holds no CustomResourceDefinition: ${found}. To read one from a cluster, add --cluster.`,
  );
}

/** Checks as much of a CRD as code is generated from. */
export function checkCrd(value: unknown, fail: (path: Path, problem: string) => never): Crd {
  const { data, error } = crdSchema.safeParse(value, { reportInput: true });
  if (data) return data;
  const { path, message, input } = error.issues[0] as z.core.$ZodIssue;
  const needsQuotes = message.includes('expected string') && ['boolean', 'number'].includes(typeof input);
  return fail(path, `${z.core.toDotPath(path)}: ${message}.${needsQuotes ? ' Put it in quotes.' : ''}`);
}

function decode(bytes: Uint8Array, file: string): string {
  try {
    // A lone CR ends a line in YAML too, and files that were joined have a BOM at the start of each.
    const text = new TextDecoder('utf-8', { fatal: true })
      .decode(bytes)
      .replace(/\r\n?/g, '\n')
      .replace(/^\uFEFF/gm, '');
    if (!text.includes('\0')) return text;
  } catch {
    // Reported below.
  }
  throw new CommandError(`${file} is not UTF-8 text. Save it as UTF-8.`);
}

function toValue(document: Document, fail: (problem: string) => never): unknown {
  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    fail(`${(error as Error).message}. Write the aliases out.`);
  }
  // Aliases share their objects, so only a walk shows how much they stand for, or that one contains itself.
  let nodes = 0;
  const walk = (node: unknown, depth: number): void => {
    if (++nodes > MAX_NODES || depth > MAX_DEPTH)
      fail(`with its aliases written out, this has over ${MAX_NODES} values or ${MAX_DEPTH} levels.`);
    if (typeof node === 'object' && node !== null)
      for (const child of Object.values(node)) walk(child, depth + 1);
  };
  walk(value, 0);
  return value;
}

/** Where the value at `path` begins; for one that is missing, its parent. */
function offsetOf(document: Document, path: Path): number {
  const node = document.getIn(path, true);
  if (isNode(node) && node.range) return node.range[0];
  return path.length > 0 ? offsetOf(document, path.slice(0, -1)) : 0;
}
