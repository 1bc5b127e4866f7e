export { stopSharedCluster as default } from '../runners/shared-cluster.ts';
