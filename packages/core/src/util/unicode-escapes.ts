/** Kubernetes' YAML parser refuses these characters, or takes them for line breaks. */
export const UNSAFE_IN_YAML = /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g;

/** Writes each match as a `\uXXXX` escape. `characters` must be global, and match one UTF-16 code unit at a time. */
export function withUnicodeEscapes(text: string, characters: RegExp): string {
  return text.replace(
    characters,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
