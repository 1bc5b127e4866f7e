import { homedir } from 'node:os';
import { findKubeConfig, type KubeConfigLike } from '../client/auth/kube-config.ts';

/** The default kubeconfig, with `context` in place of its current one. */
export function kubeConfigAt(context: string | undefined): KubeConfigLike {
  const { clusters, users, contexts, currentContext } = findKubeConfig(process.env, homedir(), '', context);
  return {
    getClusters: () => clusters,
    getUsers: () => users,
    getContexts: () => contexts,
    getCurrentContext: () => currentContext,
  };
}
