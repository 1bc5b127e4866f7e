import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesClient, KubernetesObject, ListOptions, ResourceType } from '@steersman/core';

const RETRY_PAUSE = 200;

/**
 * Calls `handle` with each object and each change to one, until `signal` aborts. After any failure, such as a
 * restart of the API server, it begins again with the objects as they are then. It never rejects.
 *
 * `onDeleted` hears of the deletions that the watch reports, and so not of those between two watches.
 */
export async function follow<T extends KubernetesObject>(
  client: KubernetesClient,
  type: ResourceType<T>,
  options: ListOptions & { signal: AbortSignal },
  handle: (object: T) => unknown,
  onDeleted?: (object: T) => unknown,
): Promise<void> {
  const { signal } = options;
  while (!signal.aborted) {
    try {
      for await (const event of client.watch(type, options)) {
        if (signal.aborted) return;
        await (event.type === 'DELETED' ? onDeleted : handle)?.(event.object);
      }
    } catch {
      // The next round sees whatever was missed.
    }
    await sleep(RETRY_PAUSE, undefined, { signal }).catch(() => {});
  }
}
