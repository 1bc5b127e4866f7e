import type { KubernetesObject, ObjectMeta } from '../resource/object.ts';
import type { ResourceType } from '../resource/resource-type.ts';
import type { Connection } from './transport/connection.ts';
import type { ApiRequest } from './transport/exchange.ts';
import {
  AnswerTooLargeError,
  CHUNK_OVERHEAD,
  LARGEST_ANSWER,
  OBJECT_OVERHEAD,
  type SizeAccount,
} from './transport/size-limit.ts';
import { ApiError, isApiError, isObjectNotFound, notJson, parseBody, type Status } from './errors.ts';
import { JsonCursor } from './wire/json-cursor.ts';
import { collectionPath, withQuery, type Query } from './paths.ts';
import { WireObject } from './wire/wire-object.ts';

/** A set of objects that can be listed and watched. */
export interface Collection<T extends KubernetesObject = KubernetesObject> {
  readonly type: ResourceType<T>;
  /** All namespaces if absent. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  readonly metadataOnly?: boolean | undefined;
  /** Has a list show the collection as it was at this resourceVersion. */
  readonly atVersion?: string | undefined;
  /** Whether it is listed only in case it has something, so that the server's objections are not reported. */
  readonly isProbe?: boolean | undefined;
}

/** One change in a watch. A bookmark carries only a resourceVersion. */
export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

/** A collection at one moment, `resourceVersion`. */
export interface Listing<Item> {
  readonly items: Item[];
  /** Empty if the server gives none, as some extension API servers do not. */
  readonly resourceVersion: string;
}

interface PageMetadata {
  readonly resourceVersion?: string;
  readonly continue?: string;
}

/** Small, since nothing is known of the objects' size yet, and each may be over a megabyte. */
const FIRST_PAGE = 20;
const LARGEST_PAGE = 1000;
/** Later pages are sized to this many bytes, which bounds the memory that a list needs on top of its result. */
const PAGE_TARGET = 1_000_000;

/** An extension API server that cannot leave out the content may send whole objects. */
const metadataOnly = (as: string): string => `application/json;as=${as};g=meta.k8s.io;v=v1,application/json`;

/** Reads what stands at `path`, or `undefined` if there is no such object. */
export async function readObject<T>(
  connection: Pick<Connection, 'send'>,
  path: string,
): Promise<T | undefined> {
  try {
    return parseBody((await connection.send({ method: 'GET', path })).body) as T;
  } catch (error) {
    if (isObjectNotFound(error)) return undefined;
    throw error;
  }
}

/** Lists a collection as of now, page by page. `keep` must not return its argument, which the next page overwrites. */
export async function listAll<T extends KubernetesObject, Item>(
  connection: Connection,
  collection: Collection<T>,
  keep: (object: WireObject<T>) => Item,
  signal?: AbortSignal,
): Promise<Listing<Item>> {
  let items: Item[] = [];
  let limit: number | undefined = FIRST_PAGE;
  let token: string | undefined;
  const join = joinerIntoOneBuffer();
  const account = connection.sizeLimit?.newAccount();
  // A function of its own, because an async one would hold on to each page while it waits for the next.
  const take = (body: Buffer): PageMetadata => {
    const before = items.length;
    account?.addOrThrow(body.length);
    const metadata = decodePage(body, collection.type, (object) => {
      account?.addOrThrow(OBJECT_OVERHEAD);
      items.push(keep(object));
    });
    const count = items.length - before;
    if (count > 0) limit = Math.min(LARGEST_PAGE, Math.ceil((PAGE_TARGET * count) / body.length));
    return metadata;
  };
  for (;;) {
    try {
      const page = await readPage(connection, collection, { limit, continue: token }, signal, join).then(
        take,
      );
      token = page.continue;
      if (token) continue;
      account?.clear();
      return { items, resourceVersion: page.resourceVersion ?? '' };
    } catch (error) {
      // A page of large objects may exceed the limit for one answer, although each object is within it.
      if (error instanceof AnswerTooLargeError && limit !== 1) {
        limit = Math.ceil((limit ?? LARGEST_PAGE) / 8);
        continue;
      }
      account?.clear();
      if (!token || !isApiError(error, 410)) throw error;
      // The continue token has expired. A second paged list might be too slow as well, so the next has no limit.
      [items, limit, token] = [[], undefined, undefined];
    }
  }
}

/** V8 makes a full collection for every few dozen megabytes of new buffers, so the pages of a list share one. */
function joinerIntoOneBuffer(): ApiRequest['join'] {
  let buffer = Buffer.alloc(0);
  return (pieces) => {
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
    // The next page may be a little longer.
    if (length > buffer.length) buffer = Buffer.allocUnsafeSlow(length + (length >> 2));
    let at = 0;
    for (const piece of pieces) at += piece.copy(buffer, at);
    return buffer.subarray(0, length);
  };
}

/** Lists a small collection as of `resourceVersion` or later, which the API server answers from its cache. */
export async function listNotOlderThan<T extends KubernetesObject, Item>(
  connection: Connection,
  collection: Collection<T>,
  resourceVersion: string,
  keep: (object: WireObject<T>) => Item,
): Promise<Item[]> {
  const query = { resourceVersion, resourceVersionMatch: 'NotOlderThan' };
  const items: Item[] = [];
  const body = await readPage(connection, collection, query, undefined);
  decodePage(body, collection.type, (object) => items.push(keep(object)));
  return items;
}

