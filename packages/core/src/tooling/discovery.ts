import { isApiError, parseBody } from '../client/errors.ts';
import { objectPath } from '../client/paths.ts';
import { readObject } from '../client/reads.ts';
import type { Connection } from '../client/transport/connection.ts';
import { CustomResourceDefinition } from '../resource/kinds.ts';
import { qualifiedName, resourceType, type ResourceType, type Scope } from '../resource/resource-type.ts';

interface DiscoveredVersion {
  readonly version: string;
  readonly freshness?: 'Current' | 'Stale';
  readonly resources?: { resource: string; responseKind?: { kind: string }; scope: Scope; verbs: string[] }[];
}

interface DiscoveryList {
  /** Each group's versions, the preferred one first. */
  readonly items: { metadata: { name?: string }; versions: DiscoveredVersion[] }[];
}

/** What a cluster serves. */
export interface Discovery {
  /** Each kind that can be listed and deleted, in one version, by `<plural>.<group>`. */
  readonly types: Map<string, ResourceType>;
  /** The groups whose extension API server does not answer. */
  readonly unavailableGroups: string[];
}

const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

/** Asks the API server for its kinds. */
export async function discover(connection: Connection): Promise<Discovery> {
  const types = new Map<string, ResourceType>();
  const unavailable = new Set<string>();
  for (const path of ['/api', '/apis']) {
    const { body } = await connection.send({ method: 'GET', path, accept: AGGREGATED });
    for (const { metadata, versions } of (parseBody(body) as DiscoveryList).items) {
      const group = metadata.name ?? '';
      for (const { version, freshness, resources = [] } of versions) {
        if (freshness === 'Stale') unavailable.add(group);
        for (const { resource: plural, responseKind, scope, verbs } of freshness === 'Stale'
          ? []
          : resources) {
          if (!responseKind || !verbs.includes('list') || !verbs.includes('delete')) continue;
          const type = resourceType({
            group,
            version,
            plural,
            scope,
            kind: responseKind.kind,
            origin: 'foreign',
          });
          if (!types.has(qualifiedName(type))) types.set(qualifiedName(type), type);
        }
      }
    }
  }
  return { types, unavailableGroups: [...unavailable] };
}

/** A custom kind in the version that is stored, which can be read while its conversion webhook is down. */
export async function inStorageVersion(connection: Connection, type: ResourceType): Promise<ResourceType> {
  const path = objectPath(CustomResourceDefinition, undefined, qualifiedName(type));
  const crd = await readObject<CustomResourceDefinition>(connection, path).catch((error: unknown) => {
    if (!isApiError(error, 403)) throw error;
  });
  const stored = crd?.spec.versions.find(({ storage, served }) => storage && served);
  return stored ? resourceType({ ...type, version: stored.name }) : type;
}
