import * as z from 'zod';
// Through `z.core`, a bundle would take in all of zod, with its messages in fifty languages.
import { toDotPath } from 'zod/v4/core';
import { ConfigurationError } from './errors.ts';

/** Checks options, and throws a ConfigurationError that names each wrong one. */
export function parseOptions<S extends z.ZodType>(schema: S, options: unknown, subject: string): z.output<S> {
  const parsed = schema.safeParse(options, {
    // Compiling a parser for one use takes longer than it saves.
    jitless: true,
    error: (issue) => {
      if (issue.code !== 'unrecognized_keys' || !(issue.inst instanceof z.ZodObject)) return undefined;
      return `unknown option "${issue.keys.join('", "')}"; the options are ${Object.keys(issue.inst.shape).join(', ')}`;
    },
  });
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length === 0 ? message : `option "${toDotPath(path)}": ${message}`,
  );
  throw new ConfigurationError(`${subject}: ${problems.join('; ')}.`);
}
