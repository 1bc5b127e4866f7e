import { expect, test } from '@jest/globals';
import { Pod } from '@steersman/core/kinds';
import { runReconcile, testObject } from '@steersman/testing';
import { Database } from './database.ts';
import { DatabaseReconciler } from './reconciler.ts';

/** The leader after one run, given each member's offset. A member that has none does not answer. */
async function leaderGiven(offsets: (number | undefined)[], readiness = 'False') {
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: readiness }] };
  const exec = (pod) => {
    const offset = offsets[Number(pod.metadata.name.at(-1))];
    if (offset === undefined) throw new Error('It timed out.');
    return { stdout: `role:slave\r\nmaster_repl_offset:${offset}\r\n` };
  };
  const database = testObject(Database, { metadata: { name: 'db' }, spec: { replicas: offsets.length } });
  const created = (await runReconcile(new DatabaseReconciler(), database)).intended(Pod);
  const objects = created.map((pod) => testObject(Pod, { ...pod, status }));
  const { primary } = await runReconcile(new DatabaseReconciler(), database, { objects, client: { exec } });
  return primary.status?.leader;
}

test.each([
  [[0, 0, 0], 'db-0'],
  [[undefined, 3, 5], 'db-2'],
  [[undefined, undefined, 5], undefined],
  [[undefined, 0], undefined],
])('with the offsets %j, the leader is %s', async (offsets, leader) => {
  expect(await leaderGiven(offsets)).toBe(leader);
});

test('nobody is promoted while a ready member does not answer', async () => {
  await expect(leaderGiven([undefined, 3, 5], 'True')).rejects.toThrow('It timed out.');
});
