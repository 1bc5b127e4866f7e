import type { Condition } from '../../resource/conditions.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { field, valueAt } from '../../util/json.ts';

/** Text says what an object is waiting for, and `failure` why waiting will not help. A ready object has neither. */
export type Verdict = string | { readonly failure: string } | undefined | false;

/** Judges the objects of one kind. */
export type Check = (object: KubernetesObject) => Verdict;

/** Checks by `<kind>.<group>`. The kind `*` stands for the other kinds of a group. */
export type Checks = Readonly<Record<string, Check | undefined>>;

/** A value in an object's `spec`. */
export const spec = (object: unknown, ...path: string[]): unknown => valueAt(object, ['spec', ...path]);

/** A value in an object's `status`. */
export const status = (object: unknown, ...path: string[]): unknown => valueAt(object, ['status', ...path]);

/** The items of what should be a list. Other projects' objects may have anything in its place. */
export const itemsOf = (list: unknown): unknown[] => (Array.isArray(list) ? list : []);

/** The value, if it is text. */
export const textOf = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);

/** Turns a message, if there is one, into the verdict that waiting will not help. */
export const failed = (text: string | undefined | false): Verdict => (text ? { failure: text } : undefined);

/** A condition of anything that has a list of them, such as a status. */
export function conditionIn(holder: unknown, type: string): Partial<Condition> | undefined {
  return itemsOf(field(holder, 'conditions')).find((item) => field(item, 'type') === type) as
    Partial<Condition> | undefined;
}

/** The message of a condition, if it has this status. */
export function messageIf(condition: Partial<Condition> | undefined, value: string): string | false {
  return (
    condition?.status === value && (condition.message || condition.reason || `${condition.type} is ${value}`)
  );
}

/** The message of one of an object's conditions, if it has this status. */
export function conditionMessage(object: KubernetesObject, type: string, value: string): string | false {
  return messageIf(conditionIn(status(object), type), value);
}

/** Says why a condition is not true. */
export function lacking(object: KubernetesObject, type: string): string | false {
  return (
    conditionIn(status(object), type)?.status !== 'True' &&
    (conditionMessage(object, type, 'False') || `it is not ${type.toLowerCase()} yet`)
  );
}

/** A reason to wait if the observed generation is earlier than the object's. A controller need not report one. */
export function outdated({ metadata }: KubernetesObject, observed: unknown): string | false {
  return (
    typeof observed === 'number' &&
    observed < (metadata.generation ?? 0) &&
    'its controller has not seen the latest change yet'
  );
}

/** The first failure, or else the first reason to wait. */
export function worstOf(verdicts: readonly Verdict[]): Verdict {
  return verdicts.find((verdict) => typeof verdict === 'object') ?? verdicts.find(Boolean);
}

/** Names the part that a verdict is about. */
export function about(part: string, verdict: Verdict): Verdict {
  if (!verdict) return undefined;
  return typeof verdict === 'string' ? `${part}: ${verdict}` : { failure: `${part}: ${verdict.failure}` };
}
