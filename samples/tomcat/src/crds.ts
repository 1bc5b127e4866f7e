// Prints the CRDs, for `kubectl apply -f -`.
import { toCustomResourceDefinition } from '@steersman/core';
import { Tomcat, Webapp } from './resources.ts';

const items = [toCustomResourceDefinition(Tomcat), toCustomResourceDefinition(Webapp)];
console.log(JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, undefined, 2));
