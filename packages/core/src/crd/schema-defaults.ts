import { inspect } from 'node:util';
import { stringify } from 'safe-stable-stringify';
import * as z from 'zod';
import { $ZodAsyncError } from 'zod/v4/core';
import { refuse } from './schema-node.ts';

/** Whether a field that is left out is refused, stays absent or gets a default. */
export type Absence = { required: true } | { required: false; default: unknown };

/** Asks zod what it does without the field, and makes sure that the server will do the same. */
export function absenceOf(field: z.core.$ZodType, path: string): Absence {
  const holder = z.object({ field });
  const parse = (input: object) => parseNow(holder, input, path);
  const { result: absent, readClock } = watchingClock(() => parse({}));
  if (!absent.success) return { required: true };
  const value = absent.data.field;
  if (value === undefined) return { required: false, default: undefined };

  const json = stringify(value);
  if (readClock || json !== stringify(parse({}).data?.field)) {
    refuse(
      path,
      'has a default that changes from call to call, and a CRD holds one fixed value',
      'Make the field .optional() and compute the value in the reconciler',
    );
  }
  // zod returns a default as it is. The server checks it, prunes it, and fills in the defaults within it.
  const stored: unknown = JSON.parse(json ?? 'null');
  const again = parse({ field: stored });
  if (!again.success) {
    const reason = again.error.issues[0]?.message;
    refuse(
      path,
      `has the default ${inspect(value)}, which its own schema refuses (${reason})`,
      'Change the default',
    );
  }
  if (stringify(again.data.field) !== json) {
    refuse(
      path,
      `has the default ${json}, which becomes ${stringify(again.data.field)} once it is stored and parsed`,
      'Use .prefault() in place of .default(), or give the complete value',
    );
  }
  return { required: false, default: stored };
}

/** Parses a value. A schema with an asynchronous check is refused. */
export function parseNow<T>(schema: z.ZodType<T>, input: unknown, path: string): z.ZodSafeParseResult<T> {
  try {
    return schema.safeParse(input);
  } catch (error) {
    if (!(error instanceof $ZodAsyncError)) throw error;
    return refuse(path, 'has an async refinement', 'Do that check in the reconciler');
  }
}

/**
 * zod hides whether a default is a function, and two calls of one that gives the time of day or the date
 * return the same. Only its use of `Date` gives it away. `action` is synchronous, so nothing else sees the stand-in.
 */
function watchingClock<T>(action: () => T): { result: T; readClock: boolean } {
  const realDate = Date;
  let readClock = false;
  globalThis.Date = new Proxy(realDate, {
    construct(target, parameters) {
      readClock ||= parameters.length === 0;
      return Reflect.construct(target, parameters) as object;
    },
    get(target, key) {
      readClock ||= key === 'now';
      return Reflect.get(target, key) as unknown;
    },
  });
  try {
    return { result: action(), readClock };
  } finally {
    globalThis.Date = realDate;
  }
}
