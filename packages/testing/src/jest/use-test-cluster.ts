import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import {
  useClusterFixture,
  type ClusterFixture,
  type UseTestClusterOptions,
} from '../runners/cluster-fixture.ts';
import { attachSharedCluster } from '../runners/shared-cluster.ts';

/** Connects a Jest test file to the run's cluster, and gives each of its tests a namespace. Call it at the top. */
export function useTestCluster(options: UseTestClusterOptions = {}): ClusterFixture {
  const remedy = "Add preset: '@steersman/testing' to the Jest project that runs this file";
  const sharedCluster = () => attachSharedCluster(remedy);
  return useClusterFixture({ beforeAll, beforeEach, afterEach, afterAll, sharedCluster }, options);
}
