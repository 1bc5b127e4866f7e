import type { MaybePromise } from '../api/reconciler.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { Assignment } from './assignment.ts';
import { findDrift, findReferenceDrift, type Drift } from './drift.ts';
import { ownsField, readField } from './field-paths.ts';
import type { ManagedEntry } from './managed-source.ts';
import { parseOwnership } from './ownership.ts';
import { digest, formOfReference, lacksOwnerReference, ownerValue, type Wanted } from './stamping.ts';

/** Whether an object of ours can stay as it is. `object` gives `actual`, parsed. */
export function matches<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  wanted: Wanted,
  actual: ManagedEntry<T>,
  object: () => T,
): MaybePromise<boolean> {
  const { options, source, primary, context } = assignment;
  const { owner, dependent, hash } = actual.summary;
  const isStamped =
    owner === ownerValue(primary) && dependent === source.name && source.selects(actual, primary);
  if (!isStamped) return false;
  if (!hasSameReference(wanted, actual) && lacksOwnerReference(wanted, object())) return false;
  if (options.createOnly) return true;
  if (options.match) return options.match(object(), wanted.object as T, primary, context);
  if (hash !== wanted.hash) return false;
  const drifts = driftOf(assignment, wanted, actual, object);
  return (
    drifts.length === 0 ||
    context.memory.get(toleranceKey(assignment, wanted)) === digest([wanted.fingerprint, drifts])
  );
}

/** Spares later runs the comparison, for as long as neither this version nor the desired state changes. */
export function noteMatch({ summary }: ManagedEntry<KubernetesObject>, { fingerprint }: Wanted): void {
  // The two are mostly equal, and one string then takes half the memory.
  summary.matches = summary.hash === fingerprint ? summary.hash : fingerprint;
}

/** A difference that survives our apply, such as a webhook's doing, is how the object will be. Repeating it would loop. */
export function tolerate<T extends KubernetesObject, P extends KubernetesObject>(
  assignment: Assignment<T, P>,
  wanted: Wanted,
  applied: ManagedEntry<T>,
): void {
  const drifts = driftOf(assignment, wanted, applied, readOnce(applied));
  if (drifts.length > 0)
    assignment.context.memory.set(toleranceKey(assignment, wanted), digest([wanted.fingerprint, drifts]));
}

function driftOf<T extends KubernetesObject, P extends KubernetesObject>(
  { source, context }: Assignment<T, P>,
  wanted: Wanted,
  entry: ManagedEntry<T>,
  object: () => T,
): Drift[] {
  const ownership = parseOwnership(entry.summary.ownership, context.configuration.fieldManager);
  const unset = wanted.fixed.filter(
    (path) =>
      readField(wanted.object, path) !== undefined &&
      readField(object(), path) === undefined &&
      !ownsField(ownership.ours, path),
  );
  return [
    ...findDrift(source.resourceType, wanted.enforced, ownership, object),
    ...(hasSameReference(wanted, entry) ? [] : findReferenceDrift(wanted.enforced, object())),
    ...unset.map((path) => ({ path, actual: undefined })),
  ];
}

/** Whether the facts alone show that the object has the owner references that it should. */
function hasSameReference({ object }: Wanted, { summary }: ManagedEntry<KubernetesObject>): boolean {
  const { ownerReferences } = object.metadata;
  if (!ownerReferences) return true;
  return (
    summary.reference !== undefined &&
    summary.reference === formOfReference(ownerReferences, summary.owner ?? '')
  );
}

/** Parses the entry when it is first asked for. */
export function readOnce<T extends KubernetesObject>(entry: ManagedEntry<T>): () => T {
  let object: T | undefined;
  return () => (object ??= entry.read());
}

function toleranceKey<T extends KubernetesObject, P extends KubernetesObject>(
  { source }: Assignment<T, P>,
  { key }: Wanted,
): string {
  return `steersman:tolerated ${source.resourceType.id} ${key}`;
}
