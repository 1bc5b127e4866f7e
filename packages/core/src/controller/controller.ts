import { storedNameOf } from '../api/configuration.ts';
import { idOfReference } from '../api/context.ts';
import type { EventSourceContext, EventSourceHost, SourceRuntime } from '../api/event-source.ts';
import { selectorInventoryOf, type Inventory } from '../api/inventory.ts';
import type { ResolvedConfiguration } from '../api/options.ts';
import type { Partition } from '../api/partition.ts';
import type { Registrable } from '../api/reconciler.ts';
import { CachingWriter } from '../write/caching-writer.ts';
import type { CacheEntry } from '../cache/entry.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { NamespaceSet } from '../cache/resource-cache.ts';
import { KubernetesClient } from '../client/client.ts';
import { StatusSupport } from '../client/status-support.ts';
import { LeftoverPruner } from '../dependent/kubernetes/leftover-pruner.ts';
import { OrphanMarkerWatch } from '../dependent/kubernetes/orphan-marker-watch.ts';
import { FormerReferences } from '../dependent/references/former-references.ts';
import { inUseFinalizerOf, inUseInventoryOf } from '../dependent/references/in-use-finalizer.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import type { Outcome, Run } from './queue/run.ts';
import type { Logger } from '../util/logger.ts';
import { keyOf, type KubernetesObject } from '../resource/object.ts';
import { MEMBER_MARK_PREFIX } from '../resource/stored-names.ts';
import { Dispatcher, type Siblings } from './run/dispatcher.ts';
import { EventProcessor } from './queue/event-processor.ts';
import { Priority } from './queue/fair-queue.ts';
import { PrimarySource, type PrimarySink } from '../source/primary-source.ts';
import { EventSourceRegistry, type HostFactory } from '../source/registry.ts';
import { callOrLog } from '../source/user-code.ts';
import type { Cluster, Recorder } from './cluster.ts';
import { relabelStoredObjects } from './relabel.ts';
import { RunHookSet } from './run/run-hooks.ts';
import type { RunObserver } from './run/run-observer.ts';
import { decideOnFinalizer } from './registration.ts';
import { WatchScope } from './watch-scope.ts';
import { findLeftUnseen, selectorOf } from './run/left-selector.ts';

/** What a {@link Controller} is made of. */
export interface ControllerConstructorOptions<
  P extends KubernetesObject,
  O extends RunObserver = RunObserver,
> extends Siblings {
  readonly configuration: ResolvedConfiguration<P>;
  readonly reconciler: Registrable<P>;
  readonly workflow: LinkedWorkflow<P> | undefined;
  readonly cluster: Cluster;
  readonly log: Logger;
  readonly observer: O;
  readonly partition: Partition;
}

const ON_REQUEST = Object.freeze({ reason: 'reschedule', source: 'reconcileAll' } as const);
/**
 * The outcome of a run that cannot start, because a source has not read the primary's namespace yet. That source
 * triggers the primary once it has. The timer covers a primary that is deleted, or a source that stops, before then.
 */
const NOT_YET: Outcome = { kind: 'succeeded', rescheduleAfter: 30_000 };

/** Wires one reconciler to its sources, its queue and its dispatcher. Operators, plans and unit tests all use this class. */
export class Controller<P extends KubernetesObject = KubernetesObject, O extends RunObserver = RunObserver> {
  readonly configuration: ResolvedConfiguration<P>;
  /** Whether every primary gets our finalizer. */
  readonly usesFinalizer: boolean;
  readonly reconciler: Registrable<P>;
  readonly workflow: LinkedWorkflow<P> | undefined;
  readonly processor: EventProcessor<CacheEntry<P>>;
  readonly dispatcher: Dispatcher<P>;
  readonly primaries: PrimarySource<P>;
  readonly sources: EventSourceRegistry<P>;
  readonly recorder: Recorder;
  readonly log: Logger;
  readonly observer: O;
  readonly scope: WatchScope<P>;
  readonly partition: Partition;
  readonly runHooks = new RunHookSet<P>();
  readonly #pruner: LeftoverPruner<P>;
  readonly #selectors: Inventory | undefined;
  readonly #context: EventSourceContext<P>;
  readonly #hostFor: HostFactory<P>;
  readonly #newFormerReferences: (signal: AbortSignal) => FormerReferences<P>;
  /** Present from a start until the stop. */
  #formerReferences: FormerReferences<P> | undefined;
  #orphanMarkers: OrphanMarkerWatch<P> | undefined;
  #stopping: AbortController | undefined;

