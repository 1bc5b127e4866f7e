import { Operator } from '@steersman/core';
import { SecretReplicationReconciler } from './reconciler.ts';

export default new Operator().register(new SecretReplicationReconciler());
