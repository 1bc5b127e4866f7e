import type { JsonPatchOperation } from '../../client/write.ts';
import type { KubernetesObject, ManagedFieldsEntry } from '../../resource/object.ts';
import {
  contentChangesBetween,
  field,
  isJsonObject,
  jsonCopy,
  setField,
  toPointer,
  type JsonObject,
} from '../../util/json.ts';
import { childrenOf, isApplyOf, isMember, partOf } from './field-set.ts';

/**
 * What an apply would make of an object that had these `managedFields`, before defaults and admission.
 *
 * The server cannot tell us that, because an apply may not carry `managedFields`. The result only ever goes into a dry
 * run. It needs no schema, since `managedFields` show which lists have keys and which values are replaced as a whole.
 */
export function previewApply(
  stored: KubernetesObject,
  body: KubernetesObject,
  entries: readonly ManagedFieldsEntry[],
  fieldManager: string,
): KubernetesObject {
  const ours = entries.find((entry) => isApplyOf(entry, fieldManager));
  const others = entries.filter((entry) => entry !== ours).map(({ fieldsV1 }) => fieldsV1);
  return merge(stored, jsonCopy(body), { ours: ours?.fieldsV1, others }) as KubernetesObject;
}

/** The JSON Patch that leads to a result of {@link previewApply}, locked to the stored version. */
export function previewPatch(stored: KubernetesObject, preview: KubernetesObject): JsonPatchOperation[] {
  const changes = contentChangesBetween(stored, preview);
  return [
    ...changes.map((change) => ({ ...change, path: toPointer(change.path) }) as JsonPatchOperation),
    { op: 'replace', path: '/metadata/resourceVersion', value: stored.metadata.resourceVersion },
  ];
}

/** The nodes that our entry and the other entries have for one value. */
interface Owners {
  readonly ours: unknown;
  readonly others: readonly unknown[];
}

function below({ ours, others }: Owners, name: string): Owners {
  return { ours: field(ours, name), others: others.map((node) => field(node, name)).filter(isJsonObject) };
}

function merge(stored: unknown, sent: unknown, owners: Owners): unknown {
  if (sent === null) return undefined;
  if (sent === undefined && !owners.ours) return stored;
  if (sent === undefined && owners.others.length === 0) return undefined;
  const nodes = [owners.ours, ...owners.others].filter(isJsonObject);
  const names = new Set(nodes.flatMap(childrenOf));
  if (Array.isArray(stored) && names.size > 0) return mergeItems(stored, sent, names, owners);
  const isAtomic = nodes.length > 0 && names.size === 0;
  if (!isJsonObject(stored) || !isJsonObject(sent ?? {}) || isAtomic) return sent ?? stored;
  const merged: JsonObject = {};
  for (const key of Object.keys({ ...stored, ...(sent as JsonObject | undefined) })) {
    const value = merge(field(stored, key), field(sent, key), below(owners, `f:${key}`));
    if (value !== undefined) setField(merged, key, value);
  }
  return merged;
}

/** The items that are sent keep their order, and each of the others stays at its position. */
function mergeItems(stored: unknown[], sent: unknown, names: Set<string>, owners: Owners): unknown[] {
  const namesIn = (list: unknown): Map<unknown, string> =>
    new Map([...names].map((name) => [partOf(list, name), name]));
  const [storedNames, sentNames] = [namesIn(stored), namesIn(sent)];
  const merged = (Array.isArray(sent) ? sent : []).map((item: unknown) => {
    const name = sentNames.get(item);
    return name ? merge(partOf(stored, name), item, below(owners, name)) : item;
  });
  stored.forEach((item, position) => {
    const name = storedNames.get(item);
    if (!name) return void merged.splice(position, 0, item);
    const itemOwners = below(owners, name);
    // An item that we drop goes as a whole, even if others own some of its fields.
    const isDropped = isMember(itemOwners.ours) && !itemOwners.others.some(isMember);
    if (partOf(sent, name) === undefined && !isDropped)
      merged.splice(position, 0, merge(item, undefined, itemOwners) ?? item);
  });
  return merged;
}
