import { defineResource, KubernetesDependentResource, Operator } from '@steersman/core';
import { ConfigMap, Secret, Service } from '@steersman/core/kinds';
import { Webhooks } from '@steersman/webhooks';
import * as z from 'zod';

export const Kiosk = defineResource({
  group: 'chart.cli.test',
  version: 'v1',
  kind: 'Kiosk',
  spec: z.object({ open: z.boolean() }),
});

const notes = new KubernetesDependentResource(ConfigMap, { desired: () => ({}) });

// The second controller needs a finalizer, and so `patch` on Services, only if it watches several namespaces.
export default new Operator()
  .register(
    { reconcile() {} },
    {
      resource: Kiosk,
      permissions: [{ resource: Secret, verbs: ['get'], namespaces: [process.env.VAULT ?? 'vault'] }],
    },
  )
  .register({ reconcile() {} }, { resource: Service, name: 'notes', workflow: { dependents: [notes] } })
  .use(new Webhooks().validate(Kiosk, { handler() {} }));
