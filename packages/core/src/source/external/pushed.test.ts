import { expect, test } from '@jest/globals';
import { defer, Observable, ReplaySubject, Subject } from 'rxjs';
import type { ResourceID } from '../../resource/object.ts';
import { manualFetch, primary, testHost } from './host.fixture.ts';
import { CachingInboundEventSource, SimpleInboundEventSource } from './inbound-event-sources.ts';
import { ObservableEventSource } from './observable-event-source.ts';

const [a, b] = [primary('a'), primary('b')];

test('an inbound event triggers only while the source runs, and a source serves one controller', async () => {
  const host = testHost(a);
  const source = new SimpleInboundEventSource();
  source.propagateEvent(a);
  await host.start(source);
  await expect(testHost().start(source)).rejects.toThrow('already serves a controller');
  source.propagateEvent(b);
  host.stop();
  source.propagateEvent(a);
  expect(host.triggered).toEqual(['ns/b']);
});

test('pushes trigger, do not pass for the whole list, and outlast a fetch that began before them', async () => {
  const host = testHost(a);
  const { calls, fetch } = manualFetch<{ id: string; size: number }[]>();
  const source = await host.start(new CachingInboundEventSource({ fetch }));
  const loaded = source.load(a);
  source.handleResourceEvent(a, { id: 'x', size: 2 });
  source.handleResourceDeleteEvent(a, 'y');
  expect(() => source.getSecondaryResources(a)).toThrow('has not fetched');
  calls[0]?.resolve(['x', 'y', 'z'].map((id) => ({ id, size: 1 })));
  expect(await loaded).toEqual([
    { id: 'x', size: 2 },
    { id: 'z', size: 1 },
  ]);

  source.handleResourceEvent(a, { id: 'x', size: 2 });
  source.handleResourceDeleteEvent(a, 'y');
  source.handleResourceEvent(primary('a', 'predecessor'), { id: 'late', size: 1 });
  source.handleResourcesEvent(a, [{ id: 'x', size: 2 }]);
  expect(host.triggered).toEqual(['ns/a added x', 'ns/a deleted y', 'ns/a deleted z']);
});

test('a replica that takes over fetches, whatever was pushed to it on standby', async () => {
  const host = testHost(a);
  const source = await host.start(new CachingInboundEventSource({ fetch: () => [{ id: 'new' }] }));
  host.replica.isStandby = true;
  source.handleResourcesEvent(a, [{ id: 'old' }]);
  source.handleResourceEvent(a, { id: 'older' });
  host.replica.isStandby = false;
  expect(await source.load(a)).toEqual([{ id: 'new' }]);
});

test('a failed Observable is subscribed to again, and then every primary runs for what was missed', async () => {
  const host = testHost(a, b);
  let stream = new Subject<ResourceID>();
  const source = await host.start(new ObservableEventSource(defer(() => (stream = new Subject()))));
  stream.next(undefined as never);
  stream.next(a.metadata);
  stream.error('broken');
  await host.clock.advance(250);
  stream.next(b.metadata);
  expect([source.failure?.message, host.errors.length, host.triggered]).toEqual([
    'broken',
    2,
    ['ns/a', 'ns/b'],
  ]);
  await host.clock.advance(5000);
  expect([source.failure, host.triggered.slice(2)]).toEqual([undefined, ['ns/a', 'ns/b']]);
  host.stop();
  await host.clock.advance();
  expect([stream.observed, host.clock.pendingTimers]).toEqual([false, 0]);
});

test('a value before each error does not reset the backoff', async () => {
  const host = testHost(a);
  const stream = new ReplaySubject<ResourceID>();
  stream.next(a.metadata);
  stream.error(new Error('broken'));
  const source = await host.start(new ObservableEventSource(stream));
  await host.clock.advance(20_000);
  expect([host.errors.length, source.failure?.message]).toEqual([7, 'broken']);
});

test('an Observable that completes is not subscribed to again', async () => {
  const host = testHost(a);
  const once = new Observable<ResourceID>((subscriber) => {
    subscriber.next(a.metadata);
    subscriber.complete();
  });
  const source = await host.start(new ObservableEventSource(once));
  await host.clock.advance(60_000);
  expect([source.failure, host.triggered]).toEqual([undefined, ['ns/a']]);
});
