import { field, isJsonObject, type JsonObject } from '../../util/json.ts';
import type { ManagedFieldsEntry } from '../../resource/object.ts';

/** After a restart every object is compared, and most have equal ownership. By field manager, then by text. */
const parsed = new Map<string, Map<string, Ownership>>();
const MOST_PARSED = 64;

/** Reads what `ownershipOf` wrote, from one field manager's side. */
export function parseOwnership(json: string, fieldManager: string): Ownership {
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
  const ownership = new Ownership(ours, others);
  byText.set(json, ownership);
  return ownership;
}

/** One item of a list that we own. `id` is its key fields, or its value. */
export interface OwnedItem {
  readonly id: unknown;
  readonly identity: string;
  readonly owners: Ownership;
}

/** The items of a list that we own. */
export interface OwnedList {
  /** By identity. */
  readonly items: ReadonlyMap<string, OwnedItem>;
  /** Absent in a set of plain values. */
  readonly keyNames: string[] | undefined;
  readonly identify: (item: unknown) => string;
}

/** Who owns a value and its parts. It is shared by many objects, and so remembers the steps taken from it. */
export class Ownership {
  /** What our applies own, in the form of `managedFields`. */
  readonly ours: JsonObject | undefined;
  /** Whether we own the value as a whole, and not part by part. */
  readonly isWhollyOurs: boolean;
  /** What each other manager owns. */
  readonly others: readonly unknown[];
  #fields: Map<string, Ownership> | undefined;
  #list: OwnedList | undefined;

  constructor(ours: unknown, others: readonly unknown[]) {
    this.ours = isJsonObject(ours) ? ours : undefined;
    this.isWhollyOurs = this.ours !== undefined && Object.keys(this.ours).length === 0;
    this.others = others;
  }

  /** The ownership of one of its fields. */
  ofField(key: string): Ownership {
    const known = this.#fields?.get(key);
    if (known) return known;
    const owners = this.#below(`f:${key}`);
    if (owners.ours) (this.#fields ??= new Map()).set(key, owners);
    return owners;
  }

  /** The value is a list. */
  get list(): OwnedList {
    if (this.#list) return this.#list;
    const names = Object.keys(this.ours ?? {}).filter((name) => name !== '.');
    const ids = names.map((name): unknown => JSON.parse(name.slice(2)));
    const keyNames = isJsonObject(ids[0]) ? Object.keys(ids[0]) : undefined;
    const identify = (item: unknown): string => {
      if (!keyNames) return JSON.stringify(item);
      let identity = '';
      for (const name of keyNames) identity += spell(field(item, name));
      return identity;
    };
    const items = names.map((name, index): [string, OwnedItem] => {
      const identity = identify(ids[index]);
      return [identity, { id: ids[index], identity, owners: this.#below(name) }];
    });
    return (this.#list = { items: new Map(items), keyNames, identify });
  }

  #below(name: string): Ownership {
    return new Ownership(
      field(this.ours, name),
      this.others.map((other) => field(other, name)),
    );
  }
}

/** A key field is a scalar. A text's length keeps it apart from what follows, more cheaply than quoting would. */
function spell(key: unknown): string {
  return typeof key === 'string' ? `${key.length}"${key}` : `${(key ?? null) as number | boolean | null},`;
}
