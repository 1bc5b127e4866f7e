import type { Trigger } from '../../api/context.ts';
import type { DependentResult } from '../../api/workflow.ts';
import type { JsonPatchOperation, Write } from '../../client/write.ts';
import type { ObservedRun } from '../../processing/run-observer.ts';
import { fromPointer } from '../../resource/json.ts';
import { shared } from '../../resource/shared-text.ts';
import type { RunResult } from './events.ts';

/** What a run came to. */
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
  /** A {@link RunSummary} as JSON. Most primaries have equal ones, and so share the text. */
  readonly summary: string;
  readonly wroteAt: number | undefined;
  /** A list of {@link WriteSummary} as JSON. */
  readonly writes: string | undefined;
}

const MAX_MESSAGE = 2000;
const MAX_FIELDS = 20;

/** The record of a run that has just ended. `previous` is the record that it replaces. */
export function recordOf(
  { run, workflow, copy }: ObservedRun,
  ending: Pick<RunSummary, 'phase' | 'result' | 'message'> & Pick<RunRecord, 'endedAt' | 'milliseconds'>,
  previous: RunRecord | undefined,
): RunRecord {
  const { phase, result, endedAt, milliseconds } = ending;
  const results = [...workflow.results.values()].toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const dependents = results.map(({ name, state, operation, message }) => ({
    name,
    state,
    operation,
    message: message?.slice(0, MAX_MESSAGE),
  }));
  const summary: RunSummary = {
    phase,
    triggers: run.triggers,
    result,
    message: ending.message?.slice(0, MAX_MESSAGE),
    dependents,
  };
  const writes: WriteSummary[] = [
    ...results
      .filter(({ operation }) => operation !== 'unchanged')
      .map(({ name, operation, changedFields }) => ({
        target: name,
        operation,
        fields: changedFields?.slice(0, MAX_FIELDS) ?? [],
      })),
    ...copy.ownWrites.map(({ write }) => ({
      target: 'primary',
      operation: 'updated',
      fields: fieldsOf(write),
    })),
  ];
  const kept = previous?.uid === run.uid ? previous : undefined;
  return {
    uid: run.uid,
    id: run.id,
    endedAt,
    milliseconds,
    summary: shared(JSON.stringify(summary)),
    wroteAt: writes.length > 0 ? endedAt : kept?.wroteAt,
    writes: writes.length > 0 ? shared(JSON.stringify(writes)) : kept?.writes,
  };
}

function fieldsOf({ verb, body }: Write): string[] {
  if (verb !== 'jsonPatch')
    return Object.keys(body as object).filter((key) => key !== 'apiVersion' && key !== 'kind');
  return (body as JsonPatchOperation[])
    .filter(({ op, path }) => op !== 'test' && path !== '/metadata/resourceVersion')
    .slice(0, MAX_FIELDS)
    .map(({ path }) => fromPointer(path).join('.'));
}
