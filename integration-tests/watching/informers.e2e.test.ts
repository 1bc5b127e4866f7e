import { describe, expect, test } from '@jest/globals';
import { ExpectationManager, InformerEventSource, Mappers, untypedResource } from '@steersman/core';
import { ConfigMap, Namespace, Secret } from '@steersman/core/kinds';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { App, Fleet, nameOf, ownedBy, watcher, writers } from './watching.fixture.ts';

const env = useTestCluster({ crds: [App, Fleet] });
const { app, map, change } = writers(env);

const maps = (options = {}) => new InformerEventSource(ConfigMap, options);
const byLabel = { secondaryToPrimaryMapper: Mappers.fromLabel('app') };
const byRefs = { primaryToSecondaryMapper: (primary) => primary.spec.refs };
const of = (name, labels = {}) => ({ labels: { app: name, ...labels } });
const watch = (sources, options?) =>
  env.start(watcher(env, typeof sources === 'function' ? sources : () => sources, options));
const dataOf = (_, context) => context.getSecondaryResource(ConfigMap)?.data ?? 'none';

describe('from an object to its primaries', () => {
  test('every owner of the kind is triggered, in any version, controller or not', async () => {
    const [a, b] = [await app('a'), await app('b')];
    const w = await watch([maps()]);
    const otherVersion = { ...b, apiVersion: 'watching.steersman.dev/v9' };
    await map('foreign', { ownerReferences: ownedBy({ ...a, apiVersion: 'other.example.com/v1' }) });
    await map('shared', { ownerReferences: [...ownedBy(a), ...ownedBy(otherVersion)] });
    await Promise.all([w.expectToSee('a', ['shared']), w.expectToSee('b', ['shared'])]);
    await env.client.delete(ConfigMap, 'shared');
    await w.expectToSee('a', []);
    expect(w.eventsOf('a')).toEqual(['added shared', 'deleted shared']);
  });

  test('in a cache large enough to be compressed, an object that moves runs both primaries, and is mapped once', async () => {
    const names = Array.from({ length: 40 }, (_, index) => `m${index + 10}`);
    const textOf = (name) => `${name} `.repeat(25_000);
    await Promise.all([
      app('a'),
      app('b'),
      ...names.map((name) => map(name, of('a'), { text: textOf(name) })),
    ]);
    let calls = 0;
    const counting = { secondaryToPrimaryMapper: ({ metadata }) => (calls++, metadata.labels.app) };
    const sources = [maps(byLabel), maps(counting)];
    const look = (_, context) =>
      sources.map(
        (source) =>
          context.getSecondaryResources(source).filter((found) => found.data.text === textOf(nameOf(found)))
            .length,
      );
    const w = await watch(sources, { look });
    await Promise.all([w.expectToSee('a', [40, 40]), w.expectToSee('b', [0, 0])]);
    calls = 0;
    await change('m10', { metadata: of('b') });
    await Promise.all([w.expectToSee('a', [39, 39]), w.expectToSee('b', [1, 1])]);
    expect(calls).toBe(1);
  });

  test('a successor inherits what names it, and not what its predecessor owned', async () => {
    const first = await app('a');
    await map('owned', { ownerReferences: ownedBy(first), finalizers: ['example.com/keep'] });
    await map('named', of('a'));
    const look = (_, context) => context.getSecondaryResources(ConfigMap).map(nameOf);
    const w = await watch([maps(), maps(byLabel)], { look });
    await w.expectToSee('a', ['owned', 'named']);
    await env.client.delete(App, 'a');
    await app('a');
    await w.expectToSee('a', ['named']);
  });

  test('an owner reference from another namespace does not count', async () => {
    const [a, other] = [await app('a'), await env.cluster.createNamespace()];
    await map('planted', { namespace: other, ownerReferences: ownedBy(a), finalizers: ['example.com/keep'] });
    await map('own', { ownerReferences: ownedBy(a) });
    await (await watch([maps()], { namespaces: [env.namespace, other] })).expectToSee('a', ['own']);
  });

  test('a cluster-scoped primary owns objects in a namespace', async () => {
    const fleet = await env.client.create(Fleet, { metadata: { name: env.namespace }, spec: {} });
    env.defer(() => env.client.delete(Fleet, fleet));
    const w = await watch([maps()], { resource: Fleet });
    await map('part', { ownerReferences: ownedBy(fleet) });
    await w.expectToSee(env.namespace, ['part']);
  });

  test('an annotation names a primary in another namespace', async () => {
    const other = await env.cluster.createNamespace();
    await app('a');
    const w = await watch([
      maps({ namespaces: [other], secondaryToPrimaryMapper: Mappers.fromAnnotation('app', 'in') }),
    ]);
    await map('nameless', { namespace: other, annotations: { in: env.namespace } });
    await map('far', { namespace: other, annotations: { app: 'a', in: env.namespace } });
    await w.expectToSee('a', ['far']);
  });

  test('an object that moves triggers the primary that it leaves and the one that it joins', async () => {
    await map('m', of('a'));
    const w = await watch([maps(byLabel)]);
    await Promise.all([app('a'), app('b')]);
    await Promise.all([w.expectToSee('a', ['m']), w.expectToSee('b', [])]);
    await change('m', { metadata: of('b') });
    await Promise.all([w.expectToSee('a', []), w.expectToSee('b', ['m'])]);
  });

  test.each([
    ['toAllPrimaries', () => Mappers.toAllPrimaries()],
    [
      'toAllPrimaries inside a function',
      () => (object, context) => Mappers.toAllPrimaries()(object, context),
    ],
    [
      'a mapper that lists the primaries',
      () =>
        (_, { primaryCache }) =>
          primaryCache.list(),
    ],
    [
      'a mapper that uses an index of the primaries',
      ({ primaryCache }) => {
        const users = primaryCache.addIndex((primary) => primary.spec.refs.map(({ name }) => name));
        return (object) => users(nameOf(object));
      },
    ],
  ])('%s serves a primary that is newer than the object', async (_, mapperFor) => {
    await map('m', of('any'), { n: '1' });
    await app('early', [{ name: 'm' }]);
    const sources = (context) => [
      maps({ labelSelector: 'app', secondaryToPrimaryMapper: mapperFor(context) }),
    ];
    const w = await watch(sources, { look: dataOf });
    await w.expectToSee('early', { n: '1' });
    await app('late', [{ name: 'm' }]);
    await w.expectToSee('late', { n: '1' });
    await change('m', { data: { n: '2' } });
    await Promise.all([w.expectToSee('early', { n: '2' }), w.expectToSee('late', { n: '2' })]);
  });
});

