/**
 * Prunes leftovers: objects that carry a primary's marks, but whose dependent this release no longer has.
 *
 * The options of that dependent went with it. So an object is deleted only if it was marked as safe to prune when it
 * was written. Any other may hold data, or belong to a dependent that `reconcile` uses only now and then.
 */
import { warnOnPrimary, type Context } from '../../api/context.ts';
import type { Inventory } from '../../api/inventory.ts';
import { internalsOf, type Leftover } from '../../api/run-internals.ts';
import type { InformerPool } from '../../cache/informer-pool.ts';
import { isApiError } from '../../client/errors.ts';
import { isMarkedForDeletion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import { qualifiedName, type ResourceType } from '../../resource/resource-type.ts';
import { PRUNE_ANNOTATION, STATE_FINALIZER } from '../../resource/stored-names.ts';
import { wasDeletedWithOrphaning } from './orphaning.ts';
import type { KubernetesDependentSource } from './dependent-source.ts';
import { forgetJobsOfRemovedDependents } from './finished-jobs.ts';
import { LeftoverSearch } from './leftover-search.ts';
import { objectClientOf, type AccountOptions } from './object-client.ts';
import { attemptAll } from './object-writer.ts';
import { managedByValue, marksOf, ownerOf, pruneMarkFor } from './owner.ts';
import { isPrimaryAlive, updateOwner } from './owner-updates.ts';
import type { StoredObject } from './stored-objects.ts';
import { detach } from './retention.ts';

/** What a {@link LeftoverPruner} works with. */
export interface LeftoverPrunerOptions {
  readonly pool: InformerPool;
  readonly inventory: Inventory | undefined;
  readonly hasWorkflow: boolean;
  /** Whether objects under this dependent's name are in the care of something other than the controller's sources. */
  readonly isManagedElsewhere: (dependent: string) => boolean;
}

type Source<P extends KubernetesObject> = KubernetesDependentSource<KubernetesObject, P>;

/** Prunes one controller's leftovers, a primary at a time. */
export class LeftoverPruner<P extends KubernetesObject> {
  readonly search: LeftoverSearch<P>;
  readonly #hasWorkflow: boolean;
  readonly #isManagedElsewhere: (dependent: string) => boolean;

  constructor({ pool, inventory, hasWorkflow, isManagedElsewhere }: LeftoverPrunerOptions) {
    this.search = new LeftoverSearch(pool, inventory, hasWorkflow);
    this.#hasWorkflow = hasWorkflow;
    this.#isManagedElsewhere = isManagedElsewhere;
  }

  /**
   * Deletes the primary's leftovers, and reports those that stay. It waits for a run whose whole workflow is complete,
   * since a renamed dependent has to take its objects over first. With no leftovers it sends no request.
   */
  async prune(context: Context<P>, sources: readonly Source<P>[]): Promise<void> {
    const isLeftover = ({ type, dependent }: StoredObject): boolean =>
      !this.#isKnown(context, sources, type, dependent);
    await this.search.complete(context, sources, isLeftover);
    if (this.#hasWorkflow && !context.workflow.result?.isComplete) return;
    await forgetJobsOfRemovedDependents(
      context,
      (dependent) =>
        sources.some(({ name }) => name === dependent) || this.#isKnownByName(context, dependent),
    );
    const primary = context.getPrimaryResource();
    const primaryKey = keyOf(primary.metadata);
    const candidates = [...this.search.foundFor(primaryKey)];
    for (const source of sources) {
      const type = source.resourceType;
      for (const entry of source.markedFor(primaryKey)) {
        const { dependent = '', owner, deletion } = entry.extracted;
        if (
          dependent === source.name ||
          !owner ||
          deletion ||
          this.#isKnown(context, sources, type, dependent)
        )
          continue;
        candidates.push({ type, dependent, owner, metadata: entry.read().metadata });
      }
    }
    if (candidates.length === 0 || (await wasDeletedWithOrphaning(primary, context))) return;
    const { settledLeftovers } = internalsOf(context).primaryState;
    const byUid = new Map(candidates.map((object) => [object.metadata.uid ?? '', object]));
    await attemptAll(
      context.signal,
      [...byUid]
        .filter(([uid]) => isMarkedForDeletion(primary) || !settledLeftovers?.has(uid))
        .map(
          ([, object]) =>
            () =>
              this.#pruneOne(object, context, isLeftover, accountFor(object, sources)),
        ),
    );
  }

  #isKnown(
    context: Context<P>,
    sources: readonly Source<P>[],
    type: ResourceType,
    dependent: string,
  ): boolean {
    const kind = qualifiedName(type);
    return (
      sources.some(({ name, resourceType }) => name === dependent && qualifiedName(resourceType) === kind) ||
      this.#isKnownByName(context, dependent)
    );
  }

  /** A manifests dependent prunes its own objects, whatever their kind. */
  #isKnownByName(context: Context<P>, dependent: string): boolean {
    return (
      this.#isManagedElsewhere(dependent) ||
      internalsOf(context).sources.some(({ name, anyKindOptions }) => anyKindOptions && name === dependent)
    );
  }

  async #pruneOne(
    found: StoredObject,
    context: Context<P>,
    isLeftover: (object: StoredObject) => boolean,
    account: AccountOptions<P>,
  ): Promise<void> {
    const { configuration } = context;
    const client = objectClientOf(account, context);
    const { type } = found;
    const primary = context.getPrimaryResource();
    const managedBy = managedByValue(configuration.fieldManager);
    const isPrunable = ({ annotations }: StoredObject['metadata']): boolean =>
      annotations?.[PRUNE_ANNOTATION] === pruneMarkFor(configuration, type);
    try {
      // What was found may be outdated: a renamed dependent may have taken the object over in this very run.
      const object = await client.get(type, found.metadata);
      // No cleanup will come for the state of a removed dependent, so its finalizer would hold up its namespace for ever.
      const current = object && marksOf(object.metadata, managedBy);
      if (
        current &&
        isLeftover({ ...found, ...current }) &&
        object.metadata.finalizers?.includes(STATE_FINALIZER)
      ) {
        await detach(context, type, object, { reference: true, finalizer: STATE_FINALIZER });
        return settle(context, found, 'kept');
      }
      const marks = object && !isMarkedForDeletion(object) && current;
      if (!marks || !isLeftover({ ...found, ...marks })) return this.search.forget(found);
      const owner = ownerOf(object, primary, configuration, undefined);
      if (owner.is !== 'us' && !(owner.is === 'orphan' && (await isPrimaryAlive(context)))) return;
      if (!isPrunable(object.metadata)) {
        if (!isMarkedForDeletion(primary)) await updateOwner(context, type, object, false, account);
        return settle(context, found, 'kept');
      }
      await client.delete(type, object);
      this.search.forget(found);
      settle(context, found, 'pruned');
    } catch (error) {
      // The object has gone since the search, perhaps with its CRD.
      if (isApiError(error, 404)) return this.search.forget(found);
      if (!isApiError(error, 403)) throw error;
      settle(context, found, isPrunable(found.metadata) ? 'forbidden' : 'kept');
    }
  }
}

