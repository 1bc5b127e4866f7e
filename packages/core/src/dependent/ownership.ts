import { field, isJsonObject, jsonEqual, type JsonObject, type Path } from '../resource/json.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { isSecretType, type ResourceType } from '../resource/resource-type.ts';

/** A field that is no longer as we applied it, and what stands there now. */
export interface Drift {
  readonly path: Path;
  readonly actual: unknown;
}

/** What our applies own in an object, without the owner references, whose keys differ for every primary. */
export function ownFieldsOf({ metadata }: KubernetesObject, fieldManager: string): JsonObject | undefined {
  const fields = metadata.managedFields?.find(
    ({ manager, operation, subresource }) =>
      manager === fieldManager && operation === 'Apply' && !subresource,
  )?.fieldsV1 as JsonObject | undefined;
  return (
    fields && {
      ...fields,
      'f:metadata': { ...(fields['f:metadata'] as object), 'f:ownerReferences': undefined },
    }
  );
}

/**
 * The ownership matcher. It finds the fields of `applied` that others have changed or removed since.
 *
 * It does not compare values, which the server defaults and respells. Any foreign edit takes a field out of our
 * `managedFields` entry, so a field that is still in `fields` still has our value.
 */
export function findDrift(
  type: ResourceType,
  applied: KubernetesObject,
  fields: unknown,
  actual: KubernetesObject,
): Drift[] {
  const drifts: Drift[] = [];
  const path: string[] = [];
  const report = (found: unknown, ...rest: string[]): void =>
    void drifts.push({ path: [...path, ...rest], actual: found });

  const descend = (key: string, value: unknown, owned: unknown, found: unknown): void => {
    path.push(key);
    visit(value, owned, found);
    path.pop();
  };

  const visit = (value: unknown, owned: unknown, found: unknown): void => {
    if (value === undefined || value === null) return;
    if (!isJsonObject(owned)) {
      if (!isUnrecorded(value, found)) report(found);
    } else if (isEmpty(owned)) {
      // Owned as a whole. But a free-form object stays in the entry even after losing all its fields.
      if (type.origin !== 'builtIn' && isJsonObject(value) && !isContainedIn(value, found)) report(found);
    } else if (Array.isArray(value)) {
      visitList(value, owned, Array.isArray(found) ? found : []);
    } else if (isJsonObject(value)) {
      for (const key of Object.keys(value)) descend(key, value[key], owned[`f:${key}`], field(found, key));
    }
  };

  const visitList = (items: unknown[], owned: JsonObject, found: unknown[]): void => {
    const entries = Object.keys(owned)
      .filter((name) => name !== '.')
      .map((name) => ({ id: JSON.parse(name.slice(2)) as unknown, owned: owned[name] }));
    const keyNames = isJsonObject(entries[0]?.id) ? Object.keys(entries[0].id) : undefined;
    const identify = (item: unknown): string =>
      JSON.stringify(keyNames?.map((name) => field(item, name)) ?? item);
    const unmatched = new Map(entries.map((entry) => [identify(entry.id), entry]));
    const take = (identity: string | undefined): (typeof entries)[number] | undefined => {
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
      const position = entry && positions.get(identify(entry.id));
      if (!entry || position === undefined) return report(undefined, String(index));
      if (!keyNames) return;
      // Reordering leaves ownership alone, yet it changes the meaning of lists such as `env`.
      if (position < lastPosition) report(position, String(index));
      lastPosition = position;
      descend(String(index), item, entry.owned, found[position]);
    });
  };

  const { labels, annotations, finalizers, ownerReferences = [] } = applied.metadata;
  visit(
    { ...applied, apiVersion: null, kind: null, metadata: { labels, annotations, finalizers } },
    fields,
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
      if (value !== undefined && value !== found) report(found, 'data', key);
    }
  }
  return drifts;
}

function isEmpty(object: JsonObject): boolean {
  for (const _ in object) return false;
  return true;
}

/** The server records no owner for an empty keyed list, nor for an object that holds nothing else. */
function isUnrecorded(value: unknown, found: unknown): boolean {
  if (value === undefined || value === null) return true;
  if (Array.isArray(value)) return value.length === 0 && !(Array.isArray(found) && found.length > 0);
  return (
    isJsonObject(value) &&
    !jsonEqual(value, {}) &&
    Object.keys(value).every((key) => isUnrecorded(value[key], field(found, key)))
  );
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
