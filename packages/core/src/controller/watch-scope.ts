import { namespacesSchema } from '../api/option-schemas.ts';
import type { Namespaces, ResolvedConfiguration } from '../api/options.ts';
import type { Partition } from '../api/partition.ts';
import type { InformerPool } from '../cache/informer-pool.ts';
import type { NamespaceSet, ResourceCache } from '../cache/resource-cache.ts';
import { confirmKind } from '../client/discovery.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import { parseOptions } from '../util/parse-options.ts';
import { resolveNamespaces } from '../source/cache-source.ts';
import type { EventSourceRegistry } from '../source/registry.ts';
import { NamespaceSelection } from './namespace-selection.ts';

/** What a {@link WatchScope} directs. */
export interface WatchScopeOptions<P extends KubernetesObject> {
  readonly pool: InformerPool;
  readonly primaries: ResourceCache<P>;
  readonly sources: EventSourceRegistry<P>;
  readonly partition: Partition;
  readonly log: Logger;
  /** The keys of the deleted primaries whose last run has not ended. */
  owedDeletions(): string[];
  /** Called when `watched` may have changed. */
  onChange(): void;
}

/** The namespaces and the partition that a controller's sources watch, and the order in which they follow a change. */
export class WatchScope<P extends KubernetesObject> {
  /** The namespaces as the user gave them. */
  namespaces: Namespaces;
  /** What the sources watch. While namespaces change, that is the old and the new together. */
  watched: NamespaceSet = 'all';
  /** Whether all sources have been read, so that runs may start. */
  isOpen = false;
  readonly #options: WatchScopeOptions<P>;
  /** Keeps a change that was under way when the controller stopped from opening a watch afterwards. */
  #isClosed = true;
  /** Each start or change waits for the one before it. */
  #lastChange: Promise<unknown> = Promise.resolve();
  /** Present if the controller has a `namespaceSelector`. */
  readonly #selection: NamespaceSelection | undefined;
  /** A change of the selection waits for its turn, and will take in all further ones until then. */
  #isSelectionPending = false;
  /** Present while a source refuses to follow the selection. */
  #retry: { readonly failure: Error; cancel(): void } | undefined;

  constructor(
    { namespaces, namespaceSelector }: Pick<ResolvedConfiguration, 'namespaces' | 'namespaceSelector'>,
    options: WatchScopeOptions<P>,
  ) {
    this.namespaces = namespaces;
    this.#options = options;
    if (namespaceSelector) {
      this.#selection = new NamespaceSelection(options.pool, namespaceSelector, {
        onChange: () => this.#followSelection(1),
        isInUse: (namespace) => this.#isInUse(namespace),
      });
    }
  }

  /** Present while the controller cannot follow its `namespaceSelector`. */
  get failure(): Error | undefined {
    return this.#selection?.failure ?? this.#retry?.failure;
  }

  /** Reads the primaries, and then all other sources. */
  open(signal: AbortSignal): Promise<void> {
    const { pool, sources } = this.#options;
    return this.#inTurn(async () => {
      const { type } = this.#options.primaries.spec;
      if (type.guessed) await confirmKind(pool.connection, type);
      signal.throwIfAborted();
      this.#isClosed = false;
      if (this.#selection) await this.#selection.open();
      this.watched = this.#resolve(this.namespaces);
      await this.#watchPrimaries(this.watched);
      signal.throwIfAborted();
      await sources.start();
      signal.throwIfAborted();
      this.isOpen = true;
    });
  }

  close(): Promise<void> {
    this.isOpen = false;
    this.#isClosed = true;
    this.#selection?.close();
    this.#endRetry();
    this.#options.primaries.close();
    return this.#options.sources.stop();
  }

  async changeNamespaces(requested: Exclude<Namespaces, 'current'>): Promise<void> {
    const schema = namespacesSchema.refine(
      (value) => value !== 'current',
      `name the namespace instead of 'current'`,
    );
    const namespaces = parseOptions(schema, requested, 'changeNamespaces()') as NamespaceSet;
    await this.#inTurn(async () => {
      const before = this.watched;
      if (this.isOpen) {
        try {
          await this.#moveTo(this.#resolve(namespaces));
        } catch (error) {
          if (this.isOpen) await this.#watchPrimaries(before).then(() => this.#watchSecondaries(before));
          throw error;
        }
      }
      this.namespaces = namespaces;
    });
  }

  /**
   * Makes the caches follow a change of the partition, unless `signal` has aborted by its turn. It waits for a start
   * that is pending. If the controller is stopped it does nothing, since the next start reads the new selectors.
   */
  rescope(signal: AbortSignal): Promise<void> {
    return this.#inTurn(async () => {
      if (!this.isOpen || signal.aborted) return;
      // Primaries last: their new list runs each of them, which covers what changed between two watches of a dependent.
      await this.#watchSecondaries(this.watched);
      await this.#watchPrimaries(this.watched);
    });
  }

  #resolve(namespaces: Namespaces): NamespaceSet {
    const named = resolveNamespaces(namespaces, this.#options.pool);
    return this.#selection?.among(named) ?? named;
  }

  async #moveTo(namespaces: NamespaceSet): Promise<void> {
    const before = this.watched;
    // A primary must never be in view while its secondary resources are not.
    await this.#watchSecondaries(
      before === 'all' || namespaces === 'all' ? 'all' : [...new Set([...before, ...namespaces])],
    );
    await this.#watchPrimaries(namespaces);
    await this.#watchSecondaries(namespaces);
  }

  #followSelection(attempt: number): void {
    if (this.#isSelectionPending) return;
    this.#isSelectionPending = true;
    void this.#inTurn(async () => {
      this.#isSelectionPending = false;
      try {
        if (this.isOpen) await this.#moveTo(this.#resolve(this.namespaces));
        this.#endRetry();
      } catch (error) {
        if (this.isOpen) this.#retryLater(toError(error), attempt);
      }
    });
  }

  #retryLater(failure: Error, attempt: number): void {
    const { pool, log } = this.#options;
    if (failure.message !== this.#retry?.failure.message)
      log.error({ err: failure }, 'An event source cannot follow the selected namespaces yet');
    this.#endRetry();
    const delay = backoffDelay(RECONNECT_BACKOFF, attempt);
    const cancel = pool.connection.clock.setTimer(delay, () => this.#followSelection(attempt + 1));
    this.#retry = { failure, cancel };
  }

  #endRetry(): void {
    this.#retry?.cancel();
    this.#retry = undefined;
  }

  #isInUse(namespace: string): boolean {
    const { primaries } = this.#options;
    // A watch that fails may never report that they have gone, since its permission goes with the namespace.
    const hasPrimaries = primaries.inNamespace(namespace).some(({ key }) => !primaries.isFailing(key));
    return hasPrimaries || this.#options.owedDeletions().some((key) => key.startsWith(`${namespace}/`));
  }

  async #watchPrimaries(namespaces: NamespaceSet): Promise<void> {
    if (this.#isClosed) throw new Error('The controller has stopped.');
    await this.#options.primaries.watch(namespaces, this.#options.partition.primarySelector());
  }

  #watchSecondaries(namespaces: NamespaceSet): Promise<void> {
    this.watched = namespaces;
    this.#options.onChange();
    return this.#options.sources.changeNamespaces(namespaces);
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.#lastChange.then(change);
    this.#lastChange = done.catch(() => {});
    return done;
  }
}
