import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import {
  isReady,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  type KubernetesClient,
} from '@steersman/core';
import { Pod, Secret } from '@steersman/core/kinds';
import type { Feature } from './feature.ts';
import { createItems, forEach, Item, nameOf, range } from './items.ts';

const MEMBERS = 3;
const SETTLED_ROUNDS = 50;

/** Stands in for the kubelet, until so many new Pods are ready. */
async function startPods(client: KubernetesClient, count: number): Promise<void> {
  const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
  const started = new Map<string | undefined, Promise<unknown>>();
  for await (const { object: pod } of client.watch(Pod)) {
    if (pod.status?.phase !== 'Pending' || started.has(pod.metadata.uid)) continue;
    started.set(pod.metadata.uid, client.patch(Pod, pod, { status }, { subresource: 'status' }));
    if (started.size === count) break;
  }
  await Promise.all(started.values());
}

/** A new token rotates each primary's password, and that replaces its Pods one at a time. */
export const rollingUpdate: Feature = {
  name: 'rolling-update',
  of: `primaries of ${MEMBERS} Pods`,
  sizes: [10, 100],
  operate({ operator, count }) {
    const password = new KubernetesDependentResource(Secret, {
      fixedAtCreation: [{ field: 'stringData.password', token: ({ spec }: Item) => spec.text }],
      desired: () => ({ stringData: { password: randomUUID() } }),
    });
    const pods = new KubernetesBulkDependentResource(Pod, {
      rollOnChange: [password],
      desired: ({ metadata }: Item) =>
        range(MEMBERS).map((index) => ({
          metadata: { name: `${metadata.name}-${index}` },
          spec: { containers: [{ name: 'main', image: 'db:1' }] },
        })),
    });
    operator.register(
      {
        reconcile({ spec }, { workflow, memory }) {
          if (!workflow.result?.isComplete || memory.has(spec.text)) return;
          memory.set(spec.text, true);
          count('rollout');
        },
      },
      {
        resource: Item,
        workflow: { dependents: [password, { dependent: pods, readyPostcondition: isReady }] },
      },
    );
  },
  async drive({ client, size, start, measure, rerun, until }) {
    const units = size * MEMBERS;
    const uids = async () => (await client.list(Pod)).map(({ metadata }) => metadata.uid);
    await createItems(client, size);
    await measure({ name: 'create', unit: 'Pod', units }, () =>
      Promise.all([startPods(client, units), start().then(() => until('rollout', size))]),
    );
    const before = await uids();
    await measure({ name: 'roll', unit: 'Pod', units }, () =>
      Promise.all([
        startPods(client, units),
        forEach(size, (index) => client.patch(Item, nameOf(index), { spec: { text: 'rotated' } })),
        until('rollout', 2 * size),
      ]),
    );
    assert.equal(new Set([...before, ...(await uids())]).size, 2 * units, 'Some Pods were not replaced.');
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(SETTLED_ROUNDS));
  },
};
