import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { resolveConfiguration } from '../api/configuration.ts';
import type { Context } from '../api/context.ts';
import { UNPARTITIONED } from '../api/partition.ts';
import { InformerPool } from '../cache/informer-pool.ts';
import { ConfigMap, Secret } from '../resource/kinds.ts';
import { InformerEventSource } from '../source/informer-event-source.ts';
import { createDefaultLogger } from '../telemetry/logger.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { Controller } from './controller.ts';
import { ScriptedConnection, type Stored } from './reads.fixture.ts';

/** A primary reads one Secret or one colour, in one of these ways, and may write a Secret once before or after. */
const WAYS = ['mapper', 'filtered', 'get', 'list'] as const;
const name = fc.constantFrom('a', 'b');
const value = fc.constantFrom('red', 'blue');
const pick = fc.nat(5);
const spec = fc.record({
  way: fc.constantFrom(...WAYS),
  name,
  value,
  write: fc.constantFrom('', '', 'before', 'after'),
});
const primaryStep = fc.record({ primary: fc.constantFrom('p', 'q', 'r'), spec });
const step = fc.oneof(
  { weight: 3, arbitrary: fc.record({ secret: name, colour: value, value: fc.option(value, { freq: 4 }) }) },
  { weight: 1, arbitrary: primaryStep },
  { weight: 8, arbitrary: fc.record({ request: pick, isLost: fc.nat(9).map((n) => n === 9) }) },
  { weight: 6, arbitrary: fc.record({ event: pick }) },
  { weight: 1, arbitrary: fc.record({ expire: pick }) },
  { weight: 1, arbitrary: fc.constant({ wait: true }) },
);

const describe = (secrets: (Stored | undefined)[]): string =>
  secrets.flatMap((secret) => (secret ? `${secret.metadata.name}=${secret.data?.['value']}` : [])).join();

function setUp() {
  const clock = new ManualClock();
  const connection = new ScriptedConnection({ clock });
  const log = createDefaultLogger('silent');
  const pool = new InformerPool({ connection, log, watchIdleTimeout: 1e9 });
  const mapperFor =
    (way: string) =>
    ({ data }: ConfigMap) =>
      data?.['way'] === way ? data['name'] : undefined;
  const mapper = new InformerEventSource(Secret, { primaryToSecondaryMapper: mapperFor('mapper') });
  const filtered = new InformerEventSource(Secret, {
    primaryToSecondaryMapper: mapperFor('filtered'),
    onUpdateFilter: (now, before) => now.data?.['value'] !== before.data?.['value'],
  });
  const saw = new Map<string, string>();
  const faults: string[] = [];
  const written = new Set<unknown>();

  async function read(
    { data = {} }: ConfigMap,
    context: Context<ConfigMap>,
  ): Promise<(Secret | undefined)[]> {
    if (data['way'] === 'get') return [await context.get(Secret, data['name'])];
    if (data['way'] === 'list') return context.list(Secret, { labelSelector: `colour=${data['value']}` });
    return context.getSecondaryResources(data['way'] === 'mapper' ? mapper : filtered);
  }

  async function reconcile(primary: ConfigMap, context: Context<ConfigMap>): Promise<void> {
    const { metadata, data = {} } = primary;
    saw.delete(metadata.name);
    if (data['write'] && !written.has(metadata.resourceVersion)) {
      if (data['write'] === 'after') await read(primary, context);
      written.add(metadata.resourceVersion);
      const ours = await context.client.apply(
        Secret,
        {
          metadata: { name: data['name']!, labels: { colour: data['value']! } },
          data: { value: data['value']! },
        },
        { always: true },
      );
      const seen = (await read(primary, context)).find((secret) => secret?.metadata.name === data['name']);
      const latest = connection.objects('Secret').find((secret) => secret.metadata.name === data['name']);
      const version = Number(ours.metadata.resourceVersion);
      if (
        seen
          ? Number(seen.metadata.resourceVersion) < version
          : Number(latest?.metadata.resourceVersion) === version
      )
        faults.push(`${metadata.name} did not see its own write of version ${version}`);
    }
    // A reconciler that swallows a failed read is owed another run too.
    saw.set(metadata.name, await read(primary, context).then(describe, String));
  }

  const controller = new Controller<ConfigMap>({
    configuration: resolveConfiguration([{ resource: ConfigMap, name: 'reader' }]),
    reconciler: { prepareEventSources: () => [mapper, filtered], reconcile },
    workflow: undefined,
    cluster: {
      pool,
      assertMayWrite() {},
      createRecorder: () => ({ record() {}, flushed: () => Promise.resolve() }),
    },
    log,
    observer: { run: (_run, _phase, work) => work(), dependent: (_name, _phase, work) => work() },
    partition: UNPARTITIONED,
    managesStatus: () => false,
  });

  /** Delivers everything, and lets every backoff end, until nothing more happens. */
  async function settle(): Promise<void> {
    for (let quiet = 0, turn = 0; quiet < 4; turn++) {
      if (turn > 500) throw new Error('It never settles.');
      const steps = connection.pending.splice(0);
      for (const each of steps) each(false);
      const hasEvents = connection.watches.filter((watch) => watch.step()).length > 0;
      quiet = steps.length > 0 || hasEvents ? 0 : quiet + 1;
      await (quiet === 2 ? clock.advance('40s') : setImmediate());
    }
  }
  return { clock, connection, pool, controller, saw, faults, settle };
}

