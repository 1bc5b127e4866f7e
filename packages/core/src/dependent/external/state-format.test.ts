import { expect, test } from '@jest/globals';
import { STATE_FINALIZER } from '../../resource/stored-names.ts';
import { decodeState, derivedKey, encodeState, STATE_KEY, stateName } from './state-format.ts';

// Clusters and services hold these values. A release that changes one loses track of existing resources.
const scope = { uid: 'u-1', fieldManager: 'sites.example.com', dependent: 'server' };

test('names and keys stay as they are', () => {
  expect([STATE_FINALIZER, STATE_KEY]).toEqual(['steersman.dev/external-state', 'state.json']);
  expect(stateName('shop', scope)).toBe('shop-state-ed1b6922b0c1950e');
  expect(stateName(':System:Shop.eu', scope)).toBe('system-shop-eu-state-ed1b6922b0c1950e');
  expect(stateName('x'.repeat(253), scope)).toHaveLength(223);
  expect(derivedKey(scope, 'x')).toBe('b4a72eac-f10e-8660-8439-705384725ffc');
});

test('version 1 is read and written as it is', () => {
  const text =
    '{"version":1,"items":[{"id":"a","state":"s-1"},{"id":"b","state":"s-2","unseenSince":"2030-01-01T00:00:00.000Z"},' +
    '{"id":"c","key":"k","attempts":[{"size":1}]}]}';
  expect(encodeState(decodeState(text) ?? [])).toBe(text);
});

test.each(['', '{', '{"version":2,"items":[]}', '{"version":1,"items":[{"id":"a"}]}'])(
  'the text %j does not pass for an empty state',
  (text) => expect(decodeState(text)).toBeUndefined(),
);
