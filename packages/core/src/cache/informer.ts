import { listAll, watchOnce, type Collection } from '../client/reads.ts';
import type { Connection } from '../client/transport/connection.ts';
import { OBJECT_OVERHEAD, type SizeAccount } from '../client/transport/size-limit.ts';
import { isApiError, wasClosedByPeer } from '../client/errors.ts';
import { WireObject } from '../client/wire/wire-object.ts';
import { TOO_DEEP } from '../resource/depth-limit.ts';
import { toError } from '../util/errors.ts';
import type { Logger } from '../util/logger.ts';
import type { KubernetesObject } from '../resource/object.ts';
import { backoffDelay, RECONNECT_BACKOFF } from '../util/backoff.ts';
import { sleep } from '../util/clock.ts';
import { checkScope, describeCollection, diagnose, isKindMissing, isTransient } from './diagnosis.ts';
import { CacheEntry, ReducedEntry, type Projection } from './entry.ts';
import type { PendingWrite } from './pending-write.ts';
import { parseSelectors, type Selects } from './selectors.ts';
import { Store, type StoreObserver } from './store.ts';
import { TextArena } from './text-arena.ts';
import { RecentBlocks } from './text-block.ts';
import { compareHistory } from './restore-check.ts';

/** What an informer watches, and how it keeps it. */
export interface InformerSpec<
  T extends KubernetesObject = KubernetesObject,
  S = unknown,
> extends Collection<T> {
  readonly projection?: Projection<T, S> | undefined;
}

/** Why a watch was opened again. */
export type RestartReason = 'ended' | 'idle' | 'expired' | 'failed';

/** What all informers of an operator have in common. */
export interface InformerEnvironment {
  readonly connection: Connection;
  readonly log: Logger;
  /** A watch that is silent for this many milliseconds is opened again. */
  readonly watchIdleTimeout: number;
  /** Whether a cache of several namespaces may start while some of them cannot be read. */
  readonly toleratesUnreadNamespaces?: boolean | undefined;
  /** Whether the cluster is that of a unit run, which is no API server. */
  readonly isUnitRun?: boolean;
  readonly onRestart?: ((collection: Collection, reason: RestartReason) => void) | undefined;
}

/** The server ends each watch after one to two times this, so that watches are spread over its replicas again. */
const WATCH_SECONDS = 300;
/** A watch that ends sooner than this counts as a failure, so that a proxy that cuts them all is not hammered. */
const SHORTEST_HEALTHY_WATCH = 1000;

/** The first sync survives this many closed sockets, which a server that is being replaced may cause. */
const CUTS_TOLERATED_AT_START = 2;

/** A kind may be missing for this long without a warning. Its CRD may be coming back, or its watch about to stop. */
const MISSING_KIND_GRACE = 5000;

/** Why we end a watch ourselves: it is silent, a catch-up asks for a new one, or the server has gone back in time. */
type Cut = 'idle' | 'renewed' | 'expired';

/** A catch-up ends after this silence, or, on a watch that is never silent, after the longer time. */
const SILENCE = 50;
const LONGEST_CATCH_UP = 500;

/** Keeps a store equal to a collection on the server: one list, then watches that resume where the last one ended. */
export class Informer<T extends KubernetesObject = KubernetesObject, S = unknown> {
  readonly spec: InformerSpec<T, S>;
  readonly store: Store<T, S>;
  /** Each is given the entries of a list as they arrive, before the store has them. None may throw. */
  readonly listListeners = new Set<(entry: CacheEntry<T, S>) => void>();
  /** Why the store is falling behind, for as long as it is. */
  failure: Error | undefined;
  readonly #environment: InformerEnvironment;
  readonly #selects: Selects;
  readonly #stopping = new AbortController();
  #cutWatch: ((reason: Cut) => void) | undefined;
  /** When the current watch opened; -Infinity while none is open. */
  #openedAt = -Infinity;
  #lastActivity = 0;
  /** If the server sends bookmarks, a long silence means that it was out of reach. */
  #getsBookmarks = false;
  /** Ends the checks for a restore that are under way. A list makes them needless. */
  #checks = new AbortController();
  #needsList = false;
  #failingSince = 0;
  /** The message of the failure that was last logged, or passed to those who wait. */
  #reported: string | undefined;
  #waiting: { resolve(): void; reject(error: Error): void }[] | undefined = [];

  constructor(
    spec: InformerSpec<T, S>,
    environment: InformerEnvironment,
    recent = new RecentBlocks(environment.connection.clock),
  ) {
    this.spec = spec;
    this.#environment = environment;
    this.#selects = parseSelectors(spec);
    this.store = new Store(
      new TextArena(recent),
      (object, arena) => {
        if (object.isTooDeep && !spec.metadataOnly)
          environment.log.warn(`${spec.type.kind} "${object.key}" is cached only in part: ${TOO_DEEP}`);
        return entryOf(spec, object, arena);
      },
      (thrown, key) =>
        environment.log.error(
          { err: toError(thrown), resource: key },
          `A listener for ${describeCollection(spec)} threw`,
        ),
    );
    const account = environment.connection.sizeLimit?.newAccount();
    if (account) this.#countIn(account);
    void this.#run();
  }

