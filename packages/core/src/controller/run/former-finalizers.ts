/**
 * Recognises the finalizer that an earlier release of this controller added under another `finalizerName`.
 *
 * Removing someone else's finalizer would skip their cleanup, so two things must both hold: the controller has recorded
 * the name on the operator's Leases, and the primary's `managedFields` show that our field manager added it. The second
 * alone would also fit a finalizer of the reconciler's own, or that of another process with the same field manager.
 */
import { finalizerInventoryOf, type Inventory } from '../../api/inventory.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { hasAddedFinalizer } from '../../resource/managed-fields.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Cluster } from '../cluster.ts';
import type { RunContext } from './run-context.ts';

/** The names that one controller's finalizer has had. */
export class FormerFinalizers<P extends KubernetesObject> {
  readonly #name: string;
  readonly #inventory: Inventory | undefined;
  readonly #isUsedBySibling: (finalizer: string) => boolean;

  constructor(
    configuration: ResolvedConfiguration<P>,
    cluster: Cluster,
    isUsedBySibling: (finalizer: string) => boolean,
  ) {
    this.#name = configuration.finalizerName;
    this.#inventory = cluster.inventoryOf?.(finalizerInventoryOf(configuration));
    this.#isUsedBySibling = isUsedBySibling;
  }

  /** Records for later releases that this one adds the finalizer under its present name. */
  recordUse(): void {
    this.#inventory?.add([this.#name]);
  }

  /** Those of the primary's finalizers that have a former name. There are none while it has the present one. */
  candidatesOn(context: RunContext<P>): string[] {
    const { finalizers } = context.getPrimaryResource().metadata;
    if (!finalizers || finalizers.includes(this.#name) || context.run.deletion) return [];
    return (this.#inventory?.read() ?? []).filter(
      (name) =>
        finalizers.includes(name) &&
        internalsOf(context).primaryState.ownsFinalizer?.get(name) !== false &&
        !this.#isUsedBySibling(name),
    );
  }

  /** The candidates that our field manager has added. This takes one request, as the cache holds no `managedFields`. */
  async confirm(context: RunContext<P>, candidates: readonly string[]): Promise<string[]> {
    const { client, configuration, run } = context;
    const isOurs = (internalsOf(context).primaryState.ownsFinalizer ??= new Map<string, boolean>());
    if (!candidates.every((name) => isOurs.has(name))) {
      const live = await client.get(configuration.resource, context.getPrimaryResource());
      const entries = (live?.metadata.uid === run.uid && live.metadata.managedFields) || [];
      for (const name of candidates)
        isOurs.set(name, hasAddedFinalizer(entries, configuration.fieldManager, name));
    }
    return candidates.filter((name) => isOurs.get(name));
  }
}
