import {
  checkSchedule,
  ControllerConfiguration,
  UpdateControl,
  type Context,
  type Reconciler,
  type Reduced,
} from '@steersman/core';
import { Pod } from '@steersman/core/kinds';

/** On a Pod, by way of its template: the cron times at which it is replaced. */
export const RECYCLE_AT = 'samples.steersman.dev/recycle-at';
/** The time zone of those times. UTC by default. */
export const TIME_ZONE = 'samples.steersman.dev/time-zone';

/** Evicts Pods at the times that they ask for, as fast as their budget allows. */
@ControllerConfiguration({
  resource: Pod,
  name: 'pod-recycling',
  metadataOnly: true,
  permissions: [{ resource: Pod, subresource: 'eviction', verbs: ['create'] }],
})
export class RecyclingReconciler implements Reconciler<Reduced<Pod>> {
  async reconcile(pod: Reduced<Pod>, context: Context<Reduced<Pod>>) {
    const { annotations = {}, ownerReferences = [] } = pod.metadata;
    const cron = annotations[RECYCLE_AT];
    // Nothing would replace a Pod that has no controller.
    if (!cron || !ownerReferences.some(({ controller }) => controller)) return undefined;
    const { due } = await checkSchedule(context, {
      cron,
      timeZone: annotations[TIME_ZONE],
      // Times count from the Pod's creation, so its replacement is not due, and nothing has to be stored.
      lastScheduleTime: undefined,
      // What was meant for the night must not happen at noon.
      startingDeadline: '2h',
    });
    if (!due) return undefined;
    const { outcome } = await context.client.evict(pod);
    return outcome === 'blocked' ? UpdateControl.noUpdate().rescheduleAfter('10s') : undefined;
  }
}
