import assert from 'node:assert/strict';
import {
  InformerEventSource,
  Mappers,
  PerResourcePollingEventSource,
  PollingEventSource,
} from '@steersman/core';
import { ConfigMap } from '@steersman/core/kinds';
import { waitFor } from '@steersman/testing';
import type { Feature, Stage, Workshop } from './feature.ts';
import { createItems, forEach, Item, nameOf, range } from './items.ts';

const EDITS = 5;
const RELISTS = 3;
const POLLS = 7;
const POLL_PERIOD = 500;
const SECONDARIES_EACH = 10;

/** All primaries refer to one ConfigMap. */
export const reference: Feature = {
  name: 'reference',
  of: 'primaries',
  sizes: [1000, 10_000],
  usesCrowd: true,
  operate({ operator, count }) {
    const settings = new InformerEventSource<ConfigMap, Item>(ConfigMap, {
      primaryToSecondaryMapper: () => 'settings',
    });
    operator.register(
      {
        prepareEventSources: () => [settings],
        reconcile: (_, context) => count(`saw ${context.getSecondaryResource(ConfigMap)?.data?.['edit']}`),
      },
      { resource: Item },
    );
  },
  async drive({ client, size, start, measure, until }) {
    const edit = (turn: number) =>
      client.apply(ConfigMap, { metadata: { name: 'settings' }, data: { edit: String(turn) } });
    await edit(0);
    await measure({ name: 'start', unit: 'run' }, () => start().then(() => until('saw 0', size)));
    // The watch carries only metadata, so each edit is fetched once.
    await measure({ name: 'edit the ConfigMap', unit: 'run' }, async () => {
      for (let turn = 1; turn <= EDITS; turn++) await edit(turn).then(() => until(`saw ${turn}`, size));
    });
  },
};

/** Objects that name their primary in a label change, and pass a filter and an indexer on their way. */
export const mappers: Feature = {
  name: 'mappers',
  of: 'secondaries',
  sizes: [200, 2000],
  operate({ operator, count }) {
    const parts = new InformerEventSource<ConfigMap, Item, 'state'>(ConfigMap, {
      secondaryToPrimaryMapper: Mappers.fromLabel('item'),
      onUpdateFilter: (part, previous) => part.data?.['state'] !== previous.data?.['state'],
      indexers: { state: (part) => part.data?.['state'] },
    });
    operator.register(
      {
        prepareEventSources: () => [parts],
        reconcile(_, context) {
          const done = context.getSecondaryResources(parts).filter(({ data }) => data?.['state'] === 'done');
          if (done.length === SECONDARIES_EACH && parts.byIndex('state', 'broken').length === 0)
            count('done');
        },
      },
      { resource: Item },
    );
  },
  async drive({ client, size, start, measure, until }) {
    const primaries = Math.ceil(size / SECONDARIES_EACH);
    const units = primaries * SECONDARIES_EACH;
    const write = (state: string) =>
      forEach(units, (index) =>
        client.apply(ConfigMap, {
          metadata: { name: `part-${index}`, labels: { item: nameOf(index % primaries) } },
          data: { state, filler: 'x'.repeat(2048) },
        }),
      );
    await Promise.all([createItems(client, primaries), write('new')]);
    await start();
    await measure({ name: 'update', unit: 'event', units, isSilent: true }, async () => {
      await write('done');
      await until('done', primaries);
    });
  },
};

/** The watch of the primaries expires, and one of them changes before they are listed again. */
export const relist: Feature = {
  name: 'relist',
  of: 'primaries',
  sizes: [1000, 10_000],
  usesCrowd: true,
  usesProxy: true,
  operate({ operator }) {
    operator.register({ reconcile() {} }, { resource: Item });
  },
  async drive({ client, size, proxy, start, measure, until }) {
    await start();
    await measure({ name: 'after a 410', unit: 'object', units: size * RELISTS }, async () => {
      for (let turn = 1; turn <= RELISTS; turn++) {
        // A watch that is still on its way to the server would escape the expiry.
        await waitFor(() => proxy().openWatches() === 1);
        const list = proxy().hold({ verb: 'list' });
        const expiry = proxy().expire({ verb: 'watch' });
        await list.reached();
        expiry.remove();
        await client.patch(Item, nameOf(0), { spec: { text: `relist ${turn}` } });
        list.release();
        await until('run', size + turn);
      }
    });
    assert.equal(await until('run', 0), size + RELISTS, 'A primary ran although it had not changed.');
  },
};

/** A service in which each primary's resource changes once, when it has been asked about often enough. */
function service(count: Workshop['count']): (name: string) => { id: string; isDone: boolean } {
  const polls = new Map<string, number>();
  return (name) => {
    count('poll');
    polls.set(name, (polls.get(name) ?? 0) + 1);
    return { id: name, isDone: (polls.get(name) ?? 0) > POLLS };
  };
}

function poll(
  { operator, count }: Workshop,
  source:
    PerResourcePollingEventSource<{ isDone: boolean }, Item> | PollingEventSource<{ isDone: boolean }, Item>,
): void {
  operator.register(
    {
      prepareEventSources: () => [source],
      async reconcile(item) {
        if ((await source.load(item))[0]?.isDone) count('done');
      },
    },
    { resource: Item },
  );
}

async function drivePolls({ size, start, measure, until }: Stage): Promise<void> {
  // Polls begin with the start, so a phase that began later would miss some.
  await measure({ name: 'start, one change each', unit: 'poll' }, () =>
    start().then(() => until('done', size)),
  );
}

/** A `PerResourcePollingEventSource`. */
export const pollingEach: Feature = {
  name: 'polling-each',
  of: 'primaries',
  sizes: [1000, 10_000],
  usesCrowd: true,
  operate(workshop) {
    const ask = service(workshop.count);
    const fetch = (item: Item) => ask(item.metadata.name);
    poll(workshop, new PerResourcePollingEventSource({ period: POLL_PERIOD, fetch }));
  },
  drive: drivePolls,
};

/** A `PollingEventSource`. Each primary in an answer counts as a poll. */
export const pollingAll: Feature = {
  ...pollingEach,
  name: 'polling-all',
  operate(workshop) {
    const { size, namespace, count } = workshop;
    const ask = service(count);
    const names = range(size).map(nameOf);
    const fetchAll = () => names.map((name) => [{ name, namespace }, ask(name)] as const);
    poll(workshop, new PollingEventSource<{ isDone: boolean }, Item>({ period: POLL_PERIOD, fetchAll }));
  },
};
