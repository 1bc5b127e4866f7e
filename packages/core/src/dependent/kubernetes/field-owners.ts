import { JsonCursor } from '../../client/wire/json-cursor.ts';
import type { WireObject } from '../../client/wire/wire-object.ts';
import type { ManagedFieldsEntry } from '../../resource/object.ts';
import { field, isJsonObject, type JsonObject } from '../../util/json.ts';

/** One result of {@link compactManagedFields}, and its parsed form for each field manager that has asked. */
interface Cached {
  readonly text: string;
  readonly byManager: Map<string, FieldOwners>;
}

/**
 * Most objects of a dependent have equal `managedFields`. Through this cache they share one string, and after a
 * restart, when every object is compared, that string is parsed once.
 */
const cache = new Map<string, Cached>();
const MAX_CACHED = 256;
/** Longer texts are seldom equal, and would make the cache large. */
const MAX_CACHED_LENGTH = 16_384;

function cached(text: string): Cached {
  const known = cache.get(text);
  if (known) return known;
  const entry: Cached = { text, byManager: new Map() };
  if (text.length > MAX_CACHED_LENGTH) return entry;
  if (cache.size >= MAX_CACHED) cache.clear();
  cache.set(text, entry);
  return entry;
}

/**
 * An object's `managedFields` as JSON, with `null` for what differs from object to object: the times and the owner
 * references. So most objects of a dependent share one text. Entries for the status are left out.
 */
export function compactManagedFields({ managedFields }: WireObject): string {
  if (!managedFields) return '[]';
  const entries: string[] = [];
  for (const cursor = new JsonCursor(managedFields); cursor.nextItem();) {
    const entry = entryAt(cursor);
    if (entry !== undefined) entries.push(entry);
  }
  return cached(`[${entries.join()}]`).text;
}

/** The compact text of the entry at the cursor, or nothing if that entry is for the status. */
function entryAt(cursor: JsonCursor): string | undefined {
  let text = '';
  let from = cursor.at;
  let isForStatus = false;
  const blank = (): void => {
    const start = cursor.at;
    cursor.skip();
    text += `${cursor.bytes.toString('utf8', from, start)}null`;
    from = cursor.at;
  };
  while (cursor.nextMember()) {
    if (cursor.isAt('time')) blank();
    else if (cursor.isAt('subresource')) isForStatus = cursor.take().startsWith('"status"');
    else if (!cursor.isAt('fieldsV1')) cursor.skip();
    else while (cursor.find('f:metadata')) while (cursor.find('f:ownerReferences')) blank();
  }
  return isForStatus ? undefined : text + cursor.bytes.toString('utf8', from, cursor.at);
}

/** Reads what `compactManagedFields` wrote, from one field manager's side. */
export function parseFieldOwners(json: string, fieldManager: string): FieldOwners {
  const { byManager } = cached(json);
  const known = byManager.get(fieldManager);
  if (known) return known;
  let ours: unknown;
  const others: unknown[] = [];
  for (const { manager, operation, subresource, fieldsV1 } of JSON.parse(json) as ManagedFieldsEntry[]) {
    const metadata = { ...(field(fieldsV1, 'f:metadata') as JsonObject | undefined) };
    delete metadata['f:ownerReferences'];
    const fields = { ...fieldsV1, 'f:metadata': metadata };
    if (manager === fieldManager && operation === 'Apply' && !subresource) ours = fields;
    else others.push(fields);
  }
  const owners = new FieldOwners(ours, others);
  byManager.set(fieldManager, owners);
  return owners;
}

/** One item of a list that we own. `id` is its key fields, or its value. */
export interface OwnedItem {
  readonly id: unknown;
  readonly identity: string;
  readonly owners: FieldOwners;
}

/** The items of a list that we own. */
export interface OwnedList {
  /** By identity. */
  readonly items: ReadonlyMap<string, OwnedItem>;
  /** Absent in a set of plain values. */
  readonly keyNames: string[] | undefined;
  readonly identify: (item: unknown) => string;
}

/** The field managers of a value and of its parts. Many objects share one instance, so it keeps what it has worked out. */
export class FieldOwners {
  /** What our applies own, in the form of `managedFields`. */
  readonly ours: JsonObject | undefined;
  /** Whether we own the value as a whole, and not part by part. */
  readonly isWhollyOurs: boolean;
  /** What each other manager owns. */
  readonly others: readonly unknown[];
  #fields: Map<string, FieldOwners> | undefined;
  #list: OwnedList | undefined;

  constructor(ours: unknown, others: readonly unknown[]) {
    this.ours = isJsonObject(ours) ? ours : undefined;
    this.isWhollyOurs = this.ours !== undefined && Object.keys(this.ours).length === 0;
    this.others = others;
  }

  /** The owners of one of the value's fields. */
  ofField(key: string): FieldOwners {
    const known = this.#fields?.get(key);
    if (known) return known;
    const owners = this.#below(`f:${key}`);
    if (owners.ours) (this.#fields ??= new Map()).set(key, owners);
    return owners;
  }

  /** The items that we own, if the value is a list. */
  get list(): OwnedList {
    if (this.#list) return this.#list;
    const names = Object.keys(this.ours ?? {}).filter((name) => name !== '.');
    const ids = names.map((name): unknown => JSON.parse(name.slice(2)));
    const keyNames = isJsonObject(ids[0]) ? Object.keys(ids[0]) : undefined;
    const identify = (item: unknown): string => {
      if (!keyNames) return JSON.stringify(item);
      let identity = '';
      for (const name of keyNames) identity += encodeKey(field(item, name));
      return identity;
    };
    const items = names.map((name, index): [string, OwnedItem] => {
      const identity = identify(ids[index]);
      return [identity, { id: ids[index], identity, owners: this.#below(name) }];
    });
    return (this.#list = { items: new Map(items), keyNames, identify });
  }

  #below(name: string): FieldOwners {
    return new FieldOwners(
      field(this.ours, name),
      this.others.map((other) => field(other, name)),
    );
  }
}

/** Encodes one key field of a list item. A string gets its length as a prefix, which is cheaper than quoting it. */
function encodeKey(key: unknown): string {
  return typeof key === 'string' ? `${key.length}"${key}` : `${(key ?? null) as number | boolean | null},`;
}
