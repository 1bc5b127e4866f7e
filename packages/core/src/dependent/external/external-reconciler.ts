import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { isSecretType } from '../../resource/resource-type.ts';
import { copyData, isPlainObject } from '../../source/external/data.ts';
import { toError } from '../../util/errors.ts';
import { field } from '../../util/json.ts';
import { isPrimaryAlive } from '../kubernetes/owner-updates.ts';
import { CreateResults, IdempotentCreator } from './creation.ts';
import { requireStayingPrimary, retains } from '../kubernetes/retention.ts';
import type { ExternalDependentSource } from './dependent-source.ts';
import {
  expectedIn,
  nextLookFor,
  noteFetch,
  recordedAmong,
  rememberLost,
  unwantedLostIn,
} from './missing-resources.ts';
import type { ExternalCall, ExternalSpec } from './options.ts';
import { derivedKey, type CreatedRecord } from './state-format.ts';
import type { Records, StateRecords } from './state-store.ts';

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
  readonly #spec: ExternalSpec<R, D, P>;
  readonly #source: ExternalDependentSource<R, P>;
  readonly #primary: P;
  readonly #context: Context<P>;
  readonly #desired: ReadonlyMap<string, D>;
  readonly #did = new Set<'created' | 'updated' | 'deleted'>();
  readonly #changedFields = new Set<string>();
  /** Whether resources that are not wanted are deleted. */
  readonly #prunes: boolean;
  readonly #createResults: CreateResults<R>;
  #actual = new Map<string, R>();
  /** The resources that should exist: from the state object, or else from memory. */
  #records: Records;
  #creator: IdempotentCreator<R, D> | undefined;
  #stateRecords: StateRecords | undefined;
  /** Whether a write has outdated `#actual`, so that another fetch is needed. */
  #needsFetch = false;
  /**
   * What this run has created without `state`, unless the answer was as desired. The key does not follow the spec, so
   * the service may have answered with a resource that an earlier call made from an older one. No poll would tell.
   */
  readonly #mayBeReplayed = new Map<string, D>();
  #isAlive: boolean | undefined;

  /** Without `desired`, it deletes all the resources. */
  constructor(
    spec: ExternalSpec<R, D, P>,
    source: ExternalDependentSource<R, P>,
    primary: P,
    context: Context<P>,
    desired: ReadonlyMap<string, D> | undefined,
  ) {
    this.#spec = spec;
    this.#source = source;
    this.#primary = primary;
    this.#context = context;
    this.#desired = desired ?? new Map();
    const { options } = spec;
    this.#prunes =
      options.delete !== undefined && (!desired || (options.prune ?? !retains(options, primary)));
    const remembered = source.rememberedOf(primary);
    this.#records = source.store ? new Map() : (remembered.records ??= new Map());
    const mayStore = options.state !== undefined && isSecretType(options.state.in);
    this.#createResults = new CreateResults(
      remembered,
      source.keyOf,
      mayStore,
      context.getRetryInfo() !== undefined,
    );
  }

  /** Whether something that `create` returned has yet to be released. */
  get holdsCreateResults(): boolean {
    return this.#createResults.arePending;
  }

  /** Lets go of what `create` returned, once all that need it have had it. */
  async releaseCreateResults(): Promise<void> {
    const { store } = this.#source;
    if (store && expectedIn(this.#records).some(({ createResult }) => createResult !== undefined)) {
      const stateRecords = await store.open(this.#primary, this.#context);
      for (const record of expectedIn(stateRecords.records)) record.createResult = undefined;
      await stateRecords.save();
    }
    this.#createResults.markDelivered();
  }

  /** Sends nothing if the caches show that all is well. If they are wrong, an event follows. */
  async reconcile(): Promise<ExternalResult<R>> {
    const { poller, store } = this.#source;
    const isFresh = !store && !poller.isLoaded(this.#primary);
    const resources = await poller.load(this.#primary);
    const records = store ? store.cachedIfIntact(this.#primary) : this.#records;
    if (records) this.#records = records;
    this.#pair(resources);
    return (await this.#isSettled(records)) ? this.#result() : this.reconcileLive(isFresh);
  }

  /** Decides from the service and the API server, not from caches. `isFresh`: the resources have just been fetched. */
  async reconcileLive(isFresh = false): Promise<ExternalResult<R>> {
    const { name, store, working } = this.#source;
    if (!store) return this.#writeChanges(isFresh);
    const { clock, log } = this.#context;
    const { primaryState } = internalsOf(this.#context);
    const { uid } = this.#primary.metadata;
    primaryState.absentStateObjects?.delete(name);
    const stateRecords = await store.open(this.#primary, this.#context);
    this.#creator = new IdempotentCreator(stateRecords, clock, this.#stateOf, (desired, key) =>
      this.#send(desired, key),
    );
    this.#stateRecords = stateRecords;
    this.#records = stateRecords.records;
    working.set(uid, stateRecords.records);
    try {
      // Even a resource that is no longer wanted has to be created, to learn what to delete.
      for (const id of this.#creator.unfinished) await this.#createRecorded(this.#creator, id);
      for (const record of this.#unwantedLost())
        Object.assign(record, { formerId: undefined, deleting: true });
      const result = await this.#writeChanges(false);
      await stateRecords.close();
      if (stateRecords.records.size === 0) (primaryState.absentStateObjects ??= new Set()).add(name);
      return result;
    } catch (error) {
      // Saving spares the next run a repeated call. If it fails, that run finds out the same again.
      await stateRecords
        .save()
        .catch((cause: unknown) => log.debug({ err: toError(cause) }, 'The state was not saved'));
      throw error;
    } finally {
      working.delete(uid);
    }
  }

  async #isSettled(records: Records | undefined): Promise<boolean> {
    const { name, store } = this.#source;
    // A state object that the cache lacks may only have lost its label, unless we have seen that there is none.
    if (store && !records && !internalsOf(this.#context).primaryState.absentStateObjects?.has(name))
      return false;
    if (store && !records && store.earlierKeys(this.#primary).length > 0) return false;
    if (store && records?.size === 0 && this.#desired.size === 0) return false;
    for (const record of this.#records.values()) if ('key' in record) return false;
    for (const { id, unseenSince, missingSince, deleting } of expectedIn(this.#records))
      if (!this.#actual.has(id) || unseenSince || missingSince || deleting) return false;
    if (this.#surplus().length > 0 || this.#unwantedLost().length > 0) return false;
    for (const [id, desired] of this.#desired)
      if (!this.#actual.has(id) || (await this.#differences(id, desired))) return false;
    return true;
  }

  async #writeChanges(isFresh: boolean): Promise<ExternalResult<R>> {
    const { options } = this.#spec;
    if (isFresh) this.#noteFetch();
    else await this.#fetch();
    const surplus = this.#surplus();
    if (surplus.length > 0) await requireStayingPrimary(options, this.#context);
    for (const record of expectedIn(this.#records))
      if (this.#desired.has(record.id) && this.#actual.has(record.id)) record.deleting = undefined;
    // After a crash, a deleted resource must not pass for one that has yet to be made or to show.
    if (surplus.length > 0) await this.#stateRecords?.save();
    for (const [id, resource] of surplus) {
      await options.delete?.(resource, this.#write());
      this.#did.add('deleted');
      (this.#records.get(id) as CreatedRecord).deleting = true;
      // Only a fetch shows that it is gone, rather than going.
      this.#needsFetch = true;
    }
    for (const [id, desired] of this.#desired) {
      if (this.#actual.has(id)) await this.#update(id, desired);
      else if (!this.#records.has(id) && (await this.#isPrimaryAlive())) await this.#create(id, desired);
    }
    if (this.#needsFetch) await this.#fetch();
    for (const [id, desired] of this.#mayBeReplayed)
      if (this.#actual.has(id)) await this.#update(id, desired);
    if (this.#needsFetch) await this.#fetch();
    return this.#result();
  }

  async #fetch(): Promise<void> {
    this.#needsFetch = false;
    this.#pair(await this.#source.poller.refresh(this.#primary));
    this.#noteFetch();
  }

  #pair(resources: R[]): void {
    if (this.#source.store) {
      this.#actual = recordedAmong(this.#records, resources, this.#stateOf);
      return;
    }
    this.#actual = new Map(resources.map((resource) => [this.#spec.idOf(resource), resource]));
    for (const id of this.#actual.keys())
      if (!this.#records.has(id)) this.#records.set(id, { id, state: id });
  }

  /** Draws the conclusions from a fetch that this run has made. */
  #noteFetch(): void {
    const { store, name, gracePeriod } = this.#source;
    for (const record of noteFetch(this.#records, this.#actual, this.#context.clock.date(), gracePeriod)) {
      if (!this.#desired.has(record.id)) continue;
      if (store && this.#spec.options.delete) rememberLost(this.#records, record);
      const message = `${name}: ${describe(record.id)} has disappeared from the service, and is created anew.`;
      this.#context.recordEvent({ type: 'Warning', reason: 'ExternalResourceLost', message });
    }
    this.#createResults.dropRedundant(this.#records, this.#actual);
  }

  async #create(id: string, desired: D): Promise<void> {
    if (this.#creator) return this.#createRecorded(this.#creator, id);
    const { fieldManager } = this.#context.configuration;
    const scope = { uid: this.#primary.metadata.uid ?? '', fieldManager, dependent: this.#source.name };
    const result = await this.#send(desired, derivedKey(scope, id));
    this.#did.add('created');
    this.#records.set(id, { id, state: id });
    this.#note(id, result);
    if (result != null) this.#createResults.keep(result);
    // A field that the answer merely lacks is no sign of an older resource.
    const differences = result == null ? [] : await this.#differences(id, desired);
    if (
      differences &&
      (differences.length === 0 || differences.some((name) => field(result, name) != null))
    ) {
      this.#mayBeReplayed.set(id, desired);
      this.#needsFetch = true;
    }
  }

  async #createRecorded(creator: IdempotentCreator<R, D>, id: string): Promise<void> {
    const result = await creator.create(id, this.#desired.get(id));
    if (result === undefined || !this.#desired.has(id)) return;
    this.#did.add('created');
    // Later runs find the resource by a fetch alone, so it counts as there only once a fetch shows it.
    this.#needsFetch = true;
    this.#createResults.keep(result, this.#records.get(id) as CreatedRecord);
  }

  async #send(desired: D, idempotencyKey: string): Promise<R | void> {
    return this.#spec.options.create(desired, { ...this.#write(), idempotencyKey });
  }

  async #update(id: string, desired: D): Promise<void> {
    const differences = await this.#differences(id, desired);
    if (!differences) return;
    this.#note(id, await this.#spec.options.update?.(this.#actual.get(id) as R, desired, this.#write()));
    this.#did.add('updated');
    for (const name of differences) this.#changedFields.add(name);
  }

  #note(id: string, written: R | void): void {
    if (written == null) {
      this.#needsFetch = true;
      return;
    }
    this.#source.poller.recordWrite(this.#primary, written);
    this.#actual.set(id, written);
  }

  /** The fields that call for an update, as far as they are known; `undefined` if none is called for. */
  async #differences(id: string, desired: D): Promise<string[] | undefined> {
    const { options } = this.#spec;
    const actual = this.#actual.get(id) as R;
    if (!options.update) return undefined;
    if (options.match) return (await options.match(actual, desired, this.#call())) ? undefined : [];
    const differ = (ours: unknown, theirs: unknown): boolean => !isDeepStrictEqual(copyData(ours), theirs);
    if (!isPlainObject(desired)) return differ(desired, actual) ? [] : undefined;
    const names = Object.keys(desired).filter((name) => differ(desired[name], field(actual, name)));
    return names.length > 0 ? names : undefined;
  }

  /** A new leader's cache may still show a primary that the old one has cleaned up. Nothing would delete what it made. */
  async #isPrimaryAlive(): Promise<boolean> {
    return (this.#isAlive ??= await isPrimaryAlive(this.#context));
  }

  #surplus(): [id: string, resource: R][] {
    return this.#prunes ? [...this.#actual].filter(([id]) => !this.#desired.has(id)) : [];
  }

  #unwantedLost(): CreatedRecord[] {
    return this.#prunes ? unwantedLostIn(this.#records, this.#desired) : [];
  }

  #result(): ExternalResult<R> {
    const waitingFor = this.#awaitService();
    const shown = this.#desired.size > 0 || !this.#prunes ? this.#desired : this.#actual;
    const views = [...shown.keys()]
      .filter((id) => this.#actual.has(id))
      .map((id) => this.#createResults.complete(this.#actual.get(id) as R, this.#records.get(id)));
    // The fetch has already overtaken what `create` returned, so no poll will report that change.
    if (views.some(({ isOvertaken }) => isOvertaken)) this.#source.triggerLater(this.#primary, 0);
    return {
      did: this.#did,
      resources: views.map(({ resource }) => resource),
      observed: views.map(({ observed }) => observed),
      changedFields: [...this.#changedFields],
      waitingFor,
    };
  }

  /** Says what the service has yet to show, and schedules a run in case no poll causes one. */
  #awaitService(): string | undefined {
    if (this.#isAlive === false) return 'its primary is being deleted';
    const { period, gracePeriod } = this.#source;
    const missing = expectedIn(this.#records).filter(({ id }) => !this.#actual.has(id));
    for (const record of missing)
      this.#source.triggerLater(this.#primary, nextLookFor(record, this.#context.clock.date(), gracePeriod));
    const [[first], [lingering]] = [missing, this.#surplus()];
    const { options } = this.#spec;
    if ((first ?? lingering) && (options.onAddFilter ?? options.onDeleteFilter ?? options.genericFilter))
      this.#source.triggerLater(this.#primary, period);
    if (!first) return lingering && `${describe(lingering[0])} is still being deleted`;
    return first.unseenSince || this.#did.has('created')
      ? `${describe(first.id)} has been created, but no fetch shows it yet`
      : `no fetch shows ${describe(first.id)} any more, which may be a stale read`;
  }

  readonly #stateOf = (resource: R): string => this.#spec.options.state?.of(resource) as string;

  #call(): ExternalCall<P> {
    return { primary: this.#primary, context: this.#context, signal: this.#context.signal };
  }

  /** The client refuses writes after a timeout or lost leadership. This does the same for the service. */
  #write(): ExternalCall<P> {
    this.#context.signal.throwIfAborted();
    this.#source.guard(this.#primary);
    return this.#call();
  }
}

function describe(id: string): string {
  return id === '' ? 'it' : `"${id}"`;
}
