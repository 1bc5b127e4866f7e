import { inspect } from 'node:util';

/** A failure that the user can mend. Its message names the cause and the remedy. */
export class CommandError extends Error {
  override readonly name: string = 'CommandError';
}

/** The command was given arguments that do not go together. */
export class UsageError extends CommandError {
  override readonly name = 'UsageError';
}

/** The errors whose message is enough. They are known by name, since they may come from the user's copy of core. */
const EXPLAINED = ['CommandError', 'UsageError', 'ConfigurationError', 'ApiError', 'ConnectionError'];

/** Our packages are each other's optional peers, so one may be missing. These are Node's words for that, and Yarn's. */
const MISSING_PACKAGE = /(?:^Cannot find package '|tried to access )(@steersman\/\w+)/;

/** The text and the exit code for an error. Only an unexpected error is printed with its stack. */
export function describeFailure(error: unknown): { text: string; exitCode: number } {
  const missing = error instanceof Error && MISSING_PACKAGE.exec(error.message)?.[1];
  if (missing) {
    const text = `${missing} is not installed. Add it to the project from its tarball, at the version of @steersman/cli.`;
    return { text, exitCode: 1 };
  }
  const isExplained = error instanceof Error && (EXPLAINED.includes(error.name) || 'syscall' in error);
  return {
    text: isExplained ? error.message : inspect(error),
    exitCode: error instanceof UsageError ? 2 : 1,
  };
}
