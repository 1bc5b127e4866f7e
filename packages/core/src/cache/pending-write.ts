import type { JsonPatchOperation, Write } from '../client/write.ts';
import {
  contentChangesBetween,
  fromPointer,
  isJsonObject,
  jsonEqual,
  valueAt,
  type Path,
} from '../util/json.ts';
import { HASH_ANNOTATION } from '../resource/stored-names.ts';
import type { CacheEntry } from './entry.ts';

const HASH_PATH = ['metadata', 'annotations', HASH_ANNOTATION];

/** A write that succeeded, kept until the watch has caught up with it. */
export class PendingWrite {
  readonly write: Write;
  /** The `OwnWriteFilter` of the controller that wrote. Controllers share informers, and each hides only its own writes. */
  readonly author: object;
  /** The primary whose run wrote, if any did. */
  readonly primaryKey: string | undefined;
  readonly resourceVersion: string;
  readonly #created: boolean;

  constructor(
    write: Write,
    author: object,
    primaryKey: string | undefined,
    resourceVersion: string,
    created: boolean,
  ) {
    this.write = write;
    this.author = author;
    this.primaryKey = primaryKey;
    this.resourceVersion = resourceVersion;
    this.#created = created;
  }

  /**
   * Whether this write provably is the change from `before` to `after`. An equal resourceVersion is no proof:
   * a write that changes nothing returns the version that another writer's change produced.
   */
  isChange(before: CacheEntry | undefined, after: CacheEntry): boolean {
    if (after.resourceVersion !== this.resourceVersion) return false;
    if (this.#created) return true;
    const locked = lockedVersionOf(this.write);
    if (locked) return locked !== this.resourceVersion;
    if (!before) return false;
    const [from, to] = [before.read(), after.read()];
    const hash = valueAt(this.write.body, HASH_PATH);
    if (hash !== undefined && hash === valueAt(to, HASH_PATH) && hash !== valueAt(from, HASH_PATH))
      return true;
    const changes = contentChangesBetween(from, to);
    // Without a visible change, as in a cache that keeps only metadata, there is nothing to prove it by.
    return changes.length > 0 && changes.every(({ path, value }) => wrote(this.write, path, value, to));
  }
}

/** Whether a write asked for `value` at `path`; `undefined` stands for removal. `response` tells lists from maps. */
export function wrote(write: Write, path: Path, value: unknown, response?: object): boolean {
  if (write.verb !== 'jsonPatch') {
    const asked = valueAt(write.body, path);
    return value === undefined ? asked === null : jsonEqual(asked, value);
  }
  return (write.body as JsonPatchOperation[]).some((operation) => {
    if (operation.op === 'test') return false;
    const target = fromPointer(operation.path);
    // Adding or removing a list item shifts the others, so the whole list counts as written.
    const isItem =
      /^(\d+|-)$/.test(target.at(-1) ?? '') && !isJsonObject(valueAt(response, target.slice(0, -1)));
    const shifts = operation.op !== 'replace' && isItem;
    return (shifts ? target.slice(0, -1) : target).every((key, index) => key === path[index]);
  });
}

function lockedVersionOf({ verb, body }: Write): unknown {
  if (verb !== 'jsonPatch') return valueAt(body, ['metadata', 'resourceVersion']);
  const lock = (body as JsonPatchOperation[]).find(({ path }) => path === '/metadata/resourceVersion');
  return lock && 'value' in lock ? lock.value : undefined;
}
