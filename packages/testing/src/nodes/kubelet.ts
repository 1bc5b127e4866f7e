import { performance } from 'node:perf_hooks';
import type { KubernetesClient } from '@steersman/core';
import { Pod } from '@steersman/core/kinds';
import type { PodRules } from './pod-rules.ts';
import {
  containerStatusesOf,
  isFinished,
  nextPodStatus,
  stoppedPodStatus,
  timestamp,
  withCondition,
  type Container,
  type Intent,
} from './pod-status.ts';
import { missingReference } from './references.ts';
import { SyncLoop } from './sync-loop.ts';

/** Every node has this address, so the API server's requests for logs and commands stay on this machine. */
export const NODE_ADDRESS = '127.0.0.1';

/** Pods get addresses from 240.0.0.0/4, which is reserved and leads nowhere. An EndpointSlice refuses loopback. */
const FIRST_POD_ADDRESS = 0xf0_00_00_01;
/** A real kubelet begins at 10 s. Both double the pause with each restart. */
const FIRST_BACKOFF = 50;
const LONGEST_BACKOFF = 300_000;
const REFERENCE_RECHECK = 250;
/** The longest that the Job controller waits before it replaces a failed Pod. */
const LONGEST_JOB_BACKOFF = 600_000;

/** Stands in for the kubelets of all simulated nodes: it reports the status of their Pods, and ends their deletion. */
export class Kubelet {
  readonly #client: KubernetesClient;
  readonly #rules: PodRules;
  readonly #isNodeUp: ReadonlyMap<string, boolean>;
  readonly #loop: SyncLoop<Pod>;
  /** By the UID of a Pod with a crashed container, the moment of its next restart. */
  readonly #restarts = new Map<string | undefined, number>();
  #nextAddress = FIRST_POD_ADDRESS;

  constructor(client: KubernetesClient, rules: PodRules, isNodeUp: ReadonlyMap<string, boolean>) {
    this.#client = client;
    this.#rules = rules;
    this.#isNodeUp = isNodeUp;
    this.#loop = new SyncLoop(client, Pod, (pod) => this.#sync(pod));
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#loop.run(signal, ({ metadata }) => this.#restarts.delete(metadata.uid));
  }

  /** Takes up a change of the rules or of the nodes. */
  resync(): void {
    this.#loop.resync();
  }

  async #sync(pod: Pod): Promise<number | undefined> {
    const isUp = this.#isNodeUp.get(pod.spec?.nodeName ?? '');
    if (isUp === undefined) return undefined;
    if (!isUp) await this.#report(pod, unreachableStatus);
    else if (pod.metadata.deletionTimestamp) await this.#terminate(pod);
    else if (!isFinished(pod)) return this.#runContainers(pod);
    return undefined;
  }

  async #terminate(pod: Pod): Promise<void> {
    await this.#report(pod, (current) => stoppedPodStatus(current, timestamp()));
    if (pod.metadata.deletionGracePeriodSeconds)
      await this.#client.delete(Pod, pod, { gracePeriodSeconds: 0 });
  }

  async #runContainers(pod: Pod): Promise<number | undefined> {
    const { uid } = pod.metadata;
    const obstacles = await this.#obstaclesOf(pod);
    const isRestartDue = performance.now() >= (this.#restarts.get(uid) ?? Infinity);
    const reported = await this.#report(pod, (current) => {
      if (current.metadata.deletionTimestamp) return current.status;
      const intentOf = (container: Container): Intent => {
        const { state, exitCode } = this.#rules.behaviourOf(current, container);
        return { state, exitCode, isRestartDue, obstacle: obstacles.get(container.name) };
      };
      const podIP = current.status?.podIP ?? this.#allocateAddress();
      const addresses = { podIP, podIPs: [{ ip: podIP }], hostIP: NODE_ADDRESS };
      return skipJobBackoff(current, { ...nextPodStatus(current, intentOf, timestamp()), ...addresses });
    });

    const crashed = containerStatusesOf(reported).find(
      (s) => s.state?.waiting?.reason === 'CrashLoopBackOff',
    );
    if (isRestartDue || !crashed) this.#restarts.delete(uid);
    if (!crashed) return obstacles.size > 0 ? REFERENCE_RECHECK : undefined;
    const backoff = Math.min(FIRST_BACKOFF * 2 ** crashed.restartCount, LONGEST_BACKOFF);
    const restartAt = this.#restarts.get(uid) ?? performance.now() + backoff;
    this.#restarts.set(uid, restartAt);
    return Math.max(1, restartAt - performance.now());
  }

  /** What keeps each container that is not running from starting, by its name. */
  async #obstaclesOf(pod: Pod): Promise<Map<string, Intent['obstacle']>> {
    const obstacles = new Map<string, Intent['obstacle']>();
    for (const container of [...(pod.spec?.initContainers ?? []), ...(pod.spec?.containers ?? [])]) {
      const state = containerStatusesOf(pod).find(({ name }) => name === container.name)?.state;
      if (state?.running || state?.terminated) continue;
      const obstacle = await missingReference(this.#client, pod, container);
      if (obstacle) obstacles.set(container.name, obstacle);
    }
    return obstacles;
  }

  #report(pod: Pod, statusOf: (current: Pod) => Pod['status']): Promise<Pod> {
    const change = (current: Pod) => {
      if (!isFinished(current)) current.status = statusOf(current);
    };
    return this.#client.edit(Pod, pod, change, { subresource: 'status' });
  }

  #allocateAddress(): string {
    const address = this.#nextAddress++;
    return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join('.');
  }
}

/** On a lost node, only `Ready` changes. The rest of the status stays as the kubelet last reported it. */
function unreachableStatus({ status }: Pod): Pod['status'] {
  if (!status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True')) return status;
  const conditions = withCondition(status.conditions, { type: 'Ready', status: 'False' }, timestamp());
  return { ...status, conditions };
}

/**
 * The Job controller replaces a failed Pod after 10 s, doubling each time, and counts from the end of its containers.
 * With that end backdated, a Job reaches its `backoffLimit` in seconds, where it would take over ten minutes.
 */
function skipJobBackoff(pod: Pod, status: NonNullable<Pod['status']>): Pod['status'] {
  if (status.phase !== 'Failed' || !pod.metadata.ownerReferences?.some(({ kind }) => kind === 'Job'))
    return status;
  const past = timestamp(new Date(Date.now() - LONGEST_JOB_BACKOFF));
  for (const { state } of containerStatusesOf({ status }))
    if (state?.terminated) Object.assign(state.terminated, { startedAt: past, finishedAt: past });
  return status;
}
