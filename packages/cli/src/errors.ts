import { inspect } from 'node:util';

/** A failure that the user can mend. Its message names the cause and the remedy. */
export class CommandError extends Error {
  override readonly name: string = 'CommandError';
}

/** Arguments that do not go together. */
export class UsageError extends CommandError {
  override readonly name = 'UsageError';
}

/** By name, since they may come from the user's copy of core. */
const EXPLAINED = ['CommandError', 'UsageError', 'ConfigurationError', 'ApiError', 'ConnectionError'];

/** What to print for an error. Only one that nobody expected gets its stack. */
export function describeFailure(error: unknown): { text: string; exitCode: number } {
  const isExplained = error instanceof Error && (EXPLAINED.includes(error.name) || 'syscall' in error);
  return {
    text: isExplained ? error.message : inspect(error),
    exitCode: error instanceof UsageError ? 2 : 1,
  };
}
