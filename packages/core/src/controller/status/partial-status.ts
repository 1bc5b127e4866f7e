import { storedNameOf } from '../../api/configuration.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { parseStatus } from '../../resource/parse.ts';
import { PARTIAL_MARK } from '../../resource/partial-copy.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { field, isJsonObject, jsonEqual, setField, type JsonObject } from '../../util/json.ts';
import type { KubernetesObject, ManagedFieldsEntry } from '../../resource/object.ts';

const NOT_CONTENT = new Set(['apiVersion', 'kind', 'metadata', 'status', PARTIAL_MARK]);

/**
 * Whether `resource` was built afresh, and is not a spread or clone of `stored`. Such an object holds only the fields
 * that its author cares about, so a field that it lacks is no request to remove that field.
 */
export function isFreshObject(resource: KubernetesObject, stored: KubernetesObject): boolean {
  if (resource.kind === undefined) return true;
  const { uid, creationTimestamp } = resource.metadata;
  if (uid !== stored.metadata.uid || creationTimestamp !== stored.metadata.creationTimestamp) return true;
  const content = Object.keys(stored).filter((key) => !NOT_CONTENT.has(key));
  return content.length > 0 && !content.some((key) => Object.hasOwn(resource, key));
}

/**
 * The field manager for the status fields that a later fresh object may remove by leaving them out. It is stored in
 * clusters. It differs from the controller's own, which `context.client` and other controllers of the kind share.
 */
export function statusManagerOf(configuration: ResolvedConfiguration): string {
  return `${storedNameOf(configuration).slice(0, 120)}/status`;
}

/** Who owns the parts of one value, in the form of `managedFields`. A manager has an entry for each API version. */
export interface Owners {
  readonly ours: readonly unknown[];
  readonly others: readonly unknown[];
}

/** Who owns the parts of an object's status, from the side of `manager`. */
export function statusOwnersIn(entries: readonly ManagedFieldsEntry[], manager: string): Owners {
  const statusFields = (isOurs: boolean): unknown[] =>
    entries
      .filter((entry) => (entry.manager === manager) === isOurs)
      .flatMap(({ fieldsV1 }) => respell(field(fieldsV1, 'f:status')) ?? []);
  return { ours: statusFields(true), others: statusFields(false) };
}

/**
 * The whole status that a fresh object stands for, by the rules of server-side apply. For example, with
 * `{ error: 'x', address: 'a' }` stored, of which only `error` is ours, `{ phase: 'Up' }` stands for
 * `{ phase: 'Up', address: 'a' }`. A field that is set to `undefined` is removed, whoever owns it.
 */
export function completeStatus(type: ResourceType, stored: unknown, fresh: unknown, owners: Owners): unknown {
  const parsed = (status: unknown): unknown =>
    type.status && isJsonObject(status) ? parseStatus(type.status, status) : status;
  const whole = complete(stored, { given: fresh, parsed: parsed(fresh) }, owners, 'status');
  // The server would put a removed default straight back, and so each run would send the same write.
  return type.origin === 'own' ? withDefaults(whole, parsed(whole)) : whole;
}

/** Whether `fresh` leaves out a part of `stored`, or may. If it does not, it is whole, whoever owns what. */
export function leavesOut(stored: unknown, fresh: unknown): boolean {
  if (fresh === undefined) return stored !== undefined;
  if (!isJsonObject(stored)) return Array.isArray(stored) && !jsonEqual(stored, fresh);
  return Object.entries(stored).some(([name, value]) => leavesOut(value, field(fresh, name)));
}

/** A part of the fresh status. Only `parsed` has the schema's defaults, which may complete a list item's key. */
interface Fresh {
  readonly given: unknown;
  readonly parsed: unknown;
}

/** `key` is the value's name in `managedFields`, or `status` at the top. */
function complete(stored: unknown, fresh: Fresh, owners: Owners, key: string): unknown {
  const { given } = fresh;
  if (Array.isArray(stored) && (given === undefined || Array.isArray(given))) {
    const nameOf = itemNamer(owners, key);
    if (nameOf) return unlessEmptied(completeList(stored, fresh, owners, nameOf), stored, given);
  }
  const hasOwnedParts = partsOf(owners).length > 0;
  // An object that someone owns without owning any part of it is atomic, and is replaced as a whole.
  const isAtomic = !hasOwnedParts && key !== 'status' && owners.ours.length + owners.others.length > 0;
  if (isJsonObject(stored) && (given === undefined ? hasOwnedParts : isJsonObject(given) && !isAtomic)) {
    const whole: JsonObject = { ...(given as JsonObject | undefined) };
    for (const [name, value] of Object.entries(stored)) {
      if (Object.hasOwn(whole, name) && whole[name] === undefined) continue;
      setField(whole, name, complete(value, partOf(fresh, name), ownersOf(owners, `f:${name}`), `f:${name}`));
    }
    return unlessEmptied(whole, stored, given);
  }
  if (given !== undefined) return given;
  // Built-in kinds show some absent fields as null, such as a Pod condition's `lastProbeTime`.
  return stored !== null && isOursAlone(owners) ? undefined : stored;
}

