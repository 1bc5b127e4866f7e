import {
  isConditionTrue,
  matchesLabelSelector,
  type KubernetesClient,
  type ListOptions,
  type ResourceType,
} from '@steersman/core';
import {
  CustomResourceDefinition,
  Deployment,
  Pod,
  PodDisruptionBudget,
  ReplicaSet,
  ReplicationController,
  StatefulSet,
} from '@steersman/core/kinds';
import { typeOfCrd } from './crds.ts';
import { follow } from './follow.ts';

/**
 * Writes the status of PodDisruptionBudgets, as the disruption controller would, until `signal` aborts. The API server
 * decides each eviction from that status, and makes the caller wait for as long as there is none.
 */
export async function keepBudgetsCurrent(
  client: KubernetesClient,
  options: ListOptions & { signal: AbortSignal },
): Promise<void> {
  const namespacesWithBudgets = new Set<string | undefined>();
  const onPod = async ({ metadata: { namespace } }: Pod, deleted?: string) => {
    if (!namespacesWithBudgets.has(namespace)) return;
    for (const budget of await client.list(PodDisruptionBudget, { namespace }))
      await writeStatus(client, budget, deleted);
  };
  await Promise.all([
    follow(client, Pod, options, onPod, (pod) => onPod(pod, pod.metadata.name)),
    follow(client, PodDisruptionBudget, options, (budget) => {
      namespacesWithBudgets.add(budget.metadata.namespace);
      return writeStatus(client, budget);
    }),
  ]);
}

async function writeStatus(client: KubernetesClient, budget: PodDisruptionBudget, deleted?: string) {
  const change = async (current: PodDisruptionBudget) => {
    const { selector, minAvailable, maxUnavailable } = current.spec ?? {};
    const all = await client.list(Pod, { namespace: current.metadata.namespace });
    const pods = all.filter((pod) => matchesLabelSelector(selector, pod));
    const staying = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
    // The server lists a Pod here when it allows an eviction, and only then deletes it.
    const evicted = Object.entries(current.status?.disruptedPods ?? {}).filter(
      ([name]) => name !== deleted && staying.some(({ metadata }) => metadata.name === name),
    );
    const currentHealthy = staying.filter(
      (pod) => isConditionTrue(pod, 'Ready') && !evicted.some(([name]) => name === pod.metadata.name),
    ).length;
    const isRelative = maxUnavailable !== undefined || typeof minAvailable === 'string';
    const expectedPods = isRelative ? await replicasOfOwners(client, pods) : pods.length;
    const count = (value: number | string = 0) =>
      typeof value === 'number' ? value : Math.ceil((Number.parseInt(value) * expectedPods) / 100);
    const desiredHealthy =
      maxUnavailable === undefined ? count(minAvailable) : Math.max(0, expectedPods - count(maxUnavailable));
    current.status = {
      observedGeneration: current.metadata.generation,
      expectedPods,
      currentHealthy,
      desiredHealthy,
      disruptionsAllowed: expectedPods > 0 ? Math.max(0, currentHealthy - desiredHealthy) : 0,
      disruptedPods: evicted.length > 0 ? Object.fromEntries(evicted) : undefined,
    };
  };
  await client.edit(PodDisruptionBudget, budget, change, { subresource: 'status' });
}

/** The sum of the replicas that the Pods' controllers want. It is 0, which allows no eviction, if one cannot tell. */
async function replicasOfOwners(client: KubernetesClient, pods: readonly Pod[]): Promise<number> {
  const references = pods.flatMap(({ metadata }) => metadata.ownerReferences ?? []);
  const owners = new Map(references.filter(({ controller }) => controller).map((each) => [each.uid, each]));
  if (owners.size === 0) return 0;
  const crds = await client.list(CustomResourceDefinition);
  const types: ResourceType[] = [Deployment, ReplicaSet, ReplicationController, StatefulSet];
  types.push(...crds.map((crd) => typeOfCrd(crd)));
  let sum = 0;
  for (const { apiVersion, kind, name } of owners.values()) {
    const type = types.find((each) => each.kind === kind && apiVersion.startsWith(each.group));
    const id = { name, namespace: pods[0]?.metadata.namespace };
    const read = type && client.getSubresource<{ spec: { replicas?: number } }>(type, id, 'scale');
    const scale = await read?.catch((error: { code?: unknown }) => {
      if (error.code !== 404) throw error;
    });
    if (!scale) return 0;
    sum += scale.spec.replicas ?? 0;
  }
  return sum;
}
