const TOKENS =
  /\\x\{\w+\}|\\x\w\w|\\[pP](?:\{[^}]*\}|.)|\\.|\[:\^?[a-z]+:\]|\[\^?\]?|\(\?P?<\w+>|\(\?:|\(\?|\{\d+(?:,\d*)?\}|./gsu;

/** The characters that `\s` matches in Go, where it knows only ASCII. */
const SPACES = String.raw`\t\n\f\r `;
const POSIX_CLASSES: Record<string, string | undefined> = {
  '[:alnum:]': 'A-Za-z0-9',
  '[:alpha:]': 'A-Za-z',
  '[:digit:]': '0-9',
  '[:lower:]': 'a-z',
  '[:upper:]': 'A-Z',
  '[:word:]': String.raw`\w`,
  '[:xdigit:]': 'A-Fa-f0-9',
};

/**
 * Translates a pattern from Go's syntax, which the API server uses. It returns nothing unless the two surely match
 * alike.
 */
export function toJsPattern(pattern: string): RegExp | undefined {
  const [prefix = '', flags = ''] = /^\(\?([is]+)\)/.exec(pattern) ?? [];
  let source = '';
  let isInClass = false;
  for (const [token] of pattern.slice(prefix.length).matchAll(TOKENS)) {
    const translated: string | undefined = token.startsWith('\\')
      ? translateEscape(token, isInClass)
      : isInClass
        ? translateInClass(token)
        : translateOutside(token, flags.includes('s'));
    if (translated === undefined) return undefined;
    source += translated;
    isInClass = isInClass
      ? token.startsWith('[:') || token.startsWith('\\') || !token.endsWith(']')
      : token.startsWith('[');
  }
  try {
    return new RegExp(source, `${flags}u`);
  } catch {
    return undefined;
  }
}

function translateInClass(token: string): string | undefined {
  return token.startsWith('[:')
    ? POSIX_CLASSES[token]
    : token.startsWith('(?')
      ? token
      : token.replace('[', '\\[');
}

function translateOutside(token: string, dotMatchesAll: boolean): string | undefined {
  if (token === '.') return dotMatchesAll ? token : String.raw`[^\n]`;
  if (token === '(?' || token.startsWith('[:')) return undefined;
  if (token.startsWith('(?')) return '(?:';
  // Go treats a bracket or brace that closes nothing as a literal character.
  return token === '{' || token === '}' ? `\\${token}` : token.replace(']', '\\]');
}

function translateEscape(token: string, isInClass: boolean): string | undefined {
  const escaped = token.slice(1);
  if (escaped === 's') return isInClass ? SPACES : `[${SPACES}]`;
  if (escaped === 'S') return isInClass ? undefined : `[^${SPACES}]`;
  if (escaped === 'A') return '^';
  if (escaped === 'z') return '$';
  if (/^(?:[bBdDwWfnrtv$()*+./?[\\\]^{|}]|x\w\w)$/.test(escaped)) return token;
  if (escaped === '-') return isInClass ? token : escaped;
  if (/^[ -/:-@_`~]$/.test(escaped)) return escaped;
  if (escaped.startsWith('x{')) return `\\u${escaped.slice(1)}`;
  const category = /^([pP])(?:([LMNPSZ])|\{([LMNPSZ][a-z]?)\})$/.exec(escaped);
  return category ? `\\${category[1]}{${category[2] ?? category[3]}}` : undefined;
}
