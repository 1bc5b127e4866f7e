import {
  Operator,
  UpdateControl,
  type Duration,
  type OperatorOptions,
  type Reconciler,
} from '@steersman/core';
import { Webhooks } from '@steersman/webhooks';
import { Backup, backupVersions } from './versions.ts';

/** It knows v2 alone, whichever version a user writes. */
const reconciler: Reconciler<Backup> = {
  reconcile(backup) {
    const { buckets, retention } = backup.spec;
    backup.status = { summary: `${retention.days} days in ${buckets.join(', ')}` };
    return UpdateControl.patchStatus(backup);
  },
};

/** The second release of the operator. A test shortens `settleTime`, the wait before the migration. */
export function createOperator(options: OperatorOptions = {}, settleTime?: Duration): Operator {
  const webhooks = new Webhooks()
    .convert(backupVersions, { migrateStorage: { settleTime } })
    .mutate(Backup, {
      operations: ['CREATE'],
      handler({ metadata }, { user }) {
        metadata.annotations = { ...metadata.annotations, 'samples.steersman.dev/created-by': user.username };
      },
    })
    .validate(Backup, {
      enforceSchema: true,
      handler({ spec }, { oldObject, deny, warn }) {
        if (oldObject && spec.retention.days < oldObject.spec.retention.days / 2)
          deny('would delete over half of the backups; lower it in steps', 'spec.retention.days');
        if (spec.buckets.length === 1) warn('one bucket is a single point of failure');
      },
    });
  return new Operator(options).register(reconciler, { resource: Backup }).use(webhooks);
}
