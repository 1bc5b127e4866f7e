import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { toError } from '../../util/errors.ts';
import { requireStayingPrimary } from '../kubernetes/retention.ts';
import { Creations } from './creations.ts';
import { ExternalRun, type ExternalRunOptions } from './external-run.ts';
import { expectedIn } from './missing-resources.ts';
import { withSecret } from './secret-fields.ts';
import { lacksSecret, reissueSecret } from './secret-reissue.ts';
import type { Records } from './state-source.ts';
import type { StateRecords, StateStore } from './state-store.ts';
import { awaitService } from './waiting.ts';

/** What an {@link ExternalReconciler} did, and what exists now. */
export interface ExternalResult<R> {
  readonly did: ReadonlySet<'created' | 'updated' | 'deleted'>;
  /** They include the fields that only `create` returned, until a whole workflow has seen those. */
  readonly resources: R[];
  /** The same, as the service last showed them. */
  readonly observed: R[];
  readonly changedFields: string[];
  readonly waitingFor: string | undefined;
}

/**
 * Brings one primary's external resources to their desired state, during one run. The caches are trusted only to show
 * that nothing needs doing. Every write is decided on a fresh fetch.
 */
export class ExternalReconciler<R, D, P extends KubernetesObject> {
  readonly #run: ExternalRun<R, D, P>;
  readonly #changedFields = new Set<string>();

  constructor(options: ExternalRunOptions<R, D, P>) {
    this.#run = new ExternalRun(options);
  }

  /** Sends nothing if the caches show that all is well. If they are wrong, an event follows. */
  async reconcile(): Promise<ExternalResult<R>> {
    const run = this.#run;
    const { source, primary } = run;
    const { poller, store } = source;
    await source.retryFailedPoll(primary);
    const isFetchedNow = !store && !poller.isLoaded(primary);
    const resources = await poller.load(primary);
    const cached = store?.cachedIfIntact(primary);
    if (cached) run.records = cached;
    run.setActual(resources);
    if ((!store || this.#isStateInOrder(store, cached)) && (await this.#isSettled())) return this.#result();
    if (!isFetchedNow) return this.reconcileLive();
    run.noteFetch();
    return this.#write(new Creations(run, undefined), undefined);
  }

  /** Decides from the service and the API server, not from caches. */
  async reconcileLive(): Promise<ExternalResult<R>> {
    const run = this.#run;
    return this.#withState(async (stateRecords) => {
      const creations = new Creations(run, stateRecords);
      await creations.continueUnfinished();
      // From now on, fetches look for these again.
      for (const record of run.unwantedLost) Object.assign(record, { formerId: undefined, deleting: true });
      await run.fetch();
      return this.#write(creations, stateRecords);
    });
  }

  /** Whether something that `create` returned has yet to be released. */
  get holdsCreateResults(): boolean {
    return this.#run.createResults.arePending;
  }

  /** Lets go of what `create` returned, once all that need it have had it. */
  async releaseCreateResults(): Promise<void> {
    const { source, records, primary, context, createResults } = this.#run;
    if (source.store && expectedIn(records).some(({ createResult }) => createResult !== undefined)) {
      const stateRecords = await source.store.open(primary, context);
      for (const record of expectedIn(stateRecords.records)) record.createResult = undefined;
      await stateRecords.save();
    }
    createResults.markDelivered();
  }

