import type { KubernetesObject } from '@steersman/core';
import type { Checkpoint } from './checkpoint.ts';
import type { Fault } from './faults.ts';
import { editByHand } from './hand-edit.ts';
import { PATIENCE, type Testbed } from './testbed.ts';
import type { Traffic } from './traffic.ts';

type WatchError = Parameters<Traffic['failWatches']>[0];

const EXPIRED: WatchError = { code: 410, reason: 'Expired' };
/** A server that is behind answers a list from etcd, but refuses a watch from a version that it has not reached. */
const BEHIND: WatchError = { code: 504, details: { causes: [{ reason: 'ResourceVersionTooLarge' }] } };

/** The faults that strike once the operator has settled after their step. */
export const LATE_FAULTS: readonly Fault['type'][] = ['recreatedPrimary', 'editedObject', 'deletedObject'];

/** Takes a step under a fault that keeps the operator from seeing it as it happens. */
export async function injectDuring(
  testbed: Testbed,
  { type, target }: Fault,
  takeStep: () => Promise<void>,
): Promise<void> {
  const { traffic, settler } = testbed;
  if (type === 'downtime') {
    await testbed.kill();
    await takeStep();
    return testbed.start();
  }
  traffic.hold(type === 'laggingWatch' ? target : undefined);
  await takeStep();
  if (type === 'missedEdits') return relist(testbed);
  if (type === 'serverBehind') await failWatches(testbed, BEHIND);
  await settler.atRest();
  // A stale cache does harm only to a run, and any event or timer could start one now.
  for (const controller of (await testbed.living()).operator.getRegisteredControllers())
    void controller.reconcileAll();
  await testbed.settle(PATIENCE.short);
  traffic.release();
  await settler.noteChange();
}

/** Brings about one of the {@link LATE_FAULTS}. Tells whether that was possible. */
export async function injectAfter(
  testbed: Testbed,
  { type, target }: Fault,
  { objects }: Checkpoint,
): Promise<boolean> {
  if (type === 'recreatedPrimary') return recreatePrimaries(testbed);
  const { variation, settings } = testbed.environment;
  const { client } = settings.cluster;
  const found = objects.find(
    ({ kind, name, isOperators }) => isOperators && variation.objectAt(kind, name)[0] === target,
  );
  if (!found) return false;
  if (type === 'deletedObject') await client.delete(found.live.type, found.live.object);
  else if (!(await editByHand(client, found.live, variation.objectAt(found.kind, found.name)[1])))
    return false;
  await testbed.settler.noteChange();
  return true;
}

async function recreatePrimaries(testbed: Testbed): Promise<boolean> {
  const primaries = await testbed.primaries();
  testbed.traffic.hold();
  // A finalizer lets nobody miss the deletion. The successor then follows as soon as the name is free.
  if ((await testbed.deleteAll(primaries)).includes('terminating')) {
    testbed.traffic.release();
    await testbed.settler.noteChange();
    const isHeld = ({ objects }: Checkpoint): boolean =>
      objects.some(({ isPrimary, heldBy }) => isPrimary && heldBy);
    if (isHeld(await testbed.settle(0)) && isHeld(await testbed.settle(PATIENCE.long))) return true;
    testbed.traffic.hold();
  }
  const successorUids = new Map<string | undefined, string | undefined>();
  for (const { type, object, original } of primaries) {
    const { name, namespace, labels, annotations, ownerReferences: owners } = (original ?? object).metadata;
    const ownerReferences = owners?.map((owner) => ({
      ...owner,
      uid: successorUids.get(owner.uid) ?? owner.uid,
    }));
    const metadata = { name, namespace, labels, annotations, ownerReferences };
    const successor = await testbed.context.client.create(type, {
      ...object,
      status: undefined,
      metadata,
    } as KubernetesObject);
    successorUids.set(object.metadata.uid, successor.metadata.uid);
  }
  await relist(testbed);
  return primaries.length > 0;
}

/** Has the informers list again, without the events that were held back. */
async function relist(testbed: Testbed): Promise<void> {
  await failWatches(testbed, EXPIRED);
  testbed.traffic.release();
  await testbed.settler.noteChange();
}

async function failWatches(testbed: Testbed, status: WatchError): Promise<void> {
  // An informer backs off from a watch that has lasted less than a second.
  (await testbed.settler.idle()).clock.advance(1000);
  testbed.traffic.failWatches(status);
}
