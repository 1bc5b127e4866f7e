import { ConnectionError, isApiError } from '../../client/errors.ts';
import { toError } from '../../util/errors.ts';

const MAX_NAMED_FAILURES = 3;

/**
 * Does the writes in order, and fails at the end if any did. Whoever can make one of them fail, as by taking a name
 * in their own namespace, must not be able to hold up the others.
 */
export async function attemptAll(
  signal: AbortSignal,
  writes: Iterable<() => Promise<unknown>>,
): Promise<void> {
  const errors: Error[] = [];
  for (const write of writes) {
    try {
      await write();
    } catch (error) {
      errors.push(toError(error));
      // The rest would fare no better. A 500 is not among these: one namespace's admission webhook can cause it.
      if (
        signal.aborted ||
        error instanceof ConnectionError ||
        isApiError(error, 429) ||
        isApiError(error, 503)
      )
        break;
    }
  }
  if (errors.length === 0) return;
  if (errors.length === 1) throw errors[0];
  const named = errors.slice(0, MAX_NAMED_FAILURES).map(({ message }) => message);
  throw new AggregateError(errors, `${errors.length} objects failed, among them: ${named.join('; ')}`);
}
