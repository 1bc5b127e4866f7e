import type { Context } from '../../api/context.ts';
import type { EventSourceContext, EventSourceHost, ResourceEventSource } from '../../api/event-source.ts';
import { internalsOf } from '../../api/run-internals.ts';
import { isKindMissing } from '../../cache/diagnosis.ts';
import { discoverKind, discoverVersions } from '../../client/discovery.ts';
import { isApiError } from '../../client/errors.ts';
import type { CustomResourceDefinition } from '../../resource/kinds.ts';
import { keyOf, type KubernetesObject, type UntypedObject } from '../../resource/object.ts';
import { anyResource, coversKind } from '../../resource/permission.ts';
import { pluralOf, qualifiedName, resourceType, type ResourceType } from '../../resource/resource-type.ts';
import { MEMBER_MARK_PREFIX } from '../../resource/stored-names.ts';
import { resolveNamespaces } from '../../source/cache-source.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../../util/backoff.ts';
import { finishesWithin } from '../../util/clock.ts';
import { ownerKeyOf } from '../kubernetes/owner.ts';
import { listStoredObjects, type StoredObjects } from '../kubernetes/stored-objects.ts';
import { builtInKind, namesIn } from './built-in-kinds.ts';
import { KindDependent } from './kind-dependent.ts';
import { groupKindOf, versionedKindOf, type KindName } from './kind-order.ts';
import { hasKeepPolicy } from './manifest-groups.ts';
import type { ManifestsDependentOptions } from './options.ts';

/** A kind whose conversion webhook is down cannot be listed. The run that could repair that webhook must go on. */
const TIME_LIMIT = 20_000;

/** A search takes dozens of requests, so one that keeps missing some kinds is soon repeated only rarely. */
const SEARCH_BACKOFF = { ...RECONNECT_BACKOFF, initialInterval: 1000, maxInterval: 300_000 };

type Type = ResourceType<UntypedObject>;

/** What a search through all kinds has found. */
interface Search {
  /** By the key of a primary, the kinds of which the server has objects. */
  readonly found: Map<string, Set<KindName>>;
  readonly gap: SearchGap | undefined;
}

/** Some kinds could not be searched, so a primary may have further objects. */
export interface SearchGap {
  readonly reason: string;
  /** A time of the clock. */
  readonly retryAt: number;
}

/** What a manifests dependent knows in one controller: how the server serves each kind, and that kind's watch. */
export class ManifestsSource<P extends KubernetesObject> implements ResourceEventSource<UntypedObject, P> {
  /** As in the objects' marks. In a member of a fleet it has a prefix. */
  readonly name: string;
  readonly anyKindOptions: ManifestsDependentOptions<P>;
  readonly #context: EventSourceContext<P>;
  /** By versioned kind. */
  readonly #types = new Map<string, Type>();
  /** By the id of their type. Each is watched only while some primary needs it. */
  readonly #kinds = new Map<string, KindDependent<P>>();
  #host: EventSourceHost<P> | undefined;
  #search: Promise<Search> | undefined;
  #incompleteSearches = 0;

  constructor(options: ManifestsDependentOptions<P>, context: EventSourceContext<P>) {
    this.name = (context.markPrefix ?? '') + options.name;
    this.anyKindOptions = options;
    this.#context = context;
  }

  start(host: EventSourceHost<P>): void {
    this.#host = host;
    this.#search = undefined;
    this.#incompleteSearches = 0;
  }

