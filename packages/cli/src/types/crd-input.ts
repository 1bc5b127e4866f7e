import { readManifestFile } from '@steersman/core/tooling';
import * as z from 'zod';
import { CommandError } from '../errors.ts';
import { crdSchema, type Crd } from './crd-schema.ts';

/** The size of the largest input that is read. The API server accepts 3 MiB for one CRD. */
export const MAX_BYTES = 16 * 2 ** 20;

type Path = readonly PropertyKey[];

/** Reads the CRDs in a YAML or JSON file, including those in Lists. Objects of other kinds are skipped. */
export function readCrds(bytes: Uint8Array, file: string): Crd[] {
  const otherKinds = new Set<string>();
  const crds = readManifestFile(bytes, file).flatMap(({ kind, value, fail }) => {
    if (kind === 'CustomResourceDefinition') return [checkCrd(value, fail)];
    otherKinds.add(
      kind ??
        fail(
          [],
          'this is not a Kubernetes object, because it has no "kind". Check that the file holds a CRD.',
        ),
    );
    return [];
  });
  if (crds.length > 0) return crds;
  const found = otherKinds.size > 0 ? `only ${[...otherKinds].join(', ')}` : 'it is empty';
  throw new CommandError(
    `${file} holds no CustomResourceDefinition: ${found}. To read one from a cluster, add --cluster.`,
  );
}

/** Validates the parts of a CRD from which code is generated. */
export function checkCrd(value: unknown, fail: (path: Path, problem: string) => never): Crd {
  const { data, error } = crdSchema.safeParse(value, { reportInput: true });
  if (data) return data;
  const { path, message, input } = error.issues[0] as z.core.$ZodIssue;
  const needsQuotes = message.includes('expected string') && ['boolean', 'number'].includes(typeof input);
  return fail(path, `${z.core.toDotPath(path)}: ${message}.${needsQuotes ? ' Put it in quotes.' : ''}`);
}
