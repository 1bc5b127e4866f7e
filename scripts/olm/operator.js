// The operator of the OLM check. It has a finalizer and a webhook, and with CONVERTED a second version.
import { defineResource, KubernetesDependentResource, Operator } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { Conversion, Webhooks } from '@steersman/webhooks';
import * as z from 'zod';

const isConverted = Boolean(process.env.CONVERTED);
const shared = { group: 'example.com', kind: 'Site', description: 'A web site.' };
export const V1 = defineResource({ ...shared, version: 'v1', spec: z.object({ text: z.string() }) });
export const V2 = defineResource({
  ...shared,
  version: 'v2',
  storage: true,
  spec: z.object({ html: z.string() }),
});

const textOf = ({ spec }) => spec.html ?? spec.text;
const resource = isConverted ? V2 : V1;
const webhooks = new Webhooks({
  port: Number(process.env.WEBHOOK_PORT ?? 9443),
  host: '127.0.0.1',
  shutdownDelay: 0,
})
  .validate(resource, {
    namespaces: ['a', 'other'],
    handler(site, { deny }) {
      if (textOf(site) === 'rude') deny('is rude');
    },
  })
  .mutate(resource, {
    handler: ({ metadata }) => void (metadata.annotations = { ...metadata.annotations, seen: 'yes' }),
  });
if (isConverted) {
  webhooks.convert(
    new Conversion(V2).spoke(V1, {
      toHub: ({ spec }) => ({ spec: { html: spec.text } }),
      fromHub: ({ spec }) => ({ spec: { text: spec.html } }),
    }),
  );
}
const page = new KubernetesDependentResource(ConfigMap, {
  desired: (site) => ({ data: { text: textOf(site) } }),
});

export default new Operator()
  .register({ reconcile() {}, cleanup() {} }, { resource, workflow: { dependents: [page] } })
  .use(webhooks);
