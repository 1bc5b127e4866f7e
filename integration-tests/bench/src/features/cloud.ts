import assert from 'node:assert/strict';
import {
  ExternalDependentResource,
  PendingOperation,
  RateLimiter,
  ReferencedDependentResource,
  ReferrersDependentResource,
} from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import type { Feature } from './feature.ts';
import { createItems, forEach, Item, nameOf } from './items.ts';

const SETTLED_ROUNDS = 20;

/** Each primary has a resource that an operation creates, with a key that is shown once, shared credentials and a referrer. */
export const cloud: Feature = {
  name: 'cloud',
  of: 'primaries',
  sizes: [100, 1000],
  operate({ operator, count }) {
    const buckets = new Set<string>();
    const bucket = new ExternalDependentResource({
      name: 'bucket',
      credentials: new ReferencedDependentResource(Secret, { reference: () => 'cloud' }),
      // No call has to wait, so that the limiter's own cost is measured.
      rateLimiter: new RateLimiter({ maxCalls: 100_000 }),
      period: '500ms',
      settledPeriod: '5m',
      desired: ({ spec }: Item) => spec,
      fetch(_, { recorded }): { id: string; key?: string } | undefined {
        count('fetch');
        return buckets.has(recorded) ? { id: recorded } : undefined;
      },
      state: { in: Secret, of: ({ id }) => id },
      secret: { fields: ['key'], reissue: () => assert.fail('A key was lost.') },
      create(_, { idempotencyKey }) {
        count('created');
        buckets.add(idempotencyKey);
        return new PendingOperation(idempotencyKey);
      },
      fetchOperation: (id) => ({ state: 'succeeded', resource: { id, key: `key of ${id}` } }),
      delete: ({ id }) => buckets.delete(id) && count('deleted'),
    });
    const users = new ReferrersDependentResource(ConfigMap, { reference: ({ data }) => data?.['item'] });
    operator.register(
      {
        reconcile(_, { workflow }) {
          if (workflow.resultOf(bucket)?.resource?.key) count('has key');
        },
      },
      { resource: Item, workflow: { dependents: [bucket, users] } },
    );
  },
  async drive({ client, size, start, measure, rerun, until }) {
    await client.create(Secret, { metadata: { name: 'cloud' }, stringData: { token: 'the token' } });
    await createItems(client, size);
    await forEach(size, (index) =>
      client.create(ConfigMap, { metadata: { name: nameOf(index) }, data: { item: nameOf(index) } }),
    );
    await measure({ name: 'create', unit: 'primary', units: size }, () =>
      start().then(() => until('has key', size)),
    );

    const fetches = await until('fetch', 0);
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(SETTLED_ROUNDS));
    await until('has key', size * (SETTLED_ROUNDS + 1));
    // The polls go on meanwhile, at growing intervals.
    assert.ok(
      (await until('fetch', 0)) - fetches < (size * SETTLED_ROUNDS) / 2,
      'Settled runs have called the service.',
    );

    await measure({ name: 'delete', unit: 'primary', units: size }, async () => {
      await forEach(size, (index) => client.delete(Item, nameOf(index)));
      assert.equal(await until('deleted', 0), 0, 'A resource was deleted before its referrer.');
      await forEach(size, (index) => client.delete(ConfigMap, nameOf(index)));
      await until('deleted', size);
    });
    assert.deepEqual([await until('created', 0), await client.list(Item)], [size, []]);
  },
};
