import { TerminalError } from '../../util/errors.ts';
import { isMarkedForDeletion, type KubernetesObject } from '../../resource/object.ts';
import type { Assignment } from './assignment.ts';
import type { Wanted } from './wanted.ts';
import { internalsOf } from '../../api/run-internals.ts';

/** Refuses an object that could not be watched, or that this run has promised to another dependent. */
export function reserve<T extends KubernetesObject, P extends KubernetesObject>(
  { source, context }: Assignment<T, P>,
  key: string,
): void {
  if (!source.covers(key)) {
    throw new TerminalError(
      `${source.describe(key)} is outside the watched namespaces. List its namespace in the dependent's "namespaces".`,
    );
  }
  const { runState } = internalsOf(context);
  runState.desiredBy ??= new Map();
  const others = runState.desiredBy.get(key) ?? [];
  const holder = others.find(({ resourceType }) => resourceType.id === source.resourceType.id)?.name;
  if (holder !== undefined && holder !== source.name) {
    throw new TerminalError(
      `${source.describe(key)} is desired by both "${holder}" and "${source.name}". Give one of them another metadata.name.`,
    );
  }
  runState.desiredBy.set(key, [...others, source]);
}

/**
 * An object that no owner reference reaches must not come to exist before the finalizer that will remove it.
 * False if it is too late for one.
 */
export async function holdPrimary<T extends KubernetesObject, P extends KubernetesObject>(
  { source, primary, context }: Assignment<T, P>,
  key: string,
): Promise<boolean> {
  const { configuration } = context;
  if (configuration.triggerReconcilerOnAllEvents) {
    throw new TerminalError(
      `${source.describe(key)} cannot refer to its primary, so removing it takes a finalizer, which ` +
        `"triggerReconcilerOnAllEvents" does not manage. Use the dependent from reconcile() instead, and delete it there.`,
    );
  }
  if (primary.metadata.finalizers?.includes(configuration.finalizerName)) return true;
  return (internalsOf(context).runState.finalizerAdded ??= context.addFinalizer());
}

/**
 * Deleting a primary with `--cascade=orphan` strips our owner references. That can reach us before the deletion
 * mark does, and putting one back would have the object collected after all.
 */
export async function isBeingOrphaned<T extends KubernetesObject, P extends KubernetesObject>(
  { primary, context }: Assignment<T, P>,
  wanted: Wanted,
  object: T,
): Promise<boolean> {
  if (!wanted.lacksReference(object)) return false;
  const live = await context.client.get(context.configuration.resource, primary);
  return !live || live.metadata.uid !== primary.metadata.uid || isMarkedForDeletion(live);
}
