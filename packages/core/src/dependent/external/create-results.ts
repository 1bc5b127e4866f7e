import { isDeepStrictEqual } from 'node:util';
import { copyData, isPlainObject } from '../../source/external/data.ts';
import { field } from '../../util/json.ts';
import { expectedIn } from './missing-resources.ts';
import type { CreatedRecord, StateRecord } from './state-format.ts';
import type { Records } from './state-source.ts';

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
