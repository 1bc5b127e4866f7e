import { afterAll, afterEach, beforeAll, beforeEach } from 'vitest';
import { useClusterFixture, type ClusterFixture, type UseTestClusterOptions } from './cluster-fixture.ts';
import { attachSharedCluster } from './shared-cluster.ts';

export type { ClusterFixture, UseTestClusterOptions };

/** Connects a Vitest test file to the run's cluster, and gives each of its tests a namespace. Call it at the top. */
export function useTestCluster(options: UseTestClusterOptions = {}): ClusterFixture {
  const remedy =
    "Add globalSetup: '@steersman/testing/vitest-setup' to the Vitest project that runs this file";
  const sharedCluster = () => attachSharedCluster(remedy);
  return useClusterFixture({ beforeAll, beforeEach, afterEach, afterAll, sharedCluster }, options);
}
