import { isApiError, isReady, type KubernetesObject } from '@steersman/core';
import { valueAt } from '@steersman/core/extension';
import { Namespace } from '@steersman/core/kinds';
import type { TestCluster } from '../cluster/test-cluster.ts';
import type { Live, TrialObjects } from './trial-objects.ts';

const WORKLOADS = new Set([
  'deployments.v1.apps',
  'replicasets.v1.apps',
  'statefulsets.v1.apps',
  'daemonsets.v1.apps',
  'jobs.v1.batch',
  'pods.v1',
  'persistentvolumeclaims.v1',
]);
/** Finalizers that Kubernetes' own controllers remove. */
const CLUSTER_FINALIZER =
  /^(foregroundDeletion|orphan|kubernetes\.io\/pvc?-protection|batch\.kubernetes\.io\/.*)$/;

/**
 * The part that the cluster's controllers play in a trial. Nothing tells when those are idle, so what they still owe
 * is read from the objects, and is done here at once where that is possible.
 */
export class ClusterControllers {
  readonly #cluster: TestCluster;
  readonly #objects: TrialObjects;
  readonly #hasNodes: boolean;
  /** By UID, the spec for which a workload was marked ready. */
  readonly #marked = new Map<string | undefined, string>();

  constructor(cluster: TestCluster, objects: TrialObjects, hasNodes: boolean) {
    this.#cluster = cluster;
    this.#objects = objects;
    this.#hasNodes = hasNodes;
  }

  /** Does the next piece of their work. Returns an object that was still waiting for them, if there was one. */
  async work(objects: readonly Live[]): Promise<Live | undefined> {
    const alive = new Set(objects.map(({ object }) => object.metadata.uid));
    const isGone = ({ uid }: { uid: string }): boolean =>
      this.#objects.byUid.has(uid.replaceAll('-', '')) && !alive.has(uid);
    const workOn = async (live: Live): Promise<boolean> => {
      const { type, object } = live;
      const { deletionTimestamp, finalizers = [], ownerReferences = [] } = object.metadata;
      if (deletionTimestamp && type.id === Namespace.id && live.creator === 'operator' && !this.#hasNodes)
        await this.#emptyNamespace(object as Namespace, objects);
      if (deletionTimestamp) return finalizers.every((name) => CLUSTER_FINALIZER.test(name));
      if (ownerReferences.length > 0 && ownerReferences.every(isGone)) {
        await this.#cluster.client.delete(type, object);
        return true;
      }
      if (!WORKLOADS.has(type.id)) return false;
      return this.#hasNodes ? isStarting(object) : this.#markReady(live);
    };
    const pending = await Promise.all(objects.map(workOn));
    return objects[pending.indexOf(true)];
  }

  /** Kubernetes waits 5 s before it does this. Without nodes, nothing but the trial has put objects there. */
  async #emptyNamespace(namespace: Namespace, objects: readonly Live[]): Promise<void> {
    const { client } = this.#cluster;
    const inside = objects.filter(({ object }) => object.metadata.namespace === namespace.metadata.name);
    const unmarked = inside.filter(({ object }) => !object.metadata.deletionTimestamp);
    await Promise.all(
      unmarked.map(({ type, object }) => client.delete(type, object, { propagation: 'Background' })),
    );
    if (inside.length > 0) return;
    await client
      .update(Namespace, { ...namespace, spec: {} }, { subresource: 'finalize' })
      .catch((error: unknown) => {
        if (!isApiError(error, 404) && !isApiError(error, 409)) throw error;
      });
  }

  async #markReady({ type, object }: Live): Promise<boolean> {
    const spec = `${object.metadata.generation} ${JSON.stringify(valueAt(object, ['spec']))}`;
    if (this.#marked.get(object.metadata.uid) === spec) return false;
    this.#marked.set(object.metadata.uid, spec);
    await this.#cluster.markReady(type, object).catch((error: unknown) => {
      if (!isApiError(error, 404)) throw error;
    });
    return true;
  }
}

/** A claim may wait for its first Pod, and a suspended Job or a paused Deployment for its user. */
function isStarting(object: KubernetesObject): boolean {
  const isHeld = ['suspend', 'paused'].some((field) => valueAt(object, ['spec', field]) === true);
  if (isHeld || object.kind === 'PersistentVolumeClaim') return false;
  return !isReady(object).met;
}
