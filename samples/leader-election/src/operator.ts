import { hostname } from 'node:os';
import { Operator, UpdateControl } from '@steersman/core';
import { Logbook } from './logbook.ts';

const identity = process.argv[2] ?? hostname();

export default new Operator({ leaderElection: { identity } }).register(
  {
    reconcile(logbook) {
      const names = logbook.status?.reconciledBy ?? [];
      if (names.at(-1) === identity) return UpdateControl.noUpdate();
      logbook.status = { reconciledBy: [...names, identity].slice(-logbook.spec.keep) };
      return UpdateControl.patchStatus(logbook);
    },
  },
  { resource: Logbook },
);
