import { hostname } from 'node:os';
import { Operator } from '@steersman/core';
import { Logbook } from './logbook.ts';
import { signAs } from './reconciler.ts';

const identity = process.argv[2] ?? hostname();

export default new Operator({ leaderElection: { identity } }).register(signAs(identity), {
  resource: Logbook,
});
