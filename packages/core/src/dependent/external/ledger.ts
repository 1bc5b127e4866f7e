import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { TerminalError, toError } from '../../util/errors.ts';
import { jsonCopy, jsonEqual } from '../../util/json.ts';
import { copyData } from '../../source/external/data.ts';
import type { Clock } from '../../util/clock.ts';
import { expectedIn } from './missing-resources.ts';
import type { Journal, Records } from './state-store.ts';

/** The recorded ones among the resources, by id. */
export function pairUp<R>(
  records: Records,
  resources: R[],
  stateOf: (resource: R) => string,
): Map<string, R> {
  const byState = new Map(resources.map((resource) => [stateOf(resource), resource]));
  const paired = new Map<string, R>();
  for (const { id, state } of expectedIn(records))
    if (byState.has(state)) paired.set(id, byState.get(state) as R);
  return paired;
}

/**
 * Creates resources so that a crash cannot lose one. The intent is stored first, with an idempotency key. Whoever
 * finds an intent repeats the call, and so learns what it made.
 */
export class Ledger<R, D> {
  readonly #journal: Journal;
  readonly #clock: Clock;
  readonly #stateOf: (resource: R) => string;
  readonly #send: (desired: D, key: string) => Promise<R | void>;

  constructor(
    journal: Journal,
    clock: Clock,
    stateOf: (resource: R) => string,
    send: (desired: D, key: string) => Promise<R | void>,
  ) {
    this.#journal = journal;
    this.#clock = clock;
    this.#stateOf = stateOf;
    this.#send = send;
  }

  /** The ids of the resources whose creation was interrupted. */
  get unfinished(): string[] {
    return [...this.#journal.records.values()].filter((record) => 'key' in record).map(({ id }) => id);
  }

  /** Returns what the service answered. Without `desired`, it only repeats what was sent before, which may make nothing. */
  async create(id: string, desired: D | undefined): Promise<R | undefined> {
    const { records } = this.#journal;
    const known = records.get(id);
    const { key, attempts: earlier } = known && 'key' in known ? known : { key: randomUUID(), attempts: [] };
    // A service answers a known key only for the content that it first came with, and that may be any of these.
    const newest = desired === undefined ? [] : [toStorable(desired)];
    const attempts = [...newest, ...earlier.filter((attempt) => !jsonEqual(attempt, newest[0]))];
    records.set(id, { id, key, attempts });
    await this.#journal.save();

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
