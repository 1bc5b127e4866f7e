import {
  ControllerConfiguration,
  DeleteControl,
  isReady,
  KubernetesDependentResource,
  UpdateControl,
  Workflow,
  type Cleaner,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { ConfigMap, Deployment, Ingress, Service } from '@steersman/core/kinds';
import { WebPage } from './web-page.ts';

const labelsOf = (page: WebPage) => ({ 'samples.steersman.dev/page': page.metadata.name });

const html = new KubernetesDependentResource(ConfigMap, {
  desired: (page: WebPage) => ({ data: { 'index.html': page.spec.html } }),
});

const server = new KubernetesDependentResource(Deployment, {
  rollOnChange: [html],
  desired: (page: WebPage) => ({
    spec: {
      selector: { matchLabels: labelsOf(page) },
      template: {
        metadata: { labels: labelsOf(page) },
        spec: {
          containers: [
            {
              name: 'nginx',
              image: 'nginx:1.27',
              ports: [{ containerPort: 80 }],
              volumeMounts: [{ name: 'html', mountPath: '/usr/share/nginx/html' }],
            },
          ],
          volumes: [{ name: 'html', configMap: { name: page.metadata.name } }],
        },
      },
    },
  }),
});

const service = new KubernetesDependentResource(Service, {
  desired: (page: WebPage) => ({ spec: { selector: labelsOf(page), ports: [{ port: 80 }] } }),
});

const ingress = new KubernetesDependentResource(Ingress, {
  desired: ({ metadata: { name, namespace } }: WebPage) => ({
    spec: {
      rules: [
        {
          host: `${name}.${namespace}.example.com`,
          http: {
            paths: [{ path: '/', pathType: 'Prefix', backend: { service: { name, port: { number: 80 } } } }],
          },
        },
      ],
    },
  }),
});

/** Serves each WebPage. The workflow keeps its objects, and the framework its `Ready` condition. */
@ControllerConfiguration({ resource: WebPage })
@Workflow({
  dependents: [
    html,
    { dependent: server, dependsOn: [html], readyPostcondition: isReady },
    service,
    { dependent: ingress, dependsOn: [service], reconcilePrecondition: (page: WebPage) => page.spec.exposed },
  ],
})
export class WebPageReconciler implements Reconciler<WebPage>, Cleaner<WebPage> {
  reconcile(page: WebPage, context: Context<WebPage>) {
    const address = context.getSecondaryResource(Service)?.metadata;
    page.status = { ...page.status, url: address && `http://${address.name}.${address.namespace}.svc` };
    return UpdateControl.patchStatus(page);
  }

  // The garbage collector removes the dependents. This is the place for whatever lives outside the cluster.
  cleanup(page: WebPage, context: Context<WebPage>) {
    context.recordEvent({
      reason: 'Withdrawn',
      message: `${page.status?.url ?? 'The page'} is no longer served.`,
    });
    return DeleteControl.defaultDelete();
  }
}
