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

/**
 * Starts the cluster that a test run shares, or connects to the context in `STEERSMAN_TEST_CONTEXT`, and points
 * `KUBECONFIG` at it. Call it from a `globalSetup` of your own to pass options.
 */
export async function startSharedCluster(options: TestClusterOptions = {}): Promise<TestCluster> {
  const context = process.env['STEERSMAN_TEST_CONTEXT'];
  const cluster = context ? await TestCluster.connect({ context }) : await TestCluster.start(options);
  const restore = setEnvironment({
    [HANDLE_VARIABLE]: JSON.stringify(cluster.handle),
    KUBECONFIG: cluster.kubeConfigPath,
  });
  globals[STOP] = () => {
    restore();
    return cluster.stop();
  };
  if (context) {
    await cluster.installCrds(...(options.crds ?? [])).catch(async (error: unknown) => {
      await stopSharedCluster();
      throw error;
    });
  }
  return cluster;
}

/** Stops the cluster of {@link startSharedCluster}. */
export async function stopSharedCluster(): Promise<void> {
  const stop = globals[STOP];
  delete globals[STOP];
  await stop?.();
}

/** How a worker reaches the shared cluster. */
export function sharedClusterHandle(): ClusterHandle {
  const handle = process.env[HANDLE_VARIABLE];
  if (handle) return JSON.parse(handle) as ClusterHandle;
  throw new Error(
    "No shared cluster is running. Add preset: '@steersman/testing' to the Jest project that runs this file, " +
      'or use useTestCluster({ dedicated: true }).',
  );
}
