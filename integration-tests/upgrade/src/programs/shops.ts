/**
 * An operator that stores all that a controller can. It follows the manual of 0.1.0, and runs unchanged on the
 * release and on today's build. Its one argument is a {@link Launch} as JSON.
 */
import { randomBytes } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import {
  DeleteControl,
  ExternalBulkDependentResource,
  ExternalDependentResource,
  KubernetesDependentResource,
  Operator,
  ReadOnlyDependentResource,
  type KubernetesObject,
  type OperatorOptions,
} from '@steersman/core';
import { ConfigMap, Deployment, Secret } from '@steersman/core/kinds';
import type { CloudResource } from '../cloud.ts';
import { PAGE_LABEL, Shop } from './kinds.ts';

/** What a replica is started with. */
export interface Launch {
  readonly replica: string;
  readonly options: OperatorOptions;
  /** In the order in which they are registered. */
  readonly controllers: readonly ('shops' | 'pages')[];
  readonly cloudUrl: string;
  readonly journalPath: string;
}

/** A line of the journal. All replicas append to one file, so its order is the order in time. */
export interface JournalEntry {
  readonly replica: string;
  /** The type of an `OperatorEvent`, or `cleanedUp`. */
  readonly type: string;
  readonly primary?: string;
}

const launch = JSON.parse(process.argv[2] ?? '') as Launch;

function record(type: string, primary?: string): void {
  const entry: JournalEntry = { replica: launch.replica, type, primary };
  appendFileSync(launch.journalPath, `${JSON.stringify(entry)}\n`);
}

async function call(action: string, input: object): Promise<CloudResource[]> {
  const response = await fetch(`${launch.cloudUrl}/${action}`, {
    method: 'POST',
    body: JSON.stringify(input),
  });
  if (!response.ok) throw new Error(`The cloud answers ${action} with ${response.status}.`);
  return (await response.json()) as CloudResource[];
}

const wanted = (kind: string, { metadata, spec }: Shop) => ({ kind, shop: metadata.name, size: spec.size });
const create = async (desired: object, { idempotencyKey }: { idempotencyKey: string }) =>
  (await call('create', { ...desired, key: idempotencyKey }))[0];
const update = async ({ id }: CloudResource, { size }: { size: number }) =>
  (await call('resize', { id, size }))[0];
const remove = ({ id }: CloudResource) => call('delete', { id });

const server = new ExternalDependentResource({
  name: 'server',
  desired: (shop: Shop) => wanted('server', shop),
  fetch: async (_, { recorded }) => (await call('get', { ids: [recorded] }))[0],
  state: { in: Secret, of: ({ id }) => id },
  create,
  update,
  delete: remove,
});

const disks = new ExternalBulkDependentResource({
  name: 'disks',
  desired: (shop: Shop) => [wanted('data-disk', shop), wanted('log-disk', shop)],
  fetch: (_, { recorded }) => call('get', { ids: recorded }),
  id: ({ kind }) => kind,
  state: { in: ConfigMap, of: ({ id }) => id },
  create,
  update,
  delete: remove,
});

/** It has no state object, so only its derived idempotency key prevents a second one. */
const bucket = new ExternalDependentResource({
  name: 'bucket',
  desired: (shop: Shop) => wanted('bucket', shop),
  fetch: async (shop) => (await call('find', wanted('bucket', shop)))[0],
  create,
  update,
  delete: remove,
});

const settings = new KubernetesDependentResource(ConfigMap, {
  desired: ({ spec }: Shop) => ({ data: spec.settings }),
});

const credentials = new KubernetesDependentResource(Secret, {
  name: 'credentials',
  garbageCollected: false,
  fixedAtCreation: ['stringData.password'],
  desired: ({ spec }: Shop) => ({
    stringData: { apiKey: spec.apiKey, password: randomBytes(12).toString('hex') },
  }),
});

const license = new ReadOnlyDependentResource(Secret, {
  name: 'license',
  primaryToSecondaryMapper: (shop: Shop) => `${shop.metadata.name}-license`,
});

const pods = new KubernetesDependentResource(Deployment, {
  cede: ['spec.replicas'],
  rollOnChange: [settings, credentials, license],
  desired: ({ metadata: { name } }: Shop) => ({
    spec: {
      replicas: 1,
      selector: { matchLabels: { shop: name } },
      template: {
        metadata: { labels: { shop: name } },
        spec: { containers: [{ name: 'web', image: 'nginx:1.27' }] },
      },
    },
  }),
});

const operator = new Operator({
  ...launch.options,
  port: false,
  explainPort: false,
  retry: { maxInterval: '2s' },
});

function registerShops(): void {
  operator.register(
    {
      reconcile({ spec }) {
        if (spec.trouble === 'failing') throw new Error('This shop fails.');
      },
      cleanup({ metadata, spec }) {
        if (spec.trouble === 'cleanup-failing') throw new Error('This cleanup fails.');
        if (spec.trouble === 'cleanup-pending') return DeleteControl.noFinalizerRemoval();
        record('cleanedUp', metadata.name);
        return DeleteControl.defaultDelete();
      },
    },
    {
      resource: Shop,
      workflow: {
        dependents: [
          server,
          disks,
          bucket,
          settings,
          credentials,
          license,
          { dependent: pods, readyPostcondition: (_, shop) => shop.spec.trouble !== 'waiting' },
        ],
      },
    },
  );
}

function registerPages(): void {
  const copy = new KubernetesDependentResource(Secret, {
    desired: (page: ConfigMap) => ({ stringData: page.data }),
  });
  operator.register(
    { reconcile() {}, cleanup: ({ metadata }: KubernetesObject) => record('cleanedUp', metadata.name) },
    {
      resource: ConfigMap,
      name: 'pages',
      // Too long for a label, so `steersman.dev/managed-by` holds it shortened, with a digest.
      fieldManager: `pages-${'long-'.repeat(14)}name`,
      labelSelector: PAGE_LABEL,
      workflow: { dependents: [copy] },
    },
  );
}

for (const name of launch.controllers) ({ shops: registerShops, pages: registerPages })[name]();
operator.events$.subscribe((event) =>
  record(
    event.type,
    event.type === 'runStarted' || event.type === 'runEnded' ? event.resource.name : undefined,
  ),
);
await operator.run();
