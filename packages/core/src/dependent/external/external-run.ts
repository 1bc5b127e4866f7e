import { isDeepStrictEqual } from 'node:util';
import type { Context } from '../../api/context.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isSecretType } from '../../resource/resource-type.ts';
import { copyData, isPlainObject } from '../../source/external/data.ts';
import { field } from '../../util/json.ts';
import { isPrimaryAlive } from '../kubernetes/owner-updates.ts';
import { retains } from '../kubernetes/retention.ts';
import { CreateResults } from './create-results.ts';
import type { ExternalDependentSource, Remembered } from './dependent-source.ts';
import { Imports, isObserveOnly } from './imports.ts';
import { noteFetch, recordedAmong, rememberLost, unwantedLostIn } from './missing-resources.ts';
import type { ExternalSpec } from './options.ts';
import { ServiceCalls, type Credentials } from './service-calls.ts';
import type { CreatedRecord } from './state-format.ts';
import type { Records } from './state-source.ts';

/** What one run of an external dependent is given. */
export interface ExternalRunOptions<R, D, P extends KubernetesObject> {
  readonly spec: ExternalSpec<R, D, P>;
  readonly source: ExternalDependentSource<R, P>;
  readonly primary: P;
  readonly context: Context<P>;
  /** By id. Without it, all the resources are deleted. */
  readonly desired: ReadonlyMap<string, D> | undefined;
  readonly credentials: Credentials | undefined;
}

/**
 * What one run knows of a primary's external resources. It has three views of them, each by id: what is `desired`, what
 * the `records` say should exist, and the `actual` resources that the service has shown.
 */
export class ExternalRun<R, D, P extends KubernetesObject> {
  readonly options: ExternalSpec<R, D, P>['options'];
  readonly source: ExternalDependentSource<R, P>;
  readonly primary: P;
  readonly context: Context<P>;
  readonly desired: ReadonlyMap<string, D>;
  /** From the state object, or else from memory. */
  records: Records;
  actual = new Map<string, R>();
  /** Whether a write has outdated `actual`, so that another fetch is needed. */
  needsFetch = false;
  /** Without `state`: for how many more milliseconds a resource that has no record may exist all the same. */
  unconfirmedFor = 0;
  readonly did = new Set<'created' | 'updated' | 'deleted'>();
  readonly isObserveOnly: boolean;
  /** Whether resources that are not wanted are deleted. */
  readonly prunes: boolean;
  readonly imports: Imports<R, D, P>;
  readonly calls: ServiceCalls<R, P>;
  readonly createResults: CreateResults<R>;
  readonly #idOf: (resource: R) => string;
  #isPrimaryAlive: boolean | undefined;

  constructor({ spec, source, primary, context, desired, credentials }: ExternalRunOptions<R, D, P>) {
    const { options } = spec;
    this.options = options;
    this.source = source;
    this.primary = primary;
    this.context = context;
    this.#idOf = (resource) => spec.idOf(resource);
    this.desired = desired ?? new Map();
    this.records = source.store ? new Map() : (this.remembered.records ??= new Map());
    this.isObserveOnly = isObserveOnly(options, primary);
    this.prunes =
      !this.isObserveOnly &&
      options.delete !== undefined &&
      (!desired || (options.prune ?? !retains(options, primary)));
    this.calls = new ServiceCalls(source, primary, context, credentials);
    this.imports = new Imports(this);
    if (options.importId) this.remembered.importIds = this.imports.available.map(({ state }) => state);
    const mayStore = options.state !== undefined && isSecretType(options.state.in);
    const isRetry = context.getRetryInfo() !== undefined;
    this.createResults = new CreateResults(this.remembered, source.keyOf, mayStore, isRetry);
  }

  /** What this process keeps for the primary between runs. */
  get remembered(): Remembered {
    return this.source.rememberedOf(this.primary);
  }

  /** The resources that exist and are to be deleted. */
  get surplus(): [id: string, resource: R][] {
    return this.prunes ? [...this.actual].filter(([id]) => !this.desired.has(id)) : [];
  }

  /** The resources that were given up for lost, and are to be deleted if they exist after all. */
  get unwantedLost(): CreatedRecord[] {
    return this.prunes ? unwantedLostIn(this.records, this.desired) : [];
  }