describe('from a primary to what it refers to', () => {
  test('either may appear first, and only those that refer to an object hear of it', async () => {
    const w = await watch([maps(byRefs)]);
    await app('a', [{ name: 'one' }]);
    await w.expectToSee('a', []);
    await map('two');
    await map('one');
    await w.expectToSee('a', ['one']);
    await app('b', [{ name: 'two' }]);
    await w.expectToSee('b', ['two']);

    await env.client.patch(App, 'a', { spec: { refs: [{ name: 'two' }] } });
    await w.expectToSee('a', ['two']);
    await change('one', { data: { n: '1' } });
    await env.client.delete(ConfigMap, 'two');
    await Promise.all([w.expectToSee('a', []), w.expectToSee('b', [])]);
    expect(w.eventsOf('a')).toEqual(['added one', 'deleted two']);
  });

  test('an event asks the index, not every primary', async () => {
    await Promise.all([app('a', [{ name: 'm' }]), app('b'), app('c')]);
    const asked: string[] = [];
    const primaryToSecondaryMapper = (primary) => asked.push(nameOf(primary)) && primary.spec.refs;
    const w = await watch([maps({ primaryToSecondaryMapper })], { look: dataOf });
    await map('m', {}, { n: '1' });
    await Promise.all([
      w.expectToSee('a', { n: '1' }),
      w.expectToSee('b', 'none'),
      w.expectToSee('c', 'none'),
    ]);
    asked.length = 0;
    await change('m', { data: { n: '2' } });
    await w.expectToSee('a', { n: '2' });
    expect(asked).toEqual(['a']);
  });

  test("a reference may lead to another project's kind, and on through it", async () => {
    const Foreign = untypedResource({ apiVersion: App.apiVersion, kind: 'App' });
    const hops = new InformerEventSource(Foreign, byRefs);
    const primaryToSecondaryMapper = (primary) =>
      hops.getSecondaryResources(primary).flatMap((hop: any) => hop.spec.refs);
    await app('a', [{ name: 'hop' }]);
    const w = await watch([maps({ primaryToSecondaryMapper }), hops], { look: dataOf });
    await map('m', {}, { n: '1' });
    await w.expectToSee('a', 'none');
    await app('hop', [{ name: 'm' }]);
    await w.expectToSee('a', { n: '1' });
    await change('m', { data: { n: '2' } });
    await w.expectToSee('a', { n: '2' });
  });

  test('a mapper may read a source that a run registers later', async () => {
    const hops = new InformerEventSource(App, { name: 'hops', ...byRefs });
    const primaryToSecondaryMapper = (primary) =>
      hops.getSecondaryResources(primary).flatMap((hop) => hop.spec.refs);
    await Promise.all([app('a', [{ name: 'hop' }]), app('hop', [{ name: 'm' }])]);
    const look = async (primary, context) => {
      if (nameOf(primary) === 'starter') await context.eventSources.register(hops);
      return context.getSecondaryResource(ConfigMap)?.data ?? 'none';
    };
    const source = maps({ primaryToSecondaryMapper });
    const w = await watch([source], { look });
    // This event has the primaries indexed while `hops` is stopped.
    await map('m', {}, { n: '1' });
    await eventually(() =>
      expect(() => source.get({ name: 'm', namespace: env.namespace })).toThrow('cacheAll'),
    );
    await app('starter');
    await w.expectToSee('starter', 'none');
    await change('m', { data: { n: '2' } });
    await w.expectToSee('a', { n: '2' });
  });

  test('a name stays in its namespace, and a UID means that very object', async () => {
    const other = await env.cluster.createNamespace();
    const [, here] = [await map('far', { namespace: other }), await map('here')];
    await app('slash', [{ name: `${other}/far` }, { name: `${other}/far`, namespace: '' }, { name: '' }]);
    await app('empty', [{ name: 'here', namespace: '' }]);
    await app('explicit', [{ name: 'far', namespace: other }]);
    await app('same', [{ name: 'here', uid: here.metadata.uid }]);
    await app('stale', [{ name: 'here', uid: 'of-a-predecessor' }]);
    const source = maps({ ...byRefs, namespaces: [env.namespace, other] });
    const w = await watch([source]);
    const seen = { slash: [], empty: ['here'], explicit: ['far'], same: ['here'], stale: [] };
    for (const [name, saw] of Object.entries(seen)) await w.expectToSee(name, saw);
    expect(() => source.get({ name: `${other}/far` })).toThrow('Give the namespace');
  });

  test('a cluster-scoped object is named alone, and a cluster-scoped primary has to give the namespace', async () => {
    await app('a', [{ name: env.namespace, namespace: 'ignored' }, { name: 'x/default' }]);
    await (await watch([new InformerEventSource(Namespace, byRefs)])).expectToSee('a', [env.namespace]);

    const spec = { refs: [{ name: 'm', namespace: '' }] };
    const fleet = await env.client.create(Fleet, { metadata: { name: env.namespace }, spec });
    env.defer(() => env.client.delete(Fleet, fleet));
    const w = await watch([maps(byRefs)], { resource: Fleet });
    await w.expectToSee(env.namespace, expect.stringContaining('must give the namespace'));
  });

  test('a reference outside the watched namespaces is an error, not an absence', async () => {
    await app('a', [{ name: 'm', namespace: 'elsewhere' }]);
    const source = maps(byRefs);
    await (
      await watch([source])
    ).expectToSee('a', expect.stringContaining('does not watch the namespace "elsewhere"'));
    expect(() => source.list('elsewhere')).toThrow('does not watch');
  });
});

