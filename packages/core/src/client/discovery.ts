import type { CustomResourceDefinition } from '../resource/kinds.ts';
import { qualifiedName, resourceType, type ResourceType } from '../resource/resource-type.ts';
import { field } from '../util/json.ts';
import type { KubernetesClient } from './client.ts';
import { parseBody } from './errors.ts';
import { apiPath } from './paths.ts';
import type { Connection } from './transport/connection.ts';

/** Aggregated discovery, which every supported version of Kubernetes serves. */
const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

interface DiscoveryList {
  readonly items?: {
    readonly metadata?: { readonly name?: string };
    /** The preferred version comes first. */
    readonly versions?: {
      readonly version: string;
      /** `Stale` while the extension API server behind this version does not answer. */
      readonly freshness?: string;
      readonly resources?: {
        readonly resource: string;
        readonly responseKind?: { readonly kind: string };
        readonly scope: ResourceType['scope'];
        readonly verbs?: string[];
      }[];
    }[];
  }[];
}

/** What a server serves. */
export interface Discovery {
  /** Each kind in each of its versions, the preferred one first. */
  readonly types: ResourceType[];
  /** The API groups whose server does not answer just now, so that `types` may lack their kinds. */
  readonly staleGroups: string[];
}

/** The kinds that the server serves with all these verbs. It takes two requests. */
export async function discoverVersions(
  connection: Connection,
  verbs: readonly string[],
  signal?: AbortSignal,
): Promise<Discovery> {
  const responses = await Promise.all(
    ['/api', '/apis'].map((path) => connection.send({ method: 'GET', path, accept: AGGREGATED, signal })),
  );
  const groups = responses.flatMap(({ body }) => (parseBody(body) as DiscoveryList).items ?? []);
  const { types, staleGroups }: Discovery = { types: [], staleGroups: [] };
  for (const { metadata, versions = [] } of groups) {
    const group = metadata?.name ?? '';
    for (const { version, freshness, resources = [] } of versions) {
      if (freshness === 'Stale') staleGroups.push(group);
      for (const { resource: plural, responseKind, scope, verbs: served = [] } of resources) {
        if (!responseKind || !verbs.every((verb) => served.includes(verb))) continue;
        types.push(
          resourceType({ group, version, kind: responseKind.kind, plural, scope, origin: 'foreign' }),
        );
      }
    }
  }
  return { types, staleGroups };
}

/** Each kind that the server serves with all these verbs, in its preferred version. It takes two requests. */
export async function discoverKinds(
  connection: Connection,
  verbs: readonly string[],
  signal?: AbortSignal,
): Promise<ResourceType[]> {
  return preferredVersions((await discoverVersions(connection, verbs, signal)).types);
}

/** Each kind of a {@link Discovery} once, in its preferred version. */
export function preferredVersions(types: readonly ResourceType[]): ResourceType[] {
  const preferred = new Map<string, ResourceType>();
  for (const type of types) if (!preferred.has(qualifiedName(type))) preferred.set(qualifiedName(type), type);
  return [...preferred.values()];
}

/** How the server serves one kind. */
export interface ServedKind {
  /** The plural. */
  readonly name: string;
  readonly kind: string;
  readonly namespaced: boolean;
}

/** How the server serves the kind in the type's version, if it does and will tell. */
export function discoverKind(connection: Connection, type: ResourceType): Promise<ServedKind | undefined> {
  return connection
    .send({ method: 'GET', path: apiPath(type) })
    .then(({ body }) => (parseBody(body) as { resources: ServedKind[] }).resources)
    .then((served) => served.find(({ name, kind }) => kind === type.kind && !name.includes('/')))
    .catch(() => undefined);
}

/** Whether discovery lists the kind. It does so a moment after the server has begun to serve a new CRD. */
export async function isDiscovered(client: KubernetesClient, type: ResourceType): Promise<boolean> {
  return (await discoverKind(client.connection, type)) !== undefined;
}

/**
 * Replaces the plural and the scope that `untypedResource` has guessed with the server's. It changes the type in place,
 * because programs hold it in constants. If the server does not know the kind, the guess stays until the next use.
 */
export async function confirmKind(connection: Connection, type: ResourceType): Promise<void> {
  const served = await discoverKind(connection, type);
  if (served) replaceGuess(type, served.name, served.namespaced ? 'Namespaced' : 'Cluster');
}

/** Like {@link confirmKind}, but from the kind's CRD if that is among `objects`. Discovery lags behind a new CRD. */
export function confirmKindFrom(objects: readonly unknown[], type: ResourceType): void {
  for (const object of objects) {
    if (field(object, 'kind') !== 'CustomResourceDefinition') continue;
    const { group, names, scope } = (object as Partial<CustomResourceDefinition>).spec ?? {};
    if (group === type.group && names?.kind === type.kind)
      replaceGuess(type, names.plural, scope as ResourceType['scope']);
  }
}

function replaceGuess(type: ResourceType, plural: string, scope: ResourceType['scope']): void {
  const { guessed } = type;
  if (!guessed) return;
  const confirmed = { ...type, ...(guessed.plural && { plural }), ...(guessed.scope && { scope }) };
  Object.assign(type, resourceType(confirmed), { guessed: undefined });
}
