import {
  isApiError,
  removeCondition,
  type KubernetesClient,
  type KubernetesObject,
  type ResourceType,
  type Target,
} from '@steersman/core';
import {
  DaemonSet,
  Deployment,
  Job,
  PersistentVolumeClaim,
  Pod,
  ReplicaSet,
  StatefulSet,
} from '@steersman/core/kinds';
import {
  isFinished,
  isSidecar,
  nextPodStatus,
  timestamp,
  type Container,
  type Intent,
} from '../nodes/pod-status.ts';
import { keepBudgetsCurrent } from './disruption-budgets.ts';
import { follow } from './follow.ts';

/** A kind, and the status that its controller or a kubelet writes once all is well. */
interface Workload<T extends KubernetesObject = KubernetesObject> {
  type: ResourceType<T>;
  /** `undefined` leaves the object alone. `now` is used only where no time is recorded yet. */
  ready(this: void, object: T, now: string): object | undefined;
}

interface WithStatus extends KubernetesObject {
  status?: { conditions?: { type: string; status: string; lastTransitionTime?: string }[] };
}

function workload<T extends KubernetesObject>(type: ResourceType<T>, ready: Workload<T>['ready']): Workload {
  return { type, ready };
}

/** The server omits most zeros, and an unchanged status must compare equal. */
function counts(count: number, ...fields: string[]): object {
  return Object.fromEntries(fields.map((field) => [field, count || undefined]));
}

/** The object's conditions, with those of the given types, each with its reason, set to true. */
function conditions(
  object: KubernetesObject,
  now: string,
  reasons: Record<string, string | undefined>,
): object[] {
  const current = (object as WithStatus).status?.conditions ?? [];
  const untouched = current.filter(({ type, status }) => status === 'True' || !(type in reasons));
  const missing = Object.keys(reasons).filter(
    (type) => !untouched.some((condition) => condition.type === type),
  );
  const added = missing.map((type) => ({
    type,
    status: 'True',
    reason: reasons[type],
    lastTransitionTime: now,
  }));
  return [...untouched, ...added];
}

const WORKLOADS = [
  workload(Deployment, (object, now) => ({
    observedGeneration: object.metadata.generation,
    ...counts(
      object.spec?.replicas ?? 1,
      'replicas',
      'updatedReplicas',
      'readyReplicas',
      'availableReplicas',
    ),
    unavailableReplicas: undefined,
    conditions: conditions(object, now, {
      Available: 'MinimumReplicasAvailable',
      Progressing: 'NewReplicaSetAvailable',
    }),
  })),
  workload(ReplicaSet, ({ metadata, spec }) => ({
    observedGeneration: metadata.generation,
    replicas: spec?.replicas ?? 1,
    ...counts(spec?.replicas ?? 1, 'fullyLabeledReplicas', 'readyReplicas', 'availableReplicas'),
  })),
  workload(StatefulSet, ({ metadata, spec }) => ({
    observedGeneration: metadata.generation,
    replicas: spec?.replicas ?? 1,
    availableReplicas: spec?.replicas ?? 1,
    ...counts(spec?.replicas ?? 1, 'currentReplicas', 'updatedReplicas', 'readyReplicas'),
    currentRevision: `${metadata.name}-${metadata.generation}`,
    updateRevision: `${metadata.name}-${metadata.generation}`,
  })),
  workload(DaemonSet, ({ metadata }) => ({
    observedGeneration: metadata.generation,
    ...counts(1, 'desiredNumberScheduled', 'currentNumberScheduled', 'updatedNumberScheduled'),
    ...counts(1, 'numberReady', 'numberAvailable'),
    numberUnavailable: undefined,
  })),
  workload(Job, (object, now) => {
    const { spec, status } = object;
    const hasEnded = status?.conditions?.some((c) => c.status === 'True' && /^(Complete|Fail)/.test(c.type));
    if (spec?.suspend || hasEnded) return undefined;
    const succeeded = spec?.completions ?? 1;
    const indexes = succeeded > 1 ? `0-${succeeded - 1}` : '0';
    return {
      startTime: status?.startTime ?? now,
      completionTime: now,
      succeeded,
      active: undefined,
      ready: 0,
      completedIndexes: spec?.completionMode === 'Indexed' && succeeded > 0 ? indexes : undefined,
      conditions: conditions(object, now, {
        SuccessCriteriaMet: 'CompletionsReached',
        Complete: 'CompletionsReached',
      }),
    };
  }),
  workload(Pod, (pod, now) => {
    if (isFinished(pod) || !pod.spec) return undefined;
    // The Pod is to be ready whatever its gates say, and whatever a test has written of its containers.
    const running = pod.status?.containerStatuses?.filter(({ state }) => !state?.terminated);
    const spec = { ...pod.spec, readinessGates: [] };
    const ends = (container: Container) => !spec.containers.includes(container) && !isSidecar(container);
    const intentOf = (container: Container): Intent => ({ state: ends(container) ? 'Completed' : 'Ready' });
    return nextPodStatus(
      { ...pod, spec, status: { ...pod.status, containerStatuses: running } },
      intentOf,
      now,
    );
  }),
  workload(PersistentVolumeClaim, ({ spec }) => ({
    phase: 'Bound',
    accessModes: spec?.accessModes,
    capacity: spec?.resources?.requests,
  })),
];

