/** What a primary says of its objects in the members of a fleet that this release no longer has. */
import { storedNameOf } from '../../api/configuration.ts';
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { editPrimary, newestPrimary } from '../../dependent/kubernetes/primary-records.ts';
import {
  abandonedMembers,
  placementsOf,
  recordedMembers,
  setRecordedMembers,
  type Placement,
} from '../../resource/members-annotation.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { ABANDON_MEMBERS_ANNOTATION, MEMBERS_ANNOTATION } from '../../resource/stored-names.ts';
import type { RunContext } from './run-context.ts';

/** Says what stays of one fleet, and the two ways out. */
export function describeRemovedFleet(fleet: string, members: readonly string[]): string {
  return (
    `Its objects in the members "${members.join('", "')}" of the removed fleet "${fleet}" are neither updated nor ` +
    `deleted. Keep that fleet for one release, with members() returning []. To leave them there, set the annotation ` +
    `${ABANDON_MEMBERS_ANNOTATION}=${members.join()}.`
  );
}

/**
 * Reports those objects, once in each process, and again if the primary gets a cleanup. Nothing can delete them, because
 * only the fleet knew their kinds, and whether they hold data.
 */
export async function reportRemovedFleets<P extends KubernetesObject>(
  context: RunContext<P>,
  isFleet: (name: string) => boolean,
): Promise<void> {
  if (!context.getPrimaryResource().metadata.annotations?.[MEMBERS_ANNOTATION]) return;
  const { isLeaving } = context;
  const primary = newestPrimary(context);
  const all = placementsOf(primary, storedNameOf(context.configuration));
  const removed = all.filter(({ fleet }) => !isFleet(fleet));
  if (removed.length === 0) return;
  // A fleet that was only renamed has the same dependents, and has taken the objects over.
  const idOf = ({ member, digest }: Placement): string => `${member} ${digest}`;
  const present = new Set(all.filter(({ fleet }) => isFleet(fleet)).map(idOf));
  const takenOver = removed.filter((one) => present.has(idOf(one)));
  if (takenOver.length > 0 && !isLeaving && context.workflow.result?.isComplete)
    await forget(context, takenOver);

  const abandoned = abandonedMembers(primary);
  const stranded = removed.filter((one) => !present.has(idOf(one)) && !abandoned.has(one.member));
  const reported = (internalsOf(context).primaryState.settledLeftovers ??= new Set());
  for (const fleet of new Set(stranded.map((one) => one.fleet))) {
    if (reported.has(`fleet ${fleet}`) && !isLeaving) continue;
    reported.add(`fleet ${fleet}`);
    const members = stranded.filter((one) => one.fleet === fleet).map(({ member }) => member);
    const message = describeRemovedFleet(fleet, members);
    context.log.warn(message);
    context.recordEvent({ type: 'Warning', reason: 'LeftoverKept', message });
  }
}

function forget<P extends KubernetesObject>(context: Context<P>, placements: Placement[]): Promise<void> {
  return editPrimary(context, (primary) => {
    for (const key of new Set(placements.map(({ recordKey }) => recordKey))) {
      const members = recordedMembers(primary, key);
      for (const { recordKey, member } of placements) if (recordKey === key) members.delete(member);
      setRecordedMembers(primary, key, members);
    }
  });
}
