import type { EventSourceContext, EventSourceHost, SourceRuntime } from '../api/event-source.ts';
import type { PrimaryState } from '../api/run-internals.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { NamespaceSet } from '../cache/resource-cache.ts';
import { KubernetesClient } from '../client/client.ts';
import { RunHookSet } from '../controller/run/run-hooks.ts';
import { KubernetesDependentSource } from '../dependent/kubernetes/dependent-source.ts';
import { LeftoverPruner } from '../dependent/kubernetes/leftover-pruner.ts';
import type { KubernetesObject } from '../resource/object.ts';
import type { PrimarySource } from '../source/primary-source.ts';
import { EventSourceRegistry } from '../source/registry.ts';
import { finishesWithin } from '../util/clock.ts';
import type { LinkedWorkflow } from '../workflow/workflow.ts';
import { CachingWriter } from '../write/caching-writer.ts';

/** What {@link MemberSources} are made of. */
export interface MemberSourcesOptions<P extends KubernetesObject> {
  /** That of the fleet's source, in the operator's own cluster. */
  readonly host: EventSourceHost<P>;
  readonly workflow: LinkedWorkflow<P>;
  readonly pool: InformerPool;
  /** The key of the member's Secret. */
  readonly key: string;
  /** Goes before the name of each dependent where an object records it. */
  readonly markPrefix: string;
  readonly timeout: number;
  readonly maxBytes: number;
  readonly allowedHosts: readonly string[] | undefined;
  readonly isUser: (primaryKey: string) => boolean;
}

/**
 * The event sources of a fleet's dependents in one member: what a controller has for its own cluster. They last until
 * the member fails, gets another kubeconfig or has no user left. Their successors then read everything anew.
 */
export class MemberSources<P extends KubernetesObject> {
  readonly pool: InformerPool;
  readonly registry: EventSourceRegistry<P>;
  readonly writer: CachingWriter;
  readonly pruner: LeftoverPruner<P>;
  /** Apart from the controller's, which every run waits for. */
  readonly runHooks = new RunHookSet<P>();
  /** Once it is set, the caches are empty, so nothing that a run concludes from them counts. */
  isClosed = false;
  /** Whether the start has failed by itself, and not because they were closed. */
  hasFailedToStart = false;
  readonly #options: MemberSourcesOptions<P>;
  readonly #states = new Map<string, PrimaryState>();
  #started: Promise<void> | undefined;
  #isStarted = false;
  #hasSearched = false;

  constructor(options: MemberSourcesOptions<P>) {
    const { host, workflow, pool, key, markPrefix } = (this.#options = options);
    this.pool = pool;
    this.writer = new CachingWriter(pool);
    this.pruner = new LeftoverPruner({
      pool,
      inventory: undefined,
      hasWorkflow: true,
      isManagedElsewhere: (dependent) => !dependent.startsWith(markPrefix),
    });
    const context: EventSourceContext<P> = {
      configuration: host.configuration,
      primaryCache: host.primaryCache,
      clock: host.clock,
      log: host.log.child({ member: key }),
      client: new KubernetesClient({
        connection: pool.connection,
        writer: (write) => this.writer.write(write, { guard: host.runtime.guard }),
        guard: host.runtime.guard,
        namespace: undefined,
        fieldManager: host.configuration.fieldManager,
      }),
      isInMember: true,
      markPrefix,
    };
    this.registry = new EventSourceRegistry(context, (name, signal) => this.#hostFor(context, name, signal));
    this.registry.add(workflow);
  }

  /** The sources of the dependents that write Kubernetes objects. */
  get objectSources(): KubernetesDependentSource<KubernetesObject, P>[] {
    return this.registry.list.flatMap((source) =>
      source instanceof KubernetesDependentSource
        ? [source as KubernetesDependentSource<KubernetesObject, P>]
        : [],
    );
  }

  /** Resolves once the caches are filled. */
  start(): Promise<void> {
    return (this.#started ??= this.#whenRead(this.registry.start()));
  }

  /** Only the runs that use this member wait for the change, in {@link start}. */
  changeNamespaces(namespaces: NamespaceSet): void {
    // Primaries may have come into view for which another release has written since the search.
    this.#hasSearched = false;
    this.#started &&= this.#started.then(() =>
      this.#whenRead(this.registry.changeNamespaces(this.#inMember(namespaces))),
    );
    this.#started?.catch(() => {});
  }

  /** An informer waits out a failing server for ever, as when a kind's conversion webhook is down. A run must not. */
  async unlessFailing<T>(start: Promise<T>): Promise<T> {
    const { host, timeout } = this.#options;
    while (!(await finishesWithin(host.clock, timeout, start))) {
      const failure =
        this.pool.all().find((informer) => !informer.isSynced && informer.failure)?.failure ??
        this.registry.failures().find(([name]) => this.registry.starting().includes(name))?.[1];
      if (failure) throw failure;
    }
    return start;
  }

  /** An earlier release has had other dependents here, so kinds that are no longer watched are searched, once. */
  expectLeftovers(): void {
    if (!this.#hasSearched) this.pruner.search.invalidate();
    this.#hasSearched = true;
  }

  stateOf(primaryKey: string): PrimaryState {
    let state = this.#states.get(primaryKey);
    if (!state) this.#states.set(primaryKey, (state = {}));
    return state;
  }

  releasePrimary(primaryKey: string): void {
    this.#states.delete(primaryKey);
    this.runHooks.forget(primaryKey);
    this.registry.releasePrimary(primaryKey);
  }

  close(): void {
    this.isClosed = true;
    void this.registry.stop();
  }

  /** A watch for each selected namespace would tell a member the names of all tenants, and fail it with any of them. */
  #inMember(watched: NamespaceSet): NamespaceSet {
    const { namespaces, namespaceSelector } = this.#options.host.configuration;
    return namespaceSelector && namespaces === 'all' ? 'all' : watched;
  }

  async #whenRead(reading: Promise<void>): Promise<void> {
    try {
      await this.unlessFailing(reading);
      this.#isStarted = true;
    } catch (error) {
      this.hasFailedToStart = !this.isClosed;
      throw error;
    }
  }

  #hostFor(context: EventSourceContext<P>, name: string, signal: AbortSignal): EventSourceHost<P> {
    const { host, key, isUser } = this.#options;
    const runtime: SourceRuntime<P> = {
      ...host.runtime,
      pool: this.pool,
      writer: this.writer,
      sources: () => this.registry.list,
      runHooks: this.runHooks.hooks,
      isRunning: (primaryKey) => this.runHooks.running.has(primaryKey),
      isStarted: () => this.#isStarted,
      triggerKey: (primaryKey, trigger, isBacklog) => {
        if (isUser(primaryKey)) host.runtime.triggerKey(primaryKey, trigger, isBacklog);
      },
    };
    return {
      ...host,
      ...context,
      runtime,
      namespaces: this.#inMember(host.namespaces),
      signal,
      sourceName: `${name} in ${key}`,
      // A member must not be asked for the objects that other tenants' primaries refer to.
      onPrimaryChange: (listener) =>
        (host.primaryCache as PrimarySource<P>).subscribe((change) => {
          if (change.isRemoval || isUser(change.key)) listener(change);
        }, signal),
    };
  }
}
