import { warnOnPrimary } from '../../api/context.ts';
import { internalsOf, type OrphanMarkers } from '../../api/run-internals.ts';
import { DeleteControl, ErrorStatusUpdateControl, UpdateControl } from '../../api/controls.ts';
import type { Registrable } from '../../api/reconciler.ts';
import type { ManagedWorkflow, WorkflowResult } from '../../api/workflow.ts';
import type { CacheEntry } from '../../cache/entry.ts';
import { isApiError, isObjectNotFound } from '../../client/errors.ts';
import type { LeftoverPruner } from '../../dependent/kubernetes/leftover-pruner.ts';
import { retryAfterOf, TerminalError, toError } from '../../util/errors.ts';
import { describePaths } from '../../util/json.ts';
import type { KubernetesObject } from '../../resource/object.ts';
import { NotFetchedError } from '../../source/reads/referenced-objects.ts';
import { isFromNamespaceDeletion, isTerminal } from './failures.ts';
import { ManagedStatus, readyReasonOf, type ReadyReason } from '../status/managed-status.ts';
import { RunContext, type RunContextOptions } from './run-context.ts';
import { storedObjectProtection, tendStoredObjects } from './stored-object-upkeep.ts';
import type { Outcome, Run } from '../queue/run.ts';
import { isPaused, pauseMessage } from '../../api/pause.ts';
import { isReferencedSource } from '../../dependent/object-source.ts';
import { getCondition } from '../../resource/conditions.ts';
import { hasOnlyLeftSelector, successMessageOf, wasDeletedInView, type Selection } from './left-selector.ts';
import { FormerFinalizers } from './former-finalizers.ts';
import { tendRemovedFleets } from './removed-fleets.ts';
import { releaseRetiredFinalizer } from './retired-finalizer.ts';

/** What a controller has to know about the other controllers of its operator. */
export interface Siblings {
  /** Whether this is the one controller of its kind that keeps `observedGeneration` and `Ready`. A later one can take over. */
  readonly managesStatus: () => boolean;
  /** Whether another controller of this operator uses a finalizer of this name, so that this one must not remove it. */
  readonly sharesFinalizer?: (finalizer: string) => boolean;
  /** Whether a dependent that this controller lacks belongs to another one, so that its objects are not leftovers. */
  readonly isManagedElsewhere?: (dependent: string) => boolean;
  /** The event sources of all the operator's controllers. */
  readonly operatorSources?: () => readonly object[];
}

/** What a {@link Dispatcher} works with. */
export interface DispatcherOptions<P extends KubernetesObject> extends RunContextOptions<P>, Siblings {
  readonly reconciler: Registrable<P>;
  readonly pruner: LeftoverPruner<P>;
  readonly orphanMarkers: () => OrphanMarkers | undefined;
  /** Keeps the primary's record of the kinds that it refers to. */
  readonly noteReferences: (context: RunContext<P>) => Promise<void> | undefined;
  /** Whether every primary gets our finalizer. Without it, a dependent may still ask for it on one. */
  readonly usesFinalizer: boolean;
}

const SUCCEEDED: Outcome = { kind: 'succeeded' };
const FINALIZED: Outcome = { kind: 'finalized' };
/** No event reaches a primary that is gone, so its unfinished cleanup is polled, every so many milliseconds. */
const CLEANUP_POLL = 1000;

/** Carries out one run: it chooses between reconcile and cleanup, calls the user's code, and writes what that asks for. */
export class Dispatcher<P extends KubernetesObject> {
  readonly #options: DispatcherOptions<P>;
  readonly #reconciler: Registrable<P>;
  /** Absent if the kind's status has no room for `observedGeneration` or `Ready`. */
  readonly #managedStatus: ManagedStatus | undefined;
  readonly #formerFinalizers: FormerFinalizers<P>;
  readonly #protectStoredObjects: (context: RunContext<P>) => Promise<void>;

