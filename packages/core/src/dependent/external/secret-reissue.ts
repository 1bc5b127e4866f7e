/** Gets new values for the `secret` fields of a resource whose record lacks them. */
import type { KubernetesObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import { isEmpty } from '../../util/json.ts';
import type { Creations } from './creations.ts';
import type { ExternalRun } from './external-run.ts';
import { secretIn } from './secret-fields.ts';
import type { CreatedRecord } from './state-format.ts';

/** Whether the resource exists, and its record lacks a value. */
export function lacksSecret<R, D, P extends KubernetesObject>(
  run: ExternalRun<R, D, P>,
  id: string,
): boolean {
  const fields = run.options.secret?.fields;
  if (!fields || run.isObserveOnly || !run.actual.has(id)) return false;
  const record = run.records.get(id);
  return record !== undefined && 'state' in record && !secretIn(record.secret ?? {}, fields);
}

/** Calls `reissue`. If that has no new values, a resource that nobody can have used is deleted, to be created anew. */
export async function reissueSecret<R, D, P extends KubernetesObject>(
  run: ExternalRun<R, D, P>,
  creations: Creations<R, D, P>,
  id: string,
): Promise<void> {
  const { secret } = run.options;
  if (!secret) return;
  const record = run.records.get(id) as CreatedRecord;
  const fields = `"${secret.fields.join('", "')}"`;
  const answer = await run.calls.send((call) => secret.reissue(run.actual.get(id) as R, call));
  if (answer != null) {
    const values = secretIn(answer, secret.fields);
    if (!values || run.source.keyOf(answer) !== record.state)
      throw new TerminalError(`secret.reissue() must return the same resource with ${fields}, or nothing.`);
    record.secret = values;
    run.did.add('updated');
    return;
  }
  const wasNeverUsable = !record.imported && record.secret !== undefined && isEmpty(record.secret);
  if (!wasNeverUsable || !run.options.delete) {
    const reason = wasNeverUsable ? 'the dependent has no "delete"' : 'it may be in use';
    throw new TerminalError(
      `${run.describe(id)} has no ${fields} on record, and secret.reissue() has returned none. It is not replaced, ` +
        `because ${reason}. To get a new one, delete it in the service${record.imported ? ', and remove the import id' : ''}.`,
    );
  }
  await run.delete(id);
  run.actual.delete(id);
  creations.noteFailure(id, run.desired.get(id), 'its secret fields were lost, so it was deleted');
  run.source.triggerLater(run.primary, run.source.period);
}
