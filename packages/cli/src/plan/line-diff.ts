import { diffArrays } from 'diff';

/** Unchanged lines that are shown on each side of a change. */
const CONTEXT = 3;
/** The search for the shortest diff takes time quadratic in the number of edits, so it gives up at this many. */
const MAX_EDITS = 1000;

/**
 * The lines that differ, marked with `-` and `+`, with a few unchanged ones around them. Empty for equal texts.
 * It is always correct, but if more than 1,000 lines have moved it may mark some that could have stayed.
 */
export function lineDiff(before: string, after: string): string[] {
  const [from, to] = [linesOf(before), linesOf(after)];
  const lines: string[] = [];
  let [nextFrom, nextTo] = [0, 0];
  const addChangesUpTo = (fromEnd: number, toEnd: number): void => {
    while (nextFrom < fromEnd) lines.push(`- ${from[nextFrom++]}`);
    while (nextTo < toEnd) lines.push(`+ ${to[nextTo++]}`);
  };
  for (const [left, right] of unchangedPairs(from, to)) {
    addChangesUpTo(left.index, right.index);
    lines.push(`  ${left.text}`);
    nextFrom++;
    nextTo++;
  }
  addChangesUpTo(from.length, to.length);
  return nearChanges(lines);
}

interface Line {
  readonly text: string;
  readonly index: number;
}

function linesOf(text: string): string[] {
  return text.replace(/\n$/, '').split('\n');
}

/** Pairs each unchanged line of the old text with its place in the new text, in order. */
function unchangedPairs(from: string[], to: string[]): [Line, Line][] {
  // A line that occurs in only one text is certainly a change. Most changes are like that, and need no search.
  const [left, right] = [linesAlsoIn(from, new Set(to)), linesAlsoIn(to, new Set(from))];
  const textsOf = (lines: Line[]) => lines.map(({ text }) => text);
  const runs =
    diffArrays(textsOf(left), textsOf(right), { maxEditLength: MAX_EDITS }) ?? equalEnds(left, right);
  const pairs: [Line, Line][] = [];
  let [nextLeft, nextRight] = [0, 0];
  for (const { added, removed, count } of runs) {
    if (added) nextRight += count;
    else if (removed) nextLeft += count;
    else for (let n = 0; n < count; n++) pairs.push([left[nextLeft++] as Line, right[nextRight++] as Line]);
  }
  return pairs;
}

function linesAlsoIn(lines: string[], others: Set<string>): Line[] {
  return lines.map((text, index) => ({ text, index })).filter(({ text }) => others.has(text));
}

/** A diff that keeps the equal start and end, and replaces all between them. */
function equalEnds(left: Line[], right: Line[]): { count: number; added?: boolean; removed?: boolean }[] {
  const shorter = Math.min(left.length, right.length);
  let [start, end] = [0, 0];
  while (start < shorter && left[start]?.text === right[start]?.text) start++;
  while (start + end < shorter && left.at(-1 - end)?.text === right.at(-1 - end)?.text) end++;
  return [
    { count: start },
    { count: left.length - start - end, removed: true },
    { count: right.length - start - end, added: true },
    { count: end },
  ];
}

/** Leaves out the lines that are far from any change, and marks each gap between two changes. */
function nearChanges(lines: string[]): string[] {
  const shown: string[] = [];
  let lastShown: number | undefined;
  for (const [index, line] of lines.entries()) {
    const around = lines.slice(Math.max(index - CONTEXT, 0), index + CONTEXT + 1);
    if (around.every((each) => each.startsWith(' '))) continue;
    if (lastShown !== undefined && lastShown < index - 1) shown.push('  …');
    shown.push(line);
    lastShown = index;
  }
  return shown;
}
