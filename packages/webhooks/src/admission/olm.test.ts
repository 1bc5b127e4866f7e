import { afterEach, expect, jest, test } from '@jest/globals';
import { defineResource, type ResourceType } from '@steersman/core';
import { Namespace, Node, Pod } from '@steersman/core/kinds';
import { Webhooks } from '../webhooks.ts';
import { resolveHook } from './hook.ts';
import { exemptionsOf } from './olm.ts';
import type { Incoming } from './review.ts';

afterEach(() => void jest.restoreAllMocks());

const Site = defineResource({ group: 'example.com', version: 'v1', kind: 'Site' });
const handler = () => {};
const isExempt = (type: ResourceType, options: object, request: object) =>
  exemptionsOf(resolveHook('validate', type, { handler, ...options }), 'home')(request as Incoming);

test.each<[ResourceType, object, string, boolean]>([
  [Pod, {}, 'shop', false],
  [Pod, {}, 'home', true],
  [Pod, {}, 'kube-system', true],
  [Pod, { namespaces: 'all' }, 'kube-system', false],
  [Site, {}, 'home', false],
  [Site, { namespaces: ['a'] }, 'a', false],
  [Site, { namespaces: ['a'] }, 'b', true],
  [Site, { namespaces: 'current' }, 'home', false],
  [Namespace, {}, 'kube-system', true],
  [Node, {}, 'kube-system', false],
])(
  'a hook sees the namespaces that its own configuration would choose (%#)',
  (type, options, name, exempt) => {
    const namespace = type.scope === 'Cluster' ? undefined : name;
    const request = { namespace, object: { metadata: { name } }, oldObject: null };
    expect(isExempt(type, options, request)).toBe(exempt);
  },
);

test.each<[string, object, object, boolean]>([
  ['one finalizer goes', {}, { finalizers: ['b'], resourceVersion: '2' }, true],
  ['one is swapped', {}, { finalizers: ['b', 'c'] }, false],
  ['a label changes too', {}, { labels: { a: 'b' } }, false],
  ['the object is released', { deletionGracePeriodSeconds: 0 }, { labels: { a: 'b' } }, true],
  ['the object stays held', { deletionGracePeriodSeconds: 0 }, { finalizers: ['a'], labels: {} }, false],
])('an update in which %s', (_, both, changed, exempt) => {
  const oldObject = { metadata: { ...both, finalizers: ['a', 'b'] } };
  const request = { namespace: 'a', oldObject, object: { metadata: { ...both, ...changed } } };
  expect(isExempt(Site, {}, request)).toBe(exempt);
  expect(isExempt(Site, { includeFinalizerRemoval: true }, request)).toBe(false);
});

test('under OLM, a hook that could lock the operator out is refused, and the others need no rights', () => {
  jest.replaceProperty(process, 'env', { OLM_CERTIFICATE_FOLDER: '/certificates' });
  const installing = (type: ResourceType, options: object) =>
    new Webhooks()
      .validate(type, { handler, ...options })
      .installation({ name: 'op', namespace: 'home', podLabels: {} });
  expect(() => installing(Pod, {})).toThrow(`Set "failurePolicy" to 'Ignore'`);
  expect(() => installing(Pod, { namespaces: ['a'] })).toThrow('kube-system too');
  expect(() => installing(Site, { namespaceSelector: { matchLabels: { a: 'b' } } })).toThrow('OLM drops');
  for (const { permissions, objects } of [
    installing(Pod, { failurePolicy: 'Ignore' }),
    installing(Pod, { namespaces: 'all' }),
    installing(Node, {}),
  ]) {
    expect(permissions).toEqual([]);
    expect(objects?.map(({ kind }) => kind)).toEqual(['ValidatingWebhookConfiguration']);
  }
});
