import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesClient } from '@steersman/core';
import { CustomResourceDefinition } from '@steersman/core/kinds';
import type { ControlPlane } from './control-plane.ts';
import { isEstablished } from './crds.ts';
import { follow } from './follow.ts';

/** Lets CRDs that arrive together share a restart, and discovery catch up with them. */
const GATHER = 250;
/** Lets each incarnation get its work done, however fast CRDs arrive. */
const SHORTEST_LIFE = 1000;

/**
 * Runs the garbage collector until `signal` aborts. It looks for new kinds only every 30 s, and at its start, so
 * it is restarted when a CRD appears, whoever installed it. No deletion is lost: it begins by checking all owners.
 */
export async function collectGarbagePromptly(
  plane: ControlPlane,
  client: KubernetesClient,
  signal: AbortSignal,
): Promise<void> {
  const known = new Set<string>();
  let wake = () => {};
  let isStale = false;
  signal.addEventListener('abort', () => wake());
  const following = follow(client, CustomResourceDefinition, { signal }, (crd) => {
    const served = crd.spec.versions.filter((version) => version.served).map(({ name }) => name);
    const key = `${crd.metadata.uid} ${served.join()}`;
    if (!isEstablished(crd) || known.has(key)) return;
    known.add(key);
    isStale = true;
    wake();
  });

  try {
    // Most runs begin by installing CRDs, so the first incarnation is not waited out.
    for (let life = 0; ; life = SHORTEST_LIFE) {
      await sleep(GATHER, undefined, { signal });
      isStale = false;
      await plane.restartGarbageCollector();
      await sleep(life, undefined, { signal });
      if (!isStale) await new Promise<void>((resolve) => (wake = resolve));
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await following;
  }
}
