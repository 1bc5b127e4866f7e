// Run with --expose-gc. Prints what the process holds after a first round of creates and deletes, and after the last.
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient, InformerEventSource, Operator } from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';

const [kubeConfig, namespace, count] = process.argv.slice(2);
const ROUND = Number(count);
/** However many objects a round has, keeping those of two rounds would show in the heap. */
const PAYLOAD = 'x'.repeat(Math.ceil(1_800_000 / ROUND));

/** Every Map and Set that has been filled since here, so that a leak of small entries shows too. */
const collections = [];
const known = new WeakSet();
for (const [prototype, method] of [
  [Map.prototype, 'set'],
  [Set.prototype, 'add'],
]) {
  const original = prototype[method];
  prototype[method] = function (...values) {
    if (!known.has(this)) collections.push(new WeakRef(this));
    known.add(this);
    return original.apply(this, values);
  };
}

const source = new InformerEventSource(ConfigMap, { indexers: { name: ({ metadata }) => [metadata.name] } });
let runs = 0;
const reconciler = {
  prepareEventSources: () => [source],
  async reconcile(map, context) {
    context.memory.set('copy', source.byIndex('name', map.metadata.name));
    await context.client.patch(ConfigMap, map, { data: { seen: 'yes' } });
    runs++;
  },
};
const logger = { debug() {}, info() {}, warn: console.error, error: console.error, child: () => logger };
const operator = new Operator({ kubeConfig, logger });
await operator.register(reconciler, { resource: ConfigMap, name: 'churn', namespaces: [namespace] }).start();

async function round(prefix) {
  const client = createClient({ kubeConfig, namespace });
  const names = Array.from({ length: ROUND }, (_, index) => `${prefix}-${index}`);
  const inLanes = (work) => {
    const left = names.values();
    return Promise.all(
      Array.from({ length: 4 }, async () => {
        for (const name of left) await work(name);
      }),
    );
  };
  runs = 0;
  await inLanes((name) => client.create(ConfigMap, { metadata: { name }, data: { PAYLOAD } }));
  for (;;) {
    if (runs >= ROUND) break;
    await sleep(5);
  }
  await inLanes((name) => client.delete(ConfigMap, name));
  await client.close();
  while (source.list().length > 0) await sleep(5);
  // The first routine end of a watch adds a series, whenever that comes.
  const series = (await operator.metricsRegistry.metrics()).match(/^(?!#|steersman_watch_restarts)\S+/gm);
  await sleep(0);
  globalThis.gc();
  return {
    series,
    heap: process.memoryUsage().heapUsed,
    entries: collections.reduce((sum, each) => sum + (each.deref()?.size ?? 0), 0),
    timers: process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length,
  };
}

const baseline = await round('first');
await round('second');
console.log(JSON.stringify([baseline, await round('third')]));
await operator.stop();
