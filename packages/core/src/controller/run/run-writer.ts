import { warnOnPrimary, type Context, type Trigger } from '../../api/context.ts';
import type { ResourceEventSource } from '../../api/event-source.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import type { PendingWrite } from '../../cache/pending-write.ts';
import { ConnectionError, isApiError } from '../../client/errors.ts';
import type { WireObject } from '../../client/wire/wire-object.ts';
import type { Write, WriteResult } from '../../client/write.ts';
import { withinDepthLimit } from '../../resource/depth-limit.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import type { PrimarySource } from '../../source/primary-source.ts';
import { ReadSource } from '../../source/reads/read-source.ts';
import { keyOfWrite, type CachingWriter } from '../../write/caching-writer.ts';
import { explainRewrites, HotLoopLimiter, objectId, type Cause } from '../../write/hot-loop-limiter.ts';
import type { Run } from '../queue/run.ts';
import { writesReady } from '../status/managed-status.ts';
import type { PrimaryCopy } from '../status/primary-copy.ts';

/** What a {@link RunWriter} needs of its run's context. */
type WritingContext<P extends KubernetesObject> = Pick<
  Context<P>,
  'configuration' | 'clock' | 'log' | 'eventSources' | 'recordEvent'
> & {
  readonly run: Run<CacheEntry<P>>;
  readonly copy: PrimaryCopy<P>;
};

/**
 * Sends the writes of one run through the controller's {@link CachingWriter}, and acts on each result: it tells the
 * own-write filter, the hot-loop limiter and, for a write to the primary, the run's copy of it.
 */
export class RunWriter<P extends KubernetesObject> {
  readonly #context: WritingContext<P>;
  readonly #writer: CachingWriter;
  readonly #primaries: PrimarySource<P>;
  /** The member of a fleet that the writes go to, if they leave the operator's own cluster. */
  readonly #member: string | undefined;

  constructor(
    context: WritingContext<P>,
    writer: CachingWriter,
    primaries: PrimarySource<P>,
    member?: string,
  ) {
    this.#member = member;
    this.#context = context;
    this.#writer = writer;
    this.#primaries = primaries;
  }

  /** Call it when the run starts. */
  beginRun(): void {
    const { run, clock } = this.#context;
    this.#primaries.noteRunStarted(run.key);
    run.state.hotLoopLimiter?.beginRun(clock.now(), this.#causes);
  }

  /** Call it when the run has ended, so that the hot-loop limiter can delay the next one. */
  endRun(): void {
    const { run, clock } = this.#context;
    run.state.hotLoopLimiter?.endRun(clock.now());
    if (run.state.hotLoopLimiter?.isIdle) run.state.hotLoopLimiter = undefined;
  }

  /** `guard` throws once the run may no longer write. */
  async write(write: Write, guard: () => void): Promise<WriteResult> {
    const { run } = this.#context;
    const writer = this.#writer;
    const origin = { primaryKey: run.key, guard };
    const isToPrimary = this.#isToPrimary(write);
    if (isToPrimary && writesReady(write)) this.#context.copy.claimsReady = true;
    if (write.dryRun || write.verb === 'delete') return writer.write(write, origin);

    guard();
    const id = this.#idOf(write, keyOfWrite(write));
    const limiter = write.name !== undefined && this.#mayLoop(write) ? this.#limiter : undefined;
    // The warning names the other field managers, and the caches keep no `managedFields`.
    const needsLive = limiter?.isAboutToReport(id) && !writer.wouldSkip(write);
    const live = needsLive ? await writer.readLive(write) : undefined;

    let pendingWrite: PendingWrite | undefined;
    writer.ownWriteFilter.begin(write.type.id, run.key);
    try {
      const result = await writer.write(write, origin);
      if (!result.recorded) return result;
      const { before, after } = result.recorded;
      pendingWrite = result.recorded.pendingWrite;
      const isPrimary = after.metadata.uid === run.uid;
      if (isToPrimary && isPrimary) {
        this.#context.copy.noteOwnWrite(write, after as WireObject<P>);
        this.#primaries.noteWritten(run.key);
      }
      if (!this.#mayLoop(write)) {
        run.state.hotLoopLimiter?.noteUncounted(this.#idOf(write, after.key), after);
      } else if (limiter && after.metadata.resourceVersion !== before?.resourceVersion) {
        const rewrite = { cached: before, written: after, created: result.created, isPrimary };
        if (limiter.note(id, rewrite))
          warnOnPrimary(
            this.#context,
            'EndlessRewrites',
            explainRewrites(withinDepthLimit(live), after.read(), write.fieldManager),
          );
      }
      return result;
    } catch (error) {
      if (isToPrimary && mayHaveBeenStored(error)) this.#primaries.noteUnconfirmedWrite(run.key);
      throw error;
    } finally {
      // This releases the events that arrived meanwhile, so it comes after the primary source has been told.
      writer.ownWriteFilter.end(write.type.id, run.key, pendingWrite);
    }
  }

  /** The primary's limiter. Most primaries never need one, so it is made on first use. */
  get #limiter(): HotLoopLimiter {
    const { run, clock } = this.#context;
    if (!run.state.hotLoopLimiter) {
      run.state.hotLoopLimiter = new HotLoopLimiter();
      run.state.hotLoopLimiter.beginRun(clock.now(), this.#causes);
    }
    return run.state.hotLoopLimiter;
  }

  get #causes(): Cause[] {
    const { run, eventSources } = this.#context;
    return run.triggers.map(({ reason, source = '', key }) => {
      const from = eventSources.get(source) as ResourceEventSource<unknown, P> | undefined;
      const type = from instanceof ReadSource ? from.readType : from?.resourceType;
      return { reason, object: type && key !== undefined ? objectId(type, key) : undefined };
    });
  }

  #idOf({ type }: Write, key: string): string {
    return objectId(type, this.#member === undefined ? key : `${key} in ${this.#member}`);
  }

  #isToPrimary(write: Write): boolean {
    if (this.#member !== undefined) return false;
    const { run, configuration } = this.#context;
    return write.type.id === configuration.resource.id && keyOfWrite(write) === run.key;
  }

  /**
   * Whether the write could be part of a hot loop. Writes that follow from the reconciler's own timer cannot. Nor can
   * those that follow from a new spec, unless they change the primary itself and so cause the next run.
   */
  #mayLoop(write: Write): boolean {
    const has = (...reasons: Trigger['reason'][]): boolean =>
      this.#context.run.triggers.some(({ reason }) => reasons.includes(reason));
    return has('specChanged')
      ? write.subresource === undefined && this.#isToPrimary(write)
      : has('secondary', 'updated');
  }
}

/** Whether a write that failed with this error may have been stored all the same. */
function mayHaveBeenStored(error: unknown): boolean {
  return error instanceof ConnectionError || (isApiError(error) && error.code >= 500);
}
