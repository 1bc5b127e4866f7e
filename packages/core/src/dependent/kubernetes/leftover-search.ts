/**
 * Finds the objects that earlier releases wrote and that no source of this release watches, mostly because their whole
 * kind has left the workflow.
 *
 * An operator with a Lease keeps an inventory of its dependents' kinds there, and lists only those that it no longer
 * watches. Without an inventory, every other kind that the server serves is listed once.
 */
import { warnOnPrimary, type Context } from '../../api/context.ts';
import { EVERYWHERE, inventoryEntriesOf, parseInventoryEntry, type Inventory } from '../../api/inventory.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isTransient } from '../../cache/diagnosis.ts';
import type { InformerPool } from '../../cache/informer-pool.ts';
import type { NamespaceSet } from '../../cache/resource-cache.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import { isApiError } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { qualifiedName, type ResourceType } from '../../resource/resource-type.ts';
import { INVENTORY_ANNOTATION, MANAGED_BY_LABEL } from '../../resource/stored-names.ts';
import { resolveNamespaces } from '../../source/cache-source.ts';
import { finishesWithin } from '../../util/clock.ts';
import { toError } from '../../util/errors.ts';
import type { KubernetesDependentSource } from './dependent-source.ts';
import { managedByValue, ownerKeyOf } from './owner.ts';
import { listStoredObjects, type StoredObject } from './stored-objects.ts';

/** Runs wait for the search, so an extension API server or a conversion webhook that hangs must not hold it up. */
const TIME_LIMIT = 20_000;

type Source<P extends KubernetesObject> = KubernetesDependentSource<KubernetesObject, P>;

/** One controller's search. It takes place in the first run after primaries have come into view. */
export class LeftoverSearch<P extends KubernetesObject> {
  /** The kinds that the last search could list nowhere. */
  unlisted: readonly ResourceType[] = [];
  readonly #pool: InformerPool;
  readonly #inventory: Inventory | undefined;
  readonly #hasWorkflow: boolean;
  /** A controller without a workflow searches only if its inventory or a primary shows that it may once have had one. */
  #expectsLeftovers: boolean;
  /** By the key of their primary. */
  #found = new Map<string, StoredObject[]>();
  /** The entries of the inventory that were searched, by their kind, and how many of its leftovers remain. */
  readonly #searched = new Map<string, { readonly entries: string[]; remaining: number }>();
  #search: Promise<void> | undefined;
  #hasOlderPrimaries = false;
  #sourceCount: number | undefined;

  constructor(pool: InformerPool, inventory: Inventory | undefined, hasWorkflow: boolean) {
    this.#hasWorkflow = hasWorkflow;
    this.#expectsLeftovers = hasWorkflow;
    this.#pool = pool;
    this.#inventory = inventory;
  }

