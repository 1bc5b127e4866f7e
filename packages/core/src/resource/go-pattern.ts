/** What `\s` matches in JavaScript. In Go it is ASCII only. */
const spaces = String.raw`\s\v\x{FEFF}\p{Z}`;

const tokens =
  /\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u[\da-fA-F]{4}|\\[upP]\{[^}]*\}|\\x[\da-fA-F]{2}|\\.|\(\?<[^=!>]+>|\(\?<?[=!]|\[\^?\]|\{\d+(?:,\d*)?\}|./gsu;

/**
 * Translates a regular expression to the syntax of Go, which the API server uses.
 * Gives undefined for what Go lacks: lookarounds, backreferences, most Unicode properties, counts above 1,000.
 */
export function toGoPattern({ source, flags, unicode }: RegExp): string | undefined {
  if (/[vy]/.test(flags)) return undefined;
  const modes = flags.replace(/[^ims]/g, '');
  let pattern = modes && `(?${modes})`;
  let inClass = false;
  for (const [token] of source.matchAll(tokens)) {
    const translated = token.startsWith('\\')
      ? translateEscape(token, inClass, unicode)
      : inClass
        ? token.replaceAll('[', '\\[')
        : translateSyntax(token);
    if (translated === undefined) return undefined;
    pattern += translated;
    if (token === '[') inClass = true;
    else if (!token.startsWith('\\') && token.endsWith(']')) inClass = false;
  }
  return pattern;
}

function translateSyntax(token: string): string | undefined {
  if (token === '[^]') return String.raw`[\s\S]`;
  if (token === '[]' || /^\(\?<?[=!]/.test(token)) return undefined;
  if (token.startsWith('(?<')) return '(?:';
  if (token.startsWith('{') && token.match(/\d+/g)?.some((count) => Number(count) > 1000)) return undefined;
  return token;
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
