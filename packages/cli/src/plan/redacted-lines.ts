import { HIDDEN } from '@steersman/core/tooling';

/** A removed line's mark, its indentation, and its key if it has one. */
const UP_TO_VALUE = /^- [ -]*(?:[\w./-]+: )?/;

/**
 * The lines of a diff without secrets. They are hidden after the comparison, so that a changed secret shows as a change.
 * A line that gives way to one with more secrets may hold their former values, which no Secret has any more, so its whole
 * value is hidden.
 */
export function redactedLines(lines: readonly string[], hide: (text: string) => string): string[] {
  // In each change, the added lines follow the removed ones.
  let mostAdded = 0;
  return lines
    .toReversed()
    .map((line) => {
      const shown = line.slice(0, 2) + hide(line.slice(2));
      const count = shown.split(HIDDEN).length - 1;
      if (line.startsWith('-')) return count < mostAdded ? `${UP_TO_VALUE.exec(shown)?.[0]}${HIDDEN}` : shown;
      mostAdded = line.startsWith('+') ? Math.max(mostAdded, count) : 0;
      return shown;
    })
    .toReversed();
}
