import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import { TerminalError } from '../../util/errors.ts';
import { redactedError, secretIn, secretValuesOf, withSecret } from './secret-fields.ts';

const record = { id: '', state: 'u-1', secret: { key: 'shown-once' } };

test('a secret field can be read, but is not spread, logged or turned into JSON', () => {
  const user = withSecret({ id: 'u-1', key: '****' }, record);
  expect([user.key, { ...user }, JSON.stringify(user)]).toEqual([
    'shown-once',
    { id: 'u-1' },
    '{"id":"u-1"}',
  ]);
  expect(inspect(user)).not.toContain('shown-once');
  expect([{}, { key: null }, { key: '' }].filter((answer) => secretIn(answer, ['key']))).toEqual([]);
});

test('an error that holds a secret anywhere is replaced by one that means the same', () => {
  const credentials = { kind: 'Secret', data: { token: btoa('the-token\n') } };
  const secrets = secretValuesOf(credentials, new Map([['', record]]));
  const request = { headers: { authorization: 'Bearer the-token' } };
  const [quoting, attaching, clean] = [
    new TerminalError('shown-once is not valid'),
    Object.assign(new Error('429', { cause: { request } }), { retryAfter: 9 }),
    new RangeError('too large'),
  ].map((error) => redactedError(error, secrets));
  expect(inspect([quoting, attaching], { depth: 9 })).not.toMatch(/shown-once|the-token/);
  expect(quoting).toBeInstanceOf(TerminalError);
  expect([quoting, attaching]).toMatchObject([
    { message: '[hidden] is not valid' },
    { message: '429', retryAfter: 9 },
  ]);
  expect(clean).toBeInstanceOf(RangeError);
});

test.each([
  ['a field of a JSON key file', '\uFEFF{"type":"account","auth":{"id":"sesame-street"}}', 'sesame-street'],
  ['a short password in JSON', '{"type":"account","password":"s3s"}', 's3s'],
  ['a line of a key in JSON', '{"pem":"-----BEGIN-----\\nMIIEsesame\\n-----END-----"}', 'MIIEsesame'],
  ['a setting in an INI file', '[default]\r\naws_secret_access_key = se/same+==\r\n', 'se/same+=='],
  ['a setting in YAML', 'users:\n- token: "sesame" # rotated\n', 'sesame'],
  ['a variable in an env file', "export LOGIN='open sesame'", 'open sesame'],
  ['the password in a URL', 'postgres://app:s%40me@db/app', 's@me'],
  ['a parameter in a connection string', 'Name=shop;AccountKey=sesame==;Suffix=net', 'sesame=='],
  ['a value that was put into a URL', 'open/sesame', 'open%2Fsesame'],
])('%s is hidden too', (_, value, part) => {
  const secrets = secretValuesOf(
    { kind: 'Secret', data: { file: Buffer.from(value).toString('base64') } },
    undefined,
  );
  expect(redactedError(new Error(`The account refuses ${part}.`), secrets)).toMatchObject({
    message: 'The account refuses [hidden].',
  });
});
