import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import {
  useClusterFixture,
  type ClusterFixture,
  type UseTestClusterOptions,
} from '../runners/cluster-fixture.ts';
import { attachSharedCluster } from '../runners/shared-cluster.ts';

/**
 * Connects a Jest test file to the run's cluster, and gives each of its tests a namespace. Call it at the top.
 *
 * @example
 * ```ts
 * import { ConfigMap } from '@steersman/core/kinds';
 * import { useTestCluster } from '@steersman/testing/jest';
 * import { expect, test } from '@jest/globals';
 *
 * const env = useTestCluster();
 *
 * test('has a namespace of its own', async () => {
 *   const created = await env.client.create(ConfigMap, { metadata: { name: 'settings' } });
 *   expect(created.metadata.namespace).toBe(env.namespace);
 * });
 * ```
 */
export function useTestCluster(options: UseTestClusterOptions = {}): ClusterFixture {
  const remedy = "Add preset: '@steersman/testing' to the Jest project that runs this file";
  const sharedCluster = () => attachSharedCluster(remedy);
  return useClusterFixture({ beforeAll, beforeEach, afterEach, afterAll, sharedCluster }, options);
}
