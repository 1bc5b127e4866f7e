/** Tells the user what is going on, without touching the command's result on standard output. */
export function progress(message: string): void {
  console.error(printable(message));
}

/** Makes control characters harmless, so that text from a cluster or a file cannot steer the terminal. */
export function printable(text: string): string {
  return text.replace(
    /[^\P{Cc}\n\t]/gu,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}

/** Quotes one word, if need be, for a shell command that the user may paste. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}
