import { isApiError, isNamespaceTerminating } from '../client/errors.ts';
import { TerminalError } from '../resource/errors.ts';

/** The errors inside a workflow's aggregate, or the error itself. */
function partsOf(error: unknown): unknown[] {
  return error instanceof AggregateError && error.errors.length > 0 ? error.errors.flatMap(partsOf) : [error];
}

/** Whether no part of the failure can be mended by trying again. */
export function isTerminal(error: Error): boolean {
  return partsOf(error).every((part) => part instanceof TerminalError || isNamespaceTerminating(part));
}

/** Whether the run failed only because its namespace is being deleted, which is no fault of anyone's. */
export function isFromNamespaceDeletion(error: Error): boolean {
  return partsOf(error).every(isNamespaceTerminating);
}

/** The longest wait that the server asked for, in milliseconds. */
export function retryAfterOf(error: Error): number {
  return Math.max(...partsOf(error).map((part) => (isApiError(part) && part.retryAfter) || 0));
}
