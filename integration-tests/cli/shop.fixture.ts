import {
  conditionsSchema,
  ControllerConfiguration,
  crdPresent,
  defineResource,
  InformerEventSource,
  KubernetesDependentResource,
  Operator,
  untypedResource,
  Workflow,
  type OperatorExtension,
} from '@steersman/core';
import { ConfigMap, Node, Pod, Secret, Service } from '@steersman/core/kinds';
import * as z from 'zod';

/** What YAML 1.1, Go's parser or a template engine would make something else of. */
export const TRICKY = [
  'on',
  'N',
  '1_000',
  '0o17',
  '012',
  '1e3',
  '.5',
  '0x_1',
  '<<',
  '=',
  '~',
  '2020-01-01',
  '1:30',
  '{{ .Values }}',
  '{{{x}}}',
  'a\u0085b\u2028c',
  ' a\n\n b: #c\n',
  '😀',
];

export const Shop = defineResource({
  group: 'manifests.cli.test',
  version: 'v1',
  kind: 'Shop',
  spec: z.object({ y: z.enum(TRICKY).optional(), on: z.string().default('no') }),
  status: z.object({ conditions: conditionsSchema }),
});

const Route = untypedResource({ apiVersion: 'routes.cli.test/v1', kind: 'Route' });
const settings = new KubernetesDependentResource(ConfigMap, {
  name: 'say "hi" <b>',
  desired: () => ({}),
});
const route = new KubernetesDependentResource(Route, { desired: () => ({}) });

@ControllerConfiguration({
  resource: Shop,
  permissions: [{ resource: Pod, subresource: 'log', verbs: ['get'] }],
})
@Workflow({
  dependents: [
    settings,
    {
      dependent: route,
      dependsOn: [settings],
      activationCondition: (shop, context) => crdPresent(Route)(shop, context),
    },
  ],
})
class ShopReconciler {
  prepareEventSources() {
    return [
      new InformerEventSource(Secret, { namespaces: 'current', fieldSelector: 'metadata.name=licence' }),
      new InformerEventSource(Node, { kubeConfig: '/elsewhere', secondaryToPrimaryMapper: () => [] }),
    ];
  }

  reconcile() {}
}

const hooks: OperatorExtension = {
  name: 'hooks',
  start: async () => {},
  stop: async () => {},
  installation: ({ name, namespace, podLabels }) => ({
    objects: [
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name, namespace, annotations: { host: `${name}.${namespace}.svc` } },
        spec: { selector: podLabels, ports: [{ port: 443 }] },
      },
    ],
    permissions: [{ resource: Service, verbs: ['get'], names: [name] }],
    ports: [{ name: 'hooks', containerPort: 9443 }],
  }),
};

if (process.env.CHATTY) console.log('Loading the shop');
const operator = new Operator().register(new ShopReconciler());
export default process.env.HOOKS ? operator.use(hooks) : operator;
