import { UpdateControl, type Reconciler } from '@steersman/core';
import type { Logbook } from './logbook.ts';

/** Signs each Logbook with `identity`, unless that is its last name already. */
export function signAs(identity: string): Reconciler<Logbook> {
  return {
    reconcile(logbook) {
      const names = logbook.status?.reconciledBy ?? [];
      if (names.at(-1) === identity) return UpdateControl.noUpdate();
      logbook.status = { reconciledBy: [...names, identity].slice(-logbook.spec.keep) };
      return UpdateControl.patchStatus(logbook);
    },
  };
}
