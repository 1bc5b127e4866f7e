/** Does in a member what the controller does after a workflow: it prunes leftovers, and corrects owners and shard labels. */
import { INTERNALS, type Leftover } from '../api/run-internals.ts';
import { relabelStoredObjects } from '../controller/relabel.ts';
import { reportOnce } from '../controller/run/removed-fleets.ts';
import type { ClusterContext } from '../controller/run/run-context.ts';
import { tendStoredObjects } from '../controller/run/stored-object-upkeep.ts';
import { ownerValue } from '../dependent/kubernetes/owner.ts';
import { recordedKinds } from '../resource/members-annotation.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { qualifiedName } from '../resource/resource-type.ts';
import type { FleetSource } from './fleet-source.ts';
import type { MemberSources } from './member-sources.ts';

/**
 * `context` is the member's, and `digest` what the primary has recorded for it. Returns whether anything that an earlier
 * release has written may still be there. That digest then has to stay, so that the next process searches again.
 */
export async function tendMember<P extends KubernetesObject>(
  context: ClusterContext<P>,
  sources: MemberSources<P>,
  fleet: FleetSource<P>,
  digest: string,
): Promise<boolean> {
  const { run, isLeaving } = context;
  const isOutdated = digest !== fleet.digest;
  if (isOutdated) sources.expectLeftovers();
  await tendStoredObjects(context, sources.pruner);
  if (isLeaving) reportPredecessors(context, sources);
  else {
    const { partition } = fleet.host.runtime;
    const client = context.member?.client ?? context.client;
    await relabelStoredObjects(run, sources.registry.list, partition, { ...fleet.host, client });
  }
  if (!isOutdated) return false;
  const former = recordedKinds(context.getPrimaryResource(), digest);
  const unlisted = sources.pruner.search.unlisted.filter(
    (type) => former.includes(qualifiedName(type)) && !fleet.kinds.includes(qualifiedName(type)),
  );
  for (const type of unlisted) {
    const message =
      `An earlier release wrote ${qualifiedName(type)} in the member "${context.member?.name}", which cannot be listed ` +
      `now, so they are not pruned. Grant its account "get", "list" and "delete" on them, and restart the operator.`;
    report(context, { type, key: '*', dependent: '*', outcome: 'forbidden', message });
  }
  return unlisted.length > 0 || sources.pruner.search.foundFor(run.key).length > 0;
}

/** A primary that is being deleted takes nothing back. A member that was down since a restore still has the old UID. */
function reportPredecessors<P extends KubernetesObject>(
  context: ClusterContext<P>,
  sources: MemberSources<P>,
): void {
  const owner = ownerValue(context.getPrimaryResource());
  for (const source of sources.objectSources) {
    const { name: dependent = '', resourceType: type, options } = source;
    if (options.deletionPolicy === 'Retain') continue;
    for (const { key, extracted } of source.markedFor(context.run.key)) {
      if (extracted.dependent !== dependent || extracted.markedOwner === owner) continue;
      const message =
        `${source.describe(key)} stays in the member "${context.member?.name}", because it was written for an ` +
        `earlier primary of this name, and never taken back. Delete it by hand if it is not needed.`;
      report(context, { type, key, dependent, outcome: 'kept', message });
    }
  }
}

function report<P extends KubernetesObject>(context: ClusterContext<P>, leftover: Leftover): void {
  (context[INTERNALS].runState.leftovers ??= []).push(leftover);
  reportOnce(context, leftover.outcome === 'kept' ? 'LeftoverKept' : 'PruneFailed', leftover.message);
}
