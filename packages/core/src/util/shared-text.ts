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
