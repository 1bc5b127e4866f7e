import {
  ControllerConfiguration,
  KubernetesDependentResource,
  UpdateControl,
  Workflow,
  type Reconciler,
} from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { Site } from './site.ts';

const labelsOf = (site: Site) => ({ app: site.metadata.name });

const page = new KubernetesDependentResource(ConfigMap, {
  desired: (site: Site) => ({ metadata: { labels: labelsOf(site) }, data: { 'index.html': site.spec.html } }),
});

const token = new KubernetesDependentResource(Secret, {
  desired: (site: Site) => ({
    metadata: { labels: labelsOf(site) },
    stringData: { token: site.metadata.uid ?? '' },
  }),
});

const server = new KubernetesDependentResource(Deployment, {
  desired: (site: Site) => ({
    metadata: { labels: labelsOf(site) },
    spec: {
      replicas: site.spec.replicas,
      selector: { matchLabels: labelsOf(site) },
      template: {
        metadata: { labels: labelsOf(site) },
        spec: {
          containers: [
            {
              name: 'web',
              image: 'nginx:1.27',
              ports: [{ containerPort: 80 }],
              volumeMounts: [{ name: 'html', mountPath: '/usr/share/nginx/html' }],
            },
          ],
          volumes: [{ name: 'html', configMap: { name: site.metadata.name } }],
        },
      },
    },
  }),
});

/** The benchmark's job, done with managed dependents and default options. */
@ControllerConfiguration({ resource: Site })
@Workflow({ dependents: [page, token, server] })
export class SiteReconciler implements Reconciler<Site> {
  // The framework sets observedGeneration, because the status schema has it.
  reconcile() {
    return UpdateControl.noUpdate();
  }
}
