import { expect, test } from '@jest/globals';
import { defineResource, untypedResource } from '@steersman/core';
import { Node, Pod } from '@steersman/core/kinds';
import { z } from 'zod';
import { Conversion } from './conversion/conversion.ts';
import { Webhooks } from './webhooks.ts';

const handler = () => {};
const target = { name: 'op', namespace: 'home', podLabels: { app: 'op' } };
const version = (name: string) =>
  defineResource({ group: 'example.com', version: name, kind: 'Site', spec: z.object({ a: z.string() }) });
const same = { toHub: (site: any) => site, fromHub: (site: any) => site };

test.each<[() => unknown, string]>([
  [() => new Webhooks({ prot: 1 } as never), 'unknown option "prot"'],
  [() => new Webhooks({ certificate: { lifetime: '30m' } }), '"overlap" must be at most half'],
  [() => new Webhooks({ certificate: { renewBefore: '400d' } }), 'shorter than "lifetime"'],
  [() => new Webhooks().validate(Pod, {}), 'give a "handler"'],
  [() => new Webhooks().validate(Pod, handler as never), 'takes options'],
  [() => new Webhooks().validate(Pod, { enforceSchema: true }), 'needs a type from defineResource()'],
  [() => new Webhooks().validate(Pod, { handler, timeout: '30s' }), '29 s at most'],
  [() => new Webhooks().validate(Node, { handler, namespaces: ['a'] }), 'is cluster-scoped'],
  [() => new Webhooks().mutate(Pod, { handler }).mutate(Pod, { handler }), 'its own "name"'],
  [() => new Webhooks().convert(new Conversion(version('v1')).spoke(version('v2'), same)), 'storage: true'],
  [() => new Conversion(version('v1')).spoke(version('v1'), same), 'example.com/v1 already'],
  [() => new Webhooks().installation({ ...target, name: 'a.b' }), "cannot be a Service's name"],
])('a wrong set-up is refused with its remedy (%#)', (setUp, message) => {
  expect(setUp).toThrow(message);
});

test('the names and paths in a cluster are stable, and each permission is for one name', () => {
  const { objects, permissions } = new Webhooks().validate(Pod, { handler }).installation(target);
  expect(objects).toMatchObject([
    { kind: 'Service', metadata: { name: 'op-webhooks', namespace: 'home' } },
    {
      metadata: { name: 'op.home' },
      webhooks: [
        {
          name: 'validate.pods.v1',
          clientConfig: { service: { name: 'op-webhooks', port: 9443, path: '/validate/validate.pods.v1' } },
          namespaceSelector: { matchExpressions: [{ operator: 'NotIn', values: ['kube-system', 'home'] }] },
        },
      ],
    },
    { kind: 'MutatingWebhookConfiguration', metadata: { name: 'op.home' } },
  ]);
  expect(permissions?.map(({ resource, names }) => [resource.kind, names])).toEqual([
    ['Secret', ['op-webhooks-tls']],
    ['ValidatingWebhookConfiguration', ['op.home']],
  ]);
});

test.each([
  [version('v1'), undefined],
  [untypedResource({ apiVersion: 'cert-manager.io/v1', kind: 'Certificate' }), ['kube-system']],
  [untypedResource({ apiVersion: 'gateway.networking.k8s.io/v1', kind: 'HTTPRoute' }), ['kube-system']],
  [untypedResource({ apiVersion: 'apps/v1', kind: 'Deployment' }), ['kube-system', 'home']],
  [untypedResource({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' }), ['kube-system', 'home']],
])("only a hook on a built-in kind skips the operator's own namespace (%#)", (type, skipped) => {
  const { objects } = new Webhooks().validate(type, { handler }).installation(target);
  expect(objects[1].webhooks[0].namespaceSelector).toEqual(
    skipped && {
      matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: skipped }],
    },
  );
});
