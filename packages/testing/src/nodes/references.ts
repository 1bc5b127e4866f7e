import type { KubernetesClient } from '@steersman/core';
import { ConfigMap, Secret, type Pod } from '@steersman/core/kinds';
import type { Container, Intent } from './pod-status.ts';

interface Reference {
  type: typeof ConfigMap | typeof Secret;
  name?: string | undefined;
  key?: string;
  items?: { key: string }[];
  optional?: boolean;
}

/** Every namespace of a full cluster has this ConfigMap. The controller that makes it does not run here. */
const ROOT_CA = 'kube-root-ca.crt';

/** Why a kubelet could not start the container: it needs a ConfigMap, a Secret or a key that is missing. */
export async function missingReference(
  client: KubernetesClient,
  pod: Pod,
  { env = [], envFrom = [] }: Container,
): Promise<Intent['obstacle']> {
  const volumes = pod.spec?.volumes ?? [];
  const ofVolumes = [
    ...volumes.map(({ configMap, secret }) => [configMap, secret && { ...secret, name: secret.secretName }]),
    ...volumes.flatMap(({ projected }) => projected?.sources ?? []).map((s) => [s.configMap, s.secret]),
  ];
  const ofVariables = [
    ...env.map(({ valueFrom }) => [valueFrom?.configMapKeyRef, valueFrom?.secretKeyRef]),
    ...envFrom.map(({ configMapRef, secretRef }) => [configMapRef, secretRef]),
  ];
  for (const [reason, pairs] of [
    ['ContainerCreating', ofVolumes],
    ['CreateContainerConfigError', ofVariables],
  ] as const) {
    for (const [configMap, secret] of pairs) {
      const reference = configMap ? { ...configMap, type: ConfigMap } : { ...secret, type: Secret };
      const message = await problemWith(client, pod.metadata.namespace, reference);
      if (message) return { reason, message };
    }
  }
  return undefined;
}

async function problemWith(
  client: KubernetesClient,
  namespace: string | undefined,
  { type, name, key, items = [], optional }: Reference,
): Promise<string | undefined> {
  if (!name || optional || name === ROOT_CA) return undefined;
  const object = await client.get(type as typeof ConfigMap, { namespace, name });
  if (!object) return `${type.kind.toLowerCase()} "${name}" not found`;
  const present = { ...object.data, ...object.binaryData };
  const missing = (key ? [{ key }] : items).find((item) => !Object.hasOwn(present, item.key));
  return missing && `couldn't find key ${missing.key} in ${type.kind} ${namespace}/${name}`;
}
