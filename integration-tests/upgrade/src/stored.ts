/** Reads what operators have stored in a namespace, and compares it before and after a handover. */
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { KubernetesClient, KubernetesObject, ResourceType } from '@steersman/core';
import { ConfigMap, Deployment, Lease, Secret } from '@steersman/core/kinds';
import { Shop } from './programs/kinds.ts';

type StoredObject = KubernetesObject & { data?: Record<string, string>; spec?: unknown; status?: unknown };

/** Objects by `<kind>/<name>`. */
export type Snapshot = Record<string, StoredObject>;

/** The primaries, their dependents and their state objects. */
export async function snapshot(
  client: KubernetesClient,
  types: ResourceType[] = [Shop, ConfigMap, Secret, Deployment],
): Promise<Snapshot> {
  const lists = await Promise.all(types.map((type) => client.list(type)));
  return Object.fromEntries(lists.flat().map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}

/** The Leases of the leader or of the shards. Those by which replicas count each other come and go. */
export async function leases(client: KubernetesClient): Promise<Snapshot> {
  const all = Object.entries(await snapshot(client, [Lease]));
  return Object.fromEntries(all.filter(([key]) => !key.includes('-replica-')));
}

/** All that is owned by the patch which gives a Secret of the release its inputs key. */
const INPUTS_KEY_FIELDS = {
  'f:metadata': {
    'f:annotations': { 'f:steersman.dev/content-version': {}, 'f:steersman.dev/inputs-key': {} },
  },
};

const managersOf = ({ metadata }: StoredObject) =>
  (metadata.managedFields ?? [])
    .filter(({ fieldsV1 }) => !isDeepStrictEqual(fieldsV1, INPUTS_KEY_FIELDS))
    .map(({ manager, operation }) => `${manager} (${operation})`)
    .toSorted();

/**
 * Fails unless the release has stored each of these names, so that no comparison passes for want of anything to
 * compare. Together they are the table in docs/guarantees.md.
 */
export function assertStores(stored: Snapshot, names: readonly string[]): void {
  const text = JSON.stringify(stored);
  assert.deepEqual(
    names.filter((name) => !text.includes(`"${name}`)),
    [],
    'The release has not stored these',
  );
}

/** Fails if an object has gone, was replaced or was added, or has lost or changed anything. It may have gained marks. */
export function assertKept(before: Snapshot, after: Snapshot): void {
  assert.deepEqual(Object.keys(after).toSorted(), Object.keys(before).toSorted());
  for (const [key, old] of Object.entries(before)) {
    const marks = (object: StoredObject, field: 'labels' | 'annotations') =>
      Object.keys(old.metadata[field] ?? {}).map((name) => `${name}: ${object.metadata[field]?.[name]}`);
    const facts = (object: StoredObject) => ({
      uid: object.metadata.uid,
      finalizers: object.metadata.finalizers,
      owners: object.metadata.ownerReferences,
      labels: marks(object, 'labels'),
      annotations: marks(object, 'annotations'),
      managers: managersOf(object),
      data: object.data,
      readiness: object.kind === Shop.kind && readinessOf(object as Shop),
    });
    assert.deepEqual({ [key]: facts(after[key] as StoredObject) }, { [key]: facts(old) });
  }
}

/** The `Ready` condition, less what a new run may change in it. */
export function readinessOf(shop: Shop) {
  const ready = shop.status?.conditions?.find(({ type }) => type === 'Ready');
  return { reason: ready?.reason, since: ready?.lastTransitionTime };
}

/** The generation and the pod template of each Deployment. The generation also shows a change that was undone. */
export function workloadsOf(stored: Snapshot) {
  const deployments = Object.values(stored).filter(({ kind }) => kind === Deployment.kind) as Deployment[];
  return Object.fromEntries(
    deployments.map(({ metadata: { name, generation }, spec }) => [
      name,
      { generation, template: spec?.template },
    ]),
  );
}
