/** Finds what the earlier writer of an object has left in it, when a dependent takes the object over. */
import type { KubernetesObject, ManagedFieldsEntry } from '../../resource/object.ts';
import { MANAGED_BY_LABEL } from '../../resource/stored-names.ts';
import {
  isApplyOf,
  isAtOrBelow,
  isItemName,
  isMember,
  membersOf,
  nodeAt,
  partAt,
  setOf,
  type FieldSetPath,
} from './field-set.ts';

/** The field managers under which kubectl and Helm write whole manifests. Edits by hand have other names. */
const INSTALLERS = new Set([
  'kubectl',
  'kubectl-client-side-apply',
  'kubectl-last-applied',
  'kubectl-create',
  'kubectl-replace',
  'kubectl-expose',
  'kubectl-run',
  'kubectl-autoscale',
  'helm',
  'helm-controller',
]);

const OWNER_REFERENCES = ['f:metadata', 'f:ownerReferences'];

/** Who takes an object over, and in what state it is. */
export interface Takeover {
  readonly fieldManager: string;
  readonly primaryUid: string | undefined;
  /** Whether the object lacks our annotations. One that has them was ours before, and is only taken back. */
  readonly isNew: boolean;
  readonly isAdopted: boolean;
}

/**
 * Turns the apply of a predecessor that had our field manager's name into an update. As long as it passes for ours,
 * the next apply removes all that it holds, even data and immutable fields.
 */
export function withNamesakeSetApart(
  entries: readonly ManagedFieldsEntry[],
  fieldManager: string,
): ManagedFieldsEntry[] {
  return entries.map((entry) => {
    const isLabelled = nodeAt(entry.fieldsV1, ['f:metadata', 'f:labels', `f:${MANAGED_BY_LABEL}`]);
    return isApplyOf(entry, fieldManager) && !isLabelled ? { ...entry, operation: 'Update' } : entry;
  });
}

/** The entries of the managers whose place we take. */
export function predecessorsIn(
  entries: readonly ManagedFieldsEntry[],
  { fieldManager, primaryUid, isNew, isAdopted }: Takeover,
): ManagedFieldsEntry[] {
  const foreign = entries.filter((entry) => !entry.subresource && !isApplyOf(entry, fieldManager));
  const referrers = foreign.filter(({ fieldsV1 }) => nodeAt(fieldsV1, referenceTo(primaryUid)));
  // On an object that was ours, an update of the owner reference is an edit by hand. An apply is another operator's.
  if (!isNew) return referrers.filter(({ operation }) => operation === 'Apply');
  const names = new Set([fieldManager, ...referrers.map(({ manager }) => manager)]);
  return foreign.filter(({ manager = '' }) => names.has(manager) || (isAdopted && INSTALLERS.has(manager)));
}

/** The outermost parts that only the predecessors have set, that `body` does not have, and that may be removed. */
export function leftoversOf(
  predecessors: readonly ManagedFieldsEntry[],
  others: readonly ManagedFieldsEntry[],
  body: KubernetesObject,
  mayRemove: (path: FieldSetPath) => boolean,
): FieldSetPath[] {
  const isShared = (path: FieldSetPath): boolean =>
    others.some(({ fieldsV1 }) => {
      const node = nodeAt(fieldsV1, path);
      return isItemName(path.at(-1) ?? '') ? isMember(node) : node !== undefined;
    });
  const leftovers = predecessors
    .flatMap(({ fieldsV1 }) => membersOf(fieldsV1))
    .filter((path) => partAt(body, path) === undefined && !isShared(path) && mayRemove(path));
  const all = setOf(leftovers);
  return membersOf(all).filter((path) => !isAtOrBelow(all, path.slice(0, -1)));
}

/** Whether the path is, or holds, an owner reference to something other than the primary. */
export function isOtherReference(path: FieldSetPath, primaryUid: string | undefined): boolean {
  const isReference = OWNER_REFERENCES.every((name, at) => path[at] === name);
  return isReference && path[2] !== referenceTo(primaryUid)[2];
}

function referenceTo(uid: string | undefined): FieldSetPath {
  return [...OWNER_REFERENCES, `k:${JSON.stringify({ uid })}`];
}
