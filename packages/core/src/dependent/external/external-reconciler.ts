import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../api/context.ts';
import { internalsOf } from '../../api/run-internals.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { isSecretType } from '../../resource/resource-type.ts';
import { copyData, isPlainObject } from '../../source/external/data.ts';
import { TerminalError, toError } from '../../util/errors.ts';
import { field } from '../../util/json.ts';
import { isPrimaryAlive } from '../kubernetes/owner-updates.ts';
import { requireStayingPrimary, retains } from '../kubernetes/retention.ts';
import { CreateResults } from './create-results.ts';
import { IdempotentCreator } from './creation.ts';
import type { ExternalDependentSource } from './dependent-source.ts';
import { FailedCreations } from './failed-creations.ts';
import { importConflictIn, importsOf, isObserveOnly } from './imports.ts';
import {
  expectedIn,
  nextLookFor,
  noteFetch,
  recordedAmong,
  rememberLost,
  unwantedLostIn,
} from './missing-resources.ts';
import { PendingOperation } from './operation.ts';
import type { ExternalSpec } from './options.ts';
import { secretIn, withoutSecret, withSecret } from './secret-fields.ts';
import { ServiceCalls, type Credentials } from './service-calls.ts';
import { derivedKey, type CreatedRecord } from './state-format.ts';
import type { Records } from './state-source.ts';
import type { StateRecords } from './state-store.ts';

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
  readonly #isObserveOnly: boolean;
  /** What `importId` names, by id. */
  readonly #imports: ReadonlyMap<string, string>;
  readonly #calls: ServiceCalls<R, P>;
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
    credentials: Credentials | undefined,
  ) {
    this.#spec = spec;
    this.#source = source;
    this.#primary = primary;
    this.#context = context;
    this.#desired = desired ?? new Map();
    const { options } = spec;
    this.#calls = new ServiceCalls(source, primary, context, credentials);
    this.#isObserveOnly = isObserveOnly(options, primary);
    this.#imports = importsOf(options, primary, this.#desired);
    this.#prunes =
      !this.#isObserveOnly &&
      options.delete !== undefined &&
      (!desired || (options.prune ?? !retains(options, primary)));
    const remembered = source.rememberedOf(primary);
    this.#records = source.store ? new Map() : (remembered.records ??= new Map());
    if (options.importId) remembered.importIds = this.#availableImports().map(([, state]) => state);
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
    await this.#source.retryFailedPoll(this.#primary);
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
    this.#creator = new IdempotentCreator(stateRecords, clock, {
      create: (desired, key, isRepeat) => this.#send(desired, key, isRepeat),
      fetchOperation: (id) => this.#calls.send((call) => this.#spec.options.fetchOperation?.(id, call)),
      stateOf: this.#stateOf,
      onFailure: (id, desired, message) => this.#noteFailure(id, desired, this.#calls.redact(message)),
    });
    this.#stateRecords = stateRecords;
    this.#records = stateRecords.records;
    working.set(uid, stateRecords.records);
    try {
      // Even a resource that is no longer wanted has to be created, to learn what to delete.
      for (const id of this.#isObserveOnly ? [] : this.#creator.unfinished)
        await this.#createRecorded(this.#creator, id);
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
    if (importConflictIn(this.#records, this.#imports) || this.#unrecordedImports().length > 0) return false;
    for (const [id, desired] of this.#desired) {
      if (this.#otherManagerOf(id)) continue;
      if (!this.#actual.has(id) || this.#lacksSecret(id) || (await this.#differences(id, desired)))
        return false;
    }
    return true;
  }

  async #writeChanges(isFresh: boolean): Promise<ExternalResult<R>> {
    const { options } = this.#spec;
    if (isFresh) this.#noteFetch();
    else await this.#fetch();
    await this.#recordImports();
    const surplus = this.#surplus();
    if (surplus.length > 0) await requireStayingPrimary(options, this.#context);
    for (const record of expectedIn(this.#records))
      if (this.#desired.has(record.id) && this.#actual.has(record.id)) record.deleting = undefined;
    // After a crash, a deleted resource must not pass for one that has yet to be made or to show.
    if (surplus.length > 0) await this.#stateRecords?.save();
    for (const [id, resource] of surplus) {
      if (this.#leavesToOthers(id)) continue;
      await this.#calls.send((call) => options.delete?.(resource, call));
      this.#did.add('deleted');
      (this.#records.get(id) as CreatedRecord).deleting = true;
      // Only a fetch shows that it is gone, rather than going.
      this.#needsFetch = true;
    }
    for (const [id, desired] of this.#desired) {
      if (this.#otherManagerOf(id)) continue;
      if (this.#actual.has(id)) await this.#update(id, desired);
      else if (this.#mayCreate(id) && (await this.#isPrimaryAlive())) await this.#create(id, desired);
    }
    if (this.#needsFetch) await this.#fetch();
    for (const id of this.#desired.keys())
      if (this.#lacksSecret(id) && !this.#otherManagerOf(id)) await this.#reissueSecret(id);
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
      const imported = this.#availableImports().map(([id, state]) => [id, { id, state }] as const);
      this.#actual = recordedAmong(new Map([...imported, ...this.#records]), resources, this.#stateOf);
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
      if (!this.#desired.has(record.id) || this.#imports.has(record.id)) continue;
      if (store && this.#spec.options.delete) rememberLost(this.#records, record);
      const sequel = this.#isObserveOnly ? '' : ', and is created anew';
      const message = `${name}: ${describe(record.id)} has disappeared from the service${sequel}.`;
      this.#context.recordEvent({ type: 'Warning', reason: 'ExternalResourceLost', message });
    }
    this.#createResults.dropRedundant(this.#records, this.#actual);
  }

  /** The imports that fetches show and that have no record yet. What is only observed needs none. */
  #unrecordedImports(): [id: string, state: string][] {
    if (this.#isObserveOnly) return [];
    return [...this.#imports].filter(([id]) => this.#actual.has(id) && !this.#records.has(id));
  }

  async #recordImports(): Promise<void> {
    const conflict = importConflictIn(this.#records, this.#imports);
    if (conflict) throw conflict;
    for (const [id, state] of this.#unrecordedImports()) {
      this.#source.store?.requireOthersKnown(this.#primary);
      // Nothing is awaited between the second check and the record, so of two runs side by side only one imports.
      if (!(await this.#isPrimaryAlive()) || this.#otherManagerOf(id)) {
        this.#actual.delete(id);
        continue;
      }
      // It may only be changing its id, and then keeps the values that are in use.
      const { secret } = expectedIn(this.#records).find((record) => record.state === state) ?? {};
      this.#records.set(id, { id, state, imported: true, secret });
      const message = `${this.#source.name}: "${state}" has been imported.`;
      this.#context.recordEvent({ reason: 'ExternalResourceImported', message });
    }
  }

  /**
   * Another primary that manages the resource which this one has, or would import, under an id. Two have one on record
   * only after a restore, or after imports at the same moment in two shards. Neither changes or deletes it then.
   */
  #otherManagerOf(id: string): string | undefined {
    if (!this.#spec.options.importId || this.#isObserveOnly) return undefined;
    const record = this.#records.get(id) ?? { state: this.#imports.get(id), imported: true };
    if (!('state' in record) || record.state === undefined) return undefined;
    return this.#source.otherManagerOf(this.#primary, { state: record.state, imported: record.imported });
  }

  #availableImports(): [id: string, state: string][] {
    return [...this.#imports].filter(([id]) => !this.#otherManagerOf(id));
  }

  /** Gives up the record of an unwanted resource, in place of deleting it, if another id or primary still has it. */
  #leavesToOthers(id: string): boolean {
    if (!this.#spec.options.importId) return false;
    this.#source.store?.requireOthersKnown(this.#primary);
    const { state } = this.#records.get(id) as CreatedRecord;
    const isKept = expectedIn(this.#records).some((record) => record.state === state && record.id !== id);
    const other = this.#otherManagerOf(id);
    if (!isKept && !other) return false;
    this.#records.delete(id);
    this.#actual.delete(id);
    if (isKept) return true;
    const message = `${this.#source.name}: ${describe(id)} is not deleted, because ${other} manages it too.`;
    this.#context.recordEvent({ reason: 'ExternalResourceShared', message });
    return true;
  }

  #mayCreate(id: string): boolean {
    return !this.#records.has(id) && !this.#imports.has(id) && !this.#isObserveOnly;
  }

  async #create(id: string, desired: D): Promise<void> {
    const now = this.#context.clock.now();
    const failure = this.#source.rememberedOf(this.#primary).failedCreations?.blocking(id, desired, now);
    if (failure) {
      this.#source.triggerLater(this.#primary, failure.retryAt - now);
      // The timer brings the next attempt, so retries of the run would be in vain.
      throw new TerminalError(
        `creating ${describe(id)} has failed, and will be tried again: ${failure.message}`,
      );
    }
    if (this.#creator) return this.#createRecorded(this.#creator, id);
    const { fieldManager } = this.#context.configuration;
    const scope = { uid: this.#primary.metadata.uid ?? '', fieldManager, dependent: this.#source.name };
    const result = (await this.#send(desired, derivedKey(scope, id), true)) as R | void;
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
    const record = this.#records.get(id) as CreatedRecord;
    const fields = this.#spec.options.secret?.fields ?? [];
    record.secret = secretIn(result, fields);
    if (record.secret || fields.length === 0)
      this.#source.rememberedOf(this.#primary).failedCreations?.clear(id);
    this.#createResults.keep(withoutSecret(result, fields), record);
  }

  async #send(desired: D, idempotencyKey: string, isRepeat: boolean): Promise<R | PendingOperation | void> {
    const { options } = this.#spec;
    const answer = await this.#calls.send((call) =>
      options.create?.(desired, { ...call, idempotencyKey, isRepeat }),
    );
    if (answer instanceof PendingOperation && !options.fetchOperation)
      throw new TypeError(
        'create() has returned a PendingOperation, so the dependent needs "fetchOperation".',
      );
    return answer;
  }

  #noteFailure(id: string, desired: unknown, message: string): void {
    const remembered = this.#source.rememberedOf(this.#primary);
    remembered.failedCreations ??= new FailedCreations(this.#source.period);
    remembered.failedCreations.add(id, desired, message, this.#context.clock.now());
  }

  #lacksSecret(id: string): boolean {
    const fields = this.#spec.options.secret?.fields;
    if (!fields || this.#isObserveOnly || !this.#actual.has(id)) return false;
    const record = this.#records.get(id);
    return record !== undefined && 'state' in record && !secretIn(record.secret ?? {}, fields);
  }

  async #reissueSecret(id: string): Promise<void> {
    const secret = this.#spec.options.secret as NonNullable<ExternalSpec<R, D, P>['options']['secret']>;
    const record = this.#records.get(id) as CreatedRecord;
    const answer = await this.#calls.send((call) => secret.reissue(this.#actual.get(id) as R, call));
    this.#did.add('updated');
    if (answer == null) {
      record.deleting = true;
      this.#actual.delete(id);
      this.#noteFailure(id, this.#desired.get(id), 'its secret fields were lost, so it was deleted');
      return this.#source.triggerLater(this.#primary, this.#source.period);
    }
    const values = secretIn(answer, secret.fields);
    if (!values || this.#stateOf(answer) !== record.state)
      throw new TerminalError(
        `secret.reissue() must return the same resource with "${secret.fields.join('", "')}", or delete it and return nothing.`,
      );
    record.secret = values;
  }

  async #update(id: string, desired: D): Promise<void> {
    const differences = await this.#differences(id, desired);
    if (!differences) return;
    const actual = this.#actual.get(id) as R;
    this.#note(id, await this.#calls.send((call) => this.#spec.options.update?.(actual, desired, call)));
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
    if (!options.update || this.#isObserveOnly) return undefined;
    if (options.match)
      return (await this.#calls.ask((call) => options.match?.(actual, desired, call))) ? undefined : [];
    return differingFields(desired, actual);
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
    const failure = this.#source.poller.lastingFailureOf(this.#primary);
    const waitingFor = this.#awaitService();
    const shown = this.#desired.size > 0 || !this.#prunes ? this.#desired : this.#actual;
    const records = [...shown.keys()]
      .filter((id) => this.#actual.has(id))
      .map((id) => [id, this.#records.get(id)] as const);
    const views = records.map(([id, record]) =>
      this.#createResults.complete(this.#actual.get(id) as R, record),
    );
    // The fetch has already overtaken what `create` returned, so no poll will report that change.
    if (views.some(({ isOvertaken }) => isOvertaken)) this.#source.triggerLater(this.#primary, 0);
    return {
      did: this.#did,
      resources: views.map(({ resource }, index) => withSecret(resource, records[index]?.[1])),
      observed: views.map(({ observed }) => observed),
      changedFields: [...this.#changedFields],
      waitingFor: failure ? `it cannot be observed: ${failure.message}` : waitingFor,
    };
  }

  /** Says what the service has yet to do or to show, and schedules a run in case no poll causes one. */
  #awaitService(): string | undefined {
    if (this.#isAlive === false) return 'its primary is being deleted';
    const { period, gracePeriod } = this.#source;
    const missing = expectedIn(this.#records).filter(({ id }) => !this.#actual.has(id));
    for (const record of missing)
      this.#source.triggerLater(this.#primary, nextLookFor(record, this.#context.clock.date(), gracePeriod));
    const contested = this.#describeContested();
    if (contested) {
      // The other primary's state causes no run of this one.
      this.#source.triggerLater(this.#primary, period);
      return contested;
    }
    const begun = this.#isObserveOnly ? undefined : [...this.#records.values()].find((one) => 'key' in one);
    const waitingFor = begun
      ? `${describe(begun.id)} is still being created`
      : missing[0]
        ? this.#describeMissing(missing[0])
        : this.#describeMismatch();
    const { options } = this.#spec;
    const mayFilter = (['onAddFilter', 'onDeleteFilter', 'genericFilter'] as const).some(
      (name) => options[name] !== undefined,
    );
    if (begun || (waitingFor !== undefined && mayFilter)) this.#source.triggerLater(this.#primary, period);
    return waitingFor;
  }

  /** Names a desired resource that another primary manages. */
  #describeContested(): string | undefined {
    for (const id of this.#desired.keys()) {
      const other = this.#otherManagerOf(id);
      if (!other) continue;
      return this.#records.has(id)
        ? `${other} manages ${describe(id)} too, so neither changes it. Delete one of the two, which keeps the resource`
        : `"${this.#imports.get(id)}" is not imported, because ${other} manages it`;
    }
    return undefined;
  }

  /** Says why no fetch shows a recorded resource. */
  #describeMissing({ id, deleting, unseenSince }: CreatedRecord): string {
    if (deleting && this.#desired.has(id)) return `${describe(id)} has been deleted, to be created anew`;
    return unseenSince || this.#did.has('created')
      ? `${describe(id)} has been created, but no fetch shows it yet`
      : `no fetch shows ${describe(id)} any more, which may be a stale read`;
  }

  /** Names a resource that lingers, or a desired one that does not exist and must not be created. */
  #describeMismatch(): string | undefined {
    const [lingering] = this.#surplus();
    if (lingering) return `${describe(lingering[0])} is still being deleted`;
    const id = [...this.#desired.keys()].find((one) => !this.#actual.has(one));
    if (id === undefined) return undefined;
    if (this.#imports.has(id)) return `the service has no "${this.#imports.get(id)}" to import`;
    return this.#isObserveOnly ? `${describe(id)} does not exist, and is only observed` : undefined;
  }

  readonly #stateOf = (resource: R): string => this.#spec.options.state?.of(resource) as string;
}

/** The fields of `desired` that `actual` does not have alike, or `undefined` if there is no difference. */
function differingFields(desired: unknown, actual: unknown): string[] | undefined {
  const differ = (ours: unknown, theirs: unknown): boolean => !isDeepStrictEqual(copyData(ours), theirs);
  if (!isPlainObject(desired)) return differ(desired, actual) ? [] : undefined;
  const names = Object.keys(desired).filter((name) => differ(desired[name], field(actual, name)));
  return names.length > 0 ? names : undefined;
}

function describe(id: string): string {
  return id === '' ? 'it' : `"${id}"`;
}
