import { extended, field, isJsonObject, type JsonObject, type Path } from '../resource/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { isSecretType, type ResourceType } from '../resource/resource-type.ts';

/** A field that is no longer as we applied it, and what stands there now. */
export interface Drift {
  readonly path: Path;
  readonly actual: unknown;
}

/** Who owns which fields of an object, in the form of `managedFields`. */
export interface Ownership {
  /** What our applies own. */
  readonly ours?: unknown;
  /** What each other manager owns. */
  readonly others: readonly unknown[];
}

/** An object's {@link Ownership} as JSON, without the owner references, whose keys differ for every primary. */
export function ownershipOf({ metadata }: KubernetesObject, fieldManager: string): string {
  let ours: unknown;
  const others: unknown[] = [];
  for (const { manager, operation, subresource, fieldsV1 } of metadata.managedFields ?? []) {
    if (subresource === 'status') continue;
    const ownMetadata = extended(field(fieldsV1, 'f:metadata') as object, { 'f:ownerReferences': undefined });
    const fields = extended(fieldsV1, { 'f:metadata': ownMetadata });
    if (manager === fieldManager && operation === 'Apply' && !subresource) ours = fields;
    else others.push(fields);
  }
  return JSON.stringify({ ours, others });
}

/** Most objects of a dependent have equal ownership, and after a restart each of them is compared. */
const parsed = new Map<string, Ownership>();
const MOST_PARSED = 64;

/** The inverse of {@link ownershipOf}. The result is shared, so it must not be changed. */
export function parseOwnership(json: string): Ownership {
  const known = parsed.get(json);
  if (known) return known;
  if (parsed.size >= MOST_PARSED) parsed.clear();
  const ownership = JSON.parse(json) as Ownership;
  parsed.set(json, ownership);
  return ownership;
}

/** The ownership of what stands under one key of a `managedFields` entry. */
function below({ ours, others }: Ownership, key: string): Ownership {
  return {
    ours: field(ours, key),
    others: others.length === 0 ? others : others.map((other) => field(other, key)),
  };
}

/** One item of a list in a `managedFields` entry, where `name` spells its `id`: its key fields, or its value. */
interface ListEntry {
  readonly name: string;
  readonly id: unknown;
  readonly identity: string;
}

interface ListEntries {
  /** By identity. */
  readonly entries: ReadonlyMap<string, ListEntry>;
  /** Absent in a set of plain values. */
  readonly keyNames: string[] | undefined;
  readonly identify: (item: unknown) => string;
}

const knownListEntries = new WeakMap<JsonObject, ListEntries>();

function listEntriesOf(owned: JsonObject): ListEntries {
  const known = knownListEntries.get(owned);
  if (known) return known;
  const names = Object.keys(owned).filter((name) => name !== '.');
  const ids = names.map((name): unknown => JSON.parse(name.slice(2)));
  const keyNames = isJsonObject(ids[0]) ? Object.keys(ids[0]) : undefined;
  const identify = (item: unknown): string =>
    JSON.stringify(keyNames?.map((name) => field(item, name)) ?? item);
  const list = names.map((name, index) => ({ name, id: ids[index], identity: identify(ids[index]) }));
  const listEntries = { entries: new Map(list.map((entry) => [entry.identity, entry])), keyNames, identify };
  knownListEntries.set(owned, listEntries);
  return listEntries;
}

/**
 * The ownership matcher. It finds the fields of `applied` that others have changed or removed since.
 *
 * It does not compare values, which the server defaults and respells. Any foreign edit takes a field out of our
 * `managedFields` entry, so a field that is still in it still has our value.
 */
