import { randomBytes } from 'node:crypto';
import { test } from '@jest/globals';
import {
  ExternalBulkDependentResource,
  ExternalDependentResource,
  isDeleted,
  isReady,
  KubernetesBulkDependentResource,
  KubernetesDependentResource,
  ReadOnlyBulkDependentResource,
  ReadOnlyDependentResource,
  type WorkflowOptions,
} from '@steersman/core';
import {
  ClusterRole,
  ConfigMap,
  Deployment,
  Job,
  PersistentVolumeClaim,
  Secret,
  Service,
  StatefulSet,
} from '@steersman/core/kinds';
import { assertSurvives, type ExploreOptions } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { App, Cloud, operatorOf, type Server } from './app.fixture.ts';

const env = useTestCluster({ crds: [App] });

type Case = Partial<ExploreOptions<App>> & Pick<WorkflowOptions<App>, 'dependents'>;

const range = (app: App) => Array.from({ length: app.spec.size }, (_, index) => index);
const sizeData = (app: App) => ({ data: { size: String(app.spec.size) } });
const containers = (app: App) => [{ name: 'main', image: `app:${app.spec.size}` }];

function external(
  shape: 'single' | 'bulk',
  hasState: boolean,
  pollsAll: boolean,
  deletionPolicy?: 'Retain',
): Case {
  const cloud = new Cloud();
  const common = {
    name: 'server',
    deletionPolicy,
    create: (
      desired: Partial<Server>,
      { primary, idempotencyKey }: { primary: App; idempotencyKey: string },
    ) => cloud.create({ ...desired, namespace: primary.metadata.namespace }, idempotencyKey),
    update: (actual: Server, desired: Partial<Server>) =>
      Object.assign(
        cloud.servers.find(({ id }) => id === actual.id)!,
        desired,
      ),
    delete: (actual: Server) => cloud.delete(({ id }) => id === actual.id),
    ...(hasState && { state: { in: Secret, of: (server: Server) => server.id } }),
    ...(pollsAll && {
      fetchAll: () =>
        cloud.servers.map((server) => [{ name: 'example', namespace: server.namespace }, server] as const),
    }),
  };
  const find = (app: App, recorded: string | readonly string[]) =>
    cloud.observe(app.metadata).filter(({ id }) => !hasState || recorded.includes(id));
  const dependent =
    shape === 'single'
      ? new ExternalDependentResource<Server, Partial<Server>, App>({
          ...common,
          desired: (app) => ({ size: app.spec.size }),
          ...(!pollsAll && { fetch: (app, { recorded }) => find(app, recorded)[0] }),
        })
      : new ExternalBulkDependentResource<Server, Partial<Server>, App>({
          ...common,
          desired: (app) => range(app).map((size) => ({ size })),
          id: ({ size }) => size!,
          ...(!pollsAll && { fetch: (app, { recorded }) => find(app, recorded) }),
        });
  return { dependents: [dependent], observe: cloud.observe };
}

