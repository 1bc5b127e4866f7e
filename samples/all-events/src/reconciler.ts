import { ControllerConfiguration, isMarkedForDeletion, type Context, type Reconciler } from '@steersman/core';
import { FeatureFlag } from './feature-flag.ts';

/** Records that a flag was removed. It may be called more than once for one flag. */
export type Audit = (flag: FeatureFlag) => Promise<void>;

/**
 * Mirrors the flags in memory. That needs no finalizer, because the memory goes with the process.
 * The audit log outlives the process, so audited flags, and only those, get one.
 */
@ControllerConfiguration({ resource: FeatureFlag, triggerReconcilerOnAllEvents: true })
export class FeatureFlagReconciler implements Reconciler<FeatureFlag> {
  /** By `namespace/name`. */
  readonly flags = new Map<string, boolean>();
  readonly #audit: Audit;

  constructor(audit: Audit) {
    this.#audit = audit;
  }

  async reconcile(flag: FeatureFlag, context: Context<FeatureFlag>): Promise<void> {
    const { namespace, name, finalizers } = flag.metadata;
    const key = `${namespace}/${name}`;

    if (context.isPrimaryResourceDeleted()) {
      // This comes before any run of a successor with the same name, and cannot fail, so it is never repeated later.
      this.flags.delete(key);
    } else if (isMarkedForDeletion(flag)) {
      if (!finalizers?.includes(context.configuration.finalizerName)) return;
      await this.#audit(flag);
      await context.removeFinalizer();
    } else {
      if (!flag.spec.audited) await context.removeFinalizer();
      else if (!(await context.addFinalizer())) return;
      this.flags.set(key, flag.spec.enabled);
    }
  }
}