function completeList(stored: unknown[], fresh: Fresh, owners: Owners, nameOf: ItemNamer): unknown[] {
  const items = ((fresh.given ?? []) as unknown[]).map((_, index) => partOf(fresh, String(index)));
  // Items may share a key, as the two internal addresses of a dual-stack Node do.
  const byName = new Map<string, Fresh[]>();
  for (const item of items) {
    const name = nameOf(withDefaults(item.given, item.parsed));
    if (!byName.get(name)?.push(item)) byName.set(name, [item]);
  }
  const placed = new Set<Fresh>();
  const kept = stored.flatMap((item) => {
    const name = nameOf(item);
    const itemOwners = ownersOf(owners, name);
    const replacement = byName.get(name)?.shift();
    if (!replacement) return isOursAlone(itemOwners) ? [] : [item];
    placed.add(replacement);
    return [complete(item, replacement, itemOwners, name)];
  });
  return [...kept, ...items.filter((item) => !placed.has(item)).map(({ given }) => given)];
}

function partOf({ given, parsed }: Fresh, name: string): Fresh {
  return { given: field(given, name), parsed: field(parsed, name) };
}

/** `value` with the fields that parsing has added to it. Nothing that parsing drops or changes is lost. */
function withDefaults(value: unknown, parsed: unknown): unknown {
  if (Array.isArray(value)) return value.map((item, at) => withDefaults(item, field(parsed, String(at))));
  if (!isJsonObject(value) || !isJsonObject(parsed)) return value === undefined ? parsed : value;
  const whole = { ...value };
  for (const [name, part] of Object.entries(parsed))
    setField(whole, name, withDefaults(field(value, name), part));
  return whole;
}

/** Gives a list item's name in `managedFields`. */
type ItemNamer = (item: unknown) => string;

/** `undefined` for a list that is one value, and so is replaced as a whole. Conditions are never treated so. */
function itemNamer(owners: Owners, key: string): ItemNamer | undefined {
  const example = partsOf(owners)[0] ?? (key === 'f:conditions' ? 'k:{"type":""}' : undefined);
  if (example === undefined) return undefined;
  if (example.startsWith('v:')) return (item) => `v:${JSON.stringify(item)}`;
  const keys = Object.keys(JSON.parse(example.slice(2)) as JsonObject);
  return (item) => `k:${JSON.stringify(Object.fromEntries(keys.map((name) => [name, field(item, name)])))}`;
}

/** The names of list items hold JSON, in which Go escapes other characters than JavaScript does. */
function respell(fields: unknown): unknown {
  if (!isJsonObject(fields)) return fields;
  const respellName = (name: string): string =>
    /^[kv]:/.test(name) ? name.slice(0, 2) + JSON.stringify(JSON.parse(name.slice(2))) : name;
  return Object.fromEntries(Object.entries(fields).map(([name, part]) => [respellName(name), respell(part)]));
}

/** An object or list that the fresh status leaves out goes once the last of its parts has gone. */
function unlessEmptied(whole: object, stored: object, fresh: unknown): unknown {
  const isEmptied = Object.keys(whole).length === 0 && Object.keys(stored).length > 0;
  return fresh === undefined && isEmptied ? undefined : whole;
}

function ownersOf({ ours, others }: Owners, part: string): Owners {
  const descend = (owners: readonly unknown[]): unknown[] =>
    owners.flatMap((fields) => field(fields, part) ?? []);
  return { ours: descend(ours), others: descend(others) };
}

function partsOf({ ours, others }: Owners): string[] {
  return [...ours, ...others].flatMap((fields) => Object.keys(fields ?? {})).filter((name) => name !== '.');
}

function isOursAlone({ ours, others }: Owners): boolean {
  return ours.length > 0 && others.length === 0;
}
