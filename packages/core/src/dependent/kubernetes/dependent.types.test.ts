import { expect, test } from '@jest/globals';
import * as z from 'zod';
import {
  crdPresent,
  createWorkflow,
  defineResource,
  isDeleted,
  isReady,
  kube,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  Operator,
  ReadOnlyDependentResource,
  untypedResource,
  Workflow,
  type Context,
  type Desired,
  type ResourceOf,
} from '../../index.ts';
import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Ingress,
  PersistentVolumeClaim,
  Secret,
  Service,
  type Container,
} from '../../resource/kinds.ts';

// The compiler checks this file: a wrong type, or an expected error that is missing, fails the type check.

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly this type, so not if it is `any`. */
const is =
  <Expected>() =>
  <Actual>(_value: Actual, ..._mismatch: Same<Actual, Expected> extends true ? [] : [never]) =>
    true;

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
  rollOnChange: [html],
  desired: (page: WebPage, context) => ({
    metadata: { name: context.getSecondaryResource(html)?.metadata.name ?? page.metadata.name },
    spec: { selector: {}, template: {} },
  }),
});
const ingress = new KubernetesDependentResource(Ingress, { desired: (_page: WebPage) => ({ spec: {} }) });
const pages = new KubernetesBulkDependentResource(ConfigMap, {
  desired: (page: WebPage) => page.spec.html.split(' ').map((name) => ({ metadata: { name } })),
});
const token = new ReadOnlyDependentResource(Secret, {
  primaryToSecondaryMapper: (page: WebPage) => page.spec.html,
});
const ofSecret = new KubernetesDependentResource(ConfigMap, { desired: (_other: Secret) => ({}) });

test('a dependent without a name is named after its kind', () => {
  expect([html.name, server.name, ingress.name]).toEqual(['ConfigMap', 'Deployment', 'Ingress']);
});

export function results(context: Context<WebPage>) {
  is<Deployment | undefined>()(context.workflow.resultOf(server)?.resource);
  is<ConfigMap[] | undefined>()(context.workflow.resultOf(pages)?.resource);
  is<Secret | undefined>()(context.workflow.resultOf(token)?.resource);
  is<ConfigMap | undefined>()(context.getSecondaryResource(html));
  is<Secret | undefined>()(context.getSecondaryResource(token));
  is<ConfigMap[]>()(context.getSecondaryResources(pages));
}

export function misspeltFields() {
  const template = { spec: { containers: [{ name: 'a', imagee: 'a' }] } };
  return [
    // @ts-expect-error at the top
    new KubernetesDependentResource(ConfigMap, { desired: (_page: WebPage) => ({ data: {}, dataa: {} }) }),
    new KubernetesDependentResource(ConfigMap, {
      // @ts-expect-error in the metadata
      desired: (_page: WebPage) => ({ metadata: { name: 'a', label: {} } }),
    }),
    new KubernetesDependentResource(Deployment, {
      // @ts-expect-error in a list item, behind a variable
      desired: (_page: WebPage) => ({ spec: { selector: {}, template } }),
    }),
    new KubernetesDependentResource(Deployment, {
      // @ts-expect-error in a promise
      desired: async (_page: WebPage) => ({ spec: { selector: {}, template } }),
    }),
    new KubernetesDependentResource(Service, {
      // @ts-expect-error with a context that has no annotation
      desired: (_page: WebPage, _context) => ({ spec: { ports: [{ port: 1, nam: 'a' }] } }),
    }),
    new KubernetesDependentResource(Service, {
      // @ts-expect-error in one of several list items
      desired: (_page: WebPage) => ({ spec: { ports: [{ port: 1 }, { port: 2, nam: 'a' }] } }),
    }),
    new KubernetesDependentResource(ConfigMap, {
      // @ts-expect-error in one branch
      desired: (page: WebPage) => (page.spec.exposed ? { data: {} } : { data: {}, dataa: {} }),
    }),
    new KubernetesDependentResource(ConfigMap, {
      // @ts-expect-error in a conditional spread
      desired: (page: WebPage) => ({ data: {}, ...(page.spec.exposed && { imutable: true }) }),
    }),
    new KubernetesBulkDependentResource(Deployment, {
      // @ts-expect-error in a bulk
      desired: (_page: WebPage) => [{ spec: { selector: {}, template } }],
    }),
    new KubernetesBulkDependentResource(ConfigMap, {
      // @ts-expect-error in a promised bulk
      desired: async (_page: WebPage) => ['a'].map((name) => ({ metadata: { name }, dataa: {} })),
    }),
    new KubernetesDependentResource(WebPage, {
      // @ts-expect-error in a custom resource
      desired: (_other: Secret) => ({ spec: { html: '', exposd: true } }),
    }),
    // @ts-expect-error a value of the wrong type
    new KubernetesDependentResource(ConfigMap, { desired: (_page: WebPage) => ({ data: { a: 1 } }) }),
    // @ts-expect-error a value of the wrong type, in a promise
    new KubernetesDependentResource(ConfigMap, { desired: async (_page: WebPage) => ({ data: { a: 1 } }) }),
    // @ts-expect-error a missing field, in a promise
    new KubernetesDependentResource(Deployment, { desired: async (_page: WebPage) => ({ spec: {} }) }),
    // @ts-expect-error a value of the wrong type, in a promised bulk
    new KubernetesBulkDependentResource(ConfigMap, { desired: async () => [{ data: { a: 1 } }] }),
    // @ts-expect-error nothing at all
    new KubernetesDependentResource(ConfigMap, { desired: (_page: WebPage) => undefined }),
  ];
}

