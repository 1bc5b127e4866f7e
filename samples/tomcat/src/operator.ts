import { Operator } from '@steersman/core';
import { TomcatReconciler } from './tomcat-reconciler.ts';
import { WebappReconciler } from './webapp-reconciler.ts';

export default new Operator().register(new TomcatReconciler()).register(new WebappReconciler());