const cases: Record<string, () => Case> = {
  'bulk and conditional objects': () => ({
    dependents: [
      new KubernetesBulkDependentResource(ConfigMap, {
        name: 'shards',
        desired: (app: App) =>
          range(app).map((n) => ({ metadata: { name: `shard-${n}` }, ...sizeData(app) })),
      }),
      {
        dependent: new KubernetesDependentResource(Secret, {
          desired: () => ({ stringData: { mode: 'large' } }),
        }),
        activationCondition: (app: App) => app.spec.size > 0,
        reconcilePrecondition: (app: App) => app.spec.size > 1,
      },
    ],
  }),
  'a password, a volume and a workload that rolls': () => {
    const password = new KubernetesDependentResource(Secret, {
      createOnly: true,
      desired: () => ({ stringData: { password: randomBytes(12).toString('hex') } }),
    });
    const volumes = new KubernetesBulkDependentResource(PersistentVolumeClaim, {
      desired: (app: App) =>
        range(app).map((n) => ({
          metadata: { name: `data-${n}` },
          spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
        })),
    });
    const labels = { app: 'db' };
    const database = new KubernetesDependentResource(StatefulSet, {
      rollOnChange: [password],
      desired: (app: App) => ({
        spec: {
          serviceName: 'db',
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers: containers(app) } },
        },
      }),
    });
    return {
      dependents: [
        password,
        volumes,
        { dependent: database, dependsOn: [password, volumes], readyPostcondition: isReady },
      ],
    };
  },
  'an object that is recreated, and objects that the finalizer deletes': () => ({
    dependents: [
      new KubernetesDependentResource(Job, {
        onImmutableChange: 'recreate',
        desired: (app: App) => ({
          spec: { template: { spec: { restartPolicy: 'Never', containers: containers(app) } } },
        }),
      }),
      new KubernetesDependentResource(ConfigMap, { garbageCollected: false, desired: sizeData }),
      new KubernetesDependentResource(ClusterRole, {
        desired: (app: App) => ({ metadata: { name: app.metadata.namespace } }),
      }),
    ],
  }),
  'ceded and fixed fields, and objects that are deleted in order': () => {
    const labels = { app: 'web' };
    const settings = new KubernetesDependentResource(Secret, {
      garbageCollected: false,
      fixedAtCreation: ['data.key'],
      desired: (app: App) => ({
        data: { key: randomBytes(12).toString('base64'), size: btoa(`size ${app.spec.size}`) },
      }),
    });
    const server = new KubernetesDependentResource(Deployment, {
      garbageCollected: false,
      cede: ['spec.replicas'],
      rollOnChange: [settings],
      desired: (app: App) => ({
        spec: {
          replicas: app.spec.size,
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers: containers(app) } },
        },
      }),
    });
    const service = new KubernetesDependentResource(Service, {
      desired: (app: App) => ({
        spec: {
          type: app.spec.size > 1 ? 'NodePort' : 'ClusterIP',
          selector: labels,
          ports: range(app).map((n) => ({ name: `port-${n}`, port: 80 + n })),
        },
      }),
    });
    return {
      dependents: [
        settings,
        {
          dependent: server,
          dependsOn: [settings],
          readyPostcondition: isReady,
          deletePostcondition: isDeleted,
        },
        { dependent: service, dependsOn: [server] },
      ],
    };
  },
  'read-only objects': () => {
    const one = new ReadOnlyDependentResource(Secret, {
      name: 'one',
      primaryToSecondaryMapper: () => 'input',
    });
    const all = new ReadOnlyBulkDependentResource(Secret, {
      name: 'all',
      secondaryToPrimaryMapper: () => 'example',
    });
    const copy = new KubernetesDependentResource(ConfigMap, {
      desired: (_: App, context) => ({
        data: {
          type: context.getSecondaryResource(one)?.type ?? 'none',
          count: String(context.getSecondaryResources(all).length),
        },
      }),
    });
    return {
      dependents: [one, all, { dependent: copy, dependsOn: [one, all] }],
      specs: undefined,
      steps: [
        {
          name: 'create the App',
          run: ({ client }) => client.create(App, { metadata: { name: 'example' }, spec: { size: 1 } }),
        },
        {
          name: 'create its input',
          run: ({ client }) => client.create(Secret, { metadata: { name: 'input' } }),
        },
        { name: 'delete its input', run: ({ client }) => client.delete(Secret, 'input') },
      ],
    };
  },
  'a retained object and a retained external resource': () => {
    const { dependents, observe } = external('single', true, false, 'Retain');
    const backup = new KubernetesDependentResource(ConfigMap, {
      deletionPolicy: 'Retain',
      desired: sizeData,
    });
    return { dependents: [...dependents, backup], observe };
  },
  'an external resource': () => external('single', false, false),
  'an external resource with state': () => external('single', true, false),
  'external resources that are polled together': () => external('bulk', false, true),
  'external resources with state': () => external('bulk', true, false),
};

test.each(Object.keys(cases))(
  'a workflow with %s survives faults',
  async (name) => {
    const { dependents, ...options } = cases[name]!();
    await assertSurvives({
      cluster: env.cluster,
      resource: App,
      operator: operatorOf(() => ({ reconcile() {} }), { workflow: { dependents } }),
      specs: [{ size: 2 }, { size: 1 }],
      budget: { trials: 14 },
      ...options,
    });
  },
  900_000,
);
