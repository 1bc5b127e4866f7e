import { Operator } from '@steersman/core';
import { DatabaseReconciler } from './reconciler.ts';

export default new Operator().register(new DatabaseReconciler());
