export { useTestCluster, type ClusterFixture, type UseTestClusterOptions } from './use-test-cluster.ts';
