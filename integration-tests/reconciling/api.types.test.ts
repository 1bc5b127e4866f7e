import { expect, test } from '@jest/globals';
import {
  ControllerConfiguration,
  DeleteControl,
  KubernetesDependentResource,
  Operator,
  UpdateControl,
  Workflow,
  defineResource,
  type Cleaner,
  type Context,
  type OperatorOptions,
  type Reconciler,
  type ResourceOf,
} from '@steersman/core';
import { ConfigMap, Deployment, Ingress, Secret } from '@steersman/core/kinds';
import { z } from 'zod';

// The compiler checks this file: a wrong type, or an expected error that is missing, fails the type check.

const WebPage = defineResource({
  group: 'samples.steersman.dev',
  version: 'v1',
  kind: 'WebPage',
  spec: z.object({ html: z.string(), exposed: z.boolean().default(false) }),
  status: z.object({ configMap: z.string().optional() }),
});
type WebPage = ResourceOf<typeof WebPage>;

const html = new KubernetesDependentResource(ConfigMap, {
  desired: (page: WebPage) => ({ data: { 'index.html': page.spec.html } }),
});
const server = new KubernetesDependentResource(Deployment, {
  desired: (page: WebPage, _context) => ({
    spec: { selector: { matchLabels: { app: page.metadata.name } }, template: {} },
  }),
});
const ingress = new KubernetesDependentResource(Ingress, { desired: (_page: WebPage) => ({ spec: {} }) });

@ControllerConfiguration({ resource: WebPage })
@Workflow({
  dependents: [
    html,
    {
      dependent: server,
      dependsOn: [html],
      readyPostcondition: (actual: Deployment) => !!actual.status?.readyReplicas,
    },
    { dependent: ingress, dependsOn: [server], reconcilePrecondition: (page: WebPage) => page.spec.exposed },
  ],
})
class WebPageReconciler implements Reconciler<WebPage>, Cleaner<WebPage> {
  reconcile(page: WebPage, context: Context<WebPage>) {
    page.status = { ...page.status, configMap: context.getSecondaryResource(ConfigMap)?.metadata.name };
    return UpdateControl.patchStatus(page);
  }
  cleanup(_page: WebPage, _context: Context<WebPage>) {
    return DeleteControl.defaultDelete();
  }
}

export function inference(operator: Operator) {
  operator.register(
    {
      async reconcile(page, context) {
        page.spec.exposed satisfies boolean;
        context.getPrimaryResource().kind satisfies 'WebPage';
        // @ts-expect-error: the primary is typed, so a misspelt field is noticed
        context.log.info(page.spec.htlm);
        return page.spec.exposed ? UpdateControl.patchStatus(page) : UpdateControl.noUpdate().reschedule();
      },
      cleanup: (page, { log }) => log.info(page.kind satisfies 'WebPage'),
      updateErrorStatus: (page, { log }, error) => log.info(page.spec.html + error.message),
    },
    { resource: WebPage, onUpdateFilter: (page, previous) => page.spec.html !== previous.spec.html },
  );
}

export function mistakes(operator: Operator, secret: Secret) {
  // @ts-expect-error: the reconciler is for another kind
  @ControllerConfiguration({ resource: ConfigMap, name: 'copier' })
  class Mismatched {
    reconcile(_secret: Secret) {}
  }
  // @ts-expect-error: the dependent is for another primary
  @Workflow({ dependents: [html] })
  class Misplaced {
    reconcile(_secret: Secret) {}
  }
  // @ts-expect-error: the reconciler is for another kind
  operator.register(new WebPageReconciler(), { resource: ConfigMap });
  // @ts-expect-error: a Secret is no ConfigMap, however alike they are
  operator.register({ reconcile(_secret: Secret) {} }, { resource: ConfigMap });
  // @ts-expect-error: the control is for another kind
  operator.register({ reconcile: () => UpdateControl.patchStatus(secret) }, { resource: WebPage });
  // @ts-expect-error: the primary is no control
  operator.register({ reconcile: (page: WebPage) => page }, { resource: WebPage });
  // @ts-expect-error: cleanup takes a DeleteControl
  operator.register({ reconcile() {}, cleanup: () => UpdateControl.noUpdate() }, { resource: WebPage });
  // @ts-expect-error: there is no such option
  operator.register(new WebPageReconciler(), { namespace: 'team-a' });
  // @ts-expect-error: that is no duration
  operator.register(new WebPageReconciler(), { timeout: '5 minutes' });
  return [Mismatched, Misplaced];
}

test('a decorated reconciler with a workflow registers without options', () => {
  const [controller] = new Operator().register(new WebPageReconciler()).getRegisteredControllers();
  expect(controller?.configuration.name).toBe('webpages.v1.samples.steersman.dev');
});

test('shards do not go together with leader election', () => {
  const sharding = { shards: 2 };
  // @ts-expect-error Each shard has an election of its own.
  expect(() => new Operator({ leaderElection: true, sharding })).toThrow('leave out "leaderElection"');
  // @ts-expect-error The same holds for an election with options.
  expect(() => new Operator({ leaderElection: { leaseName: 'a' }, sharding })).toThrow('leave out');
  const either = (isSharded: boolean, options: OperatorOptions): Operator[] => [
    new Operator(options),
    new Operator({ ...options, sharding }),
    new Operator({ ...options, leaderElection: true }),
    new Operator({ leaderElection: false, sharding }),
    new Operator({ leaderElection: !isSharded, sharding: isSharded ? sharding : undefined }),
  ];
  expect(either(true, {})).toHaveLength(5);
});
