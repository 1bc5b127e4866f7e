/** What becomes of a primary's objects in the members of a fleet that this release no longer has. */
import { storedNameOf } from '../../api/configuration.ts';
import { warnOnPrimary } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { wasDeletedWithOrphaning } from '../../dependent/kubernetes/orphaning.ts';
import { newestPrimary } from '../../dependent/kubernetes/primary-records.ts';
import { abandonedMembers, entriesOf, UNTOUCHED } from '../../resource/members-annotation.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { ABANDON_MEMBERS_ANNOTATION, MEMBERS_ANNOTATION } from '../../resource/stored-names.ts';
import type { ClusterContext } from './run-context.ts';

/** Says what stays in a controller that has no fleet left, and the two ways out. */
export function describeRemovedFleet(fleet: string, members: readonly string[]): string {
  return (
    `Its objects in the members "${members.join('", "')}" of the removed fleet "${fleet}" are neither updated nor ` +
    `deleted, because only a fleet may reach a member. To prune them, keep that fleet for one release with ` +
    `"members: () => [], dependents: []". To leave them there, set the annotation ` +
    `${ABANDON_MEMBERS_ANNOTATION}=${members.join()}.`
  );
}

/**
 * Has one of the controller's fleets prune those objects. That waits for a run that `isSettled`, since a renamed fleet
 * has to take its objects over first.
 *
 * A controller without a fleet only reports them. Anybody who may edit a primary can write the record, so acting on it
 * would let a tenant make every operator read a Secret and connect to the address in it.
 */
export async function tendRemovedFleets<P extends KubernetesObject>(
  context: ClusterContext<P>,
  isDeclared: (fleet: string) => boolean,
  isSettled: boolean,
): Promise<void> {
  if (!context.getPrimaryResource().metadata.annotations?.[MEMBERS_ANNOTATION]) return;
  const primary = newestPrimary(context);
  const entries = entriesOf(primary, storedNameOf(context.configuration));
  const removed = entries.filter(({ fleet }) => !isDeclared(fleet));
  if (removed.length === 0 || (await wasDeletedWithOrphaning(primary, context))) return;
  const remaining = internalsOf(context).sources.find(({ isFleet, isRunning }) => isFleet && isRunning);
  const abandoned = abandonedMembers(primary);
  for (const fleet of new Set(removed.map((one) => one.fleet))) {
    if (remaining) {
      const problem = isSettled
        ? await remaining.pruneRemovedFleet?.(fleet, context)
        : `The objects of the removed fleet "${fleet}" are pruned once the workflow is complete.`;
      if (!problem) continue;
      // Nothing would lead back to the member once the primary has gone.
      if (context.isLeaving) throw new Error(problem);
      (internalsOf(context).runState.unprunedFleets ??= []).push(problem);
      if (isSettled) reportOnce(context, 'PruneFailed', problem);
      continue;
    }
    const members = removed
      .filter((one) => one.fleet === fleet && one.digest !== UNTOUCHED && !abandoned.has(one.member))
      .map(({ member }) => member);
    if (members.length > 0) reportOnce(context, 'LeftoverKept', describeRemovedFleet(fleet, members));
  }
}

/** Warns of what is left in a member: once in each process, and again if the primary gets a cleanup. */
export function reportOnce<P extends KubernetesObject>(
  context: ClusterContext<P>,
  reason: string,
  message: string,
): void {
  const reported = (internalsOf(context).primaryState.settledLeftovers ??= new Set());
  if (reported.has(message) && !context.isLeaving) return;
  reported.add(message);
  warnOnPrimary(context, reason, message);
}
