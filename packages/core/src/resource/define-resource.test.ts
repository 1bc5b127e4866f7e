import { expect, test } from '@jest/globals';
import * as z from 'zod';
import { defineResource, untypedResource } from './define-resource.ts';
import { ConfigurationError } from '../util/errors.ts';

const names = { group: 'example.com', version: 'v1', kind: 'Site' };

test('a definition completes the names and keeps the schemas', () => {
  const spec = z.object({ html: z.string() });
  const type = defineResource({ ...names, spec });
  expect(type).toMatchObject({
    apiVersion: 'example.com/v1',
    id: 'sites.v1.example.com',
    scope: 'Namespaced',
    origin: 'own',
  });
  expect(type.spec).toBe(spec);
});

test.each([
  ['Policy', 'policies'],
  ['Gateway', 'gateways'],
  ['Ingress', 'ingresses'],
  ['Sandbox', 'sandboxes'],
  ['Elasticsearch', 'elasticsearches'],
  ['ServiceMesh', 'servicemeshes'],
])('the plural of %s is %s', (kind, plural) => {
  expect(defineResource({ ...names, kind }).plural).toBe(plural);
});

test.each<[object, string]>([
  [{ group: 'example.com/v1' }, 'option "group": must be a lower-case domain name without the version'],
  [{ group: 'shop' }, `option "group": must hold a dot, such as 'shop.example.com'`],
  [{ group: 'gateway.networking.k8s.io' }, 'foreign: true'],
  [{ version: undefined }, 'option "version": must be a lower-case version'],
  [{ kind: 'Web Page' }, 'option "kind": must be'],
  [{ plural: '../secrets' }, 'option "plural": must be'],
  [{ scope: 'cluster' }, 'option "scope": '],
  [{ shortName: ['s'] }, '"shortName"'],
  [{ spec: { html: z.string() } }, 'option "spec": must be a z.object()'],
  [{ status: z.object({}).optional() }, 'option "status": must be a z.object()'],
  [
    { printerColumns: [{ name: 'A', type: 'string', jsonPath: 'spec.a' }] },
    'option "printerColumns[0].jsonPath": must be',
  ],
  [{ rules: [{ rule: 'true', message: 'a\nb' }] }, 'option "rules[0].message": must be one line'],
])('the wrong option %# is named', (wrong, message) => {
  const define = () => defineResource({ ...names, ...wrong });
  expect(define).toThrow(ConfigurationError);
  expect(define).toThrow(message);
});

test("another project's kind may be in a reserved group", () => {
  expect(defineResource({ ...names, group: 'gateway.networking.k8s.io', foreign: true }).origin).toBe(
    'foreign',
  );
});

test('an untyped kind takes its group from apiVersion', () => {
  expect(
    untypedResource({ apiVersion: 'cert-manager.io/v1', kind: 'ClusterIssuer', scope: 'Cluster' }),
  ).toMatchObject({
    id: 'clusterissuers.v1.cert-manager.io',
    scope: 'Cluster',
    origin: 'foreign',
  });
  expect(untypedResource({ apiVersion: 'v1', kind: 'Secret' })).toMatchObject({
    group: '',
    id: 'secrets.v1',
  });
  expect(() => untypedResource({ apiVersion: 'a/b/c', kind: 'A' })).toThrow('option "apiVersion": must be');
  expect(() => untypedResource({ apiVersion: 'cert-manager.io', kind: 'A' })).toThrow(
    'option "apiVersion": must be',
  );
});
