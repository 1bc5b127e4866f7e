import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../api/context.ts';
import { toError } from '../../resource/errors.ts';
import { field } from '../../resource/json.ts';
import { isMarkedForDeletion, type KubernetesObject } from '../../resource/object.ts';
import { copyData, isPlainObject } from '../../source/external/data.ts';
import type { ExternalDependentSource } from './dependent-source.ts';
import { Ledger, pairUp, VISIBILITY_LIMIT } from './ledger.ts';
import type { ExternalCall, ExternalSpec } from './options.ts';
import { derivedKey } from './state-format.ts';
import type { Journal, Records } from './state-store.ts';

/** What a {@link Convergence} did, and what exists now. */
export interface Converged<R> {
  readonly did: ReadonlySet<'created' | 'updated' | 'deleted'>;
  readonly resources: R[];
  readonly changedFields: string[];
  readonly waitingFor: string | undefined;
}

/** Brings one primary's external resources to what is wanted, during one run. A cache can only excuse a write. */
export class Convergence<R, D, P extends KubernetesObject> {
  readonly #spec: ExternalSpec<R, D, P>;
  readonly #source: ExternalDependentSource<R, P>;
  readonly #primary: P;
  readonly #context: Context<P>;
  readonly #wanted: ReadonlyMap<string, D>;
  readonly #did = new Set<'created' | 'updated' | 'deleted'>();
  readonly #changedFields = new Set<string>();
  #actual = new Map<string, R>();
  #ledger: Ledger<R, D> | undefined;
  #journal: Journal | undefined;
  /** Whether a write has left `#actual` behind. */
  #isBehind = false;
  #isAlive: boolean | undefined;

  constructor(
    spec: ExternalSpec<R, D, P>,
    source: ExternalDependentSource<R, P>,
    primary: P,
    context: Context<P>,
    wanted: ReadonlyMap<string, D>,
  ) {
    this.#spec = spec;
    this.#source = source;
    this.#primary = primary;
    this.#context = context;
    this.#wanted = wanted;
  }

  /** Sends nothing if the caches show that all is well. If they are wrong, an event follows. */
  async unlessSettled(): Promise<Converged<R>> {
    const { poller, store } = this.#source;
    const isFresh = !store && !poller.isLoaded(this.#primary);
    const resources = await poller.load(this.#primary);
    const records = store?.cachedIfIntact(this.#primary);
    this.#actual = store ? pairUp(records ?? new Map(), resources, this.#stateOf) : this.#byId(resources);
    return (await this.#isSettled(records)) ? this.#result() : this.run(isFresh);
  }

  /** Goes by the service and the API server alone. `isFresh`: the resources have just been fetched. */
  async run(isFresh = false): Promise<Converged<R>> {
    const { store, working } = this.#source;
    if (!store) return this.#converge(isFresh);
    const { memory, clock, log } = this.#context;
    const { uid } = this.#primary.metadata;
    memory.delete(store);
    const journal = await store.open(this.#primary, this.#context);
    this.#ledger = new Ledger(journal, clock, this.#stateOf, (desired, key) => this.#send(desired, key));
    this.#journal = journal;
    working.set(uid, journal.records);
    try {
      for (const id of await this.#ledger.recover(this.#wanted))
        if (this.#wanted.has(id)) this.#did.add('created');
      const result = await this.#converge(false);
      await journal.close();
      if (journal.records.size === 0) memory.set(store, 'empty');
      return result;
    } catch (error) {
      // What has been learnt saves a repeated call, but is not lost without this write.
      await journal
        .save()
        .catch((cause: unknown) => log.debug({ err: toError(cause) }, 'The state was not saved'));
      throw error;
    } finally {
      working.delete(uid);
    }
  }

  async #isSettled(records: Records | undefined): Promise<boolean> {
    const { store } = this.#source;
    // A state object that the cache lacks may only have lost its label, unless we have seen that there is none.
    if (store && !records && !this.#context.memory.has(store)) return false;
    if (records?.size === 0 && this.#wanted.size === 0) return false;
    for (const [id, record] of records ?? [])
      if (!this.#actual.has(id) || ('state' in record && record.unseenSince)) return false;
    if (this.#surplus().length > 0) return false;
    for (const [id, desired] of this.#wanted)
      if (!this.#actual.has(id) || (await this.#differences(id, desired))) return false;
    return true;
  }

  async #converge(isFresh: boolean): Promise<Converged<R>> {
    const { options } = this.#spec;
    if (!isFresh) await this.#look();
    const surplus = this.#surplus();
    // After a crash, a deleted resource must not pass for one that has yet to be made or to show.
    if (surplus.length > 0) await this.#journal?.save();
    for (const [, resource] of surplus) {
      await options.delete?.(resource, this.#write());
      this.#did.add('deleted');
      // Only a fetch shows that it is gone, rather than going.
      this.#isBehind = true;
    }
    for (const [id, desired] of this.#wanted) {
      if (this.#actual.has(id)) await this.#update(id, desired);
      else if (!this.#journal?.records.has(id) && (await this.#isPrimaryAlive()))
        await this.#create(id, desired);
    }
    if (this.#isBehind) await this.#look();
    return this.#result();
  }

  async #look(): Promise<void> {
    const resources = await this.#source.poller.refresh(this.#primary);
    this.#actual = this.#ledger?.observe(resources) ?? this.#byId(resources);
  }

  async #create(id: string, desired: D): Promise<void> {
    this.#did.add('created');
    if (this.#ledger) return this.#note(id, await this.#ledger.create(id, desired));
    const { fieldManager } = this.#context.configuration;
    const scope = { uid: this.#primary.metadata.uid ?? '', fieldManager, dependent: this.#source.name };
    this.#note(id, await this.#send(desired, derivedKey(scope, id)));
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
      this.#isBehind = true;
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
    if (this.#isAlive !== undefined) return this.#isAlive;
    const live = await this.#context.client.get(this.#context.configuration.resource, this.#primary);
    return (this.#isAlive =
      live !== undefined && live.metadata.uid === this.#primary.metadata.uid && !isMarkedForDeletion(live));
  }

  #surplus(): [id: string, resource: R][] {
    return this.#spec.options.delete ? [...this.#actual].filter(([id]) => !this.#wanted.has(id)) : [];
  }

  #result(): Converged<R> {
    const lingering = this.#surplus();
    const unseen = [...this.#wanted.keys(), ...(this.#journal?.records.keys() ?? [])].find(
      (id) => !this.#actual.has(id),
    );
    // If it never shows, no poll will say so.
    if (unseen !== undefined && this.#journal?.records.has(unseen))
      this.#source.triggerLater(this.#primary, VISIBILITY_LIMIT);
    let waitingFor: string | undefined;
    if (this.#isAlive === false) waitingFor = 'its primary is being deleted';
    else if (unseen !== undefined)
      waitingFor = `${describe(unseen)} has been created, but no fetch shows it yet`;
    else if (lingering[0]) waitingFor = `${describe(lingering[0][0])} is still being deleted`;
    const shown = this.#wanted.size > 0 ? this.#wanted : this.#actual;
    const resources = [...shown.keys()]
      .filter((id) => this.#actual.has(id))
      .map((id) => this.#actual.get(id) as R);
    return { did: this.#did, resources, changedFields: [...this.#changedFields], waitingFor };
  }

  #byId(resources: R[]): Map<string, R> {
    return new Map(resources.map((resource) => [this.#spec.idOf(resource), resource]));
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
