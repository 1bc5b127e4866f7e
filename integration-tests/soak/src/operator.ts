/** The operator under test. It uses the public API alone. Arguments: mode, name, kubeconfig, service URL, journal, release. */
import { randomUUID } from 'node:crypto';
import { ClientRequest } from 'node:http';
import { openSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapSpaceStatistics } from 'node:v8';
import {
  ExternalDependentResource,
  KubernetesDependentResource,
  Operator,
  UpdateControl,
  type Context,
} from '@steersman/core';
import { ConfigMap, Deployment, PodDisruptionBudget, Secret, ServiceAccount } from '@steersman/core/kinds';
import { request } from 'undici';
import { now, type Note } from './journal.ts';
import { firstUidOf, LEASE, Tenant, TENANT_NAME, type Volume } from './tenant.ts';

const [mode, identity = '', kubeConfig, service, journalPath = '', release] = process.argv.slice(2);
const journal = openSync(journalPath, 'a');
const note = (what: Note): void => void writeSync(journal, `${JSON.stringify({ ...what, at: now() })}\n`);

async function call(
  action: string,
  tenant: Tenant,
  signal: AbortSignal,
  input = {},
): Promise<Volume | undefined> {
  const { statusCode, body } = await request(`${service}/${action}`, {
    method: 'POST',
    body: JSON.stringify({ ...input, tenant: tenant.metadata.name, replica: identity }),
    signal,
  });
  const text = await body.text();
  if (statusCode !== 200) throw new Error(`The service answers ${action} with ${statusCode}.`);
  return text ? (JSON.parse(text) as Volume) : undefined;
}

const volume = new ExternalDependentResource({
  name: 'volume',
  // The soak resizes volumes behind the operator's back, and does not wait the five minutes of a settled one's poll.
  period: '5s',
  desired: (tenant: Tenant) => ({ owner: firstUidOf(tenant), size: tenant.spec.size }),
  fetch: (tenant, { recorded, signal }) => call('fetch', tenant, signal, { id: recorded }),
  state: { in: Secret, of: ({ id }) => id },
  create: (desired, { primary, signal, idempotencyKey }) =>
    call('create', primary, signal, { ...desired, key: idempotencyKey }),
  update: ({ id }, { size }, { primary, signal }) => call('resize', primary, signal, { id, size }),
  delete: ({ id }, { primary, signal }) => call('delete', primary, signal, { id }),
});
const volumeOf = (context: Context<Tenant>): Volume | undefined =>
  context.workflow.resultOf(volume)?.resource;

const settings = new KubernetesDependentResource(ConfigMap, {
  name: `settings-${release}`,
  desired: ({ spec }: Tenant, context) => ({
    data: { size: String(spec.size), volume: volumeOf(context)?.id ?? '' },
  }),
});
const access: KubernetesDependentResource<Secret, Tenant> = new KubernetesDependentResource(Secret, {
  name: `access-${release}`,
  garbageCollected: false,
  desired: ({ metadata, spec }: Tenant, context): Omit<Secret, 'apiVersion' | 'kind' | 'metadata'> => ({
    data: {
      token: btoa(`${metadata.uid}/${spec.size}`),
      password: context.getSecondaryResource(access)?.data?.password ?? btoa(randomUUID()),
    },
  }),
});
const server = new KubernetesDependentResource(Deployment, {
  desired: ({ metadata: { name }, spec }: Tenant) => ({
    spec: {
      ...(release === 'green' && { strategy: { type: 'Recreate' } }),
      selector: { matchLabels: { name } },
      template: {
        metadata: { labels: { name } },
        spec: {
          containers: [
            {
              name: 'server',
              image: `server:${spec.size}`,
              env: [{ name: 'VOLUME', valueFrom: { configMapKeyRef: { name, key: 'volume' } } }],
            },
          ],
        },
      },
    },
  }),
});
const ofRelease =
  release === 'blue'
    ? new KubernetesDependentResource(ServiceAccount, { desired: () => ({}) })
    : new KubernetesDependentResource(PodDisruptionBudget, {
        desired: () => ({ spec: { maxUnavailable: 1 } }),
      });

const lease = { ...LEASE, identity, leaseName: 'soak', leaseNamespace: 'default' };
const operator = new Operator({
  ...(mode === 'shards' ? { sharding: { ...lease, shards: 6 } } : { leaderElection: lease }),
  kubeConfig,
  port: 0,
  explainPort: 0,
  shutdownTimeout: '2s',
  watchIdleTimeout: '5s',
  retry: { maxInterval: '4s' },
}).register(
  {
    initContext({ metadata }, { signal }) {
      const noteAbort = (): void => note({ type: 'aborted', tenant: metadata.name });
      if (signal.aborted) noteAbort();
      else signal.addEventListener('abort', noteAbort);
    },
    async reconcile(tenant, context) {
      await call('work', tenant, context.signal);
      tenant.status = { ...tenant.status, volume: volumeOf(context)?.id, size: tenant.spec.size };
      return UpdateControl.patchStatus(tenant);
    },
    async cleanup(tenant, { signal }) {
      await call('signOff', tenant, signal, { owner: firstUidOf(tenant) });
    },
  },
  {
    resource: Tenant,
    workflow: {
      dependents: [
        volume,
        server,
        ofRelease,
        { dependent: settings, dependsOn: [volume] },
        { dependent: access, dependsOn: [settings], reconcilePrecondition: ({ spec }) => spec.exposed },
      ],
    },
  },
);

operator.events$.subscribe((event) => {
  if (event.type === 'started') note({ type: 'started' });
  if (event.type === 'runStarted' || event.type === 'runEnded')
    note({ type: event.type, tenant: event.resource.name, run: event.runId });
});

function noteWrite({ method, path }: ClientRequest, body: string): void {
  if (method === 'GET' || /\/events\b/.test(path)) return;
  // One replica labels the primaries of all, outside any run.
  if (body.startsWith('{"metadata":{"labels":{"shard.')) return;
  const tenant = TENANT_NAME.exec(`${path} ${body}`)?.[0];
  if (tenant) note({ type: 'wrote', tenant });
}

// Writes are noted as they reach the socket, below everything in the framework that is meant to stop them.
// The fault proxy speaks HTTP/1.1, so each of them ends a `ClientRequest`.
const end = Reflect.get(ClientRequest.prototype, 'end') as (body?: unknown) => ClientRequest;
ClientRequest.prototype.end = function (this: ClientRequest, body?: unknown) {
  noteWrite(this, String(body));
  return end.call(this, body);
};

/** The least of several readings, since a poll that is under way holds memory too. Compiled code is left out. */
async function noteHeap(): Promise<void> {
  const readings: number[] = [];
  while (readings.length < 3) {
    await sleep(30);
    globalThis.gc?.();
    const spaces = getHeapSpaceStatistics().filter(({ space_name }) => !space_name.startsWith('code_'));
    readings.push(spaces.reduce((sum, space) => sum + space.space_used_size, 0));
  }
  note({ type: 'heap', bytes: Math.min(...readings) });
}
process.on('SIGUSR2', () => void noteHeap());

await operator.run();
