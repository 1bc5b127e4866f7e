/**
 * `deletionPolicy`. An object that may be retained never has an owner reference to its primary, because a foreground
 * deletion removes whatever has one before any cleanup could take it off.
 */
import * as z from 'zod';
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { callback } from '../../api/option-schemas.ts';
import { isApiError, isNamespaceTerminating, isObjectNotFound } from '../../client/errors.ts';
import { EventsV1Event } from '../../resource/kinds.ts';
import { isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import { PRUNE_ANNOTATION } from '../../resource/stored-names.ts';
import { TerminalError } from '../../util/errors.ts';
import { objectClientOf, type AccountOptions } from './object-client.ts';
import { isPrimaryAlive } from './owner-updates.ts';
import { contentVersionOf } from './rollout.ts';
import { objectSourceOf } from '../object-source.ts';
import { ownerValue } from './owner.ts';
import type { DependentEntry, DependentScope } from './dependent-source.ts';
import type { KubernetesObjectOptions } from './options.ts';

/**
 * What becomes of a dependent's resources when their primary is deleted, or no longer wants them. A function is asked
 * at that time.
 */
export type DeletionPolicy<P> = 'Delete' | 'Retain' | ((primary: P) => 'Delete' | 'Retain');

/** Checks a {@link DeletionPolicy}. */
export const deletionPolicySchema = z.union(
  [z.enum(['Delete', 'Retain']), callback],
  `must be 'Delete', 'Retain', or a function of the primary that returns one of them`,
);

/** Whether the policy retains the resources of any primary. */
export function mayRetain({ deletionPolicy }: { readonly deletionPolicy?: unknown }): boolean {
  return deletionPolicy !== undefined && deletionPolicy !== 'Delete';
}

interface PolicyOptions<P> {
  readonly deletionPolicy?: DeletionPolicy<P> | undefined;
}

/** Whether the primary is going, and the policy keeps its resources. */
export function isRetained<P extends KubernetesObject>(
  options: PolicyOptions<P>,
  primary: P,
  context: Context<P>,
): boolean {
  return (isMarkedForDeletion(primary) || context.isPrimaryResourceDeleted()) && retains(options, primary);
}

/** Whether the policy keeps the resources of the primary as it is now. */
export function retains<P>({ deletionPolicy = 'Delete' }: PolicyOptions<P>, primary: P): boolean {
  const answer: unknown = typeof deletionPolicy === 'function' ? deletionPolicy(primary) : deletionPolicy;
  if (answer === 'Delete' || answer === 'Retain') return answer === 'Retain';
  throw new TerminalError(
    `deletionPolicy() must return 'Delete' or 'Retain', but returned ${String(answer)}, so nothing was deleted.`,
  );
}

/**
 * Precedes a deletion outside the cleanup, and throws if the primary is about to go. A foreground deletion, or that of the
 * namespace, may remove what a precondition or `desired` looks at before we see the primary's own deletion. Resources
 * that the policy may retain then only seem unwanted, and have to be left to the cleanup.
 */
export async function requireStayingPrimary<P extends KubernetesObject>(
  options: { readonly deletionPolicy?: unknown },
  context: Context<P>,
): Promise<void> {
  const primary = context.getPrimaryResource();
  if (!mayRetain(options) || isMarkedForDeletion(primary) || context.isPrimaryResourceDeleted()) return;
  if (!(await isPrimaryAlive(context)))
    throw new Error('The primary is being deleted, so its deletionPolicy decides what is kept.');
  const { namespace } = primary.metadata;
  if (namespace === undefined || internalsOf(context).isUnitRun) return;
  // The operator may not read Namespaces. But a terminating one refuses any creation, even before it is validated.
  const probe = { metadata: { name: 'steersman-namespace-check', namespace } } as EventsV1Event;
  try {
    await context.client.create(EventsV1Event, probe, { dryRun: true });
  } catch (error) {
    const isOtherRefusal = [400, 403, 422].some((code) => isApiError(error, code));
    if (isNamespaceTerminating(error) || !isOtherRefusal) throw error;
  }
}

/**
 * The primary's objects of a dependent's kind that an earlier release wrote under a name which no dependent has now, and
 * that the garbage collector or the pruner would delete. Only `desired` can tell which of them a rename has left.
 */
export function tiedUnderFormerNames<P extends KubernetesObject>(
  dependent: string,
  primary: P,
  context: Context<P>,
): DependentEntry<KubernetesObject>[] {
  const { sources } = internalsOf(context);
  const source = objectSourceOf<P>(sources.find(({ name }) => name === dependent));
  return (source?.markedFor(keyOf(primary.metadata)) ?? []).filter(
    ({ extracted }) =>
      (extracted.hasController || extracted.isPrunable) &&
      extracted.owner === ownerValue(primary) &&
      !sources.some(({ name }) => name === extracted.dependent),
  );
}

/** What {@link detach} takes off an object. */
interface Ties {
  /** The owner reference to the run's primary. */
  readonly reference: boolean;
  /** The annotation that lets the object be pruned. */
  readonly pruneMark?: boolean;
  readonly finalizer?: string;
}

/** Takes the chosen ties off an object. It sends nothing if they are absent. */
export async function detach<P extends KubernetesObject>(
  context: Context<P>,
  type: ResourceType,
  object: KubernetesObject,
  { reference, pruneMark, finalizer }: Ties,
  options: AccountOptions<P> = {},
): Promise<void> {
  const primaryUid = context.getPrimaryResource().metadata.uid;
  try {
    await objectClientOf(options, context).edit<KubernetesObject>(type, object, (current) => {
      const { metadata } = current;
      if (reference && metadata.ownerReferences?.some(({ uid }) => uid === primaryUid)) {
        metadata.ownerReferences = metadata.ownerReferences.filter(({ uid }) => uid !== primaryUid);
        metadata.annotations = { ...metadata.annotations, ...contentVersionOf(current) };
      }
      if (pruneMark && metadata.annotations?.[PRUNE_ANNOTATION] !== undefined) {
        metadata.annotations = { ...metadata.annotations, ...contentVersionOf(current) };
        delete metadata.annotations[PRUNE_ANNOTATION];
      }
      if (finalizer && metadata.finalizers?.includes(finalizer))
        metadata.finalizers = metadata.finalizers.filter((other) => other !== finalizer);
    });
  } catch (error) {
    if (!isObjectNotFound(error)) throw error;
  }
}

/** A dependent's options for one primary. Recreating an object deletes it, so a policy that retains it forbids that. */
export function withoutRecreationIfRetained<T extends KubernetesObject, P extends KubernetesObject>(
  options: KubernetesObjectOptions<T, P>,
  primary: P,
): DependentScope<T, P>['options'] {
  const mayRecreate = options.onImmutableChange ?? options.rollOnChange;
  return mayRecreate && !options.prune && retains(options, primary)
    ? { ...options, onImmutableChange: 'report', isRetained: true }
    : options;
}