  /** Keeps the account equal to the size of the store, until the informer stops. */
  #countIn(account: SizeAccount): void {
    const sizeOf = (entry: CacheEntry<T, S> | undefined): number =>
      entry ? entry.wireSize + OBJECT_OVERHEAD : 0;
    const observer: StoreObserver<T, S> = {
      onChange: (_, entry, old) => account.add(sizeOf(entry) - sizeOf(old)),
      onEvent() {},
    };
    this.store.observers.add(observer);
    this.#stopping.signal.addEventListener('abort', () => {
      this.store.observers.delete(observer);
      account.clear();
    });
  }

  /** Whether the first list is in and the first watch has opened. */
  get isSynced(): boolean {
    return this.#waiting === undefined;
  }

  /** Resolves once the list is in and the watch is open. Rejects on a failure that needs someone to act. */
  whenSynced(): Promise<void> {
    return new Promise((resolve, reject) =>
      this.#waiting ? this.#waiting.push({ resolve, reject }) : resolve(),
    );
  }

  stop(): void {
    this.#stopping.abort();
    this.#checks.abort();
    this.#rejectWaiting(new Error(`Stopped before ${describeCollection(this.spec)} was read.`));
  }

  /** Makes a write's response readable here, if the watch is going to report that write. */
  recordWrite(object: WireObject<T>, pendingWrite: PendingWrite): void {
    const { namespace } = this.spec;
    if (namespace !== undefined && namespace !== object.metadata.namespace) return;
    // Labels alone need no more than the metadata.
    const selectable = this.spec.fieldSelector ? object.read() : ({ metadata: object.metadata } as T);
    if (this.selects(selectable) || this.store.get(object.key)) this.store.recordWrite(object, pendingWrite);
  }

  /** Whether the object matches the label and field selectors. */
  selects(object: KubernetesObject): boolean {
    return this.#selects(object);
  }

  /**
   * Opens the watch anew, in case it has stalled unnoticed, and resolves once the server has nothing more to send.
   * A watch does not say when it is up to date, so a short silence is taken to mean that.
   */
  async catchUp(): Promise<void> {
    const { clock } = this.#environment.connection;
    const { signal } = this.#stopping;
    const asked = clock.now();
    this.#cutWatch?.('renewed');
    const isCaughtUp = (): boolean =>
      this.#openedAt >= asked &&
      (clock.now() - this.#lastActivity >= SILENCE || clock.now() - this.#openedAt >= LONGEST_CATCH_UP);
    while (!signal.aborted && !isCaughtUp()) await sleep(clock, SILENCE, signal);
  }

  async #run(): Promise<void> {
    const { connection, onRestart } = this.#environment;
    const { clock } = connection;
    const { signal } = this.#stopping;
    let state: 'list' | 'watch' = 'list';
    let quickEnds = 0;
    let toleratedCuts = 0;
    let reason: Cut | RestartReason | undefined;
    while (!signal.aborted) {
      let openedAt = Infinity;
      let notBefore = 0;
      const mayBeRestored = state === 'watch' && (reason === 'idle' || this.failure !== undefined);
      try {
        if (this.#needsList) state = 'list';
        if (state === 'list') await this.#list();
        state = 'watch';
        reason = await this.#watch(() => {
          openedAt = clock.now();
          if (this.#needsList) this.#cutWatch?.('expired');
          else if (mayBeRestored && this.store.isOrdered) void this.#checkForRestore();
        });
      } catch (error) {
        if (signal.aborted) return;
        reason = state === 'watch' && isVersionUnavailable(error) ? 'expired' : 'failed';
        notBefore = (isApiError(error) && error.retryAfter) || 0;
        // A broken stream is routine. Only if it cannot be opened again is the store falling behind.
        const wasCut = openedAt !== Infinity && !isApiError(error) && quickEnds === 0;
        const isTolerated =
          this.#waiting &&
          state === 'watch' &&
          wasClosedByPeer(error) &&
          toleratedCuts++ < CUTS_TOLERATED_AT_START;
        if (reason === 'failed' && !wasCut && !isTolerated) await this.#fail(state, toError(error));
      }
      // Without a version to resume from, only a list shows what was deleted in between.
      if (reason === 'expired' || this.store.version === '') state = 'list';
      if (state === 'list') this.#checks.abort();
      onRestart?.(this.spec, reason === 'renewed' ? 'ended' : reason);
      const wasHealthy =
        clock.now() - openedAt >= SHORTEST_HEALTHY_WATCH || reason === 'idle' || reason === 'renewed';
      quickEnds = wasHealthy ? 0 : quickEnds + 1;
      const pause = Math.max(notBefore, wasHealthy ? 0 : backoffDelay(RECONNECT_BACKOFF, quickEnds));
      if (pause > 0) await sleep(clock, pause, signal);
    }
  }

  async #list(): Promise<void> {
    const { connection } = this.#environment;
    const { items, resourceVersion } = await listAll(
      connection,
      this.spec,
      (object) => {
        const entry = this.store.entryFor(object);
        for (const listener of this.listListeners) listener(entry);
        return entry;
      },
      this.#stopping.signal,
    );
    if (this.#waiting) await checkScope(connection, this.spec);
    this.store.replace(items, resourceVersion);
    this.#needsList = false;
  }

  async #watch(onOpen: () => void): Promise<Cut | 'ended'> {
    const { connection, watchIdleTimeout } = this.#environment;
    const { clock } = connection;
    const cut = new AbortController();
    const cutNow = (): void => cut.abort();
    let cutReason: Cut = 'idle';
    let isOpen = false;
    this.#lastActivity = clock.now();
    const checkSilence = (): void => {
      const left = this.#lastActivity + watchIdleTimeout - clock.now();
      if (left > 0) cancelCheck = clock.setTimer(left, checkSilence);
      else cutNow();
    };
    let cancelCheck = clock.setTimer(watchIdleTimeout, checkSilence);
    this.#stopping.signal.addEventListener('abort', cutNow);
    try {
      this.#stopping.signal.throwIfAborted();
      await watchOnce(connection, this.spec, {
        resourceVersion: this.store.version,
        timeoutSeconds: Math.round(WATCH_SECONDS * (1 + Math.random())),
        signal: cut.signal,
        onActivity: () => {
          this.#lastActivity = clock.now();
          if (isOpen) return;
          isOpen = true;
          this.#openedAt = this.#lastActivity;
          this.#cutWatch = (reason) => {
            cutReason = reason;
            cutNow();
          };
          onOpen();
          this.#recover();
        },
        onEvent: ({ type, object }) => {
          this.#getsBookmarks ||= type === 'BOOKMARK';
          if (type === 'BOOKMARK') this.store.bookmark(object.metadata.resourceVersion ?? '');
          else this.store.observe(object, type === 'DELETED');
        },
      });
      return 'ended';
    } catch (error) {
      if (!cut.signal.aborted || this.#stopping.signal.aborted) throw error;
      if (isOpen) return cutReason;
      throw new Error(`The API server did not answer within ${watchIdleTimeout} ms`, { cause: error });
    } finally {
      this.#openedAt = -Infinity;
      this.#cutWatch = undefined;
      cancelCheck();
      this.#stopping.signal.removeEventListener('abort', cutNow);
    }
  }

  /** Call it when a watch has resumed after an outage or a silence, before its first event. */
  async #checkForRestore(): Promise<void> {
    const { connection, log } = this.#environment;
    if (this.#checks.signal.aborted) this.#checks = new AbortController();
    const { signal } = this.#checks;
    const objects = this.failure || this.#getsBookmarks ? this.store.watchedVersions() : undefined;
    const history = await compareHistory(
      connection,
      this.spec,
      { version: this.store.version, objects },
      signal,
    );
    if (signal.aborted || !history || history === 'same') return;
    if (history === 'restored') {
      log.warn(
        `The API server has gone back in time, as after a restore. Reading ${describeCollection(this.spec)} again.`,
      );
      this.store.forgetWrites();
    }
    this.#needsList = true;
    this.#cutWatch?.('expired');
  }

  #recover(): void {
    if (this.#reported !== undefined && !this.#waiting)
      this.#environment.log.info(`Watching ${describeCollection(this.spec)} again`);
    this.failure = this.#reported = undefined;
    for (const waiter of this.#waiting ?? []) waiter.resolve();
    this.#waiting = undefined;
  }

  async #fail(verb: 'list' | 'watch', cause: Error): Promise<void> {
    const failure = await diagnose(this.#environment.connection, this.spec, verb, cause);
    if (this.#stopping.signal.aborted) return;
    const now = this.#environment.connection.clock.now();
    if (!this.failure) this.#failingSince = now;
    this.failure = failure;
    if (this.#waiting && !isTransient(cause)) this.#rejectWaiting(failure);
    else if (isKindMissing(failure) && now - this.#failingSince < MISSING_KIND_GRACE) return;
    else if (failure.message !== this.#reported) this.#environment.log.warn(failure.message);
    this.#reported = failure.message;
  }

  #rejectWaiting(error: Error): void {
    for (const waiter of this.#waiting?.splice(0) ?? []) waiter.reject(error);
  }
}

/** The server no longer has our resourceVersion, or, after a restore from backup, does not have it yet. */
function isVersionUnavailable(error: unknown): boolean {
  if (!isApiError(error)) return false;
  return error.code === 410 || error.causes.some(({ reason }) => reason === 'ResourceVersionTooLarge');
}

/** An object as an informer of this spec keeps it. */
export function entryOf<T extends KubernetesObject, S>(
  spec: InformerSpec<T, S>,
  object: WireObject<T>,
  arena?: TextArena,
): CacheEntry<T, S> {
  const { apiVersion, kind } = spec.type;
  const kept = spec.metadataOnly
    ? WireObject.of({ apiVersion, kind, metadata: object.metadata } as T)
    : object;
  const isReduced = spec.metadataOnly || spec.projection?.transform !== undefined;
  return isReduced
    ? new ReducedEntry(kept, spec.projection, arena)
    : new CacheEntry(kept, spec.projection, arena);
}
