import { expect, test } from '@jest/globals';
import { WireObject } from '../client/wire/wire-object.ts';
import type { Write } from '../client/write.ts';
import { ConfigMap } from '../resource/kinds.ts';
import { HASH_ANNOTATION } from '../resource/stored-names.ts';
import { CacheEntry } from './entry.ts';
import { PendingWrite } from './pending-write.ts';

const entry = (resourceVersion: string, data: object) =>
  new CacheEntry(
    WireObject.of({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', resourceVersion }, data }),
  );

/** Each write was answered with version 2, in which `data.x` became 'new'. */
test.each<[string, boolean, Write['verb'], unknown]>([
  ['a patch of that field', true, 'mergePatch', { data: { x: 'new' } }],
  ['a JSON Patch of that field', true, 'jsonPatch', [{ op: 'replace', path: '/data/x', value: 'new' }]],
  ['a write locked to the version before', true, 'update', { metadata: { resourceVersion: '1' } }],
  ['a write locked to that very version', false, 'update', { metadata: { resourceVersion: '2' } }],
  ['a write with an empty lock', false, 'mergePatch', { metadata: { resourceVersion: '' } }],
  ['a patch of another field', false, 'mergePatch', { data: { 7: 'same' } }],
  [
    'a JSON Patch of a key that looks like a position',
    false,
    'jsonPatch',
    [{ op: 'add', path: '/data/7', value: 'same' }],
  ],
  ['a test of that field', false, 'jsonPatch', [{ op: 'test', path: '/data/x', value: 'new' }]],
  [
    'a hash that the cache does not show',
    false,
    'apply',
    { metadata: { annotations: { [HASH_ANNOTATION]: 'h' } } },
  ],
])('%s proves a change to be ours: %s', (_, isOurs, verb, body) => {
  const pendingWrite = new PendingWrite(
    { verb, body, type: ConfigMap, namespace: '', name: 'a' },
    {},
    'p',
    '2',
    false,
  );
  const before = entry('1', { x: 'old', 7: 'same' });
  expect(pendingWrite.isChange(before, entry('2', { x: 'new', 7: 'same' }))).toBe(isOurs);
  expect(pendingWrite.isChange(before, entry('3', { x: 'new', 7: 'same' }))).toBe(false);
});
