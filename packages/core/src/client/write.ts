import { CUT_VALUE, TOO_DEEP } from '../resource/depth-limit.ts';
import { TerminalError } from '../util/errors.ts';
import { PARTIAL_MARK } from '../resource/partial-copy.ts';
import { isSecretType, type ResourceType } from '../resource/resource-type.ts';
import type { Connection } from './transport/connection.ts';
import { ApiError } from './errors.ts';
import { JsonCursor } from './wire/json-cursor.ts';
import { collectionPath, objectPath, withQuery } from './paths.ts';
import { withoutSecretContent } from './redaction.ts';
import { WireObject } from './wire/wire-object.ts';
import { UNSAFE_IN_YAML, withUnicodeEscapes } from '../util/text.ts';

/** One step of a JSON Patch (RFC 6902). */
export type JsonPatchOperation =
  | { op: 'add' | 'replace' | 'test'; path: string; value: unknown }
  | { op: 'remove'; path: string }
  | { op: 'move' | 'copy'; from: string; path: string };

const FORMATS = {
  create: { method: 'POST', contentType: 'application/json' },
  update: { method: 'PUT', contentType: 'application/json' },
  apply: { method: 'PATCH', contentType: 'application/apply-patch+yaml' },
  mergePatch: { method: 'PATCH', contentType: 'application/merge-patch+json' },
  strategicPatch: { method: 'PATCH', contentType: 'application/strategic-merge-patch+json' },
  jsonPatch: { method: 'PATCH', contentType: 'application/json-patch+json' },
  delete: { method: 'DELETE', contentType: 'application/json' },
} as const;

/** A request that changes something. */
export interface Write {
  readonly verb: keyof typeof FORMATS;
  readonly type: ResourceType;
  readonly namespace: string | undefined;
  /** Absent when the server is to choose it. */
  readonly name: string | undefined;
  readonly subresource?: string | undefined;
  readonly body: unknown;
  readonly fieldManager?: string | undefined;
  readonly force?: boolean | undefined;
  readonly dryRun?: boolean | undefined;
  /** Send it even if a cache shows that it would change nothing. */
  readonly always?: boolean | undefined;
  /** The user as whom it is sent. */
  readonly impersonate?: string | undefined;
}

/** The server's response to a write. */
export interface WriteResult {
  readonly object: WireObject;
  readonly created: boolean;
}

/** Carries out writes. The operator's writers also keep its caches current and stop runs that have ended. */
export type Writer = (write: Write) => Promise<WriteResult>;

/** The JSON of an object or a patch, without the marks of any partial copies that went into it, at whatever depth. */
export function encodeBody(body: unknown): string {
  const json = JSON.stringify(body);
  if (!json.includes(PARTIAL_MARK)) return json;
  const isForMark = ({ path }: JsonPatchOperation): boolean => path.split('/').includes(PARTIAL_MARK);
  const kept = Array.isArray(body)
    ? body.filter((operation: JsonPatchOperation) => !isForMark(operation))
    : body;
  return JSON.stringify(kept, (key, value: unknown) => {
    if (value === CUT_VALUE)
      throw new TerminalError(
        `This write would store a value that was cut off when it was read: ${TOO_DEEP}`,
      );
    return key === PARTIAL_MARK ? undefined : value;
  });
}

/** Sends a write. `guard` is called just before it leaves, and throws to hold it back. */
export async function sendWrite(
  connection: Connection,
  write: Write,
  guard?: () => void,
  signal?: AbortSignal,
): Promise<WriteResult> {
  const { verb, type, namespace, name, subresource, fieldManager, force, impersonate } = write;
  const target =
    verb === 'create' && subresource === undefined
      ? collectionPath(type, namespace)
      : objectPath(type, namespace, name ?? '', subresource);
  // An apply refuses unknown fields in any case. Validation would only parse it a second time, for duplicate keys.
  const fieldValidation = verb === 'apply' ? 'Ignore' : undefined;
  const dryRun = write.dryRun ? 'All' : undefined;
  const path = withQuery(target, { fieldManager, force, fieldValidation, dryRun });
  const json = encodeBody(write.body);
  const body = verb === 'apply' ? withUnicodeEscapes(json, UNSAFE_IN_YAML) : json;
  const { method, contentType } = FORMATS[verb];
  try {
    const response = await connection.send({ method, contentType, path, body, guard, signal, impersonate });
    return { object: new WireObject(new JsonCursor(response.body)), created: response.status === 201 };
  } catch (error) {
    throw error instanceof ApiError && isSecretType(type) ? withoutSecretContent(error, write.body) : error;
  }
}
