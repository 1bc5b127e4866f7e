import type { Trigger } from '../api/context.ts';
import { INTERNALS } from '../api/run-internals.ts';
import type { DependentResult } from '../api/workflow.ts';
import type { JsonPatchOperation, Write } from '../client/write.ts';
import type { ObservedRun } from '../controller/run/run-observer.ts';
import { fromPointer } from '../util/json.ts';
import { shared } from '../util/text.ts';
import type { RunResult } from './events.ts';

/** How a run ended, and what became of each dependent. */
export interface RunSummary {
  readonly phase: 'reconcile' | 'cleanup';
  readonly triggers: readonly Trigger[];
  readonly result: RunResult;
  /** Why it failed, or what is invalid. */
  readonly message?: string | undefined;
  readonly dependents: readonly Pick<DependentResult, 'name' | 'state' | 'operation' | 'message'>[];
}

/** One write of a run. It names fields, and never holds their values. */
export interface WriteSummary {
  /** A dependent's name, or `primary`. */
  readonly target: string;
  readonly operation: string;
  readonly fields: readonly string[];
}

/** The last run of a primary, and the last that wrote anything. Times are in milliseconds since 1970. */
export interface RunRecord {
  readonly uid: string;
  readonly id: number;
  readonly endedAt: number;
  readonly milliseconds: number;
  /** A {@link RunSummary} as JSON. Most primaries have equal summaries, which then share one string in memory. */
  readonly summary: string;
  readonly wroteAt: number | undefined;
  /** A list of {@link WriteSummary} as JSON. */
  readonly writes: string | undefined;
}

const MAX_MESSAGE = 2000;
const MAX_FIELDS = 20;

type RunEnd = Pick<RunSummary, 'phase' | 'result' | 'message'> & Pick<RunRecord, 'endedAt' | 'milliseconds'>;

/** The record of a run that has just ended. `previous` is the record that it replaces. */
export function recordOf(observed: ObservedRun, end: RunEnd, previous: RunRecord | undefined): RunRecord {
  const { run, copy } = observed;
  const summary = summarize(observed, end);
  const hasWritten =
    copy.ownWrites.length > 0 || summary.dependents.some(({ operation }) => operation !== 'unchanged');
  const kept = previous?.uid === run.uid ? previous : undefined;
  return {
    uid: run.uid,
    id: run.id,
    endedAt: end.endedAt,
    milliseconds: end.milliseconds,
    summary: shared(JSON.stringify(summary)),
    wroteAt: hasWritten ? end.endedAt : kept?.wroteAt,
    writes: hasWritten ? shared(JSON.stringify(writesOf(observed))) : kept?.writes,
  };
}

/** The results of the run's dependents, and one for each object of a removed dependent that it has dealt with. */
function resultsOf(
  observed: ObservedRun,
): Pick<DependentResult, 'name' | 'state' | 'operation' | 'message' | 'changedFields'>[] {
  const leftovers = (observed[INTERNALS].runState.leftovers ?? []).map(
    ({ dependent: name, outcome, message }) =>
      outcome === 'pruned'
        ? ({ name, state: 'absent', operation: 'deleted', message, changedFields: undefined } as const)
        : ({ name, state: 'inactive', operation: 'unchanged', message, changedFields: undefined } as const),
  );
  return [
    ...observed.workflow.results.values(),
    ...(observed[INTERNALS].runState.inMembers ?? []),
    ...leftovers,
  ];
}

function summarize(observed: ObservedRun, { phase, result, message }: RunEnd): RunSummary {
  const dependents = resultsOf(observed).map(({ name, state, operation, message: why }) => ({
    name,
    state,
    operation,
    message: why?.slice(0, MAX_MESSAGE),
  }));
  return {
    phase,
    triggers: observed.run.triggers,
    result,
    message: message?.slice(0, MAX_MESSAGE),
    dependents: dependents.sort(byName),
  };
}

function writesOf(observed: ObservedRun): WriteSummary[] {
  const written = resultsOf(observed).filter(({ operation }) => operation !== 'unchanged');
  return [
    ...written.toSorted(byName).map(({ name, operation, changedFields }) => ({
      target: name,
      operation,
      fields: changedFields?.slice(0, MAX_FIELDS) ?? [],
    })),
    ...observed.copy.ownWrites.map(({ write }) => ({
      target: 'primary',
      operation: 'updated',
      fields: fieldsOf(write),
    })),
  ];
}

function byName(a: { name: string }, b: { name: string }): number {
  return a.name < b.name ? -1 : 1;
}

function fieldsOf({ verb, body }: Write): string[] {
  if (verb !== 'jsonPatch')
    return Object.keys(body as object).filter((key) => key !== 'apiVersion' && key !== 'kind');
  return (body as JsonPatchOperation[])
    .filter(({ op, path }) => op !== 'test' && path !== '/metadata/resourceVersion')
    .slice(0, MAX_FIELDS)
    .map(({ path }) => fromPointer(path).join('.'));
}
