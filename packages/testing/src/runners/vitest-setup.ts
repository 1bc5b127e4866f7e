import { startSharedCluster, stopSharedCluster } from './shared-cluster.ts';

/** Vitest's `globalSetup`. It starts the cluster that the run shares, and returns the teardown. */
export async function setup(): Promise<() => Promise<void>> {
  await startSharedCluster();
  return stopSharedCluster;
}
