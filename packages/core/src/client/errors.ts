import { isJsonObject } from '../util/json.ts';

/** One thing that the server found wrong with a request. */
export interface StatusCause {
  readonly reason?: string;
  readonly message?: string;
  readonly field?: string;
}

/** The body of a refusal. */
export interface Status {
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: { name?: string; causes?: StatusCause[]; retryAfterSeconds?: number };
}

/** The API server refused a request. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  /** The HTTP status, such as 409. */
  readonly code: number;
  /** Kubernetes' word for it, such as `NotFound`, `AlreadyExists`, `Conflict`, `Invalid` or `Forbidden`. */
  readonly reason: string;
  /** The fields that were wrong, if the server named any. */
  readonly causes: readonly StatusCause[];
  /** The object that the refusal is about. A 404 without one means that the kind itself is not served. */
  readonly objectName: string | undefined;
  /** How many milliseconds the server asked us to wait. */
  readonly retryAfter: number | undefined;

  constructor(status: Status & { code: number }) {
    super(status.message ?? `The API server answered ${status.code}`);
    this.code = status.code;
    this.reason = status.reason ?? 'Unknown';
    this.causes = status.details?.causes ?? [];
    this.objectName = status.details?.name;
    const seconds = status.details?.retryAfterSeconds;
    this.retryAfter = seconds === undefined ? undefined : seconds * 1000;
  }
}

/** A request got no answer. If it was a write, it may or may not have been carried out. */
export class ConnectionError extends Error {
  override readonly name = 'ConnectionError';
}

/**
 * Whether the error is a refusal by the API server; with `code`, one with that HTTP status.
 *
 * @example
 * ```ts
 * import { isApiError, type KubernetesClient } from '@steersman/core';
 * import { Namespace } from '@steersman/core/kinds';
 *
 * async function ensureNamespace(client: KubernetesClient, name: string) {
 *   try {
 *     await client.create(Namespace, { metadata: { name } });
 *   } catch (error) {
 *     if (!isApiError(error, 409)) throw error;
 *   }
 * }
 * ```
 */
export function isApiError(error: unknown, code?: number): error is ApiError {
  return error instanceof ApiError && (code === undefined || error.code === code);
}

/** Whether the object does not exist, as opposed to its whole kind. */
export function isObjectNotFound(error: unknown): boolean {
  return isApiError(error, 404) && error.objectName !== undefined;
}

/** Whether a deletion or an eviction was refused because the object of that name has another UID. */
export function hasOtherUid(error: unknown): boolean {
  return isApiError(error, 409) && wordingOf(error.message).includes('UID in');
}

/** Whether an eviction was refused for a PodDisruptionBudget. The server uses the same code when it is overloaded. */
export function isBlockedByBudget(error: unknown): boolean {
  return isApiError(error, 429) && error.causes.some(({ reason }) => reason === 'DisruptionBudget');
}

/** Whether the other side closed the socket, as opposed to never having been reached. */
export function wasClosedByPeer(error: unknown): boolean {
  return error instanceof ConnectionError && CLOSED_BY_PEER.has(error.cause);
}

const CLOSED_BY_PEER = new Set<unknown>(['ECONNRESET', 'EPIPE']);

/** The cause of a `ConnectionError` for a request that an HTTP/2 server has turned away before acting on it. */
export const REFUSED_STREAM = 'REFUSED_STREAM';

/**
 * Whether a create was refused because its namespace is being deleted, which the server calls a 403.
 * With `namespace`, whether it was that very one.
 */
export function isNamespaceTerminating(error: unknown, namespace?: string): boolean {
  return (
    isApiError(error, 403) &&
    error.causes.some(
      ({ reason, message }) =>
        reason === 'NamespaceTerminating' &&
        (namespace === undefined || message?.startsWith(`namespace ${namespace} `)),
    )
  );
}

/**
 * A message of the server's, without the names and values that it quotes. Where no reason tells refusals apart, match
 * on this and never on the whole text: users choose those names and values.
 */
export function wordingOf(message = ''): string {
  // Structured values, and the diff that follows the first line of some messages, hold users' text as well.
  const [firstLine = ''] = message.split('\n', 1);
  const unquoted = firstLine.replace(/"(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'(?!\w)/g, '""');
  const [start, end] = [unquoted.indexOf('{'), unquoted.lastIndexOf('}')];
  return start >= 0 && end > start ? unquoted.slice(0, start) + unquoted.slice(end + 1) : unquoted;
}

/** Parses what the server sent. `JSON.parse` would quote the text in its error, and that may be a Secret. */
export function parseBody(body: string | Buffer): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw notJson();
  }
}

/** The complaint about an answer that cannot be parsed. */
export function notJson(): ConnectionError {
  return new ConnectionError(
    'The answer is not JSON. Check that the kubeconfig points at a Kubernetes API server.',
  );
}

/** Reads a refusal. Proxies, and the server itself for unknown paths, answer in plain text. */
export function toApiError(code: number, body: string, retryAfterHeader: unknown): ApiError {
  let status: Status = { message: `The API server answered ${code}: ${body.trim().slice(0, 200)}` };
  try {
    const parsed = parseBody(body);
    if (isJsonObject(parsed) && parsed.kind === 'Status') status = parsed;
  } catch {
    // Plain text: the message above stands.
  }
  const retryAfterSeconds = /^\d+$/.test(String(retryAfterHeader))
    ? Number(retryAfterHeader)
    : status.details?.retryAfterSeconds;
  return new ApiError({ ...status, code, details: { ...status.details, retryAfterSeconds } });
}
