import type { Document, ScalarTag } from 'yaml';
import { loadYaml } from '../util/lazy-libraries.cts';
import { roundedIntegersIn } from './json-patch.ts';

/** The most that a document may hold with its aliases written out. */
const MAX_VALUES = 1_000_000;
const MAX_LEVELS = 200;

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
    test: /^[-+]?0(?:_*[0-7][0-7_]*|[oO]_*[0-7][0-7_]*|[bB]_*[01][01_]*|[xX]_*[\da-fA-F][\da-fA-F_]*)$/,
    resolve: (text) =>
      (text.startsWith('-') ? -1 : 1) * Number(text.replace(/[-+_]/g, '').replace(/^0(?=\d)/, '0o')),
  },
  {
    tag: 'tag:yaml.org,2002:float',
    default: true,
    test: /^(?=.*_)[-+]?\d[\d_]*(?:\.[\d_]*)?(?:[eE][-+]?\d+)?$/,
    resolve: (text) => Number(text.replaceAll('_', '')),
  },
];

/** How {@link readYaml} reads. */
export interface YamlOptions {
  /** No error quotes the text. */
  readonly mayHoldSecrets?: boolean;
  /** The last of equal keys counts, as in kubectl. Many charts repeat a label. */
  readonly allowsRepeatedKeys?: boolean;
  /** An integer that would reach the server as another one is an error. */
  readonly refusesRounding?: boolean;
}

/** One document of a YAML file. */
export interface YamlDocument {
  /** `null` for an empty document. */
  readonly value: unknown;
  /** The line on which the value at `path` begins; for one that is missing, its parent's. */
  lineOf(path: readonly PropertyKey[]): number;
}

/** Text that cannot be read as YAML. The message may quote the text, unless that was read with `mayHoldSecrets`. */
export class YamlError extends Error {
  override readonly name = 'YamlError';
  readonly line: number;
  readonly column: number;

  constructor(message: string, { line, col }: { line: number; col: number }) {
    super(message);
    this.line = line;
    this.column = col;
  }
}

/**
 * Reads YAML or JSON as kubectl does: `yes` is true, `0644` is octal, `<<` merges, and a date stays text.
 *
 * @throws YamlError
 */
export function readYaml(
  text: string,
  { mayHoldSecrets, allowsRepeatedKeys, refusesRounding }: YamlOptions = {},
): YamlDocument[] {
  const { isNode, LineCounter, parseAllDocuments } = loadYaml();
  const lineCounter = new LineCounter();
  const fail = (offset: number, problem: string): never => {
    throw new YamlError(problem, lineCounter.linePos(offset));
  };
  // A lone CR ends a line in YAML too, and files that were joined have a BOM at the start of each.
  const documents = parseAllDocuments(text.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, ''), {
    lineCounter,
    prettyErrors: false,
    merge: true,
    stringKeys: true,
    uniqueKeys: !allowsRepeatedKeys,
    // The library would print its warnings, which quote the text.
    logLevel: 'error',
    customTags: (tags) => [...KUBECTL_TAGS, ...tags],
  });
  return documents.map((document) => {
    const [syntaxError] = document.errors;
    if (syntaxError) {
      const { pos, code, message } = syntaxError;
      const cause = mayHoldSecrets
        ? `The parser reports: ${code.toLowerCase().replaceAll('_', ' ')}`
        : message;
      fail(pos[0], `this is not valid YAML or JSON. ${cause}.`);
    }
    const rounded = refusesRounding ? offsetOfRoundedInteger(document) : undefined;
    if (rounded !== undefined)
      fail(
        rounded,
        'this integer is beyond 2^53, so JavaScript would round it. Put it in quotes if the field takes text, or else use a smaller one.',
      );
    const offsetOf = (path: readonly PropertyKey[]): number => {
      const node = document.getIn(path, true);
      if (isNode(node) && node.range) return node.range[0];
      return path.length > 0 ? offsetOf(path.slice(0, -1)) : 0;
    };
    return {
      value: valueOf(document, !mayHoldSecrets, (problem, offset = offsetOf([])) => fail(offset, problem)),
      lineOf: (path) => lineCounter.linePos(offsetOf(path)).line,
    };
  });
}

function offsetOfRoundedInteger(document: Document): number | undefined {
  const { isPair, visit } = loadYaml();
  const isDefinition = document.get('kind') === 'CustomResourceDefinition';
  let offset: number | undefined;
  visit(document, {
    Scalar(_, { value, source = '', range }, ancestors) {
      if (roundedIntegersIn(value).length === 0) return;
      // Generated schemas often name the limits of an int64, and the server keeps those as floats anyway.
      const parent = ancestors.at(-1);
      if (isDefinition && isPair(parent) && /^(?:max|min)imum$/.test(String(parent.key))) return;
      const digits = source.replace(/^[-+]|_/g, '').replace(/^0(?=[0-7]+$)/, '0o');
      const isInteger = /^(?:\d+|0[box][\da-f]+)$/i.test(digits);
      if (isInteger && String(BigInt(digits)) !== String(Math.abs(value as number))) offset ??= range?.[0];
    },
  });
  return offset;
}

function valueOf(
  document: Document,
  mayQuote: boolean,
  fail: (problem: string, offset?: number) => never,
): unknown {
  // The library would report an alias that has no anchor too, but not where it stands.
  const anchors = new Set<string | undefined>();
  loadYaml().visit(document, {
    Value: (_, node) => void anchors.add(node.anchor),
    Alias(_, { source, range }) {
      if (!anchors.has(source))
        fail(
          `the alias ${mayQuote ? `*${source}` : 'here'} has no anchor. If it is text, put it in quotes.`,
          range?.[0],
        );
    },
  });
  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    fail(`${(error as Error).message}. Write the aliases out.`);
  }
  // Aliases share their objects, so only a walk shows how much they stand for, or that one contains itself.
  let count = 0;
  const walk = (node: unknown, depth: number): void => {
    if (++count > MAX_VALUES || depth > MAX_LEVELS)
      fail(
        `with its aliases written out, this has over ${MAX_VALUES} values or ${MAX_LEVELS} levels. Split or flatten it.`,
      );
    if (typeof node === 'object' && node !== null)
      for (const child of Object.values(node)) walk(child, depth + 1);
  };
  walk(value, 0);
  return value;
}
