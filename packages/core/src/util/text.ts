/** As much of the text as fits in `maxBytes` of UTF-8, with no character cut in two. */
export function cutToBytes(text: string, maxBytes: number): string {
  // In streaming mode the decoder holds back a character that is not whole.
  return new TextDecoder().decode(Buffer.from(text).subarray(0, maxBytes), { stream: true });
}

/** Lists the first few items and counts the rest, as in `a, b and 3 more`. */
export function listSome<T>(items: readonly T[], most: number, describe: (item: T) => string): string {
  const named = items.slice(0, most).map((item) => describe(item));
  return named.join(', ') + (items.length > most ? ` and ${items.length - most} more` : '');
}

const MAX_TEXTS = 1000;
/** Longer texts are seldom equal, and would make the table large. */
const LONGEST_TEXT = 16_384;

const texts = new Map<string, string>();

/** An equal string that is in memory already, if there is one. For texts that many objects hold. */
export function shared(text: string): string {
  if (text.length > LONGEST_TEXT) return text;
  const known = texts.get(text);
  if (known !== undefined) return known;
  if (texts.size >= MAX_TEXTS) texts.clear();
  texts.set(text, text);
  return text;
}

/** Kubernetes' YAML parser refuses these characters, or takes them for line breaks. */
export const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** Writes each match as a `\uXXXX` escape. `characters` must be global, and match one UTF-16 code unit at a time. */
export function withUnicodeEscapes(text: string, characters: RegExp): string {
  return text.replace(
    characters,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
