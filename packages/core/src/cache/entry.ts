import { JsonCursor } from '../client/wire/json-cursor.ts';
import { parseAs, type KindOf, type WireObject } from '../client/wire/wire-object.ts';
import { jsonEqual } from '../util/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { markAsPartial, type Reduction } from '../resource/partial-copy.ts';
import { StoredText, type TextArena } from './text-arena.ts';

/** What an informer keeps of its objects. Two caches share an informer only if they pass the very same one. */
export interface Projection<T extends KubernetesObject = KubernetesObject, S = unknown> {
  /** Reduces an object before it is stored. It must not change its argument. */
  transform?(object: T): object;
  /** What its copies are marked with, if not with `'transform'`. */
  readonly reduction?: Reduction;
  /** Extracts what to keep beside the object. It is called while the object still has its `managedFields`. */
  extract?(object: WireObject<T>): S;
}

/**
 * One version of a cached object. It is kept as JSON text, which is a fraction of the size of the parsed
 * object and which no reader can corrupt. The few fields that each event needs are kept parsed beside it.
 *
 * The object and those fields never change: a new version is a new entry. Only what this process has learnt about the
 * version does, and all of it is dropped with the entry. That is `appliedDigest` and `mayBeStale`, which only the
 * `CachingWriter` sets, and whatever a dependent notes in `extracted`.
 */
export class CacheEntry<T extends KubernetesObject = KubernetesObject, S = unknown> extends StoredText {
  readonly key: string;
  readonly uid: string;
  /** Empty if the server keeps no versions, as some extension API servers do not. */
  readonly resourceVersion: string;
  readonly generation: number | undefined;
  /** The bytes in which it came, and so a bound on its text together with what was extracted. */
  readonly wireSize: number;
  /** Whether it is marked for deletion. */
  readonly marked: boolean;
  /** Whether `status.observedGeneration` differs from its generation. */
  readonly unobserved: boolean;
  /** What the projection has extracted from the object. */
  readonly extracted: S;
  /** Identifies the apply that returned this version, so that the same apply can be skipped. */
  appliedDigest: string | undefined;
  /** Set after a delete or a failed write, either of which may have changed the object on the server. */
  mayBeStale = false;
  readonly #type: KindOf | undefined;

  constructor(object: WireObject<T>, projection?: Projection<T, S>, arena?: TextArena) {
    super(bytesToKeep(object, projection), arena);
    const { metadata } = object;
    this.#type = object.type;
    this.key = object.key;
    this.uid = metadata.uid ?? '';
    this.resourceVersion = metadata.resourceVersion ?? '';
    this.generation = metadata.generation;
    this.wireSize = object.wireSize;
    this.marked = metadata.deletionTimestamp !== undefined;
    this.unobserved = object.observedGeneration !== metadata.generation;
    this.extracted = projection?.extract?.(object) as S;
  }

  /** A new copy of the object. */
  read(): T {
    return parseAs(this.#type, this.text);
  }

  /** A new copy with only the kind and the metadata, which costs a fraction of {@link read}. */
  readMetadata(): KubernetesObject {
    const cursor = new JsonCursor(this.bytes);
    return parseAs(this.#type, `{"metadata":${cursor.find('metadata') ? cursor.take() : '{}'}}`);
  }

  /** Whether the other entry of this object shows the same state. Without versions, only the content can tell. */
  isSameVersion(other: CacheEntry<T, S>): boolean {
    if (this.resourceVersion !== other.resourceVersion) return false;
    return this.resourceVersion !== '' || jsonEqual(this.read(), other.read());
  }
}

/** An entry that holds only the metadata of its object, or what a transform has left. Its copies are marked as partial. */
export class ReducedEntry<T extends KubernetesObject, S> extends CacheEntry<T, S> {
  readonly #reducedBy: Reduction;

  constructor(object: WireObject<T>, projection: Projection<T, S> | undefined, arena: TextArena | undefined) {
    super(object, projection, arena);
    this.#reducedBy = projection?.transform ? (projection.reduction ?? 'transform') : 'metadataOnly';
  }

  override read(): T {
    return markAsPartial(super.read(), this.#reducedBy);
  }
}

/** Below this size, serialising an object again costs more than it could save. */
const LARGE = 32 * 1024;

function bytesToKeep<T extends KubernetesObject>(
  object: WireObject<T>,
  projection: Projection<T> | undefined,
): Buffer | WireObject<T> {
  if (projection?.transform) return Buffer.from(JSON.stringify(projection.transform(object.read())));
  // The server spells each "<" and ">" in six bytes, which doubles the size of markup.
  const isLargeMarkup = object.length > LARGE && object.includes(String.raw`\u003c`);
  return isLargeMarkup || object.isTooDeep ? Buffer.from(JSON.stringify(object.read())) : object;
}
