import { cutToBytes } from '../util/text.ts';
import type { KubernetesObject } from './object.ts';

/** One aspect of an object's state, in the standard shape of Kubernetes. */
export interface Condition {
  /** Such as `Ready`. */
  type: string;
  status: 'True' | 'False' | 'Unknown';
  /** The cause, as one CamelCase word. */
  reason: string;
  message: string;
  /** When `status` last changed. */
  lastTransitionTime: string;
  /** The generation that the condition speaks of. */
  observedGeneration?: number | undefined;
}

/** What `setCondition` takes. */
export interface ConditionUpdate {
  type: string;
  status: boolean | Condition['status'];
  reason: string;
  message?: string | undefined;
}

/** An object that can have conditions. A status schema without `conditions` does not fit: the server would drop them. */
export interface WithConditions extends KubernetesObject {
  status?:
    | { conditions?: { type: string; status: string; lastTransitionTime?: string | undefined }[] | undefined }
    | undefined;
}

type ConditionOf<T> = T extends { status?: { conditions?: (infer Item)[] | undefined } | undefined }
  ? unknown extends Item
    ? Condition
    : Item
  : Condition;

/** The limit that Kubernetes sets for a condition's message. */
export const MAX_CONDITION_MESSAGE_BYTES = 32_768;

/** The object's condition of this type. Works on any kind that has `status.conditions`. */
export function getCondition<T extends KubernetesObject>(
  object: T | undefined,
  type: string,
): ConditionOf<T> | undefined {
  const conditions = (object as WithConditions | undefined)?.status?.conditions;
  return conditions?.find((condition) => condition.type === type) as ConditionOf<T> | undefined;
}

/** Whether the object has this condition with the status `True`, for whichever generation. */
export function isConditionTrue(object: KubernetesObject | undefined, type: string): boolean {
  return getCondition(object, type)?.status === 'True';
}

/**
 * Sets a condition in `object.status.conditions`, for the object's current generation.
 * `lastTransitionTime` moves only if the status changes. A message above 32 KiB is cut.
 *
 * @example
 * ```ts
 * import { setCondition } from '@steersman/core';
 * import { Service } from '@steersman/core/kinds';
 *
 * declare const service: Service;
 * setCondition(service, { type: 'Balanced', status: true, reason: 'AddressAssigned' });
 * ```
 */
export function setCondition(object: WithConditions, update: ConditionUpdate, now: Date = new Date()): void {
  const { type, reason, message = '' } = update;
  const status = typeof update.status === 'string' ? update.status : update.status ? 'True' : 'False';
  const { generation } = object.metadata;
  const conditions = object.status?.conditions ?? [];
  const previous = conditions.find((condition) => condition.type === type);
  const unchangedSince = previous?.status === status ? previous.lastTransitionTime : undefined;
  // Always a new object, even with equal content: its identity shows that this run set the condition.
  const condition: Condition = {
    type,
    status,
    reason,
    message: withinLimit(message),
    lastTransitionTime: unchangedSince ?? now.toISOString().replace(/\.\d+Z$/, 'Z'),
    ...(generation !== undefined && { observedGeneration: generation }),
  };
  (object.status ??= {}).conditions = previous
    ? conditions.with(conditions.indexOf(previous), condition)
    : [...conditions, condition];
}

/** Takes the condition of this type out of `object.status.conditions`, if it is there. */
export function removeCondition(object: WithConditions, type: string): void {
  const { status } = object;
  if (status?.conditions)
    status.conditions = status.conditions.filter((condition) => condition.type !== type);
}

/** The text as the server will store it, so that setting it again changes nothing. Built-in kinds count bytes. */
function withinLimit(message: string): string {
  const bytes = Buffer.from(message);
  if (bytes.length <= MAX_CONDITION_MESSAGE_BYTES) return bytes.toString();
  return `${cutToBytes(message, MAX_CONDITION_MESSAGE_BYTES - Buffer.byteLength('…'))}…`;
}