  /** Whether the cache shows that the state object needs no write of its own. */
  #isStateInOrder(store: StateStore<P>, cached: Records | undefined): boolean {
    const { source, primary, context, desired } = this.#run;
    // An object without records has to be removed.
    if (cached) return cached.size > 0 || desired.size > 0;
    // One that the cache lacks may only have lost its label, unless we have seen that there is none.
    const isAbsent = internalsOf(context).primaryState.absentStateObjects?.has(source.name) ?? false;
    return isAbsent && store.earlierKeys(primary).length === 0;
  }

  /** Whether the desired, the recorded and the actual resources agree. */
  async #isSettled(): Promise<boolean> {
    const run = this.#run;
    for (const record of run.records.values()) if ('key' in record) return false;
    for (const { id, unseenSince, missingSince, deleting } of expectedIn(run.records))
      if (!run.actual.has(id) || unseenSince || missingSince || deleting) return false;
    if (run.surplus.length > 0 || run.unwantedLost.length > 0 || !run.imports.areRecorded) return false;
    for (const [id, desired] of this.#managed())
      if (!run.actual.has(id) || lacksSecret(run, id) || (await run.differences(id, desired))) return false;
    return true;
  }

  /** Calls `work` with the records as the API server has them, if there is `state`, and stores what it has changed. */
  async #withState<T>(work: (stateRecords?: StateRecords) => Promise<T>): Promise<T> {
    const { source, primary, context } = this.#run;
    if (!source.store) return work();
    const { primaryState } = internalsOf(context);
    primaryState.absentStateObjects?.delete(source.name);
    const stateRecords = await source.store.open(primary, context);
    this.#run.records = stateRecords.records;
    source.working.set(primary.metadata.uid, stateRecords.records);
    try {
      const result = await work(stateRecords);
      await stateRecords.close();
      if (stateRecords.records.size === 0) (primaryState.absentStateObjects ??= new Set()).add(source.name);
      return result;
    } catch (error) {
      // Saving spares the next run a repeated call. If it fails, that run finds out the same again.
      await stateRecords
        .save()
        .catch((cause: unknown) => context.log.debug({ err: toError(cause) }, 'The state was not saved'));
      throw error;
    } finally {
      source.working.delete(primary.metadata.uid);
    }
  }

  /** Makes every change that this run's fetch calls for. */
  async #write(
    creations: Creations<R, D, P>,
    stateRecords: StateRecords | undefined,
  ): Promise<ExternalResult<R>> {
    const run = this.#run;
    await run.imports.record();
    await this.#deleteSurplus(stateRecords);
    for (const [id, desired] of this.#managed())
      await (run.actual.has(id) ? this.#update(id, desired) : creations.create(id, desired));
    if (run.needsFetch) await run.fetch();

    // These need the new resources as a fetch shows them.
    for (const [id] of this.#managed()) if (lacksSecret(run, id)) await reissueSecret(run, creations, id);
    for (const [id, desired] of creations.mayBeReplayed)
      if (run.actual.has(id)) await this.#update(id, desired);
    if (run.needsFetch) await run.fetch();
    return this.#result();
  }

  /** The desired resources that no other primary manages. Each is judged only when its turn comes. */
  *#managed(): Iterable<[id: string, desired: D]> {
    for (const entry of this.#run.desired) if (!this.#run.imports.otherManagerOf(entry[0])) yield entry;
  }

  async #deleteSurplus(stateRecords: StateRecords | undefined): Promise<void> {
    const run = this.#run;
    const { surplus } = run;
    if (surplus.length > 0) await requireStayingPrimary(run.options, run.context);
    // A resource whose deletion was asked for may be wanted again before it has gone.
    for (const record of expectedIn(run.records))
      if (run.desired.has(record.id) && run.actual.has(record.id)) record.deleting = undefined;
    // After a crash, a deleted resource must not pass for one that has yet to be made or to show.
    if (surplus.length > 0) await stateRecords?.save();
    for (const [id] of surplus) {
      if (run.imports.leaveToOthers(id)) continue;
      await run.delete(id);
      run.needsFetch = true;
    }
  }

  async #update(id: string, desired: D): Promise<void> {
    const run = this.#run;
    const differences = await run.differences(id, desired);
    if (!differences) return;
    const actual = run.actual.get(id) as R;
    run.noteWrite(id, await run.calls.send((call) => run.options.update?.(actual, desired, call)));
    run.did.add('updated');
    for (const name of differences) this.#changedFields.add(name);
  }

  #result(): ExternalResult<R> {
    const run = this.#run;
    const { source, primary, actual, records } = run;
    const failure = source.poller.lastingFailureOf(primary);
    const waitingFor = awaitService(run);
    // While everything is being deleted, the result is what lingers.
    const shown = run.desired.size > 0 || !run.prunes ? run.desired : actual;
    const views = [...shown.keys()]
      .filter((id) => actual.has(id))
      .map((id) => ({ id, ...run.createResults.complete(actual.get(id) as R, records.get(id)) }));
    // The fetch has already overtaken what `create` returned, so no poll will report that change.
    if (views.some(({ isOvertaken }) => isOvertaken)) source.triggerLater(primary, 0);
    return {
      did: run.did,
      resources: views.map(({ id, resource }) => withSecret(resource, records.get(id))),
      observed: views.map(({ observed }) => observed),
      changedFields: [...this.#changedFields],
      waitingFor: failure ? `it cannot be observed: ${failure.message}` : waitingFor,
    };
  }
}
