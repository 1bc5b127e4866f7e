import { parseSelectors } from '../../cache/selectors.ts';
import { isApiError, isObjectNotFound } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { NOT_SELECTED_REASON } from '../../resource/stored-names.ts';
import { field } from '../../util/json.ts';
import type { ManagedStatus } from '../status/managed-status.ts';
import type { RunContext } from './run-context.ts';
import type { EventSourceHost } from '../../api/event-source.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { isTransient } from '../../cache/diagnosis.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import { entryOf } from '../../cache/informer.ts';
import { listAll, uidAtVersion } from '../../client/reads.ts';
import { WireObject } from '../../client/wire/wire-object.ts';
import { getCondition } from '../../resource/conditions.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { sleep } from '../../util/clock.ts';
import { toError } from '../../util/errors.ts';

/** What a controller's selectors mean for a primary that has vanished from the watch. */
export interface Selection {
  /** Whether a selector, the shards' included, narrows the watch. */
  readonly hasSelector: boolean;
  /** Absent unless the controller keeps the status. */
  readonly managed: ManagedStatus | undefined;
}

/**
 * That a primary is gone by now does not show that the event was its deletion. To keep its data, a person takes it
 * out of the selector, removes the finalizer and then deletes it. So the server is asked about the moment of the event.
 */
export async function wasDeletedInView<P extends KubernetesObject>(
  context: RunContext<P>,
  selection: Selection,
): Promise<boolean> {
  if (!selection.hasSelector) return true;
  if (await hasOnlyLeftSelector(context, selection)) return false;
  try {
    // A deletion event carries the resourceVersion of the event itself.
    const { metadata } = context.getPrimaryResource();
    return (
      (await uidAtVersion(context.pool.connection, context.configuration.resource, metadata)) !== metadata.uid
    );
  } catch (error) {
    if (!isApiError(error, 410)) throw error;
    context.log.warn(
      'This deleted primary gets no cleanup: it may have left the selector before its deletion, and the server can no longer tell. Remove what it has left by hand.',
    );
    return false;
  }
}

/** A watch reports an object that no longer matches its selector as deleted. Such a primary is told so. */
export async function hasOnlyLeftSelector<P extends KubernetesObject>(
  context: RunContext<P>,
  { hasSelector, managed }: Selection,
): Promise<boolean> {
  if (!hasSelector) return false;
  const live = await context.client.get(context.configuration.resource, context.getPrimaryResource());
  if (live?.metadata.uid !== context.run.uid) return false;
  await reportLeftSelector(context, live, managed);
  return true;
}

/**
 * Says on a primary that has vanished from the watch, but still exists, that nothing keeps it in order any more.
 * If it still matches the controller's own selectors, it has only moved to another shard, and nothing is said.
 */
async function reportLeftSelector<P extends KubernetesObject>(
  context: RunContext<P>,
  live: P,
  managed: ManagedStatus | undefined,
): Promise<void> {
  const { resource: type, name, labelSelector, fieldSelector, finalizerName } = context.configuration;
  const selects = parseSelectors({ type, labelSelector, fieldSelector });
  if (selects(live)) return;
  const selector = selectorOf(context.configuration);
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

/**
 * The message of a true `Ready`. It names the selector, because nothing else tells a primary that has left it from one that
 * another installation of the operator serves.
 */
export function successMessageOf(configuration: Selectors): string {
  return claimUnder(selectorOf(configuration));
}

function claimUnder(selector: string): string {
  return selector && `Reconciled under the selector "${selector}".`;
}

/**
 * The primaries that have left the selector unseen, and still claim to be ready under it, or under one of the selectors
 * of this installation's earlier releases. It tries until the server answers.
 */
export async function findLeftUnseen<P extends KubernetesObject>(
  { configuration, namespaces, runtime, signal, clock, log }: EventSourceHost<P>,
  formerSelectors: readonly string[],
): Promise<CacheEntry<P>[]> {
  const { resource: type, labelSelector, fieldSelector } = configuration;
  const selects = parseSelectors({ type, labelSelector, fieldSelector });
  const claims = [selectorOf(configuration), ...formerSelectors].map(claimUnder);
  const keep = (object: WireObject<P>): CacheEntry<P> | undefined => {
    if (runtime.primaries.get(object.key)) return undefined;
    const primary = object.read();
    const { reason, message = '' } = getCondition(primary, 'Ready') ?? {};
    const hasLeft = reason === 'ReconcileSucceeded' && claims.includes(message) && !selects(primary);
    return hasLeft ? entryOf({ type }, WireObject.of(primary)) : undefined;
  };
  const places = namespaces === 'all' || type.scope === 'Cluster' ? [undefined] : namespaces;
  const found: (CacheEntry<P> | undefined)[][] = [];
  for (let failures = 0; found.length < places.length && !signal.aborted;) {
    try {
      const collection = { type, namespace: places[found.length] };
      found.push((await listAll(runtime.pool.connection, collection, keep, signal)).items);
    } catch (error) {
      if (signal.aborted) break;
      log.debug({ err: toError(error) }, 'The search for primaries that have left the selector has failed');
      if (isApiError(error) && !isTransient(error)) found.push([]);
      else await sleep(clock, backoffDelay(RECONNECT_BACKOFF, ++failures), signal);
    }
  }
  return signal.aborted ? [] : found.flat().filter((entry) => entry !== undefined);
}

type Selectors = Pick<ResolvedConfiguration, 'labelSelector' | 'fieldSelector'>;

/** The label and the field selector as one text, which is empty if there is neither. */
export function selectorOf({ labelSelector, fieldSelector }: Selectors): string {
  return [labelSelector, fieldSelector].filter(Boolean).join(',');
}
