/** Takes a Secret's value apart. Many values are whole files, of which a program uses, and an error quotes, one field. */
import { unescape } from 'node:querystring';

/** Shorter parts are mostly ordinary words and numbers, such as "default" or a port, unless their name says otherwise. */
const SHORTEST_PART = 8;
const CONFIDENTIAL_NAME = /pass|pwd|secret|token|key/i;

/** Each pattern captures a name and a value. */
const SETTINGS = [
  // The rest of a line in an INI, YAML or env file
  /^[ \t-]*(?:export )?([\w.]+(?:-[\w.]+)*)[ \t]*[=:](.+)/gm,
  /(?<![\w.-])([\w.-]+)"?[ \t]*[=:][ \t]*"([^"\n]+)"/g,
  /(?<![\w.-])([\w.-]+)[ \t]*[=:][ \t]*'([^'\n]+)'/g,
  // One of several on a line, as in a connection string or a query
  /(?<![\w.-])([\w.-]+)[ \t]*[=:][ \t]*([^\s;&?"']+)/g,
];
const PASSWORD_IN_URL = /:\/\/[^\s:/@]*:([^\s/]+)@/g;

/** The fields of a JSON text. Of any other text, and of each field: its lines, its settings and the passwords in its URLs. */
export function secretPartsOf(value: string): string[] {
  return (fieldsOf(value) ?? [['', value]])
    .flatMap((field) => [field, ...piecesOf(field[1])])
    .filter(([name, part]) => part.trim().length >= SHORTEST_PART || CONFIDENTIAL_NAME.test(name))
    .map(([, part]) => part);
}

type Part = readonly [name: string, value: string];

function fieldsOf(text: string): Part[] | undefined {
  if (!/^\s*[[{]/.test(text)) return undefined;
  const fields: Part[] = [];
  try {
    JSON.parse(text.trim(), (name, value: unknown) => {
      if (typeof value === 'string' || typeof value === 'number') fields.push([name, String(value)]);
    });
    return fields;
  } catch {
    return undefined;
  }
}

function piecesOf(text: string): Part[] {
  return [
    ...text.split('\n').map((line): Part => ['', line]),
    ...SETTINGS.flatMap((pattern) =>
      Array.from(text.matchAll(pattern), ([, name = '', value = '']): Part => [name, value.trim()]),
    ),
    ...[...text.matchAll(PASSWORD_IN_URL)].flatMap(([, password = '']): Part[] => [
      ['password', password],
      ['password', unescape(password)],
    ]),
  ];
}
