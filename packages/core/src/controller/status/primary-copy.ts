import type { ResolvedConfiguration } from '../../api/options.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import { wrote } from '../../cache/pending-write.ts';
import type { KubernetesClient } from '../../client/client.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import type { WriteOptions } from '../../client/request-options.ts';
import type { WireObject } from '../../client/wire/wire-object.ts';
import type { Write } from '../../client/write.ts';
import type { Condition } from '../../resource/conditions.ts';
import { TerminalError } from '../../util/errors.ts';
import {
  describePaths,
  field,
  jsonCopy,
  jsonEqual,
  setField,
  valueAt,
  type JsonObject,
  type Path,
} from '../../util/json.ts';
import { isNewerVersion, keyOf, type KubernetesObject } from '../../resource/object.ts';
import { parseObject } from '../../resource/parse.ts';
import { checkIsWhole, isReducedPrimary, reductionOf } from '../../resource/partial-copy.ts';
import { qualifiedName, type ResourceType } from '../../resource/resource-type.ts';
import { isUsersOwn, readyIn, setsOwnReady, type ManagedStatus, type ReadyReason } from './managed-status.ts';
import { mergeChanges, type MergeHooks } from './merge.ts';
import {
  completeStatus,
  isFreshObject,
  leavesOut,
  statusManagerOf,
  statusOwnersIn,
  type Owners,
} from './partial-status.ts';
import type { ResourceState } from '../queue/resource-state.ts';

/** The framework's own part of a status write. */
export interface StatusReport {
  readonly managed: ManagedStatus;
  readonly readyReason: ReadyReason;
  readonly now: Date;
}

/** A write of the run to its primary. The response is parsed only on demand, since few runs need it. */
class OwnWrite<P extends KubernetesObject> {
  readonly write: Write;
  readonly #unparsed: WireObject<P>;
  #response: P | undefined;

  constructor(write: Write, response: WireObject<P>) {
    this.write = write;
    this.#unparsed = response;
  }

  get response(): P {
    return (this.#response ??= this.#unparsed.read());
  }
}

/** A run's own copy of its primary, and the writes that store what the run changes in it. */
export class PrimaryCopy<P extends KubernetesObject> {
  readonly resource: P;
  /** Why its spec is invalid, if it is. */
  readonly problem: string | undefined;
  readonly entry: CacheEntry<P>;
  /** Where another writer changed what the run changed too, and theirs was kept. */
  readonly conflicts: Path[] = [];
  /** What the run has written to the primary so far. */
  readonly ownWrites: OwnWrite<P>[] = [];
  /** Whether the run has set `Ready` through its client, even if only to what it was. */
  claimsReady = false;
  readonly #configuration: ResolvedConfiguration<P>;
  readonly #type: ResourceType<P>;
  readonly #state: Pick<ResourceState<unknown>, 'statusOwners'>;
  readonly #newest: () => CacheEntry<P> | undefined;
  /** The very `Ready` object that the run's copy began with. Setting the condition replaces that object. */
  readonly #initialReady: Condition | undefined;
  /** The status as it is stored, if the run got a parsed one in its place. The two share their free-form parts. */
  readonly #storedStatus: unknown;
  /** Whether the controller's `transform` or `metadataOnly` has reduced the copy. Each write then begins with a read. */
  readonly #isReduced: boolean;

  /** `newest` gives the version that the cache has by now. */
  constructor(
    configuration: ResolvedConfiguration<P>,
    entry: CacheEntry<P>,
    state: Pick<ResourceState<unknown>, 'statusOwners'>,
    newest: () => CacheEntry<P> | undefined,
  ) {
    const type = configuration.resource;
    const raw = entry.read();
    this.#storedStatus = type.status && field(raw, 'status');
    this.#isReduced = isReducedPrimary(raw);
    const { object, problem } = parseObject(type, raw);
    this.resource = object;
    this.problem = problem;
    this.entry = entry;
    this.#configuration = configuration;
    this.#type = type;
    this.#state = state;
    this.#newest = newest;
    this.#initialReady = readyIn(field(object, 'status'));
  }

  /** The run has written to the primary through its client. */
  noteOwnWrite(write: Write, response: WireObject<P>): void {
    this.ownWrites.push(new OwnWrite(write, response));
  }

