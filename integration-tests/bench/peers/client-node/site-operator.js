// The benchmark's Site operator, written by hand on the informers and API classes of @kubernetes/client-node.
import * as k8s from '@kubernetes/client-node';

const WORKERS = 32;
const SITES = { group: 'bench.example.com', version: 'v1', plural: 'sites' };

const kubeConfig = new k8s.KubeConfig();
kubeConfig.loadFromDefault();
const core = kubeConfig.makeApiClient(k8s.CoreV1Api);
const apps = kubeConfig.makeApiClient(k8s.AppsV1Api);
const custom = kubeConfig.makeApiClient(k8s.CustomObjectsApi);
const objects = k8s.KubernetesObjectApi.makeApiClient(kubeConfig);

const waiting = new Set();
const running = new Set();
let isSynced = false;

function enqueue(key) {
  if (key !== undefined) waiting.add(key);
  for (const next of isSynced ? waiting : []) {
    if (running.size >= WORKERS) return;
    if (running.has(next)) continue;
    waiting.delete(next);
    running.add(next);
    void reconcile(...next.split('/'))
      .catch(() => setTimeout(enqueue, 1000, next))
      .finally(() => running.delete(next) && enqueue());
  }
}

function cache(path, list) {
  const informer = k8s.makeInformer(kubeConfig, path, list);
  informer.on('change', ({ metadata }) => enqueue(`${metadata.namespace}/${metadata.name}`));
  informer.on('error', () => setTimeout(() => void informer.start(), 1000));
  return informer;
}

const caches = {
  Site: cache('/apis/bench.example.com/v1/sites', () => custom.listClusterCustomObject(SITES)),
  ConfigMap: cache('/api/v1/configmaps', () => core.listConfigMapForAllNamespaces()),
  Secret: cache('/api/v1/secrets', () => core.listSecretForAllNamespaces()),
  Deployment: cache('/apis/apps/v1/deployments', () => apps.listDeploymentForAllNamespaces()),
};

const contains = (actual, wanted) =>
  typeof wanted === 'object'
    ? Object.entries(wanted).every(([key, value]) => contains(actual?.[key], value))
    : actual === wanted;

async function keep(apiVersion, kind, content) {
  const { name, namespace } = content.metadata;
  if (contains(caches[kind].get(name, namespace), content)) return;
  const apply = k8s.PatchStrategy.ServerSideApply;
  await objects.patch({ apiVersion, kind, ...content }, undefined, undefined, 'site-operator', true, apply);
}

async function reconcile(namespace, name) {
  const site = caches.Site.get(name, namespace);
  if (!site) return;
  const { uid, generation } = site.metadata;
  const labels = { app: name };
  const ownerReferences = [{ apiVersion: 'bench.example.com/v1', kind: 'Site', name, uid, controller: true }];
  const metadata = { name, namespace, labels, ownerReferences };
  const web = {
    name: 'web',
    image: 'nginx:1.27',
    ports: [{ containerPort: 80 }],
    volumeMounts: [{ name: 'html', mountPath: '/usr/share/nginx/html' }],
  };
  const template = {
    metadata: { labels },
    spec: { containers: [web], volumes: [{ name: 'html', configMap: { name } }] },
  };
  await keep('v1', 'ConfigMap', { metadata, data: { 'index.html': site.spec.html } });
  await keep('v1', 'Secret', { metadata, data: { token: btoa(uid) } });
  await keep('apps/v1', 'Deployment', {
    metadata,
    spec: { replicas: site.spec.replicas, selector: { matchLabels: labels }, template },
  });
  if (site.status?.observedGeneration === generation) return;
  await custom.patchNamespacedCustomObjectStatus(
    { ...SITES, namespace, name, body: { status: { observedGeneration: generation } } },
    k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.MergePatch),
  );
}

await Promise.all(Object.values(caches).map((informer) => informer.start()));
isSynced = true;
enqueue();
