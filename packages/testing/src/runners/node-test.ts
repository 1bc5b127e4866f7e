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
 *
 * Node starts top-level `before` hooks at once, side by side. Await the result if one of yours needs the cluster.
 */
export function useTestCluster(
  options: UseTestClusterOptions = {},
): ClusterFixture & PromiseLike<ClusterFixture> {
  let started: Promise<void> | undefined;
  let setUp = async () => {};
  let endTest = async () => {};
  let isInTest = false;
  const runner: TestRunner = {
    beforeAll(hook, timeout) {
      setUp = () => (started ??= hook());
      before(setUp, { timeout });
    },
    // If a filter leaves no test, Node gets here while the cluster is still starting.
    afterAll: (hook, timeout) => after(() => Promise.allSettled([started]).then(hook), { timeout }),
    afterEach: (hook) => (endTest = hook),
    beforeEach(hook, timeout) {
      const beginTest = async (context: unknown) => {
        // Subtests inherit this hook. They share the namespace of the test that is still running around them.
        if (isInTest) return;
        isInTest = true;
        // Unlike afterEach, this also runs for a test that skips itself.
        (context as TestContext).after(() => endTest().finally(() => (isInTest = false)), { timeout });
        await setUp();
        await hook();
      };
      beforeEach(beginTest, { timeout });
    },
    sharedCluster: () => findSharedCluster() ?? openCluster({}),
  };
  const fixture = useClusterFixture(runner, options);
  const then: PromiseLike<ClusterFixture>['then'] = (...callbacks) =>
    setUp()
      .then(() => fixture)
      .then(...callbacks);
  // oxlint-disable-next-line unicorn/no-thenable -- The fixture itself stays plain, so that awaiting it ends.
  return Object.assign(Object.create(fixture) as ClusterFixture, { then });
}
