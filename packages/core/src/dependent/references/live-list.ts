import type { EventSourceHost } from '../../api/event-source.ts';
import type { Namespaces } from '../../api/options.ts';
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import { isApiError } from '../../client/errors.ts';
import { listAll } from '../../client/reads.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { resolveNamespaces } from '../../source/cache-source.ts';

/**
 * Asks the API server for what a cache may lack, and returns what `keep` makes of each object. Without `namespaces` it
 * looks in all of the controller's, also in those that its `namespaceSelector` leaves out.
 */
export async function listLive<T extends KubernetesObject, P extends KubernetesObject, Item>(
  host: EventSourceHost<P>,
  type: ResourceType<T>,
  namespaces: Namespaces | undefined,
  keep: (object: T) => readonly Item[],
): Promise<Item[]> {
  const { configuration, runtime, signal } = host;
  const listIn = async (places: NamespaceSet): Promise<Item[]> => {
    const lists = (places === 'all' || type.scope === 'Cluster' ? [undefined] : places).map((namespace) =>
      listAll(runtime.pool.connection, { type, namespace, isProbe: true }, (one) => keep(one.read()), signal),
    );
    return (await Promise.all(lists)).flatMap(({ items }) => items.flat()) as Item[];
  };
  if (namespaces || !configuration.namespaceSelector)
    return listIn(resolveNamespaces(namespaces ?? host.namespaces, runtime.pool));
  try {
    return await listIn(resolveNamespaces(configuration.namespaces, runtime.pool));
  } catch (error) {
    // Each selected namespace may have a RoleBinding of its own.
    if (!isApiError(error, 403)) throw error;
    return listIn(host.namespaces);
  }
}