  constructor(options: ControllerConstructorOptions<P, O>) {
    const { configuration, reconciler, workflow, cluster, log, observer, partition } = options;
    this.partition = partition;
    this.log = log;
    this.observer = observer;
    this.configuration = configuration;
    this.reconciler = reconciler;
    this.workflow = workflow;
    this.usesFinalizer = decideOnFinalizer(configuration, reconciler, workflow);
    const { pool } = cluster;
    this.recorder = cluster.createRecorder(configuration, log);
    const writer = new CachingWriter(pool, () => observer.countSkippedWrite?.());
    this.processor = this.#newProcessor(pool, writer);

    this.#pruner = new LeftoverPruner({
      pool,
      inventory: cluster.inventoryOf?.(storedNameOf(configuration)),
      hasWorkflow: workflow !== undefined,
      isManagedElsewhere: (dependent) =>
        dependent.startsWith(MEMBER_MARK_PREFIX) || (options.isManagedElsewhere?.(dependent) ?? false),
    });

    const primaries = (this.primaries = new PrimarySource<P>({
      configuration,
      pool,
      ownWriteFilter: writer.ownWriteFilter,
      log,
      usesFinalizer: this.usesFinalizer,
      sink: this.#primarySink(),
    }));
    writer.caches.add(primaries.cache);

    const context = (this.#context = this.#sourceContext(options, writer));
    const runtime = this.#sourceRuntime(options, writer);
    this.#hostFor = (sourceName, signal) => this.#host(context, runtime, sourceName, signal);
    const sources = (this.sources = new EventSourceRegistry(context, this.#hostFor));
    this.scope = new WatchScope(configuration, {
      pool,
      primaries: primaries.cache,
      sources,
      partition,
      log,
      owedDeletions: () => this.processor.owedDeletions,
      onChange: () => this.#orphanMarkers?.followNamespaces(),
    });
    this.#selectors = cluster.inventoryOf?.(selectorInventoryOf(configuration));
    const inUse = cluster.inventoryOf?.(inUseInventoryOf(configuration));
    const isShared = (): boolean => options.sharesFinalizer?.(inUseFinalizerOf(configuration)) ?? false;
    this.#newFormerReferences = (signal) =>
      new FormerReferences(this.#hostFor('former references', signal), inUse, isShared);
    if (workflow) sources.add(workflow);
    for (const source of reconciler.prepareEventSources?.(context) ?? []) sources.add(source);

    this.dispatcher = new Dispatcher({
      ...options,
      writer,
      primaries,
      registry: sources,
      pruner: this.#pruner,
      orphanMarkers: () => this.#orphanMarkers,
      noteReferences: (runContext) => this.#formerReferences?.noteRun(runContext),
      statusSupport: new StatusSupport(),
      usesFinalizer: this.usesFinalizer,
      recordEvent: (regarding, event) => this.recorder.record(regarding, event),
    });
  }

  /** Whether all its sources have been read, so that runs may start. */
  get isStarted(): boolean {
    return this.scope.isOpen;
  }

  /** Each source that is not working, with the reason. */
  get failures(): [source: string, failure: Error][] {
    const own = Object.entries({
      namespaceSelector: this.scope.failure,
      primary: this.primaries.cache.failure,
    });
    return [
      ...own.filter((entry): entry is [string, Error] => entry[1] !== undefined),
      ...this.sources.failures(),
    ];
  }

  /** Reads the primaries, and then all other sources. Events are remembered until the processor is resumed. */
  start(signal: AbortSignal): Promise<void> {
    this.#stopping = new AbortController();
    this.#formerReferences = this.#newFormerReferences(this.#stopping.signal);
    this.#orphanMarkers = new OrphanMarkerWatch(this.#hostFor('orphan markers', this.#stopping.signal));
    return this.scope.open(signal);
  }

  /** Lets runs start, because this replica may now write. */
  activate(): void {
    this.processor.resume();
    this.takeOver();
  }

  /** Call it when this replica takes over from another, which may have been of an earlier release. */
  takeOver(): void {
    this.#formerReferences?.release();
    const { managedStatus } = this.dispatcher;
    if (managedStatus) this.#selectors?.add([selectorOf(this.configuration)]);
    if (this.#stopping && managedStatus?.hasSuccessMessage)
      void this.#reportLeftUnseen(this.#stopping.signal);
  }

  /** Forgets all primaries, and stops all sources. */
  stop(): Promise<void> {
    for (const resource of this.processor.owedCleanups) {
      this.log.error(
        { resource },
        'The cleanup of this deleted primary is unfinished, and no other process will take it up. Remove what it has left by hand.',
      );
    }
    this.#stopping?.abort();
    this.#formerReferences = undefined;
    this.processor.stop();
    return this.scope.close();
  }

  /** Queues a run of every primary, behind the runs for new changes. */
  triggerAll(): void {
    for (const { key } of this.primaries.cache.values())
      this.processor.secondaryChanged(key, ON_REQUEST, Priority.backlog);
  }

  /** Carries out one run. */
  async dispatch(run: Run<CacheEntry<P>>): Promise<Outcome> {
    let outcome: Outcome | undefined;
    try {
      const ready = this.runHooks.begin(
        run,
        () => run.deletion?.lastKnown ?? this.primaries.cache.get(run.key),
      );
      if (ready) await ready;
      outcome = await this.dispatcher.dispatch(run);
    } finally {
      this.runHooks.end(run.key, outcome !== undefined && !('error' in outcome && outcome.error));
    }
    if (!outcome.paused && !run.deletion)
      await relabelStoredObjects(run, this.sources.list, this.partition, this.#context);
    return outcome;
  }

  /** Such a primary gets the same run as one that the watch has seen leave. */
  async #reportLeftUnseen(signal: AbortSignal): Promise<void> {
    const former = this.#selectors?.read()?.filter((one) => one !== selectorOf(this.configuration)) ?? [];
    const left = await findLeftUnseen(this.#hostFor('primaries outside the selector', signal), former);
    await Promise.all(
      left
        .filter(({ key }) => this.partition.owns(key) && !this.primaries.cache.get(key))
        .map(
          (entry) =>
            new Promise<void>((done) =>
              this.processor.primaryDeleted(entry.key, entry.uid, entry, true, done),
            ),
        ),
    );
    // From now on, another installation may serve a former selector.
    if (!signal.aborted) this.#selectors?.remove(former);
  }

  #newProcessor(pool: InformerPool, writer: CachingWriter): EventProcessor<CacheEntry<P>> {
    const { configuration, log } = this;
    const mayAwait = pool.environment.toleratesUnreadNamespaces || configuration.namespaceSelector;
    const { retry } = configuration;
    const delay: typeof retry.delay = (attempt, error) =>
      callOrLog(log, 'retry.delay', '', undefined, () => retry.delay?.(attempt, error));
    return new EventProcessor<CacheEntry<P>>({
      configuration: { ...configuration, retry: { ...retry, delay } },
      clock: pool.connection.clock,
      dispatch: (run) =>
        mayAwait && writer.awaitsNamespaceOf(run.key) ? Promise.resolve(NOT_YET) : this.dispatch(run),
      onTimeout: (run) => this.#reportTimeout(run),
      onForgotten: (key) => {
        this.sources.releasePrimary(key);
        this.runHooks.forget(key);
        this.observer.forget?.(key);
      },
    });
  }

  /** Passes the events of the primaries that this replica works on to the queue. */
  #primarySink(): PrimarySink<P> {
    const { processor, partition } = this;
    return {
      changed: ({ key, uid, unobserved, marked }, trigger) => {
        if (trigger.reason === 'startup') this.#pruner.search.invalidate(this.configuration);
        if (!partition.owns(key)) return;
        const atStartup = unobserved || marked ? Priority.unobserved : Priority.backlog;
        processor.primaryChanged(
          key,
          uid,
          trigger,
          trigger.reason === 'startup' ? atStartup : Priority.change,
        );
      },
      deleted: (entry, isUnknown, onDone) => {
        if (partition.owns(entry.key))
          processor.primaryDeleted(entry.key, entry.uid, entry, isUnknown, onDone);
        else onDone?.();
      },
      forget: ({ key, uid }) => processor.forget(key, uid),
    };
  }

  #reportTimeout({ key, id, abortReason }: Run<CacheEntry<P>>): void {
    const message = `${abortReason?.message} No other run of this primary starts until it ends.`;
    this.log.error({ resource: key, run: id }, message);
    this.observer.countTimeout?.();
    const primary = this.primaries.cache.get(key)?.read();
    if (primary) this.recorder.record(primary, { type: 'Warning', reason: 'ReconcileTimedOut', message });
  }

  #sourceContext(options: ControllerConstructorOptions<P>, writer: CachingWriter): EventSourceContext<P> {
    const { configuration, cluster, log } = options;
    const { pool, assertMayWrite: guard } = cluster;
    const { connection } = pool;
    const client = new KubernetesClient({
      connection,
      writer: (write) => writer.write(write, { guard }),
      guard,
      isCacheUnreliable: (type, key) => writer.isCacheUnreliable(type, key),
      namespace: undefined,
      fieldManager: configuration.fieldManager,
    });
    return {
      configuration,
      primaryCache: this.primaries,
      client: cluster.wrapClient?.(client) ?? client,
      log,
      clock: connection.clock,
    };
  }

  #sourceRuntime(
    { cluster, partition, operatorSources }: ControllerConstructorOptions<P>,
    writer: CachingWriter,
  ): SourceRuntime<P> {
    const { pool, assertMayWrite: guard } = cluster;
    const { processor, primaries } = this;
    return {
      pool,
      writer,
      primaries: primaries.cache,
      guard,
      connectTo: cluster.connectTo,
      members: cluster.members,
      inventoryOf: cluster.inventoryOf,
      lendWorker: (run, work) => processor.lendWorker(run as Run<CacheEntry<P>>, work),
      partition,
      sources: () => this.sources.list,
      operatorSources: operatorSources ?? (() => this.sources.list),
      isStarted: () => this.isStarted,
      runHooks: this.runHooks.hooks,
      isRunning: (key) => this.runHooks.running.has(key),
      runCounts: () => processor.counts,
      triggerKey: (key, trigger, isBacklog) =>
        processor.secondaryChanged(key, trigger, isBacklog ? Priority.backlog : Priority.change),
      recordEvent: (key, event) => {
        const primary = processor.stateOf(key) && primaries.cache.get(key);
        if (primary) this.recorder.record(primary.read(), event);
      },
    };
  }

  #host(
    context: EventSourceContext<P>,
    runtime: SourceRuntime<P>,
    sourceName: string,
    signal: AbortSignal,
  ): EventSourceHost<P> {
    const watched = (): NamespaceSet => this.scope.watched;
    const isNamespaced = this.configuration.resource.scope === 'Namespaced';
    return {
      ...context,
      log: context.log.child({ source: sourceName }),
      sourceName,
      signal,
      runtime,
      get namespaces() {
        return watched();
      },
      trigger: (primary, details) => {
        const id = idOfReference(primary);
        if (isNamespaced && !id.namespace) {
          throw new TypeError(
            `Event source "${sourceName}" must give the namespace of ${this.configuration.resource.kind} "${id.name}".`,
          );
        }
        if (!signal.aborted)
          runtime.triggerKey(isNamespaced ? keyOf(id) : id.name, {
            reason: 'secondary',
            source: sourceName,
            ...details,
          });
      },
      onPrimaryChange: (listener) => this.primaries.subscribe(listener, signal),
    };
  }
}