describe('what a source holds and reports', () => {
  test('filters decide on runs and not on caching, and both kinds must agree', async () => {
    await app('a');
    const w = await watch([
      maps({
        ...byLabel,
        genericFilter: (object) => nameOf(object) !== 'muted',
        onAddFilter: (object) => nameOf(object) !== 'quiet',
        onUpdateFilter: (now, before) => now.data.n > before.data.n,
        onDeleteFilter: (object) => nameOf(object) !== 'quiet',
      }),
    ]);
    await w.expectToSee('a', []);
    await map('muted', of('a'));
    await map('quiet', of('a'));
    await map('down', of('a'), { n: '5' });
    await map('up', of('a'), { n: '5' });
    await w.expectToSee('a', ['down', 'muted', 'quiet', 'up']);
    await change('down', { data: { n: '4' } });
    await env.client.delete(ConfigMap, 'quiet');
    await change('up', { data: { n: '6' } });
    await w.expectToSee('a', ['down', 'muted', 'up']);
    await eventually(() => expect(w.eventsOf('a')).toEqual(['added down', 'added up', 'updated up']));
  });

  test('selectors act on the server, and leaving one looks like a deletion', async () => {
    await Promise.all([
      app('a'),
      map('in', of('a', { on: 'yes' })),
      map('out', of('a')),
      map('not', of('a', { on: 'yes' })),
    ]);
    const proxy = await env.startProxy();
    const selectors = { labelSelector: 'on=yes', fieldSelector: 'metadata.name!=not' };
    const w = await watch([maps({ ...byLabel, ...selectors })], { kubeConfig: proxy.kubeConfig });
    await w.expectToSee('a', ['in']);
    expect(proxy.requests({ resource: ConfigMap })).toMatchObject([
      { query: selectors },
      { query: selectors },
    ]);
    await change('in', { metadata: { labels: { on: null } } });
    await w.expectToSee('a', []);
  });

  test('indexes follow changes, and every read is a copy', async () => {
    await Promise.all([app('a'), map('m', of('a'), { tags: 'x,y' }), map('loose', {}, { tags: 'y' })]);
    const spoil = (object) => {
      object.data = { tags: 'spoilt' };
      return true;
    };
    const indexers = { tag: (object) => object.data?.tags.split(',') };
    const source = new InformerEventSource(ConfigMap, { ...byLabel, indexers, genericFilter: spoil });
    const w = await watch([source], { look: dataOf });
    const id = { name: 'm', namespace: env.namespace };
    expect(source.byIndex('tag', 'y').map(nameOf)).toEqual(['loose', 'm']);
    await change('m', { data: { tags: 'z' } });
    await w.expectToSee('a', { tags: 'z' });
    const primary = await env.client.get(App, 'a');
    [
      source.get(id),
      ...source.list(),
      ...source.byIndex('tag', 'z'),
      ...source.getSecondaryResources(primary!),
    ].forEach(spoil);
    expect(source.get(id)?.data).toEqual({ tags: 'z' });
    expect(['x', 'y', 'z'].map((tag) => source.byIndex('tag', tag).map(nameOf))).toEqual([
      [],
      ['loose'],
      ['m'],
    ]);
    expect(() => source.byIndex('colour' as never, 'x')).toThrow('has no index "colour"');
  });

  test.each([
    ['metadata-only', { metadataOnly: true }, undefined],
    ['transformed', { transform: ({ data }) => ({ metadata: {}, data: { a: data.a } }) }, { a: '1' }],
  ])('a %s object still finds its owner, and writing it back erases nothing', async (_, options, data) => {
    await map('m', { ownerReferences: ownedBy(await app('a')) }, { a: '1', b: '1' });
    const source = maps(options);
    const w = await watch([source]);
    await w.expectToSee('a', ['m']);
    await change('m', { data: { b: '2' } });
    await eventually(() => expect(w.eventsOf('a')).toEqual(['updated m']));
    const cached = source.get({ name: 'm', namespace: env.namespace })!;
    expect([cached.kind, cached.data]).toEqual(['ConfigMap', data]);

    await expect(source.client.update(ConfigMap, cached)).rejects.toThrow('erase');
    await source.client.edit(ConfigMap, cached, (object) => (object.data = { ...object.data, c: '3' }));
    expect((await env.client.get(ConfigMap, 'm'))?.data).toEqual({ a: '1', b: '2', c: '3' });
  });

  test('a look-up by kind unites sources, and refuses to guess', async () => {
    await Promise.all([app('a', [{ name: 'one' }]), map('one', of('a'), { n: '1' }), map('two', of('a'))]);
    const attempt = (read) => {
      try {
        return read();
      } catch (error) {
        return (error as Error).message;
      }
    };
    const look = (_, context) =>
      [
        () => context.getSecondaryResources(ConfigMap).map(({ data }) => data),
        () => nameOf(context.getSecondaryResource(ConfigMap, 'named')),
        () => context.getSecondaryResource(ConfigMap),
        () => context.getSecondaryResource(ConfigMap, 'labelled'),
        () => context.getSecondaryResource(ConfigMap, 'misspelt'),
        () => context.getSecondaryResource(Secret),
        () => context.getSecondaryResource(maps({ name: 'named' })),
      ].map(attempt);
    const w = await watch(
      [maps({ name: 'labelled', ...byLabel, metadataOnly: true }), maps({ name: 'named', ...byRefs })],
      { look },
    );
    const errors = [
      'Several sources',
      '2 secondary resources',
      'No ConfigMap source is named',
      'does not watch secrets',
      'does not have that event source',
    ];
    await w.expectToSee('a', [
      [{ n: '1' }, undefined],
      'one',
      ...errors.map((text) => expect.stringContaining(text)),
    ]);
  });
});

