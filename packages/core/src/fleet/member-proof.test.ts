import { expect, test } from '@jest/globals';
import { isSameProof, proofFor } from './member-proof.ts';

const object = (namespace: string, name: string, annotations = {}) => ({
  apiVersion: 'v1',
  kind: 'Any',
  metadata: { namespace, name, annotations },
});
const keyed = (name: string, key = 'key') => object('hub', name, { 'steersman.dev/member-key': key });

test('a proof has the form that is stored in clusters, and holds for one fleet, primary, Secret and key', () => {
  const proof = proofFor('members@apps', object('shop', 'x'), keyed('paris'));
  expect(proof).toBe('TsfqgGA68g2dtKgoTBvlMX');
  const others = [
    proofFor('other@apps', object('shop', 'x'), keyed('paris')),
    proofFor('members@apps', object('other', 'x'), keyed('paris')),
    proofFor('members@apps', object('shop', 'x'), keyed('rome')),
    proofFor('members@apps', object('shop', 'x'), keyed('paris', 'other')),
    'é'.repeat(22),
    undefined,
  ];
  expect([proof, ...others].filter((recorded) => isSameProof(recorded, proof))).toEqual([proof]);
});

test('a Secret without a key confirms nothing, not even a record without a proof', () => {
  expect(isSameProof(undefined, proofFor('members@apps', object('shop', 'x'), object('hub', 'paris')))).toBe(
    false,
  );
});
