import { isReady, type KubernetesClient } from '@steersman/core';
import { Pod } from '@steersman/core/kinds';
import { waitFor } from '../wait-for.ts';

export const labels = { app: 'app' };
export const metadata = { name: 'app' };

export function podSpec(image = 'app:1') {
  return { containers: [{ name: 'main', image }] };
}

/** The spec of a Deployment, a StatefulSet or a DaemonSet. */
export function workloadSpec(image?: string) {
  return { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec(image) } };
}

export const claimSpec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };

export function readyPod(client: KubernetesClient, name = 'app') {
  return waitFor(
    () => client.get(Pod, name),
    (pod) => isReady(pod).met,
  );
}

export function evict(client: KubernetesClient, name: string) {
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } };
  return client.createSubresource(Pod, name, 'eviction', eviction);
}
