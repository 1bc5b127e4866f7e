import { isUtf8 } from 'node:buffer';
import { ConfigurationError } from '@steersman/core';
import { field, readYaml, YamlError, type YamlDocument } from '@steersman/core/tooling';

type Path = readonly PropertyKey[];

/** A document of a file, or an item of a List in it. */
export interface FileEntry {
  /** `undefined` if it is no Kubernetes object. */
  readonly kind: string | undefined;
  readonly value: unknown;
  /** Throws an error that names the file, and the line of the value at `path`. */
  readonly fail: (path: Path, problem: string) => never;
}

/**
 * Reads a file that should hold CRDs, in YAML or JSON, for `installCrds` and for `steersman types`.
 *
 * @throws ConfigurationError that names the file and the line.
 */
export function readManifestFile(bytes: Uint8Array, file: string): FileEntry[] {
  return documentsOf(bytes, file).flatMap((document) => {
    const collect = (value: unknown, path: Path): FileEntry[] => {
      if (value === null) return [];
      if (Array.isArray(value)) return value.flatMap((item, index) => collect(item, [...path, index]));
      const [kind, items, spec] = ['kind', 'items', 'spec'].map((key) => field(value, key));
      if (Array.isArray(items)) return collect(items, [...path, 'items']);
      // The items of the server's own list of CRDs have no kind.
      const impliedKind = path.length > 0 && field(spec, 'names') ? 'CustomResourceDefinition' : undefined;
      const fail = (at: Path, problem: string): never => {
        throw new ConfigurationError(`${file}:${document.lineOf([...path, ...at])}: ${problem}`);
      };
      return [{ kind: typeof kind === 'string' ? kind : impliedKind, value, fail }];
    };
    return collect(document.value, []);
  });
}

function documentsOf(bytes: Uint8Array, file: string): YamlDocument[] {
  // UTF-16 with no byte order mark is valid UTF-8, but full of NULs.
  if (!isUtf8(bytes) || bytes.includes(0))
    throw new ConfigurationError(`${file} is not UTF-8 text. Save it as UTF-8.`);
  try {
    return readYaml(new TextDecoder().decode(bytes));
  } catch (error) {
    throw error instanceof YamlError
      ? new ConfigurationError(`${file}:${error.line}: ${error.message}`)
      : error;
  }
}
