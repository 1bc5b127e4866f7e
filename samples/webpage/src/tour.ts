import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { getCondition, Operator, type KubernetesClient } from '@steersman/core';
import { ConfigMap, Deployment, EventsV1Event, Ingress, Service } from '@steersman/core/kinds';
import { TestCluster, waitFor } from '@steersman/testing';
import { WebPageReconciler } from './reconciler.ts';
import { WebPage } from './web-page.ts';

const step = (title: string): void => console.log(`\n${title}`);
const seen = (fact: string): void => console.log(`  ✓ ${fact}`);

async function tour(client: KubernetesClient): Promise<void> {
  const html = async () => (await client.get(ConfigMap, 'hello'))?.data?.['index.html'];
  const podTemplate = async () => JSON.stringify((await client.get(Deployment, 'hello'))?.spec?.template);
  const readyPage = (generation: number) =>
    waitFor(
      () => client.get(WebPage, 'hello'),
      (page) =>
        page?.status?.observedGeneration === generation && getCondition(page, 'Ready')?.status === 'True',
    );
  const dependents = async () => {
    const objects = [ConfigMap, Deployment, Service, Ingress].map((type) =>
      client.get<ConfigMap | Deployment | Service | Ingress>(type, 'hello'),
    );
    return (await Promise.all(objects)).flatMap((object) => object?.kind ?? []);
  };

  step('1. Create the WebPage "hello"');
  await client.create(WebPage, { metadata: { name: 'hello' }, spec: { html: '<h1>Hello</h1>' } });
  const page = await readyPage(1);
  seen(`It is Ready at ${page.status?.url}, with: ${(await dependents()).join(', ')}`);

  step('2. Edit it: new content, and exposed');
  const oldTemplate = await podTemplate();
  await client.patch(WebPage, 'hello', { spec: { html: '<h1>Hello again</h1>', exposed: true } });
  await readyPage(2);
  seen(`The ConfigMap holds ${await html()}`);
  await waitFor(podTemplate, (template) => template !== oldTemplate);
  seen('The pod template has changed, which rolls the pods');
  seen(`An Ingress leads to ${(await waitFor(() => client.get(Ingress, 'hello'))).spec?.rules?.[0]?.host}`);

  step('3. Drift: someone overwrites the ConfigMap and deletes the Service');
  await client.patch(ConfigMap, 'hello', { data: { 'index.html': 'defaced' } });
  await client.delete(Service, 'hello');
  seen(`The ConfigMap is repaired: ${await waitFor(html, (content) => content !== 'defaced')}`);
  await waitFor(() => client.get(Service, 'hello'));
  seen('The Service is back');

  step('4. Delete the WebPage');
  await client.delete(WebPage, 'hello');
  const event = await waitFor(async () =>
    (await client.list(EventsV1Event)).find(({ reason }) => reason === 'Withdrawn'),
  );
  seen(`The finalizer held it until cleanup() had run, which recorded: ${event.note}`);
  await waitFor(dependents, (kinds) => kinds.length === 0);
  seen('The garbage collector has removed its dependents');
}

const { values } = parseArgs({ options: { keep: { type: 'boolean' } } });
console.log('Starting a local control plane. It has no kubelet, so the readiness of pods is simulated.');
const cluster = await TestCluster.start();
const operator = new Operator({ kubeConfig: cluster.kubeConfig }).register(new WebPageReconciler());
const stopSimulating = cluster.simulateWorkloads();
try {
  await cluster.installCrds(WebPage);
  await operator.start();
  await tour(cluster.client);
  if (values.keep) {
    const kubectl = `${cluster.kubectlPath ?? 'kubectl'} --kubeconfig ${cluster.kubeConfigPath}`;
    step('The cluster and the operator stay up until you press Ctrl-C. In another terminal, try:');
    console.log(`  ${kubectl} apply -f samples/webpage/hello.yaml`);
    console.log(`  ${kubectl} get webpages,configmaps,deployments,services`);
    await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  }
} finally {
  await operator.stop();
  await stopSimulating();
  await cluster.stop();
}
step('Everything has stopped. The operator is in samples/webpage/src/reconciler.ts.');
