import type { Pod } from '@steersman/core/kinds';

/** The states that a test can give a container. */
export const CONTAINER_STATES = [
  'Ready',
  'NotReady',
  'ContainerCreating',
  'ImagePullBackOff',
  'Crashing',
  'Completed',
] as const;

/** What a simulated container does. */
export type ContainerState = (typeof CONTAINER_STATES)[number];

/** A container in a Pod's spec. */
export type Container = NonNullable<Pod['spec']>['containers'][number];
type PodStatus = NonNullable<Pod['status']>;
type ContainerStatus = NonNullable<PodStatus['containerStatuses']>[number];
type Condition = NonNullable<PodStatus['conditions']>[number];

/** What one container is to do next. */
export interface Intent {
  state: ContainerState;
  /** Of a container that crashes. */
  exitCode?: number | undefined;
  /** Why a container that has not started yet cannot start. */
  obstacle?: { reason: string; message: string } | undefined;
  /** Whether a container that has crashed has waited long enough to crash again. */
  isRestartDue?: boolean;
}

/** A time as Kubernetes stores it, in whole seconds. */
export function timestamp(date = new Date()): string {
  return date.toISOString().replace(/\.\d+/, '');
}

/** Whether the Pod has ended for good. */
export function isFinished({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Whether an init container keeps running beside the others. */
export function isSidecar(container: Container): boolean {
  return container.restartPolicy === 'Always';
}

/** The statuses of the init containers and of the others. */
export function containerStatusesOf({ status }: Pick<Pod, 'status'>): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

/** The conditions with one of them set. Its `lastTransitionTime` moves only when its status does. */
export function withCondition<C extends { type: string; status: string; lastTransitionTime?: string }>(
  conditions: readonly C[] = [],
  condition: NoInfer<C>,
  now: string,
): C[] {
  const before = conditions.find(({ type }) => type === condition.type);
  if (before?.status === 'True' && condition.status === 'True') return [...conditions];
  const lastTransitionTime = before?.status === condition.status ? before.lastTransitionTime : now;
  const after = { ...before, reason: undefined, message: undefined, ...condition, lastTransitionTime };
  return before ? conditions.map((each) => (each === before ? after : each)) : [...conditions, after];
}

/**
 * The status that a kubelet reports next, given what each container does. Nothing changes when it is applied
 * to its own result, unless a restart is due.
 */
export function nextPodStatus(pod: Pod, intentOf: (container: Container) => Intent, now: string): PodStatus {
  const { initContainers = [], containers = [], restartPolicy = 'Always', readinessGates } = pod.spec ?? {};
  const before = containerStatusesOf(pod);
  let isInitialized = true;
  const next = (container: Container, policy: string, intent: Intent): ContainerStatus => {
    const obstacle = isInitialized ? intent.obstacle : { reason: 'PodInitializing' };
    const status = before.find(({ name }) => name === container.name);
    return nextContainerStatus(container, status, policy, intent, obstacle, now);
  };

  let hasInitFailed = false;
  const inits = initContainers.map((container) => {
    const policy = container.restartPolicy ?? (restartPolicy === 'Never' ? 'Never' : 'OnFailure');
    const status = next(container, policy, intentOf(container));
    const exitCode = status.state?.terminated?.exitCode;
    hasInitFailed ||= Boolean(exitCode);
    if (isSidecar(container)) {
      isInitialized &&= Boolean(status.started) || pod.status?.phase === 'Running';
      return status;
    }
    isInitialized &&= exitCode === 0;
    return { ...status, ready: exitCode === 0 };
  });
  const mains = containers.map((container) => next(container, restartPolicy, intentOf(container)));

  const phase = hasInitFailed ? 'Failed' : phaseOf(mains);
  const isOver = phase === 'Succeeded' || phase === 'Failed';
  const areReady = isInitialized && [...inits, ...mains].every(({ ready }) => ready);
  const areGatesOpen = (readinessGates ?? []).every(({ conditionType }) =>
    pod.status?.conditions?.some(({ type, status }) => type === conditionType && status === 'True'),
  );
  const whyUnready = { Succeeded: 'PodCompleted', Failed: 'PodFailed' }[phase] ?? 'ContainersNotReady';
  const conditions = [
    conditionOf('PodScheduled', true),
    conditionOf('Initialized', isInitialized, 'ContainersNotInitialized'),
    conditionOf('ContainersReady', areReady, whyUnready),
    conditionOf('Ready', areReady && areGatesOpen, areReady ? 'ReadinessGatesNotReady' : whyUnready),
  ].reduce((all, condition) => withCondition(all, condition, now), pod.status?.conditions ?? []);
  return {
    ...pod.status,
    phase,
    startTime: pod.status?.startTime ?? now,
    conditions,
    initContainerStatuses: inits.length > 0 ? inits.map((s) => (isOver ? stopped(s, now) : s)) : undefined,
    containerStatuses: mains,
  };
}

/** The last status of a Pod that is being deleted. Its containers are ended by SIGTERM. */
export function stoppedPodStatus({ status }: Pod, now: string): PodStatus {
  const conditions = ['ContainersReady', 'Ready'].reduce(
    (all, type) => withCondition(all, conditionOf(type, false, 'PodFailed'), now),
    status?.conditions ?? [],
  );
  return {
    ...status,
    phase: 'Failed',
    conditions,
    initContainerStatuses: status?.initContainerStatuses?.map((each) => stopped(each, now)),
    containerStatuses: status?.containerStatuses?.map((each) => stopped(each, now, 143)),
  };
}

function conditionOf(type: string, holds: boolean, reasonIfNot?: string): Condition {
  return holds ? { type, status: 'True' } : { type, status: 'False', reason: reasonIfNot };
}

function phaseOf(statuses: readonly ContainerStatus[]): string {
  if (statuses.some(({ state, lastState }) => state?.waiting && !lastState?.terminated)) return 'Pending';
  if (statuses.some(({ state }) => !state?.terminated)) return 'Running';
  return statuses.every(({ state }) => state?.terminated?.exitCode === 0) ? 'Succeeded' : 'Failed';
}

function exit(exitCode: number, startedAt: string | undefined, finishedAt: string) {
  const reason = { 0: 'Completed', 137: 'OOMKilled' }[exitCode] ?? 'Error';
  return { terminated: { exitCode, reason, startedAt: startedAt ?? finishedAt, finishedAt } };
}

function stopped(status: ContainerStatus, now: string, exitCode = 0): ContainerStatus {
  const { running } = status.state ?? {};
  if (!running) return status;
  return { ...status, ready: false, started: false, state: exit(exitCode, running.startedAt, now) };
}

function nextContainerStatus(
  { name, image = '' }: Container,
  before: ContainerStatus | undefined,
  restartPolicy: string,
  intent: Intent,
  obstacle: { reason: string; message?: string } | undefined,
  now: string,
): ContainerStatus {
  if (before?.state?.terminated) return before;
  let { restartCount = 0, lastState = {}, state: { running } = {} } = before ?? {};
  // A new image ends the container, which then starts again in the same Pod.
  if (running && before?.image !== image) [lastState, running] = [exit(0, running.startedAt, now), undefined];
  const status = (state: ContainerStatus['state'], ready = false): ContainerStatus => {
    return {
      name,
      image,
      imageID: '',
      ready,
      started: Boolean(state?.running),
      restartCount,
      state,
      lastState,
    };
  };

  if (!running) {
    if (obstacle) return status({ waiting: obstacle });
    if (intent.state === 'ContainerCreating') return status({ waiting: { reason: intent.state } });
    if (intent.state === 'ImagePullBackOff')
      return status({ waiting: { reason: intent.state, message: `Back-off pulling image "${image}"` } });
  }
  const exitCode = { Crashing: intent.exitCode ?? 1, Completed: 0 }[intent.state as string];
  const restarts = restartPolicy === 'Always' || (restartPolicy === 'OnFailure' && exitCode !== 0);
  const isBackingOff = before?.state?.waiting?.reason === 'CrashLoopBackOff';
  if (isBackingOff && exitCode !== undefined && restarts && !intent.isRestartDue) return before;

  if (!running && lastState.terminated) restartCount++;
  if (exitCode === undefined)
    return status({ running: running ?? { startedAt: now } }, intent.state !== 'NotReady');
  const ended = exit(exitCode, running?.startedAt, now);
  if (!restarts) return status(ended);
  lastState = ended;
  const message = `back-off restarting failed container ${name}`;
  return status({ waiting: { reason: 'CrashLoopBackOff', message } });
}
