import { parseAs, type KindOf, type WireObject } from '../client/wire/wire-object.ts';
import { jsonEqual } from '../util/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { markAsPartial } from '../resource/partial-copy.ts';
import { StoredText, type TextArena } from './text-arena.ts';

/** How an informer keeps its objects. Informers are shared only between those who use the same view. */
export interface View<T extends KubernetesObject = KubernetesObject, S = unknown> {
  /** Reduces an object before it is stored. It must leave its argument alone. */
  transform?(object: T): object;
  /** Facts to keep beside the object, taken while it still has its `managedFields`. */
  summarize?(object: WireObject<T>): S;
}

/**
 * One version of a cached object. It is kept as JSON text, which is a fraction of the size of the parsed
 * object and which no reader can corrupt. What the per-event path needs stands beside it, ready to use.
 */
export class CacheEntry<T extends KubernetesObject = KubernetesObject, S = unknown> extends StoredText {
  readonly key: string;
  readonly uid: string;
  /** Empty if the server keeps no versions, as some extension API servers do not. */
  readonly resourceVersion: string;
  readonly generation: number | undefined;
  /** Whether it is marked for deletion. */
  readonly marked: boolean;
  /** Whether its status shows that it has a generation which no controller has dealt with. */
  readonly unobserved: boolean;
  readonly summary: S;
  /** Identifies the apply that this very version answered, so that repeating it can be skipped. */
  appliedDigest: string | undefined;
  /** Whether a delete, or a write that failed and may yet have landed, has perhaps outdated this version. */
  isDoubted = false;
  readonly #type: KindOf | undefined;

  constructor(object: WireObject<T>, view?: View<T, S>, arena?: TextArena) {
    super(bytesToKeep(object, view), arena);
    const { metadata } = object;
    this.#type = object.type;
    this.key = object.key;
    this.uid = metadata.uid ?? '';
    this.resourceVersion = metadata.resourceVersion ?? '';
    this.generation = metadata.generation;
    this.marked = metadata.deletionTimestamp !== undefined;
    this.unobserved = object.observedGeneration !== metadata.generation;
    this.summary = view?.summarize?.(object) as S;
  }

  /** A new copy of the object. */
  read(): T {
    return parseAs(this.#type, this.text);
  }

  /** Whether the other entry of this object shows the same state. Without versions, only the content can tell. */
  isSameVersion(other: CacheEntry<T, S>): boolean {
    if (this.resourceVersion !== other.resourceVersion) return false;
    return this.resourceVersion !== '' || jsonEqual(this.read(), other.read());
  }
}

/** An entry that holds only the metadata of its object, or what a transform has left. Every copy of it says so. */
export class ReducedEntry<T extends KubernetesObject, S> extends CacheEntry<T, S> {
  readonly #reducedBy: 'metadataOnly' | 'transform';

  constructor(object: WireObject<T>, view: View<T, S> | undefined, arena: TextArena | undefined) {
    super(object, view, arena);
    this.#reducedBy = view?.transform ? 'transform' : 'metadataOnly';
  }

  override read(): T {
    return markAsPartial(super.read(), this.#reducedBy);
  }
}

/** Below this size, writing an object anew costs more than it could save. */
const LARGE = 32 * 1024;

function bytesToKeep<T extends KubernetesObject>(
  object: WireObject<T>,
  view: View<T> | undefined,
): Buffer | WireObject<T> {
  if (view?.transform) return Buffer.from(JSON.stringify(view.transform(object.read())));
  // The server spells each "<" and ">" in six bytes, which doubles the size of markup.
  const isLargeMarkup = object.length > LARGE && object.includes(String.raw`\u003c`);
  return isLargeMarkup || object.isTooDeep ? Buffer.from(JSON.stringify(object.read())) : object;
}
