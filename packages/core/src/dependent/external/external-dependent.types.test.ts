import { expect, test } from '@jest/globals';
import { ConfigMap, Pod, Secret } from '../../resource/kinds.ts';
import { ReferencedDependentResource } from '../references/referenced-dependent.ts';
import { ExternalBulkDependentResource, ExternalDependentResource } from './external-dependent.ts';

const server = { id: 's-1', name: 'web', size: 1 };

test('the resource is inferred from fetch, and the desired state from desired', () => {
  const single = new ExternalDependentResource({
    name: 'server',
    desired: (map: ConfigMap) => ({ size: Number(map.data?.['size']) }),
    fetch: async (_, { recorded }) => (recorded === server.id ? server : undefined),
    state: { in: Secret, of: ({ id }) => id },
    create: ({ size }, { primary }) => ({ ...server, size, name: primary.data?.['name'] ?? '' }),
    // @ts-expect-error: only a fetched resource has an id
    update: (actual, desired) => ({ ...actual, id: desired.id }),
    // @ts-expect-error: a misspelt field
    delete: (actual) => actual.ident,
  });
  const bulk = new ExternalBulkDependentResource({
    name: 'servers',
    desired: (map: ConfigMap) => Object.keys(map.data ?? {}).map((name) => ({ name })),
    fetchAll: () => [[{ name: 'first', namespace: 'shop' }, [server]]],
    id: ({ name }) => name,
    // @ts-expect-error: this is no resource
    create: () => ({ rowCount: 1 }),
    match: (actual, desired) => actual.size > 0 && actual.name === desired.name,
  });
  expect([single.needsFinalizer(), bulk.needsFinalizer()]).toEqual([true, false]);
});

test('wrong options are refused by name', () => {
  const options = { name: 'server', desired: (map: ConfigMap) => map.data, create() {} };
  expect(() => new ExternalDependentResource(options)).toThrow('it needs "fetch"');
  const state = { in: Pod, of: () => '' };
  // @ts-expect-error: state is kept in a Secret or a ConfigMap
  expect(() => new ExternalDependentResource({ ...options, fetch() {}, state })).toThrow('option "state.in"');
});

const credentials = new ReferencedDependentResource(Secret, {
  reference: (map: ConfigMap) => map.metadata.name,
});

test('every call gets the credentials, and secret fields are those of the resource', () => {
  const dependent = new ExternalDependentResource({
    name: 'server',
    credentials,
    desired: (map: ConfigMap) => ({ size: Number(map.data?.['size']) }),
    fetch: (_, call) => ({ ...server, key: call.credentials.data?.['token'] }),
    state: { in: Secret, of: ({ id }) => id },
    secret: { fields: ['key'], reissue: (actual) => actual },
    // @ts-expect-error: a Secret has no spec
    create: (_, call) => call.credentials.spec,
  });
  expect(dependent.uses).toEqual([credentials]);
});

test.each([
  [{ create: undefined }, 'it needs "create"'],
  [{ fetchOperation() {} }, '"fetchOperation" needs "state"'],
  [{ importId() {} }, '"importId" needs "state"'],
  [
    { secret: { fields: ['key'], reissue() {} }, state: { in: ConfigMap, of: String } },
    '"state" in a Secret',
  ],
  [{ credentials, delete() {} }, '"credentials" with "delete" needs "state"'],
  [{ credentials, fetchAll() {} }, 'use "fetch" in place of "fetchAll"'],
  [{ credentials: 'cloud' }, 'must be a ReferencedDependentResource'],
  [{ rateLimiter: { maxCalls: 1 } }, 'must be a RateLimiter'],
])('the options %# are refused', (wrong, message) => {
  const options = { name: 'server', desired: () => ({}), fetch() {}, create() {}, ...wrong };
  expect(() => new ExternalDependentResource(options as never)).toThrow(message);
});
