export type { ClusterFixture, UseTestClusterOptions } from '../runners/cluster-fixture.ts';
export { useTestCluster } from './use-test-cluster.ts';
