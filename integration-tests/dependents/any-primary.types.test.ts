import { expect, test } from '@jest/globals';
import {
  createWorkflow,
  KubernetesDependentResource,
  Operator,
  Workflow,
  type Context,
} from '@steersman/core';
import { ConfigMap, Deployment, Service } from '@steersman/core/kinds';

// The compiler checks this file against the published types. In the source, internal members make Context invariant.

const fixed = new KubernetesDependentResource(ConfigMap, { desired: () => ({ data: { a: 'a' } }) });
const rolled = new KubernetesDependentResource(Deployment, {
  rollOnChange: [fixed],
  desired: (_service: Service) => ({ spec: { selector: {}, template: {} } }),
});

@Workflow({
  dependents: [
    fixed,
    {
      dependent: rolled,
      dependsOn: [fixed],
      reconcilePrecondition: (service) => !service.spec?.externalName,
    },
  ],
})
class ServiceReconciler {
  reconcile(_service: Service, context: Context<Service>) {
    context.log.info(`${context.getSecondaryResource(fixed)?.data?.a}`);
  }
}

export const standalone = createWorkflow({
  dependents: [rolled, { dependent: fixed, reconcilePrecondition: (service) => !service.spec?.externalName }],
});

test('a dependent that serves any primary fits into a typed workflow', () => {
  const operator = new Operator()
    .register(new ServiceReconciler(), { resource: Service, name: 'decorated' })
    .register(
      { reconcile() {} },
      {
        resource: Service,
        name: 'plain',
        workflow: { dependents: [{ dependent: fixed, reconcilePrecondition: (service) => !service.spec }] },
      },
    );
  expect(operator.getRegisteredControllers()).toHaveLength(2);
});
