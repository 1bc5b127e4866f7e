/** An operator with webhooks and a storage migration, as the manual of 0.1.0 describes them. */
import { Operator } from '@steersman/core';
import { Conversion, Webhooks } from '@steersman/webhooks';
import { Pool, PoolV1 } from './kinds.ts';

const conversion = new Conversion(Pool).spoke(PoolV1, {
  toHub: ({ spec }) => ({ spec: { workers: spec.size } }),
  fromHub: ({ spec }) => ({ spec: { size: spec.workers } }),
});

const webhooks = new Webhooks({
  host: '127.0.0.1',
  port: Number(process.env['WEBHOOK_PORT']),
  shutdownDelay: 0,
})
  .convert(conversion, { migrateStorage: { settleTime: 0 } })
  .validate(Pool, {
    handler({ spec }, { deny }) {
      if (spec.workers < 0) deny('is negative', 'spec.workers');
    },
  });

export default new Operator({ port: false, explainPort: false })
  .register({ reconcile() {} }, { resource: Pool, labelSelector: 'reconciled' })
  .use(webhooks);