describe.each([
  [
    'throws an Error',
    () => {
      throw new Error('broken');
    },
    'broken',
  ],
  [
    'throws what is not an Error',
    () => {
      throw Object.create(null);
    },
    'not an Error',
  ],
  ['rejects', () => Promise.reject(new Error('later')), 'promise'],
])('user code that %s', (_, misbehave, reason) => {
  test('is reported, and the source goes on', async () => {
    const unless = (bad, good) => (object) => (nameOf(object) === bad ? misbehave() : good(object));
    const source = new InformerEventSource(ConfigMap, {
      secondaryToPrimaryMapper: unless('unmapped', (object) => object.metadata.labels?.app),
      genericFilter: unless('unfiltered', () => true),
      transform: unless('untransformed', (object) => object),
      indexers: { app: unless('unindexed', (object) => object.metadata.labels?.app) },
    });
    await Promise.all([app('a'), app('unreferring')]);
    const w = await watch([
      source,
      maps({ primaryToSecondaryMapper: unless('unreferring', () => undefined) }),
    ]);
    expect(source.byIndex('app', 'a')).toEqual([]);
    for (const name of ['unmapped', 'unindexed', 'untransformed', 'unfiltered']) await map(name, of('a'));
    await w.expectToSee('a', ['unfiltered', 'unindexed', 'untransformed']);
    expect(source.byIndex('app', 'a').map(nameOf)).toEqual(['unmapped', 'untransformed', 'unfiltered']);
    const culprits = [
      'Indexer "app"',
      'genericFilter',
      'primaryToSecondaryMapper',
      'secondaryToPrimaryMapper',
      'transform',
    ];
    expect([...new Set(w.log.problems())].toSorted()).toEqual(
      culprits.map((what) => expect.stringMatching(`^${what} failed: .*${reason}`)),
    );
  });
});

