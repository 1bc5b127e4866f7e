/** The primaries of the shop operator, and what a user does to them. */
import assert from 'node:assert/strict';
import type { KubernetesClient } from '@steersman/core';
import { ConfigMap, Secret } from '@steersman/core/kinds';
import { PAGE_LABEL, Shop } from './programs/kinds.ts';
import { until } from './rig.ts';
import { readinessOf } from './stored.ts';

/** Each Shop, with the reason of `Ready` that the release leaves on it. */
export const SHOPS = {
  steady: { reason: 'ReconcileSucceeded' },
  'new-settings': { reason: 'ReconcileSucceeded' },
  'new-api-key': { reason: 'ReconcileSucceeded' },
  'new-license': { reason: 'ReconcileSucceeded' },
  'lost-answers': { reason: 'ReconcileFailed' },
  waiting: { reason: 'WaitingForDependents', trouble: 'waiting' },
  failing: { reason: 'ReconcileFailed', trouble: 'failing' },
  invalid: { reason: 'SpecInvalid', trouble: 'invalid' },
  'cleanup-pending': { reason: 'CleanupPending', trouble: 'cleanup-pending' },
  'cleanup-failing': { reason: 'CleanupFailed', trouble: 'cleanup-failing' },
} satisfies Record<string, { reason: string; trouble?: Shop['spec']['trouble'] }>;

/** The Shops whose deletion begins under the release. */
export const TERMINATING = ['cleanup-pending', 'cleanup-failing'];

/** The one primary of a kind that the operator does not define. */
export const PAGE = 'page';

/** Creates the Shops, the Secrets that they refer to, and the page. */
export async function createPrimaries(client: KubernetesClient): Promise<void> {
  for (const [name, shop] of Object.entries(SHOPS)) {
    await client.create(Secret, { metadata: { name: `${name}-license` }, stringData: { seats: '5' } });
    // The hash of the desired state depends on how keys are sorted and how text is encoded.
    const settings = { theme: 'dark', Title: 'Café <"1">\n', 10: 'ten', 9: 'nine' };
    const trouble = 'trouble' in shop ? shop.trouble : undefined;
    await client.create(Shop, { metadata: { name }, spec: { settings, apiKey: 'first', size: 1, trouble } });
  }
  await client.create(ConfigMap, {
    metadata: { name: PAGE, labels: { [PAGE_LABEL]: 'true' } },
    data: { text: 'Welcome' },
  });
}

/** Waits until there are exactly these Shops, each reconciled as it now is, with these reasons of `Ready`. */
export async function reasonsBecome(
  client: KubernetesClient,
  reasons: Record<string, string>,
): Promise<void> {
  await until('the reasons of Ready', async () => {
    const found = (await client.list(Shop)).map((shop) => {
      const isCurrent = shop.status?.observedGeneration === shop.metadata.generation;
      return [shop.metadata.name, isCurrent ? readinessOf(shop).reason : 'not reconciled yet'];
    });
    assert.deepEqual(Object.fromEntries(found), reasons);
  });
}

/** The reasons that the release leaves, by the Shop's name. */
export const TROUBLED_REASONS = Object.fromEntries(
  Object.entries(SHOPS).map(([name, { reason }]) => [name, reason]),
);

/** Has every Shop run again by whichever replicas think that it is theirs. */
export async function touchShops(client: KubernetesClient, note: string): Promise<void> {
  await Promise.all(Object.keys(SHOPS).map((name) => client.patch(Shop, name, { spec: { note } })));
  await reasonsBecome(client, TROUBLED_REASONS);
}