export function ordinaryValues(containers: Container[], labels: Record<string, string>, stored: Deployment) {
  const typed = (): Desired<Service> => ({ spec: { ports: [{ port: 80 }] } });
  return [
    new KubernetesDependentResource(Deployment, {
      desired: async ({ spec: { exposed }, metadata }: WebPage) => ({
        metadata: { labels: { ...metadata.labels, a: 'b' }, annotations: metadata.annotations },
        spec: {
          ...(exposed && { replicas: 2 }),
          ...(exposed ? { paused: true } : {}),
          strategy: exposed
            ? { type: 'Recreate' }
            : { rollingUpdate: { maxSurge: '25%', maxUnavailable: 0 } },
          minReadySeconds: exposed ? 1 : undefined,
          selector: { matchLabels: labels },
          template: {
            spec: {
              initContainers: containers,
              containers: [
                ...containers,
                {
                  name: 'a',
                  env: Object.entries(labels).map(([name, value]) => ({ name, value })),
                  args: [],
                },
                {
                  name: 'b',
                  env: [
                    { name: 'a', value: 'a' },
                    { name: 'b', valueFrom: { fieldRef: { fieldPath: 'a' } } },
                  ],
                },
              ],
            },
          },
        },
      }),
    }),
    new KubernetesDependentResource(Deployment, { desired: (_page: WebPage) => ({ spec: stored.spec }) }),
    new KubernetesDependentResource(Service, { desired: (_page: WebPage) => typed() }),
    new KubernetesDependentResource(ConfigMap, {
      desired: (page: WebPage) => ({ data: { a: 'a', ...(page.spec.exposed && { b: 'b' }) } }),
      cede: (page) => (is<WebPage>()(page) ? ['data.a'] : []),
      match: (actual, desired) => is<ConfigMap>()(actual) && is<ConfigMap>()(desired),
    }),
    new KubernetesDependentResource(ConfigMap, {
      desired: (page: WebPage) => (page.spec.exposed ? { data: { a: 'a' } } : { data: { b: 'b' } }),
    }),
    new KubernetesDependentResource(WebPage, { desired: (_other: Secret) => ({ spec: { html: '' } }) }),
    new KubernetesDependentResource(ConfigMap, {
      desired: async (page: WebPage) => (page.spec.exposed ? { data: { a: 'a' } } : { immutable: true }),
    }),
    new KubernetesBulkDependentResource(ConfigMap, {
      desired: async (page: WebPage) =>
        page.spec.exposed ? [{ data: { a: 'a' } }, { immutable: true }] : [],
    }),
    new KubernetesDependentResource(untypedResource({ apiVersion: 'example.com/v1', kind: 'Thing' }), {
      desired: (_page: WebPage) => ({ metadata: { name: 'a' }, spec: { any: [{ thing: 1 }] } }),
    }),
    new KubernetesBulkDependentResource(ConfigMap, { desired: (_page: WebPage) => [] }),
  ];
}

const Key = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Key',
  spec: z.object({
    algorithm: z.enum(['RSA', 'ECDSA']),
    size: z.literal([256, 384]).optional(),
    uses: z.array(z.enum(['sign', 'verify'])).optional(),
    store: z
      .discriminatedUnion('type', [
        z.object({ type: z.literal('file'), path: z.string() }),
        z.object({ type: z.literal('memory'), locked: z.literal(true) }),
      ])
      .optional(),
  }),
});

