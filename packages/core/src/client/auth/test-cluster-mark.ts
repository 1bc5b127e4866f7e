import { Namespace } from '../../resource/kinds.ts';
import type { KubernetesClient } from '../client.ts';
import { isApiError } from '../errors.ts';

/** On the namespace `default`. Its value is that namespace's UID, so a copy in another cluster proves nothing. */
const MARK = 'testing.steersman.dev/local-cluster';

/** Records that this control plane is a throwaway on this machine. Only `TestCluster.start` may say so. */
export async function markAsTestCluster(client: KubernetesClient): Promise<void> {
  await client.edit(Namespace, 'default', ({ metadata }) => {
    metadata.annotations = { ...metadata.annotations, [MARK]: metadata.uid ?? '' };
  });
}

/** Whether the cluster bears that mark. An address on loopback is no proof: kind and port-forwards have one too. */
export async function isTestCluster(client: KubernetesClient): Promise<boolean> {
  try {
    const metadata = (await client.get(Namespace, 'default'))?.metadata;
    return metadata?.uid !== undefined && metadata.annotations?.[MARK] === metadata.uid;
  } catch (error) {
    if (isApiError(error, 403)) return false;
    throw error;
  }
}
