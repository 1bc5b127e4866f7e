import { expect, test } from '@jest/globals';
import { Pod, Secret, type ConfigMap } from '../../resource/kinds.ts';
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
