import { Operator } from '@steersman/core';
import { GlobalAppReconciler } from './reconciler.ts';

export default new Operator().register(new GlobalAppReconciler());
