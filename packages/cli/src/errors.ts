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

/** The text and the exit code for an error. Only an unexpected error is printed with its stack. */
export function describeFailure(error: unknown): { text: string; exitCode: number } {
  const isExplained = error instanceof Error && (EXPLAINED.includes(error.name) || 'syscall' in error);
  return {
    text: isExplained ? error.message : inspect(error),
    exitCode: error instanceof UsageError ? 2 : 1,
  };
}
