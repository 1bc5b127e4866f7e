import { toCustomResourceDefinition } from '@steersman/core';
import { FeatureFlag } from './feature-flag.ts';

console.log(JSON.stringify(toCustomResourceDefinition(FeatureFlag), undefined, 2));
