import type { EventSourceHost } from '../../api/event-source.ts';
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import { isApiError } from '../../client/errors.ts';
import { coversKind } from '../../resource/permission.ts';
import { qualifiedName, type ResourceType } from '../../resource/resource-type.ts';
import { resolveNamespaces } from '../cache-source.ts';

/** What one watch covers: all namespaces or one, and in that one perhaps a single name. */
export interface WatchTarget {
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
}

/** Where the controller's `permissions` let it list and watch the kind. */
function grantsOf(
  type: ResourceType,
  host: EventSourceHost,
): { namespaces: NamespaceSet; names?: readonly string[] }[] {
  return (host.configuration.permissions ?? [])
    .filter(
      ({ resource, subresource, verbs }) =>
        !subresource &&
        coversKind(resource, type) &&
        (verbs.includes('*') || (verbs.includes('list') && verbs.includes('watch'))),
    )
    .map(({ namespaces, names }) => ({
      names,
      namespaces: namespaces ? resolveNamespaces(namespaces, host.runtime.pool) : host.namespaces,
    }));
}

/** The namespaces that a read of all namespaces covers: those for which the kind is declared, or else the controller's. */
export function namespacesToRead(type: ResourceType, host: EventSourceHost): NamespaceSet {
  const sets = grantsOf(type, host).flatMap(({ namespaces, names }) => (names ? [] : [namespaces]));
  if (type.scope === 'Cluster' || sets.includes('all')) return 'all';
  return sets.length === 0 ? host.namespaces : [...new Set(sets.flat())];
}

/** The widest watch that serves a read, and that the generated RBAC allows if the read is declared. */
export function targetOf(type: ResourceType, read: WatchTarget, host: EventSourceHost): WatchTarget {
  const { namespace, name } = read;
  const grants = grantsOf(type, host).filter(
    ({ namespaces }) => namespace === undefined || namespaces === 'all' || namespaces.includes(namespace),
  );
  if (
    name !== undefined &&
    grants.every(({ names }) => names) &&
    grants.some(({ names }) => names?.includes(name))
  )
    return read;
  const widest = namespacesToRead(type, host);
  return widest === 'all' ? {} : { namespace };
}

/** Adds what to declare to the error for a missing right. */
export function explainRefusal(
  error: Error,
  type: ResourceType,
  { namespace }: WatchTarget,
  watched: NamespaceSet,
): Error {
  if (!isApiError(error.cause, 403)) return error;
  const isElsewhere = namespace !== undefined && (watched === 'all' || !watched.includes(namespace));
  const where = isElsewhere ? `, namespaces: ['${namespace}']` : '';
  return new Error(
    `A run reads ${qualifiedName(type)}, which the operator may not list and watch. Add ` +
      `{ resource: ${type.kind}, verbs: ['list', 'watch']${where} } to the controller's "permissions", and apply ` +
      `its manifests again. ${error.cause.message}`,
    { cause: error.cause },
  );
}
