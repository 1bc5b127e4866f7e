import { storedNameOf } from '../../api/configuration.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { field, isJsonObject, jsonEqual, setField, type JsonObject } from '../../util/json.ts';
import type { KubernetesObject, ManagedFieldsEntry } from '../../resource/object.ts';

const NOT_CONTENT = new Set(['apiVersion', 'kind', 'metadata', 'status']);

/**
 * Whether `resource` was built afresh, and is no spread or clone of `stored`. Such an object holds only the fields
 * that its author cares about, so a field that it lacks is no request to remove that field.
 */
export function isFreshObject(resource: KubernetesObject, stored: KubernetesObject): boolean {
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

/** Who owns the parts of one value, in the form of `managedFields`. */
export interface Owners {
  readonly ours: unknown;
  readonly others: readonly unknown[];
}

/** Who owns the parts of an object's status, from the side of `manager`. */
export function statusOwnersIn(entries: readonly ManagedFieldsEntry[], manager: string): Owners {
  const ours = entries.find((entry) => entry.manager === manager);
  const others = entries.filter((entry) => entry !== ours).map(({ fieldsV1 }) => fieldsV1);
  return ownersOf({ ours: ours?.fieldsV1, others }, 'f:status');
}

/**
 * The whole status that a fresh object stands for, by the rules of server-side apply. For example, with
 * `{ error: 'x', address: 'a' }` stored, of which only `error` is ours, `{ phase: 'Up' }` stands for
 * `{ phase: 'Up', address: 'a' }`. A field that is set to `undefined` is removed, whoever owns it.
 */
export function completeStatus(stored: unknown, fresh: unknown, owners: Owners, key = ''): unknown {
  if (Array.isArray(stored) && (fresh === undefined || Array.isArray(fresh))) {
    const nameOf = itemNamer(owners, key);
    if (nameOf) return unlessEmptied(completeList(stored, fresh ?? [], owners, nameOf), stored, fresh);
  }
  if (isJsonObject(stored) && (isJsonObject(fresh) || (fresh === undefined && partsOf(owners).length > 0))) {
    const whole: JsonObject = { ...fresh };
    for (const [name, value] of Object.entries(stored)) {
      if (fresh && Object.hasOwn(fresh, name) && fresh[name] === undefined) continue;
      setField(whole, name, completeStatus(value, field(fresh, name), ownersOf(owners, `f:${name}`), name));
    }
    return unlessEmptied(whole, stored, fresh);
  }
  if (fresh !== undefined) return fresh;
  return isOursAlone(owners) ? undefined : stored;
}

/** Whether `fresh` leaves out a part of `stored`, or may. If it does not, it is whole, whoever owns what. */
export function leavesOut(stored: unknown, fresh: unknown): boolean {
  if (!isJsonObject(stored))
    return (fresh === undefined || Array.isArray(stored)) && !jsonEqual(stored, fresh);
  return Object.entries(stored).some(([name, value]) => leavesOut(value, field(fresh, name)));
}

function completeList(stored: unknown[], fresh: unknown[], owners: Owners, nameOf: ItemNamer): unknown[] {
  const added = new Map(fresh.map((item) => [nameOf(item), item]));
  const kept = stored.flatMap((item) => {
    const name = nameOf(item);
    const itemOwners = ownersOf(owners, name);
    const replacement = added.get(name);
    if (added.delete(name)) return [completeStatus(item, replacement, itemOwners)];
    return isOursAlone(itemOwners) ? [] : [item];
  });
  return [...kept, ...added.values()];
}

/** Gives a list item's name in `managedFields`. */
type ItemNamer = (item: unknown) => string;

/** `undefined` for a list that is one value, and so is replaced as a whole. Conditions are never treated so. */
function itemNamer(owners: Owners, key: string): ItemNamer | undefined {
  const example = partsOf(owners)[0] ?? (key === 'conditions' ? 'k:{"type":""}' : undefined);
  if (example === undefined) return undefined;
  if (example.startsWith('v:')) return (item) => `v:${spellAsServer(item)}`;
  const keys = Object.keys(JSON.parse(example.slice(2)) as JsonObject);
  return (item) => `k:${spellAsServer(Object.fromEntries(keys.map((name) => [name, field(item, name)])))}`;
}

/** Go's JSON encoders escape the characters that are special in HTML. */
function spellAsServer(value: unknown): string {
  return JSON.stringify(value).replace(
    /[<>&\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** An object or list that the fresh status leaves out goes once the last of its parts has gone. */
function unlessEmptied(whole: object, stored: object, fresh: unknown): unknown {
  const isEmptied = Object.keys(whole).length === 0 && Object.keys(stored).length > 0;
  return fresh === undefined && isEmptied ? undefined : whole;
}

function ownersOf({ ours, others }: Owners, part: string): Owners {
  return { ours: field(ours, part), others: others.flatMap((other) => field(other, part) ?? []) };
}

function partsOf({ ours, others }: Owners): string[] {
  return [ours, ...others].flatMap((fields) => Object.keys(fields ?? {})).filter((name) => name !== '.');
}

function isOursAlone({ ours, others }: Owners): boolean {
  return ours !== undefined && others.length === 0;
}
