/** What `\s` matches in JavaScript. In Go it is ASCII only. */
const spaces = String.raw`\s\v\x{FEFF}\p{Z}`;

/** The most repetitions that Go allows. Counts within counts multiply. */
const MAX_COUNT = 1000;

const escape = String.raw`\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[\da-fA-F]{4}|\\[upP]\{[^}\]]*\}|\\x[\da-fA-F]{2}|\\.`;
const tokens = new RegExp(
  String.raw`${escape}|\[(?:\\.|[^\]\\])*\]|\(\?<[^=!>]+>|\(\?<?[=!]|\{\d+(?:,\d*)?\}|.`,
  'gsu',
);
/** One member of a character class, or two with a hyphen between them. */
const classItems = new RegExp(`(${escape}|.)(?:-(${escape}|.))?`, 'gsu');
const classEscape = /^\\[dDwWsSpP]/;
const count = /^\{(\d+)(?:,(\d*))?\}$/;

/**
 * Translates a regular expression to the syntax of Go, which the API server uses.
 * Gives undefined for what Go lacks: lookarounds, backreferences, most Unicode properties, counts above 1,000.
 */
export function toGoPattern({ source, flags, unicode }: RegExp): string | undefined {
  if (/[vy]/.test(flags)) return undefined;
  const parts = source.match(tokens) ?? [];
  if (repeatsTooOften(parts)) return undefined;
  const modes = flags.replace(/[^ims]/g, '');
  return joinAll([
    modes && `(?${modes})`,
    ...parts.map((token) => {
      if (token.startsWith('\\')) return translateEscape(token, false, unicode);
      return token.startsWith('[') ? translateClass(token, unicode) : translateSyntax(token);
    }),
  ]);
}

function joinAll(parts: (string | undefined)[]): string | undefined {
  return parts.includes(undefined) ? undefined : parts.join('');
}

function repeatsTooOften(parts: string[]): boolean {
  // The greatest product of counts so far in each enclosing group, in the current group, and in its last item.
  const enclosing: number[] = [];
  let [inGroup, inItem] = [1, 1];
  for (const token of parts) {
    const [, min, max] = count.exec(token) ?? [];
    if (min !== undefined) inItem *= Math.max(Number(max || min), 1);
    else if (token === ')') [inItem, inGroup] = [inGroup, enclosing.pop() ?? 1];
    else inItem = 1;
    if (inItem > MAX_COUNT) return true;
    inGroup = Math.max(inGroup, inItem);
    if (token.startsWith('(')) {
      enclosing.push(inGroup);
      inGroup = 1;
    }
  }
  return false;
}

function translateSyntax(token: string): string | undefined {
  if (/^\(\?<?[=!]/.test(token)) return undefined;
  if (token.startsWith('(?<')) return '(?:';
  // Go takes a count with a leading zero for plain text.
  return count.test(token) ? token.replace(/\d+/g, (digits) => String(Number(digits))) : token;
}

function translateClass(token: string, unicode: boolean): string | undefined {
  if (token === '[]') return undefined;
  if (token === '[^]') return String.raw`[\s\S]`;
  const opening = token.startsWith('[^') ? '[^' : '[';
  const member = (text: string): string | undefined =>
    text.startsWith('\\') ? translateEscape(text, true, unicode) : text.replace('[', '\\[');
  const body = token.slice(opening.length, -1);
  const items = Array.from(body.matchAll(classItems), ({ 1: from = '', 2: to, index }) => {
    // A hyphen in the middle could join its neighbours into a range for Go.
    const first = from === '-' && index > 0 && index < body.length - 1 ? '\\-' : member(from);
    if (to === undefined) return first;
    // Beside an escape such as \w, JavaScript takes a hyphen for itself, where Go expects a range.
    const isRange = !classEscape.test(from) && !classEscape.test(to);
    return joinAll([first, isRange ? '-' : '\\-', to === '-' ? '\\-' : member(to)]);
  });
  return joinAll([opening, ...items, ']']);
}

function translateEscape(token: string, inClass: boolean, unicode: boolean): string | undefined {
  const escaped = token.slice(1);
  if (escaped === 's') return inClass ? spaces : `[${spaces}]`;
  if (escaped === 'b' || escaped === 'B') return inClass ? undefined : token;
  if (/^(?:[dDwWSfnrtv]|x..|[ -/:-@[-`{-~])$/.test(escaped)) return token;
  if (/^u[\da-fA-F]{4}/.test(escaped)) {
    const codePoint = (JSON.parse(`"${token}"`) as string).codePointAt(0) ?? 0;
    // Go matches whole characters, so half of a surrogate pair means nothing to it.
    return codePoint >= 0xd800 && codePoint <= 0xdfff ? undefined : `\\x{${codePoint.toString(16)}}`;
  }
  if (!unicode) return undefined;
  if (escaped.startsWith('u{')) return `\\x${escaped.slice(1)}`;
  const property = /^([pP])\{(?:([LMNPSZ][a-z]?|Cc|Cf)|(?:Script|sc)=(Han|[A-Z][a-z]{4,}|Thai))\}$/.exec(
    escaped,
  );
  return property ? `\\${property[1]}{${property[2] ?? property[3]}}` : undefined;
}
