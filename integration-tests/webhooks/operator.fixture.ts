import { Operator, UpdateControl, type OperatorOptions } from '@steersman/core';
import { Webhooks, type WebhooksOptions } from '@steersman/webhooks';
import { definePools, type PoolV2 } from './pools.fixture.ts';

export const { V1, V2, conversion } = definePools('Pool', 'v2');

/** One replica of an operator with every kind of webhook. */
export function poolOperator(options: OperatorOptions, webhookOptions: WebhooksOptions) {
  const webhooks = new Webhooks(webhookOptions)
    .convert(conversion, { migrateStorage: { settleTime: 0 } })
    .mutate(V2, { handler: ({ spec }) => void (spec.note ??= 'mutated') })
    .validate(V2, {
      handler({ spec }, { deny }) {
        if (spec.port === 22) deny('not ssh', 'spec.port');
      },
    });
  const reconcile = (pool: PoolV2) =>
    UpdateControl.patchStatus({ ...pool, status: { seen: pool.spec.host } });
  return new Operator(options).register({ reconcile }, { resource: V2 }).use(webhooks);
}

// For `steersman manifests`.
export default poolOperator({}, { port: Number(process.env.SERVICE_PORT ?? 9443) });
