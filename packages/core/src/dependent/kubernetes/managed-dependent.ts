import type { Context } from '../../api/context.ts';
import type { DeleteResult, DependentResource, ReconcileResult, WorkflowStep } from '../../api/dependent.ts';
import type { EventSourceContext } from '../../api/event-source.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError } from '../../client/errors.ts';
import { TerminalError, toError } from '../../util/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { Permission } from '../../resource/permission.ts';
import { isSecretType, type ResourceType } from '../../resource/resource-type.ts';
import { attemptAll } from './attempt-all.ts';
import type { ManagedEntry } from './facts.ts';
import type { ManagedObjectOptions } from './managed-options.ts';
import { ManagedSource } from './managed-source.ts';
import { ObjectKeeper } from './object-keeper.ts';
import { wasDeletedWithOrphaning } from './orphaning.ts';
import type { Wanted } from './wanted.ts';

const HOLDS_DATA = new Set([
  'PersistentVolumeClaim',
  'PersistentVolume',
  'Namespace',
  'CustomResourceDefinition',
  'VolumeSnapshot',
  'VolumeSnapshotContent',
]);

/** What the single and the bulk Kubernetes dependent share: their source, and how their objects are deleted. */
export abstract class ManagedDependent<
  T extends KubernetesObject,
  R,
  P extends KubernetesObject,
