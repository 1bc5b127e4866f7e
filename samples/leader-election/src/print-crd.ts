import { toCustomResourceDefinition } from '@steersman/core';
import { Logbook } from './logbook.ts';

console.log(JSON.stringify(toCustomResourceDefinition(Logbook)));
