import { Operator } from '@steersman/core';
import { SiteReconciler } from '../site-reconciler.ts';

await new Operator().register(new SiteReconciler()).run();
