import { KubernetesDependentResource, Operator } from '@steersman/core';
import { ConfigMap, Service } from '@steersman/core/kinds';
import { Webhooks } from '@steersman/webhooks';

/** Release 1 has a finalizer on Services, a dependent and webhooks. Release 2 has no validating one, and 3 has nothing. */
export function release(number: number, namespace: string, options = {}) {
  const note = new KubernetesDependentResource(ConfigMap, { desired: () => ({}) });
  const hook = { namespaces: [namespace], operations: ['CREATE' as const], handler() {} };
  const operator = new Operator(options).register(
    { reconcile() {}, ...(number < 3 && { cleanup() {} }) },
    {
      resource: Service,
      name: 'notes',
      namespaces: [namespace],
      workflow: { dependents: number < 3 ? [note] : [] },
    },
  );
  if (number === 3 || !process.env.RELEASE) return operator;
  const webhooks = new Webhooks().mutate(Service, hook);
  return operator.use(number === 1 ? webhooks.validate(Service, hook) : webhooks);
}

export default release(Number(process.env.RELEASE ?? 3), process.env.WATCHED ?? 'default');
