import { expect, test } from '@jest/globals';
import * as z from 'zod';
import { getCondition, setCondition, type Condition } from './conditions.ts';
import { conditionsSchema } from '../crd/conditions-schema.ts';
import { defineResource, untypedResource } from './define-resource.ts';
import { ConfigMap, Secret } from './kinds.ts';
import type * as kinds from './kinds.ts';
import * as kube from '../crd/kube.ts';
import type { NamespacedObjectMeta, ObjectMeta, StoredObjectMeta, UntypedObject } from './object.ts';
import type { ResourceOf, ResourceType } from './resource-type.ts';

// The compiler checks this file: a wrong type, or an expected error that is missing, fails the type check.

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type Holds<_ extends true[]> = true;
type Field<T, K extends keyof NonNullable<T>> = NonNullable<NonNullable<T>[K]>;
type InputOf<R> = R extends ResourceType<infer _, infer Input> ? Input : never;

const names = { group: 'example.com', version: 'v1' } as const;
const Site = defineResource({
  ...names,
  kind: 'Site',
  spec: z.object({ html: z.string(), exposed: z.boolean().default(false) }),
  status: z.object({ url: z.string(), conditions: conditionsSchema }),
});
type Site = ResourceOf<typeof Site>;
const Shop = defineResource({
  ...names,
  kind: 'Shop',
  spec: z.object({ pod: kube.uncheckedObject<kinds.PodSpec>().optional() }),
  status: z.object({ open: z.boolean() }),
});
type Shop = ResourceOf<typeof Shop>;
const Marker = defineResource({ ...names, kind: 'Marker' });
const Draft = defineResource({
  ...names,
  kind: 'Draft',
  scope: 'Cluster',
  spec: z.object({ a: z.int() }).optional(),
});
const Anything = untypedResource({ apiVersion: 'example.com/v1', kind: 'Anything' });

export type WireTypes = Holds<
  [
    Same<ResourceOf<typeof ConfigMap>, ConfigMap>,
    Same<kinds.Deployment['apiVersion'], 'apps/v1'>,
    Same<Field<ConfigMap, 'data'>, { [key: string]: string }>,
    Same<Field<kinds.Lease['spec'], 'renewTime'>, string>,
    Same<Field<kinds.PodStatus, 'startTime'>, string>,
    Same<Field<kinds.ServicePort, 'targetPort'>, string | number>,
    Same<Field<kinds.PodTemplateSpec, 'metadata'>, Partial<ObjectMeta>>,
    Same<keyof Field<kinds.NetworkPolicySpec, 'ingress'>[number], 'from' | 'ports'>,
    Same<Field<kinds.JSONSchemaProps, '$ref' | 'x-kubernetes-list-type'>, string>,
    Same<
      Extract<keyof kinds.CustomResourceDefinition['spec']['versions'][number], `${string}schema`>,
      'schema'
    >,
    Same<kinds.ControllerRevision['data'], unknown>,
    Same<kinds.PodSpec['containers'][number], kinds.Container>,
  ]
>;

export type DefinedTypes = Holds<
  [
    Same<Site['apiVersion'], 'example.com/v1'>,
    Same<Site['spec'], { html: string; exposed: boolean }>,
    Same<InputOf<typeof Site>['spec'], { html: string; exposed?: boolean | undefined }>,
    Same<Field<Site, 'status'>, { url?: string; conditions?: Condition[] | undefined }>,
    Same<Field<Shop['spec'], 'pod'>, kinds.PodSpec>,
    Same<Extract<InputOf<typeof Shop>['spec'], undefined>, undefined>,
    Same<keyof ResourceOf<typeof Marker>, 'apiVersion' | 'kind' | 'metadata'>,
    Same<Site['metadata'], NamespacedObjectMeta>,
    Same<InputOf<typeof Site>['metadata'], ObjectMeta>,
    Same<ResourceOf<typeof Draft>['metadata'], StoredObjectMeta>,
    Same<ResourceOf<typeof Draft>['spec'], { a: number } | undefined>,
    Same<ResourceOf<typeof Anything>, UntypedObject>,
    Same<ReturnType<typeof getCondition<Site>>, Condition | undefined>,
    Same<ReturnType<typeof getCondition<UntypedObject>>, Condition | undefined>,
    Same<Field<ReturnType<typeof getCondition<kinds.Deployment>>, 'lastUpdateTime'>, string>,
  ]
>;

export function mistakes(configMap: ConfigMap, site: Site, shop: Shop, pod: kinds.Pod): unknown[] {
  const ready = { type: 'Ready', status: true, reason: 'Serving' };
  setCondition(site, ready);
  setCondition(pod, ready);
  // @ts-expect-error The status schema has no conditions, so the server would drop them.
  setCondition(shop, ready);
  // @ts-expect-error A status is a boolean, True, False or Unknown.
  setCondition(site, { ...ready, status: 'true' });
  return [
    // @ts-expect-error A ConfigMap is no Secret.
    configMap satisfies Secret,
    // @ts-expect-error Nor is its resource type.
    ConfigMap satisfies ResourceType<Secret>,
    // @ts-expect-error A Site is no Shop.
    Site satisfies ResourceType<Shop>,
    // @ts-expect-error An object has a name.
    { ...configMap, metadata: {} } satisfies ConfigMap,
    // @ts-expect-error The field is misspelt.
    { name: 'web', imag: 'nginx' } satisfies kinds.Container,
    // @ts-expect-error The items have no such key.
    kube.listMap(z.array(z.object({ name: z.string() })), 'nme'),
    // @ts-expect-error The option is misspelt.
    defineResource({ ...names, kind: 'A', shortName: ['a'] }),
  ];
}

test('the names at run time are those of the types', () => {
  const secret: Pick<Secret, 'apiVersion' | 'kind'> = { apiVersion: 'v1', kind: 'Secret' };
  const site: Pick<Site, 'apiVersion' | 'kind'> = { apiVersion: 'example.com/v1', kind: 'Site' };
  expect([Secret, Site]).toMatchObject([secret, site]);
});