  /** Changes the stored primary, starting from the newest version known. It never lands on a successor. */
  async edit(client: KubernetesClient, change: (stored: P) => void, options: WriteOptions = {}): Promise<P> {
    // The cache lacks a primary that the selectors do not match. The run's last write then shows the newest version.
    const written = this.#newest() ? undefined : this.ownWrites.at(-1)?.response;
    const start = written ?? this.#newestEntry().read();
    const checked = (whole: P): void => {
      change(whole);
      this.#checkReachesNoStrippedField(whole);
    };
    const stored = await client.edit(this.#type, start, this.#isReduced ? checked : change, options);
    const isCacheBehind = isNewerVersion(
      stored.metadata.resourceVersion ?? '',
      this.#newestEntry().resourceVersion,
    );
    if (this.conflicts.length > 0 && isCacheBehind) {
      // The run is about to repeat, and would meet the same conflict for as long as the watch lags.
      // The response to a write enters the cache, also if the write changes nothing.
      const test = { op: 'test', path: '/metadata/uid', value: this.entry.uid } as const;
      await client.patch(this.#type, stored, [test], { ...options, always: true });
    }
    return stored;
  }

  /** Changes the stored primary's metadata. That it needs no change can be told from a reduced copy too. */
  async editMetadata(client: KubernetesClient, change: (stored: P) => void): Promise<P> {
    const known = this.#isReduced ? this.#newest() : undefined;
    if (known?.uid === this.entry.uid) {
      const changed = known.read();
      change(changed);
      if (jsonEqual(changed, known.read())) return changed;
    }
    return this.edit(client, change);
  }

  /** Writes what the run changed outside `status`. */
  async writeResource(client: KubernetesClient, resource: P): Promise<void> {
    this.#checkIsPrimary(resource);
    const { base, rawBase } = this.#baseOf(resource);
    if (this.#isFresh(resource, rawBase)) {
      throw new TerminalError(
        'patchResource() needs the copy that reconcile() was given, changed in place or spread: ' +
          'whatever the object lacks is removed from the primary.',
      );
    }
    const ours = jsonCopy(resource);
    const { resourceVersion, generation } = base.metadata;
    Object.assign(ours.metadata, { resourceVersion, generation, managedFields: undefined });
    setField(ours as unknown as JsonObject, 'status', field(base, 'status'));
    if (jsonEqual(base, ours)) return;
    await this.edit(client, (theirs) => {
      const merged = mergeChanges({ base, ours, rawBase, theirs }, this.#hooks()) as JsonObject;
      for (const key of Object.keys({ ...theirs, ...merged }))
        setField(theirs as unknown as JsonObject, key, merged[key]);
    });
  }

  /** Writes what the run changed in the `status` of `resource`, and the framework's report, in one request. */
  async writeStatus(
    client: KubernetesClient,
    resource: P | undefined,
    report: StatusReport | undefined,
    isFailure: boolean,
  ): Promise<void> {
    if (!resource && !report) return;
    if (resource) this.#checkIsPrimary(resource);
    const origin = resource && this.#baseOf(resource);
    const base = field(origin?.base, 'status');
    const rawBase = field(origin?.rawBase, 'status');
    const returnedStatus = field(resource, 'status');
    const isFresh = resource !== undefined && origin !== undefined && this.#isFresh(resource, origin.rawBase);
    const whole =
      isFresh && leavesOut(base, returnedStatus)
        ? completeStatus(this.#type, base, returnedStatus ?? {}, await this.#statusOwners(client))
        : returnedStatus;
    const ours = jsonCopy(whole) ?? (base && {});
    // What an error handler sets, such as a message, is expected to go with the next fresh status too.
    const fieldManager =
      isFresh || (resource && isFailure) ? statusManagerOf(this.#configuration) : undefined;
    const returnsReady = setsOwnReady(readyIn(returnedStatus), this.#initialReady, readyIn(base));
    // A Ready that the run set without returning it counts if it is stored, but does not hide a failure.
    const confirmsReady =
      !isFailure && (this.claimsReady || readyIn(field(this.resource, 'status')) !== this.#initialReady);
    const statusAfter = (theirs: unknown): unknown => {
      const merged = mergeChanges({ base, ours, rawBase, theirs }, this.#hooks(), ['status']);
      if (!report) return merged;
      const { managed, readyReason, now } = report;
      const ownReady = returnsReady || (confirmsReady && isUsersOwn(readyIn(theirs)));
      return managed.complete(merged, theirs, {
        readyReason,
        now,
        generation: this.entry.generation,
        setsOwnReady: ownReady,
      });
    };
    // Most runs change nothing, and that can be seen without another copy of the whole primary.
    const stored =
      this.#newestEntry() === this.entry && jsonEqual(base, ours) ? this.#storedStatus : undefined;
    if (stored !== undefined && jsonEqual(stored, statusAfter(stored))) return;
    if (this.#isReduced && !report && jsonEqual(base, ours)) return;
    const written = await this.#editStatus(client, statusAfter, fieldManager);
    if (isFresh && written.metadata.managedFields) this.#noteStatusOwners(written);
  }

  async #editStatus(
    client: KubernetesClient,
    statusAfter: (stored: unknown) => unknown,
    fieldManager: string | undefined,
  ): Promise<P> {
    const change = (primary: P): void =>
      setField(primary as unknown as JsonObject, 'status', statusAfter(field(primary, 'status')));
    try {
      return await this.edit(client, change, { subresource: 'status', fieldManager });
    } catch (error) {
      // The server answers alike for a missing object and for a missing subresource.
      const live = isObjectNotFound(error) ? await client.get(this.#type, this.resource) : undefined;
      if (live?.metadata.uid !== this.entry.uid) throw error;
      throw new Error(
        `The status cannot be written, because ${qualifiedName(this.#type)} has no status subresource. ` +
          `If it is a custom resource, install a definition that has one.`,
        { cause: error },
      );
    }
  }

  /** A conflict with the very version that the run began with comes from the reduction, so no rerun would settle it. */
  #checkReachesNoStrippedField({ metadata }: P): void {
    const { resourceVersion } = metadata;
    if (this.conflicts.length === 0 || resourceVersion !== this.entry.resourceVersion) return;
    // They are taken out, so that the failure can still be written to the status.
    const paths = describePaths(this.conflicts.splice(0));
    throw new TerminalError(
      `The run has changed ${paths}, where the stored primary holds something that ` +
        `"transform" or "metadataOnly" has left out of the run's copy. Nothing was written. Keep that field in the copy, ` +
        `or change it with context.client.edit().`,
    );
  }

  #isFresh(resource: P, stored: P): boolean {
    return resource !== this.resource && isFreshObject(resource, stored);
  }

  /** Caches hold no `managedFields`, so this reads the primary: once for each version that another writer makes. */
  async #statusOwners(client: KubernetesClient): Promise<Owners> {
    const known = this.#state.statusOwners;
    if (known?.resourceVersion === this.#newestEntry().resourceVersion) return known.owners;
    const { name, namespace } = this.resource.metadata;
    return this.#noteStatusOwners((await client.get(this.#type, { name, namespace })) ?? this.resource);
  }

  #noteStatusOwners({ metadata: { resourceVersion = '', managedFields = [] } }: P): Owners {
    const owners = statusOwnersIn(managedFields, statusManagerOf(this.#configuration));
    this.#state.statusOwners = { resourceVersion, owners };
    return owners;
  }

  #newestEntry(): CacheEntry<P> {
    const newest = this.#newest();
    return newest?.uid === this.entry.uid ? newest : this.entry;
  }

  #checkIsPrimary(resource: P): void {
    // What the run's own copy lacks is known, and is left alone. What a source's copy lacks would count as removed.
    const reduction = reductionOf(resource);
    const isReduced = reduction === 'transform' || isReducedPrimary(resource);
    if (isReduced && reduction !== reductionOf(this.resource)) checkIsWhole('a control', resource);
    const metadata = resource.metadata as P['metadata'] | undefined;
    if (metadata && keyOf(metadata) === this.entry.key) return;
    throw new TerminalError(
      `A control can write only this run's primary, "${this.entry.key}". Use context.client for other objects.`,
    );
  }

  /** What `resource` was derived from: the copy that the run was given, or the response to one of its writes. */
  #baseOf(resource: P): { base: P; rawBase: P } {
    const version = resource.metadata.resourceVersion;
    const response =
      version === this.entry.resourceVersion
        ? undefined
        : this.ownWrites.find((own) => own.response.metadata.resourceVersion === version)?.response;
    if (response) return { base: response, rawBase: response };
    const rawBase = this.entry.read();
    // Compared with the reduced copy, a whole object would not show which of the other fields the run has removed.
    if (this.#isReduced && !reductionOf(resource) && !this.#isFresh(resource, rawBase)) {
      throw new TerminalError(
        'With "transform" or "metadataOnly", a control needs the copy that reconcile() was given, changed in place or ' +
          'spread. To change the whole primary, use context.client.edit().',
      );
    }
    return { base: parseObject(this.#type, this.entry.read()).object, rawBase };
  }

  #hooks(): MergeHooks {
    return {
      isReduced: this.#isReduced,
      isOwnWrite: (path, value) =>
        this.ownWrites.some(
          ({ write, response }) => jsonEqual(valueAt(response, path), value) && wrote(write, path, value),
        ),
      onConflict: (path) => this.conflicts.push(path),
    };
  }
}
