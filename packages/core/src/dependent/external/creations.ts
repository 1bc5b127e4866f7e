import type { KubernetesObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import { field } from '../../util/json.ts';
import type { ExternalRun } from './external-run.ts';
import { FailedCreations } from './failed-creations.ts';
import { IdempotentCreator } from './idempotent-creator.ts';
import { PendingOperation } from './operation.ts';
import { secretIn, withoutSecret } from './secret-fields.ts';
import { derivedKey, type CreatedRecord } from './state-format.ts';
import type { StateRecords } from './state-store.ts';

/** One run's creations, with or without `state`. */
export class Creations<R, D, P extends KubernetesObject> {
  /**
   * What this run has created without `state`, unless the answer was as desired. The key does not follow the spec, so
   * the service may have answered with a resource that an earlier call made from an older one. No poll would tell.
   */
  readonly mayBeReplayed = new Map<string, D>();
  readonly #run: ExternalRun<R, D, P>;
  /** Present with `state`. */
  readonly #creator: IdempotentCreator<R, D> | undefined;

  constructor(run: ExternalRun<R, D, P>, stateRecords: StateRecords | undefined) {
    this.#run = run;
    this.#creator =
      stateRecords &&
      new IdempotentCreator(stateRecords, run.context.clock, {
        create: (desired, key, isRepeat) => this.#send(desired, key, isRepeat),
        fetchOperation: (id) => run.calls.send((call) => run.options.fetchOperation?.(id, call)),
        stateOf: run.source.keyOf,
        onFailure: (id, desired, message) => this.noteFailure(id, desired, run.calls.redact(message)),
      });
  }

  /** Continues the creations that earlier runs have begun. Even an unwanted one must end, to show what to delete. */
  async continueUnfinished(): Promise<void> {
    const creator = this.#creator;
    if (!creator || this.#run.isObserveOnly) return;
    for (const id of creator.unfinished) await this.#createWithState(creator, id);
  }

  /** Creates a resource that no fetch shows, unless it may exist all the same, or is not ours to create. */
  async create(id: string, desired: D): Promise<void> {
    const run = this.#run;
    if (run.records.has(id) || run.imports.has(id) || run.isObserveOnly || run.unconfirmedFor > 0) return;
    if (!(await run.confirmPrimary())) return;
    const now = run.context.clock.now();
    const failure = run.remembered.failedCreations?.blocking(id, desired, now);
    if (failure) {
      run.source.triggerLater(run.primary, failure.retryAt - now);
      // The timer brings the next attempt, so retries of the run would be in vain.
      throw new TerminalError(
        `creating ${run.describe(id)} has failed, and will be tried again: ${failure.message}`,
      );
    }
    await (this.#creator ? this.#createWithState(this.#creator, id) : this.#createWithoutState(id, desired));
  }

  /** A creation has ended without a usable resource, so the next one has to wait. */
  noteFailure(id: string, desired: unknown, message: string): void {
    const { remembered, source, context } = this.#run;
    remembered.failedCreations ??= new FailedCreations(source.period);
    remembered.failedCreations.add(id, desired, message, context.clock.now());
  }

  async #createWithState(creator: IdempotentCreator<R, D>, id: string): Promise<void> {
    const run = this.#run;
    const result = await creator.create(id, run.desired.get(id));
    if (result === undefined || !run.desired.has(id)) return;
    run.did.add('created');
    // Later runs find the resource by a fetch alone, so it counts as there only once a fetch shows it.
    run.needsFetch = true;
    const record = run.records.get(id) as CreatedRecord;
    const fields = run.options.secret?.fields ?? [];
    record.secret = secretIn(result, fields);
    if (record.secret || fields.length === 0) run.remembered.failedCreations?.clear(id);
    else record.secret = {};
    run.createResults.keep(withoutSecret(result, fields), record);
  }

  async #createWithoutState(id: string, desired: D): Promise<void> {
    const run = this.#run;
    const { fieldManager } = run.context.configuration;
    const owner = { uid: run.primary.metadata.uid ?? '', fieldManager, dependent: run.source.name };
    const result = (await this.#send(desired, derivedKey(owner, id), true)) as R | void;
    run.did.add('created');
    run.records.set(id, { id, state: id });
    run.noteWrite(id, result);
    if (result != null) run.createResults.keep(result);
    const differences = result == null ? [] : await run.differences(id, desired);
    if (!differences) return;
    // A field that the answer merely lacks is no sign of an older resource.
    if (differences.length > 0 && differences.every((name) => field(result, name) == null)) return;
    this.mayBeReplayed.set(id, desired);
    run.needsFetch = true;
  }

  async #send(desired: D, idempotencyKey: string, isRepeat: boolean): Promise<R | PendingOperation | void> {
    const { options, calls } = this.#run;
    const answer = await calls.send((call) =>
      options.create?.(desired, { ...call, idempotencyKey, isRepeat }),
    );
    if (answer instanceof PendingOperation && !options.fetchOperation)
      throw new TypeError(
        'create() has returned a PendingOperation, so the dependent needs "fetchOperation".',
      );
    return answer;
  }
}
