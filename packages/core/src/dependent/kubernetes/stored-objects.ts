/** Finds what a controller has stored by asking the API server, so that it also finds kinds which are not watched. */
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import { discoverVersions, preferredVersions } from '../../client/discovery.ts';
import { isApiError } from '../../client/errors.ts';
import { listAll } from '../../client/reads.ts';
import type { Connection } from '../../client/transport/connection.ts';
import { OBJECT_OVERHEAD } from '../../client/transport/size-limit.ts';
import type { ObjectMeta } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { MANAGED_BY_LABEL } from '../../resource/stored-names.ts';
import { toError } from '../../util/errors.ts';
import { managedByValue, marksOf, type OwnerMarks } from './owner.ts';

/** An object that a dependent has written. A state object counts as one. */
export interface StoredObject extends OwnerMarks {
  readonly type: ResourceType;
  readonly metadata: Readonly<ObjectMeta>;
}

/** What {@link listStoredObjects} looks for. */
export interface StoredObjectQuery {
  readonly fieldManager: string;
  /** Where to look if a kind may not be listed across the whole cluster. */
  readonly namespaces: NamespaceSet | ((type: ResourceType) => NamespaceSet);
  /** Chooses among the kinds that the server serves. By default all are searched. */
  readonly includes?: (type: ResourceType) => boolean;
  readonly signal?: AbortSignal;
}

/** What {@link listStoredObjects} has found. */
export interface StoredObjects {
  readonly objects: StoredObject[];
  /** The kinds that could not be listed everywhere, as for lack of permission. They may have further objects. */
  readonly failures: { readonly type: ResourceType; readonly error: Error }[];
  /** Those among them that could be listed in some namespace. */
  readonly partlyListed: Set<ResourceType>;
  /** The API groups whose server does not answer, so that their kinds are not even known. */
  readonly staleGroups: string[];
}

/** How many kinds are listed at a time. Each further one costs a TLS handshake, which is dearer than its lists. */
const CONCURRENCY = 2;

/** Lists the metadata of all objects that have been written under a field manager, of every kind and every shard. */
export async function listStoredObjects(
  connection: Connection,
  { fieldManager, namespaces, includes = () => true, signal }: StoredObjectQuery,
): Promise<StoredObjects> {
  const managedBy = managedByValue(fieldManager);
  const labelSelector = `${MANAGED_BY_LABEL}=${managedBy}`;
  const { objects, failures, partlyListed }: Omit<StoredObjects, 'staleGroups'> = {
    objects: [],
    failures: [],
    partlyListed: new Set(),
  };
  const account = connection.sizeLimit?.newAccount();

  const listIn = async (type: ResourceType, namespace: string | undefined): Promise<void> => {
    const collection = { type, namespace, labelSelector, metadataOnly: true, isProbe: true };
    const { items } = await listAll(
      connection,
      collection,
      ({ metadata, length }) => ({ metadata, length }),
      signal,
    );
    for (const { metadata, length } of items) {
      const marks = marksOf(metadata, managedBy);
      if (!marks) continue;
      account?.addOrThrow(length + OBJECT_OVERHEAD);
      objects.push({ ...marks, type, metadata });
    }
  };
  const list = async (type: ResourceType): Promise<void> => {
    try {
      await listIn(type, undefined);
    } catch (error) {
      const places = typeof namespaces === 'function' ? namespaces(type) : namespaces;
      if (!isApiError(error, 403) || places === 'all' || type.scope === 'Cluster') throw error;
      let refusal: unknown;
      for (const namespace of places) {
        await listIn(type, namespace).then(
          () => partlyListed.add(type),
          (failure: unknown) => {
            if (!isApiError(failure, 403)) throw failure;
            refusal ??= failure;
          },
        );
      }
      if (refusal) throw toError(refusal);
    }
  };

  const { types, staleGroups } = await discoverVersions(connection, ['list', 'patch', 'delete'], signal);
  // Events are by far the most numerous objects, and expire by themselves.
  const queue = preferredVersions(types)
    .filter((type) => !isEvent(type) && includes(type))
    .values();
  const work = async (): Promise<void> => {
    for (const type of queue)
      await list(type).catch((error: unknown) => failures.push({ type, error: toError(error) }));
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, work));
  account?.clear();
  return { objects, failures, partlyListed, staleGroups };
}

function isEvent({ group, plural }: ResourceType): boolean {
  return plural === 'events' && (group === '' || group === 'events.k8s.io');
}
