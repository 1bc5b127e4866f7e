import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { inspect, promisify } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { defineResource, InformerEventSource, Operator, untypedResource } from '@steersman/core';
import { CustomResourceDefinition, Secret } from '@steersman/core/kinds';
import { eventually, freePort, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { fastClock, group, Item, rig } from './rig.fixture.ts';

const Global = defineResource({ group, version: 'v1', kind: 'Global', scope: 'Cluster' });

const env = useTestCluster({ crds: [Item, Global] });

/** A started operator that has run the Item "a". */
async function running(options: Parameters<typeof rig>[1] = { clock: fastClock(20) }) {
  const parts = await rig(env, options);
  const controller = parts.add();
  await parts.create('a');
  await parts.start();
  await controller.ran('a:');
  parts.proxy.clearLog();
  return { ...parts, ...controller };
}

const grant = (verbs: string[]) =>
  env.cluster.serviceAccount({
    namespace: env.namespace,
    name: 'operator',
    rules: [{ apiGroups: [group], resources: ['items'], verbs }],
  });

describe('a watch', () => {
  test('that goes silent is opened again and counted, and what it missed is reconciled', async () => {
    const { proxy, edit, ran, log, operator } = await running({ watchIdleTimeout: 400 });
    proxy.stall({ verb: 'watch' }).remove();
    await edit('a', 'missed');
    await ran('a:missed');
    expect(await operator.metricsRegistry?.metrics()).toMatch(
      new RegExp(`^steersman_watch_restarts_total{resource="${Item.id}",reason="idle"} [1-9]`, 'm'),
    );
    expect(proxy.requests({ verb: 'list' }).filter(({ query }) => query.limit !== '1')).toEqual([]);
    await eventually(() => expect(proxy.openWatches()).toBe(1));
    expect(log.problems()).toEqual([]);
  });

  test('that is busy outlives its idle limit', async () => {
    const timers = new Set<{ at: number; callback: () => void }>();
    let now = 0;
    const setTimer = (delay: number, callback: () => void) => {
      const timer = { at: now + delay, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    };
    const { proxy, edit, ran } = await running({
      clock: { now: () => now, date: () => new Date(), setTimer },
    });
    for (let minute = 1; minute <= 5; minute++) {
      await edit('a', `${minute}`);
      await ran(`a:${minute}`);
      now += 60_000;
      for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.callback();
    }
    expect(proxy.count({ verb: ['watch', 'list'] })).toBe(0);
  });

  test('backs off with jitter through an outage, is named meanwhile, and is open once afterwards', async () => {
    const clock = fastClock(20);
    const { proxy, edit, ran, unhealthy, log } = await running({ clock });
    clock.skip(1000);
    clock.waits.length = 0;
    const outage = proxy.cut({});
    await outage.reached(7);
    expect(unhealthy()).toEqual([
      {
        controller: `items.v1.${group}`,
        source: 'primary',
        message: expect.stringContaining(`Cannot watch items.${group} in namespace "${env.namespace}"`),
      },
    ]);
    const shares = clock.waits
      .filter((wait) => wait < 60_000)
      .slice(0, 5)
      .map((wait, attempt) => wait / (250 * 2 ** attempt));
    expect(shares.filter((share) => share >= 0.8 && share <= 1)).toHaveLength(5);
    expect(new Set(shares).size).toBe(5);
    await edit('a', 'meanwhile');
    outage.remove();
    await ran('a:meanwhile');
    expect(proxy.openWatches()).toBe(1);
    expect(unhealthy()).toEqual([]);
    expect(log.problems()).toHaveLength(1);
  });

  test('is cut 200 times with no list, no run and no socket more', async () => {
    // Each look at this clock shows a later second, so no watch seems so short as to call for a pause.
    let seconds = 0;
    const { proxy, create, ran, runs, operator } = await running({
      clock: { ...fastClock(1), now: () => 1000 * seconds++ },
    });
    const sockets = proxy.openSockets;
    const cuts = proxy.cut({ verb: 'watch' }, { phase: 'events', times: 200 });
    await create('b');
    await cuts.reached(200, { timeout: '50s' });
    await ran('b:');
    proxy.endWatches();
    await create('marker');
    await ran('marker:');
    expect(runs).toEqual(['a:', 'b:', 'marker:']);
    expect(proxy.count({ verb: 'list' })).toBe(0);
    await eventually(() => expect(proxy.openSockets).toBeLessThanOrEqual(sockets));
    await operator.stop();
    await eventually(() => expect(proxy.openSockets).toBe(0));
  });

  test.each(['event', 'http'] as const)(
    'that gets a 410 as an %s lists once, and runs only what changed',
    async (as) => {
      const { proxy, create, ran, runs } = await running();
      await create('replaced');
      await ran('replaced:');
      const list = proxy.hold({ verb: 'list' });
      proxy.expire({ verb: 'watch' }, { as, times: 1 });
      await list.reached();
      await env.client.delete(Item, 'replaced');
      await create('replaced', 'again');
      list.release();
      await ran('replaced:again');
      await create('marker');
      await ran('marker:');
      expect(runs).toEqual(['a:', 'replaced:', 'replaced:again', 'marker:']);
      expect(proxy.count({ verb: 'list' })).toBe(1);
    },
  );

  test('resumes after lists have failed for a long time', async () => {
    const { proxy, edit, ran, unhealthy } = await running({ clock: fastClock(200) });
    const failing = proxy.respond({ verb: 'list' }, { status: 500, message: 'etcd is down' });
    proxy.expire({ verb: 'watch' }, { times: 1 });
    await failing.reached(8);
    expect(unhealthy()).toMatchObject([
      { source: 'primary', message: expect.stringMatching(/Cannot list items.*etcd is down/) },
    ]);
    await edit('a', 'meanwhile');
    failing.remove();
    await ran('a:meanwhile');
    await eventually(() => expect(unhealthy()).toEqual([]));
  });

  test('warns of a missing kind only if it stays missing', async () => {
    const clock = fastClock(2);
    const { proxy, edit, ran, log } = await running({ clock });
    const missing = { status: 404, body: 'page not found' };
    const briefly = proxy.respond({ verb: 'watch' }, missing, { times: 1 });
    proxy.endWatches();
    await briefly.reached();
    await edit('a', 'back');
    await ran('a:back');
    expect(log.problems()).toEqual([]);
    const forGood = proxy.respond({ verb: 'watch' }, missing);
    proxy.endWatches();
    await forGood.reached(2);
    clock.skip(5000);
    await eventually(() => expect(log.problems()).toEqual([expect.stringContaining('Install the Custom')]));
  });

  test('waits out a long Retry-After', async () => {
    const clock = fastClock(200);
    const { proxy, edit, ran } = await running({ clock });
    proxy.respond({ verb: 'watch' }, { status: 429, headers: { 'retry-after': '45' } }, { times: 1 });
    proxy.endWatches();
    await edit('a', 'later');
    await ran('a:later');
    expect(clock.waits).toContain(45_000);
  });

  test('reports a lost permission, and resumes when it is granted again', async () => {
    const { proxy, edit, ran, unhealthy } = await running({
      clock: fastClock(20),
      as: await grant(['list', 'watch']),
    });
    await grant(['list']);
    proxy.endWatches();
    await eventually(() =>
      expect(unhealthy()[0]?.message).toMatch(/Cannot watch items.*Grant "list" and "watch"/),
    );
    await edit('a', 'meanwhile');
    await grant(['list', 'watch']);
    await ran('a:meanwhile');
  });

  test('that is ahead of a restored server lists again', async () => {
    const { proxy, add, create, start, log } = await rig(env, { watchIdleTimeout: 400 });
    const { ran } = add();
    const before = { kind: 'ItemList', metadata: { resourceVersion: '999999999' }, items: [] };
    proxy.respond({ verb: 'list' }, { status: 200, body: JSON.stringify(before) }, { times: 1 });
    await start();
    await create('a');
    await ran('a:');
    expect(log.problems()).toEqual([expect.stringContaining('gone back in time')]);
  });

  test('lists again after an outage only if the server has passed its version with another history', async () => {
    const { proxy, add, create, edit, start, log } = await rig(env, { clock: fastClock(20) });
    const { ran } = add();
    // To the operator, this is a list from before a restore that has brought "a" back.
    const { resourceVersion } = (await create('a')).metadata;
    const before = { kind: 'ItemList', metadata: { resourceVersion }, items: [] };
    proxy.respond({ verb: 'list' }, { status: 200, body: JSON.stringify(before) }, { times: 1 });
    await start();
    const outage = () => {
      proxy.clearLog();
      proxy.respond({ verb: 'watch' }, { status: 503 }, { times: 1 });
      proxy.endWatches();
    };
    const restores = () => log.problems().filter((line) => line.includes('gone back in time'));
    outage();
    await ran('a:');
    expect(restores()).toHaveLength(1);

    await eventually(() => expect(proxy.openWatches()).toBe(1));
    outage();
    await waitFor(() =>
      proxy.requests({ verb: 'list' }).some(({ query, status }) => query.resourceVersionMatch && status),
    );
    await edit('a', 'later');
    await ran('a:later');
    const relists = proxy
      .requests({ verb: 'list' })
      .filter(({ query }) => query.limit !== '1' && !query.resourceVersionMatch);
    expect([restores().length, relists]).toEqual([1, []]);
  });

  test('delivers characters and a 1 MiB object that are split across chunks', async () => {
    const { proxy, edit, ran } = await running();
    for (const [size, text] of [
      [1, 'é😀\u2028'],
      [4099, '😀'.repeat(2 ** 18)],
    ] as const) {
      const rule = proxy.rechunk({ verb: 'watch' }, size);
      await edit('a', text);
      await ran(`a:${text}`);
      rule.remove();
    }
    expect(proxy.count({ verb: ['watch', 'list'] })).toBe(0);
  });
});

test('a missing permission to write is named, and the work resumes when it is granted', async () => {
  const { add, create, start, log } = await rig(env, {
    as: await grant(['list', 'watch']),
    retry: { initialInterval: 20, maxInterval: 100 },
  });
  const { ran } = add((item, { client }) =>
    client.patch(Item, item, { metadata: { labels: { seen: 'yes' } } }),
  );
  await start();
  await create('a');
  await eventually(() =>
    expect(log.problems()).toContainEqual(
      expect.stringMatching(`cannot patch resource "items".*namespace "${env.namespace}"`),
    ),
  );
  await grant(['list', 'watch', 'patch']);
  await ran('a:');
});

describe('start()', () => {
  test('names an unreachable cluster', async () => {
    const { kubeConfig } = await env.startProxy();
    const server = `https://127.0.0.1:${await freePort()}`;
    kubeConfig.clusters = kubeConfig.clusters.map((cluster) => ({ ...cluster, server }));
    const operator = new Operator({ kubeConfig, logger: captureLog().logger });
    operator.register({ reconcile() {} }, { resource: Item });
    await expect(operator.start()).rejects.toThrow(
      new RegExp(`${server}.*ECONNREFUSED.*Check that the cluster is running`),
    );
  });

  const kind = (options: object) =>
    untypedResource({ apiVersion: Item.apiVersion, kind: 'Item', ...options });
  const Absent = defineResource({ group, version: 'v1', kind: 'Absent' });

  test.each<[string, () => object, RegExp]>([
    [
      'a missing CRD',
      () => ({ resource: Absent }),
      /Install the CustomResourceDefinition "absents\.cache.*toCustomResourceDefinition\(Absent\)/,
    ],
    ['a wrong plural', () => ({ resource: kind({ plural: 'itemz' }) }), /calls this kind "items"/],
    [
      'a namespaced kind taken for cluster-scoped',
      () => ({ resource: kind({ scope: 'Cluster' }), namespaces: 'all' }),
      /set its scope to "Namespaced"/,
    ],
    [
      'a cluster-scoped kind in a namespace',
      () => ({ resource: kind({ kind: 'Global', scope: 'Namespaced' }) }),
      /set its scope to "Cluster"/,
    ],
    [
      'a cluster-scoped kind in all namespaces',
      () => ({ resource: kind({ kind: 'Global', scope: 'Namespaced' }), namespaces: 'all' }),
      /set its scope to "Cluster"/,
    ],
    [
      "a secondary kind's missing CRD",
      () => ({ sources: [new InformerEventSource(Absent)] }),
      /Cannot list absents/,
    ],
    [
      'a field that cannot be selected',
      () => ({ fieldSelector: 'spec.text=a' }),
      /spec\.text.*fieldSelector/,
    ],
  ])('names %s, and leaves nothing running', async (_, options, message) => {
    const { proxy, add, operator } = await rig(env);
    add(undefined, { name: 'sound' });
    add(undefined, { name: 'faulty', ...options() });
    await expect(operator.start()).rejects.toThrow(message);
    await eventually(() => expect(proxy.openSockets).toBe(0));
    expect(operator.getRuntimeInfo().isStarted).toBe(false);
  });

  test.each([
    ['list', 'watch'],
    ['watch', 'list'],
  ])('names a missing permission to %s', async (missing, granted) => {
    const { proxy, add, operator } = await rig(env, { as: await grant([granted]) });
    add();
    await expect(operator.start()).rejects.toThrow(
      new RegExp(`Cannot ${missing} items.${group} in namespace "${env.namespace}".*Grant .* with a Role`),
    );
    await eventually(() => expect(proxy.openSockets).toBe(0));
  });

  test('lists once more if its place among the pages expires, and runs each object once', async () => {
    const { proxy, add, create, start, operator } = await rig(env);
    const names = Array.from({ length: 105 }, (_, index) => `n${index + 100}`);
    await Promise.all(names.map((name) => create(name)));
    const { runs } = add();
    proxy.expire({ verb: 'list' }, { times: 1 });
    await start();
    await operator.idle();
    expect(proxy.requests({ verb: 'list' }).map(({ status }) => status)).toEqual([200, 410, 200]);
    expect(runs.toSorted()).toEqual(names.map((name) => `${name}:`));
  });

  test('outlasts a few closed sockets and 503s', async () => {
    const { proxy, add, start, unhealthy } = await rig(env, { clock: fastClock(20) });
    add();
    proxy.respond({ verb: 'list' }, { status: 503 }, { times: 2 });
    proxy.cut({ verb: 'watch' }, { times: 2 });
    await start();
    expect(unhealthy()).toEqual([]);
  });

  test('gives up at cacheSyncTimeout, with the last failure', async () => {
    const { proxy, add, operator } = await rig(env, { cacheSyncTimeout: 600 });
    add();
    proxy.respond({ verb: 'list' }, { status: 503, message: 'etcd is down' });
    await expect(operator.start()).rejects.toThrow(
      /not filled within 600 ms.*etcd is down.*cacheSyncTimeout/,
    );
    await eventually(() => expect(proxy.openSockets).toBe(0));
  });

  test('without stopOnInformerErrorDuringStartup, starts a controller once its CRD arrives, and survives its loss', async () => {
    const Late = defineResource({ group: `${env.namespace}.${group}`, version: 'v1', kind: 'Late' });
    const { add, create, start, unhealthy, operator } = await rig(env, {
      clock: fastClock(50),
      stopOnInformerErrorDuringStartup: false,
    });
    const { ran } = add();
    const seen: string[] = [];
    operator.register({ reconcile: ({ metadata }) => void seen.push(metadata.name) }, { resource: Late });
    await start();
    await create('a');
    await ran('a:');
    for (const name of ['first', 'second']) {
      await eventually(() =>
        expect(unhealthy()).toMatchObject([{ message: expect.stringMatching(/Install the Custom/) }]),
      );
      await env.cluster.installCrds(Late);
      await env.client.create(Late, { metadata: { name } });
      await waitFor(() => seen.includes(name) && unhealthy().length === 0);
      await env.client.delete(CustomResourceDefinition, `lates.${Late.group}`);
    }
  });
});

test("a Secret's content reaches no log line, even when its write fails", async () => {
  const { add, create, start, log } = await rig(env);
  const password = 'hunter2-hunter2';
  await env.client.create(Secret, { metadata: { name: 'a' }, stringData: { password } });
  add((_, { client }) => client.patch(Secret, 'a', { data: { other: password } }), {
    sources: [new InformerEventSource(Secret)],
  });
  await start();
  await create('a');
  await waitFor(() => log.problems().length > 0);
  expect(inspect(log.lines, { depth: null })).not.toMatch(new RegExp(`${password}|${btoa(password)}`));
});

/** The objects in each round. `STEERSMAN_TEST_CHURN=10000` makes it a test of some minutes. */
const CHURN = Number(process.env.STEERSMAN_TEST_CHURN ?? 60);
const CHURN_TIMEOUT = 55_000 + 100 * CHURN;

test(
  'after rounds of creates and deletes the heap is back at its baseline, and the process ends by itself',
  async () => {
    const script = fileURLToPath(new URL('churn.fixture.js', import.meta.url));
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ['--expose-gc', script, env.cluster.kubeConfigPath, env.namespace, String(CHURN)],
      { timeout: CHURN_TIMEOUT },
    );
    const [baseline, last] = JSON.parse(stdout);
    expect(last.entries).toBeLessThanOrEqual(baseline.entries + 20);
    expect(last.timers).toBeLessThanOrEqual(baseline.timers);
    expect(last.heap - baseline.heap).toBeLessThan(2_000_000);
    expect(baseline.series).toContain('steersman_primaries{controller="churn"}');
    expect(last.series).toEqual(baseline.series);
  },
  CHURN_TIMEOUT + 5000,
);