  /** A primary has come into view that another release may have worked on, so the next run searches anew. */
  invalidate({ namespaceSelector }: Pick<ResolvedConfiguration, 'namespaceSelector'> = {}): void {
    // Without an inventory, a search lists every kind, whichever namespaces are selected. One serves all that follow.
    if (namespaceSelector && !this.#inventory && this.#hasOlderPrimaries) return;
    this.#hasOlderPrimaries = true;
    this.#search = undefined;
  }

  /** A primary has a finalizer that this release does not need, which an earlier one may have added for its dependents. */
  expectLeftovers(): void {
    if (!this.#expectsLeftovers) this.#search = undefined;
    this.#expectsLeftovers = true;
  }

  /** Resolves once the search is complete. It never rejects. */
  complete(
    context: Context<P>,
    sources: readonly Source<P>[],
    isLeftover: (object: StoredObject) => boolean,
  ): Promise<void> {
    const search = (this.#search ??= this.#find(context, sources, isLeftover).catch((error: unknown) => {
      context.log.warn({ err: toError(error) }, 'The search for objects of removed dependents has failed');
      if (!isApiError(error) || isTransient(error)) this.#search = undefined;
    }));
    const known = this.#sourceCount;
    this.#sourceCount = sources.length;
    // A manifests dependent adds a source for each kind that it meets.
    if (known === undefined || sources.length <= known || !this.#hasWorkflow) return search;
    return search.then(() => this.#inventory?.add(sources.flatMap((source) => this.#entriesOf(source))));
  }

  foundFor(primaryKey: string): readonly StoredObject[] {
    return this.#found.get(primaryKey) ?? [];
  }

  /** The object is gone, or a dependent has taken it over. */
  forget(object: StoredObject): void {
    const primaryKey = ownerKeyOf(object.owner);
    const all = this.foundFor(primaryKey);
    const others = all.filter(({ metadata }) => metadata.uid !== object.metadata.uid);
    this.#found.set(primaryKey, others);
    const kind = this.#searched.get(qualifiedName(object.type));
    if (kind && others.length < all.length && --kind.remaining === 0) this.#inventory?.remove(kind.entries);
  }

  async #find(
    context: Context<P>,
    sources: readonly Source<P>[],
    isLeftover: (object: StoredObject) => boolean,
  ): Promise<void> {
    const recorded = this.#inventory?.read();
    if (!recorded && !this.#expectsLeftovers) return;
    const current = sources.flatMap((source) => this.#entriesOf(source));
    const watched = sources.filter(({ isRunning }) => isRunning).flatMap((source) => this.#entriesOf(source));
    const unwatched = recorded?.filter((entry) => !watched.includes(entry));
    if (unwatched ? unwatched.length > 0 : this.#hasOlderPrimaries)
      await this.#list(context, unwatched, { current, cached: watched }, isLeftover);
    this.#inventory?.add(current);
  }

  /** Lists the kinds of these entries, or else all kinds but those whose objects are all in a cache already. */
  async #list(
    context: Context<P>,
    entries: readonly string[] | undefined,
    { current, cached }: { current: readonly string[]; cached: readonly string[] },
    isLeftover: (object: StoredObject) => boolean,
  ): Promise<void> {
    const { configuration, clock, log } = context;
    const kinds = entries && new Set(entries.map(kindIn));
    const watched = resolveNamespaces(internalsOf(context).namespacesToSearch, this.#pool);
    // Selected namespaces may each have a RoleBinding. Trying them one by one is affordable only for recorded kinds.
    const inUse =
      configuration.namespaceSelector && entries
        ? context.primaryCache.ids().flatMap(({ namespace }) => namespace ?? [])
        : watched;
    // The rights on a kind hold only where its own dependents were.
    const namespaces = (type: ResourceType): NamespaceSet => {
      const sets = entries
        ?.map(parseInventoryEntry)
        .filter(({ kind }) => kind === qualifiedName(type))
        .map(({ namespaces: named = 'all' }) => (named === 'all' ? inUse : named)) ?? [inUse];
      return sets.includes('all') ? 'all' : [...new Set(sets.flat())];
    };
    const isCached = (kind: string): boolean =>
      cached.includes(`${kind}/${EVERYWHERE}`) || (watched === 'all' && cached.includes(kind));
    const timeout = new AbortController();
    const listing = listStoredObjects(this.#pool.connection, {
      fieldManager: configuration.fieldManager,
      namespaces,
      includes: (type) => kinds?.has(qualifiedName(type)) ?? !isCached(qualifiedName(type)),
      signal: timeout.signal,
    });
    if (!(await finishesWithin(clock, TIME_LIMIT, listing)))
      timeout.abort(new Error(`No answer within ${TIME_LIMIT} ms`));
    const { objects, failures, partlyListed } = await listing;

    this.unlisted = failures.map(({ type }) => type).filter((type) => !partlyListed.has(type));
    this.#found = new Map();
    this.#searched.clear();
    for (const kind of kinds ?? []) {
      const former = entries?.filter((entry) => kindIn(entry) === kind && !current.includes(entry));
      this.#searched.set(kind, { entries: former ?? [], remaining: 0 });
    }
    for (const object of objects.filter(isLeftover)) {
      const primaryKey = ownerKeyOf(object.owner);
      this.#found.set(primaryKey, [...this.foundFor(primaryKey), object]);
      const kind = qualifiedName(object.type);
      const searched = this.#searched.get(kind) ?? {
        entries: [kind].filter((entry) => !current.includes(entry)),
        remaining: 0,
      };
      this.#searched.set(kind, searched);
      searched.remaining++;
    }
    for (const { type, error } of failures) {
      const isFormer = this.#searched.get(qualifiedName(type))?.entries.length;
      this.#searched.delete(qualifiedName(type));
      // Discovery lags behind a CRD that is arriving or going. The next search decides about the kind's entries.
      if (isApiError(error, 404)) continue;
      if (isFormer) reportUnlisted(context, type, error);
      else if (!isApiError(error, 403))
        log.warn({ err: error }, `Cannot search ${qualifiedName(type)} for objects of removed dependents`);
    }
    for (const searched of this.#searched.values())
      this.#inventory?.[searched.remaining > 0 ? 'add' : 'remove'](searched.entries);
  }

  #entriesOf({ resourceType, options: { namespaces } }: Source<P>): string[] {
    return inventoryEntriesOf(resourceType, namespaces && resolveNamespaces(namespaces, this.#pool));
  }
}

function kindIn(entry: string): string {
  return parseInventoryEntry(entry).kind;
}

/** Nothing tells which primaries are affected, so the Event goes to the one whose run has made the search. */
function reportUnlisted<P extends KubernetesObject>(
  context: Context<P>,
  type: ResourceType,
  error: Error,
): void {
  const kind = qualifiedName(type);
  const selector = `${MANAGED_BY_LABEL}=${managedByValue(context.configuration.fieldManager)}`;
  const message =
    `An earlier release wrote ${kind}, which cannot be listed now, so any that are left are not pruned. ` +
    `Grant "get", "list" and "delete" on them for one release. Or review them with ` +
    `"kubectl get ${kind} -A -l ${selector}", and then remove the annotation ${INVENTORY_ANNOTATION} from the ` +
    `operator's Leases. ${error.message}`;
  warnOnPrimary(context, 'PruneFailed', message);
}
