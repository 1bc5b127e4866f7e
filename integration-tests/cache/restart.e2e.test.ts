import { expect, test } from '@jest/globals';
import { Operator, UpdateControl } from '@steersman/core';
import { eventually, waitFor } from '@steersman/testing';
import { useTestCluster } from '@steersman/testing/jest';
import { captureLog } from '../support/log.fixture.ts';
import { fastClock, Item } from './rig.fixture.ts';

const env = useTestCluster({ crds: [Item], dedicated: { garbageCollector: false } });

test('everything converges when the API server is killed in mid-load', async () => {
  const names = Array.from({ length: 30 }, (_, index) => `item-${index}`);
  await Promise.all(
    names.map((name) => env.client.create(Item, { metadata: { name }, spec: { text: name } })),
  );
  let release!: () => void;
  const killed = new Promise<void>((resolve) => (release = resolve));
  let runs = 0;
  const operator = new Operator({
    kubeConfig: env.kubeConfig,
    logger: captureLog().logger,
    clock: fastClock(30),
  });
  operator.register(
    {
      async reconcile(item) {
        if (++runs > 10) await killed;
        item.status = { note: item.spec.text };
        return UpdateControl.patchStatus(item);
      },
    },
    { resource: Item },
  );
  await env.start(operator);
  await waitFor(() => runs > 10);

  await env.cluster.restartApiServer(async () => {
    release();
    await waitFor(() => operator.getRuntimeInfo().unhealthyEventSources.length > 0);
  });
  await eventually(() => env.client.patch(Item, 'item-0', { spec: { text: 'after' } }));
  await eventually(async () => {
    const items = await env.client.list(Item);
    expect(items.filter(({ spec, status }) => status?.note === spec.text)).toHaveLength(names.length);
    expect(operator.getRuntimeInfo().unhealthyEventSources).toEqual([]);
  });
});
