import { expect, jest, test } from '@jest/globals';
import { Pod } from '@steersman/core/kinds';
import { ManualClock, runReconcile, testObject } from '@steersman/testing';
import { RECYCLE_AT, RecyclingReconciler, TIME_ZONE } from './recycling.ts';

const replicaSet = { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web', uid: '1', controller: true };
const annotations = { [RECYCLE_AT]: '0 3 * * *', [TIME_ZONE]: 'Europe/Berlin' };
const metadata = { annotations, creationTimestamp: '2030-06-01T12:00:00Z', ownerReferences: [replicaSet] };

test.each([
  ['before its time', '00:59', {}, 0],
  ['at its time', '01:00', {}, 1],
  ['long after its time', '10:00', {}, 0],
  ['that is the replacement', '01:05', { creationTimestamp: '2030-06-02T01:00:00Z' }, 0],
  ['that nothing would replace', '01:00', { ownerReferences: [] }, 0],
])('a Pod %s, at %s UTC, with %j, has %i evictions', async (_, time, differences, evictions) => {
  const evict = jest.fn(() => ({ outcome: 'evicted' }));
  const pod = testObject(Pod, { metadata: { ...metadata, ...differences } });
  const clock = new ManualClock(new Date(`2030-06-02T${time}Z`));
  await runReconcile(new RecyclingReconciler(), pod, { clock, client: { evict } });
  expect(evict).toHaveBeenCalledTimes(evictions);
});
