// Does with a bundle what OLM's controllers do, and plays the kubelet for its Deployment.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { untypedResource } from '@steersman/core';
import { issueCertificate } from '@steersman/core/extension';
import { CustomResourceDefinition, Deployment, Service } from '@steersman/core/kinds';
import { parse } from 'yaml';
import { environmentOf } from '../pod.js';

const olmKind = (kind) => untypedResource({ apiVersion: 'operators.coreos.com/v1alpha1', kind });
export const [Csv, Subscription] = ['ClusterServiceVersion', 'Subscription'].map(olmKind);

/** The configuration in which OLM puts a webhook of this type. */
export const configurationOf = (type) =>
  untypedResource({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: type.replace('AdmissionWebhook', 'WebhookConfiguration'),
    scope: 'Cluster',
  });

/**
 * Installs the bundle into `namespace`, or upgrades to it, for an OperatorGroup of `targets`. No targets mean all
 * namespaces. Resolves to a function that starts a pod.
 */
export async function install(cluster, bundle, namespace, targets) {
  const client = cluster.client.inNamespace(namespace);
  const files = readdirSync(path.join(bundle, 'manifests')).map((file) =>
    path.join(bundle, 'manifests', file),
  );
  await cluster.installCrds(...files.filter((file) => file.endsWith('.customresourcedefinition.yaml')));
  const written = parse(
    readFileSync(
      files.find((file) => file.endsWith('.clusterserviceversion.yaml')),
      'utf8',
    ),
  );
  const { metadata, spec } = await client.apply(Csv, written);
  const { permissions, clusterPermissions = [], deployments } = spec.install.spec;
  const [{ name, label, spec: deploymentSpec }] = deployments;
  await client.apply(Subscription, {
    metadata: { name: 'mine' },
    spec: { name, source: 'a', sourceNamespace: 'a' },
  });

  const [{ rules }] = permissions;
  const account = await cluster.serviceAccount({
    name,
    namespace,
    rules,
    rulesIn: Object.fromEntries(targets.map((target) => [target, rules])),
    clusterRules: [...clusterPermissions.flatMap((each) => each.rules), ...(targets.length > 0 ? [] : rules)],
  });

  // The local control plane has no network for Services, so this one leads to loopback.
  const service = `${name}-service`;
  await client.apply(Service, {
    metadata: { name: service },
    spec: { type: 'ExternalName', externalName: '127.0.0.1' },
  });
  const period = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 86_400_000) };
  const { authority, cert, key } = await issueCertificate([`${service}.${namespace}.svc`], period);
  const labels = { 'olm.owner': metadata.name, 'olm.owner.namespace': namespace };
  for (const type of ['MutatingAdmissionWebhook', 'ValidatingAdmissionWebhook'].map(configurationOf))
    for (const old of await client.list(type, { labelSelector: 'olm.owner' })) await client.delete(type, old);
  for (const definition of spec.webhookdefinitions) {
    const { type, generateName, containerPort: port, webhookPath, conversionCRDs = [], ...rest } = definition;
    const { deploymentName: _deployment, targetPort: _port, ...fields } = rest;
    const clientConfig = {
      service: { name: service, namespace, port, path: webhookPath },
      caBundle: btoa(authority),
    };
    for (const crd of conversionCRDs)
      await client.patch(CustomResourceDefinition, crd, {
        spec: { conversion: { webhook: { clientConfig } } },
      });
    if (type === 'ConversionWebhook') continue;
    const byName = { key: 'kubernetes.io/metadata.name', operator: 'In', values: targets };
    const namespaceSelector = targets.length > 0 ? { matchExpressions: [byName] } : undefined;
    await client.create(configurationOf(type), {
      metadata: {
        generateName: `${generateName}-`,
        labels: { ...labels, 'olm.webhook-description-generate-name': generateName },
      },
      webhooks: [{ ...fields, name: generateName, clientConfig, namespaceSelector }],
    });
  }

  const { template } = deploymentSpec;
  template.metadata.annotations = { ...metadata.annotations, 'olm.targetNamespaces': targets.join(',') };
  const ownerReferences = [
    { apiVersion: Csv.apiVersion, kind: Csv.kind, name: metadata.name, uid: metadata.uid },
  ];
  await client.apply(Deployment, {
    metadata: { name, labels: { ...label, ...labels }, ownerReferences },
    spec: deploymentSpec,
  });

  // The pod's files are below `root`. OLM mounts the certificate at this path, and without the CA's.
  const root = `${bundle}-pod`;
  const mounted = path.join(root, '/tmp/k8s-webhook-server/serving-certs');
  mkdirSync(mounted, { recursive: true });
  writeFileSync(path.join(mounted, 'tls.crt'), cert);
  writeFileSync(path.join(mounted, 'tls.key'), key);
  const env = { ...environmentOf(cluster, template), KUBECONFIG: path.join(root, 'kubeconfig') };
  env.OLM_CERTIFICATE_FOLDER = path.join(root, env.OLM_CERTIFICATE_FOLDER);
  writeFileSync(env.KUBECONFIG, account.exportConfig());
  return (program) => {
    const child = spawn(process.execPath, [program], { env, stdio: ['ignore', 'pipe', 'inherit'] });
    const closed = once(child, 'close');
    const pod = { log: '', stop: () => (child.kill(), closed) };
    child.stdout.on('data', (chunk) => (pod.log += chunk));
    return pod;
  };
}