/**
 * As whom a leftover is pruned. Its own dependent's options are gone, and its marks could be forged by whoever may
 * patch it. So a controller that writes as a service account prunes as that one. State objects are the operator's own.
 */
function accountFor<P extends KubernetesObject>(
  { type, metadata }: StoredObject,
  sources: readonly Source<P>[],
): AccountOptions<P> {
  if (metadata.finalizers?.includes(STATE_FINALIZER) && !metadata.annotations?.[PRUNE_ANNOTATION]) return {};
  const ofKind = sources.filter(({ resourceType }) => qualifiedName(resourceType) === qualifiedName(type));
  const candidates = ofKind.length > 0 ? ofKind : sources;
  return candidates.find(({ options }) => options.serviceAccount !== undefined)?.options ?? {};
}

/** Reports what became of a leftover. Later runs in this process leave it alone, and so repeat no request or Event. */
function settle<P extends KubernetesObject>(
  context: Context<P>,
  { type, metadata, dependent }: StoredObject,
  outcome: Leftover['outcome'],
): void {
  const { runState, primaryState } = internalsOf(context);
  const key = keyOf(metadata);
  const subject = `${type.kind} "${key}" of the removed dependent "${dependent}"`;
  const message = {
    pruned: `${subject} was deleted.`,
    kept:
      `${subject} is kept, because it may hold data. It is no longer updated. If reconcile() still uses that ` +
      `dependent, return it from prepareEventSources().`,
    forbidden:
      `${subject} is left over, because the operator may not delete it. ` +
      `Grant "get", "list" and "delete" on ${qualifiedName(type)} for one release.`,
  }[outcome];
  (runState.leftovers ??= []).push({ type, key, dependent, outcome, message });
  if (outcome === 'pruned') return context.log.info(message);
  const settled = (primaryState.settledLeftovers ??= new Set());
  if (settled.has(metadata.uid ?? '')) return;
  settled.add(metadata.uid ?? '');
  warnOnPrimary(context, outcome === 'kept' ? 'LeftoverKept' : 'PruneFailed', message);
}
