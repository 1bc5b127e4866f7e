// Text from a CRD enters the generated code through these functions alone.
import { withUnicodeEscapes } from '@steersman/core/tooling';

/** Writes a JSON value as an expression on one line. */
export function literal(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(literal).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return withVisibleControls(JSON.stringify(value));
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return fields.length === 0
    ? '{}'
    : `{ ${fields.map(([name, field]) => `${key(name)}: ${literal(field)}`).join(', ')} }`;
}

/** Writes a property's name for an object literal. `__proto__` has to be computed, or it would set the prototype. */
export function key(name: string): string {
  if (name === '__proto__') return `[${literal(name)}]`;
  return /^[A-Za-z_$][\w$]*$/.test(name) ? name : literal(name);
}

/** Writes a regular expression as a literal. */
export function regex(pattern: RegExp): string {
  return withVisibleControls(String(pattern));
}

/** Writes a doc comment that ends in a line break. Without text, it returns the empty string. */
export function comment(text: string | undefined): string {
  const lines = (text ?? '')
    .trim()
    .replaceAll('*/', '*\\/')
    // Tags are escaped, because the compiler would obey an expect-error tag, and an editor a deprecation tag.
    .replace(/(?<!\w)@/g, '\\@')
    .split(/\r\n|[\n\r\u2028\u2029]/)
    .map((line) => withVisibleControls(line.replaceAll('\t', '  ')));
  if (lines.length === 1) return lines[0] ? `/** ${lines[0]} */\n` : '';
  return `/**\n${lines.map((line) => ` * ${line}`.trimEnd()).join('\n')}\n */\n`;
}

/** Writes the entries between braces, one on each line. */
export function block(entries: readonly string[]): string {
  return entries.length === 0
    ? '{}'
    : `{\n${entries.map((entry) => `${entry},`.replace(/^/gm, '  ')).join('\n')}\n}`;
}

/** Escapes control and bidirectional characters, which could make code look different from what it does. */
function withVisibleControls(text: string): string {
  return withUnicodeEscapes(text, /[\p{Cc}\u2028-\u202e\u2066-\u2069\ufeff]/gu);
}
