import type { KubernetesObject } from '../resource/object.ts';
import { PAUSED_ANNOTATION } from '../resource/stored-names.ts';
import { TerminalError } from '../util/errors.ts';
import type { ResolvedConfiguration } from './options.ts';

/**
 * Whether the controller must leave the primary alone. The annotation counts only on a kind that the operator defines.
 * On any other, whoever may edit the object could switch off what the operator enforces on it.
 */
export function isPaused<P extends KubernetesObject>(
  { paused, resource }: ResolvedConfiguration<P>,
  primary: P,
): boolean {
  if (!paused)
    return resource.origin === 'own' && primary.metadata.annotations?.[PAUSED_ANNOTATION] === 'true';
  const answer: unknown = paused(primary);
  if (typeof (answer ?? false) === 'boolean') return answer === true;
  throw new TerminalError('The option "paused" must return true or false, and cannot be async.');
}

/** What the `Ready` condition, the Event, `explain` and `plan` say of a paused primary. */
export function pauseMessage<P extends KubernetesObject>(
  { paused }: ResolvedConfiguration<P>,
  isMarked: boolean,
): string {
  const effect = isMarked ? 'its deletion waits' : 'it is not reconciled';
  return paused
    ? `It is paused, so ${effect} until it is resumed.`
    : `It is paused, so ${effect} until the annotation ${PAUSED_ANNOTATION} is removed.`;
}
