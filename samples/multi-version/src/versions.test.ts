import { test } from '@jest/globals';
import { assertRoundTrip } from '@steersman/webhooks';
import { Backup, BackupV1, backupVersions } from './versions.ts';

test('each version survives the way through the other', () => {
  assertRoundTrip(backupVersions, BackupV1, [{ spec: { bucket: 'a' }, status: { summary: 'fine' } }]);
  assertRoundTrip(backupVersions, Backup, [
    { spec: { buckets: ['a'] } },
    { metadata: { annotations: { team: 'db' } }, spec: { buckets: ['a', 'b,"c"'], retention: { days: 30 } } },
  ]);
});