async function writeReady<T extends KubernetesObject>(
  client: KubernetesClient,
  { type, ready }: Workload,
  target: Target,
) {
  const change = (object: WithStatus) => {
    const status = ready(object, timestamp());
    if (status) object.status = JSON.parse(JSON.stringify({ ...object.status, ...status })) as object;
  };
  const write = (edit: typeof change) =>
    client.edit(type as ResourceType<T>, target, edit, { subresource: 'status' });
  try {
    return await write(change);
  } catch (error) {
    // Kubernetes demands this condition of a complete Job from 1.31 on, and refuses it before.
    if (!isApiError(error, 422) || !error.message.includes('cannot set SuccessCriteriaMet')) throw error;
    return write((job) => {
      change(job);
      removeCondition(job as Parameters<typeof removeCondition>[0], 'SuccessCriteriaMet');
    });
  }
}

/** Writes the status of a ready workload, once. */
export async function markReady<T extends KubernetesObject>(
  client: KubernetesClient,
  type: ResourceType<T>,
  target: Target,
): Promise<T> {
  const known = WORKLOADS.find((candidate) => candidate.type.id === type.id);
  if (known) return writeReady<T>(client, known, target);
  const kinds = WORKLOADS.map((candidate) => candidate.type.kind).join(', ');
  throw new TypeError(`markReady knows ${kinds}, but not ${type.kind}. Patch its status with the client.`);
}

/** Keeps workloads ready until `signal` aborts. It then rejects if the server refused a status as invalid. */
export async function keepWorkloadsReady(
  client: KubernetesClient,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const scope = namespace === undefined ? { allNamespaces: true } : { namespace };
  let refusal: unknown;
  const keepReady = (known: Workload) =>
    follow(client, known.type, { ...scope, signal }, async (object) => {
      // A Pod that names a node stays until that node's kubelet confirms its end.
      if (known.type === Pod && object.metadata.deletionGracePeriodSeconds)
        await client.delete(Pod, object, { gracePeriodSeconds: 0 });
      if (object.metadata.deletionTimestamp) return;
      await writeReady(client, known, object).catch((error: { code?: unknown }) => {
        if (error.code === 422) refusal ??= error;
        else if (error.code !== 404) throw error;
      });
    });
  await Promise.all([...WORKLOADS.map(keepReady), keepBudgetsCurrent(client, { ...scope, signal })]);
  if (refusal) throw refusal;
}
