import type { ZodType } from 'zod';
import type { DependentResult } from '../../api/workflow.ts';
import type { Write } from '../../client/write.ts';
import { setCondition, type Condition } from '../../resource/conditions.ts';
import { field, isJsonObject, jsonEqual, type JsonObject } from '../../util/json.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { NOT_SELECTED_REASON } from '../../resource/stored-names.ts';

/** The reasons that the framework gives in `Ready`. They are stored in clusters, and tell the framework's condition from a user's. */
const REASONS = [
  'ReconcileSucceeded',
  'ReconcileFailed',
  'WaitingForDependents',
  'DependentFailed',
  'SpecInvalid',
  'CleanupPending',
  'CleanupFailed',
  'Paused',
  NOT_SELECTED_REASON,
] as const;

/** Whether the reason says that the controller is not looking, so that it knows nothing of the primary's state. */
function isUnattended(reason: string): boolean {
  return reason === 'Paused' || reason === NOT_SELECTED_REASON;
}

/** The reason and message of the `Ready` condition that a run results in. */
export interface ReadyReason {
  readonly reason: (typeof REASONS)[number];
  readonly message: string;
}

const MAX_MESSAGE = 2000;
const SUCCEEDED: ReadyReason = { reason: 'ReconcileSucceeded', message: '' };

/** The reason for a run that did not throw. It follows from the results of its dependents. */
export function readyReasonOf(results: Iterable<DependentResult>): ReadyReason {
  const pending: DependentResult[] = [];
  for (const result of results)
    if (result.state === 'waiting' || result.state === 'failed') pending.push(result);
  if (pending.length === 0) return SUCCEEDED;
  // Dependents finish in any order, and a message that varied with it would be written again and again.
  const message = pending
    .map(({ name, message: why }) => `${name}: ${why}`)
    .toSorted()
    .join('; ');
  if (pending.some(({ state }) => state === 'failed')) return { reason: 'ReconcileFailed', message };
  const isStalled = pending.some((result) => result.isStalled);
  return { reason: isStalled ? 'DependentFailed' : 'WaitingForDependents', message };
}

/** The `Ready` condition in a status of any shape. */
export function readyIn(status: unknown): Condition | undefined {
  return conditionsIn(status).find((condition) => condition.type === 'Ready');
}

/** Whether a run has set `Ready` itself. `initial` is the very object that it began with, and `base` is an untouched copy. */
export function setsOwnReady(
  ours: Condition | undefined,
  initial: Condition | undefined,
  base: Condition | undefined,
): boolean {
  if (!ours) return false;
  return !jsonEqual(ours, base) || (ours !== initial && isUsersOwn(ours));
}

/** Whether the condition is there, and has a reason that the framework never gives. */
export function isUsersOwn(ready: Condition | undefined): boolean {
  return ready !== undefined && !(REASONS as readonly string[]).includes(ready.reason);
}

/** Whether a write holds a `Ready` condition for the status: in an object, or as a value in a JSON Patch. */
export function writesReady({ verb, subresource, body }: Write): boolean {
  if (subresource !== 'status') return false;
  const statuses =
    verb === 'jsonPatch'
      ? (body as { value?: unknown }[]).flatMap(({ value }) => [value, { conditions: [value].flat() }])
      : [field(body, 'status')];
  return statuses.some((status) => readyIn(status) !== undefined);
}

function conditionsIn(status: unknown): Condition[] {
  const conditions = field(status, 'conditions');
  return Array.isArray(conditions) ? (conditions.filter(isJsonObject) as unknown as Condition[]) : [];
}

/** Keeps `observedGeneration` and the `Ready` condition, as far as a kind's status schema has room for them. */
export class ManagedStatus {
  readonly #hasObservedGeneration: boolean;
  /** The fields of a condition that the schema keeps. Empty if it has no conditions, or refuses ours. */
  readonly #conditionFields: readonly string[];

  readonly #successMessage: string;

  private constructor(shape: Record<string, ZodType | undefined>, successMessage: string) {
    this.#successMessage = successMessage;
    this.#hasObservedGeneration = shape.observedGeneration !== undefined;
    const sample = conditionFor(SUCCEEDED, 1, new Date(0));
    this.#conditionFields = Object.keys(
      readyIn({ conditions: shape.conditions?.safeParse([sample]).data }) ?? {},
    );
  }

  /** Whether a true `Ready` is stored with a message. */
  get hasSuccessMessage(): boolean {
    return this.#successMessage !== '' && this.#conditionFields.includes('message');
  }

  /** `undefined` if there is nothing to keep for this kind. */
  static of(type: ResourceType, successMessage = ''): ManagedStatus | undefined {
    const managed =
      type.origin === 'own' && type.status ? new ManagedStatus(type.status.shape, successMessage) : undefined;
    return managed && (managed.#hasObservedGeneration || managed.#conditionFields.length > 0)
      ? managed
      : undefined;
  }

  /**
   * The status to store: `merged`, with our fields. `stored` is the one that it replaces.
   * `generation` is the one that the run saw, which need not be the latest.
   */
  complete(
    merged: unknown,
    stored: unknown,
    run: { readyReason: ReadyReason; generation: number | undefined; setsOwnReady: boolean; now: Date },
  ): JsonObject | undefined {
    const status = { ...(merged as JsonObject | undefined) };
    const hasConditions = this.#conditionFields.length > 0;
    if (this.#hasObservedGeneration) {
      // With no condition to say otherwise, an observed generation would read as success.
      const isObserved =
        (hasConditions && !isUnattended(run.readyReason.reason)) ||
        ['ReconcileSucceeded', 'WaitingForDependents', 'DependentFailed'].includes(run.readyReason.reason);
      status.observedGeneration = isObserved ? run.generation : field(stored, 'observedGeneration');
    }
    if (hasConditions) {
      let conditions = conditionsIn(merged);
      if (!run.setsOwnReady) {
        const { reason } = run.readyReason;
        const message = reason === 'ReconcileSucceeded' ? this.#successMessage : run.readyReason.message;
        const whole = conditionFor({ reason, message }, run.generation, run.now);
        const ready = Object.fromEntries(
          this.#conditionFields.map((key) => [key, field(whole, key)]),
        ) as unknown as Condition;
        const index = conditions.findIndex(({ type }) => type === 'Ready');
        conditions = index < 0 ? [...conditions, ready] : conditions.with(index, ready);
      }
      status.conditions = conditions.map((condition) => keepTransitionTime(condition, stored));
    }
    return merged === undefined && jsonEqual(status, {}) ? undefined : status;
  }
}

function conditionFor(
  { reason, message }: ReadyReason,
  generation: number | undefined,
  now: Date,
): Condition {
  const carrier = {
    apiVersion: '',
    kind: '',
    metadata: { name: '', generation },
    status: { conditions: [] as Condition[] },
  };
  const shortened = message.length > MAX_MESSAGE ? `${message.slice(0, MAX_MESSAGE)}…` : message;
  setCondition(
    carrier,
    {
      type: 'Ready',
      status: isUnattended(reason) ? 'Unknown' : reason === 'ReconcileSucceeded',
      reason,
      message: shortened,
    },
    now,
  );
  return carrier.status.conditions[0] as Condition;
}

/** Keeps the stored time while the status is the same. Otherwise a condition that each run builds anew would cause a write each time. */
function keepTransitionTime(condition: Condition, stored: unknown): Condition {
  const since = conditionsIn(stored).find(
    ({ type, status }) => type === condition.type && status === condition.status,
  );
  return since?.lastTransitionTime
    ? { ...condition, lastTransitionTime: since.lastTransitionTime }
    : condition;
}
