import { describe, expect, jest, test } from '@jest/globals';
import type { KubernetesObject } from '../../resource/object.ts';
import { manualFetch, primary, testHost } from './host.fixture.ts';
import { PerResourcePollingEventSource } from './per-resource-polling-event-source.ts';
import { PollingEventSource } from './polling-event-source.ts';

type Thing = { id: string; size?: number };
type Pairs = [{ name: string; namespace?: string } | KubernetesObject, Thing | Thing[]][];
const [a, b] = [primary('a'), primary('b')];
const nameOfA = { name: 'a', namespace: 'ns' };

describe('PollingEventSource', () => {
  test('triggers for what was added, changed or removed, and for nothing else', async () => {
    const host = testHost(a, b);
    let pairs: Pairs = [
      [a, [{ id: 'x' }, { id: 'y' }]],
      [b, { id: 'z' }],
    ];
    const source = await host.start(new PollingEventSource({ fetchAll: () => pairs }));
    pairs = [
      [a, { id: 'y', size: undefined }],
      [a, { id: 'x' }],
      [b, { id: 'z' }],
    ];
    await host.clock.advance(5000);
    expect(host.triggered).toEqual([]);
    pairs = [[nameOfA, [{ id: 'x', size: 2 }, { id: 'y' }, { id: 'w' }]]];
    await host.clock.advance(5000);
    expect(host.triggered).toEqual(['ns/a updated x', 'ns/a added w', 'ns/b deleted z']);
    expect(source.getSecondaryResources(b)).toEqual([]);
  });

  test('a failed first poll fails the start; a later one is unhealthy until the next succeeds', async () => {
    const refused = new PollingEventSource({ fetchAll: () => Promise.reject('refused') });
    await expect(testHost().start(refused)).rejects.toThrow('The first poll of "test" failed: refused');

    const host = testHost(a);
    const fetchAll = jest.fn((): Pairs => [[a, { id: 'x' }]]);
    const source = await host.start(new PollingEventSource({ fetchAll }));
    const nextPoll = async () => {
      for (const { length } = fetchAll.mock.calls; fetchAll.mock.calls.length === length;)
        await host.clock.advance(1000);
    };
    for (const [answer, message] of [
      [undefined, 'must return a list'],
      [[{ id: 'x' }], 'must return a list'],
      [[[{ name: 'a' }, []]], '{ name, namespace }'],
      [[[a, [{ id: 'x' }, { id: 'x' }]]], 'have the id "x"'],
      [[[a, { id: 'x', at: new URL('http://localhost') }]], 'holds a URL'],
    ] as const) {
      fetchAll.mockReturnValueOnce(answer as never);
      await nextPoll();
      expect(source.failure?.message).toContain(message);
      expect(source.getSecondaryResources(a)).toEqual([{ id: 'x' }]);
    }
    await nextPoll();
    expect([source.failure, host.errors.length, host.triggered]).toEqual([undefined, 5, []]);
  });

  test('a later primary finds what was polled under its name, but nothing of a predecessor', async () => {
    const host = testHost(a);
    const fetchAll = (): Pairs => [
      [a, { id: 'by-uid' }],
      [nameOfA, [{ id: 'kept' }, { id: 'deleted' }]],
    ];
    const source = await host.start(new PollingEventSource({ fetchAll }));
    source.recordDeletion(a, { id: 'deleted' });
    host.remove(a);
    host.put(primary('a', 'successor'));
    expect(source.getSecondaryResources(primary('a', 'successor'))).toEqual([{ id: 'kept' }]);
  });

  test('refreshes share one poll, and never one that began before they were asked for', async () => {
    const host = testHost(a, b);
    const { calls, fetch } = manualFetch<Pairs>();
    const starting = host.start(new PollingEventSource({ fetchAll: fetch }));
    await host.clock.advance();
    calls[0]?.resolve([]);
    const source = await starting;
    await host.clock.advance(5000);
    const refreshed = Promise.all([source.refresh(a), source.refresh(b)]);
    calls[1]?.resolve([]);
    await host.clock.advance();
    calls[2]?.resolve([[a, { id: 'x' }]]);
    expect(await refreshed).toEqual([[{ id: 'x' }], []]);
    expect([calls.length, host.triggered]).toEqual([3, []]);
    host.stop();
    expect(host.clock.pendingTimers).toBe(0);
  });
});

