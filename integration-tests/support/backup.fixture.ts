import { eventually } from '@steersman/testing';
import { expect } from '@jest/globals';

/**
 * Takes the objects of these kinds out of the cluster, with no cleanup, as the loss of a cluster does. Returns a function
 * that restores them as backup tools do: with the same names, labels, annotations and finalizers, and nothing else of
 * their metadata.
 */
export async function backUpAndLose(client, types) {
  const backup = new Map();
  for (const type of types) backup.set(type, await client.list(type));
  for (const [type, objects] of backup) {
    for (const object of objects) {
      await client.patch(type, object, { metadata: { finalizers: null } });
      await client.delete(type, object);
    }
    await eventually(async () => expect(await client.list(type)).toEqual([]));
  }
  return async (chosen = types) => {
    for (const type of chosen) {
      for (const { metadata, status: _, ...content } of backup.get(type)) {
        const { name, labels, annotations, finalizers } = metadata;
        const object = { ...content, metadata: { name, labels, annotations, finalizers } };
        await client.create(type, object, { fieldManager: 'restore-tool' });
      }
    }
  };
}
