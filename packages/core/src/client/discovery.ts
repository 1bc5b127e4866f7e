import { resourceType, type ResourceType } from '../resource/resource-type.ts';
import { parseBody } from './errors.ts';
import type { Connection } from './transport/connection.ts';

/** Aggregated discovery, which every supported version of Kubernetes serves. */
const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

interface DiscoveryList {
  readonly items?: {
    readonly metadata?: { readonly name?: string };
    /** The preferred version comes first. */
    readonly versions?: {
      readonly version: string;
      readonly resources?: {
        readonly resource: string;
        readonly responseKind?: { readonly kind: string };
        readonly scope: ResourceType['scope'];
        readonly verbs?: string[];
      }[];
    }[];
  }[];
}

/** Each kind that the server serves with all these verbs, in its preferred version. It takes two requests. */
export async function discoverKinds(
  connection: Connection,
  verbs: readonly string[],
  signal?: AbortSignal,
): Promise<ResourceType[]> {
  const responses = await Promise.all(
    ['/api', '/apis'].map((path) => connection.send({ method: 'GET', path, accept: AGGREGATED, signal })),
  );
  const groups = responses.flatMap(({ body }) => (parseBody(body) as DiscoveryList).items ?? []);
  return groups.flatMap(({ metadata, versions = [] }) => {
    const group = metadata?.name ?? '';
    const byPlural = new Map<string, ResourceType>();
    for (const { version, resources = [] } of versions) {
      for (const { resource: plural, responseKind, scope, verbs: served = [] } of resources) {
        if (!responseKind || byPlural.has(plural) || !verbs.every((verb) => served.includes(verb))) continue;
        const { kind } = responseKind;
        byPlural.set(plural, resourceType({ group, version, kind, plural, scope, origin: 'foreign' }));
      }
    }
    return [...byPlural.values()];
  });
}
