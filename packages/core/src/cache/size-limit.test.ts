import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, test } from '@jest/globals';
import { Connection } from '../client/transport/connection.ts';
import { SizeLimit } from '../client/transport/size-limit.ts';
import { ConfigMap } from '../resource/kinds.ts';
import { createDefaultLogger } from '../telemetry/logger.ts';
import { ManualClock } from '../util/manual-clock.ts';
import { Informer } from './informer.ts';

const MIB = 2 ** 20;
const data = { text: 'x'.repeat(MIB) };
const objectOf = (index: number, version: number) => ({
  metadata: { name: `n${index}`, resourceVersion: String(version) },
  data,
});

test('a limited informer reads large objects in smaller pages, and counts only what it still holds', async () => {
  const limits: number[] = [];
  const server = createServer((request, response) => {
    const query = new URL(request.url ?? '', 'http://server').searchParams;
    if (query.has('watch')) {
      for (let version = 2; version <= 10; version++)
        response.write(`${JSON.stringify({ type: 'MODIFIED', object: objectOf(0, version) })}\n`);
      return;
    }
    const [start, limit] = [Number(query.get('continue')), Number(query.get('limit'))];
    const end = Math.min(9, start + limit);
    const items = Array.from({ length: end - start }, (_, index) => objectOf(start + index, 1));
    limits.push(limit);
    response.end(
      JSON.stringify({ metadata: { resourceVersion: '1', continue: end < 9 ? `${end}` : '' }, items }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const address = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const connection = new Connection({
    clock: new ManualClock(),
    kubeConfig: {
      getClusters: () => [{ name: 'main', server: address, skipTLSVerify: true }],
      getUsers: () => [{ name: 'main' }],
      getContexts: () => [{ name: 'main', cluster: 'main', user: 'main' }],
      getCurrentContext: () => 'main',
    },
  });
  const excesses: Error[] = [];
  const limit = (connection.sizeLimit = new SizeLimit(12 * MIB, (error) => excesses.push(error)));
  const environment = { connection, log: createDefaultLogger('silent'), watchIdleTimeout: 60_000 };
  const informer = new Informer({ type: ConfigMap }, environment);
  try {
    await new Promise<void>((resolve) =>
      informer.store.observers.add({
        onChange: (_, entry) => entry?.resourceVersion === '10' && resolve(),
        onEvent() {},
      }),
    );
    expect([informer.store.size, limits.slice(0, 2), excesses]).toEqual([9, [20, 3], []]);
    const other = limit.newAccount();
    expect(() => other.addOrThrow(4 * MIB)).toThrow('"maxBytes"');
    informer.stop();
    expect(() => other.addOrThrow(7 * MIB)).not.toThrow();
  } finally {
    informer.stop();
    await connection.close();
    server.close();
  }
});
