// What the checks share that play a kubelet.
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { ServiceAccount } from '@steersman/core/kinds';

/** Writes the files of a pod's service account into `folder`. */
export async function writeAccount(cluster, { name, namespace }, folder) {
  const client = cluster.client.inNamespace(namespace);
  const { status } = await client.createSubresource(ServiceAccount, name, 'token', { spec: {} });
  const authority = Buffer.from(cluster.kubeConfig.getCurrentCluster().caData, 'base64');
  mkdirSync(folder, { recursive: true });
  for (const [file, content] of Object.entries({ token: status.token, 'ca.crt': authority, namespace }))
    writeFileSync(path.join(folder, file), content);
}

/** The variables of a pod of this template, with references to annotations and to earlier variables filled in. */
export function environmentOf(cluster, { metadata, spec }) {
  const { hostname, port } = new URL(cluster.kubeConfig.getCurrentCluster().server);
  const variables = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
  for (const { name, value, valueFrom } of spec.containers[0].env) {
    variables[name] = valueFrom
      ? metadata.annotations[/'(.*)'/.exec(valueFrom.fieldRef.fieldPath)[1]]
      : value.replace(/\$\((\w+)\)/g, (_, earlier) => variables[earlier]);
  }
  // The process shares this machine's network.
  return { ...variables, STEERSMAN_HOST: '127.0.0.1', STEERSMAN_PORT: '0', STEERSMAN_EXPLAIN_PORT: '0' };
}
