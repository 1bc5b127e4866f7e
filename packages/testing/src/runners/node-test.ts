import { after, before, beforeEach, type TestContext } from 'node:test';
import {
  useClusterFixture,
  type ClusterFixture,
  type TestRunner,
  type UseTestClusterOptions,
} from './cluster-fixture.ts';
import { findSharedCluster, openCluster } from './shared-cluster.ts';

export type { ClusterFixture, UseTestClusterOptions };

/**
 * Gives a `node:test` file a cluster, and each of its tests a namespace. Call it at the top.
 * The file starts a cluster of its own, unless the run has called `startSharedCluster`.
 */
export function useTestCluster(options: UseTestClusterOptions = {}): ClusterFixture {
  let endTest = async () => {};
  let isInTest = false;
  const runner: TestRunner = {
    beforeAll: (hook, timeout) => before(hook, { timeout }),
    afterAll: (hook, timeout) => after(hook, { timeout }),
    afterEach: (hook) => (endTest = hook),
    beforeEach(hook, timeout) {
      const beginTest = async (context: unknown) => {
        // Subtests inherit this hook. They share the namespace of the test that is still running around them.
        if (isInTest) return;
        isInTest = true;
        // Unlike afterEach, this also runs for a test that skips itself.
        (context as TestContext).after(() => endTest().finally(() => (isInTest = false)), { timeout });
        await hook();
      };
      beforeEach(beginTest, { timeout });
    },
    sharedCluster: () => findSharedCluster() ?? openCluster({}),
  };
  return useClusterFixture(runner, options);
}
