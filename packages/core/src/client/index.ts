export type { KubernetesClient } from './client.ts';
export type {
  DeleteOptions,
  ListOptions,
  MergePatch,
  Propagation,
  Target,
  WriteOptions,
} from './request-options.ts';
export type { WatchEvent } from './reads.ts';
export { createClient, type ClientOptions, type StandaloneClient } from './create-client.ts';
export { ApiError, ConnectionError, isApiError, type StatusCause } from './errors.ts';
export type { KubeConfigSource } from './auth/kube-config.ts';
export type { JsonPatchOperation } from './write.ts';