  constructor(options: DispatcherOptions<P>) {
    this.#options = options;
    this.#reconciler = options.reconciler;
    const { configuration, cluster, sharesFinalizer = () => false } = options;
    this.#formerFinalizers = new FormerFinalizers(configuration, cluster, sharesFinalizer);
    if (options.usesFinalizer) this.#formerFinalizers.recordUse();
    this.#managedStatus = ManagedStatus.of(configuration.resource, successMessageOf(configuration));
    const { declaredDependents } = options.registry;
    this.#protectStoredObjects = storedObjectProtection<P>(declaredDependents, configuration.resource);
  }

  /** Absent unless this controller keeps `observedGeneration` or `Ready`. */
  get managedStatus(): ManagedStatus | undefined {
    return this.#options.managesStatus() ? this.#managedStatus : undefined;
  }

  get #selection(): Selection {
    const { configuration, partition } = this.#options;
    const hasSelector = Boolean(
      configuration.labelSelector || configuration.fieldSelector || partition.primarySelector(),
    );
    return { hasSelector, managed: this.managedStatus };
  }

  async dispatch(run: Run<CacheEntry<P>>): Promise<Outcome> {
    const entry = run.deletion?.lastKnown ?? this.#options.primaries.cache.get(run.key);
    // The primary is gone or replaced, and the event that says so has yet to be delivered.
    if (entry?.uid !== run.uid) return SUCCEEDED;
    const context = this.createContext(run, entry);
    const isCleanup =
      (entry.marked || run.deletion !== undefined) && !context.configuration.triggerReconcilerOnAllEvents;
    const former = this.#formerFinalizers.candidatesOn(context);
    if (isCleanup && former.length === 0 && !this.#awaitsCleanup(context)) {
      if (run.deletion) await hasOnlyLeftSelector(context, this.#selection);
      return FINALIZED;
    }
    return this.#options.observer.run(context, isCleanup ? 'cleanup' : 'reconcile', () =>
      this.#carryOut(context, isCleanup, former),
    );
  }

  /** The context for one run, whose copy of the primary comes from `entry`. */
  createContext(run: Run<CacheEntry<P>>, entry: CacheEntry<P>): RunContext<P> {
    return new RunContext(this.#options, run, entry);
  }

  /** Calls `initContext`, the managed workflow and `reconcile`. The control that it returns has yet to be carried out. */
  async callReconcile(context: RunContext<P>): Promise<UpdateControl<P> | undefined> {
    const { workflow } = this.#options;
    const primary = context.getPrimaryResource();
    if (this.#reconciler.initContext) await this.#reconciler.initContext(primary, context);
    if (workflow && !workflow.explicitInvocation && !context.isLeaving)
      await context.workflow.invoke(workflow, 'reconcile');
    throwIfAborted(context);
    const returned = await this.#reconciler.reconcile(primary, context);
    return expectControl<UpdateControl<P>>(
      returned,
      UpdateControl,
      'reconcile() must return an UpdateControl',
    );
  }

  /**
   * Calls `initContext`, the managed workflow's cleanup and `cleanup`. The control has yet to be carried out.
   * A unit test passes no `workflow`, and so takes the dependents for gone.
   */
  async callCleanup(
    context: RunContext<P>,
    workflow: ManagedWorkflow<P> | undefined,
  ): Promise<{ control: DeleteControl | undefined; dependents: WorkflowResult | undefined }> {
    const primary = context.getPrimaryResource();
    await this.#reconciler.initContext?.(primary, context);
    const isCleaner = this.#reconciler.cleanup !== undefined;
    const dependents =
      workflow && !(workflow.explicitInvocation && isCleaner)
        ? await context.workflow.invoke(workflow, 'cleanup')
        : undefined;
    throwIfAborted(context);
    const returned = dependents?.isPostponed ? undefined : await this.#reconciler.cleanup?.(primary, context);
    const control = expectControl(returned, DeleteControl, 'cleanup() must return a DeleteControl');
    return { control, dependents };
  }

  async #carryOut(context: RunContext<P>, isCleanup: boolean, former: readonly string[]): Promise<Outcome> {
    let outcome: Outcome;
    try {
      if (former.length > 0) context.formerFinalizers = await this.#formerFinalizers.confirm(context, former);
      if (isCleanup && !this.#awaitsCleanup(context)) outcome = FINALIZED;
      else if (this.#isPaused(context)) outcome = await this.#reportPaused(context);
      else outcome = await (isCleanup ? this.#cleanUp(context) : this.#reconcile(context));
    } catch (error) {
      outcome = await this.#fail(context, toError(error), isCleanup);
    }
    if (internalsOf(context).runState.needsFinalizer) this.#formerFinalizers.recordUse();
    context.end();
    return isCleanup ? { ...outcome, isCleanup } : outcome;
  }

  async #reconcile(context: RunContext<P>): Promise<Outcome> {
    const { deletion } = context.run;
    const { isLeaving } = context;
    if (deletion && (await hasOnlyLeftSelector(context, this.#selection))) return SUCCEEDED;
    if (this.#needsFinalizerAdded(context)) {
      if (!(await context.addFinalizer()) || !context.refresh()) return SUCCEEDED;
      if (this.#isPaused(context)) return this.#reportPaused(context);
    }
    if (!isLeaving) await this.#protectStoredObjects(context);
    if (context.copy.problem && !isLeaving) return this.#reportInvalid(context, context.copy.problem);
    await this.#options.noteReferences(context);
    if (this.#hasRetiredFinalizer(context)) internalsOf(context).runState.mayReleaseFinalizer = true;

    const control = await this.callReconcile(context);
    throwIfAborted(context);

    // A primary that is gone has nothing to write to. Failing over that would retry its last run for ever.
    const resource = deletion ? undefined : (control?.resource as P | undefined);
    try {
      if (resource && control?.patchesResource) await context.copy.writeResource(context.client, resource);
      const readyReason = isLeaving ? undefined : readyReasonOf(context.workflow.results.values());
      await this.#writeStatus(context, control?.patchesStatus ? resource : undefined, readyReason);
    } catch (error) {
      if (!isObjectNotFound(error)) throw error;
    }
    if (!isLeaving) await this.#tendLeftovers(context);
    if (!isLeaving) context.eventSources.releaseUnused(context.getPrimaryResource());
    if (this.#hasRetiredFinalizer(context))
      await releaseRetiredFinalizer(context, this.#options.workflow !== undefined);
    const { conflicts } = context.copy;
    if (conflicts.length === 0) return { kind: 'succeeded', rescheduleAfter: control?.scheduleDelay };
    context.log.debug(`Running again, because another writer changed ${describePaths(conflicts)} meanwhile`);
    return { kind: 'succeeded', rescheduleAfter: 0 };
  }

  async #cleanUp(context: RunContext<P>): Promise<Outcome> {
    const { deletion } = context.run;
    if (deletion && !(deletion.isConfirmed ??= await wasDeletedInView(context, this.#selection)))
      return SUCCEEDED;
    const primary = context.getPrimaryResource();
    // The server has deleted it in spite of our finalizer. To the cleanup it looks like any other deletion.
    if (deletion) primary.metadata.deletionTimestamp = context.clock.date().toISOString();
    await this.#protectStoredObjects(context);
    await this.#options.noteReferences(context);
    const { control, dependents } = await this.callCleanup(context, this.#options.workflow);
    // The reconciler has seen the workflow's errors. Unless it has rescheduled, only a retry can release the primary.
    if (dependents?.error && control?.scheduleDelay === undefined) throw dependents.error;

    if ((control?.removesFinalizer ?? true) && (dependents?.isComplete ?? true)) {
      await this.#tendLeftovers(context);
      await context.removeFinalizer();
      return FINALIZED;
    }
    if (deletion) return { kind: 'succeeded', rescheduleAfter: control?.scheduleDelay ?? CLEANUP_POLL };
    const message =
      readyReasonOf(context.workflow.results.values()).message || 'The cleanup is still under way.';
    await this.#writeStatus(context, undefined, { reason: 'CleanupPending', message });
    return { kind: 'succeeded', rescheduleAfter: control?.scheduleDelay };
  }

  async #tendLeftovers(context: RunContext<P>): Promise<void> {
    const { pruner, registry, workflow, isManagedElsewhere } = this.#options;
    if (this.#hasRetiredFinalizer(context)) pruner.search.expectLeftovers();
    await tendStoredObjects(context, pruner);
    await tendRemovedFleets(
      context,
      (name) => Boolean(registry.get(name)?.isFleet || isManagedElsewhere?.(name)),
      !workflow || context.isLeaving || Boolean(context.workflow.result?.isComplete),
    );
  }

  /** A primary that is gone can never be resumed, so its last run is not held back. */
  #isPaused({ run, copy, configuration, isLeaving }: RunContext<P>): boolean {
    // The option may rely on a valid spec. An invalid primary is not reconciled anyway.
    if (run.deletion || (configuration.paused && copy.problem && !isLeaving)) return false;
    return isPaused(configuration, copy.resource);
  }

  async #reportPaused(context: RunContext<P>): Promise<Outcome> {
    // A paused primary can be deleted, or outlast a dependent, so what protects its data cannot wait.
    await this.#protectStoredObjects(context);
    for (const source of internalsOf(context).sources)
      if (isReferencedSource(source)) await source.holdForPaused(context.getPrimaryResource());
    const message = pauseMessage(context.configuration, context.isLeaving);
    const isNews =
      getCondition(context.getPrimaryResource(), 'Ready')?.message !== message &&
      context.triggers.some(({ reason }) => ['created', 'updated', 'specChanged'].includes(reason));
    if (isNews) context.recordEvent({ reason: 'Paused', message });
    await this.#writeStatus(context, undefined, { reason: 'Paused', message });
    return { kind: 'succeeded', paused: message };
  }

  async #reportInvalid(context: RunContext<P>, problem: string): Promise<Outcome> {
    const message = `Skipped until its spec is corrected: ${problem}`;
    warnOnPrimary(context, 'SpecInvalid', message);
    await this.#writeStatus(context, undefined, { reason: 'SpecInvalid', message });
    return SUCCEEDED;
  }

  async #fail(context: RunContext<P>, thrown: Error, isCleanup: boolean): Promise<Outcome> {
    const { run, configuration } = context;
    if (run.isInterrupted) {
      // The failure says nothing about the primary. The replica that takes over writes its status.
      context.log.debug({ err: thrown }, 'The run was interrupted');
      return { kind: 'failed', error: thrown, isTerminal: false };
    }
    const notFetched = NotFetchedError.in(thrown);
    if (notFetched && !run.abortReason) {
      context.log.debug(`Running again, because ${notFetched.message}`);
      await notFetched.fetched;
      return { kind: 'succeeded', rescheduleAfter: 0 };
    }
    const retryInfo = (context.retryInfo ??= {
      attemptCount: 0,
      isLastAttempt: configuration.retry.maxAttempts === 0,
    });
    let error = thrown;
    let control: ErrorStatusUpdateControl | undefined;
    try {
      const returned = await this.#reconciler.updateErrorStatus?.(
        context.getPrimaryResource(),
        context,
        thrown,
      );
      control = expectControl(
        returned,
        ErrorStatusUpdateControl,
        'updateErrorStatus() must return an ErrorStatusUpdateControl',
      );
    } catch (handlerError) {
      error = toError(handlerError);
      if (error !== thrown)
        context.log.error({ err: thrown }, 'updateErrorStatus() threw while it was handling this failure');
    }

    const reason = isCleanup ? 'CleanupFailed' : 'ReconcileFailed';
    const primary = context.getPrimaryResource();
    const isIrrelevant = run.isObsolete || isFromNamespaceDeletion(error, primary);
    const isQuiet = isIrrelevant || (control?.isHandled && !retryInfo.isLastAttempt);
    context.log[isQuiet ? 'debug' : 'error'](
      { err: error, attempt: retryInfo.attemptCount },
      isCleanup ? 'Cleanup failed' : 'Reconcile failed',
    );
    if (!isIrrelevant && !run.deletion)
      context.recordEvent({ type: 'Warning', reason, message: error.message });
    try {
      const readyReason = isIrrelevant ? undefined : ({ reason, message: error.message } as const);
      if (!run.deletion)
        await this.#writeStatus(context, control?.resource as P | undefined, readyReason, true);
    } catch (writeError) {
      context.log[isIrrelevant || isObjectNotFound(writeError) ? 'debug' : 'warn'](
        { err: toError(writeError) },
        'The failure could not be written to the status',
      );
    }
    if (control && !control.retries)
      return { kind: 'succeeded', rescheduleAfter: control.scheduleDelay, error };
    return { kind: 'failed', error, isTerminal: isTerminal(error, primary), pause: retryAfterOf(error) };
  }

  async #writeStatus(
    context: RunContext<P>,
    resource: P | undefined,
    readyReason: ReadyReason | undefined,
    isFailure = false,
  ): Promise<void> {
    const managed = this.managedStatus;
    const report = managed && readyReason && { managed, readyReason, now: context.clock.date() };
    try {
      await context.copy.writeStatus(
        isFailure ? context.reportingClient : context.client,
        resource,
        report,
        isFailure,
      );
    } catch (error) {
      // The reconciler asked for no write, so a schema that refuses the framework's fields is no failure of its run.
      if (resource || !(isApiError(error, 422) || isObjectNotFound(error))) throw error;
      if (isApiError(error, 422))
        context.log.warn(`The server refuses observedGeneration or Ready: ${error.message}`);
    }
  }

  /** Adding the finalizer also replaces its former names. A primary that is leaving can gain none, so it keeps those. */
  #needsFinalizerAdded(context: RunContext<P>): boolean {
    if (!this.#options.usesFinalizer || context.copy.problem) return false;
    return context.formerFinalizers.length > 0 ? !context.isLeaving : !this.#hasFinalizer(context);
  }

  #awaitsCleanup(context: RunContext<P>): boolean {
    // A deletion that only a list has revealed proves nothing: someone may have removed the finalizer to keep the data.
    if (context.run.deletion?.isFinalStateUnknown) return false;
    const { usesFinalizer, workflow } = this.#options;
    return usesFinalizer || workflow ? this.#hasFinalizer(context) : this.#hasRetiredFinalizer(context);
  }

  /**
   * Whether the primary has our finalizer although this controller does not give it to every primary, as when an earlier
   * release had a `cleanup`. With `manageStatus: false`, the finalizer may be that of the kind's main controller.
   */
  #hasRetiredFinalizer(context: RunContext<P>): boolean {
    const { usesFinalizer, sharesFinalizer, configuration } = this.#options;
    if (usesFinalizer || configuration.triggerReconcilerOnAllEvents || configuration.manageStatus === false)
      return false;
    return this.#hasFinalizer(context) && !sharesFinalizer?.(configuration.finalizerName);
  }

  #hasFinalizer(context: RunContext<P>): boolean {
    const { finalizers } = context.getPrimaryResource().metadata;
    return finalizers?.includes(context.configuration.finalizerName) || context.formerFinalizers.length > 0;
  }
}

function throwIfAborted({ run }: { run: { abortReason: Error | undefined } }): void {
  if (run.abortReason) throw run.abortReason;
}

/** Plain JavaScript, or a cast, can return anything. Ignoring it would silently drop the write that was meant. */
function expectControl<C extends object>(
  returned: unknown,
  type: { prototype: C },
  rule: string,
): C | undefined {
  if (returned === undefined || returned === null) return undefined;
  if (Object.prototype.isPrototypeOf.call(type.prototype, returned)) return returned as C;
  throw new TerminalError(`${rule}, or nothing.`);
}
