import type { KubernetesObject } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Connection } from './connection.ts';
import { ApiError, isObjectNotFound, parseBody, type Status } from './errors.ts';
import { lineSplitter } from './line-splitter.ts';
import { collectionPath, withQuery } from './paths.ts';

/** A set of objects that can be listed and watched. */
export interface Collection<T extends KubernetesObject = KubernetesObject> {
  readonly type: ResourceType<T>;
  /** All namespaces if absent. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  readonly metadataOnly?: boolean | undefined;
}

/** One change in a watch. A bookmark carries only a resourceVersion. */
export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

/** Part of a list. All pages of one list show the same moment, `resourceVersion`. */
export interface Page<T> {
  readonly items: T[];
  readonly resourceVersion: string;
}

/** Even of the largest objects, this many fit in one string. */
const FIRST_PAGE = 100;
const LARGEST_PAGE = 1000;
/** Later pages are sized to this many characters, which bounds the memory that a list needs on top of its result. */
const PAGE_TARGET = 1_000_000;

const metadataOnly = (as: string): string => `application/json;as=${as};g=meta.k8s.io;v=v1`;

/** Reads what stands at `path`, or `undefined` if there is no such object. */
export async function readObject<T>(connection: Connection, path: string): Promise<T | undefined> {
  try {
    return parseBody((await connection.send({ method: 'GET', path })).body) as T;
  } catch (error) {
    if (isObjectNotFound(error)) return undefined;
    throw error;
  }
}

/** Lists a collection as of now, page by page. Rejects with a 410 if the server forgets the moment meanwhile. */
export async function* listPages<T extends KubernetesObject>(
  connection: Connection,
  collection: Collection<T>,
  signal?: AbortSignal,
): AsyncGenerator<Page<T>> {
  const { type, namespace, labelSelector, fieldSelector } = collection;
  const accept = collection.metadataOnly ? metadataOnly('PartialObjectMetadataList') : undefined;
  let limit = FIRST_PAGE;
  let token: string | undefined;
  do {
    const query = { labelSelector, fieldSelector, limit, continue: token };
    const path = withQuery(collectionPath(type, namespace), query);
    const { body } = await connection.send({ method: 'GET', path, accept, signal });
    const list = parseBody(body) as {
      items: T[] | null;
      metadata: { resourceVersion: string; continue?: string };
    };
    const items = list.items ?? [];
    for (const item of items) nameKind(item, type);
    token = list.metadata.continue;
    if (items.length > 0)
      limit = Math.min(LARGEST_PAGE, Math.ceil((PAGE_TARGET * items.length) / body.length));
    yield { items, resourceVersion: list.metadata.resourceVersion };
  } while (token);
}

/** Where a watch starts, and who hears of it. */
export interface WatchRequest<T> {
  /** Without one, the watch starts with an ADDED event for each existing object. */
  readonly resourceVersion?: string | undefined;
  readonly timeoutSeconds?: number | undefined;
  readonly signal: AbortSignal;
  /** Called when the server accepts the watch, and whenever bytes arrive. */
  readonly onActivity?: (() => void) | undefined;
  readonly onEvent: (event: WatchEvent<T>) => void;
}

/** Watches until the server ends the stream. An error in the stream rejects like one in the HTTP status. */
export async function watchOnce<T extends KubernetesObject>(
  connection: Connection,
  collection: Collection<T>,
  { resourceVersion, timeoutSeconds, signal, onActivity, onEvent }: WatchRequest<T>,
): Promise<void> {
  const { type, namespace, labelSelector, fieldSelector } = collection;
  const split = lineSplitter((line) => {
    const event = parseBody(line) as WatchEvent<T> | { type: 'ERROR'; object: Status };
    if (event.type === 'ERROR') throw new ApiError({ ...event.object, code: event.object.code ?? 500 });
    nameKind(event.object, type);
    onEvent(event);
  });
  await connection.send({
    method: 'GET',
    path: withQuery(collectionPath(type, namespace), {
      watch: true,
      allowWatchBookmarks: true,
      labelSelector,
      fieldSelector,
      resourceVersion,
      timeoutSeconds,
    }),
    accept: collection.metadataOnly ? metadataOnly('PartialObjectMetadata') : undefined,
    signal,
    stream: {
      opened: () => onActivity?.(),
      received(chunk) {
        onActivity?.();
        split(chunk);
      },
    },
  });
}

/** Items of built-in lists do not say their kind, and metadata-only ones say another. */
function nameKind(object: KubernetesObject, type: ResourceType): void {
  object.apiVersion = type.apiVersion;
  object.kind = type.kind;
}
