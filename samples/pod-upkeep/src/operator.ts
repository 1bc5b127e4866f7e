import { Operator, type OperatorOptions } from '@steersman/core';
import { BudgetReconciler } from './budgets.ts';
import { RecyclingReconciler } from './recycling.ts';

/** The operator works only in namespaces that have this label, with the value `true`. */
export const UPKEEP_LABEL = 'samples.steersman.dev/upkeep';

/** Tests pass their own cluster and clock. */
export function createOperator(options: OperatorOptions = {}): Operator {
  return new Operator({ namespaceSelector: `${UPKEEP_LABEL}=true`, ...options })
    .register(new BudgetReconciler())
    .register(new RecyclingReconciler());
}

export default createOperator();
