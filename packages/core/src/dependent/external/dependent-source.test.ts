import { expect, test } from '@jest/globals';
import { primary, testHost } from '../../source/external/host.fixture.ts';
import { ExternalDependentSource } from './dependent-source.ts';

test('however many runs ask for a later one, each primary has one timer, which ends with the source', async () => {
  const [a, b] = [primary('a'), primary('b')];
  const host = testHost(a, b);
  const spec = { options: { name: 'buckets', period: '1h' }, fetch: async () => [], idOf: String };
  const source = await host.start(new ExternalDependentSource(spec, {}));
  for (let run = 0; run < 3; run++) {
    source.triggerLater(a, 1000);
    await host.clock.advance(100);
  }
  source.triggerLater(b, 1000);
  await host.clock.advance(1000);
  expect(host.triggered).toEqual(['ns/a', 'ns/b']);

  source.triggerLater(a, 1000);
  await host.clock.advance(1000);
  source.triggerLater(b, 1000);
  host.stop();
  await host.clock.advance(1000);
  expect(host.triggered).toEqual(['ns/a', 'ns/b', 'ns/a']);
});

test('a resource is polled often while it changes, and ever less once it has settled', async () => {
  const a = primary('a');
  const host = testHost(a);
  let polls = 0;
  const spec = { options: { name: 'buckets' }, fetch: async () => (polls++, []), idOf: String };
  const source = await host.start(new ExternalDependentSource(spec, {}));
  const pollsIn = async (seconds: number) => {
    polls = 0;
    await host.clock.advance(1000 * seconds);
    return polls;
  };
  await source.poller.load(a);
  // It was found in order, as after a restart.
  source.noteRun(a, false, false);
  expect(await pollsIn(3600)).toBeLessThanOrEqual(15);
  source.noteRun(a, false, true);
  expect(await pollsIn(601)).toBe(120);
  source.noteRun(a, false, false);
  expect(await pollsIn(60)).toBeLessThanOrEqual(5);
  await pollsIn(600);
  expect(await pollsIn(3600)).toBeGreaterThanOrEqual(12);
  expect(polls).toBeLessThanOrEqual(15);
  source.noteRun(a, true, false);
  expect(await pollsIn(5)).toBeGreaterThan(0);
});
