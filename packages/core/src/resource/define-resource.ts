import type { z } from 'zod';
import type { NamespacedObjectMeta, ObjectMeta, StoredObjectMeta, UntypedObject } from './object.ts';
import { parseOptions } from '../util/parse-options.ts';
import {
  resourceOptionsSchema,
  untypedOptionsSchema,
  type ResourceOptions,
  type SpecSchema,
} from './resource-options.ts';
import { pluralOf, resourceType, splitApiVersion, type ResourceType, type Scope } from './resource-type.ts';

/** Makes hovers show the fields, not the types they were made from. */
type Flat<T> = { [K in keyof T]: T[K] } & {};

type Names<Group extends string, Version extends string, Kind, Metadata> = {
  apiVersion: `${Group}/${Version}`;
  kind: Kind;
  metadata: Metadata;
};

type ReadMetadata<KindScope> = [KindScope] extends ['Namespaced'] ? NamespacedObjectMeta : StoredObjectMeta;

type ReadFields<Spec, Status> = (Spec extends z.ZodObject
  ? { spec: z.output<Spec> }
  : Spec extends z.ZodOptional
    ? { spec?: z.output<Spec> }
    : unknown) &
  (Status extends z.ZodObject ? { status?: Flat<Partial<z.output<Status>>> } : unknown);

type WrittenSpec<Spec> = {} extends Spec ? { spec?: Spec } : { spec: Spec };

type WrittenFields<Spec, Status> = (Spec extends z.ZodObject
  ? WrittenSpec<z.input<Spec>>
  : Spec extends z.ZodOptional
    ? { spec?: z.input<Spec> }
    : unknown) &
  (Status extends z.ZodObject ? { status?: Flat<Partial<z.input<Status>>> } : unknown);

/**
 * Defines a custom kind: its names, its TypeScript type, and the schemas that its objects are checked with.
 *
 * Each field at the top of `status` is optional, whatever the schema says, because a status is written piece by piece.
 *
 * @throws ConfigurationError if an option is wrong.
 *
 * @example
 * ```ts
 * import { conditionsSchema, defineResource } from '@steersman/core';
 * import * as z from 'zod';
 *
 * export const Site = defineResource({
 *   group: 'example.com',
 *   version: 'v1',
 *   kind: 'Site',
 *   spec: z.object({ html: z.string(), replicas: z.int().min(0).default(1) }),
 *   status: z.object({ url: z.string(), conditions: conditionsSchema }),
 * });
 * ```
 */
export function defineResource<
  const Group extends string,
  const Version extends string,
  const Kind extends string,
  Spec extends SpecSchema | undefined = undefined,
  Status extends z.ZodObject | undefined = undefined,
  KindScope extends Scope = 'Namespaced',
>(
  options: ResourceOptions<Group, Version, Kind, Spec, Status, KindScope>,
): ResourceType<
  Flat<Names<Group, Version, Kind, ReadMetadata<NoInfer<KindScope>>> & ReadFields<Spec, Status>>,
  Flat<Names<Group, Version, Kind, ObjectMeta> & WrittenFields<Spec, Status>>
>;
export function defineResource(options: ResourceOptions): ResourceType {
  parseOptions(resourceOptionsSchema, options, `defineResource(${options?.kind ?? ''})`);
  const { group, version, kind, plural = pluralOf(kind), scope = 'Namespaced', ...rest } = options;
  const { spec, status, foreign, ...definition } = rest;
  const origin = foreign ? 'foreign' : 'own';
  const specFields = spec && 'unwrap' in spec ? { spec: spec.unwrap(), isSpecOptional: true } : { spec };
  return {
    ...resourceType({ group, version, kind, plural, scope, origin }),
    ...specFields,
    status,
    definition,
  };
}

/**
 * Names a kind that has no schema here. Its objects may have any field, and are not checked.
 *
 * @throws ConfigurationError if an option is wrong.
 *
 * @example
 * ```ts
 * import { untypedResource } from '@steersman/core';
 *
 * const Certificate = untypedResource({ apiVersion: 'cert-manager.io/v1', kind: 'Certificate' });
 * ```
 */
export function untypedResource(options: {
  apiVersion: string;
  kind: string;
  /**
   * By default the server is asked, when the type is first used. What contacts no server, such as generated RBAC, takes
   * the regular English plural of the kind, in lower case.
   */
  plural?: string;
  /** By default the server is asked. What contacts no server takes `Namespaced`. */
  scope?: Scope;
}): ResourceType<UntypedObject, UntypedObject> {
  parseOptions(untypedOptionsSchema, options, `untypedResource(${options?.kind ?? ''})`);
  const { apiVersion, kind, plural = pluralOf(kind), scope = 'Namespaced' } = options;
  const type = resourceType<UntypedObject>({
    ...splitApiVersion(apiVersion),
    kind,
    plural,
    scope,
    origin: 'foreign',
  });
  if (options.plural && options.scope) return type;
  return { ...type, guessed: { plural: !options.plural, scope: !options.scope } };
}
