/** What an external dependent is still waiting for when its run ends. */
import type { KubernetesObject } from '../../resource/object.ts';
import type { ExternalRun } from './external-run.ts';
import { expectedIn, nextLookFor } from './missing-resources.ts';
import type { CreatedRecord } from './state-format.ts';

/** The options that can keep a poll from causing the run in which a wait would end. */
const FILTERS = ['onAddFilter', 'onDeleteFilter', 'genericFilter'] as const;

/** Says what the service has yet to do or to show, and schedules a run in case no poll causes one. */
export function awaitService<R, D, P extends KubernetesObject>(
  run: ExternalRun<R, D, P>,
): string | undefined {
  if (run.hasLostPrimary) return 'its primary is being deleted';
  const { source, primary } = run;
  const missing = expectedIn(run.records).filter(({ id }) => !run.actual.has(id));
  for (const record of missing)
    source.triggerLater(primary, nextLookFor(record, run.context.clock.date(), source.gracePeriod));

  // Neither another primary's state nor an operation is polled.
  const unpolled = describeContested(run) ?? describeUnfinished(run);
  const waitingFor =
    unpolled ??
    (missing[0] ? describeMissing(run, missing[0]) : (describeMismatch(run) ?? awaitConfirmation(run)));
  if (unpolled || (waitingFor && FILTERS.some((name) => run.options[name] !== undefined)))
    source.triggerLater(primary, source.period);
  return waitingFor;
}

/** Neither a creation nor the end of a cleanup can be undone, so both wait for a later fetch. */
function awaitConfirmation<R, D, P extends KubernetesObject>(run: ExternalRun<R, D, P>): string | undefined {
  if (run.unconfirmedFor === 0) return undefined;
  const id = [...run.desired.keys()].find((one) => !run.actual.has(one));
  if (id === undefined && !run.context.getPrimaryResource().metadata.deletionTimestamp) return undefined;
  run.source.triggerLater(run.primary, run.unconfirmedFor);
  const shown = id === undefined ? 'nothing' : `nothing of ${run.describe(id)}`;
  return `the first fetches of this process show ${shown}, which may be a stale read`;
}

/** Names a desired resource that another primary manages. */
function describeContested<R, D, P extends KubernetesObject>(run: ExternalRun<R, D, P>): string | undefined {
  for (const id of run.desired.keys()) {
    const other = run.imports.otherManagerOf(id);
    if (!other) continue;
    return run.records.has(id)
      ? `${other} manages ${run.describe(id)} too, so neither changes it. Delete one of the two, which keeps the resource`
      : `"${run.imports.stateOf(id)}" is not imported, because ${other} manages it`;
  }
  return undefined;
}

/** Names a resource whose creation has begun. */
function describeUnfinished<R, D, P extends KubernetesObject>(run: ExternalRun<R, D, P>): string | undefined {
  const begun = run.isObserveOnly ? undefined : [...run.records.values()].find((record) => 'key' in record);
  return begun && `${run.describe(begun.id)} is still being created`;
}

/** Says why no fetch shows a recorded resource. */
function describeMissing<R, D, P extends KubernetesObject>(
  run: ExternalRun<R, D, P>,
  { id, deleting, unseenSince }: CreatedRecord,
): string {
  const subject = run.describe(id);
  if (deleting && run.desired.has(id)) return `${subject} has been deleted, to be created anew`;
  return unseenSince || run.did.has('created')
    ? `${subject} has been created, but no fetch shows it yet`
    : `no fetch shows ${subject} any more, which may be a stale read`;
}

/** Names a resource that lingers, or a desired one that does not exist and must not be created. */
function describeMismatch<R, D, P extends KubernetesObject>(run: ExternalRun<R, D, P>): string | undefined {
  const [lingering] = run.surplus;
  if (lingering) return `${run.describe(lingering[0])} is still being deleted`;
  const id = [...run.desired.keys()].find((one) => !run.actual.has(one));
  if (id === undefined) return undefined;
  if (run.imports.has(id)) return `the service has no "${run.imports.stateOf(id)}" to import`;
  return run.isObserveOnly ? `${run.describe(id)} does not exist, and is only observed` : undefined;
}
