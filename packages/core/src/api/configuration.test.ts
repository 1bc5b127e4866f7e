import { expect, test } from '@jest/globals';
import { defineResource } from '../resource/define-resource.ts';
import { ConfigMap } from '../resource/kinds.ts';
import { resolveConfiguration } from './configuration.ts';

const resource = defineResource({ group: 'example.com', version: 'v1', kind: 'Site' });

test('names derive from the kind, and only the controller name has the version', () => {
  expect(resolveConfiguration([{ resource }])).toMatchObject({
    name: 'sites.v1.example.com',
    fieldManager: 'sites.example.com',
    finalizerName: 'sites.example.com/finalizer',
    concurrency: 32,
  });
});

test("on somebody else's kind, names derive from the controller's", () => {
  expect(resolveConfiguration([{ resource: ConfigMap, name: 'copier' }])).toMatchObject({
    fieldManager: 'copier',
    finalizerName: 'copier.steersman.dev/finalizer',
  });
});

test('later layers win, setting by setting, and undefined overrides nothing', () => {
  const { retry, timeout, namespaces } = resolveConfiguration([
    { retry: { maxAttempts: 3, initialInterval: '1s' }, timeout: '1m', namespaces: ['a', 'b'] },
    { resource, retry: { initialInterval: '2s' }, namespaces: ['c'] },
    { retry: { maxAttempts: undefined }, timeout: undefined },
  ]);
  expect([retry.maxAttempts, retry.initialInterval, timeout, namespaces]).toEqual([3, 2000, 60_000, ['c']]);
});
