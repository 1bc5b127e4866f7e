/** The changes that the server accepts for a bare Pod, but that take effect only in a new one. */
import type { KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { ROLLOUT_ANNOTATION } from '../../resource/stored-names.ts';
import { valueAt } from '../../util/json.ts';
import type { DependentEntry } from './dependent-source.ts';
import type { DesiredObject } from './desired-object.ts';
import { TerminalError } from '../../util/errors.ts';

interface ReplacementOptions {
  readonly onImmutableChange?: unknown;
  readonly rollOnChange?: unknown;
  readonly createOnly?: boolean | undefined;
}

/** Whether the kind is Kubernetes' own Pod. */
export function isPodType({ id }: ResourceType): boolean {
  return id === 'pods.v1';
}

/** Whether the dependent has been told that it may delete its Pods in order to update them. */
export function replacesPods(type: ResourceType, options: ReplacementOptions): boolean {
  const { onImmutableChange = 'report', rollOnChange, createOnly } = options;
  return isPodType(type) && !createOnly && (onImmutableChange !== 'report' || rollOnChange !== undefined);
}

/** Whether a Pod that should run for ever has ended, as after an eviction by its node. It never starts again. */
export function hasEnded(pod: KubernetesObject): boolean {
  const phase = valueAt(pod, ['status', 'phase']);
  const isService = (valueAt(pod, ['spec', 'restartPolicy']) ?? 'Always') === 'Always';
  return isService && (phase === 'Failed' || phase === 'Succeeded');
}

/**
 * Whether the inputs of `rollOnChange` have changed since the Pod started. The hash tells that from an edit of the
 * annotation, and from the adoption of a Pod that has none.
 */
export function hasOutdatedInputs(
  desired: DesiredObject,
  { extracted: { hash = desired.hash } }: DependentEntry<KubernetesObject>,
  pod: KubernetesObject,
): boolean {
  const inputs = desired.content.metadata.annotations?.[ROLLOUT_ANNOTATION];
  return (
    inputs !== undefined && hash !== desired.hash && inputs !== pod.metadata.annotations?.[ROLLOUT_ANNOTATION]
  );
}

/** The error for a Pod whose inputs have changed, but which may not be deleted. */
export function retainedPodError(subject: string): TerminalError {
  return new TerminalError(
    `The inputs of ${subject} have changed, but its deletionPolicy retains it, so it is not replaced. Delete it ` +
      `yourself, or give the dependent "prune: true", so that the policy applies only when the primary is deleted.`,
  );
}
