import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { copyData } from '../../source/external/data.ts';
import type { Clock } from '../../util/clock.ts';
import { retryAfterOf, TerminalError, toError } from '../../util/errors.ts';
import { jsonCopy, jsonEqual } from '../../util/json.ts';
import { PendingOperation, type OperationStatus } from './operation.ts';
import type { PendingRecord } from './state-format.ts';
import type { StateRecords } from './state-store.ts';

/** What an {@link IdempotentCreator} needs of the dependent. */
export interface CreationSteps<R, D> {
  create(desired: D, idempotencyKey: string, isRepeat: boolean): Promise<R | PendingOperation | void>;
  fetchOperation(id: string): Promise<OperationStatus<R> | undefined>;
  stateOf(resource: R): string;
  /** An operation that was begun for `desired` has ended, and made nothing. */
  onFailure(id: string, desired: unknown, message: string): void;
}

/**
 * Creates resources so that a crash cannot lose one. The intent is stored first, with an idempotency key. Whoever
 * finds an intent repeats the call, or asks about its operation, and so learns what it made.
 */
export class IdempotentCreator<R, D> {
  readonly #stateRecords: StateRecords;
  readonly #clock: Clock;
  readonly #steps: CreationSteps<R, D>;

  constructor(stateRecords: StateRecords, clock: Clock, steps: CreationSteps<R, D>) {
    this.#stateRecords = stateRecords;
    this.#clock = clock;
    this.#steps = steps;
  }

  /** The ids of the resources whose creation was interrupted, or is an operation that has not been seen to end. */
  get unfinished(): string[] {
    return [...this.#stateRecords.records.values()].filter((record) => 'key' in record).map(({ id }) => id);
  }

  /**
   * Begins or continues a creation, and returns the resource once there is one. Without `desired`, it only repeats what was
   * sent before. If that has made nothing, the record is dropped, and the caller may begin again under a new key.
   */
  async create(id: string, desired: D | undefined): Promise<R | undefined> {
    const { records } = this.#stateRecords;
    const known = records.get(id);
    const earlier = known && 'key' in known ? known : undefined;
    if (earlier?.operation !== undefined) {
      const status = await this.#steps.fetchOperation(earlier.operation);
      if (status) return this.#follow(earlier, status);
    }
    // A service answers a known key only for the content that it first came with, and that may be any of these.
    const newest = desired === undefined || earlier?.operation !== undefined ? [] : [toStorable(desired)];
    const older = earlier?.attempts.filter((attempt) => !jsonEqual(attempt, newest[0])) ?? [];
    const record = { ...earlier, id, key: earlier?.key ?? randomUUID(), attempts: [...newest, ...older] };
    records.set(id, record);
    await this.#stateRecords.save();

    const errors: Error[] = [];
    for (const attempt of record.attempts) {
      let answer: R | PendingOperation | void;
      try {
        answer = await this.#steps.create(jsonCopy(attempt) as D, record.key, earlier !== undefined);
      } catch (error) {
        errors.push(toError(error));
        if (retryAfterOf(error) > 0 && !(error instanceof TerminalError)) break;
        continue;
      }
      if (!(answer instanceof PendingOperation)) return this.#record(id, answer);
      records.set(id, { id, key: record.key, attempts: [attempt], operation: answer.id });
      return undefined;
    }
    const doubt = errors.find((error) => !(error instanceof TerminalError));
    if (doubt && desired === undefined) {
      throw new Error(
        `An earlier create() was interrupted. The cleanup has repeated it to learn what to delete, and that has failed: ${doubt.message}. ` +
          `If that means that nothing was created, have create() throw a TerminalError.`,
        { cause: doubt },
      );
    }
    if (doubt) throw doubt;
    records.delete(id);
    // A corrected spec may have been refused only because the key had been used for the earlier one.
    if (desired !== undefined && older.length === 0) throw errors[0] as Error;
    return undefined;
  }

  #follow({ id, attempts }: PendingRecord, status: OperationStatus<R>): R | undefined {
    if (status.state === 'running') return undefined;
    if (status.state === 'succeeded') return this.#record(id, status.resource);
    if (status.state !== 'failed')
      throw new TypeError(
        `fetchOperation() must return the state 'running', 'succeeded' or 'failed', or nothing.`,
      );
    this.#stateRecords.records.delete(id);
    this.#steps.onFailure(id, attempts[0], status.message);
    return undefined;
  }

  #record(id: string, resource: R | void): R {
    const state: unknown = resource == null ? undefined : this.#steps.stateOf(resource);
    if (typeof state !== 'string' || state === '')
      throw new TypeError(
        'With "state", create() or its operation must return the resource, and state.of() a string for it.',
      );
    this.#stateRecords.records.set(id, { id, state, unseenSince: this.#clock.date().toISOString() });
    return resource as R;
  }
}

function toStorable(desired: unknown): unknown {
  const stored = jsonCopy(desired);
  if (isDeepStrictEqual(copyData(stored), copyData(desired))) return stored;
  throw new TerminalError(
    'With "state", desired() must return JSON, since it is stored: no Date, Map, Set or Buffer.',
  );
}
