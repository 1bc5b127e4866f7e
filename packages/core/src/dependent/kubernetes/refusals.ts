import { isApiError, wordingOf, type ApiError } from '../../client/errors.ts';

/**
 * The server has no one reason for a change to an immutable field: each kind words it in its own way. The word must
 * stand alone, since a rule's message may hold a name or a field such as "immutable-backups" or "spec.immutable".
 */
const IMMUTABLE =
  /(?<![\w./-])immutable(?![\w/-]|\.\w| in body)|(may not|cannot) (change|be changed)|may not be updated|updates to .{1,500} are forbidden/i;

/** Whether a write was refused because the object is not the one, or not the version, that it was decided on. */
export function isOutdated(error: unknown): boolean {
  return (
    isApiError(error, 409) ||
    (isApiError(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid'))
  );
}

/** Whether a write was refused because it changes an immutable field. */
export function isImmutableChange(error: unknown): error is ApiError {
  return (
    isApiError(error, 422) && !isOutdated(error) && wordingsOf(error).some((text) => IMMUTABLE.test(text))
  );
}

/** Whether a create was refused only over what an existing object may hold: its name, an address, a port or quota. */
export function isOnlyTaken(error: unknown): boolean {
  if (isApiError(error, 403)) return wordingOf(error.message).includes('is forbidden: exceeded quota');
  if (isApiError(error, 422)) return wordingsOf(error).every((text) => text.includes('already allocated'));
  return isApiError(error, 409) && error.reason === 'AlreadyExists';
}

/** What the refusal says of each of its causes. A webhook may give none, and then only its message is left. */
function wordingsOf({ causes, message }: ApiError): string[] {
  return causes.length > 0 ? causes.map((cause) => wordingOf(cause.message)) : [wordingOf(message)];
}
