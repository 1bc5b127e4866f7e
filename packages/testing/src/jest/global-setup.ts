import { startSharedCluster } from '../runners/shared-cluster.ts';

/** Jest's `globalSetup`. Jest calls it only if a test file of its project is to run. */
export default async function globalSetup(): Promise<void> {
  await startSharedCluster();
}
