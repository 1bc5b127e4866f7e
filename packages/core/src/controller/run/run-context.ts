import type { Context, ReadOptions, RecordedEvent, RetryInfo, Trigger } from '../../api/context.ts';
import type { PrimaryCache, SecondarySource } from '../../api/event-source.ts';
import { finalizerName } from '../../api/option-schemas.ts';
import type { ResolvedConfiguration } from '../../api/options.ts';
import type { Partition } from '../../api/partition.ts';
import type { ManagedWorkflow } from '../../api/workflow.ts';
import { INTERNALS, type RunInternals } from '../../api/run-internals.ts';
import type { CachingWriter } from '../../write/caching-writer.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { ClientScope, KubernetesClient } from '../../client/client.ts';
import type { StatusSupport } from '../../client/status-support.ts';
import { isObjectNotFound } from '../../client/errors.ts';
import type { Target } from '../../client/request-options.ts';
import type { Logger } from '../../util/logger.ts';
import { idOf, isMarkedForDeletion, type KubernetesObject } from '../../resource/object.ts';
import { jsonEqual } from '../../util/json.ts';
import { parseOptions } from '../../util/parse-options.ts';
import type { ResourceType } from '../../resource/resource-type.ts';
import type { PrimarySource } from '../../source/primary-source.ts';
import type { EventSourceRegistry } from '../../source/registry.ts';
import type { Clock } from '../../util/clock.ts';
import type { Cluster } from '../cluster.ts';
import { PrimaryCopy } from '../status/primary-copy.ts';
import { ContextInternals } from './context-internals.ts';
import { RunClient } from './run-client.ts';
import type { RunObserver } from './run-observer.ts';
import { RunWorkflow } from './run-workflow.ts';
import { RunWriter } from './run-writer.ts';
import type { Run } from '../queue/run.ts';
import { findSecondaries, findSecondary, type SecondaryQuery } from './secondary-lookup.ts';
import { RunSources } from './run-sources.ts';

/** What all runs of a controller share. */
export interface RunContextOptions<P extends KubernetesObject> {
  readonly configuration: ResolvedConfiguration<P>;
  readonly cluster: Cluster;
  readonly writer: CachingWriter;
  readonly primaries: PrimarySource<P>;
  readonly registry: EventSourceRegistry<P>;
  readonly workflow: ManagedWorkflow<P> | undefined;
  readonly log: Logger;
  readonly observer: RunObserver;
  readonly partition: Partition;
  readonly statusSupport: StatusSupport;
  recordEvent(regarding: KubernetesObject, event: RecordedEvent): void;
}

/** A run's context in one cluster, which is the operator's own or a member of a fleet. */
export interface ClusterContext<P extends KubernetesObject> extends Context<P> {
  readonly [INTERNALS]: RunInternals<P>;
  readonly workflow: RunWorkflow<P>;
  readonly run: Run<CacheEntry<P>>;
  /** Whether the primary was marked for deletion, or gone, when the run began. */
  readonly isLeaving: boolean;
  /** That cluster's informers. */
  readonly pool: Cluster['pool'];
}

/** The {@link Context} of one run. Whatever a run may not need is made on first use. */
export class RunContext<P extends KubernetesObject> implements ClusterContext<P> {
  readonly workflow: RunWorkflow<P>;
  readonly [INTERNALS]: RunInternals<P>;
  readonly eventSources: RunSources<P>;
  readonly run: Run<CacheEntry<P>>;
  readonly isLeaving: boolean;
  copy: PrimaryCopy<P>;
  retryInfo: RetryInfo | undefined;
  /** The primary's finalizers that this controller has added under an earlier `finalizerName`. */
  formerFinalizers: readonly string[] = [];
  readonly #options: RunContextOptions<P>;
  readonly #writer: RunWriter<P>;
  #client: KubernetesClient | undefined;
  #ownClient: KubernetesClient | undefined;
  #log: Logger | undefined;
  #locals: Map<unknown, unknown> | undefined;

