import {
  ControllerConfiguration,
  ReadOnlyDependentResource,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { Tomcat, Webapp } from './resources.ts';

/** The Tomcat that a Webapp names. Either of the two may be created first. */
const host = new ReadOnlyDependentResource(Tomcat, {
  primaryToSecondaryMapper: (webapp: Webapp) => webapp.spec.tomcat,
});

/** Its message becomes that of the Webapp's `Ready` condition. */
function isServed(tomcat: Tomcat | undefined, { metadata, spec }: Webapp) {
  if (tomcat?.status?.serving?.[metadata.name] === spec.archive) return true;
  return {
    met: false,
    message: `"${spec.tomcat}" ${tomcat ? 'does not serve this archive yet' : 'does not exist'}`,
  };
}

/** Waits until a Webapp's Tomcat serves it, and then publishes its address. */
@ControllerConfiguration({ resource: Webapp })
@Workflow({ dependents: [{ dependent: host, readyPostcondition: isServed }] })
export class WebappReconciler implements Reconciler<Webapp> {
  reconcile(webapp: Webapp, context: Context<Webapp>) {
    const { name, namespace } = webapp.metadata;
    const url = context.workflow.result?.isComplete
      ? `http://${webapp.spec.tomcat}.${namespace}.svc/${name}`
      : undefined;
    if (url && url !== webapp.status?.url)
      context.recordEvent({ reason: 'Deployed', message: `Served at ${url}` });
    webapp.status = { ...webapp.status, url };
    return UpdateControl.patchStatus(webapp);
  }
}
