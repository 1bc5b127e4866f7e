/**
 * Recognises the finalizer that an earlier release of this controller added under another `finalizerName`.
 *
 * Removing someone else's finalizer would skip their cleanup, so the name must be known to be the controller's: from its
 * options, from the operator's Leases, or as its default. `managedFields` alone would also fit a finalizer of the
 * reconciler's own, or that of another process with the same field manager.
 */
import { finalizerInventoryOf, type Inventory } from '../../api/inventory.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { hasOtherAddedFinalizer } from '../../resource/managed-fields.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Cluster } from '../cluster.ts';
import type { RunContext } from './run-context.ts';
import { defaultFinalizerOf } from '../../api/configuration.ts';

/**
 * The former names that need no record. All controllers of an own kind have one default name, so only the kind's main
 * controller lays claim to that.
 */
export function formerFinalizerNamesOf<P extends KubernetesObject>(
  configuration: ResolvedConfiguration<P>,
): string[] {
  const { name, resource, manageStatus, formerFinalizerNames = [] } = configuration;
  const ownsDefault = resource.origin !== 'own' || (name === resource.id && manageStatus !== false);
  return [...formerFinalizerNames, ...(ownsDefault ? [defaultFinalizerOf(configuration)] : [])];
}

/** The names that one controller's finalizer has had. */
export class FormerFinalizers<P extends KubernetesObject> {
  readonly #name: string;
  readonly #knownNames: readonly string[];
  readonly #inventory: Inventory | undefined;
  readonly #isUsedBySibling: (finalizer: string) => boolean;

  constructor(
    configuration: ResolvedConfiguration<P>,
    cluster: Cluster,
    isUsedBySibling: (finalizer: string) => boolean,
  ) {
    this.#name = configuration.finalizerName;
    this.#knownNames = formerFinalizerNamesOf(configuration);
    this.#inventory = cluster.inventoryOf?.(finalizerInventoryOf(configuration));
    this.#isUsedBySibling = isUsedBySibling;
  }

  /** Records for later releases that this one adds the finalizer under its present name. */
  recordUse(): void {
    this.#inventory?.add([this.#name]);
  }

  /** Those of the primary's finalizers that have a former name. */
  candidatesOn(context: RunContext<P>): string[] {
    const { finalizers = [] } = context.getPrimaryResource().metadata;
    if (finalizers.every((name) => name === this.#name) || context.run.deletion) return [];
    // If the present name is there too, somebody has put the other one back. Only the options outweigh that.
    const former = finalizers.includes(this.#name)
      ? (context.configuration.formerFinalizerNames ?? [])
      : [...this.#knownNames, ...(this.#inventory?.read() ?? [])];
    return finalizers.filter(
      (name) =>
        name !== this.#name &&
        former.includes(name) &&
        internalsOf(context).primaryState.ownsFinalizer?.get(name) !== false &&
        !this.#isUsedBySibling(name),
    );
  }

  /** The candidates that no other controller has added. This takes one request, as the cache holds no `managedFields`. */
  async confirm(context: RunContext<P>, candidates: readonly string[]): Promise<string[]> {
    const { client, configuration, run } = context;
    const isOurs = (internalsOf(context).primaryState.ownsFinalizer ??= new Map<string, boolean>());
    for (const name of configuration.formerFinalizerNames ?? []) isOurs.set(name, true);
    if (!candidates.every((name) => isOurs.has(name))) {
      const live = await client.get(configuration.resource, context.getPrimaryResource());
      const entries = (live?.metadata.uid === run.uid && live.metadata.managedFields) || [];
      for (const name of candidates.filter((each) => !isOurs.has(each)))
        isOurs.set(name, !hasOtherAddedFinalizer(entries, configuration.fieldManager, name));
    }
    return candidates.filter((name) => isOurs.get(name));
  }
}
