export type {
  DeleteOptions,
  KubernetesClient,
  ListOptions,
  MergePatch,
  Propagation,
  Target,
  WriteOptions,
} from './client.ts';
export type { WatchEvent } from './reads.ts';
export { createClient, type ClientOptions, type StandaloneClient } from './create-client.ts';
export { ApiError, ConnectionError, isApiError, type StatusCause } from './errors.ts';
export type { KubeConfigSource } from './kube-config.ts';
export type { JsonPatchOperation } from './write.ts';
