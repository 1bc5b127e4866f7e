import { inspect } from 'node:util';

/**
 * A failure that trying again cannot mend. The run is not retried; the next event starts a new one.
 *
 * @example
 * ```ts
 * import { TerminalError } from '@steersman/core';
 * import { ConfigMap } from '@steersman/core/kinds';
 *
 * function reconcile({ data }: ConfigMap) {
 *   if (!data?.url) throw new TerminalError('Set "url" in the data.');
 * }
 * ```
 */
export class TerminalError extends Error {
  override readonly name: string = 'TerminalError';
}

/** The operator is set up wrongly. The message names the option and the remedy. */
export class ConfigurationError extends Error {
  override readonly name = 'ConfigurationError';
}

/** How many of an AggregateError's errors are quoted, and how deep its causes are followed. */
const MAX_QUOTED = 5;

/**
 * Makes an Error of whatever was thrown. Its `message` is always a string with some text in it, since conditions,
 * Events and refusals show nothing else. An Error keeps its identity and class, also one of another realm as under
 * Jest. If it has no text it is given some, and a message that was no string becomes its `cause`.
 */
export function toError(thrown: unknown): Error {
  if (!isError(thrown)) return new Error(textOf(thrown, 0));
  if (hasText(thrown.message)) return thrown;
  const text = textOf(thrown, 0);
  const define = (name: string, value: unknown): boolean =>
    Reflect.defineProperty(thrown, name, { value, writable: true, configurable: true });
  if (isObject(thrown.message) && thrown.cause === undefined) define('cause', thrown.message);
  if (define('message', text)) return thrown;
  // The error is frozen.
  return new (thrown instanceof TerminalError ? TerminalError : Error)(text, { cause: thrown });
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function isError(value: unknown): value is Error {
  return isObject(value) && 'stack' in value && 'message' in value;
}

function hasText(value: unknown): value is string {
  return typeof value === 'string' && /\S/.test(value);
}

/** An object may be a Secret or a response, so only its messages, its code and its keys are shown. */
function textOf(thrown: unknown, depth: number): string {
  if (hasText(thrown)) return thrown;
  if (!isObject(thrown)) return `${inspect(thrown)} was thrown`;
  const { message, errors, cause, name, code } = thrown;
  if (hasText(message)) return message;
  if (!isError(thrown))
    return `An object that is not an Error was thrown, with the keys ${inspect(Object.keys(thrown))}`;
  // Node throws an AggregateError with no message when every address of a host refuses the connection.
  const reasons = [message, errors, cause].flat().filter((each) => hasText(each) || isError(each));
  if (reasons.length > 0 && depth < MAX_QUOTED) {
    const quoted = reasons.slice(0, depth === 0 ? MAX_QUOTED : 1).map((each) => textOf(each, depth + 1));
    const more = reasons.length - quoted.length;
    return quoted.join('; ') + (more > 0 ? ` (and ${more} more)` : '');
  }
  const subject = `${hasText(name) ? name : 'Error'}${hasText(code) ? ` ${code}` : ''}`;
  if (isObject(message))
    return `${subject} was thrown, whose message is an object with the keys ${inspect(Object.keys(message))}`;
  return `${subject} was thrown with ${typeof message === 'number' ? `the message ${message}` : 'no message'}`;
}

/** A longer wait is more likely a mistake, such as a date in place of a duration, and would stop all work for good. */
const LONGEST_RETRY_AFTER = 3_600_000;
/** Causes can form a cycle. */
const DEEPEST_CAUSE = 5;

/** The longest wait that the error, its parts or its causes ask for in a field `retryAfter`, in milliseconds. */
export function retryAfterOf(error: unknown, depth = 0): number {
  if (!isObject(error) || depth > DEEPEST_CAUSE) return 0;
  const { retryAfter, errors, cause } = error;
  const own =
    typeof retryAfter === 'number' && retryAfter > 0 ? Math.min(retryAfter, LONGEST_RETRY_AFTER) : 0;
  return [errors, cause]
    .flat()
    .reduce<number>((most, part) => Math.max(most, retryAfterOf(part, depth + 1)), own);
}
