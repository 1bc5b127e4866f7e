import { readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import {
  isApiError,
  createClient,
  type KubernetesClient,
  type KubernetesObject,
  type Operator,
  type ResourceID,
  type ResourceType,
  type StandaloneClient,
} from '@steersman/core';
import { markAsTestCluster } from '@steersman/core/tooling';
import { Namespace, Node } from '@steersman/core/kinds';
import type { ObjectFilter, PodBehaviour, PodFilter } from '../nodes/pod-rules.ts';
import { SimulatedNodes } from '../nodes/simulated-nodes.ts';
import { Sandbox } from '../process/sandbox.ts';
import { executablesIn, pathFolders } from '../programs/find-programs.ts';
import { FaultProxy } from '../proxy/fault-proxy.ts';
import { runAll } from '../run-all.ts';
import { aggregateBuiltInRoles } from './built-in-roles.ts';
import { ControlPlane, type ControlPlaneOptions } from './control-plane.ts';
import { crdsOf, installCrd, type CrdSource } from './crds.ts';
import { readKubeConfig, writeKubeConfig } from './credentials.ts';
import { readContext } from './existing-context.ts';
import { collectGarbagePromptly } from './prompt-collection.ts';
import { memberRulesOf, restrictToRbac, rulesOf } from './rbac.ts';
import { createServiceAccount, type ServiceAccountOptions } from './service-account.ts';
import { keepWorkloadsReady, markReady } from './workloads.ts';

/** Options of {@link TestCluster.start}. */
export interface TestClusterOptions extends ControlPlaneOptions {
  /** CRDs to install before `start` resolves. */
  crds?: readonly CrdSource[];
}

/** What another process needs to use a cluster. It holds no secret, and survives JSON. */
export interface ClusterHandle {
  readonly kubeConfigPath: string;
  readonly kubectlPath: string | undefined;
  readonly isLocal: boolean;
  readonly nodeNames?: readonly string[];
}

/**
 * A real Kubernetes control plane for tests: etcd, the API server and the garbage collector, on loopback.
 * With the option `nodes` it also runs the scheduler and the workload controllers, on simulated nodes.
 *
 * @example
 * ```ts
 * import { Namespace } from '@steersman/core/kinds';
 * import { TestCluster } from '@steersman/testing';
 *
 * const cluster = await TestCluster.start();
 * try {
 *   console.log(await cluster.client.list(Namespace));
 * } finally {
 *   await cluster.stop();
 * }
 * ```
 */
export class TestCluster implements ClusterHandle {
  /** An administrator's access. */
  readonly kubeConfig: KubeConfig;
  /** The same as a file, for `KUBECONFIG` and `kubectl --kubeconfig`. */
  readonly kubeConfigPath: string;
  /** A kubectl, if one came with the control plane or is on `PATH`. */
  readonly kubectlPath: string | undefined;
  /** False for a cluster that existed before, reached by {@link TestCluster.connect}. */
  readonly isLocal: boolean;
  /** The simulated nodes: `node-1`, `node-2` and so on. Empty without the option `nodes`. */
  readonly nodeNames: readonly string[];
  readonly #client: StandaloneClient;
  readonly #plane: ControlPlane | undefined;
  /** What `stop` has to end, oldest first. */
  readonly #stoppers = new Set<() => Promise<unknown>>();
  #nodes: SimulatedNodes | undefined;
  #stopped: Promise<void> | undefined;

  private constructor(handle: ClusterHandle, plane?: ControlPlane) {
    this.kubeConfigPath = handle.kubeConfigPath;
    this.kubectlPath = handle.kubectlPath;
    this.isLocal = handle.isLocal;
    this.nodeNames = handle.nodeNames ?? [];
    this.kubeConfig = readKubeConfig(handle.kubeConfigPath).kubeConfig;
    this.#plane = plane;
    this.#client = createClient({ kubeConfig: handle.kubeConfigPath, fieldManager: 'steersman-test' });
  }

  /** Starts a new local control plane, installing its programs on first use. It never reads your kubeconfig. */
  static async start(options: TestClusterOptions = {}): Promise<TestCluster> {
    const crds = (options.crds ?? []).flatMap(crdsOf);
    const plane = await ControlPlane.start(options);
    const { kubeConfigPath, programs } = plane;
    const nodeNames = Array.from({ length: options.nodes ?? 0 }, (_, index) => `node-${index + 1}`);
    const handle = { kubeConfigPath, kubectlPath: programs.kubectl, isLocal: true, nodeNames };
    const cluster = new TestCluster(handle, plane);
    cluster.#stoppers.add(() => plane.stop());
    await cluster.#orStop(() => markAsTestCluster(cluster.client));
    await cluster.#orStop(() => aggregateBuiltInRoles(cluster.client));
    await cluster.#orStop(() => cluster.installCrds(...crds));
    if (nodeNames.length > 0) {
      const nodes = (cluster.#nodes = new SimulatedNodes(cluster.client, plane, nodeNames));
      cluster.#stoppers.add(() => nodes.stop());
      await cluster.#orStop(() => nodes.start());
    }
    if (options.garbageCollector ?? true) {
      cluster.#inBackground((signal) => collectGarbagePromptly(plane, cluster.client, signal));
    }
    return cluster;
  }

  /** Uses an existing cluster, by the name of its context. `stop` leaves that cluster running. */
  static async connect(options: { context: string; kubeConfigPath?: string }): Promise<TestCluster> {
    const access = readContext(options.context, options.kubeConfigPath);
    const sandbox = await Sandbox.create('context');
    let cluster: TestCluster;
    try {
      const kubeConfigPath = writeKubeConfig(sandbox.folder, access).path;
      const [kubectlPath] = executablesIn(pathFolders(), 'kubectl');
      cluster = new TestCluster({ kubeConfigPath, kubectlPath, isLocal: false });
    } catch (error) {
      await sandbox.close();
      throw error;
    }
    cluster.#stoppers.add(() => sandbox.close());
    await cluster.#orStop(() => cluster.client.get(Namespace, 'default'));
    return cluster;
  }

  /** Uses a cluster that another process owns, given its {@link TestCluster.handle}. `stop` leaves it running. */
  static attach(handle: ClusterHandle): TestCluster {
    return new TestCluster(handle);
  }

  /** For {@link TestCluster.attach} in another process, such as a test runner's worker. */
  get handle(): ClusterHandle {
    const { kubeConfigPath, kubectlPath, isLocal, nodeNames } = this;
    return { kubeConfigPath, kubectlPath, isLocal, nodeNames };
  }

  /** An administrator's client. */
  get client(): KubernetesClient {
    return this.#client;
  }

  /** Installs or updates CRDs and waits until they are served. Parallel tests may install the same one. */
  async installCrds(...sources: readonly CrdSource[]): Promise<void> {
    await Promise.all(sources.flatMap(crdsOf).map((crd) => installCrd(this.client, crd, this.isLocal)));
  }

  /** Creates a namespace with a new name, and returns that name. */
  async createNamespace(options: { prefix?: string; labels?: Record<string, string> } = {}): Promise<string> {
    const metadata = { generateName: `${options.prefix ?? 'test'}-`, labels: options.labels };
    const create = (): Promise<Namespace> => this.client.create(Namespace, { metadata });
    // Older servers give up if the name that they make is taken, which a large suite meets now and then.
    const created = await create().catch((error: unknown) =>
      isApiError(error, 409) ? create() : Promise.reject(error),
    );
    const { name } = created.metadata;
    if (!this.isLocal) this.#stoppers.add(() => this.client.delete(Namespace, name));
    return name;
  }

  /**
   * Stands in for kubelets and workload controllers: keeps Deployments, ReplicaSets, StatefulSets, DaemonSets,
   * Jobs, Pods and PersistentVolumeClaims ready as they change, and PodDisruptionBudgets current. Returns a function
   * that stops it. On a cluster that has nodes, real or simulated, it does nothing.
   */
  simulateWorkloads(options: { namespace?: string } = {}): () => Promise<void> {
    return this.#inBackground(async (signal) => {
      const nodes = this.isLocal ? this.nodeNames : await this.client.list(Node);
      if (nodes.length > 0) return;
      await keepWorkloadsReady(this.client, options.namespace, signal);
    });
  }

  /** Writes the status of a ready workload, once. `id` may be the object itself. */
  async markReady<T extends KubernetesObject>(
    type: ResourceType<T>,
    id: ResourceID | KubernetesObject,
  ): Promise<T> {
    if (this.nodeNames.length > 0) {
      throw new Error(
        "With nodes, Kubernetes' controllers would overwrite what markReady writes. To choose the moment, " +
          "call simulatePods(filter, { state: 'NotReady' }), and later the function that it returns.",
      );
    }
    // By name, since an object that the caller holds may be out of date and yet look ready.
    const { name, namespace } = 'metadata' in id ? id.metadata : id;
    return markReady(this.client, type, { name, namespace });
  }

  /**
   * Decides what the selected Pods do, those that exist and those to come: their state, their logs and the answer
   * to a command. Returns a function that removes the rule. It needs the option `nodes`.
   *
   * @example
   * ```ts
   * import type { TestCluster } from '@steersman/testing';
   *
   * declare const cluster: TestCluster;
   * const recover = cluster.simulatePods({ namespace: 'shop', name: 'db-0' }, { state: 'Crashing' });
   * ```
   */
  simulatePods(filter: PodFilter, behaviour: PodBehaviour): () => void {
    return this.#nodesFor('simulatePods').simulatePods(filter, behaviour);
  }

  /** Keeps the selected claims from getting a volume and from growing, until the returned function is called. */
  holdVolumes(filter: ObjectFilter = {}): () => void {
    return this.#nodesFor('holdVolumes').holdVolumes(filter);
  }

  /** Cuts a node off. Its Pods turn unready and are evicted, and stay terminating until {@link TestCluster.restoreNode}. */
  async loseNode(name: string): Promise<void> {
    await this.#nodesFor('loseNode').setNodeUp(name, false);
  }

  /** Brings back a node that {@link TestCluster.loseNode} has cut off. */
  async restoreNode(name: string): Promise<void> {
    await this.#nodesFor('restoreNode').setNodeUp(name, true);
  }

  /** The kubeconfig of a service account with just these rights. `path` is the same as a file. */
  async serviceAccount(options: ServiceAccountOptions): Promise<KubeConfig & { readonly path: string }> {
    const token = await createServiceAccount(this.client, options);
    const { cluster } = readContext(this.kubeConfig.getCurrentContext(), this.kubeConfigPath);
    const access = { cluster, user: { token }, namespace: options.namespace };
    const { kubeConfig, path } = writeKubeConfig(dirname(this.kubeConfigPath), access);
    return Object.assign(kubeConfig, { path });
  }

  /** The kubeconfig of a service account with just the operator's generated RBAC, for a process of its own. */
  serviceAccountFor(operator: Operator, namespace: string): Promise<KubeConfig & { readonly path: string }> {
    return this.serviceAccount({ namespace, ...rulesOf(operator, namespace) });
  }

  /**
   * The text of a kubeconfig that makes this cluster a member of the operator's fleets. Its context is in `namespace`,
   * and its account has just the RBAC that `steersman manifests --member` generates.
   */
  async memberKubeConfigFor(operator: Operator, namespace: string): Promise<string> {
    const { path } = await this.serviceAccount({ namespace, ...memberRulesOf(operator, namespace) });
    return readFile(path, 'utf8');
  }

  /**
   * From now on the server treats the operator as a service account in `namespace` that holds just its generated RBAC.
   * The returned list grows by the message of each request that is refused for lack of a right.
   */
  restrictToRbac(operator: Operator, namespace: string): Promise<readonly string[]> {
    return restrictToRbac(this.client, operator, namespace);
  }

  /** Starts a proxy that records requests and injects faults. It acts as `kubeConfig`, by default the admin's. */
  async startProxy(options: { kubeConfig?: KubeConfig } = {}): Promise<FaultProxy> {
    const proxy = await FaultProxy.start(
      options.kubeConfig ?? this.kubeConfigPath,
      dirname(this.kubeConfigPath),
    );
    this.#stoppers.add(() => proxy.stop());
    return proxy;
  }

  /** Kills the API server, runs `whileDown`, and starts it again on the same port and data. */
  async restartApiServer(whileDown?: () => unknown): Promise<void> {
    if (this.#plane) return this.#plane.restartApiServer(whileDown);
    throw new Error(
      'This cluster is shared, so its API server cannot be restarted. ' +
        'Use TestCluster.start(), or useTestCluster({ dedicated: true }).',
    );
  }

  /** Stops everything that this object has started, and removes its files. It may be called again. */
  stop(): Promise<void> {
    this.#stopped ??= runAll([() => this.#client.close(), ...this.#stoppers].reverse());
    return this.#stopped;
  }

  #nodesFor(method: string): SimulatedNodes {
    if (this.#nodes) return this.#nodes;
    throw new Error(
      `${method} needs simulated nodes that this process has started. ` +
        'Use TestCluster.start({ nodes: 3 }), or useTestCluster({ nodes: 3 }).',
    );
  }

  async #orStop(step: () => Promise<unknown>): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Runs `task` until the returned function, or `stop`, is called. That call reports its failure. */
  #inBackground(task: (signal: AbortSignal) => Promise<void>): () => Promise<void> {
    const controller = new AbortController();
    const done = task(controller.signal);
    done.catch(() => {});
    const stop = () => {
      this.#stoppers.delete(stop);
      controller.abort();
      return done;
    };
    this.#stoppers.add(stop);
    return stop;
  }
}
