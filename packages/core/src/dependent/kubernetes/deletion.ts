import type { DeleteResult } from '../../api/dependent.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isApiError } from '../../client/errors.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { TerminalError } from '../../util/errors.ts';
import { isBeingDeleted, type DependentEntry, type DependentScope } from './dependent-source.ts';
import { hasLostItsAccount } from './object-client.ts';
import { attemptAll, ObjectWriter } from './object-writer.ts';
import { wasDeletedWithOrphaning } from './orphaning.ts';
import { isCollected, ownerOf } from './owner.ts';
import { isPrimaryAlive } from './owner-updates.ts';
import { requireStayingPrimary } from './retention.ts';

/** Prunes and deletes one dependent's objects, during one run. */
export class ObjectDeleter<T extends KubernetesObject, P extends KubernetesObject> {
  readonly #scope: DependentScope<T, P>;
  readonly #writer: ObjectWriter<T, P>;

  constructor(scope: DependentScope<T, P>) {
    this.#scope = scope;
    this.#writer = new ObjectWriter(scope);
  }

  /** Returns the objects that are no longer desired. From now on they are not among the secondary resources. */
  setAsideSurplus(isDesired: (key: string) => boolean): DependentEntry<T>[] {
    const surplus = this.#owned.filter(({ key }) => !isDesired(key));
    for (const { uid } of surplus) this.#scope.source.superseded.add(uid);
    return surplus;
  }

  /**
   * A new process does not know which of a single dependent's objects were set aside. Until `desired` tells, the newest
   * is taken for the current one, so that `desired` can ask for it.
   */
  setAsideAllButNewest(): void {
    const entries = this.#scope.source.current(this.#scope.primary);
    if (entries.length <= 1) return;
    const createdAt = (entry: DependentEntry<T>): string => entry.read().metadata.creationTimestamp ?? '';
    const newest = entries.reduce((one, other) => (createdAt(other) > createdAt(one) ? other : one));
    this.setAsideSurplus((key) => key === newest.key);
  }

  /** Deletes one surplus object. Nothing waits for it to go. */
  async prune(entry: DependentEntry<T>): Promise<void> {
    if (await this.#mayDelete([entry])) await this.#writer.delete(entry);
  }

  /** Deletes all the objects, because the dependent is no longer wanted. */
  deleteAll(): Promise<DeleteResult<T[]>> {
    return this.deleteSome(this.#owned);
  }

  /** Deletes these objects, and waits for them to go. */
  async deleteSome(chosen: DependentEntry<T>[]): Promise<DeleteResult<T[]>> {
    const entries = this.#withoutKept(chosen);
    return this.#delete((await this.#mayDelete(entries)) ? entries : [], []);
  }

  /** Deletes the objects that the garbage collector will not, because the primary is being deleted. */
  async cleanup(desiredKeys: ReadonlySet<string> | undefined): Promise<DeleteResult<T[]>> {
    try {
      return await this.#cleanUp(desiredKeys);
    } catch (error) {
      const { options, source, context } = this.#scope;
      if (!(await hasLostItsAccount(error, options, context, source.name ?? ''))) throw error;
      return { operation: 'unchanged', isOrphaned: true };
    }
  }

  async #cleanUp(desiredKeys: ReadonlySet<string> | undefined): Promise<DeleteResult<T[]>> {
    const { options, source, primary, context } = this.#scope;
    // The reconciler's cleanup may ask for the dependent's object, and after a restart nothing has told old from new.
    if (desiredKeys) this.setAsideSurplus((key) => desiredKeys.has(key));
    const cached = this.#owned.filter(({ key }) => !isCollected(options, primary, key));
    const mayDelete =
      cached.length > 0 || [...(desiredKeys ?? [])].some((key) => !isCollected(options, primary, key));
    if (await wasDeletedWithOrphaning(primary, context, mayDelete))
      return { ...(await this.#delete([], source.current(primary))), isOrphaned: cached.length > 0 };
    const uncached = this.#withoutKept(await this.#findUncached(desiredKeys ?? [], cached));
    const result = await this.#delete(
      [...this.#withoutKept(cached), ...uncached],
      source.current(primary).filter(({ key }) => isCollected(options, primary, key)),
    );
    // No event will tell us when an object that we do not watch has gone, so that takes a retry.
    const terminating = uncached.find(({ uid }) =>
      result.resource?.some(({ metadata }) => metadata.uid === uid),
    );
    if (terminating) throw new Error(`${source.describe(terminating.key)} is still being deleted.`);
    return result;
  }

  /** The objects that the dependent has written for this primary, and the orphans that it takes back. */
  get #owned(): DependentEntry<T>[] {
    return this.#scope.source.objectsOf(this.#scope.primary);
  }

  #withoutKept(entries: DependentEntry<T>[]): DependentEntry<T>[] {
    return entries.filter((entry) => !this.#scope.isKept?.(entry.read()));
  }

  /** What looks like an earlier primary's orphan may belong to a later primary that the cache does not show yet. */
  async #mayDelete(entries: readonly DependentEntry<T>[]): Promise<boolean> {
    const { options, owner, context } = this.#scope;
    if (!entries.every(isBeingDeleted)) await requireStayingPrimary(options, context);
    return entries.every(({ extracted }) => extracted.owner === owner) || isPrimaryAlive(context);
  }

  async #delete(entries: DependentEntry<T>[], kept: DependentEntry<T>[]): Promise<DeleteResult<T[]>> {
    const { source, context, remove = (entry) => this.#writer.delete(entry) } = this.#scope;
    const operation = entries.every(isBeingDeleted) ? 'unchanged' : 'deleted';
    const terminating: DependentEntry<T>[] = [];
    for (const entry of entries) if (entry.extracted.deletion !== 'gone') source.awaitDeletionOf(entry);
    await attemptAll(
      context.signal,
      entries.map((entry) => async () => (await remove(entry)) || terminating.push(entry)),
    );
    return {
      operation,
      resource: [...terminating, ...kept].map((entry) => entry.read()),
      waitingFor: terminating[0] && `"${terminating[0].key}" is still being deleted`,
      isLeftToCollector: kept.length > 0,
    };
  }

  /**
   * The cache misses an object whose label was stripped, or whose creation it has not heard of. So before the
   * finalizer goes, each desired name that is not in the cache is looked up on the server, once.
   */
  async #findUncached(
    desiredKeys: Iterable<string>,
    cached: DependentEntry<T>[],
  ): Promise<DependentEntry<T>[]> {
    const { options, source, primary, context } = this.#scope;
    const { primaryState } = internalsOf(context);
    primaryState.absentObjects ??= new Map();
    const absent = primaryState.absentObjects.get(source) ?? new Set<string>();
    primaryState.absentObjects.set(source, absent);
    const cachedKeys = new Set(cached.map(({ key }) => key));
    const found: DependentEntry<T>[] = [];
    for (const key of desiredKeys) {
      if (isCollected(options, primary, key) || absent.has(key) || cachedKeys.has(key)) continue;
      const live = await this.#writer.read(key).catch((error: unknown) => {
        // Nothing was created under a name that is invalid, or in a namespace that we may neither watch nor read.
        // The same holds for a name that the service account may not read, since it may never have been allowed there.
        const mayNotLook = options.serviceAccount !== undefined || !source.covers(key);
        if (error instanceof TerminalError || (isApiError(error, 403) && mayNotLook)) return;
        throw error;
      });
      if (live && ownerOf(live.read(), primary, context.configuration, source.name).is === 'us')
        found.push(live);
      else absent.add(key);
    }
    return found;
  }
}
