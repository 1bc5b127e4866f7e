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
