import { expect, test } from '@jest/globals';
import { crdSchema } from './crd-schema.ts';
import { moduleOf } from './module-code.ts';

test.each([
  [{ properties: { spec: { type: 'object' } } }, 'spec: z.object({}).optional(),'],
  [{ properties: { spec: { type: 'object' } }, required: ['spec'] }, 'spec: z.object({}),'],
  [{ properties: { spec: { type: 'object', default: {} } } }, 'spec: z.object({}),'],
])('a spec is optional unless the server makes sure of one (%#)', (openAPIV3Schema, expected) => {
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema } }];
  const names = { kind: 'Crate', plural: 'crates' };
  const crd = crdSchema.parse({ spec: { group: 'example.com', scope: 'Namespaced', names, versions } });
  expect(moduleOf([crd], false).code).toContain(expected);
});
