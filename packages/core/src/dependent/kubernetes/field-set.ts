/**
 * Reads and rewrites the sets of fields in `managedFields`.
 *
 * The server writes a set as a tree. `f:image` is a field, `k:{"name":"web"}` is the item of a list with that key,
 * `v:"a"` is the item with that value, and `.` marks a node that has children and is in the set itself.
 */
import type { ManagedFieldsEntry } from '../../resource/object.ts';
import { field, isJsonObject, jsonEqual, type JsonObject, type Path } from '../../util/json.ts';

/** The way from an object's root to one of its parts, in the names of `managedFields`. */
export type FieldSetPath = readonly string[];

/** Whether the entry records what this field manager has applied. */
export function isApplyOf(
  { manager, operation, subresource }: ManagedFieldsEntry,
  fieldManager: string,
): boolean {
  return manager === fieldManager && operation === 'Apply' && !subresource;
}

/** The names of a node's children. */
export function childrenOf(node: unknown): string[] {
  return isJsonObject(node) ? Object.keys(node).filter((name) => name !== '.') : [];
}

/** Whether the node is in the set itself, and does not merely lead to parts that are. */
export function isMember(node: unknown): boolean {
  return isJsonObject(node) && ('.' in node || childrenOf(node).length === 0);
}

/** The node of a set at a path, or `undefined` if the set has nothing at or below it. */
export function nodeAt(set: unknown, path: FieldSetPath): unknown {
  return path.reduce(field, set);
}

/** All the members of a set, each before those below it. */
export function membersOf(node: unknown, path: FieldSetPath = []): FieldSetPath[] {
  const below = childrenOf(node).flatMap((name) => membersOf(field(node, name), [...path, name]));
  return path.length > 0 && isMember(node) ? [path, ...below] : below;
}

/** The set that has these members. */
export function setOf(members: Iterable<FieldSetPath>): JsonObject {
  const root: JsonObject = {};
  for (const path of members) {
    const node = path.reduce((parent, name) => (parent[name] ??= {}) as JsonObject, root);
    // The server accepts this mark on a node without children too.
    node['.'] = {};
  }
  return root;
}

/** Whether the path, or one that leads to it, is a member of the set. */
export function isAtOrBelow(set: unknown, path: FieldSetPath): boolean {
  let node = set;
  return path.some((name) => isMember((node = field(node, name))));
}

/** Whether the name is that of a list's item, and not of a field. */
export function isItemName(name: string): boolean {
  return !name.startsWith('f:');
}

/** The part of a value that one name stands for. */
export function partOf(value: unknown, name: string): unknown {
  if (!isItemName(name)) return field(value, name.slice(2)) ?? undefined;
  if (!Array.isArray(value)) return undefined;
  const id: unknown = JSON.parse(name.slice(2));
  if (!name.startsWith('k:')) return value.find((item) => jsonEqual(item, id));
  // A manifest may leave out a key that has a default. Among the built-in kinds that is a port's protocol.
  const keys = Object.entries(id as JsonObject);
  return value.find((item) =>
    keys.every(([key, wanted]) => (field(item, key) ?? (key === 'protocol' ? 'TCP' : wanted)) === wanted),
  );
}

/** The part of an object at a path, or `undefined`. */
export function partAt(object: unknown, path: FieldSetPath): unknown {
  return path.reduce(partOf, object);
}

/** Translates a path in which a key picks the list item of that name, as in the option `cede`. */
export function toFieldSetPath(object: unknown, path: Path): FieldSetPath {
  let value = object;
  return path.map((key) => {
    const name = Array.isArray(value) ? `k:${JSON.stringify({ name: key })}` : `f:${key}`;
    value = partOf(value, name);
    return name;
  });
}

/** The field names along a path, without the list items between them. */
export function fieldNamesOf(path: FieldSetPath): string[] {
  return path.filter((name) => !isItemName(name)).map((name) => name.slice(2));
}

/** A path for a person to read, such as `spec.ports[port=80,protocol=TCP].name`. */
export function describeFieldSetPath(path: FieldSetPath): string {
  const describeItem = (name: string): string => name.slice(2).replace(/["{}]/g, '').replaceAll(':', '=');
  return path
    .map((name) => (isItemName(name) ? `[${describeItem(name)}]` : `.${name.slice(2)}`))
    .join('')
    .slice(1);
}

/** The entry with only the members that pass the test, or nothing if none does. */
export function keepMembers(
  entry: ManagedFieldsEntry,
  isKept: (path: FieldSetPath) => boolean,
): ManagedFieldsEntry[] {
  const members = membersOf(entry.fieldsV1);
  const kept = members.filter(isKept);
  if (kept.length === members.length) return [entry];
  return kept.length > 0 ? [{ ...entry, fieldsV1: setOf(kept) }] : [];
}

/** The field manager that applies, and the version of the kind in which it does. */
export interface Applier {
  readonly fieldManager: string;
  readonly apiVersion: string;
}

/** The `managedFields` in which the applier's entry, which comes first, has these members too. */
export function withMembers(
  entries: readonly ManagedFieldsEntry[],
  members: readonly FieldSetPath[],
  { fieldManager, apiVersion }: Applier,
): ManagedFieldsEntry[] {
  const ours = entries.find((entry) => isApplyOf(entry, fieldManager));
  const fieldsV1 = setOf([...membersOf(ours?.fieldsV1), ...members]);
  return [
    { manager: fieldManager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', ...ours, fieldsV1 },
    ...entries.filter((entry) => entry !== ours),
  ];
}

/** The `managedFields` in which the applier, and nobody else, holds these parts and all that is below them. */
export function withClaims(
  entries: readonly ManagedFieldsEntry[],
  claims: readonly FieldSetPath[],
  applier: Applier,
): ManagedFieldsEntry[] {
  if (claims.length === 0) return [...entries];
  const claimed = setOf(claims);
  return withMembers(entries, claims, applier).flatMap((entry, index) =>
    index === 0 ? [entry] : keepMembers(entry, (path) => !isAtOrBelow(claimed, path)),
  );
}
