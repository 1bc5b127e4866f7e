import { expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { readCrds } from './crd-input.ts';
import { moduleOf } from './module-code.ts';

const CLEAN = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Point, plural: points }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              description: |
                Two lines
                of text
              properties:
                x: { type: integer, default: 420 }
                y: { type: integer, default: 420 }
`;
const object = parse(CLEAN);
const codeOf = (text: string | Buffer, own = false) =>
  moduleOf(readCrds(Buffer.from(text), 'crd.yaml'), own).code;

test.each([
  ['CRLF and a BOM', `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`],
  ['comments, empty documents and other kinds', `# A\n---\n---\nkind: Namespace\n---\n${CLEAN}---\n# B\n`],
  ['two joined files', `\uFEFF---\n${CLEAN}\uFEFF---\n${CLEAN}`],
  ['JSON with tabs', JSON.stringify(object, undefined, '\t')],
  ['a List', JSON.stringify({ kind: 'List', items: [object] })],
  ["the server's list", JSON.stringify({ items: [{ spec: object.spec }] })],
  ['an alias with a merge key', CLEAN.replace('x: {', 'x: &x {').replace(/y: .*/, 'y: { <<: *x }')],
  ["kubectl's booleans and octals", CLEAN.replace('served: true', 'served: yes').replace('420', '0644')],
  ['null for what is absent', CLEAN.replace('plural: points', 'plural: points, shortNames: null')],
])('%s gives the same code', (_, text) => {
  expect(codeOf(text)).toBe(codeOf(CLEAN));
  expect(codeOf(text)).toContain('y: z.int().default(420)');
});

const bomb = Array.from(
  { length: 12 },
  (_, n) =>
    `a${n}: &a${n} [${
      n
        ? Array(9)
            .fill(`*a${n - 1}`)
            .join()
        : 'x'
    }]`,
);

test.each([
  ['bad syntax', CLEAN.replace('  scope', '\tscope'), /^crd\.yaml:5: .*Tabs/],
  ['a repeated key', CLEAN.replace('y: {', 'x: {'), /^crd\.yaml:22: .*Map keys must be unique/],
  ['a wrong value', `---\n---\n${CLEAN.replace('Namespaced', 'Global')}`, /^crd\.yaml:7: spec\.scope: /],
  [
    'a wrong type',
    CLEAN.replace('y: { type: integer', 'y: { type: int'),
    /^crd\.yaml:22: .*properties\.y\.type: /,
  ],
  [
    'text that kubectl takes for a boolean',
    CLEAN.replace(/y: .*/, 'y: { type: string, default: no }'),
    /:22: .*quotes/,
  ],
  ['the removed API version', CLEAN.replace('io/v1', 'io/v1beta1'), /^crd\.yaml:1: .*removed v1beta1/],
  ['no CRD', 'kind: Point', /^crd\.yaml holds no CustomResourceDefinition: only Point/],
  ['plain text', '\n404: Not Found', /^crd\.yaml:2: this is not a Kubernetes object/],
  ['another encoding', Buffer.from(CLEAN, 'utf16le'), /^crd\.yaml is not UTF-8/],
  ['an alias bomb', bomb.join('\n'), /^crd\.yaml:1: .*alias/],
  ['an alias within itself', 'a: &a [*a]', /^crd\.yaml:1: .*alias/],
  ['two CRDs of one name', `${CLEAN}---\n${CLEAN.replace('420', '1')}`, /defined twice/],
])('%s is refused with its place and cause', (_, text, message) => {
  expect(() => codeOf(text)).toThrow(message);
});

test('a CRD is not taken over if data beside spec and status would be lost', () => {
  const text = CLEAN.replace('            spec:', '            data:');
  expect(codeOf(text)).toContain('foreign: true');
  expect(() => codeOf(text, true)).toThrow(/keeps "data"/);
});
