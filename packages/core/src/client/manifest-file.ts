import { isUtf8 } from 'node:buffer';
import { ConfigurationError } from '../util/errors.ts';
import { field, isJsonObject } from '../util/json.ts';
import { readYaml, YamlError, type YamlDocument, type YamlOptions } from './yaml.ts';

type Path = readonly PropertyKey[];

/** A document of a file, or an item of a List in it. */
export interface FileEntry {
  /** `undefined` if it is not a Kubernetes object. */
  readonly kind: string | undefined;
  readonly value: unknown;
  /** Throws an error that names the file, and the line of the value at `path`. */
  readonly fail: (path: Path, problem: string) => never;
}

/** How {@link readManifestFile} reads a file, and reports what is wrong with it. */
export interface ManifestFileOptions extends YamlOptions {
  /** `ConfigurationError` by default. */
  readonly error?: new (message: string) => Error;
}

/** Reads a file of Kubernetes objects, in YAML or JSON. Each error names the file and the line. */
export function readManifestFile(
  content: Uint8Array | string,
  file: string,
  { error: Failure = ConfigurationError, ...options }: ManifestFileOptions = {},
): FileEntry[] {
  const text = typeof content === 'string' ? content : decode(content);
  // UTF-16 with no byte order mark is valid UTF-8, but full of NULs.
  if (text === undefined || text.includes('\0'))
    throw new Failure(`${file} is not UTF-8 text. Save it as UTF-8.`);
  let documents: YamlDocument[];
  try {
    documents = readYaml(text, options);
  } catch (error) {
    throw error instanceof YamlError ? new Failure(`${file}:${error.line}: ${error.message}`) : error;
  }
  return documents.flatMap((document) => {
    const collect = (given: unknown, path: Path, implied?: object): FileEntry[] => {
      if (given === null) return [];
      if (Array.isArray(given))
        return given.flatMap((item, index) => collect(item, [...path, index], implied));
      const value = implied && isJsonObject(given) ? { ...implied, ...given } : given;
      const [apiVersion, kind, items, spec] = ['apiVersion', 'kind', 'items', 'spec'].map((key) =>
        field(value, key),
      );
      // The items of the server's own lists, such as a ConfigMapList, have no kind.
      const itemKind = typeof kind === 'string' ? /^(.+)List$/.exec(kind)?.[1] : undefined;
      if (Array.isArray(items) || (items === null && String(kind).endsWith('List')))
        return collect(items, [...path, 'items'], itemKind ? { apiVersion, kind: itemKind } : undefined);
      const impliedKind = path.length > 0 && field(spec, 'names') ? 'CustomResourceDefinition' : undefined;
      const fail = (at: Path, problem: string): never => {
        throw new Failure(`${file}:${document.lineOf([...path, ...at])}: ${problem}`);
      };
      return [{ kind: typeof kind === 'string' ? kind : impliedKind, value, fail }];
    };
    return collect(document.value, []);
  });
}

/** Like kubectl, this takes UTF-16 with a byte order mark, which is what `>` writes in Windows PowerShell. */
function decode(bytes: Uint8Array): string | undefined {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  return isUtf8(bytes) ? new TextDecoder().decode(bytes) : undefined;
}
