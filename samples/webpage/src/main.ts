import { Operator } from '@steersman/core';
import { WebPageReconciler } from './reconciler.ts';

await new Operator().register(new WebPageReconciler()).run();
