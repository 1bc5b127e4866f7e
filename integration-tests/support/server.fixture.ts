import { VersionApi, type KubeConfig } from '@kubernetes/client-node';

/** The 34 of Kubernetes 1.34. */
export async function minorVersion(kubeConfig: KubeConfig): Promise<number> {
  return Number.parseInt((await kubeConfig.makeApiClient(VersionApi).getCode()).minor);
}
