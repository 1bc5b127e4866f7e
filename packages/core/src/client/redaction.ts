import { field, isJsonObject } from '../util/json.ts';
import { ApiError } from './errors.ts';
import { secretPartsOf } from './secret-parts.ts';

/** What stands in a text in place of a secret. */
export const HIDDEN = '[hidden]';
/** Hiding shorter values would garble the message, and show by its gaps what they are. */
const SHORTEST_HIDDEN = 3;
/** When the API server cannot reach a node, it quotes the URL that it tried. */
const COMMAND_IN_URL = /(?<=[?&]command=)[^&"\s]+/g;

/** A refusal of a write to a Secret, without the content that the server or a webhook quoted in it. */
export function withoutSecretContent(error: ApiError, requestBody: unknown): ApiError {
  // A patch that cannot be decoded is quoted together with the whole stored object, which we cannot search for.
  if (error.causes.some((cause) => cause.field === 'patch'))
    return reworded(error, () => 'The patched Secret is malformed. Values in `data` must be base64 text.');
  return reworded(error, redactorOf(contentOf(requestBody)));
}

/** A refusal without these values, whether it quotes them plainly or as JSON, and without the command in any URL. */
export function withoutValues(error: ApiError, values: readonly string[]): ApiError {
  const hide = hiderOf(values);
  return reworded(error, (text = '') => hide(text.replace(COMMAND_IN_URL, HIDDEN)));
}

/**
 * A function that takes the values in `secrets`, at any depth, and their {@link secretPartsOf | parts} out of a text. Each may
 * be base64 there or here.
 */
export function redactorOf(secrets: unknown): (text?: string) => string {
  return hiderOf(
    leaves(secrets)
      .flatMap((value) => [value, Buffer.from(value, 'base64').toString()])
      .flatMap((value) => [...new Set([value, ...secretPartsOf(value)])])
      .flatMap((value) => {
        const bytes = Buffer.from(value);
        return [value, bytes.toString('base64'), encodeURIComponent(bytes.toString())];
      }),
  );
}

/** A plan hides all Secrets in all its lines, so the time for a text must not grow with the number of values. */
function hiderOf(values: readonly string[]): (text?: string) => string {
  // A token that was read from a file ends in a line break, which is not sent along.
  const forms = new Set(values.flatMap((value) => [value, value.trim(), JSON.stringify(value).slice(1, -1)]));
  const lengthsByStart = new Map<string, Set<number>>();
  for (const form of forms) {
    if (form.length < SHORTEST_HIDDEN) continue;
    const start = form.slice(0, SHORTEST_HIDDEN);
    lengthsByStart.set(start, (lengthsByStart.get(start) ?? new Set<number>()).add(form.length));
  }
  return (text = '') => {
    let [shown, hiddenUntil] = ['', 0];
    for (let at = 0; at < text.length; at++) {
      const wasHidden = at < hiddenUntil;
      for (const length of lengthsByStart.get(text.slice(at, at + SHORTEST_HIDDEN)) ?? []) {
        const end = at + length;
        if (end > hiddenUntil && end <= text.length && forms.has(text.slice(at, end))) hiddenUntil = end;
      }
      if (!wasHidden) shown += at < hiddenUntil ? HIDDEN : text.charAt(at);
    }
    return shown;
  };
}

function reworded(error: ApiError, reword: (text: string | undefined) => string): ApiError {
  return new ApiError({
    code: error.code,
    reason: error.reason,
    message: reword(error.message),
    details: {
      name: error.objectName,
      retryAfterSeconds: error.retryAfter === undefined ? undefined : error.retryAfter / 1000,
      causes: error.causes.map((cause) => ({ ...cause, message: reword(cause.message) })),
    },
  });
}

function contentOf(body: unknown): string[] {
  if (!Array.isArray(body)) return leaves([field(body, 'data'), field(body, 'stringData')]);
  const contentOperations = body.filter(
    (operation) => !String(field(operation, 'path')).startsWith('/metadata'),
  );
  return leaves(contentOperations.map((operation) => field(operation, 'value')));
}

function leaves(value: unknown): string[] {
  if (Array.isArray(value) || isJsonObject(value)) return Object.values(value).flatMap(leaves);
  return typeof value === 'string' || typeof value === 'number' ? [String(value)] : [];
}
