import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeAll, expect, test } from '@jest/globals';
import { DeleteControl, isMarkedForDeletion } from '@steersman/core';
import { ValidatingWebhookConfiguration } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { createLoopbackCertificate } from '../../packages/testing/src/cluster/credentials.ts';
import { useFleets } from '../external/fleets.fixture.ts';
import { Fleet, MODES, serversOf } from '../external/service.fixture.ts';
import { FINALIZER, gate, rigFor, Task } from './rig.fixture.ts';

const world = useFleets();
const { env } = world;
const { create, get, operate, patch, ready, start } = rigFor(env);
const metadata = { name: 'a', labels: { 'steersman.dev/held-deletion': 'true' } };
let admission: ReturnType<typeof gate> | undefined;

// The API server looks for finalizers before it asks the webhooks, so a slow webhook widens the race at will.
beforeAll(async () => {
  await env.cluster.installCrds(Task);
  const { cert, key } = await createLoopbackCertificate();
  const server = createServer({ cert, key }, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming);
    if (!request.dryRun) await admission?.pass();
    const response = { uid: request.uid, allowed: !request.dryRun };
    outgoing
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ apiVersion, kind, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  env.defer(() => server.close().closeAllConnections());
  const configuration = await env.cluster.client.create(ValidatingWebhookConfiguration, {
    metadata: { name: 'held-deletion' },
    webhooks: [
      {
        name: 'held-deletion.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        timeoutSeconds: 30,
        objectSelector: { matchLabels: metadata.labels },
        clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(cert) },
        rules: [
          { apiGroups: ['*'], apiVersions: ['v1'], operations: ['DELETE'], resources: ['tasks', 'fleets'] },
        ],
      },
    ],
  });
  env.defer(() => env.cluster.client.delete(ValidatingWebhookConfiguration, configuration));
});

/** Sends a deletion that has found no finalizer, and returns a function that lets it through. */
async function beginDeletion(type) {
  await eventually(() => expect(env.client.delete(type, 'a', { dryRun: true })).rejects.toThrow('denied'));
  const held = (admission = gate());
  const deleted = env.client.delete(type, 'a');
  await held.reached();
  return async () => {
    held.open();
    expect(await deleted).toBe('gone');
  };
}

test('cleanup runs until it is done, and a successor waits for that', async () => {
  await create('a', metadata, { note: 'old' });
  const finishDeletion = await beginDeletion(Task);
  const successorExists = gate();
  const attempts = [
    () => successorExists.pass().then(() => Promise.reject(new Error('boom'))),
    () => DeleteControl.noFinalizerRemoval(),
    () => DeleteControl.defaultDelete(),
  ];
  const rig = await start({ cleanup: () => attempts.shift()?.() });
  expect((await ready())?.metadata.finalizers).toEqual([FINALIZER]);
  await finishDeletion();
  await create('a', {}, { note: 'new' });
  successorExists.open();
  await ready();

  expect(rig.runs.map(({ phase, primary }) => `${phase} ${primary.spec.note}`)).toEqual([
    'reconcile old',
    'cleanup old',
    'cleanup old',
    'cleanup old',
    'reconcile new',
  ]);
  const { primary, context } = rig.runs[1]!;
  expect([isMarkedForDeletion(primary), context.isPrimaryResourceDeleted()]).toEqual([true, false]);
});

test.each(MODES)('external resources that are found %s are deleted, and then their state', async (mode) => {
  await env.client.create(Fleet, { metadata, spec: { servers: ['x', 'y'] } });
  const finishDeletion = await beginDeletion(Fleet);
  await world.start(serversOf(world.service, mode, env.namespace));
  await world.ready('a');
  await finishDeletion();
  await eventually(async () => expect([world.service.of('a'), await world.states()]).toEqual([[], []]));
});

test('a primary that only leaves the selector with its finalizer gets no cleanup', async () => {
  const rig = await start({ cleanup() {} }, { labelSelector: '!ignored' });
  await create();
  await ready();
  await patch({ metadata: { labels: { ignored: 'true' } } });
  await waitFor(() => rig.proxy.count({ verb: 'get', name: 'a' }));
  await rig.operator.getRegisteredControllers()[0]!.reconcileAll();
  expect([rig.runs.map(({ phase }) => phase), (await get())?.metadata.finalizers]).toEqual([
    ['reconcile'],
    [FINALIZER],
  ]);
});

test.each([
  ['finishes the cleanup, and starts no other run', '30s', 3, []],
  ['names a cleanup that it has no time for', 0, 1, [expect.stringContaining('is unfinished')]],
])('a stop %s', async (_, shutdownTimeout, attempts, errors) => {
  await create('a', metadata);
  const finishDeletion = await beginDeletion(Task);
  const stopping = gate();
  let count = 0;
  const cleanup = async (_task, { signal }) => {
    await Promise.race([stopping.pass(), once(signal, 'abort')]);
    return ++count < 3 ? DeleteControl.noFinalizerRemoval().rescheduleAfter(50) : undefined;
  };
  const rig = await (await operate({ shutdownTimeout })).register({ cleanup }).start();
  await ready();
  await finishDeletion();
  await stopping.reached();
  const stopped = rig.operator.stop();
  await create('b');
  stopping.open();
  await stopped;
  expect([count, rig.runs.length]).toEqual([attempts, attempts + 1]);
  expect(rig.log.problems()).toEqual(errors);
});

test('a primary that leaves the selector, loses its finalizer and is deleted gets no cleanup, however late we look', async () => {
  const rig = await start({ cleanup() {} }, { labelSelector: '!ignored' });
  await create();
  await ready();
  const lookUp = rig.proxy.hold({ verb: 'get', name: 'a' });
  await patch({ metadata: { labels: { ignored: 'true' } } });
  await lookUp.reached();
  await patch({ metadata: { finalizers: null } });
  expect(await env.client.delete(Task, 'a')).toBe('gone');
  lookUp.release();
  await rig.operator.idle();
  expect(rig.runs.map(({ phase }) => phase)).toEqual(['reconcile']);
});

test('under a selector, a deletion that the finalizer did not hold still gets its cleanup', async () => {
  await create('a', metadata);
  const finishDeletion = await beginDeletion(Task);
  const rig = await start({ cleanup() {} }, { labelSelector: '!ignored' });
  await ready();
  await finishDeletion();
  await rig.ran(2);
  expect(rig.runs.map(({ phase }) => phase)).toEqual(['reconcile', 'cleanup']);
});
