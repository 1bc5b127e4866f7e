import assert from 'node:assert/strict';
import { DeleteControl } from '@steersman/core';
import type { Feature } from './feature.ts';
import { createItems, forEach, Item, nameOf, Task } from './items.ts';

const FAILURES = 10;

/** Primaries come, get the finalizer, are cleaned up and go. */
export const finalizers: Feature = {
  name: 'finalizers',
  of: 'primaries',
  sizes: [150, 1500],
  operate({ operator, count }) {
    const cleanup = () => {
      count('cleanup');
      return DeleteControl.defaultDelete();
    };
    operator.register({ reconcile() {}, cleanup }, { resource: Item });
  },
  async drive({ client, size, start, measure, until }) {
    await start();
    await measure({ name: 'create and delete', unit: 'primary', units: size }, async () => {
      await createItems(client, size);
      await until('run', size);
      await forEach(size, (index) => client.delete(Item, nameOf(index)));
      await until('cleanup', size);
    });
    assert.equal((await client.list(Item)).length, 0, 'A finalizer was not removed.');
  },
};

/** Each deletion gets its last run, with no finalizer. */
export const allEvents: Feature = {
  name: 'all-events',
  of: 'primaries',
  sizes: [300, 3000],
  operate({ operator, count }) {
    operator.register(
      { reconcile: (_, context) => count(context.isPrimaryResourceDeleted() ? 'deletion' : 'presence') },
      { resource: Item, triggerReconcilerOnAllEvents: true },
    );
  },
  async drive({ client, size, start, measure, until }) {
    await createItems(client, size);
    await start();
    await until('presence', size);
    await measure({ name: 'delete', unit: 'deletion', isSilent: true }, async () => {
      await forEach(size, (index) => client.delete(Item, nameOf(index)));
      await until('deletion', size);
    });
    assert.equal(await until('deletion', size), size, 'A deletion ran twice.');
  },
};

/** Every primary fails ten times in quick succession, with the default logs, Events and `Ready` condition. */
export const retries: Feature = {
  name: 'retries',
  of: 'primaries',
  sizes: [150, 1500],
  operate({ operator, count }) {
    operator.register(
      {
        reconcile(_, context) {
          if ((context.getRetryInfo()?.attemptCount ?? 0) >= FAILURES) return count('recovery');
          count('failure');
          throw new Error('The service is down.');
        },
      },
      { resource: Task, retry: { initialInterval: 20, intervalMultiplier: 1 } },
    );
  },
  async drive({ client, size, start, measure, until }) {
    await forEach(size, (index) =>
      client.create(Task, { metadata: { name: nameOf(index) }, spec: { text: '' } }),
    );
    await measure({ name: 'fail and recover', unit: 'failure' }, async () => {
      await start();
      await until('recovery', size);
    });
    const ready = (await client.list(Task)).filter(
      ({ status }) => status?.conditions?.[0]?.status === 'True',
    );
    assert.deepEqual([ready.length, await until('failure', 0)], [size, size * FAILURES]);
  },
};
