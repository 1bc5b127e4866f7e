import { expect, test } from '@jest/globals';
import { TerminalError } from '../../util/errors.ts';
import { groupManifests } from './manifest-groups.ts';
import { parseManifests } from './parse-manifests.ts';

const document = (name: string) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`;
const CLEAN = `${document('a')}---\n${document('b')}`;
const [A, B] = ['a', 'b'].map((name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }));

test.each([
  ['a BOM', Buffer.from(`\uFEFF${CLEAN}`)],
  ['files with a BOM that were joined', `\uFEFF${document('a')}\uFEFF---\n${document('b')}`],
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['UTF-16 from PowerShell', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['empty documents and comments', `---\n# Source: x.yaml\n---\n${CLEAN}...\n--- # end\n`],
  ['a repeated key', CLEAN.replace('name: a', 'name: x\n  name: a')],
  ['a List', JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [A, B] })],
  ['an empty List', `apiVersion: v1\nkind: List\nitems:\n---\n${CLEAN}`],
  [
    "the server's own list",
    'apiVersion: v1\nkind: ConfigMapList\nitems: [metadata: {name: a}, metadata: {name: b}]',
  ],
])('%s gives the same objects', (_, content) => {
  expect(parseManifests(content)).toEqual([A, B]);
});

test('a file of only separators and comments holds no object', () => {
  expect(parseManifests('---\n# Source: disabled.yaml\n')).toEqual([]);
});

test('scalars are read as kubectl reads them', () => {
  const text = '[yes, Off, "no", 0644, 0o17, -0x1F, 0b11, 1_000, 1_0.5, 1e3, 089, 1:30, 2024-01-02, ~]';
  expect(parseManifests(`${document('a')}values: ${text}`)[0]?.['values']).toEqual([
    true,
    false,
    'no',
    420,
    15,
    -31,
    3,
    1000,
    10.5,
    1000,
    89,
    '1:30',
    '2024-01-02',
    null,
  ]);
});

test.each([
  ['plain text', `${CLEAN}---\nError: s3cret`, 'x.yaml:11: this document has no apiVersion.'],
  [
    'no name',
    'apiVersion: v1\nkind: Pod\nmetadata:\n  generateName: a-',
    'x.yaml:4: this document has no metadata.name.',
  ],
  [
    'a number as a name',
    document('123'),
    'x.yaml:4: this document has a metadata.name that is not a string.',
  ],
  [
    'a value that looks like an alias',
    `${document('a')}password: *s3cret`,
    'x.yaml:5: the alias here has no anchor.',
  ],
  [
    'a value that looks like a block',
    `${document('a')}password: |s3cret`,
    'x.yaml:5: this is not valid YAML',
  ],
  ...['9007199254740993', '-9_007_199_254_740_993', '0x20000000000001', '9223372036854775807'].map((text) => [
    `the integer ${text}`,
    `${document('a')}spec:\n  ids: [1, ${text}]`,
    'x.yaml:6: this integer is beyond 2^53',
  ]),
  ['another encoding', Buffer.from('a: \xe4', 'latin1'), 'x.yaml is not UTF-8 text.'],
  ['the file of a failed command', '\n', 'x.yaml is empty.'],
  ['a missing file', undefined as never, 'x.yaml: parseManifests() needs text or bytes'],
])('%s is refused with its place, and without its values', (_, content, message) => {
  const parse = () => parseManifests(content, 'x.yaml');
  expect(parse).toThrow(TerminalError);
  expect(parse).toThrow(message);
  expect(parse).not.toThrow('s3cret');
});

test('large numbers that lose nothing are read', () => {
  const text = '[9007199254740991, 9007199254740992, 1e30, "9007199254740993"]';
  expect(parseManifests(`${document('a')}values: ${text}`)[0]?.['values']).toEqual([
    2 ** 53 - 1,
    2 ** 53,
    1e30,
    '9007199254740993',
  ]);
});

test("a CRD's schema may name the limits of an int64", () => {
  const definition = document('a').replace('ConfigMap', 'CustomResourceDefinition');
  expect(parseManifests(`${definition}spec: { maximum: 9223372036854775807 }`)).toHaveLength(1);
});

test('kinds are ordered by what they need, and otherwise as given', () => {
  const ordered = [
    'v1 Namespace',
    'apiextensions.k8s.io/v1 CustomResourceDefinition',
    'rbac.authorization.k8s.io/v1 Role',
    'rbac.authorization.k8s.io/v1 RoleBinding',
    'apps/v1 Deployment',
    'example.com/v1 Deployment',
    'admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration',
  ];
  const manifests = ordered.toReversed().map((text) => {
    const [apiVersion, kind] = text.split(' ');
    return { apiVersion, kind, metadata: { name: 'x' } };
  });
  expect(groupManifests(manifests).map(({ apiVersion, kind }) => `${apiVersion} ${kind}`)).toEqual(ordered);
});

test('a result that is no list of whole objects is refused, and not taken for an empty one', () => {
  expect(() => groupManifests(CLEAN)).toThrow('must return a list');
  expect(() => groupManifests([A, undefined])).toThrow('Object 2 of desired() is not a Kubernetes object');
});