test('whatever races with a fetch, each primary ends on the latest state, and runs see their own writes', async () => {
  const property = fc.asyncProperty(
    fc.array(primaryStep, { minLength: 1, maxLength: 3 }),
    fc.array(step, { maxLength: 80, size: 'max' }),
    async (primaries, steps) => {
      const { clock, connection, pool, controller, saw, faults, settle } = setUp();
      const { pending, watches } = connection;
      connection.change('Secret', 'unused', { data: { value: 'large' } });
      connection.change('Secret', 'a', { data: { value: 'red' }, labels: { colour: 'red' } });
      await Promise.all([controller.start(new AbortController().signal), settle()]);
      controller.processor.resume();

      for (const next of [...primaries, ...steps]) {
        if ('primary' in next) connection.change('ConfigMap', next.primary, { data: { ...next.spec } });
        else if ('secret' in next) {
          const content = next.value && { data: { value: next.value }, labels: { colour: next.colour } };
          connection.change('Secret', next.secret, content ?? undefined);
        } else if ('request' in next)
          pending.splice(next.request % (pending.length || 1), 1)[0]?.(next.isLost);
        else if ('event' in next) watches[next.event % (watches.length || 1)]?.step();
        else if ('expire' in next) watches[next.expire % (watches.length || 1)]?.expire();
        else await clock.advance('1s');
        await setImmediate();
      }
      await settle();

      const secrets = connection
        .objects('Secret')
        .toSorted((a, b) => a.metadata.name.localeCompare(b.metadata.name));
      const wanted = connection.objects('ConfigMap').map(({ metadata, data = {} }) => {
        const isRead = (secret: Stored): boolean =>
          data['way'] === 'list'
            ? secret.metadata.labels?.['colour'] === data['value']
            : secret.metadata.name === data['name'];
        return [metadata.name, describe(secrets.filter(isRead))] as const;
      });
      expect(Object.fromEntries(saw)).toEqual(Object.fromEntries(wanted));
      expect(faults).toEqual([]);
      expect(connection.fetched).not.toContain('unused');

      for (const [primary] of wanted) connection.change('ConfigMap', primary, undefined);
      await settle();
      const held = ['a', 'b'].flatMap((key) =>
        pool.onDemand.covering(Secret, `ns/${key}`).flatMap((cache) => cache.get(`ns/${key}`) ?? []),
      );
      expect(held).toEqual([]);
      await controller.stop();
      await setImmediate();
      expect([pool.all().length, clock.pendingTimers]).toEqual([0, 0]);
    },
  );
  await fc.assert(property, { seed: 18, numRuns: Number(process.env['STEERSMAN_READS_RUNS'] ?? 100) });
}, 600_000);
