import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { copyData, isPlainObject } from '../../source/external/data.ts';
import type { Clock } from '../../util/clock.ts';
import { TerminalError, toError } from '../../util/errors.ts';
import { field, jsonCopy, jsonEqual } from '../../util/json.ts';
import { expectedIn } from './missing-resources.ts';
import type { CreatedRecord, StateRecord } from './state-format.ts';
import type { Records, StateRecords } from './state-store.ts';

/**
 * Creates resources so that a crash cannot lose one. The intent is stored first, with an idempotency key. Whoever
 * finds an intent repeats the call, and so learns what it made.
 */
export class IdempotentCreator<R, D> {
  readonly #stateRecords: StateRecords;
  readonly #clock: Clock;
  readonly #stateOf: (resource: R) => string;
  readonly #send: (desired: D, key: string) => Promise<R | void>;

  constructor(
    stateRecords: StateRecords,
    clock: Clock,
    stateOf: (resource: R) => string,
    send: (desired: D, key: string) => Promise<R | void>,
  ) {
    this.#stateRecords = stateRecords;
    this.#clock = clock;
    this.#stateOf = stateOf;
    this.#send = send;
  }

  /** The ids of the resources whose creation was interrupted. */
  get unfinished(): string[] {
    return [...this.#stateRecords.records.values()].filter((record) => 'key' in record).map(({ id }) => id);
  }

  /** Returns what the service answered. Without `desired`, it only repeats what was sent before, which may make nothing. */
  async create(id: string, desired: D | undefined): Promise<R | undefined> {
    const { records } = this.#stateRecords;
    const known = records.get(id);
    const { key, attempts: earlier } = known && 'key' in known ? known : { key: randomUUID(), attempts: [] };
    // A service answers a known key only for the content that it first came with, and that may be any of these.
    const newest = desired === undefined ? [] : [toStorable(desired)];
    const attempts = [...newest, ...earlier.filter((attempt) => !jsonEqual(attempt, newest[0]))];
    records.set(id, { id, key, attempts });
    await this.#stateRecords.save();

    const errors: Error[] = [];
    for (const attempt of attempts) {
      let resource: R | void;
      try {
        resource = await this.#send(jsonCopy(attempt) as D, key);
      } catch (error) {
        errors.push(toError(error));
        continue;
      }
      const state: unknown = resource == null ? undefined : this.#stateOf(resource);
      if (typeof state !== 'string' || state === '')
        throw new TypeError(
          'With "state", create() must return the resource, and state.of() a string for it.',
        );
      records.set(id, { id, state, unseenSince: this.#clock.date().toISOString() });
      return resource as R;
    }
    const doubt = errors.find((error) => !(error instanceof TerminalError));
    if (doubt && desired === undefined) {
      throw new Error(
        `An unfinished create() has to be repeated to learn what to delete, but it fails: ${doubt.message}. ` +
          `If that means that nothing was created, have create() throw a TerminalError.`,
        { cause: doubt },
      );
    }
    if (doubt) throw doubt;
    records.delete(id);
    if (desired !== undefined) throw errors[0] as Error;
    return undefined;
  }
}

function toStorable(desired: unknown): unknown {
  const stored = jsonCopy(desired);
  if (isDeepStrictEqual(copyData(stored), copyData(desired))) return stored;
  throw new TerminalError(
    'With "state", desired() must return JSON, since it is stored: no Date, Map, Set or Buffer.',
  );
}

/** How much JSON one run may add to a state object, which holds 1 MiB. Further results stay in memory only. */
const MAX_STORED_BYTES = 256 * 1024;

/** What `create` has returned for one primary, by the key of each resource. */
export interface KeptResults {
  readonly byKey: Map<string, unknown>;
  /** Whether a whole workflow has had them. */
  isDelivered: boolean;
}

/** A resource as one run hands it out. */
export interface ResourceView<R> {
  readonly resource: R;
  /** What its ready postcondition is asked about. A field that only `create` returned may be outdated by now. */
  readonly observed: R;
  /** Whether `resource` is what `create` returned, though a fetch has since said otherwise. */
  readonly isOvertaken: boolean;
}

/**
 * One run's access to what `create` has returned. Some services show a value, such as an access key, in that response
 * alone. So it is kept until the dependents that need it have had their turn, which may be many runs later.
 */
export class CreateResults<R> {
  readonly #memory: { createResults?: KeptResults | undefined };
  readonly #keyOf: (resource: R) => string;
  readonly #createdNow = new Set<string>();
  #bytesLeft: number;

  /** `mayStore`: the state object is a Secret. `isRetry`: the run that had the results may have failed to use them. */
  constructor(
    memory: { createResults?: KeptResults | undefined },
    keyOf: (resource: R) => string,
    mayStore: boolean,
    isRetry: boolean,
  ) {
    this.#memory = memory;
    this.#keyOf = keyOf;
    this.#bytesLeft = mayStore ? MAX_STORED_BYTES : 0;
    if (memory.createResults?.isDelivered && !isRetry) memory.createResults = undefined;
  }

  get arePending(): boolean {
    return this.#memory.createResults?.isDelivered === false;
  }

  /** Keeps a result in memory, and in the resource's record if that is allowed, so that it outlasts a restart. */
  keep(result: R, record?: CreatedRecord): void {
    const key = this.#keyOf(result);
    const json = jsonOf(result);
    const parsed: unknown = json && JSON.parse(json);
    this.#createdNow.add(key);
    this.#remember(key, plainCopyOf(result) ?? parsed);
    if (!record || !json || Buffer.byteLength(json) > this.#bytesLeft) return;
    this.#bytesLeft -= Buffer.byteLength(json);
    record.createResult = parsed;
  }

  /** Takes each result out of its record if fetches show all its fields. Most do, and then cost no further write. */
  dropRedundant(records: Records, fetched: ReadonlyMap<string, R>): void {
    for (const record of expectedIn(records)) {
      const resource = fetched.get(record.id);
      if (record.createResult === undefined || resource === undefined) continue;
      if (isDeepStrictEqual(filledFrom(resource, record.createResult), resource))
        record.createResult = undefined;
    }
  }

  /** The run that created a resource gets what `create` returned. Later ones get from it only what fetches lack. */
  complete(fetched: R, record: StateRecord | undefined): ResourceView<R> {
    const key = this.#keyOf(fetched);
    const stored = record && 'state' in record ? record.createResult : undefined;
    const result = this.#memory.createResults?.byKey.get(key) ?? stored;
    if (stored !== undefined) this.#remember(key, result);
    const filled = filledFrom(fetched, result);
    if (!this.#createdNow.has(key)) return { resource: filled, observed: fetched, isOvertaken: false };
    const resource = filledFrom(copyData(result) as R, fetched);
    return {
      resource,
      observed: resource,
      isOvertaken: !isDeepStrictEqual(copyData(resource), copyData(filled)),
    };
  }

  markDelivered(): void {
    if (this.#memory.createResults) this.#memory.createResults.isDelivered = true;
  }

  #remember(key: string, result: unknown): void {
    const kept = (this.#memory.createResults ??= { byKey: new Map(), isDelivered: false });
    kept.byKey.set(key, result);
    kept.isDelivered = false;
  }
}

/** `resource`, with the fields of `other` that it lacks or has as `null`, at any depth. */
export function filledFrom<R>(resource: R, other: unknown): R {
  if (resource == null && other != null) return copyData(other) as R;
  if (!isPlainObject(resource) || !isPlainObject(other)) return resource;
  const keys = new Set([...Object.keys(resource), ...Object.keys(other)]);
  const fields = [...keys].map((key) => [key, filledFrom(field(resource, key), field(other, key))]);
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined)) as R;
}

// With `state`, `create` may return anything, such as an SDK's class instance. The resource exists by then, so neither
// of these two may throw.

function plainCopyOf(result: unknown): unknown {
  try {
    return copyData(result);
  } catch {
    return undefined;
  }
}

function jsonOf(result: unknown): string | undefined {
  try {
    return JSON.stringify(result);
  } catch {
    return undefined;
  }
}
