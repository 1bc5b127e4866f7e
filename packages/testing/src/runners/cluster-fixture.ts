import type { KubeConfig } from '@kubernetes/client-node';
import { Operator, type KubernetesClient, type ResourceType } from '@steersman/core';
import { Namespace } from '@steersman/core/kinds';
import { crdsOf, typeOfCrd, type CrdSource } from '../cluster/crds.ts';
import { assertNoRefusals } from '../cluster/rbac.ts';
import { TestCluster, type TestClusterOptions } from '../cluster/test-cluster.ts';
import {
  checkedPodFields,
  type ObjectFilter,
  type PodBehaviour,
  type PodFilter,
} from '../nodes/pod-rules.ts';
import type { FaultProxy } from '../proxy/fault-proxy.ts';
import { runAll } from '../run-all.ts';
import { setEnvironment } from './shared-cluster.ts';

/** Options of `useTestCluster`. */
export interface UseTestClusterOptions {
  /** Installed before the first test. Their objects in a test's namespace are removed after that test. */
  crds?: readonly CrdSource[];
  /** Keeps workloads ready: those in each test's namespace or, on a cluster of this file's own, all. */
  simulateWorkloads?: boolean;
  /** Gives this file a cluster of its own with so many simulated nodes, on which workloads get real Pods. */
  nodes?: number;
  /** Gives this file a local cluster of its own, which may be restarted or have other options. */
  dedicated?: boolean | TestClusterOptions;
  /**
   * `start` runs each Operator with just its generated RBAC, and a request that is refused fails the test.
   * The file gets a cluster of its own, with `OwnerReferencesPermissionEnforcement` on.
   */
  rbac?: boolean;
}

/** What `useTestCluster` returns. Read its properties inside a test or a hook. */
export interface ClusterFixture {
  readonly cluster: TestCluster;
  /** An administrator's access. */
  readonly kubeConfig: KubeConfig;
  /** The current test's own namespace. */
  readonly namespace: string;
  /** An administrator's client, with `namespace` as its default. */
  readonly client: KubernetesClient;
  /** Runs `cleanup` after the test, the last one first. From `beforeAll`, it runs after the last test. */
  readonly defer: (cleanup: () => unknown) => void;
  /** Starts an operator, and stops it after the test. */
  readonly start: <T extends { start(): unknown; stop(): unknown }>(operator: T) => Promise<T>;
  /** Starts a fault proxy, and stops it after the test. */
  readonly startProxy: (options?: { kubeConfig?: KubeConfig }) => Promise<FaultProxy>;
  /** `cluster.simulatePods` for the test's namespace, until the test ends or the returned function is called. */
  readonly simulatePods: (filter: PodFilter, behaviour: PodBehaviour) => () => void;
  /** `cluster.holdVolumes` for the test's namespace, until the test ends or the returned function is called. */
  readonly holdVolumes: (filter?: ObjectFilter) => () => void;
  /** `cluster.loseNode`. The node is restored after the test. */
  readonly loseNode: (name: string) => Promise<void>;
}

type RegisterHook = (hook: () => Promise<void>, timeout: number) => unknown;

/** What the fixture needs of a test runner. */
export interface TestRunner {
  readonly beforeAll: RegisterHook;
  readonly beforeEach: RegisterHook;
  readonly afterEach: RegisterHook;
  readonly afterAll: RegisterHook;
  /** The cluster for a file that asks for none of its own. The fixture calls its `stop`. */
  readonly sharedCluster: () => TestCluster | Promise<TestCluster>;
}

/** Long enough for a first download. */
const SET_UP_TIMEOUT = 600_000;
const HOOK_TIMEOUT = 60_000;

