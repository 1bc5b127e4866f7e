/** Tells the server's refusals of a dependent's writes apart, and words the report of an immutable field. */
import { isApiError, wordingOf, type ApiError } from '../../client/errors.ts';

/**
 * The server has no one reason for a change to an immutable field: each kind words it in its own way. The word must
 * stand alone, since a rule's message may hold a name or a field such as "immutable-backups" or "spec.immutable".
 */
const IMMUTABLE =
  /(?<![\w./-])immutable(?![\w/-]|\.\w| in body)|(may not|must not|can ?not|can't) (change|be (changed|updated|modified))|updates to .{1,500} are forbidden/i;

/** How the server introduces the words of an admission webhook or policy, which may choose the HTTP status. */
const DENIED = /denied (the )?request/;

/** Whether a write was refused because the object is not the one, or not the version, that it was decided on. */
export function isOutdated(error: unknown): boolean {
  return (
    isApiError(error, 409) ||
    (isApiError(error, 422) && error.causes.some(({ field }) => field === 'metadata.uid'))
  );
}

/** Whether validation or admission has refused what the object would have become. */
export function isRejection(error: unknown): error is ApiError {
  if (!isApiError(error) || isOutdated(error)) return false;
  return error.code === 422 || ([400, 403].includes(error.code) && DENIED.test(wordingOf(error.message)));
}

/** Whether a write was refused because it changes an immutable field. */
export function isImmutableChange(error: unknown): error is ApiError {
  return isRejection(error) && wordingsOf(error).some((text) => IMMUTABLE.test(text));
}

/**
 * The fields that a refusal calls invalid, each as its field names without list positions. Limits on size are left
 * out, because nobody's data may be removed to make room.
 */
export function invalidFieldsOf(error: unknown): string[][] {
  if (!isRejection(error)) return [];
  return error.causes.flatMap(({ field, reason }) => {
    if (!field || reason === 'FieldValueTooLong' || reason === 'FieldValueTooMany') return [];
    // A rule on a custom resource as a whole has the field "<nil>".
    return [field === '<nil>' ? [] : field.replace(/\[[^\]]*\]/g, '').split('.')];
  });
}

/** Whether a create was refused only over what an existing object may hold: its name, an address, a port or quota. */
export function isOnlyTaken(error: unknown): boolean {
  if (isApiError(error, 403)) return wordingOf(error.message).includes('is forbidden: exceeded quota');
  if (isApiError(error, 422)) return wordingsOf(error).every((text) => text.includes('already allocated'));
  return isApiError(error, 409) && error.reason === 'AlreadyExists';
}

/**
 * Reports a change to an immutable field. The field and the remedy come first, because conditions and Events are cut
 * short and the server quotes whole pod templates.
 */
export function describeImmutableChange(subject: string, refusal: ApiError, holdsData: boolean): string {
  const causes = refusal.causes.filter(({ field, message }) => field && IMMUTABLE.test(wordingOf(message)));
  const fields = [...new Set(causes.map(({ field }) => field))].filter((field) => field !== '<nil>');
  const problem =
    fields.length > 0
      ? `${fields.join(', ')} of ${subject} ${fields.length > 1 ? 'are' : 'is'} immutable`
      : `A field of ${subject} is immutable`;
  const remedy = holdsData
    ? 'The object holds data, so undo the change, or have desired() return a new object under another name, and move the data there'
    : `Undo the change, or have the object replaced with "onImmutableChange: 'recreate'"`;
  return `${problem}. ${remedy}. In detail: ${refusal.message}`;
}

/** What the refusal says of each of its causes. A webhook may give none, and then only its message is left. */
function wordingsOf({ causes, message }: ApiError): string[] {
  return causes.length > 0 ? causes.map((cause) => wordingOf(cause.message)) : [wordingOf(message)];
}
