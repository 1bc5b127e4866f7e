import { describe, expect, test } from '@jest/globals';
import {
  getCondition,
  isConditionTrue,
  removeCondition,
  setCondition,
  type Condition,
} from './conditions.ts';
import { conditionsSchema } from '../crd/conditions-schema.ts';
import type { KubernetesObject } from './object.ts';

const monday = new Date('2030-01-07T10:00:00.987Z');
const tuesday = new Date('2030-01-08T10:00:00Z');
const ready = { type: 'Ready', status: true, reason: 'Serving' };

function site(): KubernetesObject & { status?: { conditions?: Condition[] } } {
  return { apiVersion: 'example.com/v1', kind: 'Site', metadata: { name: 'a', generation: 3 } };
}

describe('setCondition', () => {
  test('creates the status, with the generation and a time in whole seconds', () => {
    const object = site();
    setCondition(object, ready, monday);
    const conditions = [
      {
        type: 'Ready',
        status: 'True',
        reason: 'Serving',
        message: '',
        observedGeneration: 3,
        lastTransitionTime: '2030-01-07T10:00:00Z',
      },
    ];
    expect(object.status).toStrictEqual({ conditions });
    expect(conditionsSchema.parse(conditions)).toEqual(conditions);
  });

  test('moves the time only when the status changes', () => {
    const object = site();
    setCondition(object, ready, monday);
    object.metadata.generation = 4;
    setCondition(object, { ...ready, status: 'True', reason: 'Other' }, tuesday);
    expect(getCondition(object, 'Ready')).toMatchObject({
      reason: 'Other',
      observedGeneration: 4,
      lastTransitionTime: '2030-01-07T10:00:00Z',
    });
    setCondition(object, { ...ready, status: false }, tuesday);
    expect(getCondition(object, 'Ready')).toMatchObject({
      status: 'False',
      lastTransitionTime: '2030-01-08T10:00:00Z',
    });
  });

  test('puts a new object in the same place, even if nothing changed', () => {
    const object = site();
    setCondition(object, ready, monday);
    setCondition(object, { ...ready, type: 'Synced' }, monday);
    const before = object.status?.conditions;
    setCondition(object, ready, tuesday);
    expect(object.status?.conditions).toEqual(before);
    expect(object.status?.conditions?.[0]).not.toBe(before?.[0]);
    expect(object.status?.conditions?.[1]).toBe(before?.[1]);
  });

  test.each([
    ['fits exactly', 'a'.repeat(32_768), 'a'.repeat(32_768)],
    ['is too long', 'a'.repeat(32_769), `${'a'.repeat(32_765)}…`],
    ['would be cut within a character', '😀'.repeat(9000), `${'😀'.repeat(8191)}…`],
    ['holds half a character', 'a\ud83d', 'a\ufffd'],
  ])('gives a storable message for one that %s', (_, message, stored) => {
    const object = site();
    setCondition(object, { ...ready, message });
    expect(getCondition(object, 'Ready')?.message).toBe(stored);
  });
});

test('isConditionTrue is false for False, Unknown, and a missing condition or object', () => {
  const object = site();
  for (const status of ['True', 'False', 'Unknown'] as const)
    setCondition(object, { ...ready, type: status, status });
  expect(['True', 'False', 'Unknown', 'Missing'].filter((type) => isConditionTrue(object, type))).toEqual([
    'True',
  ]);
  expect(isConditionTrue(undefined, 'Ready')).toBe(false);
});

test('removeCondition takes out one type, and creates no status', () => {
  const object = site();
  removeCondition(object, 'Ready');
  expect(object).toStrictEqual(site());
  setCondition(object, ready);
  setCondition(object, { ...ready, type: 'Synced' });
  removeCondition(object, 'Ready');
  expect(object.status?.conditions?.map(({ type }) => type)).toEqual(['Synced']);
});
