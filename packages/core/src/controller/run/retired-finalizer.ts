import { warnOnPrimary } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError } from '../../client/errors.ts';
import { KubernetesDependentSource } from '../../dependent/kubernetes/dependent-source.ts';
import { isCollected } from '../../dependent/kubernetes/owner.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { qualifiedName } from '../../resource/resource-type.ts';
import type { RunContext } from './run-context.ts';

/**
 * Takes our finalizer off a live primary at the end of a successful run, in a controller that does not put it on every
 * primary. It stays if this one may still need it, for an object that the garbage collector does not reach.
 */
export async function releaseRetiredFinalizer<P extends KubernetesObject>(
  context: RunContext<P>,
  hasWorkflow: boolean,
): Promise<void> {
  const { runState, primaryState, sources } = internalsOf(context);
  if (runState.needsFinalizer || primaryState.isFinalizerStuck) return;
  const { result } = context.workflow;
  // A dependent that was not reached, or whose kind is not watched just now, may have objects that we cannot see.
  if (hasWorkflow && (!result?.isComplete || result.dependents.some(({ state }) => state === 'inactive')))
    return;
  const primary = context.getPrimaryResource();
  for (const source of hasWorkflow ? sources : []) {
    if (!(source instanceof KubernetesDependentSource) || source.options.deletionPolicy === 'Retain')
      continue;
    if (source.objectsOf(primary).some(({ key }) => !isCollected(source.options, primary, key))) return;
  }
  try {
    await context.removeFinalizer();
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    primaryState.isFinalizerStuck = true;
    const { finalizerName, resource } = context.configuration;
    const message =
      `The finalizer "${finalizerName}" is no longer needed, but the operator may not remove it, so a deletion ` +
      `would hang. Grant "patch" on ${qualifiedName(resource)} for one release.`;
    warnOnPrimary(context, 'FinalizerNotReleased', message);
  }
}