/** `useTestCluster`, on the hooks of any test runner. */
export function useClusterFixture(runner: TestRunner, options: UseTestClusterOptions): ClusterFixture {
  const { beforeAll, beforeEach, afterEach, afterAll } = runner;
  let cluster: TestCluster | undefined;
  let test: { namespace: string; client: KubernetesClient; cleanups: (() => unknown)[] } | undefined;
  let types: ResourceType[] = [];
  const proxies = new Set<FaultProxy>();
  const fileCleanups: (() => unknown)[] = [];

  const fixture: ClusterFixture = {
    get cluster() {
      return cluster ?? tooEarly('cluster');
    },
    get kubeConfig() {
      return (cluster ?? tooEarly('kubeConfig')).kubeConfig;
    },
    get namespace() {
      return (test ?? tooEarly('namespace')).namespace;
    },
    get client() {
      return (test ?? tooEarly('client')).client;
    },
    defer: (cleanup) => void (test?.cleanups ?? fileCleanups).unshift(cleanup),
    start: async (operator) => {
      if (options.rbac && operator instanceof Operator) {
        const refusals = await fixture.cluster.restrictToRbac(operator, test?.namespace ?? 'default');
        fixture.defer(() => assertNoRefusals(refusals));
      }
      // First, so that an operator whose start hangs or fails halfway is stopped too.
      fixture.defer(() => operator.stop());
      await operator.start();
      return operator;
    },
    startProxy: async (proxyOptions) => {
      const proxy = await fixture.cluster.startProxy(proxyOptions);
      proxies.add(proxy);
      fixture.defer(() => proxies.delete(proxy) && proxy.stop());
      return proxy;
    },
    simulatePods: (filter, behaviour) => {
      const namespace = test?.namespace;
      const scoped: PodFilter =
        typeof filter === 'function'
          ? (pod) => (!namespace || pod.metadata.namespace === namespace) && filter(pod)
          : { namespace, ...checkedPodFields(filter) };
      return deferred(fixture.cluster.simulatePods(scoped, behaviour));
    },
    holdVolumes: (filter) => deferred(fixture.cluster.holdVolumes({ namespace: test?.namespace, ...filter })),
    loseNode: async (name) => {
      await fixture.cluster.loseNode(name);
      fixture.defer(() => fixture.cluster.restoreNode(name));
    },
  };
  const deferred = (undo: () => void) => {
    fixture.defer(undo);
    return undo;
  };

  beforeAll(async () => {
    const dedicated = dedicatedOptions(options);
    const crds = (options.crds ?? []).flatMap(crdsOf);
    types = crds.map((crd) => typeOfCrd(crd)).filter(({ scope }) => scope === 'Namespaced');
    const started = await (dedicated ? TestCluster.start(dedicated) : runner.sharedCluster());
    fixture.defer(() => started.stop());
    fixture.defer(setEnvironment({ KUBECONFIG: started.kubeConfigPath }));
    await started.installCrds(...crds);
    cluster = started;
  }, SET_UP_TIMEOUT);

  beforeEach(async () => {
    // If the set-up has failed, the runner reports that.
    if (!cluster) return;
    const namespace = await cluster.createNamespace();
    const client = cluster.client.inNamespace(namespace);
    test = { namespace, client, cleanups: [] };
    // Deleting a namespace takes the server a request or two for every kind, in vain if it is thrown away.
    // On nodes, though, an earlier test's Pods would take room and host ports.
    if (!cluster.isLocal || cluster.nodeNames.length > 0)
      fixture.defer(() => client.delete(Namespace, namespace));
    fixture.defer(() => Promise.all(types.map((type) => removeAll(client, type))));
    // An operator may make namespaces of its own, but on a shared cluster the others are those of other files.
    const simulated = dedicatedOptions(options) ? {} : { namespace };
    if (options.simulateWorkloads) fixture.defer(cluster.simulateWorkloads(simulated));
  }, HOOK_TIMEOUT);

  afterEach(async () => {
    const finished = test;
    // An operator could not finish its runs, and so could not stop, while a request of its is held.
    for (const proxy of proxies) proxy.clearRules();
    try {
      await runAll(drain(finished?.cleanups ?? []));
    } finally {
      if (test === finished) test = undefined;
    }
  }, HOOK_TIMEOUT);

  afterAll(() => runAll(drain(fileCleanups)), HOOK_TIMEOUT);
  return fixture;
}

/** The options of the file's own cluster, or `undefined` if it can use the shared one. */
function dedicatedOptions({ dedicated, nodes, rbac }: UseTestClusterOptions): TestClusterOptions | undefined {
  if (!dedicated && !nodes && !rbac) return undefined;
  const options = { nodes, ...(typeof dedicated === 'object' && dedicated) };
  const admissionPlugins = new Set(options.admissionPlugins);
  // The plugin learns of new kinds only every 30 s, so on a shared cluster it would refuse a file's own for that long.
  if (rbac) admissionPlugins.add('OwnerReferencesPermissionEnforcement');
  return { ...options, admissionPlugins: [...admissionPlugins] };
}

/** Yields the items, those that are added meanwhile included. */
function* drain<T>(items: T[]): Generator<T> {
  while (items.length > 0) yield items.shift() as T;
}

function tooEarly(property: string): never {
  throw new Error(
    `"${property}" of useTestCluster() is only available while a test runs. Keep the returned object, and read it inside a test. ` +
      'Concurrent tests are not supported.',
  );
}

/** Removes a test's objects, so that a later operator that watches all namespaces does not meet them. */
async function removeAll(client: KubernetesClient, type: ResourceType): Promise<void> {
  const unlessGone = (error: { code?: unknown }) => {
    if (error.code !== 404) throw error;
    return [];
  };
  const objects = await client.list(type).catch(unlessGone);
  for (let at = 0; at < objects.length; at += 16) {
    const removals = objects.slice(at, at + 16).map(async (object) => {
      // The operator that would release them has stopped.
      if ((await client.delete(type, object)) === 'terminating') {
        await client.patch(type, object, { metadata: { finalizers: null } }).catch(unlessGone);
      }
    });
    await Promise.all(removals);
  }
}
