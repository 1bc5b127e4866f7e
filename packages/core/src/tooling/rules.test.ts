import { expect, test } from '@jest/globals';
import { Deployment, Namespace, Secret } from '../resource/kinds.ts';
import { anyResource } from '../resource/permission.ts';
import { toAccess } from './rules.ts';

test('a wildcard takes the place of the rules that it covers, and of no others', () => {
  const namespaces = ['shop'];
  const access = toAccess([
    { resource: anyResource(), verbs: ['list'], namespaces },
    { resource: anyResource('apps'), verbs: ['*'], namespaces },
    { resource: Deployment, subresource: 'scale', verbs: ['patch'], namespaces },
    { resource: Secret, verbs: ['get', 'list'], namespaces },
    { resource: Namespace, verbs: ['list'], namespaces },
  ]);
  expect(access.cluster).toEqual([{ apiGroups: [''], resources: ['namespaces'], verbs: ['list'] }]);
  expect(new Map(access.namespaces).get('shop')).toEqual([
    { apiGroups: [''], resources: ['secrets'], verbs: ['get'] },
    { apiGroups: ['*'], resources: ['*'], verbs: ['list'] },
    { apiGroups: ['apps'], resources: ['*'], verbs: ['*'] },
  ]);
});
