import assert from 'node:assert/strict';
import { checkSchedule, checkWindow, UpdateControl } from '@steersman/core';
import { ConfigMap, Namespace, Pod } from '@steersman/core/kinds';
import type { Feature } from './feature.ts';
import { checkCopies, copyOfText, createItems, forEach, Item, nameOf } from './items.ts';

const RERUNS = 3;
const ZONES = ['UTC', 'Europe/Berlin', 'America/New_York', 'Asia/Kolkata'];
const PAYLOAD = 'x'.repeat(10_000);

/** Each primary has a schedule and a time window. No two have the same schedule. */
export const schedules: Feature = {
  name: 'schedules',
  of: 'primaries',
  sizes: [1000, 10_000],
  usesCrowd: true,
  operate({ operator, count }) {
    operator.register(
      {
        async reconcile({ spec }, context) {
          const index = Number(spec.text.split('-').at(-1));
          const cron = `${index % 60} ${Math.floor(index / 60) % 24} ${1 + Math.floor(index / 1440)} * *`;
          const timeZone = ZONES[index % ZONES.length];
          const lastScheduleTime = '2020-01-01T00:00:00Z';
          const { due } = await checkSchedule(context, { cron, timeZone, lastScheduleTime });
          const { isOpen } = await checkWindow(context, { cron: '@daily', duration: '2d', timeZone });
          if (due && isOpen) count('due');
        },
      },
      { resource: Item },
    );
  },
  async drive({ size, start, rerun, measure, until }) {
    await measure({ name: 'start', unit: 'run', units: size }, () => start().then(() => until('due', size)));
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(RERUNS));
  },
};

/** A controller labels ConfigMaps of 10 kB, of which its `transform` keeps a few bytes. */
export const reducedPrimaries: Feature = {
  name: 'reduced-primaries',
  of: 'primaries',
  sizes: [200, 2000],
  operate({ operator }) {
    operator.register(
      {
        reconcile(map) {
          map.metadata.labels = { ...map.metadata.labels, team: map.data?.['team'] ?? '' };
          return UpdateControl.patchResource(map);
        },
      },
      {
        resource: ConfigMap,
        name: 'labeller',
        transform: ({ data }) => ({ data: { team: data?.['team'] } }),
      },
    );
  },
  async drive({ client, size, start, rerun, measure, until }) {
    await forEach(size, (index) =>
      client.create(ConfigMap, { metadata: { name: nameOf(index) }, data: { team: 'a', payload: PAYLOAD } }),
    );
    await measure({ name: 'start and label', unit: 'primary', units: size }, () =>
      start().then(() => until('run', size)),
    );
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(RERUNS));
    const labelled = await client.list(ConfigMap, { labelSelector: 'team=a' });
    assert.equal(labelled.filter(({ data }) => data?.['payload'] === PAYLOAD).length, size);
  },
};

/** Namespaces are labelled one after the other while a controller with a dependent runs. */
export const selectedNamespaces: Feature = {
  name: 'selected-namespaces',
  of: 'namespaces',
  sizes: [50, 500],
  operate({ operator, namespace }) {
    operator.register(
      { reconcile() {} },
      {
        resource: Item,
        namespaces: 'all',
        namespaceSelector: `tenant-of=${namespace}`,
        workflow: { dependents: [copyOfText()] },
      },
    );
  },
  async drive({ client, namespace, size, start, rerun, measure, until }) {
    const tenantOf = (index: number): string => `${namespace}-${index}`;
    await forEach(size, (index) => client.create(Namespace, { metadata: { name: tenantOf(index) } }));
    await start();
    await measure({ name: 'label and create', unit: 'namespace', units: size }, async () => {
      for (let index = 0; index < size; index++) {
        await client.patch(Namespace, tenantOf(index), { metadata: { labels: { 'tenant-of': namespace } } });
        await createItems(client.inNamespace(tenantOf(index)), 1);
        await until('run', index + 1);
      }
    });
    await measure({ name: 'settled', unit: 'run', isSilent: true }, () => rerun(RERUNS));
    await forEach(size, (index) => checkCopies(client.inNamespace(tenantOf(index)), 1));
  },
};

/** A controller that sees only the metadata of Pods evicts each. */
export const evictions: Feature = {
  name: 'evictions',
  of: 'Pods',
  sizes: [200, 2000],
  operate({ operator, count }) {
    operator.register(
      { reconcile: async (pod, { client }) => count((await client.evict(pod)).outcome) },
      { resource: Pod, name: 'evictor', metadataOnly: true },
    );
  },
  async drive({ client, size, start, measure, until }) {
    const spec = { containers: [{ name: 'main', image: 'app:1' }] };
    await forEach(size, (index) => client.create(Pod, { metadata: { name: nameOf(index) }, spec }));
    await measure({ name: 'start and evict', unit: 'Pod', units: size }, () =>
      start().then(() => until('evicted', size)),
    );
    assert.deepEqual(await client.list(Pod), []);
  },
};