/** The field selector for one name. */
export function nameSelector(name: string): string {
  return `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
}

/** The server's present resourceVersion for a collection, at the cost of one object's metadata. */
export async function currentVersion(
  connection: Connection,
  { type, namespace, fieldSelector }: Collection,
  signal: AbortSignal,
): Promise<string> {
  // A label selector would make the server search for a match. A field selector may be what RBAC allows.
  const collection = { type, namespace, fieldSelector, metadataOnly: true };
  const body = await readPage(connection, collection, { limit: 1 }, signal);
  return decodePage(body, type, () => {}).resourceVersion ?? '';
}

/** The UID of the object that had this name at a past resourceVersion. Rejects with a 410 once that is compacted. */
export async function uidAtVersion(
  connection: Connection,
  type: ResourceType,
  { name, namespace, resourceVersion }: ObjectMeta,
): Promise<string | undefined> {
  const collection = { type, namespace, fieldSelector: nameSelector(name), metadataOnly: true };
  const body = await readPage(
    connection,
    collection,
    { resourceVersion, resourceVersionMatch: 'Exact' },
    undefined,
  );
  let uid: string | undefined;
  decodePage(body, type, ({ metadata }) => (uid = metadata.uid));
  return uid;
}

function decodePage<T extends KubernetesObject>(
  body: Buffer,
  type: ResourceType<T>,
  onItem: (object: WireObject<T>) => void,
): PageMetadata {
  const cursor = new JsonCursor(body);
  let metadata: unknown;
  while (cursor.nextMember()) {
    if (cursor.isAt('metadata')) metadata = parseBody(cursor.take());
    else if (cursor.isAt('items')) {
      metadata ??= {};
      while (cursor.nextItem()) onItem(new WireObject(cursor, type));
    } else cursor.skip();
  }
  if (!metadata) throw notJson();
  return metadata as PageMetadata;
}

async function readPage(
  connection: Connection,
  collection: Collection,
  paging: Query,
  signal: AbortSignal | undefined,
  join?: ApiRequest['join'],
): Promise<Buffer> {
  const { type, namespace, labelSelector, fieldSelector, isProbe } = collection;
  // A continue token holds the version.
  const resourceVersion = paging['continue'] ? undefined : collection.atVersion;
  const exact = resourceVersion && { resourceVersion, resourceVersionMatch: 'Exact' };
  const path = withQuery(collectionPath(type, namespace), {
    labelSelector,
    fieldSelector,
    ...exact,
    ...paging,
  });
  const accept = collection.metadataOnly ? metadataOnly('PartialObjectMetadataList') : undefined;
  return (await connection.send({ method: 'GET', path, accept, signal, isBulky: true, isProbe, join })).body;
}

/** Where a watch starts, and its callbacks. */
export interface WatchRequest<T extends KubernetesObject> {
  /** The version of a list or an earlier event. A watch without one fails on servers whose etcd cannot report progress. */
  readonly resourceVersion: string;
  readonly timeoutSeconds?: number | undefined;
  readonly signal: AbortSignal;
  /** Called when the server accepts the watch, and whenever bytes arrive. */
  readonly onActivity?: (() => void) | undefined;
  readonly onEvent: (event: WatchEvent<WireObject<T>>) => void;
}

/** Watches until the server ends the stream. An error in the stream rejects like one in the HTTP status. */
export async function watchOnce<T extends KubernetesObject>(
  connection: Connection,
  collection: Collection<T>,
  { resourceVersion, timeoutSeconds, signal, onActivity, onEvent }: WatchRequest<T>,
): Promise<void> {
  const { type, namespace, labelSelector, fieldSelector } = collection;
  const account = connection.sizeLimit?.newAccount();
  const split = lineSplitter((line) => onEvent(decodeEvent(line, type)), account);
  const watch = connection.send({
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
  await watch.finally(account?.clear);
}

function decodeEvent<T extends KubernetesObject>(
  line: Buffer,
  kind: ResourceType<T>,
): WatchEvent<WireObject<T>> {
  const cursor = new JsonCursor(line);
  let type: WatchEvent<T>['type'] | 'ERROR' | undefined;
  let object: WireObject<T> | undefined;
  while (cursor.nextMember()) {
    if (cursor.isAt('type')) type = parseBody(cursor.take()) as typeof type;
    else if (cursor.isAt('object')) object = new WireObject(cursor, kind);
    else cursor.skip();
  }
  if (!type || !object) throw notJson();
  if (type !== 'ERROR') return { type, object };
  const status = object.parse() as Status;
  throw new ApiError({ ...status, code: status.code ?? 500 });
}

const NEWLINE = 0x0a;

/** Cuts a byte stream into lines. The cost stays linear however finely a large object is cut. */
function lineSplitter(
  onLine: (line: Buffer) => void,
  account: SizeAccount | undefined,
): (chunk: Buffer) => void {
  let pending: Buffer[] = [];
  let length = 0;
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      let line = chunk.subarray(start, end);
      if (pending.length > 0) {
        line = Buffer.concat([...pending, line]);
        pending = [];
        length = 0;
        account?.clear();
      }
      start = end + 1;
      if (line.length > 0) onLine(line);
    }
    if (start === chunk.length) return;
    pending.push(chunk.subarray(start));
    account?.add(chunk.length + CHUNK_OVERHEAD);
    if (account && (length += chunk.length - start) > LARGEST_ANSWER) throw new AnswerTooLargeError();
  };
}