test('a result of the wrong type is reported, and the source goes on', async () => {
  await Promise.all([app('a'), map('m', of('a'), { n: '1' })]);
  const source = new InformerEventSource(ConfigMap, {
    secondaryToPrimaryMapper: (object) => (nameOf(object) === 'm' ? 'a' : new Set(['a'])) as never,
    indexers: { size: () => 1 as never },
    transform: () => undefined as never,
  });
  const w = await watch([source], { look: dataOf });
  expect(source.byIndex('size', '1')).toEqual([]);
  await map('other');
  await change('m', { data: { n: '2' } });
  await w.expectToSee('a', { n: '2' });
  expect(w.log.problems().join()).toMatch(
    /^(?=.*A mapper must return)(?=.*An indexer must return)(?=.*return the reduced)/,
  );
});

describe('the life of a source', () => {
  test('sources are prepared once, at registration, and mistakes are refused there', () => {
    let calls = 0;
    watcher(env, () => [maps({ name: `call ${++calls}` })]);
    expect(calls).toBe(1);
    expect(() => watcher(env, () => [maps({ name: 'x' }), maps({ name: 'x' })])).toThrow('two event sources');
    expect(() => watcher(env, () => [ConfigMap])).toThrow('must return a list of event sources');
    expect(() => maps({ labelSelectors: 'a=b' })).toThrow('labelSelectors');
    expect(() => maps().list()).toThrow('not running');
  });

  test('the primaries are read first, then sources that start first, then the rest, and then runs begin', async () => {
    await Promise.all([app('a'), map('m', of('a'))]);
    const proxy = await env.startProxy();
    const order: string[] = [];
    const custom = (name, startsFirst) => ({
      startsFirst,
      start: async ({ primaryCache }) => void order.push(`${name} sees ${primaryCache.ids().length}`),
    });
    const hold = proxy.hold({ verb: 'list', resource: ConfigMap });
    const w = watcher(env, () => [maps(byLabel), custom('late', false), custom('first', true)], {
      kubeConfig: proxy.kubeConfig,
    });
    const started = env.start(w);
    await hold.reached();
    expect([order, w.runs]).toEqual([['first sees 1', 'late sees 1'], []]);
    hold.release();
    await started;
    await w.expectToSee('a', ['m']);
    expect(w.runs).toMatchObject([{ triggers: [{ reason: 'startup' }] }]);
  });

  test('an instance serves one controller, which a second one cannot take it from', async () => {
    const source = maps(byLabel);
    await app('a');
    const w = await watch([source]);
    await expect(watch([source])).rejects.toThrow('already serves a controller');
    await map('m', of('a'));
    await w.expectToSee('a', ['m']);
  });

  test('runs register a source once, find it up to date, and can remove it', async () => {
    await Promise.all([app('a'), app('b'), map('m', of('a'))]);
    const proxy = await env.startProxy();
    let sources;
    const look = async (_, context) => {
      sources = context.eventSources;
      return context
        .getSecondaryResources(await sources.register(maps({ name: 'late', ...byLabel })))
        .map(nameOf);
    };
    const w = await watch([], { look, kubeConfig: proxy.kubeConfig });
    await Promise.all([w.expectToSee('a', ['m']), w.expectToSee('b', [])]);
    expect(w.runsOf('a')[0]?.saw).toEqual(['m']);
    await map('n', of('b'));
    await w.expectToSee('b', ['n']);
    expect(proxy.count({ verb: 'list', resource: ConfigMap })).toBe(1);

    await expect(sources.register(maps())).rejects.toThrow('needs a name');
    const Missing = untypedResource({ apiVersion: 'missing.steersman.dev/v1', kind: 'Missing' });
    await expect(sources.register(new InformerEventSource(Missing, { name: 'missing' }))).rejects.toThrow(
      /missings/,
    );
    expect(sources.get('missing')).toBeUndefined();
    await sources.deregister('late');
    await waitFor(() => proxy.openWatches({ resource: ConfigMap }) === 0);

    await sources.register(maps({ name: 'passing' }));
    await w.stop();
    await w.start();
    expect(sources.get('passing')).toBeUndefined();
  });
});

test('an expectation lasts from run to run, and goes with its primary', async () => {
  const expectations = new ExpectationManager();
  const mapExists = {
    name: 'map',
    isFulfilled: (_, context) => context.getSecondaryResource(ConfigMap) !== undefined,
  };
  const look = (_, context) =>
    expectations.checkExpectation(context)?.status ??
    `set ${expectations.checkAndSetExpectation(context, mapExists, '1h')}`;
  const w = await watch([maps(byLabel)], { look });
  const poke = (n) => env.client.patch(App, 'a', { metadata: { labels: { n } } });
  await app('a');
  await w.expectToSee('a', 'set true');
  await poke('1');
  await w.expectToSee('a', 'pending');
  await env.client.delete(App, 'a');
  await app('a');
  await w.expectToSee('a', 'set true');
  await map('m', of('a'));
  await w.expectToSee('a', 'fulfilled');
  await poke('2');
  await w.expectToSee('a', 'set false');
});
