import { expect, test } from '@jest/globals';
import { Service } from '../../resource/kinds.ts';
import { completeStatus, statusOwnersIn } from './partial-status.ts';

test('a field is ours whichever API version we wrote it through', () => {
  const entries = [
    ['us', 'v1beta1', 'older'],
    ['us', 'v1', 'newer'],
    ['them', 'v1', 'theirs'],
  ].map(([manager, apiVersion, name]) => ({
    manager,
    apiVersion,
    fieldsV1: { 'f:status': { [`f:${name}`]: {} } },
  }));
  const stored = { older: 1, newer: 2, theirs: 3 };
  expect(completeStatus(Service, stored, {}, statusOwnersIn(entries, 'us'))).toEqual({ theirs: 3 });
});
