import { expect, test } from '@jest/globals';
import type { KubernetesClient } from '../client/client.ts';
import type { Logger } from '../util/logger.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { EventRecorder } from './event-recorder.ts';

const PRIMARIES = 5000;

function setUp() {
  const sent = { created: 0, patched: 0 };
  const client = { create: async () => sent.created++, patch: async () => sent.patched++ };
  const clock = new ManualClock();
  const recorder = new EventRecorder(client as unknown as KubernetesClient, 'sites', clock, {} as Logger);
  const fail = (uid: string) => {
    recorder.record(
      { apiVersion: 'example.com/v1', kind: 'Site', metadata: { name: 'site', uid } },
      { type: 'Warning', reason: 'ReconcileFailed', message: 'The service is down.' },
    );
    return recorder.flushed();
  };
  const failAll = async () => {
    for (let index = 0; index < PRIMARIES; index++) await fail(`uid-${index}`);
  };
  return { sent, clock, fail, failAll };
}

test('repeats stay one Event for each primary, also when thousands fail in turn', async () => {
  const { sent, clock, failAll } = setUp();
  await failAll();
  await clock.advance(300_000);
  await failAll();
  expect(sent).toEqual({ created: PRIMARIES, patched: PRIMARIES });
});

test('of thousands that have gone silent, the oldest are forgotten', async () => {
  const { sent, clock, fail, failAll } = setUp();
  await failAll();
  await clock.advance(3_600_000);
  for (const uid of ['newcomer', 'uid-0', `uid-${PRIMARIES - 1}`]) await fail(uid);
  expect(sent).toEqual({ created: PRIMARIES + 2, patched: 1 });
});
