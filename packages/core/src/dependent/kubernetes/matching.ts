import type { MaybePromise } from '../../api/reconciler.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Assignment } from './assignment.ts';
import { findDrift, findReferenceDrift, type Drift } from './drift.ts';
import type { ManagedEntry } from './facts.ts';
import { ownsField, readField } from './field-paths.ts';
import { parseOwnership } from './ownership.ts';
import { digest } from './stamping.ts';
import type { Wanted } from './wanted.ts';

/** Whether an earlier run has found that this very version matches this desired state. */
export function isKnownToMatch<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  wanted: Wanted,
  actual: ManagedEntry<T>,
): boolean {
  return !assignment.options.match && actual.summary.matches === matchKey(assignment, wanted, actual);
}

/** Whether an object of ours can stay as it is. `object` gives `actual`, parsed. */
export function matches<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  wanted: Wanted,
  actual: ManagedEntry<T>,
  object: () => T,
): MaybePromise<boolean> {
  const { options, source, primary, context } = assignment;
  if (!isStamped(assignment, actual) || !source.selects(actual, primary)) return false;
  if (!hasPlainReference(wanted, actual) && wanted.lacksReference(object())) return false;
  if (options.createOnly) return true;
  if (options.match) return options.match(object(), wanted.toObject() as T, primary, context);
  if (actual.summary.hash !== wanted.hash || actual.summary.inputsCheck !== wanted.inputsCheck) return false;
  const drifts = driftOf(assignment, wanted, actual, object);
  return (
    drifts.length === 0 ||
    internalsOf(context).primaryState.toleratedDrift?.get(toleranceKey(assignment, wanted)) ===
      digest([wanted.fingerprint, drifts])
  );
}

/** Spares later runs the comparison, for as long as neither this version nor the desired state changes. */
export function noteMatch<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  wanted: Wanted,
  actual: ManagedEntry<T>,
): void {
  const { summary } = actual;
  const key = matchKey(assignment, wanted, actual);
  // The two are mostly equal, and one string then takes half the memory.
  summary.matches = summary.hash === key ? summary.hash : key;
}

/** A match holds for one primary and dependent. The stamp says which, unless a webhook has tampered with it. */
function matchKey<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  { fingerprint, inputsCheck }: Wanted,
  actual: ManagedEntry<T>,
): string {
  const state = inputsCheck ? `${fingerprint} ${inputsCheck}` : fingerprint;
  return isStamped(assignment, actual) ? state : `${state} ${assignment.owner} ${assignment.source.name}`;
}

/** A difference that survives our apply, such as a webhook's doing, is how the object will be. Repeating it would loop. */
export function tolerate<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  wanted: Wanted,
  applied: ManagedEntry<T>,
): void {
  const drifts = driftOf(assignment, wanted, applied, readOnce(applied));
  if (drifts.length === 0) return;
  const { primaryState } = internalsOf(assignment.context);
  primaryState.toleratedDrift ??= new Map();
  primaryState.toleratedDrift.set(toleranceKey(assignment, wanted), digest([wanted.fingerprint, drifts]));
}

/** Parses the entry when it is first asked for. */
export function readOnce<T extends KubernetesObject>(entry: ManagedEntry<T>): () => T {
  let object: T | undefined;
  return () => (object ??= entry.read());
}

function isStamped<T extends KubernetesObject, P extends KubernetesObject>(
  { owner, source }: Assignment<T, P>,
  { summary }: ManagedEntry<T>,
): boolean {
  return summary.owner === owner && summary.dependent === source.name;
}

/** Whether the facts alone show that an object with the primary's stamp has the owner references that it should. */
function hasPlainReference(
  wanted: Wanted,
  { summary: { ownerType } }: ManagedEntry<KubernetesObject>,
): boolean {
  if (wanted.givenReferences) return false;
  const { apiVersion, kind } = wanted.stamp.primary;
  return !wanted.refersToPrimary || (ownerType?.apiVersion === apiVersion && ownerType.kind === kind);
}

function driftOf<T extends KubernetesObject, P extends KubernetesObject>(
  { source, context }: Assignment<T, P>,
  wanted: Wanted,
  entry: ManagedEntry<T>,
  object: () => T,
): Drift[] {
  const ownership = parseOwnership(entry.summary.ownership, context.configuration.fieldManager);
  const drifts = findDrift(source.resourceType, wanted.enforced, ownership, object);
  if (!hasPlainReference(wanted, entry)) drifts.push(...findReferenceDrift(wanted.ownerReferences, object()));
  for (const path of wanted.stamp.fixed) {
    const isUnset = readField(wanted.content, path) !== undefined && readField(object(), path) === undefined;
    if (isUnset && !ownsField(ownership.ours, path)) drifts.push({ path, actual: undefined });
  }
  return drifts;
}

function toleranceKey<T extends KubernetesObject, P extends KubernetesObject>(
  { source }: Assignment<T, P>,
  { key }: Wanted,
): string {
  return `${source.resourceType.id} ${key}`;
}
