import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { ConfigMap } from '../resource/kinds.ts';
import { KubernetesClient } from './client.ts';
import type { Connection } from './transport/connection.ts';
import type { ApiRequest } from './transport/exchange.ts';

/** Lists two objects. Its watch fails after so many turns of the microtask queue. */
function clientWhoseWatchFails(turns: number) {
  const items = [{ metadata: { name: 'a' } }, { metadata: { name: 'b' } }];
  const send = async ({ stream }: ApiRequest) => {
    if (!stream)
      return {
        status: 200,
        body: Buffer.from(JSON.stringify({ items, metadata: { resourceVersion: '1' } })),
      };
    for (let turn = 0; turn < turns; turn++) await Promise.resolve();
    throw new Error('The watch broke');
  };
  const connection = { send } as unknown as Connection;
  const writer = () => Promise.reject(new Error('No write is expected'));
  return new KubernetesClient({ connection, writer, namespace: 'default', fieldManager: 'test' });
}

test('a watch that fails delivers what came before, and then throws', async () => {
  const names: string[] = [];
  const read = async () => {
    for await (const { object } of clientWhoseWatchFails(0).watch(ConfigMap))
      names.push(object.metadata.name);
  };
  await expect(read()).rejects.toThrow('The watch broke');
  expect(names).toEqual(['a', 'b']);
});

// Jest fails a test during which a rejection goes unhandled.
test('a watch that fails just as its reader leaves causes no unhandled rejection', async () => {
  for (let turns = 0; turns < 20; turns++) {
    const events = clientWhoseWatchFails(turns).watch(ConfigMap);
    expect((await events.next()).value).toMatchObject({ object: { metadata: { name: 'a' } } });
    await events.return(undefined);
    await setImmediate();
  }
});

test('a misspelt option of a write or a delete is refused before anything is sent', async () => {
  const client = clientWhoseWatchFails(0);
  await expect(client.delete(ConfigMap, 'a', { propagationPolicy: 'Orphan' } as never)).rejects.toThrow(
    /no option "propagationPolicy".* propagation,/,
  );
  await expect(client.patch(ConfigMap, 'a', {}, { dryrun: true } as never)).rejects.toThrow(
    'no option "dryrun"',
  );
});
