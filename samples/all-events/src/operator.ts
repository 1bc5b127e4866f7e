import { appendFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Operator } from '@steersman/core';
import { FeatureFlagReconciler } from './reconciler.ts';

const reconciler = new FeatureFlagReconciler(({ metadata: { namespace, name, uid, deletionTimestamp } }) =>
  appendFile(join(tmpdir(), 'audit.log'), `${JSON.stringify({ namespace, name, uid, deletionTimestamp })}\n`),
);

export default new Operator().register(reconciler);
