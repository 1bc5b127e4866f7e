import type { Operator } from '@steersman/core';
import type { Manager } from '../../packages/core/src/manager/manager.ts';

/** The operator's internal `Manager`, for the few facts that an operator without a port does not show. */
export const managerOf = (operator: Operator): Manager => Reflect.get(operator, 'manager');
