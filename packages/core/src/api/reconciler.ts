import type { KubernetesObject } from '../resource/object.ts';
import type { Context } from './context.ts';
import type { DeleteControl, ErrorStatusUpdateControl, UpdateControl } from './controls.ts';
import type { EventSource, EventSourceContext, EventSourceProvider } from './event-source.ts';

/** A value, or a promise of it. */
export type MaybePromise<T> = T | Promise<T>;

/**
 * The logic of a controller, for primaries of type `P`.
 *
 * @example
 * ```ts
 * import { UpdateControl, type Reconciler } from '@steersman/core';
 * import { Namespace } from '@steersman/core/kinds';
 *
 * const reconciler: Reconciler<Namespace> = {
 *   reconcile(namespace) {
 *     namespace.metadata.labels = { team: 'unassigned', ...namespace.metadata.labels };
 *     return UpdateControl.patchResource(namespace);
 *   },
 * };
 * ```
 */
export interface Reconciler<P extends KubernetesObject> {
  /**
   * Brings the world in line with `primary`, which is this run's own copy. It is never called twice at once for
   * one primary, but it may be called at any time and any number of times, so it must be idempotent.
   */
  reconcile(primary: P, context: Context<P>): MaybePromise<UpdateControl<P> | void>;

  // The other methods use NoInfer, or a source or a function that suits any kind would widen P to KubernetesObject.

  /** Called once, at registration. Returns the sources, besides the primaries themselves, that trigger runs. */
  prepareEventSources?(
    context: EventSourceContext<NoInfer<P>>,
  ): readonly (EventSource<NoInfer<P>> | EventSourceProvider<NoInfer<P>>)[];

  /** Called at the start of each run, before the workflow. */
  initContext?(primary: NoInfer<P>, context: Context<NoInfer<P>>): MaybePromise<void>;

  /** Called when a run fails, with the copy that the run may have changed. */
  updateErrorStatus?(
    primary: NoInfer<P>,
    context: Context<NoInfer<P>>,
    error: Error,
  ): MaybePromise<ErrorStatusUpdateControl<NoInfer<P>> | void>;
}

/**
 * A reconciler with this method gets a finalizer on each primary, so that no deletion passes it by.
 *
 * @example
 * ```ts
 * import { type Cleaner } from '@steersman/core';
 * import { Namespace } from '@steersman/core/kinds';
 *
 * declare function dropDatabase(name: string): Promise<void>;
 *
 * const cleaner: Cleaner<Namespace> = {
 *   cleanup: (namespace) => dropDatabase(namespace.metadata.name),
 * };
 * ```
 */
export interface Cleaner<P extends KubernetesObject> {
  /** Called in place of `reconcile` once the primary is marked for deletion. It must be idempotent. */
  cleanup(primary: P, context: Context<P>): MaybePromise<DeleteControl | void>;
}

/** What can be registered: a reconciler that may be a Cleaner too. */
export type Registrable<P extends KubernetesObject> = Reconciler<P> & Partial<Cleaner<NoInfer<P>>>;