export function findDrift(
  type: ResourceType,
  applied: KubernetesObject,
  ownership: Ownership,
  actual: KubernetesObject,
): Drift[] {
  const drifts: Drift[] = [];
  const path: string[] = [];
  const report = (found: unknown, ...rest: string[]): void =>
    void drifts.push({ path: [...path, ...rest], actual: found });

  const descend = (key: string, value: unknown, owners: Ownership, found: unknown): void => {
    path.push(key);
    visit(value, owners, found);
    path.pop();
  };

  const visit = (value: unknown, owners: Ownership, found: unknown): void => {
    if (value === undefined || value === null) return;
    if (!isJsonObject(owners.ours)) {
      if (!needsNoOwner(type, value, owners, found)) report(found);
    } else if (isEmpty(owners.ours)) {
      // Owned as a whole. But a free-form object stays in the entry even after losing all its fields.
      if (type.origin !== 'builtIn' && isJsonObject(value) && !isContainedIn(value, found)) report(found);
    } else if (Array.isArray(value)) {
      visitList(value, owners, Array.isArray(found) ? found : []);
    } else if (isJsonObject(value)) {
      // Empty values are not stored, so removing an object that holds nothing else takes nothing out of the entry.
      if (found === undefined && isBlank(value)) return report(found);
      for (const key of Object.keys(value)) {
        const name = `f:${key}`;
        const isOwnedScalar = typeof value[key] !== 'object' && name in owners.ours;
        if (!isOwnedScalar) descend(key, value[key], below(owners, name), field(found, key));
      }
    }
  };

  const visitList = (items: unknown[], owners: Ownership, found: unknown[]): void => {
    const { entries, keyNames, identify } = listEntriesOf(owners.ours as JsonObject);
    const unmatched = new Map(entries);
    const take = (identity: string | undefined): ListEntry | undefined => {
      const entry = unmatched.get(identity ?? '');
      unmatched.delete(identity ?? '');
      return entry;
    };
    // Items that spell out their whole key go first. The server completed the others', as with a port's protocol.
    const exact = items.map((item) => take(identify(item)));
    const positions = new Map(found.map((item, index) => [identify(item), index]));
    let lastPosition = -1;
    items.forEach((item, index) => {
      const completes = ([, { id }]: [string, { id: unknown }]): boolean =>
        keyNames?.every((name) => (field(item, name) ?? field(id, name)) === field(id, name)) ?? false;
      const entry = exact[index] ?? take([...unmatched].find(completes)?.[0]);
      if (!entry) return report(undefined, String(index));
      const itemOwners = below(owners, entry.name);
      const position = positions.get(entry.identity);
      if (position === undefined) {
        // A removed item lingers in the entry through its empty fields, which were never stored. One that is still
        // ours as a whole was dropped from our own apply, as by a webhook.
        if (keyNames && field(itemOwners.ours, '.') === undefined) report(undefined, String(index));
        return;
      }
      // Reordering leaves ownership alone, yet it changes the meaning of lists such as `env`.
      if (position < lastPosition) report(position, String(index));
      lastPosition = position;
      descend(String(index), item, itemOwners, found[position]);
    });
  };

  const { labels, annotations, finalizers, ownerReferences = [] } = applied.metadata;
  visit(
    { ...applied, apiVersion: null, kind: null, metadata: { labels, annotations, finalizers } },
    ownership,
    actual,
  );
  for (const reference of ownerReferences) {
    const isThere = actual.metadata.ownerReferences?.some((other) => isContainedIn(reference, other));
    if (!isThere) report(undefined, 'metadata', 'ownerReferences');
  }
  if (isSecretType(type)) {
    // The hash does not cover a Secret's values.
    for (const [key, value] of Object.entries(field(applied, 'data') ?? {})) {
      const found = field(field(actual, 'data'), key);
      if (typeof value === 'string' && !isSameBase64(value, found)) report(found, 'data', key);
    }
  }
  return drifts;
}

function isEmpty(container: unknown): boolean {
  return typeof container === 'object' && container !== null && Object.keys(container).length === 0;
}

function isBlank(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isJsonObject(value) ? Object.values(value).every(isBlank) : !value;
}

/**
 * Whether a value that we do not own is in place all the same. The server records no owner for an empty keyed list,
 * nor for an object that holds nothing else. What others put into a list or an object then is an addition, unless
 * one of them owns it as a whole: that shows it to be atomic, and our value to have been replaced.
 */
function needsNoOwner(type: ResourceType, value: unknown, owners: Ownership, found: unknown): boolean {
  if (value === undefined || value === null) return true;
  if (typeof value !== 'object') return false;
  // Built-in kinds do not store empty lists, nor always what holds only those.
  if (found === undefined || found === null) {
    if (type.origin !== 'builtIn' || (isJsonObject(value) && isEmpty(value))) return false;
  } else if (!isEmpty(found) && owners.others.some(isEmpty)) {
    return false;
  }
  if (!isJsonObject(value)) return isEmpty(value);
  return Object.keys(value).every((key) =>
    needsNoOwner(type, value[key], below(owners, `f:${key}`), field(found, key)),
  );
}

/** The server drops the line breaks that `base64` prints. */
function isSameBase64(value: string, found: unknown): boolean {
  return value === found || value.replace(/[\r\n]/g, '') === found;
}

/** Whether `found` is `value`, but for fields that were added. */
function isContainedIn(value: unknown, found: unknown): boolean {
  if (Array.isArray(value)) {
    return (
      Array.isArray(found) &&
      found.length === value.length &&
      value.every((item, index) => isContainedIn(item, found[index]))
    );
  }
  if (!isJsonObject(value)) return value === undefined || value === null || value === found;
  return (
    isJsonObject(found) && Object.keys(value).every((key) => isContainedIn(value[key], field(found, key)))
  );
}
