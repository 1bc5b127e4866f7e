import type { KubernetesObject, WithAnyMetadata } from '../resource/object.ts';
import { toMilliseconds, type Duration } from '../util/duration.ts';

/**
 * What `reconcile` asks for: which of its changes to the primary to write, and when to run again.
 *
 * @example
 * ```ts
 * import { UpdateControl } from '@steersman/core';
 * import { Service } from '@steersman/core/kinds';
 *
 * function reconcile(service: Service) {
 *   service.status = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
 *   return UpdateControl.patchStatus(service).rescheduleAfter('5m');
 * }
 * ```
 */
export class UpdateControl<P extends KubernetesObject = KubernetesObject> {
  readonly resource: WithAnyMetadata<P> | undefined;
  readonly patchesResource: boolean;
  readonly patchesStatus: boolean;
  /** In milliseconds. */
  readonly scheduleDelay: number | undefined;

  private constructor(
    resource: P | undefined,
    patchesResource: boolean,
    patchesStatus: boolean,
    delay?: number,
  ) {
    this.resource = resource as WithAnyMetadata<P> | undefined;
    this.patchesResource = patchesResource;
    this.patchesStatus = patchesStatus;
    this.scheduleDelay = delay;
  }

  /** Writes none of the run's changes. Returning nothing means the same. */
  static noUpdate(): UpdateControl<never> {
    return new UpdateControl<never>(undefined, false, false);
  }

  /** Writes what the run changed in `status`. */
  static patchStatus<P extends KubernetesObject>(resource: P): UpdateControl<P> {
    return new UpdateControl(resource, false, true);
  }

  /** Writes what the run changed outside `status`. */
  static patchResource<P extends KubernetesObject>(resource: P): UpdateControl<P> {
    return new UpdateControl(resource, true, false);
  }

  /** Writes all that the run changed, in two requests: the resource, then its status. */
  static patchResourceAndStatus<P extends KubernetesObject>(resource: P): UpdateControl<P> {
    return new UpdateControl(resource, true, true);
  }

  /** Also runs again after this time, or sooner if an event arrives. */
  rescheduleAfter(delay: Duration): UpdateControl<P> {
    const milliseconds = toMilliseconds(delay, 'rescheduleAfter');
    return new UpdateControl(
      this.resource as P | undefined,
      this.patchesResource,
      this.patchesStatus,
      milliseconds,
    );
  }

  /** Also runs again at once. */
  reschedule(): UpdateControl<P> {
    return this.rescheduleAfter(0);
  }
}

/**
 * What `cleanup` asks for: whether the finalizer may go.
 *
 * @example
 * ```ts
 * import { DeleteControl } from '@steersman/core';
 * import { ConfigMap } from '@steersman/core/kinds';
 *
 * declare function isBackedUp(name: string): Promise<boolean>;
 *
 * async function cleanup({ metadata }: ConfigMap) {
 *   if (await isBackedUp(metadata.name)) return DeleteControl.defaultDelete();
 *   return DeleteControl.noFinalizerRemoval().rescheduleAfter('30s');
 * }
 * ```
 */
export class DeleteControl {
  readonly removesFinalizer: boolean;
  /** In milliseconds. */
  readonly scheduleDelay: number | undefined;

  private constructor(removesFinalizer: boolean, delay?: number) {
    this.removesFinalizer = removesFinalizer;
    this.scheduleDelay = delay;
  }

  /** Cleanup is complete: removes the finalizer. Returning nothing means the same. */
  static defaultDelete(): DeleteControl {
    return new DeleteControl(true);
  }

  /** Cleanup is still under way: keeps the finalizer. `cleanup` runs again on the next event. */
  static noFinalizerRemoval(): DeleteControl {
    return new DeleteControl(false);
  }

  /** Runs `cleanup` again after this time, or sooner if an event arrives. */
  rescheduleAfter(delay: Duration): DeleteControl {
    if (this.removesFinalizer) {
      throw new TypeError(
        'A cleanup that removes the finalizer cannot be rescheduled. Use DeleteControl.noFinalizerRemoval().rescheduleAfter().',
      );
    }
    return new DeleteControl(false, toMilliseconds(delay, 'rescheduleAfter'));
  }

  /** Runs `cleanup` again at once. */
  reschedule(): DeleteControl {
    return this.rescheduleAfter(0);
  }
}

/**
 * What `updateErrorStatus` asks for. The failed run is retried, unless `withNoRetry()` says otherwise.
 *
 * @example
 * ```ts
 * import { ErrorStatusUpdateControl, setCondition, type Context } from '@steersman/core';
 * import { Service } from '@steersman/core/kinds';
 *
 * function updateErrorStatus(service: Service, _context: Context<Service>, error: Error) {
 *   setCondition(service, { type: 'Balanced', status: false, reason: 'Failed', message: error.message });
 *   return ErrorStatusUpdateControl.patchStatus(service);
 * }
 * ```
 */
export class ErrorStatusUpdateControl<P extends KubernetesObject = KubernetesObject> {
  readonly resource: WithAnyMetadata<P> | undefined;
  /** Whether the reconciler has dealt with the error, which is then logged at debug level until the last attempt. */
  readonly isHandled: boolean;
  readonly retries: boolean;
  /** In milliseconds. */
  readonly scheduleDelay: number | undefined;

  private constructor(resource: P | undefined, isHandled: boolean, retries = true, delay?: number) {
    this.resource = resource as WithAnyMetadata<P> | undefined;
    this.isHandled = isHandled;
    this.retries = retries;
    this.scheduleDelay = delay;
  }

  /** Writes what the run changed in `status`. */
  static patchStatus<P extends KubernetesObject>(resource: P): ErrorStatusUpdateControl<P> {
    return new ErrorStatusUpdateControl(resource, true);
  }

  /** Writes none of the run's changes. */
  static noStatusUpdate(): ErrorStatusUpdateControl<never> {
    return new ErrorStatusUpdateControl<never>(undefined, true);
  }

  /** As if there were no `updateErrorStatus`. Returning nothing means the same. */
  static defaultErrorProcessing(): ErrorStatusUpdateControl<never> {
    return new ErrorStatusUpdateControl<never>(undefined, false);
  }

  /** Does not retry: the run is scheduled like one that succeeded. */
  withNoRetry(): ErrorStatusUpdateControl<P> {
    return this.#withoutRetry(this.scheduleDelay);
  }

  /** Runs again after this time, in place of a retry. */
  rescheduleAfter(delay: Duration): ErrorStatusUpdateControl<P> {
    return this.#withoutRetry(toMilliseconds(delay, 'rescheduleAfter'));
  }

  /** Runs again at once, in place of a retry. */
  reschedule(): ErrorStatusUpdateControl<P> {
    return this.rescheduleAfter(0);
  }

  #withoutRetry(delay: number | undefined): ErrorStatusUpdateControl<P> {
    if (!this.isHandled) {
      throw new TypeError(
        'defaultErrorProcessing() always retries. Start from noStatusUpdate() or patchStatus() to change that.',
      );
    }
    return new ErrorStatusUpdateControl(this.resource as P | undefined, true, false, delay);
  }
}