> implements DependentResource<R, P> {
  readonly name: string;
  readonly resourceType: ResourceType<T>;
  readonly reads: readonly object[] | undefined;
  readonly holdsData: boolean;
  readonly #options: ManagedObjectOptions<T, P>;

  protected constructor(type: ResourceType<T>, options: ManagedObjectOptions<T, P>) {
    this.name = options.name ?? type.kind;
    this.resourceType = type;
    this.reads = options.rollOnChange;
    // A password that was generated once is as hard to replace as the volume that it opens.
    const isGeneratedOnce = options.createOnly || (isSecretType(type) && options.fixedAtCreation?.length);
    this.holdsData = !(options.prune ?? !(isGeneratedOnce || HOLDS_DATA.has(type.kind)));
    this.#options = options;
  }

  /** @internal Tells `explore()` which differences between two histories are intended. */
  get options(): ManagedObjectOptions<T, P> {
    return this.#options;
  }

  get permissions(): Permission[] {
    const verbs = ['get', 'list', 'watch', 'create', 'patch', 'delete'];
    return [{ resource: this.resourceType, verbs, namespaces: this.#options.namespaces }];
  }

  abstract reconcile(primary: P, context: Context<P>, step?: WorkflowStep): Promise<ReconcileResult<R>>;

  createEventSource(context: EventSourceContext<P>): ManagedSource<T, P> {
    return new ManagedSource(this.resourceType, this.name, this.#options, context);
  }

  needsFinalizer(primaryType: ResourceType): boolean {
    return (
      this.#options.garbageCollected === false ||
      (this.resourceType.scope === 'Cluster' && primaryType.scope === 'Namespaced')
    );
  }

  /** Deletes all the objects that this dependent has written for the primary. */
  async delete(primary: P, context: Context<P>): Promise<DeleteResult<R>> {
    const keeper = await this.keeper(primary, context);
    return this.#remove(keeper, context, keeper.owned, []);
  }

  /** @internal Records an orphaning deletion at once, since Kubernetes may no longer show it when our turn comes. */
  async beforeCleanup(primary: P, context: Context<P>): Promise<void> {
    await wasDeletedWithOrphaning(primary, context);
  }

  /** Deletes those of the objects that the garbage collector will not, unless the primary's deletion orphans them. */
  async cleanup(primary: P, context: Context<P>): Promise<DeleteResult<R>> {
    const keeper = await this.keeper(primary, context);
    const desiredKeys = await this.#desiredKeys(keeper, primary, context);
    // The reconciler's cleanup may ask for the dependent's object, and no reconcile may have told old from new yet.
    if (desiredKeys) this.surplus(keeper, (key) => desiredKeys.has(key));
    const doomed = keeper.owned.filter(({ key }) => keeper.needsDeleting(key));
    if (await wasDeletedWithOrphaning(primary, context)) {
      const result = await this.#remove(keeper, context, [], keeper.source.current(primary));
      return { ...result, isOrphaned: doomed.length > 0 };
    }
    const unseen = await this.#findUnseen(keeper, context, desiredKeys ?? [], doomed);
    const result = await this.#remove(
      keeper,
      context,
      [...doomed, ...unseen],
      keeper.source.current(primary).filter(({ key }) => !keeper.needsDeleting(key)),
    );
    // No event will tell us when an object that we do not watch has gone, so that takes a retry.
    const lingering = unseen.find(({ summary }) => summary.deletion !== 'gone');
    if (lingering) throw new Error(`${keeper.source.describe(lingering.key)} is still being deleted.`);
    return result;
  }

  /** @internal */
  protected async keeper(primary: P, context: Context<P>): Promise<ObjectKeeper<T, P>> {
    return new ObjectKeeper(this.#options, await context.eventSources.of(this), primary, context);
  }

  /** @internal The objects that `desired` asks for. */
  protected abstract wanted(keeper: ObjectKeeper<T, P>, primary: P, context: Context<P>): Promise<Wanted[]>;

  /** @internal The dependent's resource, given its objects. */
  protected abstract resourceOf(objects: T[]): R | undefined;

  /** @internal Sets aside the objects that are no longer desired, and returns those of them that may be deleted. */
  protected surplus(keeper: ObjectKeeper<T, P>, isWanted: (key: string) => boolean): ManagedEntry<T>[] {
    const surplus = keeper.owned.filter(({ key }) => !isWanted(key));
    for (const { uid } of surplus) keeper.source.superseded.add(uid);
    return this.holdsData ? [] : surplus;
  }

  async #remove(
    keeper: ObjectKeeper<T, P>,
    context: Context<P>,
    doomed: ManagedEntry<T>[],
    spared: ManagedEntry<T>[],
  ): Promise<DeleteResult<R>> {
    const operation = doomed.some(({ marked, summary }) => !marked && !summary.deletion)
      ? 'deleted'
      : 'unchanged';
    const lingering: ManagedEntry<T>[] = [];
    for (const entry of doomed) if (entry.summary.deletion !== 'gone') keeper.source.awaitDeletionOf(entry);
    await attemptAll(
      context.signal,
      doomed.map((entry) => async () => (await keeper.remove(entry)) || lingering.push(entry)),
    );
    return {
      operation,
      resource: this.resourceOf([...lingering, ...spared].map((entry) => entry.read())),
      waitingFor: lingering[0] && `"${lingering[0].key}" is still being deleted`,
      isLeftToCollector: spared.length > 0,
    };
  }

  /** `desired` may rely on things that have gone already, and that must not keep a primary from going. */
  async #desiredKeys(
    keeper: ObjectKeeper<T, P>,
    primary: P,
    context: Context<P>,
  ): Promise<Set<string> | undefined> {
    try {
      return new Set((await this.wanted(keeper, primary, context)).map(({ key }) => key));
    } catch (error) {
      context.log.debug(
        { err: toError(error) },
        `Cleaning up "${this.name}" by its cache alone, since desired() failed`,
      );
      return undefined;
    }
  }

  /**
   * The cache misses an object whose label was stripped, or whose creation it has not heard of. So before the
   * finalizer goes, each desired name that the cache does not explain is looked up on the server, once.
   */
  async #findUnseen(
    keeper: ObjectKeeper<T, P>,
    context: Context<P>,
    desiredKeys: Iterable<string>,
    seen: ManagedEntry<T>[],
  ): Promise<ManagedEntry<T>[]> {
    const { primaryState } = internalsOf(context);
    primaryState.absentObjects ??= new Map();
    const accounted = primaryState.absentObjects.get(this) ?? new Set<string>();
    primaryState.absentObjects.set(this, accounted);
    const inCache = new Set(seen.map(({ key }) => key));
    const unseen: ManagedEntry<T>[] = [];
    for (const key of desiredKeys) {
      if (!keeper.needsDeleting(key) || accounted.has(key) || inCache.has(key)) continue;
      const live = await keeper.readLive(key).catch((error: unknown) => {
        // Nothing was created under a name that is invalid, or in a namespace that we may neither watch nor read.
        if (error instanceof TerminalError || (isApiError(error, 403) && !keeper.source.covers(key))) return;
        throw error;
      });
      if (live && keeper.isOurs(live)) unseen.push(live);
      else accounted.add(key);
    }
    return unseen;
  }
}
