import type { EventSourceContext } from '../api/event-source.ts';
import { field, isJsonObject } from '../util/json.ts';
import type { KubernetesObject, ResourceID } from '../resource/object.ts';
import { splitApiVersion, type ResourceType } from '../resource/resource-type.ts';
import { requireSync, present } from './user-code.ts';

/**
 * An object by name alone, in the namespace of the one that refers to it; by name and namespace; or itself.
 * With a `uid`, no other object of that name is meant.
 */
export type Reference = string | (ResourceID & { readonly uid?: string | undefined }) | KubernetesObject;

/** No reference, one, or several. */
export type References = Reference | undefined | readonly (Reference | undefined)[];

/** Names the primaries that a secondary resource belongs to. */
export interface SecondaryToPrimaryMapper<T, P extends KubernetesObject> {
  (secondary: T, context: EventSourceContext<P>): References;
  /**
   * @internal The ready-made mappers set this, so that a source parses only the metadata for them. It affects speed
   * alone: a function that wraps one of them gives the same results.
   */
  readonly readsOnlyMetadata?: true;
}

/** Names the secondary resources that a primary refers to. They need not exist. */
export type PrimaryToSecondaryMapper<P> = (primary: P) => References;

/** A secondary-to-primary mapper that suits secondaries and primaries of any kind. */
export type AnyMapper = <P extends KubernetesObject>(
  secondary: KubernetesObject,
  context: EventSourceContext<P>,
) => References;

const ofMetadata = (mapper: AnyMapper): AnyMapper => Object.assign(mapper, { readsOnlyMetadata: true });

const fromMetadata = (
  map: 'labels' | 'annotations',
  nameKey: string,
  namespaceKey: string | undefined,
): AnyMapper =>
  ofMetadata(({ metadata }) => {
    const read = (key: string | undefined): string | undefined =>
      key === undefined ? undefined : (field(metadata[map], key) as string | undefined);
    const name = read(nameKey);
    return name ? { name, namespace: read(namespaceKey) } : undefined;
  });

const ownersOf: AnyMapper = ({ metadata }, { configuration: { resource } }) =>
  metadata.ownerReferences
    ?.filter(
      ({ kind, apiVersion }) =>
        kind === resource.kind && splitApiVersion(apiVersion).group === resource.group,
    )
    .map(({ name, uid }) => ({ name, uid }));

/** Marks the reference that stands for every primary. It is a symbol, so no name in a user's object can imitate it. */
const EVERY_PRIMARY = Symbol('every primary');
const everyPrimary = Object.freeze({ name: '', [EVERY_PRIMARY]: true });
const toAll = ofMetadata(() => everyPrimary);

/**
 * Ready-made values for `secondaryToPrimaryMapper`.
 *
 * @example
 * ```ts
 * import { InformerEventSource, Mappers } from '@steersman/core';
 * import { Pod } from '@steersman/core/kinds';
 *
 * // A Pod with the label app=shop belongs to the primary "shop" in its namespace.
 * const pods = new InformerEventSource(Pod, { secondaryToPrimaryMapper: Mappers.fromLabel('app') });
 * ```
 */
export const Mappers = {
  /** Each owner of the primary's kind and group, in any version, whether or not it is the controller. The default. */
  fromOwnerReferences: (): AnyMapper => ofMetadata(ownersOf),

  /** The primary named in an annotation. Without `namespaceKey`, it is in the secondary's namespace. */
  fromAnnotation: (nameKey: string, namespaceKey?: string): AnyMapper =>
    fromMetadata('annotations', nameKey, namespaceKey),

  /** The primary named in a label. Without `namespaceKey`, it is in the secondary's namespace. */
  fromLabel: (nameKey: string, namespaceKey?: string): AnyMapper =>
    fromMetadata('labels', nameKey, namespaceKey),

  /** Every primary, for something that concerns them all, such as shared settings. */
  toAllPrimaries: (): AnyMapper => toAll,
};

/** The key of a reference to every primary. No object's key begins with a slash. */
export const EVERY_KEY = '/*';

/** A reference with its namespace filled in, and its cache key. */
export interface ResolvedReference {
  readonly key: string;
  readonly namespace: string | undefined;
  /** Present if only this very object is meant, and no other of its name. */
  readonly uid: string | undefined;
}

/**
 * Resolves what a mapper returned. The names come from users' objects, so a name that is empty or holds a slash refers
 * to nothing. As a key, the name "other/x" would reach into another namespace.
 */
export function resolveReferences(
  references: References,
  type: ResourceType,
  defaultNamespace: string | undefined,
): ResolvedReference[] {
  return present(requireSync(references)).flatMap((reference): ResolvedReference[] => {
    const { name, namespace: given, uid } = parseReference(reference);
    if (EVERY_PRIMARY in Object(reference)) return [{ key: EVERY_KEY, namespace: undefined, uid }];
    if (!name || name.includes('/')) return [];
    if (type.scope === 'Cluster') return [{ key: name, namespace: undefined, uid }];
    const namespace = given ?? defaultNamespace;
    if (namespace === undefined) {
      throw new TypeError(
        `A mapper of a cluster-scoped object must give the namespace of ${type.kind} "${name}": return { name, namespace }.`,
      );
    }
    return namespace.includes('/') ? [] : [{ key: `${namespace}/${name}`, namespace, uid }];
  });
}

/** The parts of one reference, with empty ones absent. `rule` is the message for a malformed one. */
export function parseReference(
  reference: unknown,
  rule = 'A mapper must return a name, { name, namespace }, an object, an array of those, or undefined.',
): Record<'name' | 'namespace' | 'uid', string | undefined> {
  const given = typeof reference === 'string' ? { name: reference } : reference;
  const id = isJsonObject(given) && 'metadata' in given ? given['metadata'] : given;
  if (!isJsonObject(id) || Symbol.iterator in id) throw new TypeError(rule);
  const part = (name: string): string | undefined => {
    const value = id[name] ?? '';
    if (typeof value !== 'string') throw new TypeError(rule);
    return value || undefined;
  };
  return { name: part('name'), namespace: part('namespace'), uid: part('uid') };
}
