import { TestCluster, type ClusterHandle, type TestClusterOptions } from '../cluster/test-cluster.ts';

const HANDLE_VARIABLE = 'STEERSMAN_TEST_SHARED_CLUSTER';

// Jest may load the set-up and the teardown as separate copies of this module.
const STOP = Symbol.for('@steersman/testing/stop-shared-cluster');
const globals = globalThis as { [STOP]?: () => Promise<void> };

/** Sets environment variables, and returns a function that puts them back. */
export function setEnvironment(variables: Record<string, string>): () => void {
  const before = Object.keys(variables).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, variables);
  return () => {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
}

/** Connects to the context in `STEERSMAN_TEST_CONTEXT`, or else starts a local cluster. */
export async function openCluster(options: TestClusterOptions): Promise<TestCluster> {
  const context = process.env['STEERSMAN_TEST_CONTEXT'];
  if (!context) return TestCluster.start(options);
  const cluster = await TestCluster.connect({ context });
  await cluster.installCrds(...(options.crds ?? [])).catch(async (error: unknown) => {
    await cluster.stop();
    throw error;
  });
  return cluster;
}

/**
 * Starts the cluster that a test run shares, or connects to the context in `STEERSMAN_TEST_CONTEXT`, and points
 * `KUBECONFIG` at it. Call it from a `globalSetup` of your own to pass options.
 */
export async function startSharedCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  const cluster = await openCluster(options);
  const restore = setEnvironment({
    [HANDLE_VARIABLE]: JSON.stringify(cluster.handle),
    KUBECONFIG: cluster.kubeConfigPath,
  });
  globals[STOP] = () => {
    restore();
    return cluster.stop();
  };
  return cluster;
}

/** Stops the cluster of {@link startSharedCluster}. */
export async function stopSharedCluster(): Promise<void> {
  const stop = globals[STOP];
  delete globals[STOP];
  await stop?.();
}

/** The shared cluster, if this process or one that started it has called {@link startSharedCluster}. */
export function findSharedCluster(): TestCluster | undefined {
  const handle = process.env[HANDLE_VARIABLE];
  return handle ? TestCluster.attach(JSON.parse(handle) as ClusterHandle) : undefined;
}

/** The shared cluster. If there is none, the error gives `remedy`, which tells how to set up the test runner. */
export function attachSharedCluster(remedy: string): TestCluster {
  const cluster = findSharedCluster();
  if (cluster) return cluster;
  throw new Error(`No shared cluster is running. ${remedy}, or use useTestCluster({ dedicated: true }).`);
}
