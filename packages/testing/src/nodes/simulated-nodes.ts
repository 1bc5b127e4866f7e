import type { KubernetesClient } from '@steersman/core';
import { Node, Pod, PodDisruptionBudget } from '@steersman/core/kinds';
import type { ControlPlane } from '../cluster/control-plane.ts';
import { isBefore } from '../programs/versions.ts';
import { runAll } from '../run-all.ts';
import { Kubelet, NODE_ADDRESS } from './kubelet.ts';
import { KubeletServer } from './kubelet-server.ts';
import { PodRules, type ObjectFilter, type PodBehaviour, type PodFilter } from './pod-rules.ts';
import { timestamp } from './pod-status.ts';
import { Provisioner } from './provisioner.ts';

const ZONES = ['zone-a', 'zone-b', 'zone-c'];
const CAPACITY = { cpu: '64', memory: '256Gi', 'ephemeral-storage': '1Ti', pods: '1000' };
/**
 * What a kubelet declares by default from 1.36 on, sorted as the server demands. Without the first, the API server turns
 * the WebSocket of an exec into SPDY. Without the others, a Pod that uses them cannot be resized or scheduled.
 */
const DECLARED_FEATURES = [
  'ExtendWebSocketsToKubelet',
  'InPlacePodLevelResourcesVerticalScaling',
  'InPlacePodVerticalScalingInitContainers',
  'RestartAllContainersOnContainerExits',
];
const NOT_READY = 'node.kubernetes.io/not-ready';
const UNREACHABLE = 'node.kubernetes.io/unreachable';

/** The nodes of a local cluster, with their kubelets and their storage. They live in the process that started it. */
export class SimulatedNodes {
  readonly #client: KubernetesClient;
  readonly #plane: ControlPlane;
  readonly #isNodeUp: Map<string, boolean>;
  readonly #rules = new PodRules();
  readonly #kubelet: Kubelet;
  readonly #server: KubeletServer;
  readonly #provisioner: Provisioner;
  readonly #stopping = new AbortController();
  #port = 0;
  #loops: Promise<void>[] = [];

  constructor(client: KubernetesClient, plane: ControlPlane, names: readonly string[]) {
    this.#client = client;
    this.#plane = plane;
    this.#isNodeUp = new Map(names.map((name) => [name, true]));
    this.#kubelet = new Kubelet(client, this.#rules, this.#isNodeUp);
    this.#server = new KubeletServer(client, this.#rules, this.#isNodeUp, plane.certificate);
    this.#provisioner = new Provisioner(client);
  }

  /** Registers the nodes, and resolves once the scheduler and the controllers are at work. */
  async start(): Promise<void> {
    this.#port = await this.#server.listen();
    await Promise.all([
      this.#provisioner.createDefaultClass(),
      ...[...this.#isNodeUp.keys()].map((name) => this.#register(name)),
    ]);
    await this.#waitForControlPlane();
    this.#loops = [this.#kubelet, this.#provisioner].map((part) => part.run(this.#stopping.signal));
    for (const loop of this.#loops) loop.catch(() => {});
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return runAll([() => this.#server.close(), ...this.#loops.map((loop) => () => loop)]);
  }

  simulatePods(filter: PodFilter, behaviour: PodBehaviour): () => void {
    const remove = this.#rules.add(filter, behaviour);
    this.#kubelet.resync();
    return () => {
      remove();
      this.#kubelet.resync();
    };
  }

  holdVolumes(filter: ObjectFilter): () => void {
    return this.#provisioner.hold(filter);
  }

  async setNodeUp(name: string, isUp: boolean): Promise<void> {
    if (!this.#isNodeUp.has(name))
      throw new TypeError(`There is no node "${name}"; use one of ${[...this.#isNodeUp.keys()].join(', ')}.`);
    // A lost node is silent before it is marked, and it is marked as ready before its Pods are.
    if (!isUp) this.#isNodeUp.set(name, false);
    // A kubelet that comes back registers anew if someone has deleted its Node.
    if (await this.#client.get(Node, name)) await this.#report(name, isUp);
    else if (isUp) await this.#register(name);
    this.#isNodeUp.set(name, isUp);
    this.#kubelet.resync();
  }

  async #register(name: string): Promise<void> {
    const index = [...this.#isNodeUp.keys()].indexOf(name);
    const { version } = this.#plane.programs;
    const nodeInfo = {
      operatingSystem: 'linux',
      architecture: 'amd64',
      kubeletVersion: `v${version}`,
    };
    const labels = {
      'kubernetes.io/hostname': name,
      'kubernetes.io/os': nodeInfo.operatingSystem,
      'kubernetes.io/arch': nodeInfo.architecture,
      'topology.kubernetes.io/zone': ZONES[index % ZONES.length] ?? '',
    };
    const status = {
      capacity: CAPACITY,
      ...(!isBefore(version, '1.36') && { declaredFeatures: DECLARED_FEATURES }),
      addresses: [
        { type: 'InternalIP', address: NODE_ADDRESS },
        { type: 'Hostname', address: name },
      ],
      daemonEndpoints: { kubeletEndpoint: { Port: this.#port } },
      nodeInfo: nodeInfo as NonNullable<Node['status']>['nodeInfo'],
    };
    await this.#client.create(Node, { metadata: { name, labels }, status });
    await this.#report(name, true);
  }

  /**
   * Writes the condition and the taints that the node lifecycle controller would derive from heartbeats. That check
   * is off, because it would take a minute to notice a lost node, or lose a healthy one while a test is busy.
   */
  async #report(name: string, isUp: boolean): Promise<void> {
    const now = timestamp();
    const verdict = isUp
      ? { status: 'True', reason: 'KubeletReady', message: 'kubelet is posting ready status' }
      : { status: 'Unknown', reason: 'NodeStatusUnknown', message: 'Kubelet stopped posting node status.' };
    const conditions = [{ type: 'Ready', ...verdict, lastHeartbeatTime: now, lastTransitionTime: now }];
    const options = { subresource: 'status', strategic: true };
    const node = await this.#client.patch(Node, name, { status: { conditions } }, options);
    await this.#client.edit(Node, node, (current) => {
      const taints =
        current.spec?.taints?.filter(({ key }) => key !== NOT_READY && key !== UNREACHABLE) ?? [];
      if (!isUp) {
        taints.push({ key: UNREACHABLE, effect: 'NoSchedule' });
        taints.push({ key: UNREACHABLE, effect: 'NoExecute', timeAdded: now });
      }
      current.spec = { ...current.spec, taints };
    });
  }

  /** Gives the scheduler and the controllers one object each, so that one that cannot work fails the start. */
  async #waitForControlPlane(): Promise<void> {
    const client = this.#client.inNamespace('kube-system');
    const name = 'steersman-start-probe';
    await Promise.all([
      client.create(Pod, { metadata: { name }, spec: { containers: [{ name, image: 'none' }] } }),
      client.create(PodDisruptionBudget, { metadata: { name }, spec: { maxUnavailable: 1 } }),
    ]);
    await this.#plane.waitForWorkloadPrograms({
      scheduler: async () => (await client.get(Pod, name))?.spec?.nodeName,
      controllers: async () => (await client.get(PodDisruptionBudget, name))?.status?.observedGeneration,
    });
    await Promise.all([
      client.delete(Pod, name, { gracePeriodSeconds: 0 }),
      client.delete(PodDisruptionBudget, name),
    ]);
  }
}
