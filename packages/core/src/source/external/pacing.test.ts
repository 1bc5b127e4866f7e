import { expect, test } from '@jest/globals';
import { retryAfterOf } from '../../util/errors.ts';
import { ManualClock } from '../../util/manual-clock.ts';
import { primary, testHost } from './host.fixture.ts';
import { PerResourcePollingEventSource } from './per-resource-polling-event-source.ts';
import { PollingEventSource } from './polling-event-source.ts';
import { RateLimiter } from './rate-limiter.ts';

const [a, b] = [primary('a'), primary('b')];
const tooMany = (retryAfter: unknown) => Object.assign(new Error('429'), { retryAfter });
const gapsIn = (times: number[]) => times.slice(1).map((time, index) => time - times[index]!);

test.each([
  ['for each primary', (fetch: () => []) => new PerResourcePollingEventSource({ fetch })],
  ['for all', (fetchAll: () => []) => new PollingEventSource({ fetchAll })],
])('polls %s back off, obey a wait that is asked for, and recover', async (_, create) => {
  const host = testHost(a);
  let times: number[] = [];
  let error: Error | undefined;
  const source = create(() => {
    times.push(host.clock.now());
    if (error) throw error;
    return [];
  });
  source.triggersOnFailure = true;
  await host.start(source);
  [times, error] = [[], new Error('refused')];
  await host.clock.advance(5000);
  expect([times.length, host.triggered, source.lastingFailureOf(a)]).toEqual([1, [], undefined]);
  await host.clock.advance(1_000_000);
  for (const [index, seconds] of [5, 10, 20, 40, 80, 160, 300, 300].entries()) {
    expect(gapsIn(times)[index]).toBeGreaterThanOrEqual(800 * seconds);
    expect(gapsIn(times)[index]).toBeLessThanOrEqual(1000 * seconds);
  }
  expect([host.triggered, source.lastingFailureOf(a)]).toEqual([['ns/a'], error]);

  [times, error] = [[], tooMany(900_000)];
  await host.clock.advance(300_000);
  await expect(source.refresh(a)).rejects.toThrow('asked for a pause');
  error = undefined;
  await host.clock.advance(1_000_000);
  expect(gapsIn(times)[0]).toBeGreaterThanOrEqual(899_999);
  expect(gapsIn(times)[1]).toBeCloseTo(5000);
  expect([host.triggered, source.lastingFailureOf(a)]).toEqual([['ns/a', 'ns/a'], undefined]);
});

test('sources share a limit, in which pages count, and a run does not wait for the backlog of polls', async () => {
  const rateLimiter = new RateLimiter({ maxCalls: 10 });
  const host = testHost(...Array.from({ length: 500 }, (_, index) => primary(`p${index}`)));
  const times: number[] = [];
  const request = () => void times.push(host.clock.now());
  const paged = await host.start(
    new PerResourcePollingEventSource({
      rateLimiter,
      timeout: '2s',
      fetch: (_, { throttle }) => (request(), throttle().then(request)),
    }),
  );
  await host.start(new PerResourcePollingEventSource({ rateLimiter, fetch: request }));
  await host.clock.advance(20_000);
  let isRefreshed = false;
  void paged.refresh(primary('p499')).then(() => (isRefreshed = true));
  await host.clock.advance(8000);
  expect([isRefreshed, host.errors]).toEqual([true, []]);
  expect(times.length).toBeGreaterThan(260);
  expect(Math.min(...times.slice(10).map((time, index) => time - times[index]!))).toBeGreaterThan(999.99);
  // No burst: five calls never fall within a quarter of a second.
  expect(Math.min(...times.slice(4).map((time, index) => time - times[index]!))).toBeGreaterThan(250);
  host.stop();
  await host.clock.advance();
  expect(host.clock.pendingTimers).toBe(0);
});

test.each([
  ['that primary', undefined, ['a', 'b']],
  ['all that share a rate limiter', new RateLimiter({ maxCalls: 100 }), ['a']],
])('a wait that the service asks for holds for %s', async (_, rateLimiter, called) => {
  const host = testHost(a, b);
  const calls: string[] = [];
  const source = await host.start(
    new PerResourcePollingEventSource({
      rateLimiter,
      period: '1h',
      fetch({ metadata }) {
        if (calls.push(metadata.name) === 1) throw tooMany(3000);
        return [];
      },
    }),
  );
  await expect(source.refresh(a)).rejects.toThrow('429');
  const refreshed = Promise.all([source.refresh(a), source.refresh(b)]);
  await host.clock.advance(2999);
  expect(calls).toEqual(called);
  await host.clock.advance(1);
  expect(await refreshed).toEqual([[], []]);
});

test('a long pause fails the calls that wait, and an abort takes one out of the queue', async () => {
  const queue = new RateLimiter({ maxCalls: 1 }).queueOn(new ManualClock());
  const [leaving, staying] = [new AbortController(), new AbortController()];
  const turns = Promise.allSettled(
    [staying, leaving, staying].map(({ signal }) => queue.turn(signal, false)),
  );
  leaving.abort(new Error('stopped'));
  queue.pauseUntil(60_000);
  expect(await turns).toMatchObject([
    { status: 'fulfilled' },
    { reason: { message: 'stopped' } },
    { reason: { retryAfter: 60_000 } },
  ]);
});

test('retryAfter is found in causes and parts, and nonsense in it stops nothing for good', () => {
  const wrapped = new AggregateError([new Error('', { cause: tooMany(7) }), tooMany(3)]);
  const errors = [wrapped, tooMany(NaN), tooMany(-1), tooMany('soon'), tooMany(Infinity), undefined];
  expect(errors.map((error) => retryAfterOf(error))).toEqual([7, 0, 0, 0, 3_600_000, 0]);
});
