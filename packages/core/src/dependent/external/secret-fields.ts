/** The values that a service shows only once, and the ways in which they and the credentials are kept out of sight. */
import { inspect } from 'node:util';
import { redactorOf } from '../../client/redaction.ts';
import { retryAfterOf, TerminalError, toError } from '../../util/errors.ts';
import { field, jsonCopy } from '../../util/json.ts';
import { expectedIn } from './missing-resources.ts';
import type { StateRecord } from './state-format.ts';
import type { Records } from './state-source.ts';

/** The values of the secret fields in an answer, or `undefined` unless it has them all. */
export function secretIn(resource: unknown, fields: readonly string[]): Record<string, unknown> | undefined {
  // An SDK's class may have them as getters.
  const entries = fields.map((name) => [name, (resource as Record<string, unknown>)[name]] as const);
  const isComplete = entries.length > 0 && entries.every(([, value]) => value != null && value !== '');
  return isComplete ? jsonCopy(Object.fromEntries(entries)) : undefined;
}

/** The answer without its secret fields. */
export function withoutSecret<R>(resource: R, fields: readonly string[]): R {
  if (fields.length === 0) return resource;
  return Object.fromEntries(
    Object.entries(resource as object).filter(([name]) => !fields.includes(name)),
  ) as R;
}

/**
 * A copy of the resource with the recorded secret fields. They are not enumerable, so they stay behind when the resource is
 * spread into a status, logged or turned into JSON.
 */
export function withSecret<R>(resource: R, record: StateRecord | undefined): R {
  if (!record || !('state' in record) || !record.secret) return resource;
  const copy = { ...resource };
  for (const [name, value] of Object.entries(jsonCopy(record.secret)))
    Object.defineProperty(copy, name, { value, enumerable: false });
  return copy;
}

/** All that must not be shown: the content of the credentials if they are a Secret, and the recorded secret fields. */
export function secretValuesOf(credentials: unknown, records: Records | undefined): unknown[] {
  const content = field(credentials, 'kind') === 'Secret' ? [field(credentials, 'data')] : [];
  return [...content, ...expectedIn(records).flatMap(({ secret }) => secret ?? [])];
}

/**
 * The error of a call, fit for `Ready`, Events and the log. Services quote rejected tokens, and HTTP libraries attach the
 * request to their errors. An error that holds a secret anywhere is replaced, and any other is returned as it is.
 */
export function redactedError(thrown: unknown, secrets: readonly unknown[]): unknown {
  if (secrets.length === 0) return thrown;
  const hide = redactorOf(secrets);
  const error = toError(thrown);
  const whole = `${error.message} ${inspect(error, { depth: 6, maxStringLength: null, breakLength: Infinity })}`;
  if (hide(whole) === whole) return thrown;
  const replacement = new (error instanceof TerminalError ? TerminalError : Error)(hide(error.message));
  replacement.stack = hide(error.stack);
  const retryAfter = retryAfterOf(error);
  return retryAfter > 0 ? Object.assign(replacement, { retryAfter }) : replacement;
}
