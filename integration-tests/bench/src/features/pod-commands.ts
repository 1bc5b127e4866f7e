import { isReady, type KubernetesClient } from '@steersman/core';
import { Pod } from '@steersman/core/kinds';
import type { Feature } from './feature.ts';
import { createItems, Item } from './items.ts';

const POD = 'db';
/** 16 KiB. */
const LOG = `${'x'.repeat(127)}\n`.repeat(128);

/** Each primary makes one call to a Pod on a simulated node. `call` tells whether the answer was the right one. */
function callingAPod(
  name: string,
  call: (client: KubernetesClient, text: string) => Promise<boolean>,
): Feature {
  return {
    name,
    of: 'primaries',
    sizes: [100, 1000],
    simulatedPods: { logs: LOG, exec: ({ command }) => command.join(' ') },
    operate({ operator, count }) {
      operator.register(
        {
          reconcile: async ({ spec }, { client }) =>
            count((await call(client, spec.text)) ? 'answer' : 'wrong'),
        },
        { resource: Item },
      );
    },
    async drive({ client, size, start, measure, until }) {
      const spec = { containers: [{ name: 'main', image: 'db:1' }] };
      await client.create(Pod, { metadata: { name: POD }, spec });
      await createItems(client, size);
      for await (const { object } of client.watch(Pod)) if (isReady(object).met) break;
      await measure({ name: 'start and call', unit: 'call', units: size }, () =>
        start().then(() => until('answer', size)),
      );
    },
  };
}

/** Each primary reads a Pod's log. */
export const logs = callingAPod('logs', async (client) => (await client.logs(POD)) === LOG);

/** Each primary runs a command in a Pod, over a WebSocket of its own. */
export const exec = callingAPod(
  'exec',
  async (client, text) => (await client.exec(POD, ['echo', text])).stdout === `echo ${text}`,
);
