// A dynamic import of the package itself would keep a bundler from dropping the rest of it.
export { KubeConfig } from '@kubernetes/client-node';
