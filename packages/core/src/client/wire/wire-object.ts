import { MAX_DEPTH, withinDepthLimit } from '../../resource/depth-limit.ts';
import { keyOf, type KubernetesObject, type ObjectMeta } from '../../resource/object.ts';
import { markAsPartial } from '../../resource/partial-copy.ts';
import { notJson, parseBody } from '../errors.ts';
import { COMMA, JsonCursor, OPEN_OBJECT } from './json-cursor.ts';

/** The two fields that say what an object is. */
export type KindOf = Pick<KubernetesObject, 'apiVersion' | 'kind'>;

/**
 * An object as the bytes in which it came. Most objects go from the socket into a cache and are never read, or are
 * cached already because we wrote them, so only their metadata is parsed. An instance keeps the whole response body in
 * memory, so do not store one.
 */
export class WireObject<T extends KubernetesObject = KubernetesObject> {
  /** @internal If a full collection finds no instance of these two, as between pages, V8 drops all code compiled for them. */
  static readonly keptAlive: readonly object[] = [
    new JsonCursor(Buffer.alloc(0)),
    this.of({} as KubernetesObject),
  ];

  /** Its kind, where the bytes may not give it: items of built-in lists have no kind, and metadata-only ones another. */
  readonly type: KindOf | undefined;
  /** Its `status.observedGeneration`. */
  readonly observedGeneration: number | undefined;
  /** @internal Whether it is nested beyond the limit, so that {@link read} cuts it. */
  readonly isTooDeep: boolean = false;
  readonly #bytes: Buffer;
  readonly #start: number;
  readonly #end: number;
  #metadataStart = 0;
  #metadataEnd = 0;
  /** The bytes that copies leave out: the member `managedFields` with one of its commas, or else an empty range. */
  #gapStart: number;
  #gapEnd: number;
  #managedFieldsStart = 0;
  #managedFieldsEnd = 0;
  #key: string | undefined;
  #metadata: ObjectMeta | undefined;

  /** Takes the object at which the cursor stands, and moves the cursor past it. */
  constructor(cursor: JsonCursor, type?: KindOf) {
    if (cursor.peek() !== OPEN_OBJECT) throw notJson();
    this.type = type;
    this.#bytes = cursor.bytes;
    this.#gapStart = this.#gapEnd = this.#start = cursor.at;
    while (cursor.nextMember()) {
      // The members of the metadata and of the status are skipped one by one, and so from one level further down.
      let levelsAbove = 2;
      cursor.deepest = 0;
      if (cursor.isAt('metadata')) this.#passMetadata(cursor);
      else if (cursor.isAt('status') && cursor.peek() === OPEN_OBJECT)
        this.observedGeneration = observedGenerationAt(cursor);
      else {
        levelsAbove = 1;
        cursor.skip();
      }
      if (levelsAbove + cursor.deepest > MAX_DEPTH) this.isTooDeep = true;
    }
    this.#end = cursor.at;
  }

  /** For an object that is parsed already. One that is nested too deeply is cut. */
  static of<T extends KubernetesObject>(object: T): WireObject<T> {
    return new WireObject(new JsonCursor(Buffer.from(JSON.stringify(cutIfTooDeep(object)))));
  }

  /** The metadata without `managedFields`. It is shared, so it must not be changed. */
  get metadata(): Readonly<ObjectMeta> {
    return (this.#metadata ??= parseBody(
      this.#metadataEnd === 0 ? '{}' : this.#textAroundGap(this.#metadataStart, this.#metadataEnd),
    ) as ObjectMeta);
  }

  /** `namespace/name`, or `name` alone. */
  get key(): string {
    return (this.#key ??= keyOf(this.metadata));
  }

  /** The JSON of `metadata.managedFields`, if the object has that field. */
  get managedFields(): Buffer | undefined {
    return this.#managedFieldsEnd === 0
      ? undefined
      : this.#bytes.subarray(this.#managedFieldsStart, this.#managedFieldsEnd);
  }

  /** @internal How many bytes it has. */
  get wireSize(): number {
    return this.#end - this.#start;
  }

  /** How many bytes it has without `managedFields`. */
  get length(): number {
    return this.#end - this.#start - (this.#gapEnd - this.#gapStart);
  }

  /** Writes those bytes into `target`. */
  copy(target: Buffer, at: number): void {
    const copied = this.#bytes.copy(target, at, this.#start, this.#gapStart);
    this.#bytes.copy(target, at + copied, this.#gapEnd, this.#end);
  }

  /** Whether its JSON holds this text. */
  includes(text: string): boolean {
    return this.#bytes.subarray(this.#start, this.#end).includes(text);
  }

  /** A new copy of the whole object. */
  parse(): T {
    return parseAs(this.type, this.#bytes.toString('utf8', this.#start, this.#end));
  }

  /** A new copy as a cache would give it: without `managedFields`, and within the depth limit. */
  read(): T {
    const object = parseAs<T>(this.type, this.#textAroundGap(this.#start, this.#end));
    return this.isTooDeep ? cutIfTooDeep(object) : object;
  }

  #textAroundGap(start: number, end: number): string {
    return (
      this.#bytes.toString('utf8', start, this.#gapStart) + this.#bytes.toString('utf8', this.#gapEnd, end)
    );
  }

  #passMetadata(cursor: JsonCursor): void {
    this.#gapStart = this.#gapEnd = this.#metadataStart = cursor.at;
    for (let before = cursor.at; cursor.nextMember(); before = cursor.at) {
      const valueStart = cursor.at;
      cursor.skip();
      if (!cursor.isAt('managedFields')) continue;
      this.#managedFieldsStart = valueStart;
      this.#managedFieldsEnd = cursor.at;
      const isFirst = before === this.#metadataStart;
      this.#gapStart = isFirst ? before + 1 : before;
      this.#gapEnd = isFirst && cursor.peek() === COMMA ? cursor.at + 1 : cursor.at;
    }
    this.#metadataEnd = cursor.at;
  }
}

/** Parses an object's JSON, and gives it the kind that it is known to have. */
export function parseAs<T extends KubernetesObject>(type: KindOf | undefined, text: string): T {
  const object = parseBody(text) as T;
  if (type) {
    object.apiVersion = type.apiVersion;
    object.kind = type.kind;
  }
  return object;
}

function cutIfTooDeep<T extends KubernetesObject>(object: T): T {
  const cut = withinDepthLimit(object);
  return cut === object ? object : markAsPartial(cut, 'depth');
}

function observedGenerationAt(cursor: JsonCursor): number | undefined {
  let generation: number | undefined;
  while (cursor.find('observedGeneration')) generation = Number(cursor.take());
  return generation;
}