export function literals() {
  return [
    new KubernetesDependentResource(Key, { desired: (_page: WebPage) => ({ spec: { algorithm: 'RSA' } }) }),
    new KubernetesDependentResource(Key, {
      desired: async (page: WebPage, context) => ({
        spec: {
          algorithm: is<Context<WebPage>>()(context) ? 'RSA' : 'ECDSA',
          uses: ['sign'],
          store: { type: 'memory', locked: true },
          ...(page.spec.exposed && { size: 384 }),
        },
      }),
    }),
    new KubernetesBulkDependentResource(Key, {
      desired: async (_page: WebPage, context) => [
        { spec: { algorithm: 'RSA', uses: [is<Context<WebPage>>()(context)].map(() => 'sign') } },
      ],
    }),
    // @ts-expect-error a value that the enum lacks
    new KubernetesDependentResource(Key, { desired: (_page: WebPage) => ({ spec: { algorithm: 'DSA' } }) }),
    // @ts-expect-error the only field is misspelt
    new KubernetesDependentResource(ConfigMap, { desired: (_page: WebPage) => ({ dataa: {} }) }),
    // @ts-expect-error a misspelt option
    new KubernetesDependentResource(ConfigMap, { desired: (_page: WebPage) => ({}), nme: 'a' }),
  ];
}

export function unusualResults(crd: CustomResourceDefinition) {
  class Subclass extends KubernetesDependentResource<ConfigMap, WebPage> {
    constructor() {
      super(ConfigMap, { desired: (page) => ({ data: { a: page.spec.html } }) });
    }
  }
  return [
    new Subclass(),
    new KubernetesDependentResource(CustomResourceDefinition, { desired: () => ({ spec: crd.spec }) }),
    new KubernetesDependentResource(ConfigMap, { desired: () => ({ data: JSON.parse('{}') }) }),
  ];
}

export function quantities(storage: z.output<ReturnType<typeof kube.quantity>>) {
  return new KubernetesDependentResource(PersistentVolumeClaim, {
    desired: (_page: WebPage) => ({ spec: { resources: { requests: { storage } } } }),
  });
}

export function inferredConditions() {
  @Workflow({
    dependents: [
      {
        dependent: server,
        readyPostcondition: (actual, page) => is<Deployment>()(actual) && is<WebPage>()(page),
      },
      {
        dependent: ingress,
        reconcilePrecondition: (page, context) => is<WebPage>()(page) && is<Context<WebPage>>()(context),
      },
      {
        dependent: pages,
        readyPostcondition: isReady,
        deletePostcondition: isDeleted,
        activationCondition: crdPresent(WebPage),
      },
    ],
  })
  class Decorated {
    reconcile(_page: WebPage) {}
  }
  new Operator().register(
    { reconcile: (page) => void is<WebPage>()(page) },
    {
      resource: WebPage,
      workflow: {
        dependents: [
          html,
          {
            dependent: server,
            readyPostcondition: (actual, page) => is<Deployment>()(actual) && is<WebPage>()(page),
          },
          {
            dependent: token,
            activationCondition: (page) => is<WebPage>()(page),
            readyPostcondition: isReady,
          },
        ],
      },
    },
  );
  createWorkflow({
    dependents: [
      html,
      {
        dependent: pages,
        readyPostcondition: (actual, page) => is<ConfigMap[]>()(actual) && is<WebPage>()(page),
      },
      { dependent: server, deletePostcondition: (actual) => is<Deployment | undefined>()(actual) },
    ],
  });
  return Decorated;
}

export function mismatches() {
  // @ts-expect-error a dependent for another primary
  @Workflow({ dependents: [ofSecret] })
  class Decorated {
    reconcile(_page: WebPage) {}
  }
  // @ts-expect-error a dependent for another primary
  new Operator().register({ reconcile() {} }, { resource: WebPage, workflow: { dependents: [ofSecret] } });
  // @ts-expect-error dependents for two primaries
  createWorkflow({ dependents: [html, ofSecret] });
  // @ts-expect-error a postcondition for another kind
  createWorkflow({ dependents: [{ dependent: server, readyPostcondition: (_other: Service) => true }] });
  // @ts-expect-error a postcondition for another kind
  Workflow({ dependents: [html, { dependent: server, readyPostcondition: (_other: Service) => true }] });
  createWorkflow({
    // @ts-expect-error a postcondition that forgets that a read-only object may be missing
    dependents: [{ dependent: token, readyPostcondition: (secret: Secret) => !!secret.data }],
  });
  // @ts-expect-error a precondition for another primary
  createWorkflow({ dependents: [{ dependent: server, reconcilePrecondition: (_other: Secret) => true }] });
  // @ts-expect-error a condition that answers nothing
  createWorkflow({ dependents: [{ dependent: server, reconcilePrecondition: () => {} }] });
  // @ts-expect-error a misspelt condition
  createWorkflow({ dependents: [{ dependent: server, readyPostCondition: isReady }] });
  return Decorated;
}
