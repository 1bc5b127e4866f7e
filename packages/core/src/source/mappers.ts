import type { EventSourceContext } from '../api/event-source.ts';
import { field } from '../util/json.ts';
import type { KubernetesObject, ResourceID } from '../resource/object.ts';
import { splitApiVersion } from '../resource/resource-type.ts';

/**
 * An object by name alone, in the namespace of the one that refers to it; by name and namespace; or itself.
 * With a `uid`, no other object of that name is meant.
 */
export type Reference = string | (ResourceID & { readonly uid?: string | undefined }) | KubernetesObject;

/** No reference, one, or several. */
export type References = Reference | undefined | readonly (Reference | undefined)[];

/** Names the primaries that a secondary resource belongs to. */
export type SecondaryToPrimaryMapper<T, P extends KubernetesObject> = (
  secondary: T,
  context: EventSourceContext<P>,
) => References;

/** Names the secondary resources that a primary refers to. They need not exist. */
export type PrimaryToSecondaryMapper<P> = (primary: P) => References;

type AnyMapper = <P extends KubernetesObject>(
  secondary: KubernetesObject,
  context: EventSourceContext<P>,
) => References;

const fromMetadata =
  (map: 'labels' | 'annotations', nameKey: string, namespaceKey: string | undefined): AnyMapper =>
  ({ metadata }) => {
    const read = (key: string | undefined): string | undefined =>
      key === undefined ? undefined : (field(metadata[map], key) as string | undefined);
    const name = read(nameKey);
    return name ? { name, namespace: read(namespaceKey) } : undefined;
  };

const fromOwners: AnyMapper = ({ metadata }, { configuration: { resource } }) =>
  metadata.ownerReferences
    ?.filter(
      ({ kind, apiVersion }) =>
        kind === resource.kind && splitApiVersion(apiVersion).group === resource.group,
    )
    .map(({ name, uid }) => ({ name, uid }));

const toAll: AnyMapper = (_, { primaryCache }) => primaryCache.ids();

/** Ready-made values for `secondaryToPrimaryMapper`. */
export const Mappers = {
  /** Each owner of the primary's kind and group, in any version, whether or not it is the controller. The default. */
  fromOwnerReferences: (): AnyMapper => fromOwners,

  /** The primary named in an annotation. Without `namespaceKey`, it is in the secondary's namespace. */
  fromAnnotation: (nameKey: string, namespaceKey?: string): AnyMapper =>
    fromMetadata('annotations', nameKey, namespaceKey),

  /** The primary named in a label. Without `namespaceKey`, it is in the secondary's namespace. */
  fromLabel: (nameKey: string, namespaceKey?: string): AnyMapper =>
    fromMetadata('labels', nameKey, namespaceKey),

  /** Every primary, for something that concerns them all, such as shared settings. */
  toAllPrimaries: (): AnyMapper => toAll,
};
