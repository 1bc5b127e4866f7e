import { JsonCursor } from '../../client/wire/json-cursor.ts';
import type { WireObject } from '../../client/wire/wire-object.ts';
import type { ManagedFieldsEntry } from '../../resource/object.ts';
import { field, isJsonObject, type JsonObject } from '../../util/json.ts';
import { shared } from '../../util/text.ts';

/** Where a value begins and ends. */
type Blank = readonly [start: number, end: number];

/** The `managedFields` of an earlier object, and what they came to. */
interface Specimen {
  readonly bytes: Buffer;
  readonly blanks: readonly Blank[];
  readonly text: string;
}

/** The latest of each length. Comparing with it costs far less than reading the fields anew. */
const specimens = new Map<number, Specimen>();
const MOST_SPECIMENS = 128;
const LONGEST_SPECIMEN = 16_384;

/**
 * An object's `managedFields` as JSON, with `null` for what differs from object to object: the times and the owner
 * references. So most objects of a dependent share one text. Entries for the status are left out.
 */
export function compactManagedFields({ managedFields }: WireObject): string {
  if (!managedFields) return '[]';
  const known = specimens.get(managedFields.length);
  if (known && resembles(managedFields, known)) return known.text;
  const blanks: Blank[] = [];
  const entries: string[] = [];
  for (const cursor = new JsonCursor(managedFields); cursor.nextItem();) {
    const entry = entryAt(cursor, blanks);
    if (entry !== undefined) entries.push(entry);
  }
  const text = shared(`[${entries.join()}]`);
  if (specimens.size >= MOST_SPECIMENS) specimens.clear();
  if (managedFields.length <= LONGEST_SPECIMEN)
    specimens.set(managedFields.length, { bytes: Buffer.from(managedFields), blanks, text });
  return text;
}

/** Whether the bytes differ from the specimen's only in the values that are blanked. */
function resembles(bytes: Buffer, specimen: Specimen): boolean {
  const cursor = new JsonCursor(bytes);
  let from = 0;
  for (const [start, end] of specimen.blanks) {
    if (bytes.compare(specimen.bytes, from, start, from, start) !== 0) return false;
    cursor.at = start;
    cursor.skip();
    if (cursor.at !== end) return false;
    from = end;
  }
  return bytes.compare(specimen.bytes, from, bytes.length, from) === 0;
}

function entryAt(cursor: JsonCursor, blanks: Blank[]): string | undefined {
  let text = '';
  let from = cursor.at;
  let isForStatus = false;
  const blank = (): void => {
    const start = cursor.at;
    cursor.skip();
    blanks.push([start, cursor.at]);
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

/** After a restart every object is compared, and most have equal `managedFields`. By field manager, then by text. */
const parsed = new Map<string, Map<string, FieldOwners>>();
const MOST_PARSED = 64;

/** Reads what `compactManagedFields` wrote, from one field manager's side. */
export function parseFieldOwners(json: string, fieldManager: string): FieldOwners {
  let byText = parsed.get(fieldManager);
  const known = byText?.get(json);
  if (known) return known;
  if (!byText || byText.size >= MOST_PARSED) parsed.set(fieldManager, (byText = new Map()));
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
  byText.set(json, owners);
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
