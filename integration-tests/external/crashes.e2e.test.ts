import { expect, test } from '@jest/globals';
import { Namespace, Secret } from '@steersman/core/kinds';
import { eventually, type FaultProxy } from '@steersman/testing';
import { systemClock } from '../../packages/core/src/util/clock.ts';
import { useFleets } from './fleets.fixture.ts';
import { Fleet, MODES, serversOf } from './service.fixture.ts';

const world = useFleets();
const { env, create, ready, gone, states } = world;
const PHASES = ['request', 'response'] as const;

/**
 * Numbers each fleet's writes, to the cluster and to the service alike. The run for a fleet named
 * `<stage>-<step>-<phase>-…` goes no further than that write, as if its process had died there.
 */
function crashPoints(proxy: FaultProxy) {
  const steps = new Map<string, number>();
  const crashed = new Set<string>();
  const points = { stage: 'create', steps, crashed };
  const step = (fleet: string) => {
    const counter = `${points.stage} ${fleet}`;
    steps.set(counter, (steps.get(counter) ?? 0) + 1);
    return PHASES.find((phase) => fleet.startsWith(`${points.stage}-${steps.get(counter)}-${phase}-`));
  };
  world.service.hang = (fleet) => {
    const phase = step(fleet);
    if (phase) crashed.add(fleet);
    return phase;
  };
  const verdicts = new WeakMap<object, string | undefined>();
  for (const phase of PHASES) {
    proxy.hold(
      (request) => {
        if (['get', 'list', 'watch'].includes(request.verb) || request.resource === 'events') return false;
        if (request.subresource) return false;
        const fleet = request.name.replace(/-state-\w+$/, '');
        if (!verdicts.has(request)) verdicts.set(request, step(fleet));
        if (verdicts.get(request) === phase) crashed.add(fleet);
        return verdicts.get(request) === phase;
      },
      { phase },
    );
  }
  return points;
}

test.each(MODES)('a crash at any write neither duplicates nor orphans a server found %s', async (mode) => {
  const { service } = world;
  const proxy = await env.startProxy();
  const points = crashPoints(proxy);
  const dependent = serversOf(service, mode, env.namespace);
  const first = await world.start(dependent, { kubeConfig: proxy.kubeConfig, concurrency: 100 });
  const remove = (name: string) =>
    env.client.delete(Fleet, name, {
      propagation: name.endsWith('foreground') ? 'Foreground' : 'Background',
    });

  // An undisturbed fleet shows how many writes there are to crash at.
  await create('whole');
  await ready('whole');
  points.stage = 'cleanup';
  await remove('whole');
  await gone('whole');
  const fleetsFor = (stage: string, fates: string[]) =>
    Array.from({ length: points.steps.get(`${stage} whole`) ?? 0 }, (_, index) => index + 1).flatMap((step) =>
      PHASES.flatMap((phase) => fates.map((fate) => `${stage}-${step}-${phase}-${fate}`)),
    );
  const creating = fleetsFor('create', ['kept', 'changed', 'foreground']);
  const cleaning = fleetsFor('cleanup', ['background']);
  expect([creating.length, cleaning.length]).toEqual(mode.includes('state') ? [42, 10] : [18, 6]);

  points.stage = 'create';
  await Promise.all([...creating, ...cleaning].map((name) => create(name)));
  await Promise.all(cleaning.map(ready));
  await eventually(() => expect([...points.crashed].toSorted()).toEqual(creating.toSorted()));
  points.stage = 'cleanup';
  await Promise.all(cleaning.map(remove));
  await eventually(() => expect(points.crashed.size).toBe(creating.length + cleaning.length));
  await first.stop();
  service.hang = () => undefined;

  const fated = (fate: string) => creating.filter((name) => name.endsWith(fate));
  await Promise.all(fated('foreground').map(remove));
  for (const name of fated('changed'))
    await env.client.patch(Fleet, name, { spec: { servers: ['b', 'c'], size: 2 } });
  // A server that was deleted just before the crash must stay missing for two polls, so the period is short now.
  await world.start(serversOf(service, mode, env.namespace, '1s'));
  for (const name of [...fated('foreground'), ...cleaning]) await gone(name);
  for (const name of [...fated('kept'), ...fated('changed')]) {
    await ready(name);
    expect([name, ...service.of(name)]).toEqual(
      name.endsWith('kept') ? [name, 'a:1', 'b:1'] : [name, 'b:2', 'c:2'],
    );
  }
  const alive = fated('kept').length + fated('changed').length;
  expect(service.servers.size).toBe(2 * alive);
  expect(await states()).toHaveLength(mode.includes('state') ? alive : 0);
  const creations = service.writes.filter((write) => write.startsWith('POST'));
  expect(new Set(creations).size).toBe(creations.length);
});

