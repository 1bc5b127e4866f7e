import {
  ControllerConfiguration,
  ErrorStatusUpdateControl,
  FleetDependentResource,
  isMarkedForDeletion,
  isReady,
  KubernetesDependentResource,
  matchesLabelSelector,
  ReadOnlyBulkDependentResource,
  UpdateControl,
  Workflow,
  type Context,
  type Reconciler,
} from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import { GlobalApp, MEMBER_LABEL } from './global-app.ts';

/** The clusters that an app can choose from: the labelled Secrets in its own namespace. */
const clusters = new ReadOnlyBulkDependentResource<Secret, GlobalApp>(Secret, {
  name: 'clusters',
  labelSelector: `${MEMBER_LABEL}=true`,
  metadataOnly: true,
  secondaryToPrimaryMapper: ({ metadata }, { primaryCache }) => primaryCache.ids(metadata.namespace),
});

// In a member, 'current' is the namespace of its kubeconfig. So its account needs a Role there, and nothing more.
const settings = new KubernetesDependentResource(ConfigMap, {
  name: 'settings',
  namespaces: 'current',
  desired: ({ spec }: GlobalApp, { member }) => ({
    metadata: { namespace: member?.namespace },
    data: { ...spec.env, CLUSTER: member?.name },
  }),
});

const server = new KubernetesDependentResource(Deployment, {
  name: 'server',
  namespaces: 'current',
  rollOnChange: [settings],
  desired({ metadata: { name }, spec }: GlobalApp, { member }) {
    const labels = { 'samples.steersman.dev/global-app': name };
    return {
      metadata: { namespace: member?.namespace },
      spec: {
        replicas: spec.replicas,
        selector: { matchLabels: labels },
        template: {
          metadata: { labels },
          spec: { containers: [{ name: 'app', image: spec.image, envFrom: [{ configMapRef: { name } }] }] },
        },
      },
    };
  },
});

const fleet = new FleetDependentResource({
  members: ({ spec }: GlobalApp, context) =>
    context
      .getSecondaryResources(clusters)
      // A deleted Secret is kept until every app has left its cluster.
      .filter((secret) => matchesLabelSelector(spec.clusterSelector, secret) && !isMarkedForDeletion(secret)),
  dependents: [settings, { dependent: server, dependsOn: [settings], readyPostcondition: isReady }],
});

/** Runs an app in each selected cluster, and nowhere else. */
@ControllerConfiguration({ resource: GlobalApp })
@Workflow({ dependents: [clusters, { dependent: fleet, dependsOn: [clusters] }] })
export class GlobalAppReconciler implements Reconciler<GlobalApp> {
  reconcile(app: GlobalApp, context: Context<GlobalApp>) {
    return UpdateControl.patchStatus(withMembers(app, context));
  }

  /** A write that one member refuses skips `reconcile`, while the other members go on. */
  updateErrorStatus(app: GlobalApp, context: Context<GlobalApp>) {
    return ErrorStatusUpdateControl.patchStatus(withMembers(app, context));
  }
}

function withMembers(app: GlobalApp, context: Context<GlobalApp>): GlobalApp {
  const members = context.workflow.resultOf(fleet)?.resource?.map((member) => ({
    name: member.name,
    state: member.state,
    readyReplicas: member.resultOf(server)?.resource?.status?.readyReplicas,
  }));
  if (members) app.status = { ...app.status, members };
  return app;
}
