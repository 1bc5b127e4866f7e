// The operator of `steersman init` in plain JavaScript, with a webhook.
import { conditionsSchema, defineResource, KubernetesDependentResource, Operator } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { Webhooks } from '@steersman/webhooks';
import * as z from 'zod';

export const Greeting = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Greeting',
  spec: z.object({ message: z.string() }),
  status: z.object({
    configMap: z.string().optional(),
    observedGeneration: z.int().optional(),
    conditions: conditionsSchema,
  }),
});

if (process.argv[2] === 'run') {
  const configMap = new KubernetesDependentResource(ConfigMap, {
    desired: ({ spec }) => ({ data: { message: spec.message } }),
  });
  const webhooks = new Webhooks().validate(Greeting, {
    handler({ spec }, { deny }) {
      if (spec.message === 'forbidden') deny('is impolite', 'spec.message');
    },
  });
  await new Operator()
    .register({ reconcile() {} }, { resource: Greeting, workflow: { dependents: [configMap] } })
    .use(webhooks)
    .run();
}