test('state outlasts the deletion of its namespace, also when its label was stripped', async () => {
  const { service } = world;
  const dependent = serversOf(service, 'by state in a Secret', env.namespace);
  const first = await world.start(dependent);
  await create('done');
  await ready('done');
  service.hang = () => 'response';
  await create('interrupted');
  await eventually(() => expect(service.of('interrupted')).toEqual(['a:1']));
  await first.stop();
  service.hang = () => undefined;

  for (const state of await states()) await env.client.patch(Secret, state, { metadata: { labels: null } });
  await env.client.delete(Namespace, env.namespace);
  await eventually(async () => {
    const objects = [...(await states()), ...(await env.client.list(Fleet))];
    expect(objects.filter(({ metadata }) => metadata.deletionTimestamp)).toHaveLength(4);
  });
  await world.start(dependent);
  await Promise.all(['done', 'interrupted'].map(gone));
  expect([service.servers.size, await states()]).toEqual([0, []]);
});

test.each(['all at once', 'all at once by state in a ConfigMap'] as const)(
  'a new leader with stale caches repeats nothing and misses nothing, polling %s',
  async (mode) => {
    const { service } = world;
    const dependent = serversOf(service, mode, env.namespace);
    // It has polled, and will not again. It hears of nothing until the old leader has gone, and never of the state.
    const proxy = await env.startProxy();
    let skipped = 0;
    const clock = { ...systemClock, now: () => systemClock.now() + skipped };
    await world.start(dependent, { kubeConfig: proxy.kubeConfig, clock });
    proxy.hold({ verb: 'watch', resource: 'configmaps' }, { phase: 'events' });
    const standby = proxy.hold({ verb: 'watch', resource: Fleet }, { phase: 'events' });
    const old = await world.start(dependent);
    for (const name of ['kept', 'deleted']) await create(name).then(() => ready(name));
    await old.stop();
    await env.client.delete(Fleet, 'deleted');
    await env.client.patch(Fleet, 'kept', { spec: { servers: ['a', 'b', 'c'] } });

    standby.release();
    if (mode === 'all at once') {
      // Without state, the new leader doubts its first fetches for ten seconds.
      for (const name of ['kept', 'deleted']) await world.notReady(name, 'the first fetches');
      skipped = 10_000;
      for (const name of ['kept', 'deleted'])
        await env.client.patch(Fleet, name, { metadata: { annotations: { time: 'later' } } }).catch(() => {});
    }
    await Promise.all([gone('deleted'), ready('kept')]);
    expect([service.of('kept'), service.servers.size]).toEqual([['a:1', 'b:1', 'c:1'], 3]);
  },
);

test('nothing is created for a primary that only a lagging cache still shows', async () => {
  const { service } = world;
  const proxy = await env.startProxy();
  const runs: (string | undefined)[] = [];
  const dependent = serversOf(service, 'by owner', env.namespace, 20);
  await world.start(dependent, { kubeConfig: proxy.kubeConfig }, (_, { workflow }) => {
    runs.push(workflow.resultOf(dependent)?.message);
  });
  await create('shop', ['a']);
  await ready('shop');

  // What another leader's cleanup does.
  proxy.hold({ verb: 'watch', resource: Fleet }, { phase: 'events' });
  await env.client.delete(Fleet, 'shop');
  await env.client.patch(Fleet, 'shop', { metadata: { finalizers: null } });
  service.servers.clear();
  await eventually(() => expect(runs).toContain('its primary is being deleted'));
  expect(service.servers.size).toBe(0);
});