  getSecondaryResources(primary: P): UntypedObject[] {
    const objects = [...this.#kinds.values()].flatMap(({ source }) => source.getSecondaryResources(primary));
    // An object that is watched in two versions counts once.
    return [...new Map(objects.map((object) => [object.metadata.uid, object])).values()];
  }

  /** The UIDs of the primary's own objects among its secondary resources. */
  visibleUidsOf(primary: P): Set<string> {
    return new Set(
      [...this.#kinds.values()].flatMap(({ source }) => source.current(primary).map(({ uid }) => uid)),
    );
  }

  /** Whether this is a unit run, whose cluster has no discovery. */
  get isUnitRun(): boolean {
    return this.#runtime.pool.environment.isUnitRun ?? false;
  }

  /** Whether this dependent may once have had that name: it is one in the same cluster that this release lacks. */
  mayHaveBeen(dependent: string, context: Context<P>): boolean {
    const { markPrefix } = this.#context;
    const isHere = markPrefix ? dependent.startsWith(markPrefix) : !dependent.startsWith(MEMBER_MARK_PREFIX);
    return isHere && !internalsOf(context).sources.some(({ name }) => name === dependent);
  }

  /** The kinds of which the caches hold objects of the primary. */
  cachedKindsOf(primary: P): KindName[] {
    return [...this.#kinds.values()]
      .filter(({ source }) => source.isSynced && source.holdsAnyOf(primary))
      .map((kind) => kind.resourceType);
  }

  /**
   * The kinds of which the server has objects of the primary. One search serves all primaries, since the caches show
   * whatever this process has written since.
   */
  async storedKindsOf(primary: P): Promise<{ kinds: KindName[]; gap?: SearchGap | undefined }> {
    if (this.isUnitRun) return { kinds: [] };
    try {
      const last = this.#search;
      const retryAt = (await last)?.gap?.retryAt ?? Infinity;
      if (this.#search === last && retryAt <= this.#context.clock.now()) this.#search = undefined;
      const { found, gap } = await (this.#search ??= this.#searchAllKinds());
      return { kinds: [...(found.get(keyOf(primary.metadata)) ?? [])], gap };
    } catch (error) {
      this.#search = undefined;
      throw error;
    }
  }

  /** How the server serves a kind, if it does. An established CRD tells that sooner than discovery. */
  async typeOf(name: KindName, definition?: CustomResourceDefinition): Promise<Type | undefined> {
    const type = this.#types.get(versionedKindOf(name)) ?? (await this.#discover(name, definition));
    if (type) this.#types.set(versionedKindOf(name), type);
    return type;
  }

  /** The kind in the version that the server prefers. Absent only if it is certain that the server has no such kind. */
  async inAnyVersion(name: KindName): Promise<Type | undefined> {
    const { types, staleGroups } = await discoverVersions(this.#runtime.pool.connection, ['list', 'watch']);
    const type = types.find((served) => groupKindOf(served) === groupKindOf(name));
    if (type) return this.typeOf(type);
    if (staleGroups.includes(namesIn(name).group))
      throw new Error(`The API server for ${name.apiVersion} does not answer.`);
    return undefined;
  }

  /** Watches the kind for the run's primary. Absent if the server turns out not to serve it any more. */
  async watch(type: Type, context: Context<P>): Promise<KindDependent<P> | undefined> {
    const kind = await this.#dependentFor(type, context);
    try {
      const started = internalsOf(context).setActive(kind, true);
      if (kind.source.isSynced) await started;
      else if (!(await finishesWithin(context.clock, TIME_LIMIT, started)))
        throw kind.source.watchFailure ?? new Error(`${type.plural} were not read within ${TIME_LIMIT} ms.`);
      // The watch of a CRD that was deleted and created again recovers by itself.
      if (
        isKindMissing(kind.source.watchFailure) &&
        !(await discoverKind(this.#runtime.pool.connection, type))
      )
        throw kind.source.watchFailure;
      return kind;
    } catch (error) {
      this.#types.delete(versionedKindOf(type));
      await this.release(kind, context);
      if (isKindMissing(error)) return undefined;
      throw error;
    }
  }

  /** The run's primary no longer needs the watch. */
  release(kind: KindDependent<P>, context: Context<P>): Promise<void> {
    return internalsOf(context).setActive(kind, false);
  }

  get #runtime(): EventSourceHost<P>['runtime'] {
    return (this.#host as EventSourceHost<P>).runtime;
  }

  /** The metadata of the primary's objects that a chart keeps, whether or not they are still desired. */
  #keptObjectsOf(primary: P): KubernetesObject[] {
    return [...this.#kinds.values()]
      .flatMap(({ source }) => source.objectsOf(primary).map((entry) => entry.readMetadata()))
      .filter(hasKeepPolicy);
  }

  async #dependentFor(type: Type, context: Context<P>): Promise<KindDependent<P>> {
    const known = this.#kinds.get(type.id);
    if (known?.resourceType.kind === type.kind && known.resourceType.scope === type.scope) return known;
    const kind = new KindDependent(type, this.anyKindOptions, this.#context, (primary) =>
      this.#keptObjectsOf(primary),
    );
    this.#kinds.set(type.id, kind);
    // A CRD may come back with another kind or scope.
    if (known) await context.eventSources.deregister(known.name);
    return kind;
  }

  async #discover(
    name: KindName,
    definition: CustomResourceDefinition | undefined,
  ): Promise<Type | undefined> {
    const names = namesIn(name);
    const builtIn = builtInKind(name);
    if (builtIn)
      return resourceType({ ...names, plural: builtIn.plural, scope: builtIn.scope, origin: 'builtIn' });
    const custom = (plural: string, isNamespaced: boolean): Type =>
      resourceType({ ...names, plural, scope: isNamespaced ? 'Namespaced' : 'Cluster', origin: 'foreign' });
    if (definition?.spec.versions.some(({ name: version, served }) => served && version === names.version))
      return custom(definition.spec.names.plural, definition.spec.scope === 'Namespaced');
    const guess = custom(pluralOf(name.kind), true);
    if (this.isUnitRun) return guess;
    const served = await discoverKind(this.#runtime.pool.connection, guess);
    return served && custom(served.name, served.namespaced);
  }

  async #searchAllKinds(): Promise<Search> {
    const { pool } = this.#runtime;
    const { configuration, clock, log } = this.#context;
    const timeout = new AbortController();
    const listing = listStoredObjects(pool.connection, {
      fieldManager: configuration.fieldManager,
      namespaces: resolveNamespaces(this.anyKindOptions.namespaces ?? configuration.namespaces, pool),
      signal: timeout.signal,
    });
    if (!(await finishesWithin(clock, TIME_LIMIT, listing)))
      timeout.abort(new Error(`No answer within ${TIME_LIMIT} ms`));
    const found = new Map<string, Set<KindName>>();
    const stored = await listing;
    for (const { type, owner, dependent } of stored.objects) {
      const primaryKey = ownerKeyOf(owner);
      if (dependent === this.name) found.set(primaryKey, (found.get(primaryKey) ?? new Set()).add(type));
    }
    const reason = this.#describeUnsearched(stored);
    if (reason === undefined) return { found, gap: undefined };
    log.warn(`"${this.name}" may have objects that it cannot find yet, because ${reason}`);
    return {
      found,
      gap: { reason, retryAt: clock.now() + backoffDelay(SEARCH_BACKOFF, ++this.#incompleteSearches) },
    };
  }

  /** A kind counts only if this dependent could have written it, which takes the right to list it. */
  #describeUnsearched({ failures, staleGroups }: StoredObjects): string | undefined {
    const { kinds = [anyResource()] } = this.anyKindOptions;
    const failure = failures.find(
      ({ type, error }) =>
        !isApiError(error, 403) && !isApiError(error, 404) && kinds.some((kind) => coversKind(kind, type)),
    );
    if (failure) return `${qualifiedName(failure.type)} cannot be listed: ${failure.error.message}`;
    const stale = staleGroups.find((group) => kinds.some((kind) => ['*', group].includes(kind.group)));
    return stale && `the API server for ${stale} does not answer`;
  }
}
