import type { ZodObject } from 'zod';
import type { KubernetesObject } from './object.ts';
import type { DefinitionOptions } from './resource-options.ts';

declare const objectTypes: unique symbol;

/** Whether objects of a kind live in namespaces. */
export type Scope = 'Namespaced' | 'Cluster';

/**
 * A kind of object in one API version: where the server keeps it, and its TypeScript type.
 *
 * `T` is an object as it is read. `Input` is one as it is written, where fields with a default may be left out.
 * `Primary` is one as a reconciler gets it. That differs for built-in kinds, whose `T` also types objects written by hand.
 */
export interface ResourceType<
  T extends KubernetesObject = KubernetesObject,
  Input extends KubernetesObject = KubernetesObject,
  Primary extends KubernetesObject = T,
> {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly scope: Scope;
  /** `<plural>.<version>.<group>`, as kubectl takes it. Two types with one id are the same API resource. */
  readonly id: string;
  /** Who defines the kind: this operator, Kubernetes, or another project. */
  readonly origin: 'own' | 'builtIn' | 'foreign';
  /** @internal Which of the two `untypedResource` has guessed. Absent once discovery has confirmed or corrected them. */
  readonly guessed?: { readonly plural: boolean; readonly scope: boolean } | undefined;
  /** The schemas that primaries are parsed with. */
  readonly spec?: ZodObject | undefined;
  readonly status?: ZodObject | undefined;
  /** Whether an object may have no `spec`, because its schema was given with `.optional()`. */
  readonly isSpecOptional?: boolean;
  /** What else the kind's CRD is made from. */
  readonly definition?: DefinitionOptions;
  /** Carries the types. It does not exist at run time. */
  readonly [objectTypes]?: { readonly read: T; readonly written: Input; readonly primary: Primary };
}

/** The type of the objects of a resource type: `type WebPage = ResourceOf<typeof WebPage>`. */
export type ResourceOf<R> = R extends ResourceType<infer T> ? T : never;

/**
 * The type of the primaries of a resource type. For a built-in kind it differs from the kind's own type in that `uid`,
 * `creationTimestamp` and any `namespace` are present: `class Labeller implements Reconciler<PrimaryOf<typeof Pod>>`.
 */
export type PrimaryOf<R> = R extends ResourceType<KubernetesObject, KubernetesObject, infer P> ? P : never;

/** Completes the names of a resource type. */
export function resourceType<T extends KubernetesObject, Input extends KubernetesObject = T>(
  names: Pick<ResourceType, 'group' | 'version' | 'kind' | 'plural' | 'scope' | 'origin'>,
): ResourceType<T, Input> {
  const { group, version, plural } = names;
  return {
    ...names,
    apiVersion: group ? `${group}/${version}` : version,
    id: group ? `${plural}.${version}.${group}` : `${plural}.${version}`,
  };
}

/** `<plural>.<group>`: the name of the kind's CRD, and what RBAC messages call it. */
export function qualifiedName(type: ResourceType): string {
  return type.group ? `${type.plural}.${type.group}` : type.plural;
}

/** Whether the value is a resource type. */
export function isResourceType(value: unknown): value is ResourceType {
  return (
    typeof value === 'object' && value !== null && 'plural' in value && 'id' in value && 'origin' in value
  );
}

/** Whether objects of this type are Secrets, whose content must never be shown. */
export function isSecretType(type: ResourceType): boolean {
  return type.id === 'secrets.v1';
}

/** The group and version in an `apiVersion`. The core group is empty. */
export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** The regular English plural of a kind, in lower case. */
export function pluralOf(kind: string): string {
  const singular = kind.toLowerCase();
  if (singular.endsWith('endpoints')) return singular;
  if (/(?:[sxz]|[cs]h)$/.test(singular)) return `${singular}es`;
  return /[^aeiou]y$/.test(singular) ? `${singular.slice(0, -1)}ies` : `${singular}s`;
}