  constructor(options: RunContextOptions<P>, run: Run<CacheEntry<P>>, entry: CacheEntry<P>) {
    this.#options = options;
    this.run = run;
    this.eventSources = new RunSources(options.registry, run.key);
    this.retryInfo = run.retryInfo;
    this.copy = this.#copyOf(entry);
    this.isLeaving = entry.marked || run.deletion !== undefined;
    this.workflow = new RunWorkflow(options, this, this.isLeaving);
    this[INTERNALS] = new ContextInternals(options, run, this.workflow.results, this);
    this.#writer = new RunWriter(this, options.writer, options.primaries);
    this.#writer.beginRun();
  }

  get pool(): Cluster['pool'] {
    return this.#options.cluster.pool;
  }

  get client(): KubernetesClient {
    return (this.#client ??= this.#options.cluster.wrapClient?.(this.ownClient) ?? this.ownClient);
  }

  /** The same without a unit test's stubs, which answer only the user's calls. */
  get ownClient(): KubernetesClient {
    return (this.#ownClient ??= this.#createClient(true));
  }

  /** For the framework's report of a failure, which has to get through after a timeout too. */
  get reportingClient(): KubernetesClient {
    return this.#createClient(false);
  }

  get log(): Logger {
    return (this.#log ??= this.#options.log.child({ resource: this.run.key, run: this.run.id }));
  }

  get signal(): AbortSignal {
    return this.run.signal;
  }

  get triggers(): readonly Trigger[] {
    return this.run.triggers;
  }

  get primaryCache(): PrimaryCache<P> {
    return this.#options.primaries;
  }

  get configuration(): ResolvedConfiguration<P> {
    return this.#options.configuration;
  }

  get clock(): Clock {
    return this.#options.cluster.pool.connection.clock;
  }

  get locals(): Map<unknown, unknown> {
    return (this.#locals ??= new Map());
  }

  get memory(): Map<unknown, unknown> {
    return (this.run.state.memory ??= new Map());
  }

  getPrimaryResource(): P {
    return this.copy.resource;
  }

  async get<T extends KubernetesObject>(
    type: ResourceType<T>,
    target: Target | undefined,
  ): Promise<T | undefined> {
    return (await this.eventSources.forReading(type, this.#options.cluster.pool.connection)).get(
      this.run,
      target,
    ) as Promise<T | undefined>;
  }

  async list<T extends KubernetesObject>(type: ResourceType<T>, options: ReadOptions = {}): Promise<T[]> {
    return (await this.eventSources.forReading(type, this.#options.cluster.pool.connection)).list(
      this.run,
      options,
    ) as Promise<T[]>;
  }

  getSecondaryResource<T extends KubernetesObject>(type: ResourceType<T>, sourceName?: string): T | undefined;
  getSecondaryResource<R>(from: SecondarySource<R, P>): R | undefined;
  getSecondaryResource(from: object, sourceName?: string): unknown {
    return findSecondary(this.secondaryQuery(from, sourceName));
  }

  getSecondaryResources<T extends KubernetesObject>(type: ResourceType<T>, sourceName?: string): T[];
  getSecondaryResources<R>(from: SecondarySource<R, P>): R[];
  getSecondaryResources(from: object, sourceName?: string): unknown[] {
    return findSecondaries(this.secondaryQuery(from, sourceName));
  }

  /** A look-up among the controller's own sources. */
  secondaryQuery(from: object, sourceName: string | undefined): SecondaryQuery<P> {
    return { registry: this.#options.registry, primary: this.copy.resource, from, sourceName };
  }

  getRetryInfo(): RetryInfo | undefined {
    return this.retryInfo;
  }

  isNextReconciliationImminent(): boolean {
    return this.run.hasWaitingEvent;
  }

  isPrimaryResourceDeleted(): boolean {
    return this.run.deletion !== undefined && this.configuration.triggerReconcilerOnAllEvents;
  }

  isPrimaryResourceFinalStateUnknown(): boolean {
    return this.run.deletion?.isFinalStateUnknown ?? false;
  }

  recordEvent(event: RecordedEvent): void {
    this.#options.recordEvent(this.copy.entry.read(), event);
  }

  async addFinalizer(name?: string): Promise<boolean> {
    const finalizer = this.#finalizer(name);
    const isOwn = finalizer === this.configuration.finalizerName;
    if (isOwn) this[INTERNALS].runState.needsFinalizer = true;
    let isFirst = false;
    const primary = await this.#editFinalizers((finalizers, isMarked) => {
      const isCurrent = this.formerFinalizers.length === 0;
      isFirst = !isMarked && isCurrent && !finalizers.includes(finalizer);
      const isLeftAlone = isMarked || (isCurrent && !isFirst);
      return isLeftAlone ? finalizers : [...this.#without(finalizer, finalizers), finalizer];
    });
    if (isFirst && isOwn) this[INTERNALS].primaryState.isFirstClaim = true;
    return primary?.metadata.finalizers?.includes(finalizer) ?? false;
  }

  async removeFinalizer(name?: string): Promise<void> {
    const finalizer = this.#finalizer(name);
    await this.#editFinalizers((finalizers) => this.#without(finalizer, finalizers));
  }

  /** Starts over from the newest version, before any user code has seen the copy. False if the primary is leaving. */
  refresh(): boolean {
    const entry = this.#options.primaries.cache.get(this.run.key);
    if (entry?.uid !== this.run.uid || entry.marked) return false;
    this.copy = this.#copyOf(entry);
    return true;
  }

  /** Ends the run, so that the hot-loop limiter can delay the next one. */
  end(): void {
    this.#writer.endRun();
  }

  #copyOf(entry: CacheEntry<P>): PrimaryCopy<P> {
    return new PrimaryCopy(this.configuration, entry, this.run.state, () =>
      this.#options.primaries.cache.get(entry.key),
    );
  }

  #finalizer(name: string | undefined): string {
    return name === undefined
      ? this.configuration.finalizerName
      : parseOptions(finalizerName, name, `Finalizer "${name}"`);
  }

  /** The controller's finalizer goes together with its former names. */
  #without(finalizer: string, finalizers: string[]): string[] {
    const former = finalizer === this.configuration.finalizerName ? this.formerFinalizers : [];
    return finalizers.filter((other) => other !== finalizer && !former.includes(other));
  }

  async #editFinalizers(
    change: (finalizers: string[], isMarked: boolean) => string[],
  ): Promise<P | undefined> {
    if (this.run.deletion) return undefined;
    try {
      return await this.copy.editMetadata(this.ownClient, (primary) => {
        const before = primary.metadata.finalizers ?? [];
        const after = change(before, isMarkedForDeletion(primary));
        if (!jsonEqual(after, before)) primary.metadata.finalizers = after;
      });
    } catch (error) {
      if (isObjectNotFound(error)) return undefined;
      throw error;
    }
  }

  #createClient(endsWithRun: boolean): KubernetesClient {
    const { cluster, writer, configuration } = this.#options;
    const { run } = this;
    const guard = (): void => {
      if (run.abortReason && (endsWithRun || run.isObsolete)) throw run.abortReason;
      cluster.assertMayWrite(run.key);
    };
    const scope: ClientScope = {
      connection: cluster.pool.connection,
      writer: (write) => this.#writer.write(write, guard),
      guard,
      signal: () => run.signal,
      isCacheUnreliable: (type, key) => writer.isCacheUnreliable(type, key),
      namespace: idOf(run.key).namespace,
      fieldManager: configuration.fieldManager,
    };
    return new RunClient(scope, ({ metadata }) => (this.copy.claimsReady ||= metadata.uid === run.uid));
  }
}
