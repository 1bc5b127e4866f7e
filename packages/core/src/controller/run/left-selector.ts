import { parseSelectors } from '../../cache/selectors.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { NOT_SELECTED_REASON } from '../../resource/stored-names.ts';
import { field } from '../../util/json.ts';
import type { ManagedStatus } from '../status/managed-status.ts';
import type { RunContext } from './run-context.ts';

/**
 * Says on a primary that has vanished from the watch, but still exists, that nothing keeps it in order any more.
 * If it still matches the controller's own selectors, it has only moved to another shard, and nothing is said.
 */
export async function reportLeftSelector<P extends KubernetesObject>(
  context: RunContext<P>,
  live: P,
  managed: ManagedStatus | undefined,
): Promise<void> {
  const { resource: type, name, labelSelector, fieldSelector, finalizerName } = context.configuration;
  const selects = parseSelectors({ type, labelSelector, fieldSelector });
  if (selects(live)) return;
  const selector = [labelSelector, fieldSelector].filter(Boolean).join(',');
  const message =
    `It no longer matches the selector "${selector}", so the controller "${name}" does not reconcile it.` +
    (live.metadata.finalizers?.includes(finalizerName)
      ? ' Its deletion would wait until it matches again.'
      : '');
  const readyReason = { reason: NOT_SELECTED_REASON, message } as const;
  const change = (primary: P): void => {
    if (selects(primary)) return;
    const stored = field(primary, 'status');
    const { generation } = primary.metadata;
    const run = { readyReason, generation, setsOwnReady: false, now: context.clock.date() };
    Object.assign(primary, { status: managed?.complete(stored, stored, run) });
  };
  try {
    if (managed) await context.client.edit(type, live, change, { subresource: 'status' });
  } catch (error) {
    if (isObjectNotFound(error)) return;
    throw error;
  }
  context.recordEvent({ type: 'Warning', reason: NOT_SELECTED_REASON, message });
}