  /** Whether {@link confirmPrimary} has found that the primary is going. */
  get hasLostPrimary(): boolean {
    return this.#isPrimaryAlive === false;
  }

  /** A new leader's cache may still show a primary that the old one has cleaned up. Nothing would delete what it made. */
  async confirmPrimary(): Promise<boolean> {
    return (this.#isPrimaryAlive ??= await isPrimaryAlive(this.context));
  }

  /** Asks the service, and brings `actual` and the records up to date. */
  async fetch(): Promise<void> {
    this.needsFetch = false;
    this.setActual(await this.source.poller.refresh(this.primary));
    this.noteFetch();
  }

  /** With `state`, only the resources that are recorded, or are to be imported, count as this primary's. */
  setActual(resources: R[]): void {
    if (this.source.store) {
      const imported = this.imports.available.map((record) => [record.id, record] as const);
      this.actual = recordedAmong(new Map([...imported, ...this.records]), resources, this.source.keyOf);
      return;
    }
    this.actual = new Map(resources.map((resource) => [this.#idOf(resource), resource]));
    for (const id of this.actual.keys()) if (!this.records.has(id)) this.records.set(id, { id, state: id });
    this.#noteWhatIsKnown();
  }

  /** A process that takes a primary over has no records, so its first fetches may be the stale ones. */
  #noteWhatIsKnown(): void {
    const { remembered, context, options } = this;
    const { primaryState, isUnitRun } = internalsOf(context);
    if (primaryState.isFirstClaim || isUnitRun || !options.delete) return;
    const now = context.clock.now();
    const isWhole = !('id' in options) && this.actual.size > 0;
    remembered.completeAt = isWhole ? now : (remembered.completeAt ?? now + this.source.gracePeriod);
    this.unconfirmedFor = Math.max(0, remembered.completeAt - now);
  }

  /** Gives up the resources that have been missing for long enough. Call it only if `actual` is from this run's own fetch. */
  noteFetch(): void {
    const { store, name, gracePeriod } = this.source;
    for (const record of noteFetch(this.records, this.actual, this.context.clock.date(), gracePeriod)) {
      if (!this.desired.has(record.id) || this.imports.has(record.id)) continue;
      if (store && this.options.delete) rememberLost(this.records, record);
      const sequel = this.isObserveOnly ? '' : ', and is created anew';
      const message = `${name}: ${this.describe(record.id)} has disappeared from the service${sequel}.`;
      this.context.recordEvent({ type: 'Warning', reason: 'ExternalResourceLost', message });
    }
    this.createResults.dropRedundant(this.records, this.actual);
  }

  /** Takes what `create` or `update` has returned for the actual resource. If that is nothing, a fetch has to show it. */
  noteWrite(id: string, written: R | void): void {
    if (written == null) {
      this.needsFetch = true;
      return;
    }
    this.source.poller.recordWrite(this.primary, written);
    this.actual.set(id, written);
  }

  /** Deletes an actual resource. Only a fetch can show that it is gone, rather than going. */
  async delete(id: string): Promise<void> {
    const resource = this.actual.get(id) as R;
    await this.calls.send((call) => this.options.delete?.(resource, call));
    this.did.add('deleted');
    (this.records.get(id) as CreatedRecord).deleting = true;
  }

  /** The fields that call for an update, as far as they are known; `undefined` if none is called for. */
  async differences(id: string, desired: D): Promise<string[] | undefined> {
    const { options } = this;
    const actual = this.actual.get(id) as R;
    if (!options.update || this.isObserveOnly) return undefined;
    if (!options.match) return differingFields(desired, actual);
    return (await this.calls.ask((call) => options.match?.(actual, desired, call))) ? undefined : [];
  }

  /** A resource as messages name it. That of a single dependent has an empty id. */
  describe(id: string): string {
    return id === '' ? 'it' : `"${id}"`;
  }
}

/** The fields of `desired` that `actual` does not have alike, or `undefined` if there is no difference. */
function differingFields(desired: unknown, actual: unknown): string[] | undefined {
  const differ = (ours: unknown, theirs: unknown): boolean => !isDeepStrictEqual(copyData(ours), theirs);
  if (!isPlainObject(desired)) return differ(desired, actual) ? [] : undefined;
  const names = Object.keys(desired).filter((name) => differ(desired[name], field(actual, name)));
  return names.length > 0 ? names : undefined;
}
