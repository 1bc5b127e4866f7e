import {
  ControllerConfiguration,
  InformerEventSource,
  isReady,
  KubernetesDependentResource,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { Deployment, Service } from '@steersman/core/kinds';
import { Tomcat, Webapp } from './resources.ts';

const labelsOf = (tomcat: Tomcat) => ({ 'samples.steersman.dev/tomcat': tomcat.metadata.name });
const WEBAPPS = '/usr/local/tomcat/webapps';
const volumeMounts = [{ name: 'webapps', mountPath: WEBAPPS }];

/** The name and archive of each Webapp. They are sorted, since a new order would restart the pods. */
function archivesOf(context: Context<Tomcat>): [name: string, url: string][] {
  // The workflow and reconcile() must speak of the same Webapps, though the cache moves on between them.
  if (!context.locals.has(Webapp)) {
    const archives = context
      .getSecondaryResources(Webapp)
      .map(({ metadata, spec }) => [metadata.name, spec.archive] as const);
    context.locals.set(
      Webapp,
      archives.toSorted(([a], [b]) => (a < b ? -1 : 1)),
    );
  }
  return context.locals.get(Webapp) as [string, string][];
}

const server = new KubernetesDependentResource(Deployment, {
  desired: (tomcat: Tomcat, context) => ({
    spec: {
      replicas: tomcat.spec.replicas,
      selector: { matchLabels: labelsOf(tomcat) },
      template: {
        metadata: { labels: labelsOf(tomcat) },
        spec: {
          initContainers: archivesOf(context).map(([name, url], index) => ({
            name: `fetch-${index}`,
            image: 'curlimages/curl:8.11.1',
            // The kubelet would expand $(NAME), and curl would expand brackets.
            args: [
              '--fail',
              '--location',
              '--globoff',
              '--output',
              `${name}.war`,
              '--url',
              url.split('$').join('$$'),
            ],
            workingDir: WEBAPPS,
            volumeMounts,
          })),
          containers: [
            {
              name: 'tomcat',
              image: `tomcat:${tomcat.spec.version}`,
              readinessProbe: { tcpSocket: { port: 8080 } },
              volumeMounts,
            },
          ],
          volumes: [{ name: 'webapps', emptyDir: {} }],
        },
      },
    },
  }),
});

const service = new KubernetesDependentResource(Service, {
  desired: (tomcat: Tomcat) => ({
    spec: { selector: labelsOf(tomcat), ports: [{ port: 80, targetPort: 8080 }] },
  }),
});

/** Runs each Tomcat, with the Webapps that name it. */
@ControllerConfiguration({ resource: Tomcat })
@Workflow({ dependents: [{ dependent: server, readyPostcondition: isReady }, service] })
export class TomcatReconciler implements Reconciler<Tomcat> {
  prepareEventSources() {
    return [new InformerEventSource(Webapp, { secondaryToPrimaryMapper: (webapp) => webapp.spec.tomcat })];
  }

  reconcile(tomcat: Tomcat, context: Context<Tomcat>) {
    if (context.workflow.resultOf(server)?.state !== 'ready') return UpdateControl.noUpdate();
    tomcat.status = { ...tomcat.status, serving: Object.fromEntries(archivesOf(context)) };
    return UpdateControl.patchStatus(tomcat);
  }
}
