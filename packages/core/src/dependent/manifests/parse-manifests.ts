import { readManifestFile } from '../../client/manifest-file.ts';
import type { UntypedObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import { problemOf } from './manifest-groups.ts';

/**
 * The objects in YAML or JSON, read as kubectl reads them: any number of documents, of which some may be empty or a
 * `List`. No error quotes a value, since a manifest may hold a Secret.
 *
 * @param content - Text, or the bytes of a file.
 * @param origin - What errors call the content, such as a file's name.
 * @throws TerminalError that names the origin and the line.
 *
 * @example
 * ```ts
 * import { readFileSync } from 'node:fs';
 * import { ManifestsDependentResource, parseManifests } from '@steersman/core';
 *
 * const objects = parseManifests(readFileSync('ingress.yaml'), 'ingress.yaml');
 * export const ingress = new ManifestsDependentResource({ name: 'ingress', desired: () => objects });
 * ```
 */
export function parseManifests(content: string | Uint8Array, origin = 'manifests'): UntypedObject[] {
  // Taking a missing file or key for an empty one would delete every object.
  if (typeof content !== 'string' && !ArrayBuffer.isView(content))
    throw new TerminalError(`${origin}: parseManifests() needs text or bytes, but got ${typeof content}.`);
  const options = {
    mayHoldSecrets: true,
    allowsRepeatedKeys: true,
    refusesRounding: true,
    error: TerminalError,
  };
  const entries = readManifestFile(content, origin, options);
  // A failed `helm template > file` leaves such a file.
  if (
    entries.length === 0 &&
    (typeof content === 'string' ? content : new TextDecoder().decode(content)).trim() === ''
  )
    throw new TerminalError(`${origin} is empty. If it is meant to hold no object, write "---" into it.`);
  return entries.map(({ value, fail }) => {
    const found = problemOf(value);
    return found ? fail(found.path, `this document ${found.problem}.`) : (value as UntypedObject);
  });
}
