/** `importId` and `observeOnly`: resources that exist already, and resources that must not be written to. */
import type { KubernetesObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import type { ExternalRun } from './external-run.ts';
import { expectedIn } from './missing-resources.ts';
import type { CreatedRecord } from './state-format.ts';

/** Whether the primary's resources may only be fetched. */
export function isObserveOnly<P>(
  { observeOnly = false }: { readonly observeOnly?: boolean | ((primary: P) => boolean) | undefined },
  primary: P,
): boolean {
  const answer: unknown = typeof observeOnly === 'function' ? observeOnly(primary) : observeOnly;
  if (typeof answer === 'boolean') return answer;
  throw new TerminalError('observeOnly() must return true or false, so nothing was written.');
}

/** One run's imports. An import can name a resource that another primary has, so this also keeps the two apart. */
export class Imports<R, D, P extends KubernetesObject> {
  readonly #run: ExternalRun<R, D, P>;
  /** What `importId` names, by the id of each desired resource that is to be imported. */
  readonly #states = new Map<string, string>();

  constructor(run: ExternalRun<R, D, P>) {
    this.#run = run;
    const { options, primary, desired } = run;
    for (const [id, one] of options.importId ? desired : []) {
      const state: unknown = options.importId?.(primary, one);
      if (state === undefined) continue;
      // Taking an empty id for none would create a resource where the user expects an existing one.
      if (typeof state !== 'string' || state === '')
        throw new TerminalError(
          'importId() must return a string that is not empty, or undefined to create a resource.',
        );
      this.#states.set(id, state);
    }
  }

  has(id: string): boolean {
    return this.#states.has(id);
  }

  /** What `importId` names for an id. */
  stateOf(id: string): string | undefined {
    return this.#states.get(id);
  }

  /** The imports that no other primary manages. */
  get available(): CreatedRecord[] {
    return [...this.#states].filter(([id]) => !this.otherManagerOf(id)).map(([id, state]) => ({ id, state }));
  }

  /** Whether {@link record} has nothing to do, and nothing to refuse. */
  get areRecorded(): boolean {
    return !this.#conflict && this.#unrecorded.length === 0;
  }

  /** Records the imports that the last fetch has shown. */
  async record(): Promise<void> {
    const run = this.#run;
    const conflict = this.#conflict;
    if (conflict) throw conflict;
    for (const [id, state] of this.#unrecorded) {
      run.source.store?.requireOthersKnown(run.primary);
      // Nothing is awaited between the second check and the record, so of two runs side by side only one imports.
      if (!(await run.confirmPrimary()) || this.otherManagerOf(id)) {
        run.actual.delete(id);
        continue;
      }
      // It may only be changing its id, and then keeps the values that are in use.
      const { secret } = expectedIn(run.records).find((record) => record.state === state) ?? {};
      run.records.set(id, { id, state, imported: true, secret });
      const message = `${run.source.name}: "${state}" has been imported.`;
      run.context.recordEvent({ reason: 'ExternalResourceImported', message });
    }
  }

  /**
   * Another primary that manages the resource which this one has, or would import, under an id. Two have one on record
   * only after a restore, or after imports at the same moment in two shards. Neither changes or deletes it then.
   */
  otherManagerOf(id: string): string | undefined {
    const { options, isObserveOnly: isObserved, records, source, primary } = this.#run;
    if (!options.importId || isObserved) return undefined;
    const record = records.get(id) ?? { state: this.#states.get(id), imported: true };
    if (!('state' in record) || record.state === undefined) return undefined;
    return source.otherManagerOf(primary, { state: record.state, imported: record.imported });
  }

  /** Gives up the record of an unwanted resource if another id or primary still has that resource, and tells if so. */
  leaveToOthers(id: string): boolean {
    const run = this.#run;
    if (!run.options.importId) return false;
    run.source.store?.requireOthersKnown(run.primary);
    const { state } = run.records.get(id) as CreatedRecord;
    const hasOtherId = expectedIn(run.records).some((record) => record.state === state && record.id !== id);
    const other = this.otherManagerOf(id);
    if (!hasOtherId && !other) return false;
    run.records.delete(id);
    run.actual.delete(id);
    if (hasOtherId) return true;
    const message = `${run.source.name}: ${run.describe(id)} is not deleted, because ${other} manages it too.`;
    run.context.recordEvent({ reason: 'ExternalResourceShared', message });
    return true;
  }

  /** The imports that fetches show and that have no record yet. What is only observed needs none. */
  get #unrecorded(): [id: string, state: string][] {
    const { isObserveOnly: isObserved, actual, records } = this.#run;
    return isObserved ? [] : [...this.#states].filter(([id]) => actual.has(id) && !records.has(id));
  }

  /** The error for an import in place of a recorded resource, which would then have to be deleted or left behind. */
  get #conflict(): Error | undefined {
    for (const [id, state] of this.#states) {
      const record = this.#run.records.get(id);
      if (record && 'state' in record && record.state !== state)
        return new TerminalError(
          `"${state}" cannot be imported, because this primary already manages "${record.state}". Undo the change ` +
            `to the import id, and import the resource into a new primary with another name.`,
        );
    }
    return undefined;
  }
}
