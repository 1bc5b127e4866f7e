import { mapped } from '../../util/hot-path.ts';
import { field, isJsonObject, type Path } from '../../util/json.ts';
import type { KubernetesObject, OwnerReference } from '../../resource/object.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import type { OwnedItem, Ownership } from './ownership.ts';
import type { Content } from './wanted.ts';

/** A field that is no longer as we applied it, and what stands there now. */
export interface Drift {
  readonly path: Path;
  readonly actual: unknown;
}

/** Gives what stands in the object. Ownership alone settles most fields, and then the object is never parsed. */
type Found = () => unknown;

/**
 * The ownership matcher. It finds the fields of `applied` that others have changed or removed since.
 *
 * It does not compare values, which the server defaults and respells. Any foreign edit takes a field out of our
 * `managedFields` entry, so a field that is still in it still has our value.
 */
export function findDrift(
  type: ResourceType,
  applied: Content,
  ownership: Ownership,
  actual: () => KubernetesObject,
): Drift[] {
  const search = new DriftSearch(type);
  search.visit(applied, ownership, actual);
  if (isSecretType(type)) {
    // The hash does not cover a Secret's values.
    for (const [key, value] of Object.entries(applied.data ?? {})) {
      const found = field(field(actual(), 'data'), key);
      if (typeof value === 'string' && !isSameBase64(value, found)) search.report(found, 'data', key);
    }
  }
  return search.drifts;
}

/** The applied owner references that `actual` lacks, or has in another form. */
export function findReferenceDrift(applied: OwnerReference[] | undefined, actual: KubernetesObject): Drift[] {
  return (applied ?? [])
    .filter((reference) => !actual.metadata.ownerReferences?.some((other) => isContainedIn(reference, other)))
    .map(() => ({ path: ['metadata', 'ownerReferences'], actual: undefined }));
}

class DriftSearch {
  readonly drifts: Drift[] = [];
  readonly #type: ResourceType;
  readonly #path: string[] = [];

  constructor(type: ResourceType) {
    this.#type = type;
  }

  report(found: unknown, ...rest: string[]): void {
    this.drifts.push({ path: [...this.#path, ...rest], actual: found });
  }

  visit(value: unknown, owners: Ownership, found: Found): void {
    if (value === undefined || value === null) return;
    if (!owners.ours) {
      if (!needsNoOwner(this.#type, value, owners, found())) this.report(found());
    } else if (owners.isWhollyOurs) {
      // A free-form object stays in the entry even after losing all its fields.
      if (this.#type.origin !== 'builtIn' && isJsonObject(value) && !isContainedIn(value, found()))
        this.report(found());
    } else if (Array.isArray(value)) {
      this.#visitList(value, owners, found);
    } else if (isJsonObject(value)) {
      // Empty values are not stored, so removing an object that holds nothing else takes nothing out of the entry.
      if (!this.#isAtMetadata && isBlank(value) && found() === undefined) return this.report(undefined);
      for (const key of Object.keys(value)) {
        const part = value[key];
        if (part === undefined || part === null) continue;
        const partOwners = owners.ofField(key);
        if (typeof part === 'object' || !partOwners.ours)
          this.#descend(key, part, partOwners, fieldOf(found, key));
      }
    }
  }

  /** That always exists. */
  get #isAtMetadata(): boolean {
    return this.#path.length === 1 && this.#path[0] === 'metadata';
  }

  #descend(key: string, value: unknown, owners: Ownership, found: Found): void {
    this.#path.push(key);
    this.visit(value, owners, found);
    this.#path.pop();
  }

  #visitList(items: unknown[], owners: Ownership, found: Found): void {
    const { keyNames, identify } = owners.list;
    let stored: Map<string, { position: number; item: unknown }> | undefined;
    const storedAs = ({ identity }: OwnedItem): { position: number; item: unknown } | undefined =>
      (stored ??= new Map(listIn(found()).map((item, position) => [identify(item), { position, item }]))).get(
        identity,
      );
    let lastPosition = -1;
    pairUp(items, owners).forEach((owned, index) => {
      if (!owned) return this.report(undefined, String(index));
      const earlier = this.drifts.length;
      this.#descend(String(index), items[index], owned.owners, () => storedAs(owned)?.item);
      // A removed item lingers in the entry through its empty fields, which were never stored. One that is still
      // ours as a whole is there, or was dropped from our own apply, as by a webhook.
      const mayBeRemoved = keyNames !== undefined && field(owned.owners.ours, '.') === undefined;
      if (items.length === 1 && !mayBeRemoved && this.drifts.length === earlier) return;
      const position = storedAs(owned)?.position;
      if (position === undefined) {
        this.drifts.length = earlier;
        if (mayBeRemoved) this.report(undefined, String(index));
        return;
      }
      // Reordering leaves ownership alone, yet it changes the meaning of lists such as `env`.
      if (position < lastPosition) this.report(position, String(index));
      lastPosition = position;
    });
  }
}

/** What each applied item is in our entry. No two get the same. */
function pairUp(items: unknown[], { list }: Ownership): (OwnedItem | undefined)[] {
  const taken = new Set<OwnedItem | undefined>();
  const take = (owned: OwnedItem | undefined): OwnedItem | undefined => {
    if (taken.has(owned)) return undefined;
    taken.add(owned);
    return owned;
  };
  // Items that spell out their whole key go first. The server completed the others', as with a port's protocol.
  const paired = mapped(items, (item) => take(list.items.get(list.identify(item))));
  items.forEach((item, index) => {
    if (paired[index] || !list.keyNames) return;
    for (const owned of list.items.values()) {
      const completes = (name: string): boolean =>
        (field(item, name) ?? field(owned.id, name)) === field(owned.id, name);
      if (!taken.has(owned) && list.keyNames.every(completes)) return void (paired[index] = take(owned));
    }
  });
  return paired;
}

/** A function of its own, or every turn of the loop that calls it would allocate room for `key`. */
function fieldOf(found: Found, key: string): Found {
  return () => field(found(), key);
}

function listIn(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function isEmpty(container: unknown): boolean {
  return typeof container === 'object' && container !== null && Object.keys(container).length === 0;
}

function isBlank(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  if (!isJsonObject(value)) return !value;
  for (const key in value) if (!isBlank(value[key])) return false;
  return true;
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
    needsNoOwner(type, value[key], owners.ofField(key), field(found, key)),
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
