import {
  defineResource,
  Operator,
  type Context,
  type OperatorOptions,
  type ResourceOf,
} from '@steersman/core';
import { waitFor } from '@steersman/testing';
import type { useTestCluster } from '@steersman/testing/jest';
import { z } from 'zod';
import { captureLog } from '../support/log.fixture.ts';

export const group = 'cache.steersman.dev';

export const Item = defineResource({
  group,
  version: 'v1',
  kind: 'Item',
  spec: z.object({ text: z.string().default('') }),
  status: z.object({ note: z.string().optional() }),
});
export type Item = ResourceOf<typeof Item>;

/** An operator behind a proxy, with controllers of Items that note their runs. */
export async function rig(
  env: ReturnType<typeof useTestCluster>,
  options: OperatorOptions & { as?: any } = {},
) {
  const { as, ...rest } = options;
  const proxy = await (as ? env.cluster.startProxy({ kubeConfig: as }) : env.startProxy());
  if (as) env.defer(() => proxy.stop());
  const log = captureLog();
  const operator = new Operator({
    kubeConfig: proxy.kubeConfig,
    logger: log.logger,
    namespaces: [env.namespace],
    ...rest,
  });
  const create = (name: string, text = '') => env.client.create(Item, { metadata: { name }, spec: { text } });
  const edit = (name: string, text: string) => env.client.patch(Item, name, { spec: { text } });

  function add(
    work: (item: Item, context: Context<Item>) => unknown = () => {},
    { sources = [], ...controller }: any = {},
  ) {
    const runs: string[] = [];
    const reconcile = async (item: Item, context: Context<Item>) => {
      await work(item, context);
      runs.push(`${item.metadata.name}:${item.spec.text}`);
    };
    operator.register({ reconcile, prepareEventSources: () => sources }, { resource: Item, ...controller });
    const count = (name: string) => runs.filter((run) => run.startsWith(`${name}:`)).length;
    return {
      runs,
      count,
      ran: (run: string) =>
        waitFor(
          () => runs,
          () => runs.includes(run),
        ),
    };
  }

  const unhealthy = () => operator.getRuntimeInfo().unhealthyEventSources;
  return { proxy, log, operator, add, create, edit, unhealthy, start: () => env.start(operator) };
}

/** Real time that passes `speed` times as fast, and that a test can push ahead. It notes each wait. */
export function fastClock(speed: number) {
  let skipped = 0;
  const waits: number[] = [];
  return {
    waits,
    skip: (time: number) => void (skipped += time),
    now: () => performance.now() * speed + skipped,
    date: () => new Date(),
    setTimer(delay: number, callback: () => void) {
      waits.push(delay);
      // The limits of a minute and more keep their length, so that a slow machine does not reach them.
      const timer = setTimeout(callback, delay >= 60_000 ? delay : delay / speed);
      return () => clearTimeout(timer);
    },
  };
}
