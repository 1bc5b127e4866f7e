import { Operator } from '@steersman/core';
import { WebPageReconciler } from './reconciler.ts';

export default new Operator().register(new WebPageReconciler());