describe('PerResourcePollingEventSource', () => {
  test('a read before the first fetch throws; load fetches once, and again after a change of spec', async () => {
    const host = testHost(a);
    const fetch = jest.fn((): Thing[] => []);
    const source = await host.start(new PerResourcePollingEventSource({ fetch }));
    expect(() => source.getSecondaryResources(a)).toThrow('await source.load(primary)');
    await Promise.all([source.load(a), source.load(a)]);
    expect([await source.load(a), source.getSecondaryResources(a), fetch.mock.calls.length]).toEqual([
      [],
      [],
      1,
    ]);
    fetch.mockReturnValue([{ id: 'x' }]);
    expect(await source.load(primary('a', 'uid-a', 2))).toEqual([{ id: 'x' }]);
    expect(host.triggered).toEqual([]);
  });

  test('neither the fetcher nor a reader can alter the cache', async () => {
    const host = testHost(a);
    const thing = { tags: ['one'], at: new Date(0) };
    const source = await host.start(new PerResourcePollingEventSource({ fetch: () => thing }));
    (await source.load(a))[0]?.tags.push('loaded');
    source.getSecondaryResources(a)[0]?.at.setTime(1);
    thing.tags.push('two');
    expect(source.getSecondaryResources(a)).toEqual([{ tags: ['one'], at: new Date(0) }]);
    await host.clock.advance(5000);
    expect(host.triggered).toEqual(['ns/a updated']);
  });

  test('a poll that began before our writes does not undo them, and a later one does', async () => {
    const host = testHost(a);
    const { calls, fetch } = manualFetch<Thing[]>();
    const source = await host.start(new PerResourcePollingEventSource({ fetch }));
    await host.clock.advance(5000);
    source.recordWrite(a, { id: 'new' });
    source.recordDeletion(a, { id: 'old' });
    calls[0]?.resolve([{ id: 'old' }, { id: 'other' }]);
    await host.clock.advance(5000);
    expect(source.getSecondaryResources(a)).toEqual([{ id: 'other' }, { id: 'new' }]);
    calls[1]?.resolve([{ id: 'other' }]);
    await host.clock.advance();
    expect(host.triggered).toEqual(['ns/a added other', 'ns/a deleted new']);
  });

  test('a slow poll overwrites neither a later fetch nor a successor', async () => {
    const host = testHost(a, b);
    const { calls, fetch } = manualFetch<Thing[]>();
    const source = await host.start(new PerResourcePollingEventSource({ fetch }));
    await host.clock.advance(5000);
    const refreshed = source.refresh(a);
    calls[2]?.resolve([{ id: 'fresh' }]);
    await refreshed;
    host.put(primary('b', 'successor'));
    for (const call of calls) call.resolve([{ id: 'stale' }]);
    await host.clock.advance();
    expect([source.getSecondaryResources(a), host.triggered]).toEqual([[{ id: 'fresh' }], []]);
    expect(() => source.getSecondaryResources(primary('b', 'successor'))).toThrow('has not fetched');
  });

  test('a poll that throws a non-Error or hangs is reported, and polling goes on', async () => {
    const host = testHost(a);
    const signals: AbortSignal[] = [];
    await host.start(
      new PerResourcePollingEventSource({
        timeout: '2s',
        fetch(_, { signal }) {
          if (signals.push(signal) === 1) throw 42;
          return signals.length === 2 ? new Promise<Thing>(() => {}) : { id: 'x' };
        },
      }),
    );
    await host.clock.advance(5000);
    expect(host.errors).toEqual(['42 was thrown']);
    await host.clock.advance(7000);
    expect(signals[1]?.reason.message).toContain('2000 ms');
    await host.clock.advance(10_000);
    expect([host.errors, host.triggered]).toEqual([['42 was thrown'], ['ns/a added x']]);
  });

  test('the source is unhealthy only while the polls of all primaries fail, and there are several', async () => {
    const host = testHost(a);
    const broken = new Set(['a', 'b']);
    const source = await host.start(
      new PerResourcePollingEventSource({
        fetch: ({ metadata }) => (broken.has(metadata.name) ? Promise.reject(new Error('refused')) : []),
      }),
    );
    const failureAfterPolls = () => host.clock.advance(300_000).then(() => source.failure?.message);
    expect(await failureAfterPolls()).toBeUndefined();
    for (const name of ['b', 'c']) host.put(primary(name));
    expect([await failureAfterPolls(), host.errors]).toEqual([undefined, ['refused', 'refused']]);
    broken.add('c');
    expect(await failureAfterPolls()).toBe(
      'The last poll failed for all 3 primaries, such as "ns/a": refused',
    );
    broken.delete('b');
    expect(await failureAfterPolls()).toBeUndefined();
  });

  test('a primary is polled from when it passes the predicate until it is deleted, as fetchDelay says', async () => {
    const host = testHost(a);
    const times: number[] = [];
    const source = await host.start(
      new PerResourcePollingEventSource({
        fetch: () => ({ size: times.push(host.clock.now()) }),
        registerPredicate: ({ metadata }) => metadata.generation === 2,
        fetchDelay: ([thing]) => ([undefined, '1s', 0, undefined] as const)[thing?.size ?? 0],
        onUpdateFilter: ({ size }) => size === 3,
      }),
    );
    await host.clock.advance(10_000);
    host.put(primary('a', 'uid-a', 2));
    await host.clock.advance(16_000);
    expect(times).toEqual([15_000, 16_000, 21_000, 26_000]);
    expect(host.errors).toEqual([expect.stringContaining('longer than 0')]);
    expect(host.triggered).toEqual(['ns/a added', 'ns/a updated']);
    host.remove(a);
    expect([host.clock.pendingTimers, source.failure]).toEqual([0, undefined]);
  });

  test('load does not answer from the cache for a primary that is not polled', async () => {
    let size = 0;
    const options = { fetch: () => ({ size: ++size }), registerPredicate: () => false };
    const source = await testHost(a).start(new PerResourcePollingEventSource(options));
    expect([await source.load(a), await source.load(a)]).toEqual([[{ size: 1 }], [{ size: 2 }]]);
  });

  test('10,000 primaries share one timer, and are spread over the period', async () => {
    const host = testHost(...Array.from({ length: 10_000 }, (_, index) => primary(`p${index}`)));
    const perSecond = [0, 0, 0, 0, 0];
    const polled = new Set<string>();
    const fetch = ({ metadata }: KubernetesObject) => {
      polled.add(metadata.name);
      perSecond[Math.ceil(host.clock.now() / 1000) - 1]!++;
      return [];
    };
    await host.start(new PerResourcePollingEventSource({ fetch }));
    expect(host.clock.pendingTimers).toBe(1);
    await host.clock.advance(5000);
    expect(polled.size).toBe(10_000);
    for (const count of perSecond) expect(Math.abs(count - 2000)).toBeLessThan(20);
  });

  test('no more polls run at once than allowed, and a stop aborts them', async () => {
    const host = testHost(...['a', 'b', 'c', 'd', 'e'].map((name) => primary(name)));
    const { calls, fetch } = manualFetch<Thing[]>();
    await host.start(new PerResourcePollingEventSource({ fetch, concurrency: 2 }));
    await host.clock.advance(5000);
    expect(calls).toHaveLength(2);
    calls[0]?.resolve([]);
    await host.clock.advance();
    expect(calls).toHaveLength(3);
    host.stop();
    await host.clock.advance();
    expect([calls.length, host.clock.pendingTimers, host.errors]).toEqual([3, 0, []]);
  });
});
