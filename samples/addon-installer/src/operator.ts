import { Operator } from '@steersman/core';
import { AddonReconciler } from './reconciler.ts';

export default new Operator().register(new AddonReconciler());
